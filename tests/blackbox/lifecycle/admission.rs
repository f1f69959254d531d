//! What is refused before it is stored, so that the reconciler need not judge it again.

use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

fn sized(service: &mut Value) {
    let size = json!({"size": {"type": "integer", "maximum": 10}, "password": {"minLength": 20}});
    service["plans"][0]["schemas"] = json!({
        "service_instance": {"create": closed_schema(size)},
        "service_binding": {"create": closed_schema(json!({"role": {"enum": ["reader"]}}))},
    });
}

/// Each case is a reason, a spec and the words that its 422 must hold.
async fn refuses(write: impl Fn(Value) -> Request, cases: &[(&str, Value, &[&str])]) {
    for (reason, spec, words) in cases {
        let reply = write(spec.clone()).await;
        assert!(reply.status == 422, "{reason}: {reply}");
        assert!(
            words.iter().all(|word| reply.text.contains(word)),
            "{reason}: {reply}"
        );
        assert!(!reply.text.contains("hidden-value"), "{reason}: {reply}");
    }
}

#[tokio::test]
async fn a_faulty_instance_is_refused_with_the_field_and_the_cure() {
    let scene = Scene::start().await;
    scene.offer(sized).await;
    scene
        .store_secret("login", json!({"password": "hidden-value"}))
        .await;
    let login = from_secret("login");
    let under = |key| json!([{"secretRef": {"name": "login", "key": key}}]);
    let twice = json!({"plan": "large", "parameters": {"password": 1}, "parametersFrom": login});
    let cases: &[(_, _, &[_])] = &[
        (
            "an unknown class",
            json!({"class": "kvv"}),
            &["spec.class", "kv"],
        ),
        (
            "an unknown plan",
            json!({"plan": "smal"}),
            &["spec.plan", "small"],
        ),
        (
            "no plan, where there are two",
            json!({"plan": null}),
            &["spec.plan", "large"],
        ),
        ("an unknown broker", json!({"broker": "acne"}), &["acne"]),
        (
            "a missing Secret",
            json!({"parametersFrom": from_secret("lost")}),
            &["lost"],
        ),
        (
            "a missing key",
            json!({"parametersFrom": under("absent")}),
            &["absent"],
        ),
        (
            "a key that holds no object",
            json!({"parametersFrom": under("password")}),
            &["password"],
        ),
        ("a parameter given twice", twice, &["password"]),
        (
            "a value the schema rejects",
            json!({"parameters": {"size": 11}}),
            &["size", "10"],
        ),
        (
            "a key the schema lacks",
            json!({"parameters": {"colour": 1}}),
            &["colour"],
        ),
        (
            "a Secret's value the schema rejects",
            json!({"parametersFrom": login}),
            &["password"],
        ),
        (
            "a negative counter",
            json!({"updateRequests": -1}),
            &["spec.updateRequests"],
        ),
        (
            "policies without Observe",
            json!({"managementPolicies": ["Create"]}),
            &["Observe"],
        ),
        (
            "a version the plan lacks",
            json!({"maintenanceVersion": "9.0.0"}),
            &["maintenanceVersion"],
        ),
    ];
    refuses(
        |spec| scene.put(&scene.instance, scene.instance_with(spec)),
        cases,
    )
    .await;
    assert_eq!(scene.get("serviceinstances").await.names(), [""; 0]);
}

#[tokio::test]
async fn a_class_must_be_unambiguous_visible_and_still_offered() {
    let scene = Scene::start().await;
    let other = Scene::on(&scene, "other").await;
    let ask = |name, spec| scene.put(&path::instance(name), scene.instance_with(spec));
    ask("a", json!({"broker": null}))
        .await
        .refused(422, &["acme", "other"]);

    other
        .edit(&path::broker("other"), json!({"visibleTo": ["team-*"]}))
        .await;
    ask("a", json!({"broker": "other"})).await.refused(422, &[]);
    assert_eq!(
        ask("a", json!({"broker": null})).await.expect(201)["spec"]["broker"],
        "acme"
    );

    scene
        .offer(|service| drop(service["plans"].as_array_mut().unwrap().remove(0)))
        .await;
    ask("b", json!({})).await.refused(422, &["spec.plan"]);
    let only_plan = ask("b", json!({"plan": null})).await.expect(201);
    assert_eq!(only_plan["spec"]["plan"], "large");
}

#[tokio::test]
async fn fixed_fields_cannot_change_and_a_second_apply_changes_nothing() {
    let scene = Scene::start().await;
    let _other = Scene::on(&scene, "other").await;
    scene.make(Subject::Binding).await;
    scene
        .store_secret("login", json!({"password": "hidden-value"}))
        .await;
    let cases: &[(_, _, &[_])] = &[
        ("the class", json!({"class": "sql"}), &["spec.class"]),
        ("the broker", json!({"broker": "other"}), &["spec.broker"]),
        (
            "the id",
            json!({"externalID": "another"}),
            &["spec.externalID"],
        ),
    ];
    refuses(
        |spec| scene.patch(&scene.instance, json!({"spec": spec})),
        cases,
    )
    .await;
    let cases: &[(_, _, &[_])] = &[
        (
            "the instance",
            json!({"instanceRef": {"name": "b"}}),
            &["spec.instanceRef"],
        ),
        (
            "the parameters",
            json!({"parameters": {"role": "x"}}),
            &["spec.parameters"],
        ),
        (
            "their sources",
            json!({"parametersFrom": from_secret("login")}),
            &["spec.parametersFrom"],
        ),
        (
            "the Secret",
            json!({"secretName": "b"}),
            &["spec.secretName"],
        ),
        (
            "the id",
            json!({"externalID": "another"}),
            &["spec.externalID"],
        ),
    ];
    refuses(
        |spec| scene.patch(&scene.binding, json!({"spec": spec})),
        cases,
    )
    .await;

    let bare = json!({"spec": {"class": "kv"}});
    for (path, object) in [
        (&scene.instance, bare),
        (&scene.binding, scene.binding_with(json!({}))),
    ] {
        assert_eq!(
            scene.put(path, object).await.expect(200)["metadata"]["generation"],
            1
        );
    }
}

