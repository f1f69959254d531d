//! Policies.

use serde_json::{Value, json};

use crate::support::{Kind, Server, path};

fn rule(expression: &str, message: &str) -> Value {
    json!({"expression": expression, "message": message})
}

#[tokio::test]
async fn a_false_rule_refuses_creates_and_spec_changes_where_it_matches() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    let matching = json!({"kinds": ["ServiceInstance"], "namespaces": ["sh*"], "classes": ["kv"]});
    server
        .create(
            "policies/free",
            json!({"match": matching, "rules": [rule("plan.spec.free", "Free plans only.")]}),
        )
        .await;
    let large = json!({"spec": {"class": "kv", "plan": "large"}});
    let db = path::instance("db");
    server
        .put(&db, large.clone())
        .await
        .refused(403, &["Free plans only.", "PolicyDenied"]);
    server
        .put(&db, large.clone())
        .query("dryRun", "All")
        .await
        .refused(403, &["PolicyDenied"]);
    server
        .put("namespaces/prod/serviceinstances/db", large.clone())
        .await
        .expect(201);

    server
        .provision("db", json!({"class": "kv", "plan": "small"}))
        .await;
    server
        .put(&db, large.clone())
        .await
        .refused(403, &["Free plans only."]);
    server
        .post(&format!("{db}/preview"), large)
        .await
        .refused(403, &["Free plans only."]);
    server.bind("app", "db").await;
}

#[tokio::test]
async fn rules_see_the_old_object_and_the_account_and_a_failing_one_refuses() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    let rules = [
        rule(
            "oldObject == null || object.spec.parameters.size >= oldObject.spec.parameters.size",
            "Never shrink.",
        ),
        rule(
            "account.metadata.name != 'intern' && class.spec.externalName == 'kv'",
            "Not interns.",
        ),
    ];
    server
        .create("policies/care", json!({"rules": rules}))
        .await;
    let sized =
        |size| json!({"spec": {"class": "kv", "plan": "small", "parameters": {"size": size}}});
    let db = path::instance("db");
    server
        .account("intern", "developer", &["shop"])
        .await
        .put(&db, sized(5))
        .await
        .refused(403, &["Not interns."]);
    server.put(&db, sized(5)).await.expect(201);
    server
        .put(&db, sized(4))
        .await
        .refused(403, &["Never shrink."]);
    server
        .patch(&db, json!({"spec": {"parameters": null}}))
        .await
        .refused(403, &["Never shrink.", "failed"]);
    server.put(&db, sized(6)).await.expect(200);
}

#[tokio::test]
async fn a_binding_made_before_its_instance_does_not_escape_the_policy_of_its_class() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    let matching = json!({"kinds": ["ServiceBinding"], "classes": ["kv"]});
    let rules = [rule("account.name != 'intern'", "Not interns.")];
    server
        .create("policies/care", json!({"match": matching, "rules": rules}))
        .await;
    let binding = json!({"instanceRef": {"name": "db"}});
    let intern = server.account("intern", "developer", &["shop"]).await;
    intern
        .put(&path::binding("early"), json!({"spec": binding}))
        .await
        .expect(201);
    server.create(&path::binding("allowed"), binding).await;

    let spec = json!({"class": "kv", "plan": "small"});
    server
        .put(&path::instance("db"), json!({"spec": spec}))
        .await
        .refused(403, &["early", "Not interns."]);
    server.remove(&path::binding("early")).await;
    server.provision("db", spec).await;
    server.ready(&path::binding("allowed")).await;
}

#[tokio::test]
async fn defaults_lie_under_what_the_user_gives_and_outlast_the_policy() {
    let (server, broker) = Server::builder().start_with_broker().await;
    let defaults = json!({"plan": "large", "parameters": {"backups": false, "size": 1}});
    server
        .create("policies/house", json!({"defaults": defaults}))
        .await;
    let file = json!({"class": "kv", "parameters": {"size": 9}});
    let created = server.provision("db", file.clone()).await;
    assert_eq!(
        (&created["spec"]["plan"], &created["spec"]["parameters"]),
        (&json!("large"), &json!({"size": 9}))
    );
    assert_eq!(
        broker.calls(Kind::Provision)[0].body["parameters"],
        json!({"backups": false, "size": 9})
    );

    server.remove("policies/house").await;
    let again = server
        .put(&path::instance("db"), json!({"spec": file}))
        .await
        .expect(200);
    assert_eq!(
        (
            &again["metadata"]["generation"],
            &again["spec"]["resolved"]["defaults"]
        ),
        (&json!(1), &defaults)
    );
}

#[tokio::test]
async fn a_policy_is_compiled_when_it_is_written() {
    let server = Server::start().await;
    let spec = json!({"match": {"kinds": ["Instance"]}, "rules": [rule("plan.spec.free ==", ""), rule("pln.spec.free", "")]});
    let faults = [
        "spec.match.kinds[0]",
        "spec.rules[0].expression",
        "spec.rules[1].expression",
    ];
    server
        .put("policies/broken", json!({"spec": spec}))
        .await
        .refused(422, &faults);
}

#[tokio::test]
async fn a_stacks_children_pass_policy_and_quota_in_their_authors_name() {
    let (server, broker) = Server::builder().start_with_broker().await;
    let blueprint = json!({
        "family": "db", "version": "1.0.0",
        "resources": {"db": {"kind": "ServiceInstance", "spec": {"class": "kv", "plan": "small"}}},
        "tasks": {"db": {"apply": ["db"]}},
        "plans": {"deploy": {"phases": [{"name": "main", "steps": [{"name": "db", "tasks": ["db"]}]}]}},
    });
    server.create("blueprints/db", blueprint).await;
    let rules = [rule("account.name != 'intern'", "Not interns.")];
    server
        .create(
            "policies/care",
            json!({"match": {"kinds": ["ServiceInstance"]}, "rules": rules}),
        )
        .await;
    server
        .create(
            "quotas/none",
            json!({"namespaces": ["shop"], "limits": [{"max": 0}]}),
        )
        .await;
    for (account, refusal) in [("intern", "Not interns."), ("senior", "Quota none")] {
        let caller = server.account(account, "developer", &["shop"]).await;
        caller
            .put(&path::stack(account), json!({"spec": {"blueprint": "db"}}))
            .wait()
            .await
            .refused(424, &[refusal]);
    }
    assert!(broker.writes().is_empty());
}
