//! One broker, with one instance and one binding named after it. A test has a scene and a server
//! to itself; the cases of a table each get a scene on a server that they share.

use std::{ops::Deref, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::{FutureExt, future::join_all};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::*;

pub struct Scene {
    api: Api,
    pub broker: Broker,
    pub name: String,
    /// The paths of the instance, the binding and its credentials.
    pub instance: String,
    pub binding: String,
    pub credentials: String,
    _server: Option<Arc<Server>>,
}

/// The two things that a broker makes, for rules that hold for both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    Instance,
    Binding,
}

impl Subject {
    pub const BOTH: [Self; 2] = [Self::Instance, Self::Binding];

    pub fn create(self) -> Kind {
        self.pick(Kind::Provision, Kind::Bind)
    }

    pub fn delete(self) -> Kind {
        self.pick(Kind::Deprovision, Kind::Unbind)
    }

    pub fn poll(self) -> Kind {
        self.pick(Kind::PollInstance, Kind::PollBinding)
    }

    pub fn fetch(self) -> Kind {
        self.pick(Kind::FetchInstance, Kind::FetchBinding)
    }

    pub fn kind(self) -> &'static str {
        self.pick("ServiceInstance", "ServiceBinding")
    }

    /// The spec field that asks for another try.
    pub fn counter(self) -> &'static str {
        self.pick("updateRequests", "rotationRequests")
    }

    /// The status field that says whether a DELETE is owed.
    pub fn debt(self) -> &'static str {
        self.pick("deprovisionStatus", "unbindStatus")
    }

    fn pick<T>(self, instance: T, binding: T) -> T {
        if self == Self::Instance {
            instance
        } else {
            binding
        }
    }
}

impl Scene {
    pub async fn start() -> Self {
        Self::with(Server::builder()).await
    }

    pub async fn with(settings: ServerBuilder) -> Self {
        let server = Arc::new(settings.start().await);
        Self {
            _server: Some(server.clone()),
            ..Self::on(&server, "acme").await
        }
    }

    pub async fn on(api: &Api, name: &str) -> Self {
        let broker = Broker::start();
        api.register(name, &broker).await;
        Self {
            api: api.clone(),
            broker,
            name: name.into(),
            instance: path::instance(name),
            binding: path::binding(name),
            credentials: path::credentials(name),
            _server: None,
        }
    }

    /// Serves the default catalog with `change` made to its one service, and waits for the relist.
    pub async fn offer(&self, change: impl FnOnce(&mut Value)) {
        let mut catalog = default_catalog();
        change(&mut catalog["services"][0]);
        self.broker.set_catalog(catalog);
        let relists = self.broker.count(Kind::Catalog);
        self.edit(
            &path::broker(&self.name),
            json!({"relistRequests": relists}),
        )
        .await;
        self.ready(&path::broker(&self.name)).await;
    }

    /// Offers both plans at this `maintenance_info` version, or with none.
    pub async fn offer_version(&self, version: Option<&str>) {
        self.offer(|service| set_version(service, version)).await;
    }

    /// An instance of the plan `small` at this scene's broker, with `extra` merged into its spec.
    pub fn instance_with(&self, extra: Value) -> Value {
        merged(
            json!({"class": "kv", "plan": "small", "broker": self.name}),
            &extra,
        )
    }

    pub fn binding_with(&self, extra: Value) -> Value {
        merged(json!({"instanceRef": {"name": self.name}}), &extra)
    }

    pub async fn ask_for_instance(&self, extra: Value) -> Value {
        self.put(&self.instance, self.instance_with(extra))
            .await
            .expect(201)
    }

    pub async fn ask_for_binding(&self, extra: Value) -> Value {
        self.put(&self.binding, self.binding_with(extra))
            .await
            .expect(201)
    }

    /// Makes the instance, and gives its id at the broker.
    pub async fn provisioned(&self, extra: Value) -> String {
        self.ask_for_instance(extra).await;
        external_id(&self.ready(&self.instance).await)
    }

