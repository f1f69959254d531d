//! `apply` and `delete -f`.

use super::*;

const INSTANCE: &str =
    "kind: ServiceInstance\nmetadata: {name: orders}\nspec: {class: kv, plan: small}\n";

fn apply(server: &Api, flags: &str, text: impl Into<Vec<u8>>) -> Invocation {
    cli(server, &format!("apply -f - {flags}")).input(text)
}

/// Everything from a broker's password to an instance that needs another's credentials, last first.
fn whole_shop(broker: &Broker) -> String {
    format!(
        "kind: ServiceInstance
metadata: {{name: mirror}}
spec: {{class: kv, plan: small, parametersFrom: [{{secretRef: {{name: app}}}}]}}
---
kind: ServiceBinding
metadata: {{name: app}}
spec: {{instanceRef: {{name: orders}}}}
---
{INSTANCE}---
kind: Broker
metadata: {{name: acme}}
spec: {{url: '{}', auth: {{secretRef: {{name: acme}}}}}}
---
kind: Secret
metadata: {{name: acme, namespace: sutler-system}}
values: {{token: hunter22}}
",
        broker.url()
    )
}

#[tokio::test]
async fn files_in_any_order_are_applied_once_and_deleted_again() {
    let (server, broker) = (Server::start().await, Broker::start());
    broker.set_mode(Mode::Async);
    let gate = Gate::new();
    broker.once(Kind::Catalog, Script::normal().held(&gate));
    let folder = server.scratch_dir().join("shop");
    for (number, document) in whole_shop(&broker).split("---\n").enumerate() {
        write(&folder.join(format!("part{number}/object.yml")), document);
    }
    write(&folder.join("README.md"), "not: [a manifest");
    write(&folder.join(".git/x.yaml"), "not: [a manifest");

    let mut applying = cli(&server, "apply --wait -f").arg(&folder).spawn();
    shown(&applying, "broker/acme: ").await;
    gate.open();
    assert!(applying.exit().await.success());
    assert_eq!(
        broker.writes(),
        [Kind::Provision, Kind::Bind, Kind::Provision]
    );

    let again = cli(&server, "apply -f").arg(&folder).exits(0).await.out;
    assert_eq!(again.matches(" unchanged\n").count(), 5, "{again}");

    cli(&server, "delete --wait -f")
        .arg(&folder)
        .prints(&["broker/acme deleted", "secret/acme deleted"])
        .await;
    assert!(broker.is_empty());
    cli(&server, "delete -f")
        .arg(&folder)
        .prints(&["does not exist"])
        .await;
}

#[tokio::test]
async fn nothing_is_written_unless_all_of_the_input_is_sound() {
    let server = Server::start().await;
    let sound = "kind: Secret\nmetadata: {name: first}\n---\n";
    let cases: [(&str, &[&str]); 8] = [
        ("values: {a: \"hunter22}", &["bad.yaml: ", "line 4"]),
        (
            "kind: Secret\nkind: Secret",
            &["bad.yaml: duplicate key", "line 5"],
        ),
        ("kind: Secrit", &["bad.yaml:4", "did you mean Secret"]),
        (
            "kind: Secret\nmetadata: {name: a}\nvalue: hunter22",
            &["bad.yaml:4", "values"],
        ),
        (
            "kind: Secret\nmetadata: {name: first}",
            &["bad.yaml:4", "also given at", "bad.yaml:1"],
        ),
        (
            "kind: Secret\nmetadata: {name: a, namespace: prod}",
            &["bad.yaml:4", "-n says"],
        ),
        (
            "apiVersion: v1\nkind: Secret\n---\nhunter22",
            &["2 faults", "sutler convert", "bad.yaml:7"],
        ),
        (
            "kind: ServicePlan\nmetadata: {name: a}",
            &["only the server"],
        ),
    ];
    let file = server.scratch_dir().join("bad.yaml");
    for (bad, words) in cases {
        write(&file, format!("{sound}{bad}"));
        let error = cli(&server, "apply -n shop -f")
            .arg(&file)
            .fails(words)
            .await;
        assert!(!error.contains("hunter22"), "{error}");
    }
    apply(&server, "", "# nothing\n")
        .fails(&["no objects"])
        .await;
    server.get(&path::secret("first")).await.expect(404);
}

