//! How a catalog becomes classes and plans.

use super::*;

fn with_schema(mut plan: Value, schema: Value) -> Value {
    plan["schemas"] = json!({"service_instance": {"create": {"parameters": schema}}});
    plan
}

#[tokio::test]
async fn a_catalog_becomes_settled_classes_and_plans_with_defaults_worked_out() {
    let mut catalog = default_catalog();
    let kv = &mut catalog["services"][0];
    kv["dashboard_client"] = json!({"id": "dash", "secret": "dashboard-secret"});
    kv["max_db_per_node"] = json!(5);
    kv["plans"] = json!([
        {"id": "A-XXXX", "name": "small", "description": "", "private": "operator-only",
         "metadata": {"bullets": [{"content": "an object"}]}, "maintenance_info": {"version": "2.1.1+abc"}},
        {"id": "b", "name": "large", "description": "", "free": false, "bindable": false,
         "plan_updateable": false, "maximum_polling_duration": 60, "maintenance_info": {"public": {}}},
    ]);
    let broker = Broker::with_catalog(catalog);
    let server = serving(&broker).await;

    let class = server.get("serviceclasses/acme.kv").await;
    assert_eq!(class.body["spec"]["externalID"], "kv-id");
    assert_eq!(class.body["spec"]["dashboardClient"], json!({"id": "dash"}));
    let plans = server.get("serviceplans").await;
    assert_eq!(plans.names(), ["acme.kv.large", "acme.kv.small"]);
    assert!(!plans.text.contains("operator-only"));
    let [large, small] = &plans.items()[..] else {
        unreachable!()
    };
    for flag in ["free", "bindable", "planUpdateable"] {
        assert_eq!(
            (&small["spec"][flag], &large["spec"][flag]),
            (&json!(true), &json!(false)),
            "{flag}"
        );
    }
    assert_eq!(small["spec"]["class"], "kv");
    assert_eq!(small["spec"]["maintenanceInfo"]["version"], "2.1.1+abc");
    assert_eq!(
        small["spec"]["metadata"]["bullets"][0]["content"],
        "an object"
    );
    assert_eq!(large["spec"]["maximumPollingDuration"], 60);
    for entry in [&class.body, large, small] {
        assert!(is_settled(entry) && is_true(entry, "Ready"), "{entry:#}");
    }
}

#[tokio::test]
async fn odd_names_ids_and_schemas_are_accepted_and_ids_reach_the_broker_unchanged() {
    let draft6 = json!({
        "$schema": "http://json-schema.org/draft-06/schema#",
        "properties": {"size": {"exclusiveMinimum": 0}},
    });
    let invented = json!({"$schema": "http://example.com/my-schema", "type": "object"});
    let plans = [
        with_schema(plan("gold_plan_id", "gold plan"), draft6),
        with_schema(plan("id/with ?&#%", "StandardS0"), invented),
    ];
    let broker =
        Broker::with_catalog(json!({"services": [service("UPPER-1", "My Service", &plans)]}));
    let server = serving(&broker).await;
    assert_eq!(
        plan_names(&server).await,
        ["acme.my-service.gold-plan", "acme.my-service.standards0"]
    );

    let spec =
        |plan, size| json!({"class": "My Service", "plan": plan, "parameters": {"size": size}});
    let too_small = server.put(&path::instance("a"), json!({"spec": spec("gold plan", 0)}));
    too_small.await.refused(422, &["size"]);
    server.provision("a", spec("gold plan", 1)).await;
    server.provision("b", spec("StandardS0", 0)).await;
    server.remove(&path::instance("b")).await;

    let sent = broker.calls(Kind::Provision);
    assert_eq!(sent[0].body["service_id"], "UPPER-1");
    assert_eq!(sent[0].body["plan_id"], "gold_plan_id");
    assert_eq!(
        broker.calls(Kind::Deprovision)[0].query["plan_id"],
        "id/with ?&#%"
    );
}

#[tokio::test]
async fn a_bad_entry_or_schema_is_skipped_and_named_and_no_reference_is_followed() {
    let broker = Broker::start();
    let remote = json!({"$ref": format!("{}/schema.json", broker.url())});
    let plans = [
        with_schema(plan("1", "remote"), remote),
        with_schema(plan("2", "looping"), json!({"$ref": "#"})),
        json!({"name": "idless"}),
    ];
    broker.set_catalog(
        json!({"services": [service("a", "kv", &plans), service("b", "planless", &[]), 7]}),
    );
    let server = serving(&broker).await;

    assert_eq!(
        plan_names(&server).await,
        ["acme.kv.looping", "acme.kv.remote"]
    );
    let warnings = server.get(ACME).await.body["status"]["warnings"].to_string();
    for name in [
        "remote",
        "looping",
        "idless",
        "planless",
        "service number 3",
    ] {
        assert!(warnings.contains(name), "{name} is not in {warnings}");
    }
    assert_eq!(broker.count(Kind::Other), 0);

    broker.set_catalog(default_catalog());
    assert_eq!(relist(&server).await["status"]["warnings"], Value::Null);
}

