//! Deleting a Stack.

use super::*;

fn with_cleanup() -> Value {
    json!({"plans": {"cleanup": steps(&["hook"])}})
}

#[tokio::test]
async fn cleanup_runs_for_a_stack_that_is_deleted_before_it_did_anything() {
    let shop = Shop::open().await;
    shop.publish("1.0.0", with_cleanup()).await;
    let paused = |value: &str| json!({"annotations": {"sutler/paused": value}});
    shop.put(
        EU,
        json!({"metadata": paused("true"), "spec": {"blueprint": "shop-1.0.0"}}),
    )
    .await
    .expect(201);
    let deleting = shop.delete(EU).await.expect(202);
    assert_eq!(deleting["spec"]["planExecution"]["planName"], "cleanup");
    shop.patch(EU, json!({"metadata": paused("false")}))
        .await
        .expect(200);
    shop.gone(EU).await;
    assert_eq!(shop.called_paths(), ["/hook"]);
    assert_eq!(shop.broker.count(Kind::Provision), 0);
}

#[tokio::test]
async fn a_deletion_displaces_the_running_plan() {
    let shop = Shop::open().await;
    shop.broker.set_mode(Mode::Stuck);
    shop.start(json!({}), json!({})).await;
    shop.broker.received(Kind::PollInstance, 1).await;
    shop.delete(EU).await.expect(202);
    until_statuses(&shop, "deploy", &["CANCELLED", "CANCELLED", "PENDING"]).await;
    shop.broker.set_mode(Mode::Async);
    shop.gone(EU).await;
    assert!(shop.broker.is_empty());
    assert_eq!(shop.broker.count(Kind::Bind), 0);
}

#[tokio::test]
async fn a_failed_cleanup_keeps_the_children_until_it_is_rerun_or_skipped() {
    let shop = Shop::open().await;
    shop.publish("1.0.0", with_cleanup()).await;
    for is_skipped in [false, true] {
        shop.put(EU, json!({"spec": {"blueprint": "shop-1.0.0"}}))
            .wait()
            .await
            .expect(201);
        trigger(&shop, "cleanup").await.refused(422, &["deleted"]);
        shop.broker.once(Kind::Other, Script::status(409));
        shop.delete(EU)
            .wait()
            .await
            .refused(424, &["step hook", "skipCleanup"]);
        shop.delete(EU).await.expect(202);
        trigger(&shop, "backup")
            .await
            .refused(422, &["only cleanup"]);
        shop.ready(&path::binding("eu-app")).await;

        if is_skipped {
            shop.delete(EU)
                .query("skipCleanup", true)
                .wait()
                .await
                .expect(200);
        } else {
            trigger(&shop, "cleanup").await.expect(200);
        }
        shop.gone(EU).await;
        assert!(shop.broker.is_empty());
    }
    assert_eq!(shop.broker.count(Kind::Other), 3);
}

#[tokio::test]
async fn a_protected_child_is_deleted_neither_with_its_stack_nor_by_a_task() {
    let shop = Shop::open().await;
    shop.install(
        json!({"tasks": {"drop": {"delete": ["app"]}}, "plans": {"drop": steps(&["drop"])}}),
    )
    .await;
    let protect = |value: &str| {
        shop.patch(
            &path::binding("eu-app"),
            json!({"metadata": {"annotations": {"sutler/protected": value}}}),
        )
    };
    protect("true").await.expect(200);
    trigger(&shop, "deploy").wait().await.expect(200);
    shop.delete(EU).await.refused(409, &["eu-app", "protected"]);
    trigger(&shop, "drop").await.expect(200);
    until_statuses(&shop, "drop", &["IN_PROGRESS", "ERROR"]).await;
    assert_eq!(shop.broker.count(Kind::Unbind), 0);

    protect("false").await.expect(200);
    assert!(is_true(
        &until_statuses(&shop, "drop", &["COMPLETE"; 2]).await,
        "Ready"
    ));
    assert!(shop.broker.bindings().is_empty());
}

#[tokio::test]
async fn a_binding_that_someone_else_made_holds_the_deletion_and_is_left_alone() {
    let shop = Shop::open().await;
    shop.install(json!({})).await;
    shop.bind("theirs", "eu-db").await;
    shop.delete(EU)
        .wait()
        .await
        .refused(424, &["eu-db", "theirs"]);
    shop.ready(&path::binding("theirs")).await;
    shop.remove(&path::binding("theirs")).await;
    shop.gone(EU).await;
    assert!(shop.broker.is_empty());
}

#[tokio::test]
async fn a_forced_stack_goes_at_once_and_its_children_still_follow() {
    let shop = Shop::open().await;
    shop.install(with_cleanup()).await;
    shop.delete(EU).query("force", true).await.expect(200);
    shop.gone(&path::instance("eu-db")).await;
    assert!(shop.broker.is_empty());
    assert_eq!(shop.broker.count(Kind::Other), 0);
}
