//! A dry run is refused exactly when the real run would be stopped at admission.

use super::*;

fn instance(plan: &str, more: Value) -> Value {
    let mut resource = json!({"kind": "ServiceInstance", "spec": {"class": "kv", "plan": plan}});
    json_patch::merge(&mut resource["spec"], &more);
    resource
}

/// The usual Blueprint, with one more resource that the last step of `deploy` applies.
fn with(resource: Value) -> Value {
    json!({"resources": {"more": resource}, "tasks": {"more": {"apply": ["more"]}}, "plans": {"deploy": steps(&["db", "app", "more"])}})
}

fn nested(parameters: Value) -> Value {
    json!({"kind": "Stack", "spec": {"blueprint": "shop-0.1.0", "parameters": parameters}})
}

/// Plan `small` takes a whole number as `copies`, and as `id` a string longer than any placeholder.
async fn open() -> Shop {
    let mut catalog = default_catalog();
    let schema = json!({"properties": {"copies": {"type": "integer"}, "id": {"minLength": 20}}});
    catalog["services"][0]["plans"][0]["schemas"] =
        json!({"service_instance": {"create": {"parameters": schema}}});
    open_with(catalog).await
}

async fn open_with(catalog: Value) -> Shop {
    let (server, broker) = (Server::start().await, Broker::with_catalog(catalog));
    server.register("acme", &broker).await;
    let shop = Shop { server, broker };
    shop.publish("0.1.0", json!({})).await;
    shop
}

async fn add_policy(shop: &Shop, name: &str, expression: &str) {
    let rules = json!([{"expression": expression}]);
    let spec = json!({"match": {"kinds": ["ServiceInstance"]}, "rules": rules});
    shop.create(&format!("policies/{name}"), spec).await;
}

async fn add_quota(shop: &Shop, max: u32) {
    let spec = json!({"namespaces": [NAMESPACE], "limits": [{"max": max}]});
    shop.create("quotas/few", spec).await;
}

fn install(shop: &Shop, index: usize) -> Request {
    shop.put(
        EU,
        json!({"spec": {"blueprint": format!("shop-1.{index}.0")}}),
    )
}

const ID: &str = "${resources.db.status.externalID}";

#[tokio::test]
async fn a_dry_run_is_refused_for_whatever_would_stop_the_run() {
    let shop = open().await;
    add_policy(&shop, "free", "plan.spec.free").await;
    add_quota(&shop, 2).await;
    let small = |more| instance("small", more);
    let three = |third: Value| {
        let mut change = with(third);
        change["resources"]["cache"] = small(json!({}));
        change["tasks"]["db"] = json!({"apply": ["db", "cache"]});
        change
    };
    let elsewhere = json!({"tasks": {"hook": {"http": {"url": "https://other.test/"}}}, "plans": {"deploy": steps(&["hook"])}});
    let contradiction = json!({
        "tasks": {"off": {"toggle": {"when": "${params.cache}", "resources": ["db"]}}},
        "plans": {"deploy": {"phases": [{"name": "main", "steps": [{"name": "both", "tasks": ["db", "off"]}]}]}},
    });
    let cases = [
        (with(instance("large", json!({}))), 403, "Policy free"),
        (
            with(instance("large", json!({"parameters": {"id": ID}}))),
            403,
            "Policy free",
        ),
        (
            with(nested(json!({"size": "large", "note": ID}))),
            403,
            "eu-more-db",
        ),
        (three(small(json!({}))), 403, "Quota few"),
        (
            three(small(json!({"parameters": {"note": ID}}))),
            403,
            "Quota few",
        ),
        (three(nested(json!({}))), 403, "Quota few"),
        (
            with(small(json!({"parameters": {"copies": "two", "id": ID}}))),
            422,
            "copies",
        ),
        (with(instance("huge", json!({}))), 422, "huge"),
        (with(nested(json!({"sise": 1}))), 422, "sise"),
        (
            with(small(
                json!({"parametersFrom": [{"secretRef": {"name": "absent"}}]}),
            )),
            422,
            "absent",
        ),
        (
            with(instance("${params.note.plan}", json!({}))),
            422,
            "resources.more.spec.plan",
        ),
        (
            with(small(json!({"managementPolicies": ["Observe"]}))),
            422,
            "eu-more",
        ),
        (elsewhere, 422, "allowedHosts"),
        (contradiction, 422, "delete"),
    ];
    for (index, (change, code, words)) in cases.into_iter().enumerate() {
        shop.publish(&format!("1.{index}.0"), change).await;
        install(&shop, index)
            .query("dryRun", "All")
            .await
            .refused(code, &[words]);
        let spec = json!({"spec": {"blueprint": format!("shop-1.{index}.0")}});
        let preview = shop.post(&format!("{EU}/preview"), spec).await.expect(200);
        assert!(
            preview["refusals"].to_string().contains(words),
            "{preview:#}"
        );
        assert!(shop.broker.is_empty());

        install(&shop, index).wait().await.refused(424, &[words]);
        shop.remove(EU).await;
    }
}

