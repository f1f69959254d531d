//! Brokers and their catalogs.

mod access;
mod calls;
mod catalog;
mod removal;

use serde_json::{Value, json};

use crate::support::*;

const ACME: &str = "brokers/acme";

fn plan(id: &str, name: &str) -> Value {
    json!({"id": id, "name": name, "description": "A plan"})
}

fn service(id: &str, name: &str, plans: &[Value]) -> Value {
    json!({"id": id, "name": name, "description": "A service", "bindable": true, "plans": plans})
}

/// A server with `broker` registered as `acme`.
async fn serving(broker: &Broker) -> Server {
    let server = Server::start().await;
    server.register("acme", broker).await;
    server
}

/// Has the server fetch `acme`'s catalog, and waits until it is stored.
async fn relist(server: &Server) -> Value {
    let asked = server.get(ACME).await.expect(200)["spec"]["relistRequests"].as_u64();
    server
        .edit(ACME, json!({"relistRequests": asked.unwrap() + 1}))
        .await;
    server.ready(ACME).await
}

async fn plan_names(server: &Server) -> Vec<String> {
    server.get("serviceplans").await.names()
}

/// Waits until `acme` reports that it cannot fetch its catalog for this reason.
async fn failing(server: &Server, why: &str) -> Value {
    server
        .until(ACME, |it| {
            is_true(it, "Reconciling") && reason(it, "Reconciling") == why
        })
        .await
}
