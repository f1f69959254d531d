//! The steps that most tests begin with, and the waits that they end with.

use serde_json::{Value, json};

use super::{
    api::{Api, Reply, Request},
    broker::Broker,
    conditions::{is_observed, is_settled, is_true},
    wait::Pace,
};

/// Where the fixtures put namespaced objects.
pub const NAMESPACE: &str = "shop";

/// Paths of objects. The namespaced ones are in [`NAMESPACE`].
pub mod path {
    use super::NAMESPACE;

    pub fn collection(plural: &str) -> String {
        format!("namespaces/{NAMESPACE}/{plural}")
    }

    pub fn broker(name: &str) -> String {
        format!("brokers/{name}")
    }

    pub fn instance(name: &str) -> String {
        format!("{}/{name}", collection("serviceinstances"))
    }

    pub fn deleted(name: &str) -> String {
        format!("{}/{name}", collection("deletedinstances"))
    }

    pub fn binding(name: &str) -> String {
        format!("{}/{name}", collection("servicebindings"))
    }

    pub fn credentials(binding_name: &str) -> String {
        format!("{}/credentials", binding(binding_name))
    }

    pub fn secret(name: &str) -> String {
        format!("{}/{name}", collection("secrets"))
    }

    pub fn snapshot(name: &str) -> String {
        format!("{}/{name}", collection("snapshots"))
    }

    pub fn stack(name: &str) -> String {
        format!("{}/{name}", collection("stacks"))
    }
}

/// The id that an instance or a binding has at its broker.
#[track_caller]
pub fn external_id(object: &Value) -> String {
    let id = object["status"]["externalID"].as_str();
    id.unwrap_or_else(|| panic!("no externalID in {object:#}"))
        .to_owned()
}

/// The time `seconds` from now.
pub fn in_seconds(seconds: i64) -> String {
    (jiff::Timestamp::now() + jiff::SignedDuration::from_secs(seconds)).to_string()
}

/// A plan with one step, which runs these tasks.
pub fn plan_of(tasks: &[&str]) -> Value {
    json!({"phases": [{"name": "main", "steps": [{"name": "all", "tasks": tasks}]}]})
}

impl Api {
    /// Has the object expire as soon as it can. A time that has passed on arrival is refused, so it tries later ones.
    pub async fn expire_soon(&self, path: &str) -> Value {
        for seconds in [1, 4, 16] {
            let reply = self
                .patch(path, json!({"spec": {"expiresAt": in_seconds(seconds)}}))
                .await;
            if reply.status == 200 {
                return reply.body;
            }
            reply.refused(422, &["has passed"]);
        }
        panic!("no request for {path} arrived in time");
    }

    /// Waits for an Event with this reason in `namespace`, and gives all such.
    pub async fn events_for(&self, namespace: &str, reason: &str) -> Vec<Value> {
        let path = format!("namespaces/{namespace}/events?fieldSelector=reason={reason}");
        let list = self.until(&path, |list| list["items"][0].is_object()).await;
        list["items"].as_array().unwrap().clone()
    }

    /// Creates an object from its spec, without waiting for it.
    pub async fn create(&self, path: &str, spec: Value) -> Value {
        self.put(path, json!({"spec": spec})).await.expect(201)
    }

    /// Merges `spec` into an object's spec, without waiting for it.
    pub async fn edit(&self, path: &str, spec: Value) -> Value {
        self.patch(path, json!({"spec": spec})).await.expect(200)
    }

    /// Registers a scripted broker, with a Secret of the same name, and waits for its catalog.
    pub async fn register(&self, name: &str, broker: &Broker) -> Value {
        let values = json!({"username": Broker::USERNAME, "password": Broker::PASSWORD});
        let secret = format!("namespaces/sutler-system/secrets/{name}");
        self.put(&secret, json!({"values": values}))
            .await
            .expect(201);
        let spec = json!({"url": broker.url(), "auth": {"secretRef": {"name": name}}});
        self.create(&path::broker(name), spec).await;
        self.ready(&path::broker(name)).await
    }

