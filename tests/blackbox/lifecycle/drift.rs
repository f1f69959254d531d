//! Observation: confirming an update, and noticing what changed at the broker behind our back.

use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

/// Returns once a fetch that began after this call has been judged.
async fn observed_again(scene: &Scene) -> Value {
    scene.fetched_again(Kind::FetchInstance).await;
    scene.read(&scene.instance).await
}

async fn drifted(scene: &Scene) -> Value {
    let instance = scene
        .until(&scene.instance, |it| reason(it, "UpToDate") == "Drifted")
        .await;
    assert!(
        is_false(&instance, "UpToDate") && is_true(&instance, "Ready"),
        "{instance:#}"
    );
    instance
}

#[tokio::test]
async fn an_instance_is_fetched_after_each_create_and_update_if_its_class_allows() {
    let cases = [("fetchable", (true, 2)), ("not fetchable", (false, 0))];
    table(
        Server::builder(),
        cases,
        async |scene, (retrievable, fetches)| {
            scene
                .offer(|service| service["instances_retrievable"] = json!(retrievable))
                .await;
            scene.provisioned(json!({})).await;
            scene
                .broker
                .received(Kind::FetchInstance, fetches / 2)
                .await;
            scene.updated(json!({"plan": "large"})).await;
            scene.let_the_server_work().await;
            assert_eq!(scene.broker.count(Kind::FetchInstance), fetches);
        },
    )
    .await;
}

#[tokio::test]
async fn an_update_is_not_up_to_date_while_the_broker_shows_the_old_value() {
    let cases = [
        (
            "the plan",
            (json!({"plan": "large"}), json!({"plan_id": "large-id"})),
        ),
        (
            "a key",
            (
                json!({"parameters": {"size": 2}}),
                json!({"parameters": {"size": 2}}),
            ),
        ),
    ];
    table(Server::builder(), cases, async |scene, (edit, effect)| {
        let id = scene.provisioned(json!({"parameters": {"size": 1}})).await;
        scene.broker.once(Kind::Update, Script::status(200));
        scene.edit(&scene.instance, edit).await;
        scene.broker.received(Kind::Update, 1).await;

        let lagging = observed_again(scene).await;
        assert_eq!(reason(&lagging, "UpToDate"), "Updating");
        assert!(
            is_false(&lagging, "UpToDate") && is_true(&lagging, "Ready"),
            "{lagging:#}"
        );
        scene.broker.tamper_instance(&id, effect);
        scene.until_true(&scene.instance, "UpToDate").await;
        assert_eq!(scene.broker.count(Kind::Update), 1);
    })
    .await;
}

#[tokio::test]
async fn if_the_fetch_keeps_failing_the_brokers_word_is_taken_and_an_event_says_so() {
    let scene = Scene::start().await;
    scene.provisioned(json!({})).await;
    scene
        .broker
        .always(Kind::FetchInstance, Script::error(500, "cannot look"));
    scene.updated(json!({"plan": "large"})).await;

    assert_eq!(scene.broker.count(Kind::Update), 1);
    let events = scene.events("ServiceInstance").await;
    assert!(
        events.iter().any(|event| event["type"] == "Warning"),
        "{events:#?}"
    );
}

#[tokio::test]
async fn parameter_drift_is_corrected_each_time_it_returns() {
    let scene = Scene::with(watchful()).await;
    let id = scene.provisioned(json!({"parameters": {"size": 5}})).await;
    for corrections in 1..=2 {
        observed_again(&scene).await;
        scene
            .broker
            .tamper_instance(&id, json!({"parameters": {"size": 9}}));
        scene.broker.received(Kind::Update, corrections).await;
        assert_eq!(
            scene.broker.instances()[&id]["parameters"],
            json!({"size": 5})
        );
    }
    let instance = scene.until_true(&scene.instance, "UpToDate").await;
    assert_eq!(instance["metadata"]["generation"], 1);
}

