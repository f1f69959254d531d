//! The commands that add and remove brokers, instances and bindings.

use super::*;

const BROKER_SECRET: &str = "namespaces/sutler-system/secrets/acme";

fn add_broker(server: &Api, url: &str, more: &str) -> Invocation {
    let user = Broker::USERNAME;
    cli(
        server,
        &format!("broker add acme --url {url} --username {user} --password-file - {more}"),
    )
}

#[tokio::test]
async fn a_broker_comes_and_goes_with_its_secret() {
    let (server, broker) = (Server::start().await, Broker::start());
    broker.require_password(Broker::PASSWORD);
    add_broker(&server, &broker.url(), "")
        .input("wrong")
        .prints(&["broker/acme created"])
        .await;
    add_broker(&server, &broker.url(), "")
        .input("again")
        .fails(&["--update"])
        .await;
    let corrected = add_broker(&server, &broker.url(), "--update --wait");
    corrected
        .input(format!("{}\r\n", Broker::PASSWORD))
        .prints(&["is ready"])
        .await;
    cli(&server, "marketplace")
        .prints(&["kv", "small", "free", "paid"])
        .await;

    let mut catalog = default_catalog();
    catalog["services"][0]["plans"][1]["name"] = json!("huge");
    broker.set_catalog(catalog);
    cli(&server, "broker sync acme --wait").exits(0).await;
    cli(&server, "marketplace kv").prints(&["huge"]).await;

    cli(&server, "broker remove acme --wait")
        .prints(&["broker/acme deleted"])
        .await;
    server.get(BROKER_SECRET).await.expect(404);
}

#[tokio::test]
async fn a_refused_broker_leaves_no_secret_and_anothers_secret_is_never_touched() {
    let (server, broker) = (Server::start().await, Broker::start());
    add_broker(&server, "nonsense", "")
        .input("secret")
        .fails(&["spec.url"])
        .await;
    server.get(BROKER_SECRET).await.expect(404);

    let theirs = json!({"token": "theirs"});
    server
        .put(BROKER_SECRET, json!({"values": theirs}))
        .await
        .expect(201);
    add_broker(&server, &broker.url(), "")
        .input("mine")
        .fails(&["--secret acme"])
        .await;
    cli(&server, "broker add acme --secret acme --url")
        .arg(broker.url())
        .exits(0)
        .await;
    cli(&server, "broker remove acme --wait").exits(0).await;
    assert_eq!(
        server.get(BROKER_SECRET).await.expect(200)["values"],
        theirs
    );
}