#[tokio::test]
async fn a_plan_changes_only_if_the_applied_and_in_flight_plans_are_updatable() {
    let scene = Scene::start().await;
    scene
        .offer(|service| service["plans"][1]["plan_updateable"] = json!(false))
        .await;
    let change_to = |plan| scene.patch(&scene.instance, json!({"spec": {"plan": plan}}));

    scene.broker.once(Kind::Provision, Script::status(400));
    scene.ask_for_instance(json!({"plan": "large"})).await;
    scene.stalled(&scene.instance).await;
    change_to("small").wait().await.expect(200);

    scene.broker.set_mode(Mode::Stuck);
    change_to("large").await.expect(200);
    scene.saying(&scene.instance, "40% done").await;
    change_to("small").await.refused(422, &["spec.plan"]);

    scene.broker.set_mode(Mode::Sync);
    scene.until_true(&scene.instance, "UpToDate").await;
    change_to("small").await.refused(422, &["spec.plan"]);
    scene.updated(json!({"parameters": {"size": 2}})).await;
}

#[tokio::test]
async fn what_admission_accepted_is_carried_out_though_the_catalog_has_changed() {
    let scene = Scene::start().await;
    scene.provisioned(json!({})).await;
    scene
        .annotate(&scene.instance, "sutler/paused", Some("true"))
        .await;
    scene.edit(&scene.instance, json!({"plan": "large"})).await;
    scene
        .offer(|service| service["plan_updateable"] = json!(false))
        .await;

    scene.annotate(&scene.instance, "sutler/paused", None).await;
    scene.until_true(&scene.instance, "UpToDate").await;
    assert_eq!(scene.last_sent(Kind::Update)["plan_id"], "large-id");
}

#[tokio::test]
async fn an_id_that_an_instance_holds_cannot_be_adopted() {
    let scene = Scene::start().await;
    let id = scene.provisioned(json!({})).await;
    let adopt = scene.instance_with(json!({"externalID": id}));
    let elsewhere = "namespaces/other/serviceinstances/second";
    scene
        .put(elsewhere, adopt)
        .await
        .refused(422, &["spec.externalID"]);
}

#[tokio::test]
async fn a_label_or_a_deletion_is_not_refused_because_a_secret_has_gone() {
    let scene = Scene::start().await;
    scene
        .store_secret("login", json!({"password": "hidden-value"}))
        .await;
    scene
        .provisioned(json!({"parametersFrom": from_secret("login")}))
        .await;
    scene
        .bound(json!({"parametersFrom": from_secret("login")}))
        .await;
    scene.remove(&path::secret("login")).await;

    for path in [&scene.binding, &scene.instance] {
        scene
            .patch(path, json!({"metadata": {"labels": {"a": "b"}}}))
            .await
            .expect(200);
        scene.remove(path).await;
    }
    assert!(scene.broker.is_empty());
}

#[tokio::test]
async fn a_faulty_binding_is_refused_with_the_field() {
    let scene = Scene::start().await;
    scene.offer(sized).await;
    scene.provisioned(json!({})).await;
    let transform = |transform| json!({"secretTransforms": [transform]});
    let two = json!({"removeKey": {"key": "a"}, "renameKey": {"from": "b", "to": "c"}});
    let both = json!({"addKey": {"key": "a", "pointer": "/b", "value": 1}});
    let no_pointer = json!({"addKey": {"key": "a", "pointer": "b"}});
    let lost = json!({"secretRef": {"name": "lost"}});
    let abroad = json!({"addKeysFrom": {"secretRef": {"name": "a", "namespace": "other"}}});
    let cases: &[(_, _, &[_])] = &[
        (
            "no instance",
            json!({"instanceRef": null}),
            &["spec.instanceRef"],
        ),
        (
            "a value the schema rejects",
            json!({"parameters": {"role": "owner"}}),
            &["role"],
        ),
        (
            "a missing Secret",
            json!({"parametersFrom": from_secret("lost")}),
            &["lost"],
        ),
        (
            "an empty transform",
            transform(json!({})),
            &["secretTransforms[0]"],
        ),
        (
            "two transforms in one",
            transform(two),
            &["secretTransforms[0]"],
        ),
        (
            "a pointer and a value",
            transform(both),
            &["secretTransforms[0]"],
        ),
        (
            "a pointer that is none",
            transform(no_pointer),
            &["pointer"],
        ),
        (
            "keys from a missing Secret",
            transform(json!({"addKeysFrom": lost})),
            &["lost"],
        ),
        (
            "keys from another namespace",
            transform(abroad),
            &["namespace"],
        ),
        (
            "credentials without an id",
            json!({"credentialsFrom": lost}),
            &["credentialsFrom"],
        ),
        (
            "a Secret name that is none",
            json!({"secretName": "Not A Name"}),
            &["spec.secretName"],
        ),
        (
            "a duration without a unit",
            json!({"rotationOverlap": "10"}),
            &["rotationOverlap"],
        ),
    ];
    refuses(
        |spec| scene.put(&scene.binding, scene.binding_with(spec)),
        cases,
    )
    .await;

    scene
        .offer(|service| service["plans"][0]["bindable"] = json!(false))
        .await;
    scene
        .put(&scene.binding, scene.binding_with(json!({})))
        .await
        .refused(422, &["bind"]);
}
