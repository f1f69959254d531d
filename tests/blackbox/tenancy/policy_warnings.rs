//! What can be known when a Policy or a Quota is written is said then.

use serde_json::{Value, json};

use crate::support::{Api, Broker, Server, message};

async fn warning(api: &Api, path: &str, spec: &Value) -> Option<String> {
    let reply = api
        .put(path, json!({"spec": spec}))
        .query("dryRun", "All")
        .await;
    reply.expect(201);
    reply.header("warning").map(|it| it.replace('\\', ""))
}

#[tokio::test]
async fn a_policy_that_would_not_do_as_meant_earns_a_warning() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    let rule =
        |expression| json!({"match": {"classes": ["kv"]}, "rules": [{"expression": expression}]});
    for (spec, words) in [
        (
            json!({"match": {"classes": ["kv", "kvv"]}}),
            r#"classes[1]: no broker offers the class "kvv""#,
        ),
        (
            json!({"defaults": {"plan": "smal"}}),
            r#"did you mean "small""#,
        ),
        (
            json!({"match": {"kinds": ["Stack"], "classes": ["kv"]}}),
            "stacks have no class",
        ),
        (
            json!({"match": {"kinds": ["Broker"], "namespaces": ["a"]}}),
            "brokers have no namespace",
        ),
        (
            json!({"match": {"kinds": ["Stack"]}, "defaults": {"plan": "small"}}),
            "only for instances",
        ),
        (
            rule("plan.spec.fre"),
            r#"no field plan.spec.fre; did you mean "free""#,
        ),
        (
            rule("!has(object.spec.paramters.size)"),
            r#"did you mean "parameters""#,
        ),
        (
            json!({"rules": [{"expression": "plan.spec.free"}]}),
            "plan is null for stacks",
        ),
    ] {
        let warning = warning(&server, "policies/p", &spec)
            .await
            .unwrap_or_default();
        assert!(warning.contains(words), "{spec}: {warning}");
    }
    for spec in [
        json!({"match": {"classes": ["kv"]}, "defaults": {"plan": "small"}}),
        rule(
            "object.spec.parameters.any.thing == 'plan.no \\' class.no' && account.name.startsWith('é')",
        ),
        rule(
            "object.metadata.labels.exists(it, it == plan.spec.externalName) || has(object.spec.instanceRef)",
        ),
        json!({"rules": [{"expression": "plan == null || plan.spec.free"}]}),
    ] {
        assert_eq!(warning(&server, "policies/p", &spec).await, None, "{spec}");
    }
}

#[tokio::test]
async fn a_quota_says_which_limits_no_broker_offers_for_as_long_as_none_does() {
    let server = Server::start().await;
    let quota = |limit| json!({"namespaces": ["shop"], "limits": [limit]});
    server
        .create("quotas/early", quota(json!({"class": "kv", "max": 1})))
        .await;
    assert!(message(&server.ready("quotas/early").await, "Ready").contains(r#"class "kv""#));
    let broker = Broker::start();
    server.register("acme", &broker).await;
    server
        .until("quotas/early", |it| !message(it, "Ready").contains("kv"))
        .await;

    for (limit, words) in [
        (
            json!({"class": "kvv", "max": 1}),
            r#"limits[0].class: no broker offers the class "kvv""#,
        ),
        (
            json!({"class": "kv", "plan": "larg", "max": 1}),
            r#"did you mean "large""#,
        ),
        (json!({"plan": "larg", "max": 1}), r#"limits[0].plan"#),
    ] {
        let warning = warning(&server, "quotas/q", &quota(limit))
            .await
            .unwrap_or_default();
        assert!(warning.contains(words), "{warning}");
    }
    let sound = quota(json!({"class": "kv", "plan": "large", "max": 1}));
    assert_eq!(warning(&server, "quotas/q", &sound).await, None);
}