#[tokio::test]
async fn an_instance_is_provisioned_changed_rolled_back_bound_and_removed() {
    let (server, broker) = with_broker().await;
    broker.set_mode(Mode::Async);
    let run = |line: &str| cli(&server, line);
    run("provision orders --class kv --plan small -p size=5 -p zone=a --wait")
        .prints(&["is ready"])
        .await;
    let updated = run("update orders --plan large --param size=6 --unset zone --wait")
        .json()
        .await;
    assert_eq!(updated["status"]["externalProperties"]["plan"], "large");
    assert_eq!(updated["spec"]["parameters"], json!({"size": 6}));
    run("update orders --plan large")
        .prints(&["unchanged"])
        .await;

    run("history instance orders")
        .prints(&[r#"plan="large""#, "parameters.zone removed"])
        .await;
    run("history instance/orders --generation 1")
        .prints(&["plan: small"])
        .await;
    let back = run("rollback instance orders --wait").json().await;
    assert_eq!(back["status"]["externalProperties"]["plan"], "small");

    let bound = run("bind orders --name app --param role=reader --wait")
        .json()
        .await;
    assert_eq!(
        broker.calls(Kind::Bind)[0].body["parameters"],
        json!({"role": "reader"})
    );
    run("retry binding/app").fails(&["not stalled"]).await;
    assert_ne!(
        external_id(&run("rotate app --wait").json().await),
        external_id(&bound)
    );

    run("deprovision orders").fails(&["app"]).await;
    run("unbind app --wait")
        .prints(&["servicebinding/app deleted"])
        .await;
    run("bind orders --wait").exits(0).await;
    run("deprovision orders --cascade --wait")
        .prints(&["serviceinstance/orders deleted"])
        .await;
    assert!(broker.is_empty());
}

#[tokio::test]
async fn parameters_reach_the_broker_typed_by_the_plans_schema() {
    let mut catalog = default_catalog();
    let properties = json!({"version": {"type": "string", "description": "Of the engine"}, "ratio": {"type": "number"}});
    let schema = json!({"parameters": {"type": "object", "properties": properties}});
    catalog["services"][0]["plans"][0]["schemas"] = json!({"service_instance": {"create": schema}});
    let (server, broker) = (Server::start().await, Broker::with_catalog(catalog));
    server.register("acme", &broker).await;
    server
        .put(
            &path::secret("admin"),
            json!({"values": {"password": "hunter22"}}),
        )
        .await
        .expect(201);
    cli(&server, "marketplace kv")
        .prints(&["version", "string", "Of the engine"])
        .await;

    let line = r#"provision orders --class kv --plan small --wait -p version=14 -p ratio=1.50 -p pin=0123
        -p query=a=b --params-json {"none":null} --params-file - --params-from admin"#;
    cli(&server, line).input("public: no").exits(0).await;
    let expected = json!({
        "version": "14", "ratio": 1.5, "pin": "0123", "query": "a=b", "none": null, "public": "no",
        "password": "hunter22",
    });
    assert_eq!(
        broker.calls(Kind::Provision)[0].body["parameters"],
        expected
    );
    let updated = cli(&server, "update orders -p version=15").json().await;
    assert_eq!(updated["spec"]["parameters"]["version"], "15");
}

#[tokio::test]
async fn a_stalled_wait_exits_with_3_and_a_retry_mends_it() {
    let (server, broker) = with_broker().await;
    broker.once(Kind::Provision, Script::error(400, "no room\u{1b}[2J left"));
    let failed = cli(&server, "provision orders --class kv --plan small --wait")
        .exits(3)
        .await;
    assert_has(&failed.err, &["Stalled", "no room"]);
    let described = cli(&server, "describe instance orders")
        .prints(&["no room", "Conditions:", "Events:"])
        .await;
    assert!(!(failed.err + &described).contains('\u{1b}'));
    cli(&server, "wait instance orders").exits(3).await;
    cli(&server, "wait instance orders --for condition=Stalled")
        .exits(0)
        .await;
    cli(&server, "retry orders --wait")
        .prints(&["is ready"])
        .await;
}

#[tokio::test]
async fn a_wait_shows_the_brokers_progress_and_outlasts_a_restart_of_the_server() {
    let (mut server, broker) = with_broker().await;
    broker.set_mode(Mode::Async);
    broker.always(Kind::PollInstance, Script::state("in progress", "40% done"));
    let mut waiting = cli(&server, "provision orders --class kv --plan small --wait").spawn();
    shown(&waiting, "40% done").await;
    let late = cli(&server, "wait instance/orders --timeout 1ms")
        .exits(4)
        .await;
    assert_has(&late.err, &["the server goes on"]);

    server.restart().await;
    broker.behave(Kind::PollInstance);
    assert!(waiting.exit().await.success());
}

#[tokio::test]
async fn a_pending_deletion_is_never_reported_as_done() {
    let (server, broker) = with_broker().await;
    server.provision("orders", small()).await;
    broker.always(Kind::Deprovision, Script::error(500, "disk on fire"));
    let asked = cli(&server, "deprovision orders")
        .prints(&["pending"])
        .await;
    let waited = cli(&server, "deprovision orders --wait --timeout 1ms")
        .exits(4)
        .await;
    assert!(!(asked + &waited.out).contains("deleted"));
    assert_eq!(
        cli(&server, "delete si orders").json().await["items"][0]["deletion"],
        "Pending"
    );

    let mut waiting = cli(&server, "wait instance orders --for delete").spawn();
    shown(&waiting, "disk on fire").await;
    cli(&server, "deprovision orders --force --wait")
        .prints(&["deleted"])
        .await;
    assert!(waiting.exit().await.success());
    cli(&server, "get orphans").prints(&["acme"]).await;
    cli(&server, "deprovision orders").fails(&["orders"]).await;
}

#[tokio::test]
async fn labels_are_set_on_what_is_made_and_added_by_an_update() {
    let (server, _broker) = with_broker().await;
    let labels = async |line| cli(&server, line).json().await["metadata"]["labels"].take();
    let made = labels(
        "provision orders --class kv --plan small --label team=shop,tier=tin -l a.io/b= --wait",
    )
    .await;
    assert_eq!(
        [&made["team"], &made["tier"], &made["a.io/b"]],
        ["shop", "tin", ""]
    );
    assert_eq!(labels("bind orders --label team=web").await["team"], "web");
    let updated = labels("update orders --label tier=gold").await;
    assert_eq!([&updated["team"], &updated["tier"]], ["shop", "gold"]);
    for (flag, words) in [
        ("team", "KEY=VALUE"),
        ("a=1,a=2", "twice"),
        ("a=no/slash", "metadata.labels.a"),
    ] {
        cli(&server, "bind orders --name other --label")
            .arg(flag)
            .fails(&[words])
            .await;
    }
}

#[tokio::test]
async fn a_deletion_says_when_the_data_is_kept_and_undelete_brings_it_back() {
    let (server, broker) = with_broker().await;
    server.set_grace("acme", "72h").await;
    server.provision("orders", small()).await;
    (cli(&server, "deprovision orders --wait"))
        .prints(&[
            "its data is kept for 72h",
            "`sutler undelete orders -n shop`",
        ])
        .await;
    let deleted = path::deleted(&server.only_deleted_instance().await);
    let is_recoverable = |it: &Value| reason(it, "Ready") == "Recoverable";
    server.until(&deleted, is_recoverable).await;
    (cli(&server, "get deleted").prints(&["EXPIRES", "orders-", "Recoverable"])).await;
    cli(&server, "undelete order")
        .fails(&["sutler get deleted"])
        .await;
    (cli(&server, "undelete orders --dry-run").prints(&["orders would be undeleted"])).await;
    (cli(&server, "undelete instance/orders --as old --ttl 1h --wait"))
        .prints(&["old undeleted", "is ready"])
        .await;
    assert!(server.get(&path::instance("old")).await.expect(200)["spec"]["expiresAt"].is_string());
    assert_eq!(broker.writes(), [Kind::Provision]);
}
