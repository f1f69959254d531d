//! `generation`, `/status` and revisions.

use serde_json::{Value, json};

use crate::support::{Api, Broker, Server, condition, default_catalog, is_true, path};

async fn with_instance(spec: Value) -> (Server, Broker, String) {
    let (server, broker) = Server::builder().start_with_broker().await;
    server.provision("db", spec).await;
    (server, broker, path::instance("db"))
}

fn small() -> Value {
    json!({"class": "kv", "plan": "small"})
}

fn generation(object: &Value) -> u64 {
    object["metadata"]["generation"].as_u64().unwrap()
}

async fn saved_generations(api: &Api, path: &str) -> Vec<u64> {
    let revisions = api.get(&format!("{path}/revisions")).await.items();
    revisions
        .iter()
        .map(|revision| revision["generation"].as_u64().unwrap())
        .collect()
}

#[tokio::test]
async fn generation_rises_by_one_only_when_the_spec_changes_in_meaning() {
    let (server, _broker, db) = with_instance(small()).await;
    for (spec, why) in [
        (json!({"plan": "small", "class": "kv"}), "key order"),
        (
            json!({"class": "kv", "plan": "small", "parameters": {}}),
            "empty parameters",
        ),
        (
            json!({"class": "kv", "plan": "small", "parameters": null, "ignoreDrift": []}),
            "null and an empty list",
        ),
        (
            json!({"class": "kv", "plan": "small", "broker": "acme", "managementPolicies": ["*"]}),
            "the defaults, spelt out",
        ),
    ] {
        assert_eq!(
            generation(&server.put(&db, json!({"spec": spec})).await.expect(200)),
            1,
            "{why}"
        );
    }
    let parameters =
        json!({"big": u64::MAX, "low": i64::MIN, "none": null, "empty": {}, "list": []});
    let changed = server
        .put(
            &db,
            json!({"spec": {"class": "kv", "parameters": parameters}}),
        )
        .await
        .expect(200);
    assert_eq!(
        (generation(&changed), &changed["spec"]["parameters"]),
        (2, &parameters)
    );

    let broker = server
        .edit(&path::broker("acme"), json!({"relistInterval": "900s"}))
        .await;
    assert_eq!(generation(&broker), 1, "900s is the default of 15m");
}

#[tokio::test]
async fn applying_a_file_twice_changes_nothing_and_keeps_what_it_leaves_out() {
    let (server, _broker, db) =
        with_instance(json!({"class": "kv", "plan": "large", "updateRequests": 3})).await;
    let marks = json!({"metadata": {"annotations": {"sutler/protected": "true", "note": "x"}}});
    server.patch(&db, marks).await.expect(200);

    let file =
        json!({"spec": {"class": "kv", "updateRequests": 1, "resolved": {"planID": "forged"}}});
    let first = server.put(&db, file.clone()).await.expect(200);
    assert_eq!(generation(&first), 1);
    assert_eq!(first["spec"]["plan"], "large");
    assert_eq!(first["spec"]["updateRequests"], 3);
    assert_eq!(first["spec"]["resolved"]["planID"], "large-id");
    assert_eq!(
        first["metadata"]["annotations"],
        json!({"sutler/protected": "true"})
    );
    assert_eq!(first["metadata"]["labels"]["sutler/plan"], "large");
    assert_eq!(first["metadata"]["finalizers"], json!(["sutler/cleanup"]));
    server
        .patch(&db, json!({"spec": {"updateRequests": -1}}))
        .await
        .refused(422, &["spec.updateRequests"]);

    // A kind with no reconciler, so that nothing else can change the version in between.
    let account = json!({"spec": {"grants": [{"role": "viewer", "namespaces": ["shop"]}]}});
    let created = server
        .put("accounts/eve", account.clone())
        .await
        .expect(201);
    assert_eq!(
        server.put("accounts/eve", account).await.expect(200),
        created
    );
}

#[tokio::test]
async fn the_object_and_its_status_are_written_apart() {
    let (server, broker, db) = with_instance(small()).await;
    let status = format!("{db}/status");
    let forged = json!({"status": {"externalID": "forged"}});
    assert_ne!(
        server.patch(&db, forged).await.expect(200)["status"]["externalID"],
        "forged"
    );

    let written = json!({
        "metadata": {"labels": {"smuggled": "yes"}},
        "spec": {"class": "kv", "plan": "large"},
        "status": {"externalID": "forged", "deprovisionStatus": "NotRequired", "conditions": [{"type": "Audited", "status": "True"}]},
    });
    let after = server.put(&status, written).await.expect(200);
    assert_eq!(
        (generation(&after), &after["spec"]["plan"]),
        (1, &json!("small"))
    );
    assert_eq!(after["metadata"]["labels"]["smuggled"], Value::Null);
    assert_eq!(after["status"]["externalID"], "forged");

    let mended = server.ready(&db).await;
    assert!(is_true(&mended, "Audited"), "another's condition is kept");
    assert_eq!(mended["status"]["externalID"], broker.instance_ids()[0]);
    server.remove(&db).await;
    assert!(broker.is_empty(), "the forged status caused no leak");
}

