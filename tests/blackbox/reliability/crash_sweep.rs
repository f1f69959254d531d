//! One whole life of an instance, a binding and a Stack, lived again for each crash point.
//!
//! The server kills itself at the point and is started again. The client repeats only a request
//! that got no answer, so a lost acknowledged write shows as a difference from the undisturbed run.

use std::collections::HashSet;

use sutler_api::Timestamp;

use super::*;

const POINTS: [&str; 4] = ["before-commit", "after-commit", "before-call", "after-call"];
const CRASH_AT: &str = "SUTLER_CRASH_AT";
/// Fewer would mean that the points have come loose from the code.
const FEWEST_PASSINGS: usize = 12;

struct Run {
    server: Server,
    broker: Broker,
    has_crashed: bool,
}

impl Run {
    async fn start(mode: Mode, crash_at: &str) -> Self {
        let broker = Broker::start();
        broker.set_mode(mode);
        broker.always(Kind::Other, Script::status(200));
        Self {
            server: Server::builder().env(CRASH_AT, crash_at).start().await,
            broker,
            has_crashed: false,
        }
    }

    async fn send(&mut self, request: impl Fn(&Api) -> Request) -> Reply {
        if let Ok(reply) = request(&self.server).try_send().await {
            return reply;
        }
        assert!(
            !self.has_crashed && self.server.logs().contains("crashing at"),
            "the server failed to answer, and not for a crash point"
        );
        self.has_crashed = true;
        self.server.restart_with(|it| it.without(CRASH_AT)).await;
        request(&self.server).await
    }

    async fn until(&mut self, path: &str, accept: impl Fn(&Reply) -> bool) {
        eventually(&format!("{path} is as asked"), async || {
            accept(&self.send(|api| api.get(path)).await).then_some(())
        })
        .await;
    }

    async fn store(&mut self, path: &str, body: Value) {
        let reply = self.send(|api| api.put(path, body.clone())).await;
        assert!(matches!(reply.status, 200 | 201), "{reply}");
    }

    async fn create(&mut self, path: &str, spec: Value) {
        self.store(path, json!({"spec": spec})).await;
        self.until(path, is_at_rest).await;
    }

    async fn edit(&mut self, path: &str, spec: Value) {
        let patch = json!({"spec": spec});
        let reply = self.send(|api| api.patch(path, patch.clone())).await;
        reply.expect(200);
        self.until(path, is_at_rest).await;
    }

    async fn remove(&mut self, path: &str) {
        let reply = self
            .send(|api| api.delete(path).query("cascade", true))
            .await;
        assert!(matches!(reply.status, 200 | 202 | 404), "{reply}");
        self.until(path, |reply| reply.status == 404).await;
    }

    /// Gives the state when everything has been made, and when it has all been deleted.
    async fn live(&mut self) -> [Value; 2] {
        let (instance, binding) = (path::instance("db"), path::binding("app"));
        let (stack, url) = (path::stack("eu"), self.broker.url());
        self.create(&path::broker("acme"), json!({"url": url}))
            .await;
        let secret = json!({"values": {"password": "hunter2-secret"}});
        self.store(&path::secret("admin"), secret).await;
        let mut spec = small();
        spec["parametersFrom"] = json!([{"secretRef": {"name": "admin"}}]);
        self.create(&instance, spec).await;
        let spec = json!({"instanceRef": {"name": "db"}, "rotationOverlap": "10ms"});
        self.create(&binding, spec).await;
        let update = json!({"plan": "large", "parameters": {"size": 2}});
        self.edit(&instance, update).await;
        self.edit(&binding, json!({"rotationRequests": 1})).await;
        let spec = blueprint(&format!("{url}/hook"));
        self.store("blueprints/shop", json!({"spec": spec})).await;
        self.create(&stack, json!({"blueprint": "shop"})).await;
        let trigger = json!({"planExecution": {"planName": "backup", "uid": "first-backup"}});
        self.edit(&stack, trigger).await;
        let made = self.state().await;
        self.remove(&stack).await;
        self.remove(&instance).await;
        [made, self.state().await]
    }

