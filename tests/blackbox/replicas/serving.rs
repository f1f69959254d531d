//! Any replica serves any request.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{beside, small, three};
use crate::support::{Broker, Kind, Server, path};

fn version(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].as_str().unwrap()
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn the_next_read_on_any_replica_sees_an_acknowledged_write() {
    let replicas = three().await;
    let secret = path::secret("counter");
    for turn in 0..30 {
        let written = replicas[turn % 3]
            .put(&secret, json!({"values": {"turn": turn}}))
            .await;
        let read = replicas[(turn + 1) % 3].get(&secret);
        let list = replicas[(turn + 2) % 3].get(&path::collection("secrets"));
        let (read, list) = tokio::join!(read, list);
        assert_eq!(read.expect(200)["values"]["turn"], turn, "{written}");
        assert_eq!(version(&list.items()[0]), version(&written.body));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn concurrent_patches_through_all_replicas_are_all_kept() {
    let replicas = three().await;
    let secret = path::secret("shared");
    replicas[0].put(&secret, json!({})).await.expect(201);
    let patch = |n: usize| {
        let label = json!({"metadata": {"labels": {format!("n{n}"): "set"}}});
        replicas[n % 3].patch(&secret, label).into_future()
    };
    for reply in join_all((0..30).map(patch)).await {
        reply.expect(200);
    }
    let patched = replicas[1].get(&secret).await.expect(200);
    assert_eq!(patched["metadata"]["labels"].as_object().unwrap().len(), 30);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn a_watch_resumes_with_no_gap_on_a_replica_that_started_after_its_own_died() {
    let writer = Server::start().await;
    let mut doomed = beside(&writer).start().await;
    let write = async |name: &str| writer.put(&path::secret(name), json!({})).await.expect(201);
    let secrets = path::collection("secrets");
    let mut watch = doomed.watch(&secrets).await;
    write("seen").await;
    let seen = watch.next().await;

    doomed.kill();
    write("missed").await;
    writer.delete(&path::secret("seen")).await.expect(200);
    let newcomer = beside(&writer).start().await;
    let resumed = format!("{secrets}?resourceVersion={}", version(&seen["object"]));
    let mut watch = newcomer.watch(&resumed).await;
    write("live").await;
    for (change, name) in [("ADDED", "missed"), ("DELETED", "seen"), ("ADDED", "live")] {
        let event = watch.next().await;
        assert!(
            event["type"] == change && event["object"]["metadata"]["name"] == name,
            "{event}"
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn sixty_four_creates_through_three_replicas_against_a_quota_of_five_admit_exactly_five() {
    let (replicas, broker) = (three().await, Broker::start());
    replicas[1].register("acme", &broker).await;
    let quota = json!({"namespaces": ["shop"], "limits": [{"max": 5}]});
    replicas[2].create("quotas/shop", quota).await;
    let create = |n: usize| {
        let instance = path::instance(&format!("db{n}"));
        replicas[n % 3]
            .put(&instance, json!({"spec": small()}))
            .wait()
            .into_future()
    };
    let replies = join_all((0..64).map(create)).await;
    let (admitted, refused): (Vec<_>, Vec<_>) =
        replies.into_iter().partition(|it| it.status == 201);
    assert_eq!(admitted.len(), 5);
    for reply in refused {
        reply.refused(403, &["QuotaExceeded"]);
    }
    assert_eq!(
        broker.count(Kind::Provision),
        5,
        "only one replica calls the broker"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn a_revoked_token_fails_on_every_replica_and_ends_its_watch_on_another() {
    let replicas = three().await;
    replicas[0].account("ci", "developer", &["shop"]).await;
    let (doomed, revocation) = replicas[0].token_under("accounts/ci", json!({})).await;
    let clients = replicas.each_ref().map(|it| it.with_token(doomed.token()));
    for client in &clients {
        client.get("whoami").await.expect(200);
    }
    let mut watch = clients[2].watch(&path::collection("secrets")).await;

    replicas[1].delete(&revocation).await.expect(200);
    for client in &clients {
        client.get("whoami").await.refused(401, &["revoked"]);
    }
    assert_eq!(watch.next().await["object"]["code"], 401);
    assert_eq!(watch.next_or_end().await, None);
}