    /// Makes the binding, and gives its id at the broker.
    pub async fn bound(&self, extra: Value) -> String {
        self.ask_for_binding(extra).await;
        external_id(&self.ready(&self.binding).await)
    }

    /// Makes what `subject` needs, and gives the path that it will have.
    pub async fn prepare(&self, subject: Subject) -> &str {
        if subject == Subject::Binding {
            self.provisioned(json!({})).await;
        }
        subject.pick(&self.instance, &self.binding)
    }

    pub async fn ask_for(&self, subject: Subject) -> Value {
        match subject {
            Subject::Instance => self.ask_for_instance(json!({})).await,
            Subject::Binding => self.ask_for_binding(json!({})).await,
        }
    }

    /// Makes `subject` and what it needs, and gives its path.
    pub async fn make(&self, subject: Subject) -> &str {
        let path = self.prepare(subject).await;
        self.ask_for(subject).await;
        self.ready(path).await;
        path
    }

    /// The ids of that kind that the broker holds.
    pub fn held(&self, subject: Subject) -> Vec<String> {
        subject.pick(self.broker.instance_ids(), self.broker.binding_ids())
    }

    /// The id in each call of that kind, in order.
    pub fn ids(&self, kind: Kind) -> Vec<String> {
        self.broker
            .calls(kind)
            .iter()
            .map(|call| call.id().to_owned())
            .collect()
    }

    /// The body of the last call of that kind.
    #[track_caller]
    pub fn last_sent(&self, kind: Kind) -> Value {
        self.broker
            .calls(kind)
            .pop()
            .expect("such a call was made")
            .body
    }

    pub async fn read(&self, path: &str) -> Value {
        self.get(path).await.expect(200)
    }

    /// Waits until the status quotes `words`.
    pub async fn saying(&self, path: &str, words: &str) -> Value {
        self.until(path, |object| says(object, words)).await
    }

    /// Changes the instance's spec, and waits until the broker has followed.
    pub async fn updated(&self, spec: Value) -> Value {
        self.edit(&self.instance, spec).await;
        self.ready(&self.instance).await;
        self.until_true(&self.instance, "UpToDate").await
    }

    pub async fn annotate(&self, path: &str, key: &str, value: Option<&str>) {
        self.patch(path, json!({"metadata": {"annotations": {key: value}}}))
            .await
            .expect(200);
    }

    pub async fn store_secret(&self, name: &str, values: Value) {
        let reply = self
            .put(&path::secret(name), json!({"values": values}))
            .await;
        assert!(matches!(reply.status, 200 | 201), "{reply}");
    }

    /// Removes an object without the broker's word.
    pub async fn force(&self, path: &str) {
        self.delete(path).query("force", true).await.expect(200);
    }

    /// Returns once a fetch of that kind that began after this call has been judged.
    pub async fn fetched_again(&self, kind: Kind) {
        self.broker
            .received(kind, self.broker.count(kind) + 2)
            .await;
    }

    /// This broker's Orphans.
    pub async fn orphans(&self) -> Vec<Value> {
        let mut orphans = self.get("orphans").await.items();
        orphans.retain(|orphan| orphan["spec"]["broker"] == self.name);
        orphans
    }

    pub async fn no_orphans_remain(&self) {
        let none = async || self.orphans().await.is_empty().then_some(());
        eventually("the Orphans are gone", none).await;
    }

    /// The Events about this scene's object of that kind.
    pub async fn events(&self, kind: &str) -> Vec<Value> {
        let mut events = self.get(&path::collection("events")).await.items();
        let about = |it: &Value| it["kind"] == kind && it["name"] == self.name;
        events.retain(|event| about(&event["involvedObject"]));
        events
    }