    async fn state(&mut self) -> Value {
        let mut state = json!({});
        for plural in [
            "serviceclasses",
            "serviceplans",
            "serviceinstances",
            "servicebindings",
            "secrets",
            "stacks",
            "orphans",
        ] {
            state[plural] = self.send(|api| api.get(plural)).await.items().into();
        }
        for owner in [
            path::instance("db"),
            path::binding("app"),
            path::stack("eu"),
        ] {
            let revisions = self
                .send(|api| api.get(&format!("{owner}/revisions")))
                .await;
            state["revisions"][owner] = revisions.body["items"].clone();
        }
        // A create that the crash cut off may yet land, so a replay of its DELETE is waiting.
        let orphans = state["orphans"].as_array_mut().unwrap();
        orphans.retain(|orphan| !(self.has_crashed && is_of_deleted_id(orphan, &self.broker)));
        state["ledger"] = json!([self.broker.instances(), self.broker.bindings()]);

        // Only an exact repeat counts as a replay.
        let mut seen = HashSet::new();
        let mut writes = self.broker.log();
        writes.retain(|call| {
            let key = call.headers.get("idempotency-key").cloned();
            call.method != "GET" && seen.insert((call.to_string(), call.text.clone(), key))
        });
        let gist = |call: &Call| {
            json!([
                call.method,
                call.path,
                call.body["plan_id"],
                call.body["parameters"]
            ])
        };
        state["writes"] = writes.iter().map(gist).collect();

        // Each id is named for the call that first used it, so objects and ledger must still agree.
        let mut text = state.to_string();
        for (index, call) in writes.iter().enumerate() {
            if !call.id().is_empty() {
                text = text.replace(call.id(), &format!("id-{index}"));
            }
        }
        let mut state = serde_json::from_str(&text).unwrap();
        blank_uids_and_times(&mut state);
        state
    }
}

fn is_at_rest(reply: &Reply) -> bool {
    let object = &reply.body;
    let retiring = object["status"]["retiring"].as_array();
    is_settled(object) && is_true(object, "Ready") && retiring.is_none_or(Vec::is_empty)
}

fn is_of_deleted_id(orphan: &Value, broker: &Broker) -> bool {
    let spec = &orphan["spec"];
    let id = spec["bindingID"].as_str().or(spec["instanceID"].as_str());
    let deletes_it = |call: &Call| call.method == "DELETE" && Some(call.id()) == id;
    broker.log().iter().any(deletes_it)
}

fn blank_uids_and_times(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|key, _| key != "uid" && key != "resourceVersion");
            members.values_mut().for_each(blank_uids_and_times);
        }
        Value::Array(items) => items.iter_mut().for_each(blank_uids_and_times),
        Value::String(text) if text.parse::<Timestamp>().is_ok() => text.clear(),
        _ => {}
    }
}

async fn sweep(mode: Mode) {
    let undisturbed = Run::start(mode, "").await.live().await;
    let [made, deleted] = &undisturbed;
    assert_eq!(made["ledger"][1].as_object().unwrap().len(), 2);
    assert_eq!(deleted["ledger"], json!([{}, {}]));

    let stride = short_or_full(9, 1);
    for (index, point) in POINTS.into_iter().enumerate() {
        let mut crashes = 0;
        let first = 1 + (2 * index) % stride;
        for passing in (first..).step_by(stride) {
            let crash_at = format!("{point}:{passing}");
            let mut run = Run::start(mode, &crash_at).await;
            for (wanted, got) in undisturbed.iter().zip(run.live().await) {
                let difference = json_patch::diff(wanted, &got);
                assert!(difference.is_empty(), "{crash_at}: {difference:#}");
            }
            if !run.has_crashed {
                assert!(passing > FEWEST_PASSINGS, "{crash_at} was never reached");
                break;
            }
            crashes += 1;
        }
        println!("{mode:?} broker, {point}: {crashes} crashes");
    }
}

#[tokio::test]
async fn a_crash_at_any_commit_or_call_changes_nothing_with_a_synchronous_broker() {
    sweep(Mode::Sync).await;
}

#[tokio::test]
async fn a_crash_at_any_commit_or_call_changes_nothing_with_an_asynchronous_broker() {
    sweep(Mode::Async).await;
}
