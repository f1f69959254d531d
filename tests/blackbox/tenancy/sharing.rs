//! An instance of `shop` that `analytics` may bind to: what that team learns, and what neither can do to the other.

use serde_json::{Value, json};

use crate::support::*;

const ORDERS: &str = "namespaces/shop/serviceinstances/orders";
const REPORT: &str = "namespaces/analytics/servicebindings/report";

struct Teams {
    server: Server,
    broker: Broker,
    owner: Api,
    guest: Api,
}

impl Teams {
    async fn start() -> Self {
        let (server, broker) = (Server::start().await, Broker::shareable());
        server.register("acme", &broker).await;
        let owner = server.account("owner", "developer", &["shop"]).await;
        let guest = server.account("guest", "developer", &["analytics"]).await;
        owner
            .provision("orders", json!({"class": "kv", "plan": "small"}))
            .await;
        Self {
            server,
            broker,
            owner,
            guest,
        }
    }

    fn share(&self, shares: Value) -> Request {
        self.owner
            .patch(ORDERS, json!({"spec": {"sharedWith": shares}}))
    }

    async fn bound() -> Self {
        let teams = Self::start().await;
        teams.share(as_role("reader")).await.expect(200);
        teams
            .guest
            .put(REPORT, binding_to("orders"))
            .wait()
            .await
            .expect(201);
        teams
    }
}

fn as_role(role: &str) -> Value {
    json!([{"namespaces": ["bi", "analy*"], "parameters": {"role": role}}])
}

fn binding_to(name: &str) -> Value {
    json!({"spec": {"instanceRef": {"namespace": "shop", "name": name}}})
}

#[tokio::test]
async fn the_shares_parameters_are_forced_and_each_side_sees_only_its_part() {
    let teams = Teams::start().await;
    let Teams {
        broker,
        owner,
        guest,
        ..
    } = &teams;
    teams.share(as_role("reader")).wait().await.expect(200);
    let id = external_id(&owner.get(ORDERS).await.expect(200));

    let secret = json!({"values": {"role": "writer"}});
    guest
        .put("namespaces/analytics/secrets/more", secret)
        .await
        .expect(201);
    let mut binding = binding_to("orders");
    binding["spec"]["parametersFrom"] = json!([{"secretRef": {"name": "more"}}]);
    guest.put(REPORT, binding).await.refused(422, &["role"]);

    let mut binding = binding_to("orders");
    binding["spec"]["parameters"] = json!({"role": "writer"});
    let preview = guest
        .post(&format!("{REPORT}/preview"), binding.clone())
        .await;
    assert_eq!(
        preview.expect(200)["calls"][0]["body"]["parameters"]["role"],
        "reader"
    );
    let created = guest.put(REPORT, binding.clone()).wait().await;
    assert!(
        created
            .header("warning")
            .unwrap()
            .contains("the share forces")
    );
    let seen = json!({"class": "kv", "plan": "small", "ready": true});
    assert_eq!(created.expect(201)["status"]["sharedInstance"], seen);
    for again in [binding, binding_to("orders")] {
        assert_eq!(
            guest.put(REPORT, again).await.expect(200)["metadata"]["generation"],
            1
        );
    }
    for reply in [preview, created, guest.get("events").await] {
        assert!(!reply.text.contains(&id), "{reply}");
    }
    guest.get(ORDERS).await.refused(403, &[]);
    owner.get(REPORT).await.refused(403, &[]);

    let bind = &broker.calls(Kind::Bind)[0].body;
    assert_eq!(bind["parameters"], json!({"role": "reader"}));
    assert_eq!(
        [
            &bind["context"]["namespace"],
            &bind["bind_resource"]["namespace"]
        ],
        ["shop", "analytics"]
    );
    assert_eq!(broker.writes(), [Kind::Provision, Kind::Bind]);
    let listed = json!([{"namespace": "analytics", "name": "report"}]);
    owner
        .until(ORDERS, |it| it["status"]["sharedBindings"] == listed)
        .await;
    guest.remove(REPORT).await;
    owner
        .until(ORDERS, |it| it["status"]["sharedBindings"].is_null())
        .await;
}

