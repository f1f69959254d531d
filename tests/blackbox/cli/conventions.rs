//! What holds for many commands: dry runs, ways to name objects, and errors that name their cure.

use super::*;

#[tokio::test]
async fn a_dry_run_tells_what_would_happen_and_changes_nothing() {
    let (server, broker) = with_broker().await;
    server.provision("orders", small()).await;
    server.bind("app", "orders").await;
    let writes = broker.writes();
    for (line, words) in [
        ("provision more --class kv --plan small", "broker call: PUT"),
        (
            "update orders --plan large",
            r#"~ spec.plan: "small" -> "large""#,
        ),
        (
            "bind orders --name other",
            "servicebinding/other would be created",
        ),
        ("retry orders", "serviceinstance/orders would be retried"),
        ("rotate app", "servicebinding/app would be rotated"),
        ("rotate app --now", "servicebinding/app would be revoked"),
        (
            "rollback orders --to 1",
            "would have the spec of generation 1",
        ),
        (
            "expire orders --ttl 1h",
            "serviceinstance/orders would expire at",
        ),
        ("unbind app", "servicebinding/app would be deleted"),
        (
            "deprovision orders --cascade",
            "serviceinstance/orders would be deleted",
        ),
        (
            "delete all -l sutler/class=kv --cascade",
            "serviceinstance/orders would be deleted",
        ),
    ] {
        cli(&server, line).arg("--dry-run").prints(&[words]).await;
    }
    let left = cli(&server, "get all").json().await;
    let left = left["items"].as_array().unwrap();
    assert_eq!(left.len(), 2);
    for metadata in left.iter().map(|it| &it["metadata"]) {
        assert_eq!(metadata["generation"], 1);
        assert!(metadata["deletionTimestamp"].is_null());
    }
    let add = cli(
        &server,
        "broker add other --url http://127.0.0.1:1 --username me --password hunter22 --dry-run",
    );
    add.prints(&["broker/other would be created"]).await;
    server.get("brokers/other").await.expect(404);
    server
        .get("namespaces/sutler-system/secrets/other")
        .await
        .expect(404);
    cli(&server, "rotate app --dry-run --wait").exits(2).await;

    let both = "kind: ServiceInstance\nmetadata: {name: new}\nspec: {class: kv, plan: small}\n---\n\
                kind: ServiceBinding\nmetadata: {name: new}\nspec: {instanceRef: {name: new}}\n";
    let warnings = async |files: String| {
        let printed = cli(&server, "apply -f - --dry-run")
            .input(files)
            .exits(0)
            .await;
        printed.err.matches("does not exist").count()
    };
    assert_eq!(warnings(both.to_owned()).await, 0);
    assert_eq!(
        warnings(both.replace("Ref: {name: new}", "Ref: {name: absent}")).await,
        1
    );
    assert_eq!(broker.writes(), writes);
}

#[tokio::test]
async fn a_name_may_be_bare_or_pasted_back_as_it_was_printed() {
    let (server, _broker) = with_broker().await;
    server.provision("orders", small()).await;
    let run = |line: &str| cli(&server, line);
    run("bind serviceinstance/orders --name app --wait")
        .exits(0)
        .await;
    run("get instances,bindings")
        .prints(&["serviceinstance/orders", "servicebinding/app"])
        .await;
    run("credentials servicebinding/app").prints(&["uri"]).await;
    run("describe orders").prints(&["ServiceInstance"]).await;
    run("expire orders --never")
        .prints(&["serviceinstance/orders does not expire"])
        .await;
    run("delete orders").fails(&["KIND NAME"]).await;
    run("deprovision orders").fails(&["--cascade"]).await;
    run("deprovision servicebinding/app")
        .fails(&["the name of a ServiceInstance"])
        .await;
}

#[tokio::test]
async fn an_error_says_what_to_do_next() {
    let (mut server, broker) = with_broker().await;
    broker.once(Kind::Provision, Script::error(400, "no room"));
    for (line, code, cure) in [
        (
            "describe instance orders",
            1,
            "`sutler get serviceinstances -A`",
        ),
        (
            "wait instance orders",
            1,
            "`sutler get serviceinstances -A`",
        ),
        ("rollout status none", 1, "`sutler get rollouts`"),
        ("whoami --token wrong", 1, "`sutler login`"),
        (
            "provision full --class kv --plan small --wait",
            3,
            "`sutler attention -n shop`",
        ),
        (
            "wait instance full --for delete --timeout 1s",
            4,
            "`sutler describe serviceinstance/full -n shop`",
        ),
        (
            "provision full --class kv --plan small",
            1,
            "`sutler update`",
        ),
        ("credentials full", 1, "`sutler bind INSTANCE`"),
        ("delete instances --all", 2, "-l SELECTOR"),
        ("ls", 2, "`sutler get KIND`"),
    ] {
        assert_has(&cli(&server, line).exits(code).await.err, &[cure]);
    }
    let viewer = server.account("reader", "viewer", &["other"]).await;
    cli(&viewer, "get instances")
        .fails(&["`sutler whoami`"])
        .await;
    server.kill();
    cli(&server, "whoami")
        .fails(&["Check that the server runs"])
        .await;
}

#[tokio::test]
async fn an_instance_comes_after_its_source_and_goes_before_it() {
    let server = Server::start().await;
    let input = "
- {kind: ServiceInstance, metadata: {name: clone}, spec: {source: {instance: restored}}}
- {kind: ServiceInstance, metadata: {name: restored}, spec: {source: {snapshot: friday}}}
- {kind: Snapshot, metadata: {name: friday}, spec: {instanceRef: {name: orders}}}
- {kind: ServiceInstance, metadata: {name: orders}}";
    let gone = cli(&server, "delete -f -").input(input).json().await;
    let gone = gone["items"].as_array().unwrap();
    let names: Vec<_> = gone
        .iter()
        .map(|it| it["metadata"]["name"].as_str().unwrap())
        .collect();
    assert_eq!(names, ["clone", "restored", "friday", "orders"]);
}

#[tokio::test]
async fn an_object_outside_the_namespace_in_use_is_reported_with_its_own() {
    let server = Server::start().await;
    let input = "[{kind: Secret, metadata: {name: pin}}, {kind: Secret, metadata: {name: pin, namespace: ops}}]";
    for (command, done) in [("apply", "created"), ("delete", "deleted")] {
        let out = cli(&server, &format!("{command} -f -"))
            .input(input)
            .exits(0)
            .await
            .out;
        let mut lines: Vec<_> = out.lines().collect();
        lines.sort_unstable();
        let own = format!("secret/pin {done}");
        assert_eq!(lines, [own.clone(), own + " in namespace ops"]);
    }
}