#[tokio::test]
async fn drift_that_may_not_be_corrected_is_named_until_it_ends() {
    let size = |size| json!({"parameters": {"size": size}});
    let plan = |id| json!({"plan_id": id});
    let no_update = json!(["Observe", "Create", "Delete"]);
    let cases = [
        (
            "a plan is never changed back",
            (json!(["*"]), plan("large-id"), plan("small-id"), "plan"),
        ),
        (
            "a parameter without the Update policy",
            (no_update, size(9), size(5), "size"),
        ),
    ];
    table(
        watchful(),
        cases,
        async |scene, (policies, drift, cure, named)| {
            let spec = json!({"parameters": {"size": 5}, "managementPolicies": policies});
            let id = scene.provisioned(spec).await;
            observed_again(scene).await;
            scene.broker.tamper_instance(&id, drift);

            let instance = drifted(scene).await;
            assert!(
                message(&instance, "UpToDate").contains(named),
                "{instance:#}"
            );
            observed_again(scene).await;
            scene.broker.tamper_instance(&id, cure);
            scene.until_true(&scene.instance, "UpToDate").await;
            assert_eq!(scene.broker.writes(), [Kind::Provision]);
        },
    )
    .await;
}

#[tokio::test]
async fn these_differences_are_no_drift() {
    let parameters = |parameters| json!({"parameters": parameters});
    let cases = [
        (
            "a default that the broker added",
            parameters(json!({"engine": "v2"})),
        ),
        (
            "a key from a Secret",
            parameters(json!({"password": "********"})),
        ),
        ("a key in ignoreDrift", parameters(json!({"tuned": 2}))),
        (
            "a key that the fetch omits",
            parameters(json!({"size": null})),
        ),
        (
            "a fetch that omits everything",
            json!({"parameters": null, "plan_id": null}),
        ),
    ];
    table(watchful(), cases, async |scene, difference| {
        scene
            .store_secret(&scene.name, json!({"password": "the-first"}))
            .await;
        let spec = json!({
            "parameters": {"size": 5, "tuned": 1},
            "parametersFrom": from_secret(&scene.name),
            "ignoreDrift": ["tuned"],
        });
        let id = scene.provisioned(spec).await;
        let before = observed_again(scene).await;
        scene.broker.tamper_instance(&id, difference);

        assert_eq!(observed_again(scene).await["status"], before["status"]);
        assert_eq!(scene.broker.writes(), [Kind::Provision]);
    })
    .await;
}

#[tokio::test]
async fn a_value_that_the_broker_normalised_is_no_drift() {
    let scene = Scene::with(watchful()).await;
    let shown = |region| Script::json(200, json!({"parameters": {"region": region}}));
    scene.broker.always(Kind::FetchInstance, shown("EU-WEST"));
    scene
        .provisioned(json!({"parameters": {"region": "eu-west"}}))
        .await;
    assert!(is_true(&observed_again(&scene).await, "UpToDate"));

    scene.broker.always(Kind::FetchInstance, shown("eu-west"));
    assert!(is_true(&observed_again(&scene).await, "UpToDate"));
    assert_eq!(scene.broker.writes(), [Kind::Provision]);
}

#[tokio::test]
async fn a_failed_check_or_an_early_404_leaves_a_new_instance_ready() {
    let cases = [
        ("the broker is unwell", 500),
        ("it may not be listed yet", 404),
    ];
    table(watchful(), cases, async |scene, status| {
        scene
            .broker
            .always(Kind::FetchInstance, Script::status(status));
        scene.ask_for_instance(json!({})).await;
        scene.until_true(&scene.instance, "Ready").await;

        let instance = observed_again(scene).await;
        assert!(
            is_true(&instance, "Ready") && !is_true(&instance, "Stalled"),
            "{instance:#}"
        );
        assert_eq!(scene.broker.writes(), [Kind::Provision]);
    })
    .await;
}