#[tokio::test]
async fn a_dry_run_passes_when_the_run_does() {
    let shop = open().await;
    add_policy(
        &shop,
        "ids",
        "object.spec.?parameters.?note.orValue('') != 'unknown'",
    )
    .await;
    add_quota(&shop, 2).await;
    let from = |secret: &str| {
        instance(
            "small",
            json!({"parametersFrom": [{"secretRef": {"name": secret}}]}),
        )
    };
    let mut secret_comes_later = with(from("${names.env}"));
    secret_comes_later["resources"]["env"] = json!({"kind": "Secret", "values": {"id": ID}});
    secret_comes_later["tasks"]["env"] = json!({"apply": ["env"]});
    secret_comes_later["plans"]["deploy"] = steps(&["more", "env", "db"]);
    secret_comes_later["plans"]["deploy"]["phases"][0]["strategy"] = "parallel".into();
    let mut makes_room = with(nested(json!({})));
    makes_room["resources"]["cache"] = instance("small", json!({}));
    makes_room["tasks"]["drop"] = json!({"delete": ["more"]});
    makes_room["tasks"]["cache"] = json!({"apply": ["cache"]});
    makes_room["plans"]["deploy"] = steps(&["db", "more", "drop", "cache"]);
    let cases = [
        with(instance("small", json!({"parameters": {"id": ID}}))),
        with(instance("small", json!({"parameters": {"note": ID}}))),
        with(nested(json!({"note": ID}))),
        with(from("${names.app}")),
        secret_comes_later,
        makes_room,
    ];
    for (index, change) in cases.into_iter().enumerate() {
        shop.publish(&format!("1.{index}.0"), change).await;
        install(&shop, index)
            .query("dryRun", "All")
            .await
            .expect(201);
        assert!(shop.broker.is_empty());
        assert!(
            shop.get(&path::collection("secrets"))
                .await
                .items()
                .is_empty()
        );
        install(&shop, index).wait().await.expect(201);
        shop.remove(EU).await;
    }
}

#[tokio::test]
async fn a_dry_run_of_a_trigger_is_refused_if_a_task_would_be_held_up() {
    let shop = Shop::open().await;
    shop.install(
        json!({"tasks": {"drop": {"delete": ["db", "app"]}}, "plans": {"drop": steps(&["drop"])}}),
    )
    .await;
    let dry_run = || trigger(&shop, "drop").query("dryRun", "All");
    dry_run().await.expect(200);
    shop.bind("theirs", "eu-db").await;
    dry_run().await.refused(409, &["eu-db", "theirs"]);
    assert_eq!(shop.broker.bindings().len(), 2);
}

#[tokio::test]
async fn a_dry_run_judges_a_child_that_only_follows_a_changed_secret() {
    let mut catalog = default_catalog();
    let schema = json!({"properties": {"copies": {"type": "integer"}}});
    catalog["services"][0]["plans"][0]["schemas"] =
        json!({"service_instance": {"update": {"parameters": schema}}});
    let shop = open_with(catalog).await;
    shop.install(json!({
        "resources": {
            "conf": {"kind": "Secret", "values": {"copies": "${params.cache}"}},
            "db": {"spec": {"parametersFrom": [{"secretRef": {"name": "${names.conf}"}}]}},
        },
        "tasks": {"conf": {"apply": ["conf"]}},
        "plans": {"deploy": steps(&["conf", "db"]), "update": steps(&["conf"])},
    }))
    .await;
    let set = |copies: Value| shop.patch(EU, json!({"spec": {"parameters": {"cache": copies}}}));
    set(2.into()).query("dryRun", "All").await.expect(200);
    set("two".into())
        .query("dryRun", "All")
        .await
        .refused(422, &["eu-db", "copies"]);
    set("two".into())
        .wait()
        .await
        .refused(424, &["RefreshFailed", "copies"]);
    assert!(is_true(&set(2.into()).wait().await.expect(200), "UpToDate"));
}

#[tokio::test]
async fn a_blueprint_is_told_what_the_catalog_and_other_blueprints_would_refuse() {
    let shop = open().await;
    let cases = [
        (instance("small", json!({"parameters": {"id": ID}})), ""),
        (nested(json!({"size": ID})), ""),
        (
            instance("small", json!({"class": "sql"})),
            "no broker offers",
        ),
        (instance("smal", json!({})), "did you mean"),
        (
            instance("small", json!({"parameters": {"copies": "two"}})),
            "more.spec.parameters.copies",
        ),
        (nested(json!({"sise": ID})), "more.spec.parameters.sise"),
        (
            json!({"kind": "Stack", "spec": {"blueprint": "absent"}}),
            "no Blueprint",
        ),
    ];
    for (index, (resource, words)) in cases.into_iter().enumerate() {
        let spec = shop.blueprint_spec("1.0.0", &with(resource));
        let reply = shop
            .put(&format!("blueprints/b{index}"), json!({"spec": spec}))
            .await;
        reply.expect(201);
        let warning = reply.header("warning").unwrap_or_default();
        assert!(
            warning.contains(words) && warning.is_empty() == words.is_empty(),
            "{words}: {warning}"
        );
    }
    let typo = shop.blueprint_spec("1.0.0", &with(instance("small", json!({"paramters": {}}))));
    let reply = shop.put("blueprints/typo", json!({"spec": typo})).await;
    reply.refused(422, &["spec.resources.more.spec.paramters"]);
}