#[tokio::test]
async fn without_a_share_nothing_tells_whether_the_instance_exists() {
    let teams = Teams::start().await;
    teams
        .share(json!([{"namespaces": ["bi"]}]))
        .await
        .expect(200);
    let policy =
        json!({"match": {"kinds": ["ServiceBinding"]}, "rules": [{"expression": "plan == null"}]});
    teams.server.create("policies/telling", policy).await;
    let answers = async || {
        let (guest, binding) = (&teams.guest, binding_to("orders"));
        let mut item = binding.clone();
        json_patch::merge(
            &mut item,
            &json!({"kind": "ServiceBinding", "metadata": {"namespace": "analytics", "name": "report"}}),
        );
        [
            guest.put(REPORT, binding.clone()).await,
            guest
                .put(REPORT, binding.clone())
                .query("dryRun", "All")
                .await,
            guest.post(&format!("{REPORT}/preview"), binding).await,
            guest.post("preview", json!({"items": [item]})).await,
        ]
        .map(|reply| {
            (
                reply.status,
                reply.header("warning").map(str::to_owned),
                reply.text,
            )
        })
    };
    let while_it_exists = answers().await;
    assert!(
        while_it_exists
            .iter()
            .all(|it| it.2.contains("no instance shop/orders is shared"))
    );
    teams.owner.remove(ORDERS).await;
    assert_eq!(answers().await, while_it_exists);
}

#[tokio::test]
async fn withdrawal_unbinds_whatever_the_other_team_does_to_stay() {
    let mut teams = Teams::bound().await;
    let clinging = json!({"metadata": {
        "annotations": {"sutler/protected": "true", "sutler/paused": "true"},
        "finalizers": ["sutler/cleanup", "orphan", "example.com/for-ever"],
    }});
    teams.guest.patch(REPORT, clinging).await.expect(200);
    let deletion = teams.owner.delete(ORDERS).query("cascade", true).await;
    deletion.refused(409, &["analytics/report", "spec.sharedWith"]);
    let dry_run = teams.share(Value::Null).query("dryRun", "All").await;
    assert!(
        dry_run
            .header("warning")
            .unwrap()
            .contains("analytics/report")
    );
    assert!(teams.guest.get(REPORT).await.expect(200)["metadata"]["deletionTimestamp"].is_null());

    teams.broker.always(Kind::Unbind, Script::status(500));
    let withdrawn = teams.share(Value::Null).await;
    assert!(
        withdrawn
            .header("warning")
            .unwrap()
            .contains("analytics/report")
    );
    teams.server.kill();
    teams.broker.behave(Kind::Unbind);
    teams.server.restart().await;
    let server = &teams.server;
    server
        .until(REPORT, |it| it["status"]["unbindStatus"] == "Succeeded")
        .await;
    for namespace in ["shop", "analytics"] {
        assert_eq!(
            server.events_for(namespace, "ShareWithdrawn").await[0]["type"],
            "Warning"
        );
    }
    server.remove(ORDERS).await;
    assert!(teams.broker.is_empty());
}