#[tokio::test]
async fn an_instance_that_the_broker_lost_stalls_and_is_never_replaced() {
    let scene = Scene::with(watchful()).await;
    // Adopted, since one that we provisioned has 30 seconds' grace.
    let held = json!({"service_id": "kv-id", "plan_id": "small-id"});
    scene.broker.tamper_instance("old", held.clone());
    scene
        .provisioned(json!({"externalID": "old", "managementPolicies": ["*"]}))
        .await;

    scene.broker.tamper_instance("old", Value::Null);
    let lost = scene.stalled(&scene.instance).await;
    assert_eq!(reason(&lost, "Stalled"), "NotFoundAtBroker");
    assert!(is_false(&lost, "Ready"));
    observed_again(&scene).await;

    scene.broker.tamper_instance("old", held);
    scene.ready(&scene.instance).await;
    assert_eq!(scene.broker.writes(), []);
}

#[tokio::test]
async fn an_interval_of_zero_turns_the_periodic_check_off() {
    let scene = Scene::with(Server::builder().flag("--observe-interval", "0s")).await;
    scene.provisioned(json!({})).await;
    scene.broker.received(Kind::FetchInstance, 1).await;
    scene.let_the_server_work().await;
    assert_eq!(scene.broker.count(Kind::FetchInstance), 1);
}

#[tokio::test]
async fn an_edit_overwrites_neither_an_ignored_value_nor_a_plan_that_changed_outside() {
    let scene = Scene::with(watchful()).await;
    let spec = json!({"parameters": {"nodes": 1, "size": 1}, "ignoreDrift": ["nodes"]});
    let id = scene.provisioned(spec).await;
    observed_again(&scene).await;
    let outside = json!({"plan_id": "large-id", "parameters": {"nodes": 9}});
    scene.broker.tamper_instance(&id, outside);
    drifted(&scene).await;

    let edits = [
        json!({"parameters": {"size": 2}}),
        json!({"updateRequests": 1}),
    ];
    for edit in edits {
        scene.edit(&scene.instance, edit).await;
        scene.ready(&scene.instance).await;
    }
    let held = &scene.broker.instances()[&id];
    assert_eq!(held["plan_id"], "large-id");
    assert_eq!(held["parameters"], json!({"nodes": 9, "size": 2}));
    drifted(&scene).await;

    scene.remove(&scene.instance).await;
    let delete = &scene.broker.calls(Kind::Deprovision)[0];
    assert_eq!(delete.query["plan_id"], "large-id");
}

#[tokio::test]
async fn the_spec_may_follow_a_plan_that_changed_outside_though_no_plan_is_updatable() {
    let scene = Scene::with(watchful()).await;
    scene
        .offer(|service| service["plan_updateable"] = json!(false))
        .await;
    let id = scene.provisioned(json!({})).await;
    scene
        .broker
        .tamper_instance(&id, json!({"plan_id": "large-id"}));
    drifted(&scene).await;

    scene.updated(json!({"plan": "large"})).await;
    let sent = scene.last_sent(Kind::Update);
    assert_eq!(sent["plan_id"], sent["previous_values"]["plan_id"]);
}

#[tokio::test]
async fn a_provision_that_lands_on_another_plan_is_not_up_to_date() {
    let scene = Scene::start().await;
    let shown = Script::json(200, json!({"plan_id": "large-id"}));
    scene.broker.always(Kind::FetchInstance, shown);
    scene.ask_for_instance(json!({})).await;
    drifted(&scene).await;
}

#[tokio::test]
async fn fetches_that_keep_failing_are_told_of_once() {
    both_with(watchful(), async |scene, subject| {
        scene.make(subject).await;
        let fetches = scene.broker.count(subject.fetch());
        scene
            .broker
            .always(subject.fetch(), Script::error(500, "cannot look"));
        scene.broker.received(subject.fetch(), fetches + 8).await;

        let mut events = scene.events(subject.kind()).await;
        events.retain(|event| event.to_string().contains("cannot look"));
        let counts: Vec<_> = events.iter().map(|event| &event["count"]).collect();
        assert_eq!(counts, [1]);
    })
    .await;
}
