//! Who may do what. `access.txt` holds the answer of every documented operation to every kind of caller.
//!
//! Writes are sent as dry runs, so each caller meets the same objects. After adding a route, add its row.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::support::{Api, Broker, Kind, NAMESPACE, Script, Server, path};

const TABLE: &str = include_str!("access.txt");
const NAME: &str = "example";

/// Makes one object of each kind. Gives the names of those that are not called `NAME`.
async fn create_one_of_each(server: &Server, broker: &Broker) -> BTreeMap<&'static str, String> {
    server.register(NAME, broker).await;
    let small = json!({"class": "kv", "plan": "small"});
    server.provision(NAME, small.clone()).await;
    server.bind(NAME, NAME).await;
    server
        .put(&path::secret("own"), json!({}))
        .await
        .expect(201);
    server.create("accounts/example", json!({})).await;
    let provider = json!({"issuer": broker.url(), "audiences": ["sutler"]});
    server.create("identityproviders/example", provider).await;
    let notifier = json!({"secretRef": {"name": "absent"}});
    server.create("notifiers/example", notifier).await;
    server.create("policies/example", json!({})).await;
    server
        .create(
            "quotas/example",
            json!({"namespaces": [NAMESPACE], "limits": [{"max": 9}]}),
        )
        .await;
    let plan =
        json!({"phases": [{"name": "main", "steps": [{"name": "make", "tasks": ["make"]}]}]});
    let blueprint = json!({
        "family": NAME, "version": "1.0.0", "resources": {"note": {"kind": "Secret", "values": {"a": "b"}}},
        "tasks": {"make": {"apply": ["note"]}}, "plans": {"deploy": plan},
    });
    server.create("blueprints/example", blueprint).await;
    server
        .create(&path::stack(NAME), json!({"blueprint": NAME}))
        .await;
    server.ready(&path::stack(NAME)).await;
    // It is paused, so that its patch still fits when a caller sends it as a new one.
    let rollout = json!({
        "metadata": {"annotations": {"sutler/paused": "true"}},
        "spec": {"target": {"kind": "Stack"}, "patch": {"metadata": {"labels": {"rolled": "out"}}}},
    });
    server.put("rollouts/example", rollout).await.expect(201);
    let yearly = json!({"cron": "@yearly", "trigger": {"stack": NAME, "plan": "deploy"}});
    server
        .create("namespaces/shop/schedules/example", yearly)
        .await;
    server.snapshot_without_server(NAMESPACE, NAME).await;
    server.provision("doomed", small).await;
    broker.always(Kind::Deprovision, Script::status(500));
    server
        .delete(&path::instance("doomed"))
        .query("force", true)
        .await
        .expect(200);
    server.set_grace(NAME, "72h").await;
    (server.provision("kept", json!({"class": "kv", "plan": "small"}))).await;
    server.remove(&path::instance("kept")).await;
    let kept = server.only_deleted_instance().await;
    BTreeMap::from([
        ("deletedinstances", kept),
        ("secrets", "own".to_owned()),
        ("serviceclasses", "example.kv".to_owned()),
        ("serviceplans", "example.kv.small".to_owned()),
        ("orphans", server.get("orphans").await.names().remove(0)),
        (
            "events",
            server
                .get(&path::collection("events"))
                .await
                .names()
                .remove(0),
        ),
    ])
}

/// A body that an admin's request would be accepted with.
async fn body_for(server: &Server, method: &str, path: &str, object_path: &str) -> Value {
    if path.ends_with("/v1/preview") {
        return json!({"items": []});
    }
    if path.contains("/v1/login/") {
        return match path.rsplit('/').next().unwrap() {
            "browser" => json!({"redirectURI": "http://127.0.0.1/"}),
            _ => json!({"refreshToken": "any"}),
        };
    }
    match (method, path.rsplit('/').next().unwrap()) {
        ("GET" | "DELETE", _) | (_, "tokens" | "test" | "undelete" | "cancel" | "revoke") => {
            Value::Null
        }
        ("PATCH", _) => json!({"metadata": {"labels": {"probe": "yes"}}}),
        (_, "rollback") => json!({"generation": 1}),
        (_, "trigger") => json!({"plan": "deploy"}),
        _ => {
            let mut object = server.get(object_path).await.expect(200);
            object["metadata"] = if path.starts_with(object_path) {
                json!({})
            } else {
                json!({"name": "fresh"})
            };
            if let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut) {
                spec.remove("secretName");
                if let Some(audiences) = spec.get_mut("audiences") {
                    *audiences = json!(["another"]);
                }
            }
            object
        }
    }
}

