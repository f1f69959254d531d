//! A dry run says what the real write would come to.

use serde_json::{Value, json};

use crate::support::{Api, Server, path, sutler};

fn instance(name: &str, mut spec: Value) -> Value {
    spec["class"] = "kv".into();
    spec["plan"] = "small".into();
    json!({"kind": "ServiceInstance", "metadata": {"name": name, "namespace": "shop"}, "spec": spec})
}

/// The exit code of `sutler apply`, and what it printed as errors.
async fn apply(server: &Server, objects: &[Value], flag: &str) -> (i32, String) {
    let file = server.scratch_dir().join("objects.yaml");
    std::fs::write(
        &file,
        objects
            .iter()
            .map(|it| format!("---\n{it}\n"))
            .collect::<String>(),
    )
    .unwrap();
    let mut command = sutler();
    command
        .args([
            "apply",
            flag,
            "--server",
            server.url(),
            "--token",
            server.token(),
            "-f",
        ])
        .arg(file);
    let output = tokio::task::spawn_blocking(move || command.output())
        .await
        .unwrap()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[tokio::test]
async fn a_dry_run_of_files_fails_exactly_when_applying_them_does() {
    let quota = |max| json!({"kind": "Quota", "metadata": {"name": "q"}, "spec": {"namespaces": ["shop"], "limits": [{"max": max}]}});
    let policy = json!({"kind": "Policy", "metadata": {"name": "p"}, "spec": {"match": {"classes": ["kv"]}, "rules": [{"expression": "!plan.spec.free"}]}});
    let secret = json!({"kind": "Secret", "metadata": {"name": "in", "namespace": "shop"}, "values": {"size": 1}});
    let reading = |key: Option<&str>| {
        instance(
            "a",
            json!({"parametersFrom": [{"secretRef": {"name": "in"}, "key": key}]}),
        )
    };
    let plain = |name| instance(name, json!({}));
    for (before, objects, fault) in [
        (
            quota(1),
            vec![plain("a"), plain("b")],
            Some("Quota q allows 1"),
        ),
        (quota(0), vec![quota(1), plain("a")], None),
        (quota(1), vec![policy, plain("a")], Some("Policy p")),
        (quota(1), vec![secret.clone(), reading(None)], None),
        (
            quota(1),
            vec![secret, reading(Some("typo"))],
            Some("has no key"),
        ),
        (
            quota(1),
            vec![instance("a", json!({"managementPolicies": ["Observe"]}))],
            Some("barred by policy"),
        ),
    ] {
        let (server, broker) = Server::builder().start_with_broker().await;
        server.put("quotas/q", before).await.expect(201);
        for flag in ["--dry-run", "--wait"] {
            assert!(broker.writes().is_empty());
            let (code, errors) = apply(&server, &objects, flag).await;
            assert_eq!(code != 0, fault.is_some(), "{flag} {objects:?}: {errors}");
            assert!(
                errors.contains(fault.unwrap_or_default()),
                "{flag}: {errors}"
            );
        }
    }
}

#[tokio::test]
async fn a_batch_preview_needs_the_right_to_write_each_object_and_stores_nothing() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    let developer = server.account("dev", "developer", &["shop"]).await;
    let codes = async |api: &Api, items: Value| -> Vec<Value> {
        let items = api.post("preview", json!({"items": items})).await.items();
        items
            .iter()
            .map(|it| it["refusal"]["code"].clone())
            .collect()
    };
    let secret = |namespace, name| json!({"kind": "Secret", "metadata": {"namespace": namespace, "name": name, "resourceVersion": "1"}});
    let items = json!([
        instance("a", json!({})),
        secret("sutler-system", "acme"),
        secret("sutler-system", "none"),
        secret("shop", "../a"),
        secret("", "a")
    ]);
    assert_eq!(
        json!(codes(&developer, items).await),
        json!([null, 403, 403, 422, 422])
    );
    server.get(&path::instance("a")).await.expect(404);
    server
        .post("preview", json!({"items": [{"kind": "Pod"}]}))
        .await
        .refused(422, &["items[0].kind"]);
}