#[tokio::test]
async fn a_refusal_stops_the_run_and_says_how_far_it_came() {
    let (server, broker) = with_broker().await;
    let typo = INSTANCE.replace("orders", "first").replace("small", "smal");
    let files = format!("{typo}---\n{INSTANCE}---\nkind: Secret\nmetadata: {{name: a}}");
    apply(&server, "--dry-run", files.clone())
        .fails(&["serviceinstance/first", "small"])
        .await;
    apply(&server, "", files)
        .fails(&[
            "serviceinstance/first (standard input:1)",
            "1 of 3",
            "small",
        ])
        .await;
    server.get(&path::instance("orders")).await.expect(404);
    assert_eq!(broker.writes(), []);
}

#[tokio::test]
async fn only_what_a_file_sets_or_last_set_is_changed() {
    let (server, _broker) = with_broker().await;
    let first = "kind: ServiceInstance
metadata: {name: orders, labels: {tier: gold}, annotations: {sutler/protected: 'true'}}
spec: {class: kv, plan: small, parameters: {size: 5, zone: a}}";
    apply(&server, "--wait", first).exits(0).await;
    let theirs =
        json!({"metadata": {"labels": {"team": "x"}}, "spec": {"parameters": {"backups": true}}});
    server
        .patch(&path::instance("orders"), theirs)
        .await
        .expect(200);

    let second = "kind: ServiceInstance\nmetadata:\n  name: orders\n  labels:\nspec: {class: kv, parameters: {size: null}}";
    let printed = apply(&server, "", second).exits(0).await;
    assert_has(&printed.out, &["configured"]);
    assert_has(&printed.err, &["warning: ", "zone"]);
    let orders = server.ready(&path::instance("orders")).await;
    assert_eq!(
        orders["spec"]["parameters"],
        json!({"size": null, "backups": true})
    );
    assert_eq!(orders["spec"]["plan"], "small");
    let metadata = &orders["metadata"];
    assert_eq!(
        [&metadata["labels"]["team"], &metadata["labels"]["tier"]],
        [&json!("x"), &Value::Null]
    );
    assert_eq!(metadata["annotations"]["sutler/protected"], Value::Null);

    let exported = cli(&server, "get instances -o yaml").exits(0).await.out;
    apply(&server, "", exported).prints(&["unchanged"]).await;
}

#[tokio::test]
async fn a_dry_run_shows_differences_and_broker_calls_but_no_secret_and_changes_nothing() {
    let (server, broker) = (Server::start().await, Broker::start());
    let shop = whole_shop(&broker);
    let words = [
        "secret/acme would be created",
        "+ values.token",
        "not checked until broker/acme",
    ];
    let fresh = apply(&server, "--dry-run", shop.clone())
        .prints(&words)
        .await;
    server.get("brokers/acme").await.expect(404);

    apply(&server, "--wait", shop.clone()).exits(0).await;
    let writes = broker.writes();
    let changed = shop
        .replace("small", "large")
        .replace("hunter22", "hunter33");
    let words = [
        r#"~ spec.plan: "small" -> "large""#,
        "broker call: PATCH /v2/service_instances/",
        "~ values.token",
    ];
    let diff = apply(&server, "--dry-run", changed.clone())
        .prints(&words)
        .await;
    let for_scripts = apply(&server, "--dry-run", changed).json().await;
    assert_eq!(for_scripts["items"][0]["action"], "configured");
    assert!(!format!("{fresh}{diff}{for_scripts}").contains("hunter"));
    assert_eq!(
        server.get(&path::instance("orders")).await.expect(200)["spec"]["plan"],
        "small"
    );
    assert_eq!(broker.writes(), writes);
}

#[tokio::test]
async fn a_file_means_the_same_however_it_was_saved() {
    let server = Server::start().await;
    let clean = "kind: Secret\nmetadata:\n  name: one\nvalues:\n  pin: 0123\n  open: no\n  key: |\n    é\n    b\n";
    apply(&server, "", clean).prints(&["created"]).await;
    let saved = server.get(&path::secret("one")).await.expect(200);
    assert_eq!(
        saved["values"],
        json!({"pin": "0123", "open": "no", "key": "é\nb\n"})
    );

    let windows = format!("\u{FEFF}{}", clean.replace('\n', "\r\n"));
    let forms: [Vec<u8>; 5] = [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
        format!("---\n# note\n---\n{clean}---\n\n").into(),
        json!({"kind": "List", "items": [saved]}).to_string().into(),
    ];
    for form in forms {
        assert_eq!(
            apply(&server, "", form).exits(0).await.out,
            "secret/one unchanged\n"
        );
    }
    assert_eq!(server.get(&path::secret("one")).await.expect(200), saved);
}
