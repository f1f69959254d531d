//! `serve --paused`, as the API and the command line show it.

use super::*;

#[tokio::test]
async fn a_paused_server_takes_writes_and_acts_on_nothing_until_it_runs_without_the_flag() {
    let observing = Server::builder().flag("--observe-interval", "50ms");
    let (mut server, broker) = observing.start_with_broker().await;
    for name in ["doomed", "expiring"] {
        server.provision(name, small()).await;
    }
    server.restart_with(|it| it.switch("--paused")).await;
    server.expire_soon(&path::instance("expiring")).await;
    let calls = broker.log().len();

    let ready = server.get("/readyz").await;
    assert_eq!((ready.status, ready.text.as_str()), (200, "paused\n"));
    assert_has(&server.get("/metrics").await.text, &["\nsutler_paused 1\n"]);
    let printed = cli(&server, "delete instance doomed").exits(0).await;
    assert_has(&printed.out, &["deletion is pending"]);
    let order = "provision new --class kv --plan small --wait --timeout 3s";
    let err = cli(&server, order).exits(4).await.err;
    assert_eq!(err.matches("the server is paused").count(), 1, "{err}");

    // The scripted broker stands in for the receiver, so its log would show this too.
    let hook = json!({"values": {"url": broker.url()}});
    server
        .put("namespaces/sutler-system/secrets/hook", hook)
        .await
        .expect(201);
    server
        .create("notifiers/chat", json!({"secretRef": {"name": "hook"}}))
        .await;
    let sample = server.post("notifiers/chat/test", json!({})).await;
    sample.refused(503, &["the server is paused"]);

    // The wait has outlasted the expiry.
    let expiring = server.get(&path::instance("expiring")).await.expect(200);
    assert!(expiring["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(broker.log().len(), calls);
    // Events expire, and everything else happens by itself, only where the queues are.
    assert!(
        !server
            .get("/metrics")
            .await
            .text
            .contains("sutler_queue_depth{")
    );

    server.restart_with(|it| it.without("--paused")).await;
    server.ready(&path::instance("new")).await;
    server.gone(&path::instance("doomed")).await;
    server.gone(&path::instance("expiring")).await;
    let ready = server.get("/readyz").await;
    assert_eq!(
        (ready.text.as_str(), ready.header("warning")),
        ("ok\n", None)
    );
}

#[tokio::test]
async fn no_grace_rollout_schedule_or_notifier_acts_on_a_paused_server() {
    let (mut server, broker) = with_broker().await;
    let hook = json!({"values": {"url": broker.url() + "/events"}});
    (server
        .put("namespaces/sutler-system/secrets/hook", hook)
        .await)
        .expect(201);
    let blueprint = json!({
        "family": "shop", "version": "1.0.0", "allowedHosts": ["127.0.0.1"],
        "tasks": {"call": {"http": {"url": broker.url() + "/plan"}}},
        "plans": {"deploy": plan_of(&["call"]), "backup": plan_of(&["call"])},
    });
    broker.always(Kind::Other, Script::status(200));
    server.create("blueprints/shop", blueprint).await;
    (server.create(&path::stack("eu"), json!({"blueprint": "shop"}))).await;
    server.ready(&path::stack("eu")).await;
    server.set_grace("acme", "1ms").await;
    for name in ["db", "old"] {
        server.provision(name, small()).await;
    }
    server.restart_with(|it| it.switch("--paused")).await;
    let calls = broker.log().len();

    (server.create("notifiers/chat", json!({"secretRef": {"name": "hook"}}))).await;
    // Force makes the DeletedInstance, and an Event, in the request itself.
    (server
        .delete(&path::instance("old"))
        .query("force", true)
        .await)
        .expect(200);
    let deleted = path::deleted(&server.only_deleted_instance().await);
    (server.create("rollouts/fleet", crate::rollouts::resize(json!({})))).await;
    let nightly = json!({"cron": "30 2 29 2 *", "trigger": {"stack": "eu", "plan": "backup"}});
    (server.create("namespaces/shop/schedules/nightly", nightly)).await;
    // This wait outlasts the grace.
    let run = "schedule trigger nightly --wait --timeout 2s";
    cli(&server, run).exits(4).await;
    let kept = server.get(&deleted).await.expect(200);
    assert!(kept["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(broker.log().len(), calls);

    server.restart_with(|it| it.without("--paused")).await;
    server.gone(&deleted).await;
    broker.received(Kind::Update, 1).await;
    let calls_to = |path: &str| broker.log().iter().filter(|it| it.path == path).count();
    let is_done = async || (calls_to("/plan") == 2 && calls_to("/events") > 0).then_some(());
    eventually("the Schedule runs and the Notifier sends", is_done).await;
}

#[tokio::test]
async fn a_snapshot_that_has_no_status_yet_gives_its_class_and_plan_to_a_restore() {
    let mut server = Server::start().await;
    server.snapshot_without_server(NAMESPACE, "old").await;
    server.restart_with(|it| it.switch("--paused")).await;
    (cli(&server, "snapshot old-db --name new --dry-run").prints(&["would be created"])).await;
    cli(&server, "snapshot old-db --name new").exits(0).await;
    let restored = cli(&server, "provision restored --from-snapshot new")
        .json()
        .await;
    assert_eq!(restored["spec"]["class"], "sql");
    assert_eq!(restored["spec"]["plan"], "small");
}
