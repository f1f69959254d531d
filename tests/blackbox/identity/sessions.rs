//! What outlasts one request: watches, held replies and a Stack's run.

use super::*;

#[tokio::test]
async fn a_changed_or_deleted_provider_ends_watches_and_held_requests() {
    let (server, broker) = Server::builder().start_with_broker().await;
    let issuer = Issuer::start().await;
    register(&server, &issuer, json!({})).await;
    let alice = server.with_token(&issuer.token(json!({})));
    let mut watch = alice.watch(&path::collection("secrets")).await;
    let gate = Gate::new();
    broker.always(Kind::Provision, Script::normal().held(&gate));
    let order = json!({"spec": {"class": "kv", "plan": "small"}});
    let held = tokio::spawn(alice.put(&path::instance("db"), order).wait().into_future());
    server.until(&path::instance("db"), |_| true).await;

    server.edit(PROVIDER, json!({"grants": []})).await;
    assert_eq!(watch.next().await["object"]["code"], 403);
    held.await.unwrap().refused(403, &["corp:alice"]);

    let viewer = json!({"when": "true", "role": "viewer", "namespaces": ["*"]});
    server.edit(PROVIDER, json!({"grants": [viewer]})).await;
    let mut watch = alice.watch("secrets").await;
    server.remove(PROVIDER).await;
    assert_eq!(watch.next().await["object"]["code"], 401);
    alice.get("whoami").await.refused(401, &["issuer"]);
}

#[tokio::test]
async fn expiry_ends_a_watch() {
    let (server, issuer) = with_provider(json!({})).await;
    let (alice, mut watch) = eventually("a short token opens a watch", async || {
        let alice = server.with_token(&issuer.token(json!({"exp": now() + 2})));
        let watch = alice.try_watch("secrets").await?.ok()?;
        Some((alice, watch))
    })
    .await;
    assert_eq!(watch.next().await["object"]["code"], 401);
    alice.get("whoami").await.refused(401, &["expired"]);
}

#[tokio::test]
async fn a_run_keeps_its_starters_rights_unless_the_provider_has_gone() {
    let (server, issuer) = with_provider(json!({})).await;
    let steps = json!([{"name": "make", "tasks": ["make"]}]);
    let blueprint = json!({
        "family": "note", "version": "1.0.0", "resources": {"note": {"kind": "Secret", "values": {"a": "b"}}},
        "tasks": {"make": {"apply": ["note"]}}, "plans": {"deploy": {"phases": [{"name": "main", "steps": steps}]}},
    });
    server.create("blueprints/note", blueprint).await;
    let alice = server.with_token(&issuer.token(json!({})));
    let paused = |value: Value| json!({"metadata": {"annotations": {"sutler/paused": value}}});
    for name in ["kept", "lost"] {
        let mut stack = paused(json!("true"));
        stack["spec"] = json!({"blueprint": "note"});
        alice.put(&path::stack(name), stack).await.expect(201);
    }

    server.edit(PROVIDER, json!({"grants": []})).await;
    let resume = |name| server.patch(&path::stack(name), paused(Value::Null));
    resume("kept").await.expect(200);
    server.ready(&path::stack("kept")).await;

    // One of the same name is another provider.
    server.remove(PROVIDER).await;
    register(&server, &issuer, json!({})).await;
    resume("lost").await.expect(200);
    let stack = server.stalled(&path::stack("lost")).await;
    assert!(
        message(&stack, "Stalled").contains("corp:alice may not"),
        "{stack}"
    );
}