    /// Gives a Broker a `deletionGrace`, and waits for the relist that follows.
    pub async fn set_grace(&self, broker: &str, grace: &str) {
        let spec = json!({"spec": {"deletionGrace": grace}});
        self.patch(&path::broker(broker), spec)
            .wait()
            .await
            .expect(200);
    }

    pub fn undelete(&self, name: &str, request: Value) -> Request {
        self.post(&format!("{}/undelete", path::deleted(name)), request)
    }

    /// Creates an instance and waits until it is ready.
    pub async fn provision(&self, name: &str, spec: Value) -> Value {
        self.create(&path::instance(name), spec).await;
        self.ready(&path::instance(name)).await
    }

    /// Makes a Snapshot that waits for ever, with no database server. Its instance `NAME-db` is of the class `sql`,
    /// whose Broker `sql` has become a driver's since it showed its catalog.
    pub async fn snapshot_without_server(&self, namespace: &str, name: &str) {
        let mut catalog = super::default_catalog();
        json_patch::merge(
            &mut catalog["services"][0],
            &json!({"id": "sql-id", "name": "sql"}),
        );
        self.register("sql", &Broker::with_catalog(catalog)).await;
        // Nothing listens on port 1.
        let driver = json!({"url": "postgres://127.0.0.1:1/postgres"});
        self.edit(&path::broker("sql"), driver).await;
        let (folder, instance) = (format!("namespaces/{namespace}"), format!("{name}-db"));
        let spec = json!({"class": "sql", "plan": "small"});
        (self.create(&format!("{folder}/serviceinstances/{instance}"), spec)).await;
        let spec = json!({"instanceRef": {"name": instance}});
        self.create(&format!("{folder}/snapshots/{name}"), spec)
            .await;
    }

    /// Creates a binding and waits until it is ready.
    pub async fn bind(&self, name: &str, instance: &str) -> Value {
        self.create(
            &path::binding(name),
            json!({"instanceRef": {"name": instance}}),
        )
        .await;
        self.ready(&path::binding(name)).await
    }

    /// Asks for a deletion and waits until the object is gone.
    pub async fn remove(&self, path: &str) {
        let reply = self.delete(path).await;
        assert!(matches!(reply.status, 200 | 202), "{reply}");
        self.gone(path).await;
    }

    /// The name of the only DeletedInstance in the usual namespace.
    pub async fn only_deleted_instance(&self) -> String {
        let names = self
            .get(&path::collection("deletedinstances"))
            .await
            .names();
        let [name] = names.try_into().unwrap();
        name
    }

    /// Reads `path` until it exists and `accept` likes it. A failure shows the last reply.
    pub async fn until(&self, path: &str, accept: impl Fn(&Value) -> bool) -> Value {
        self.poll(path, |reply| reply.status == 200 && accept(&reply.body))
            .await
            .body
    }

    /// Waits until that condition is true at the present generation.
    pub async fn until_true(&self, path: &str, kind: &str) -> Value {
        self.until(path, |object| is_observed(object) && is_true(object, kind))
            .await
    }

    /// Waits until the object has settled, `Ready` and not `Stalled`.
    pub async fn ready(&self, path: &str) -> Value {
        let ready = |it: &Value| is_settled(it) && is_true(it, "Ready") && !is_true(it, "Stalled");
        self.until(path, ready).await
    }

    pub async fn stalled(&self, path: &str) -> Value {
        self.until_true(path, "Stalled").await
    }

    pub async fn gone(&self, path: &str) {
        self.poll(path, |reply| reply.status == 404).await;
    }

    async fn poll(&self, path: &str, accept: impl Fn(&Reply) -> bool) -> Reply {
        let mut pace = Pace::new();
        loop {
            let reply = self.get(path).await;
            if accept(&reply) {
                return reply;
            }
            assert!(pace.again().await, "gave up waiting; at last {reply}");
        }
    }
}
