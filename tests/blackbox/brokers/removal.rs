//! Entries that leave the catalog, and Brokers that are deleted.

use super::*;

fn small() -> Value {
    json!({"class": "kv", "plan": "small"})
}

async fn is_withdrawn(server: &Server, path: &str) -> bool {
    server.get(path).await.expect(200)["status"]["removedFromBrokerCatalog"] == true
}

#[tokio::test]
async fn a_used_service_that_leaves_and_returns_is_marked_and_then_cleared() {
    let broker = Broker::start();
    let server = serving(&broker).await;
    server.provision("orders", small()).await;

    broker.set_catalog(json!({"services": []}));
    relist(&server).await;
    assert_eq!(plan_names(&server).await, ["acme.kv.small"]);
    assert!(is_withdrawn(&server, "serviceclasses/acme.kv").await);
    assert!(is_withdrawn(&server, "serviceplans/acme.kv.small").await);
    let another = server.put(&path::instance("new"), json!({"spec": small()}));
    another.await.refused(422, &["Withdrawn"]);

    broker.set_catalog(default_catalog());
    relist(&server).await;
    assert!(!is_withdrawn(&server, "serviceclasses/acme.kv").await);
    assert!(!is_withdrawn(&server, "serviceplans/acme.kv.small").await);
    assert_eq!(plan_names(&server).await.len(), 2);
    assert_eq!(broker.writes(), [Kind::Provision]);
}

#[tokio::test]
async fn a_withdrawn_plan_serves_its_instances_and_goes_with_the_last() {
    let broker = Broker::start();
    let server = serving(&broker).await;
    server.provision("first", small()).await;
    server.provision("last", small()).await;
    broker.set_catalog(json!({"services": []}));
    relist(&server).await;

    server.remove(&path::instance("first")).await;
    server
        .edit(&path::instance("last"), json!({"parameters": {"size": 2}}))
        .await;
    server.ready(&path::instance("last")).await;
    server.bind("app", "last").await;
    assert_eq!(broker.count(Kind::Update), 1);

    server.remove(&path::binding("app")).await;
    server.remove(&path::instance("last")).await;
    server.gone("serviceplans/acme.kv.small").await;
    server.gone("serviceclasses/acme.kv").await;
}

#[tokio::test]
async fn a_withdrawn_plan_goes_when_its_last_instance_moves_to_another() {
    let broker = Broker::start();
    let server = serving(&broker).await;
    server.provision("orders", small()).await;
    let mut catalog = default_catalog();
    catalog["services"][0]["plans"]
        .as_array_mut()
        .unwrap()
        .remove(0);
    broker.set_catalog(catalog);
    relist(&server).await;

    server
        .edit(&path::instance("orders"), json!({"plan": "large"}))
        .await;
    server.gone("serviceplans/acme.kv.small").await;
    assert!(!is_withdrawn(&server, "serviceclasses/acme.kv").await);
}

#[tokio::test]
async fn a_withdrawn_entry_does_not_make_the_name_of_its_successor_ambiguous() {
    let broker = Broker::start();
    let server = serving(&broker).await;
    server.provision("old", small()).await;
    broker.set_catalog(json!({"services": [service("kv-2", "kv", &[plan("small-2", "small")])]}));
    relist(&server).await;

    server.provision("new", json!({"class": "kv"})).await;
    assert_eq!(broker.calls(Kind::Provision)[1].body["plan_id"], "small-2");
    assert_eq!(plan_names(&server).await.len(), 2);
}

#[tokio::test]
async fn an_unused_entry_hands_its_name_to_its_successor() {
    let broker = Broker::start();
    let server = serving(&broker).await;
    broker.set_catalog(json!({"services": [service("kv-2", "kv", &[plan("small-2", "small")])]}));
    relist(&server).await;
    assert_eq!(plan_names(&server).await, ["acme.kv.small"]);
    server.provision("new", small()).await;
    assert_eq!(broker.calls(Kind::Provision)[0].body["plan_id"], "small-2");
}

#[tokio::test]
async fn a_broker_cannot_be_deleted_while_an_instance_or_an_orphan_uses_it() {
    let broker = Broker::start();
    let server = serving(&broker).await;
    server.provision("orders", small()).await;
    server
        .delete(ACME)
        .await
        .refused(409, &["InUse", "shop/orders"]);
    let secret = "namespaces/sutler-system/secrets/acme";
    server
        .delete(secret)
        .await
        .refused(409, &["InUse", "Broker acme"]);

    broker.always(Kind::Deprovision, Script::status(500));
    server
        .delete(&path::instance("orders"))
        .query("force", true)
        .await
        .expect(200);
    let orphan = server.get("orphans").await.names().remove(0);
    server.delete(ACME).await.refused(409, &["InUse", &orphan]);

    server.remove(&format!("orphans/{orphan}")).await;
    server.delete(ACME).await.expect(200);
    assert!(plan_names(&server).await.is_empty());
    server.delete(secret).await.expect(200);
}

#[tokio::test]
async fn a_broker_that_a_finalizer_holds_offers_nothing() {
    let broker = Broker::start();
    let server = serving(&broker).await;
    let finalizers = |list: Value| server.patch(ACME, json!({"metadata": {"finalizers": list}}));
    finalizers(json!(["example.com/audit"])).await.expect(200);
    server.delete(ACME).await.expect(202);
    server.until(ACME, |it| is_false(it, "Ready")).await;
    assert!(plan_names(&server).await.is_empty());
    finalizers(json!([])).await.expect(200);
    server.gone(ACME).await;
}