#[tokio::test]
async fn every_operation_answers_each_caller_as_the_table_says() {
    let (server, broker) = (Server::start().await, Broker::start());
    let names = create_one_of_each(&server, &broker).await;
    let callers = [
        server.anonymous(),
        server.account("root", "admin", &[]).await,
        server.account("dev", "developer", &[NAMESPACE]).await,
        server.account("eye", "viewer", &[NAMESPACE]).await,
        server.account("other", "developer", &["billing"]).await,
        server.token_under(&path::binding(NAME), json!({})).await.0,
        server.account("pipeline", "orderer", &[NAMESPACE]).await,
        server.account("on-call", "operator", &[NAMESPACE]).await,
        server.consumer("workload", &[NAMESPACE], &["ex*"]).await,
    ];
    let document = server.get("/openapi.json").await.expect(200);
    let mut rows = BTreeMap::new();
    for (template, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let method = method.to_uppercase();
            let plural = operation["tags"][0].as_str().unwrap();
            let name = names.get(plural).map_or(NAME, String::as_str);
            let fill = |text: &str| {
                text.replace("{namespace}", NAMESPACE)
                    .replace("{name}", name)
            };
            let path = fill(template)
                .replace("{generation}", "1")
                .replace("{id}", "0");
            let collection = template.split("/{name}").next().unwrap();
            let body = body_for(
                &server,
                &method,
                &path,
                &fill(&format!("{collection}/{{name}}")),
            )
            .await;
            let has_dry_run = operation["parameters"]
                .as_array()
                .unwrap()
                .iter()
                .any(|it| it["name"] == "dryRun");
            let mut codes = Vec::new();
            for caller in &callers {
                let mut request = caller.request(&method, &path);
                if !body.is_null() {
                    request = request.body("application/json", body.to_string());
                }
                codes.push(
                    if has_dry_run {
                        request.query("dryRun", "All")
                    } else {
                        request
                    }
                    .await
                    .status
                    .to_string(),
                );
            }
            rows.insert(operation["operationId"].as_str().unwrap(), codes);
        }
    }

    let listed: BTreeMap<_, _> = (TABLE.lines().filter(|line| !line.starts_with('#')))
        .map(|line| line.split_once(' ').unwrap())
        .map(|(id, codes)| {
            (
                id,
                codes
                    .split_whitespace()
                    .map(str::to_owned)
                    .collect::<Vec<_>>(),
            )
        })
        .collect();
    let differing = rows
        .iter()
        .filter(|(id, codes)| listed.get(*id) != Some(codes));
    let differing: Vec<_> = differing
        .map(|(id, codes)| format!("{id:<38} {}", codes.join("     ")))
        .collect();
    assert!(
        differing.is_empty(),
        "these rows are missing or different:\n{}",
        differing.join("\n")
    );
    assert_eq!(
        listed.len(),
        rows.len(),
        "the table has rows for operations that are gone"
    );
}