#[tokio::test]
async fn names_that_collide_are_made_unique_and_never_move() {
    let plans = [plan("1", "Gold"), plan("2", "gold"), plan("3", "GOLD")];
    let broker = Broker::with_catalog(json!({"services": [service("a", "kv", &plans)]}));
    let server = serving(&broker).await;
    let ids_by_name = async || {
        let plans = server.get("serviceplans").await.items();
        plans
            .iter()
            .map(|it| json!([it["metadata"]["name"], it["spec"]["externalID"]]))
            .collect::<Vec<_>>()
    };
    let before = ids_by_name().await;
    assert_eq!(
        (before.len(), &before[0]),
        (3, &json!(["acme.kv.gold", "2"]))
    );

    let renamed = [plan("3", "gold"), plan("2", "silver"), plan("1", "Gold")];
    broker.set_catalog(json!({"services": [service("a", "store", &renamed)]}));
    relist(&server).await;
    assert_eq!(ids_by_name().await, before);
    let spec = &server.get("serviceplans/acme.kv.gold").await.body["spec"];
    assert_eq!(
        (&spec["class"], &spec["externalName"]),
        (&json!("store"), &json!("silver"))
    );
}

#[tokio::test]
async fn two_brokers_may_serve_one_catalog_and_services_may_share_plan_ids() {
    let plans = [plan("same", "small")];
    let broker = Broker::with_catalog(
        json!({"services": [service("a", "kv", &plans), service("b", "sql", &plans)]}),
    );
    let server = serving(&broker).await;
    server.register("twin", &broker).await;
    assert_eq!(plan_names(&server).await.len(), 4);
    server.remove(ACME).await;
    assert_eq!(
        plan_names(&server).await,
        ["twin.kv.small", "twin.sql.small"]
    );
    assert_eq!(
        server.get("serviceclasses").await.names(),
        ["twin.kv", "twin.sql"]
    );
}

#[tokio::test]
async fn a_plan_follows_its_entry_and_what_did_not_change_is_not_rewritten() {
    let broker = Broker::start();
    let server = serving(&broker).await;
    let label = json!({"metadata": {"labels": {"tier": "cheap"}}});
    server
        .patch("serviceplans/acme.kv.small", label)
        .await
        .expect(200);
    let untouched = async || {
        let class = server.get("serviceclasses/acme.kv").await.text;
        (class, server.get("serviceplans/acme.kv.large").await.text)
    };
    let before = untouched().await;

    let mut catalog = default_catalog();
    catalog["services"][0]["plans"][0]["description"] = json!("Now bigger");
    broker.set_catalog(catalog);
    relist(&server).await;

    let small = server.get("serviceplans/acme.kv.small").await.body;
    assert_eq!(small["spec"]["description"], "Now bigger");
    assert_eq!(small["metadata"]["generation"], 2);
    assert_eq!(small["metadata"]["labels"]["tier"], "cheap");
    assert!(is_settled(&small));
    assert_eq!(untouched().await, before);
}

#[tokio::test]
async fn restrictions_choose_what_is_offered() {
    let mut catalog = default_catalog();
    let paid = json!({"id": "p", "name": "paid", "free": false});
    let more = [
        service("b", "sql", &[paid]),
        service("c", "queue", &[plan("q", "basic")]),
    ];
    catalog["services"].as_array_mut().unwrap().extend(more);
    let broker = Broker::with_catalog(catalog);
    let server = serving(&broker).await;

    let restrictions = json!({"serviceClass": ["spec.externalName in (kv, sql)"], "servicePlan": ["spec.free=true"]});
    server
        .edit(ACME, json!({"catalogRestrictions": restrictions}))
        .await;
    server.ready(ACME).await;
    assert_eq!(plan_names(&server).await, ["acme.kv.small"]);
    assert_eq!(server.get("serviceclasses").await.names(), ["acme.kv"]);
}

#[tokio::test]
async fn a_failed_fetch_keeps_the_last_catalog_and_says_why() {
    let broker = Broker::start();
    let server = serving(&broker).await;
    server.edit(ACME, json!({"relistInterval": "100ms"})).await;
    let moved = Script::status(302).header("location", &format!("{}/elsewhere", broker.url()));
    for (script, why, words) in [
        (Script::error(500, "on fire"), "CatalogRefused", "on fire"),
        (
            Script::raw(200, "<html>"),
            "CatalogUnusable",
            "not a JSON object",
        ),
        (moved, "CatalogRefused", "redirects are not followed"),
        (
            Script::raw(200, &" ".repeat((32 << 20) + 1)),
            "CatalogUnusable",
            "32 MiB",
        ),
        (Script::drop_connection(), "BrokerUnreachable", "connection"),
    ] {
        broker.always(Kind::Catalog, script);
        let seen = failing(&server, why).await;
        assert!(message(&seen, "Reconciling").contains(words), "{seen:#}");
        assert!(is_true(&seen, "Ready") && is_false(&seen, "UpToDate"));
        assert_eq!(plan_names(&server).await.len(), 2);
    }
    assert_eq!(broker.count(Kind::Other), 0);
    broker.behave(Kind::Catalog);
    server.ready(ACME).await;
}

#[tokio::test]
async fn only_a_new_spec_fetches_the_catalog_when_the_interval_is_zero() {
    let broker = Broker::start();
    let mut server = serving(&broker).await;
    server.edit(ACME, json!({"relistInterval": "0s"})).await;
    server.ready(ACME).await;
    server.restart().await;
    server
        .patch(ACME, json!({"metadata": {"labels": {"a": "b"}}}))
        .await
        .expect(200);
    // A second broker settles only after the first has had its pass.
    server.register("later", &Broker::start()).await;
    assert_eq!(broker.count(Kind::Catalog), 2);
    relist(&server).await;
    assert_eq!(broker.count(Kind::Catalog), 3);
}