#[tokio::test]
async fn only_a_change_to_its_own_share_ends_a_binding_and_a_rollback_is_none() {
    let teams = Teams::bound().await;
    let Teams {
        server,
        owner,
        guest,
        ..
    } = &teams;
    // Nor do the other team's bindings bring the owner's Policies down on the owner.
    let rule = json!({"expression": "plan.spec.externalName == 'small'"});
    let policy =
        json!({"match": {"kinds": ["ServiceBinding"], "namespaces": ["shop"]}, "rules": [rule]});
    server.create("policies/small", policy).await;
    owner.edit(ORDERS, json!({"plan": "large"})).await;
    guest
        .until(REPORT, |it| {
            it["status"]["sharedInstance"]["plan"] == "large"
        })
        .await;
    teams
        .share(json!([{"namespaces": ["analytics"]}]))
        .await
        .expect(200);
    let back = owner
        .post(&format!("{ORDERS}/rollback"), json!({"generation": 1}))
        .wait()
        .await;
    assert!(back.expect(200)["spec"]["sharedWith"].is_array());
    guest.put(REPORT, binding_to("orders")).await.expect(200);
    assert_eq!(teams.broker.count(Kind::Unbind), 0);

    teams.share(as_role("auditor")).await.expect(200);
    guest.gone(REPORT).await;
    assert!(teams.broker.bindings().is_empty());
}

#[tokio::test]
async fn a_class_must_be_shareable_and_a_secret_never_is() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    let order = |shares| {
        server.put(
            ORDERS,
            json!({"spec": {"class": "kv", "plan": "small", "sharedWith": shares}}),
        )
    };
    order(as_role("reader"))
        .await
        .refused(422, &["spec.sharedWith", "shareable"]);
    order(json!([{}]))
        .await
        .refused(422, &["spec.sharedWith[0].namespaces"]);
    let source = json!({"secretRef": {"namespace": "shop", "name": "login"}});
    let spec =
        json!({"instanceRef": {"name": "db"}, "secretTransforms": [{"addKeysFrom": source}]});
    server
        .put(REPORT, json!({"spec": spec}))
        .await
        .refused(422, &["secretRef.namespace"]);
}

#[tokio::test]
async fn a_shared_instance_outlasts_its_expiry_until_the_share_goes() {
    let teams = Teams::bound().await;
    teams.owner.expire_soon(ORDERS).await;
    assert!(message(&teams.owner.stalled(ORDERS).await, "Stalled").contains("shared"));
    teams.guest.ready(REPORT).await;
    teams.share(Value::Null).await.expect(200);
    teams.owner.gone(ORDERS).await;
    assert!(teams.broker.is_empty());
}

#[tokio::test]
async fn a_plan_keeps_the_share_and_expiry_that_a_person_gave_a_child_and_drops_its_own() {
    let Teams {
        server,
        broker,
        owner,
        guest,
    } = &Teams::start().await;
    let plain = json!({"class": "kv", "plan": "small"});
    let standing = json!({"sharedWith": as_role("reader"), "expiresAt": in_seconds(3600)});
    let mut full = plain.clone();
    json_patch::merge(&mut full, &standing);
    for (name, version, own) in [("b1", "1.0.0", &full), ("b2", "2.0.0", &plain)] {
        let blueprint = json!({
            "family": "b", "version": version,
            "resources": {"db": {"kind": "ServiceInstance", "spec": plain}, "own": {"kind": "ServiceInstance", "spec": own}},
            "tasks": {"make": {"apply": ["db", "own"]}}, "plans": {"deploy": plan_of(&["make"])},
        });
        server
            .create(&format!("blueprints/{name}"), blueprint)
            .await;
    }
    let (stack, db) = (path::stack("eu"), path::instance("eu-db"));
    owner.create(&stack, json!({"blueprint": "b1"})).await;
    owner.ready(&stack).await;
    let before = owner
        .patch(&db, json!({"spec": standing}))
        .await
        .expect(200);
    guest
        .put(REPORT, binding_to("eu-db"))
        .wait()
        .await
        .expect(201);

    let upgrade = json!({"spec": {"blueprint": "b2"}});
    owner.patch(&stack, upgrade).wait().await.expect(200);
    assert_eq!(owner.get(&db).await.expect(200)["spec"], before["spec"]);
    assert_eq!(broker.count(Kind::Unbind), 0);
    let own = owner.get(&path::instance("eu-own")).await.expect(200);
    assert!(own["spec"]["sharedWith"].is_null() && own["spec"]["expiresAt"].is_null());
}