#[tokio::test]
async fn lists_and_watches_across_namespaces_hold_only_what_the_caller_may_read() {
    let server = Server::start().await;
    let (developer, viewer) = (
        server.account("dev", "developer", &["*"]).await,
        server.account("eye", "viewer", &["*"]).await,
    );
    let shop = server.account("shop", "developer", &["shop-*"]).await;
    let mut watch = shop.watch("secrets").await;
    for namespace in ["billing", "sutler-system", "shop", "shop-eu"] {
        server
            .put(
                &format!("namespaces/{namespace}/secrets/{namespace}"),
                json!({}),
            )
            .await
            .expect(201);
    }
    assert_eq!(watch.next().await["object"]["metadata"]["name"], "shop-eu");
    assert_eq!(
        shop.get("secrets?limit=1").await.expect(200)["metadata"]["continue"],
        Value::Null
    );
    assert_eq!(
        developer.get("secrets").await.names(),
        ["billing", "shop-eu", "shop"]
    );
    assert!(viewer.get("secrets").await.items().is_empty());

    let denial =
        async |name: &str| shop.get(&path::secret(name)).await.refused(403, &[])["message"].clone();
    assert_eq!(
        denial("shop").await,
        denial("absent").await,
        "a 403 does not tell what exists"
    );
}

#[tokio::test]
async fn catalogs_and_quotas_show_only_to_the_namespaces_that_they_concern() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    server
        .edit(&path::broker("acme"), json!({"visibleTo": ["shop*"]}))
        .await;
    server
        .create(
            "quotas/shop",
            json!({"namespaces": ["shop"], "limits": [{"max": 1}]}),
        )
        .await;
    let (insider, outsider) = (
        server.account("in", "viewer", &["shop"]).await,
        server.account("out", "developer", &["ops"]).await,
    );
    for (plural, name) in [
        ("serviceclasses", "acme.kv"),
        ("serviceplans", "acme.kv.large"),
        ("quotas", "shop"),
    ] {
        assert_eq!(insider.get(plural).await.names()[0], name);
        assert!(outsider.get(plural).await.items().is_empty(), "{plural}");
        outsider
            .get(&format!("{plural}/{name}"))
            .await
            .refused(404, &[]);
        outsider
            .get(&format!("{plural}/{name}/revisions"))
            .await
            .refused(404, &[]);
    }
    for caller in [&outsider, &server as &Api] {
        let order = caller.put(
            "namespaces/ops/serviceinstances/db",
            json!({"spec": {"class": "kv", "plan": "small"}}),
        );
        order.await.refused(422, &["spec.class"]);
    }
}

#[tokio::test]
async fn adoption_and_management_policies_are_for_admins_but_a_developer_can_put_them_back_unchanged()
 {
    let (server, _broker) = Server::builder().start_with_broker().await;
    let developer = server.account("dev", "developer", &["shop"]).await;
    let db = path::instance("db");
    for (field, value) in [
        ("externalID", json!("theirs")),
        ("managementPolicies", json!(["Observe"])),
    ] {
        let spec = json!({"class": "kv", "plan": "small", field: value});
        developer
            .put(&db, json!({"spec": spec}))
            .await
            .refused(403, &[field]);
        let spec = json!({"instanceRef": {"name": "db"}, field: value});
        developer
            .put(&path::binding("app"), json!({"spec": spec}))
            .await
            .refused(403, &[field]);
    }
    let created = server
        .create(
            &db,
            json!({"class": "kv", "plan": "small", "managementPolicies": ["Observe", "Create"]}),
        )
        .await;
    developer
        .put(&db, json!({"spec": created["spec"]}))
        .await
        .expect(200);
    developer
        .patch(&db, json!({"spec": {"managementPolicies": ["*"]}}))
        .await
        .refused(403, &["managementPolicies"]);
}

#[tokio::test]
async fn the_broker_is_told_who_caused_each_call() {
    let (server, broker) = Server::builder().start_with_broker().await;
    let (maker, breaker) = (
        server.account("maker", "developer", &["shop"]).await,
        server.account("breaker", "developer", &["shop"]).await,
    );
    maker
        .provision("db", json!({"class": "kv", "plan": "small"}))
        .await;
    breaker.remove(&path::instance("db")).await;
    for (kind, account) in [(Kind::Provision, "maker"), (Kind::Deprovision, "breaker")] {
        let identity = STANDARD.encode(json!({"username": account}).to_string());
        assert_eq!(
            broker.calls(kind)[0].headers["x-broker-api-originating-identity"],
            format!("sutler {identity}")
        );
    }
}
