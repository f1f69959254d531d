//! The commands for narrow and short-lived access: an orderer's `apply`, a leaver's tokens, `--ttl`, `share` and `connect`.

use super::*;

#[tokio::test]
async fn an_orderer_applies_a_secret_and_its_user_twice() {
    let (server, _broker) = with_broker().await;
    let pipeline = server.account("pipeline", "orderer", &[NAMESPACE]).await;
    let files = "
kind: Secret
apiVersion: sutler/v1
metadata: {name: login}
values: {pin: '1234'}
---
kind: ServiceInstance
apiVersion: sutler/v1
metadata: {name: db}
spec: {class: kv, plan: small, parametersFrom: [{secretRef: {name: login}}]}
";
    cli(&pipeline, "apply -f - --dry-run")
        .input(files)
        .prints(&["serviceinstance/db would be created"])
        .await;
    cli(&pipeline, "apply -f - --wait")
        .input(files)
        .prints(&["secret/login created"])
        .await;
    cli(&pipeline, "apply -f - --ttl 72h")
        .input(files)
        .prints(&["secret/login configured"])
        .await;
    assert!(server.get(&path::instance("db")).await.expect(200)["spec"]["expiresAt"].is_string());
    cli(&pipeline, "connect db --write")
        .fails(&["may not read"])
        .await;
    assert!(server.get("servicebindings").await.items().is_empty());
}

#[tokio::test]
async fn a_leavers_tokens_are_listed_and_revoked_and_an_application_knows_itself() {
    let (server, broker) = with_broker().await;
    server.provision("db", small()).await;
    let leaked = external_id(&server.bind("app", "db").await);
    let leaver = server.account("leaver", "developer", &[NAMESPACE]).await;
    let application = leaver.token_under(&path::binding("app"), json!({})).await.0;
    cli(&application, "whoami")
        .prints(&["binding:shop/app", "application"])
        .await;
    cli(&server, "token list --created-by leaver")
        .prints(&["binding:shop/app", "leaver < admin"])
        .await;
    cli(&server, "token revoke --created-by leaver")
        .prints(&["binding:shop/app"])
        .await;
    application.get("whoami").await.expect(401);
    cli(&server, "rotate app --now --wait")
        .prints(&["revocation requested"])
        .await;
    assert!(!broker.binding_ids().contains(&leaked));
}

#[tokio::test]
async fn expiry_and_shares_are_set_and_taken_back() {
    let (server, broker) = (Server::start().await, Broker::shareable());
    server.register("acme", &broker).await;
    let expiry = async |line: &str| {
        cli(&server, line).json().await["spec"]["expiresAt"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert!(
        expiry("provision db --class kv --plan small --ttl 2h --wait").await
            < expiry("update db --ttl 3h").await
    );
    assert!(expiry("bind db --ttl 1h").await > in_seconds(3000));
    cli(&server, "expire instance/db binding/db --never")
        .prints(&["servicebinding/db does not expire"])
        .await;
    cli(&server, "expire binding db --ttl 1h")
        .prints(&["expires at"])
        .await;
    cli(&server, "expire secret db --never")
        .fails(&["only instances"])
        .await;

    (cli(&server, "share db bi --dry-run").prints(&["would be shared with bi"])).await;
    cli(&server, "share db * --param role=auditor")
        .exits(0)
        .await;
    cli(&server, "share db analytics --param role=reader")
        .exits(0)
        .await;
    let bound = cli(&server, "bind shop/db -n analytics --wait")
        .json()
        .await;
    assert_eq!(bound["spec"]["parameters"]["role"], "reader");
    cli(&server, "unshare db bi").fails(&["no share"]).await;
    assert_has(
        &cli(&server, "unshare db analytics").exits(0).await.err,
        &["analytics/db", "still shared"],
    );
    (cli(&server, "unshare db * --dry-run").prints(&["would be no longer shared"])).await;
    cli(&server, "unshare db *")
        .prints(&["no longer shared"])
        .await;
}

fn connect(api: &Api, flags: &str, script: &str) -> Invocation {
    cli(api, &format!("connect db {flags} -- -c"))
        .arg(script)
        .env("SHELL", "/bin/sh")
}

#[tokio::test]
async fn connect_opens_a_shell_for_an_unknown_class_and_unbinds_however_that_ends() {
    let (server, broker) = with_broker().await;
    let alice = server.account("alice", "developer", &[NAMESPACE]).await;
    connect(&alice, "", "true")
        .fails(&["there is no instance"])
        .await;
    server.provision("db", small()).await;
    connect(&alice, "", "true")
        .fails(&["no read-only logins", "--write"])
        .await;

    let ended = connect(&alice, "--write", "echo $PASSWORD $SUTLER_TOKEN; exit 7")
        .exits(7)
        .await;
    assert_eq!(
        ended.out,
        format!("password-{}\n", broker.calls(Kind::Bind)[0].binding_id)
    );
    assert!(broker.bindings().is_empty());

    let mut session = connect(&alice, "--write", "echo in; exec sleep 60").spawn();
    shown(&session, "in\n").await;
    let binding = server.get("servicebindings").await.items().remove(0);
    assert_eq!(binding["metadata"]["annotations"]["sutler/holder"], "alice");
    session.terminate().await;
    assert!(broker.bindings().is_empty());

    broker.once(Kind::Bind, Script::error(400, "no more logins"));
    assert_has(
        &connect(&alice, "--write", "true").exits(3).await.err,
        &["no more logins"],
    );
    assert!(server.get("servicebindings").await.items().is_empty());

    let forged = json!({"metadata": {"annotations": {"sutler/holder": "bob"}}, "spec": {"instanceRef": {"name": "db"}}});
    alice
        .put(&path::binding("app"), forged)
        .await
        .refused(422, &["your own name"]);
}