#[tokio::test]
async fn a_json_patch_can_add_the_first_label_and_it_raises_no_generation() {
    let mut server = Server::start().await;
    server.create("accounts/eve", json!({})).await;
    server.restart().await;
    let patch = json!([
        {"op": "add", "path": "/metadata/labels/a~1b", "value": "c"},
        {"op": "add", "path": "/metadata/annotations/note", "value": "d"},
        {"op": "add", "path": "/metadata/finalizers", "value": ["example.com/hold"]},
    ]);
    let patched = server.json_patch("accounts/eve", patch).await.expect(200);
    assert_eq!(
        (generation(&patched), &patched["metadata"]["labels"]),
        (1, &json!({"a/b": "c"}))
    );
}

#[tokio::test]
async fn observed_generation_moves_in_the_same_write_as_the_conditions() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    let mut watch = server.watch(&path::collection("serviceinstances")).await;
    let db = path::instance("db");
    assert_eq!(
        server.create(&db, small()).await["status"]["observedGeneration"],
        0
    );
    server.ready(&db).await;
    server.edit(&db, json!({"plan": "large"})).await;
    for event in watch
        .until(|event| event["object"]["status"]["latestReadyGeneration"] == 2)
        .await
    {
        let object = &event["object"];
        let observed = &object["status"]["observedGeneration"];
        if *observed != 0 {
            for kind in ["Ready", "UpToDate", "Reconciling", "Stalled"] {
                assert_eq!(
                    &condition(object, kind)["observedGeneration"],
                    observed,
                    "{object:#}"
                );
            }
        }
        assert!(!is_true(object, "Reconciling") || !is_true(object, "Stalled"));
    }
}

#[tokio::test]
async fn the_newest_ten_revisions_are_kept_with_the_last_ready_one() {
    let (server, _broker, db) = with_instance(small()).await;
    server.edit(&db, json!({"updateRequests": 1})).await;
    server
        .until(&db, |it| it["status"]["latestReadyGeneration"] == 2)
        .await;
    assert_eq!(
        saved_generations(&server, &db).await,
        [1],
        "a counter saves none"
    );

    server
        .patch(
            &db,
            json!({"metadata": {"annotations": {"sutler/paused": "true"}}}),
        )
        .await
        .expect(200);
    for size in 3..=14 {
        server
            .edit(&db, json!({"parameters": {"size": size}}))
            .await;
    }
    assert_eq!(
        saved_generations(&server, &db).await,
        [1, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14]
    );
    let revision = server.get(&format!("{db}/revisions/7")).await.expect(200);
    assert_eq!(
        (&revision["spec"]["parameters"]["size"], &revision["author"]),
        (&json!(7), &json!("admin"))
    );
    server
        .get(&format!("{db}/revisions/3"))
        .await
        .refused(404, &[]);

    let rollback = format!("{db}/rollback");
    server
        .post(&rollback, json!({"generation": 3}))
        .await
        .refused(422, &["generation"]);
    let back = server
        .post(&rollback, json!({"generation": 1}))
        .await
        .expect(200);
    assert_eq!(
        (generation(&back), &back["spec"]["parameters"]),
        (15, &Value::Null)
    );
    assert_eq!(
        back["spec"]["updateRequests"], 1,
        "counters stay as they are now"
    );
}

#[tokio::test]
async fn revisions_go_with_their_object() {
    let server = Server::start().await;
    server.create("accounts/eve", json!({})).await;
    server
        .edit("accounts/eve", json!({"grants": [{"role": "admin"}]}))
        .await;
    server.remove("accounts/eve").await;
    server.create("accounts/eve", json!({})).await;
    assert_eq!(saved_generations(&server, "accounts/eve").await, [1]);
    server
        .post("accounts/eve/rollback", json!({"generation": 2}))
        .await
        .refused(422, &[]);
}

#[tokio::test]
async fn a_write_is_checked_only_on_what_it_changes() {
    let (server, broker) = Server::builder().start_with_broker().await;
    server
        .put(
            &path::secret("extra"),
            json!({"values": {"password": "long-enough"}}),
        )
        .await
        .expect(201);
    let db = path::instance("db");
    server.provision("db", json!({"class": "kv", "plan": "large", "parametersFrom": [{"secretRef": {"name": "extra"}}]})).await;

    server.remove(&path::secret("extra")).await;
    let mut catalog = default_catalog();
    catalog["services"][0]["plans"]
        .as_array_mut()
        .unwrap()
        .pop();
    broker.set_catalog(catalog);
    server
        .patch(
            &path::broker("acme"),
            json!({"spec": {"relistRequests": 1}}),
        )
        .wait()
        .await
        .expect(200);
    server
        .create(
            "policies/never",
            json!({"rules": [{"expression": "false"}]}),
        )
        .await;
    server
        .create(
            "quotas/none",
            json!({"namespaces": ["*"], "limits": [{"max": 0}]}),
        )
        .await;

    server
        .patch(&db, json!({"metadata": {"labels": {"team": "shop"}}}))
        .await
        .expect(200);
    server
        .patch(
            &format!("{db}/status"),
            json!({"status": {"dashboardURL": "x"}}),
        )
        .await
        .expect(200);
    server.remove(&db).await;
}
