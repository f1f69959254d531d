//! Accounts, and a server that is ready for instances.

use serde_json::{Value, json};

use super::{
    api::Api,
    broker::{Broker, default_catalog},
    server::{Server, ServerBuilder},
};

impl ServerBuilder {
    /// Starts the server with a scripted broker registered as `acme`.
    pub async fn start_with_broker(self) -> (Server, Broker) {
        let (server, broker) = (self.start().await, Broker::start());
        server.register("acme", &broker).await;
        (server, broker)
    }
}

impl Broker {
    /// The usual scripted broker, with a class that may be shared.
    pub fn shareable() -> Self {
        let mut catalog = default_catalog();
        catalog["services"][0]["metadata"]["shareable"] = json!(true);
        Self::with_catalog(catalog)
    }
}

impl Api {
    /// Makes an Account with one grant, and gives a client that holds a token of it.
    pub async fn account(&self, name: &str, role: &str, namespaces: &[&str]) -> Api {
        self.granted(name, json!([{"role": role, "namespaces": namespaces}]))
            .await
    }

    pub async fn consumer(&self, name: &str, namespaces: &[&str], bindings: &[&str]) -> Api {
        let grant = json!({"role": "consumer", "namespaces": namespaces, "bindings": bindings});
        self.granted(name, json!([grant])).await
    }

    pub async fn granted(&self, name: &str, grants: Value) -> Api {
        let path = format!("accounts/{name}");
        self.create(&path, json!({"grants": grants})).await;
        self.token_under(&path, json!({})).await.0
    }

    /// Makes a token under an Account or a binding. Gives a client that holds it, and the path that revokes it.
    pub async fn token_under(&self, owner: &str, request: Value) -> (Api, String) {
        let token = self
            .post(&format!("{owner}/tokens"), request)
            .await
            .expect(201);
        let path = format!("{owner}/tokens/{}", token["id"].as_str().unwrap());
        (self.with_token(token["token"].as_str().unwrap()), path)
    }
}
