//! Quotas.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Gate, Kind, Script, Server, path};

fn on(plan: &str) -> Value {
    json!({"spec": {"class": "kv", "plan": plan}})
}

#[tokio::test]
async fn sixty_four_concurrent_creates_against_a_quota_of_five_admit_exactly_five() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    server
        .create(
            "quotas/shop",
            json!({"namespaces": ["shop", "shop*"], "limits": [{"max": 5}]}),
        )
        .await;
    let create = |n: usize| {
        let namespace = ["shop", "shop-eu"][n % 2];
        server
            .put(
                &format!("namespaces/{namespace}/serviceinstances/db{n}"),
                on("small"),
            )
            .into_future()
    };
    let (admitted, refused): (Vec<_>, Vec<_>) = join_all((0..64).map(create))
        .await
        .into_iter()
        .partition(|it| it.status == 201);
    assert_eq!(admitted.len(), 5);
    for reply in refused {
        reply.refused(403, &["QuotaExceeded"]);
    }
    server
        .put("namespaces/ops/serviceinstances/db", on("small"))
        .await
        .expect(201);
    server
        .until("quotas/shop", |quota| quota["status"]["used"] == json!([5]))
        .await;
}

#[tokio::test]
async fn an_instance_counts_against_its_old_plan_until_it_has_left_it_and_against_any_until_it_is_gone()
 {
    let (server, broker) = Server::builder().start_with_broker().await;
    let limits = json!([{"max": 2}, {"class": "kv", "plan": "large", "max": 1}, {"paid": true, "max": 9}, {"class": "sql", "max": 0}]);
    server
        .create(
            "quotas/shop",
            json!({"namespaces": ["shop"], "limits": limits}),
        )
        .await;
    let (first, second) = (path::instance("first"), path::instance("second"));
    server.put(&first, on("large")).wait().await.expect(201);
    server.put(&second, on("small")).wait().await.expect(201);
    server
        .until("quotas/shop", |quota| {
            quota["status"]["used"] == json!([2, 1, 1, 0])
        })
        .await;

    let update = Gate::new();
    broker.once(Kind::Update, Script::normal().held(&update));
    server.put(&first, on("small")).await.expect(200);
    server
        .put(&second, on("large"))
        .await
        .refused(403, &["plan large"]);
    update.open();
    server.get(&first).wait().await.expect(200);
    server.put(&second, on("large")).await.expect(200);

    let deletion = Gate::new();
    broker.once(Kind::Deprovision, Script::normal().held(&deletion));
    server.delete(&first).await.expect(202);
    server
        .put(&path::instance("third"), on("small"))
        .await
        .refused(403, &["allows 2"]);
    deletion.open();
    server.gone(&first).await;
    server
        .put(&path::instance("third"), on("small"))
        .await
        .expect(201);
}

#[tokio::test]
async fn a_lowered_quota_lets_existing_instances_change() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    server
        .put(&path::instance("db"), on("small"))
        .await
        .expect(201);
    server
        .create(
            "quotas/shop",
            json!({"namespaces": ["shop"], "limits": [{"max": 0}]}),
        )
        .await;
    server
        .put(&path::instance("db"), on("large"))
        .await
        .expect(200);
}