    /// Comes before an assertion that something did not happen. It returns once the server has
    /// worked through several backoffs for another object, so whatever was due has had its turn.
    pub async fn let_the_server_work(&self) {
        let metronome = Broker::with_catalog(json!({"services": []}));
        for _ in 0..3 {
            metronome.once(Kind::Catalog, Script::status(503));
        }
        self.register(&format!("metronome-{}", uuid::Uuid::new_v4()), &metronome)
            .await;
    }
}

impl Deref for Scene {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

/// Runs the cases side by side on one server. A failure names the reason of each case that failed.
pub async fn table<C>(
    settings: ServerBuilder,
    cases: impl IntoIterator<Item = (impl ToString, C)>,
    run: impl AsyncFn(&Scene, C),
) {
    let (server, run) = (&settings.start().await, &run);
    let runs = cases
        .into_iter()
        .enumerate()
        .map(async |(number, (reason, case))| {
            let run =
                async { run(&Scene::on(server, &format!("case-{number}")).await, case).await };
            let outcome = std::panic::AssertUnwindSafe(run).catch_unwind().await;
            outcome
                .err()
                .map(|_| format!("case-{number}: {}", reason.to_string()))
        });
    let failed: Vec<_> = join_all(runs).await.into_iter().flatten().collect();
    assert!(failed.is_empty(), "these cases failed: {failed:#?}");
}

/// Each case once for an instance and once for a binding.
pub fn for_both<C: Clone>(
    cases: impl IntoIterator<Item = (&'static str, C)>,
) -> Vec<(String, (Subject, C))> {
    let both = |(reason, case): (&str, C)| {
        Subject::BOTH.map(|subject| (format!("{subject:?}: {reason}"), (subject, case.clone())))
    };
    cases.into_iter().flat_map(both).collect()
}

/// Checks one rule for an instance and for a binding.
pub async fn both(run: impl AsyncFn(&Scene, Subject)) {
    both_with(Server::builder(), run).await;
}

pub async fn both_with(settings: ServerBuilder, run: impl AsyncFn(&Scene, Subject)) {
    table(
        settings,
        Subject::BOTH.map(|subject| (format!("{subject:?}"), subject)),
        run,
    )
    .await;
}

/// A server that fetches instances and bindings all the time.
pub fn watchful() -> ServerBuilder {
    Server::builder().flag("--observe-interval", "100ms")
}

pub fn set_version(service: &mut Value, version: Option<&str>) {
    for plan in service["plans"].as_array_mut().unwrap() {
        plan["maintenance_info"] = json!(version.map(|version| json!({"version": version})));
    }
}

/// Whether the status holds these words anywhere.
pub fn says(object: &Value, words: &str) -> bool {
    object["status"].to_string().contains(words)
}

pub fn seconds_to_next_attempt(object: &Value) -> i64 {
    let due = object["status"]["currentOperation"]["nextAttemptAt"].as_str();
    let due: Timestamp = due.expect("the next attempt is shown").parse().unwrap();
    due.duration_since(Timestamp::now()).as_secs()
}

/// A plan's `schemas` entry for an object with these properties and no others.
pub fn closed_schema(properties: Value) -> Value {
    json!({"parameters": {
        "$schema": "http://json-schema.org/draft-04/schema#",
        "type": "object", "additionalProperties": false, "properties": properties,
    }})
}

pub fn from_secret(name: &str) -> Value {
    json!([{"secretRef": {"name": name}}])
}

/// The user that a call's originating identity names.
pub fn originator(call: &Call) -> Value {
    let identity = &call.headers["x-broker-api-originating-identity"];
    let encoded = identity
        .strip_prefix("sutler ")
        .expect("the platform is sutler");
    let user: Value = serde_json::from_slice(&BASE64_STANDARD.decode(encoded).unwrap()).unwrap();
    user["username"].clone()
}

fn merged(mut spec: Value, extra: &Value) -> Value {
    json_patch::merge(&mut spec, extra);
    json!({"spec": spec})
}
