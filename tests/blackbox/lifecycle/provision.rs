//! Creating: what goes on the wire, what status shows, and how attempts follow one another.

use futures_util::future::join_all;
use serde_json::json;
use uuid::Uuid;

use super::scene::*;
use crate::support::*;

#[tokio::test]
async fn a_provision_carries_what_the_protocol_asks_for() {
    let scene = Scene::start().await;
    scene.broker.require_password(Broker::PASSWORD);
    let parameters = json!({"size": 5, "big": u64::MAX, "text": "a \"b\"\n${c}"});
    let id = scene.provisioned(json!({"parameters": parameters})).await;

    let call = &scene.broker.calls(Kind::Provision)[0];
    assert_eq!(call.instance_id, id);
    assert_eq!(call.query["accepts_incomplete"], "true");
    assert_eq!(call.headers["x-broker-api-version"], "2.17");
    assert_eq!(call.headers["content-type"], "application/json");
    assert_ne!(call.headers["x-broker-api-request-identity"], "");
    assert!(originator(call).is_string());
    let organization: Uuid = call.body["organization_guid"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let space = Uuid::new_v5(&organization, NAMESPACE.as_bytes()).to_string();
    let organization = organization.to_string();
    let wanted = json!({
        "service_id": "kv-id", "plan_id": "small-id", "parameters": parameters,
        "organization_guid": organization, "space_guid": space,
        "context": {
            "platform": "sutler", "namespace": NAMESPACE, "instance_name": "acme",
            "organization_guid": organization, "space_guid": space,
        },
    });
    assert_eq!(call.body, wanted);
}

#[tokio::test]
async fn a_ready_instance_shows_what_the_broker_has() {
    let scene = Scene::start().await;
    let new = scene
        .ask_for_instance(json!({"parameters": {"size": 5}}))
        .await;
    assert_eq!(new["metadata"]["finalizers"], json!(["sutler/cleanup"]));
    assert_eq!(new["status"]["observedGeneration"], 0);

    let instance = scene.ready(&scene.instance).await;
    let (status, id) = (&instance["status"], external_id(&instance));
    assert!(is_true(&instance, "UpToDate"));
    let applied = json!({"plan": "small", "planID": "small-id", "parameters": {"size": 5}});
    assert_eq!(status["externalProperties"], applied);
    assert_eq!(
        status["dashboardURL"],
        format!("https://dashboard.example.com/{id}")
    );
    assert_eq!(status["latestReadyGeneration"], 1);
    assert!(status["currentOperation"].is_null() && status["inProgressProperties"].is_null());
    assert_eq!(
        (&instance["spec"], &instance["metadata"]["generation"]),
        (&new["spec"], &json!(1))
    );
    let labels = json!({"sutler/broker": "acme", "sutler/class": "kv", "sutler/plan": "small"});
    scene
        .until(&scene.instance, |it| it["metadata"]["labels"] == labels)
        .await;
    assert!(!scene.events("ServiceInstance").await.is_empty());
}

#[tokio::test]
async fn parameters_from_secrets_reach_the_broker_and_nowhere_else() {
    let server = Server::start().await;
    let scene = Scene::on(&server, "acme").await;
    scene
        .store_secret("whole", json!({"adminPassword": "first-hidden-value"}))
        .await;
    scene
        .store_secret(
            "part",
            json!({"inner": {"apiKey": "second-hidden-value"}, "no": 1}),
        )
        .await;
    let echo = "first-hidden-value and second-hidden-value are too weak";
    scene.broker.once(Kind::Provision, Script::error(400, echo));
    let sources = json!([
        {"secretRef": {"name": "whole"}},
        {"secretRef": {"name": "part", "key": "inner"}},
    ]);
    scene
        .ask_for_instance(json!({"parameters": {"size": 5}, "parametersFrom": sources}))
        .await;
    let stalled = scene.stalled(&scene.instance).await;
    let ready = scene.updated(json!({"updateRequests": 1})).await;

    let sent =
        json!({"size": 5, "adminPassword": "first-hidden-value", "apiKey": "second-hidden-value"});
    assert_eq!(scene.last_sent(Kind::Provision)["parameters"], sent);
    assert!(says(&stalled, "are too weak"), "{stalled:#}");
    let shown = json!({"size": 5, "adminPassword": "<redacted>", "apiKey": "<redacted>"});
    assert_eq!(ready["status"]["externalProperties"]["parameters"], shown);
    let revisions = scene.read(&format!("{}/revisions", scene.instance)).await;
    let events = scene.events("ServiceInstance").await;
    let everything = json!([stalled, ready, revisions, events, server.logs()]).to_string();
    assert!(!everything.contains("hidden-value"), "{everything}");
}

#[tokio::test]
async fn of_two_racing_creates_one_wins_and_the_broker_sees_one_id() {
    let scene = Scene::start().await;
    let mut object = scene.instance_with(json!({}));
    object["metadata"] = json!({"name": scene.name});
    let create = async |_| {
        scene
            .post(&path::collection("serviceinstances"), object.clone())
            .await
    };
    let replies = join_all((0..2).map(create)).await;

    let mut codes: Vec<_> = replies.iter().map(|reply| reply.status).collect();
    codes.sort();
    assert_eq!(codes, [201, 409]);
    let id = external_id(&scene.ready(&scene.instance).await);
    assert_eq!(scene.ids(Kind::Provision), [id]);
}

#[tokio::test]
async fn a_broker_that_is_not_reached_is_tried_again_without_clean_up() {
    let mut scene = Scene::start().await;
    scene.broker.go_down().await;
    scene.ask_for_instance(json!({})).await;
    let tried_twice = |it: &_| attempts(it) >= 2;
    let waiting = scene.until(&scene.instance, tried_twice).await;
    assert!(
        is_true(&waiting, "Reconciling") && !is_true(&waiting, "Ready"),
        "{waiting:#}"
    );

    scene.broker.come_back().await;
    scene.ready(&scene.instance).await;
    assert_eq!(scene.broker.writes(), [Kind::Provision]);
}

fn attempts(object: &serde_json::Value) -> u64 {
    object["status"]["currentOperation"]["attempts"]
        .as_u64()
        .unwrap_or(0)
}

#[tokio::test]
async fn a_waiting_retry_shows_the_brokers_words_and_when_it_is_due() {
    let scene = Scene::start().await;
    let later = Script::error(429, "come back later").header("retry-after", "3000");
    scene.broker.always(Kind::Provision, later);
    scene.ask_for_instance(json!({})).await;

    let waiting = scene.saying(&scene.instance, "come back later").await;
    assert!(
        (2800..=3001).contains(&seconds_to_next_attempt(&waiting)),
        "{waiting:#}"
    );
    assert!(is_true(&waiting, "Reconciling"));
    scene.let_the_server_work().await;
    assert_eq!(scene.broker.count(Kind::Provision), 1);
}

#[tokio::test]
async fn three_attempts_in_doubt_stall_and_a_new_generation_tries_again() {
    both(async |scene, subject| {
        let path = scene.prepare(subject).await;
        scene.broker.always(
            subject.create(),
            Script::error(500, "out of disks").takes_effect(),
        );
        scene.ask_for(subject).await;

        let stalled = scene.stalled(path).await;
        assert!(
            message(&stalled, "Stalled").contains("out of disks"),
            "{stalled:#}"
        );
        let mut ids = scene.ids(subject.create());
        assert_eq!(scene.ids(subject.delete()), ids);
        ids.dedup();
        assert_eq!(ids.len(), 3);
        assert_eq!(scene.held(subject), [""; 0]);

        scene.broker.behave(subject.create());
        scene.edit(path, json!({subject.counter(): 1})).await;
        assert_eq!(
            [external_id(&scene.ready(path).await)],
            *scene.held(subject)
        );
    })
    .await;
}

#[tokio::test]
async fn no_new_attempt_starts_until_the_clean_up_is_confirmed() {
    both(async |scene, subject| {
        let path = scene.prepare(subject).await;
        scene
            .broker
            .once(subject.create(), Script::status(500).takes_effect());
        scene.broker.always(subject.delete(), Script::status(500));
        scene.ask_for(subject).await;

        scene.broker.received(subject.delete(), 4).await;
        assert_eq!(scene.broker.count(subject.create()), 1);
        scene.broker.behave(subject.delete());
        assert_eq!(
            [external_id(&scene.ready(path).await)],
            *scene.held(subject)
        );
    })
    .await;
}

#[tokio::test]
async fn retrying_ends_at_the_operation_deadline() {
    let scene = Scene::with(Server::builder().flag("--operation-deadline", "500ms")).await;
    scene
        .broker
        .always(Kind::Provision, Script::error(429, "always busy"));
    scene.ask_for_instance(json!({})).await;

    assert!(says(&scene.stalled(&scene.instance).await, "always busy"));
    scene.remove(&scene.instance).await;
    assert_eq!(scene.broker.count(Kind::Deprovision), 0);
}

#[tokio::test]
async fn waiting_on_a_create_that_stalls_gives_424_and_the_write_stands() {
    let scene = Scene::start().await;
    scene
        .broker
        .once(Kind::Provision, Script::error(400, "no such region"));
    let reply = scene
        .put(&scene.instance, scene.instance_with(json!({})))
        .wait()
        .await;

    reply.refused(424, &["no such region"]);
    scene.updated(json!({"parameters": {"region": "eu"}})).await;
    assert_eq!(scene.broker.writes(), [Kind::Provision, Kind::Provision]);
}

#[tokio::test]
async fn an_edit_follows_a_create_that_the_broker_is_working_on() {
    let scene = Scene::start().await;
    scene.broker.set_mode(Mode::Stuck);
    scene
        .ask_for_instance(json!({"parameters": {"size": 1}}))
        .await;
    scene.broker.received(Kind::PollInstance, 1).await;
    scene
        .edit(&scene.instance, json!({"parameters": {"size": 2}}))
        .await;
    let polls = scene.broker.count(Kind::PollInstance);
    scene.broker.received(Kind::PollInstance, polls + 2).await;
    assert_eq!(scene.broker.writes(), [Kind::Provision]);

    scene.broker.set_mode(Mode::Sync);
    let id = external_id(&scene.until_true(&scene.instance, "UpToDate").await);
    assert_eq!(scene.broker.writes(), [Kind::Provision, Kind::Update]);
    assert_eq!(
        scene.broker.instances()[&id]["parameters"],
        json!({"size": 2})
    );
}

#[tokio::test]
async fn an_edit_replaces_a_create_that_is_only_being_retried() {
    let scene = Scene::start().await;
    scene.broker.once(
        Kind::Provision,
        Script::error(429, "later").header("retry-after", "1"),
    );
    scene.broker.always(Kind::Provision, Script::status(429));
    scene
        .ask_for_instance(json!({"parameters": {"size": 1}}))
        .await;
    scene.broker.received(Kind::Provision, 1).await;
    scene
        .edit(
            &scene.instance,
            json!({"plan": "large", "parameters": {"size": 2}}),
        )
        .await;
    let resent = async || (scene.last_sent(Kind::Provision)["plan_id"] == "large-id").then_some(());
    eventually("the new spec is sent", resent).await;

    scene.broker.behave(Kind::Provision);
    let id = external_id(&scene.ready(&scene.instance).await);
    assert_eq!(
        scene.broker.instances()[&id]["parameters"],
        json!({"size": 2})
    );
    assert!(
        scene
            .broker
            .writes()
            .iter()
            .all(|kind| *kind == Kind::Provision)
    );
}

#[tokio::test]
async fn no_status_write_makes_the_server_forget_an_instance() {
    let scene = Scene::start().await;
    let id = scene.provisioned(json!({})).await;
    let own = json!({"type": "Audited", "status": "True", "reason": "Seen", "message": ""});
    let lie =
        json!({"externalID": "other", "deprovisionStatus": "NotRequired", "conditions": [own]});
    scene
        .patch(
            &format!("{}/status", scene.instance),
            json!({"status": lie}),
        )
        .await
        .expect(200);

    let instance = scene.updated(json!({"plan": "large"})).await;
    assert!(
        is_true(&instance, "Audited"),
        "others' conditions are kept: {instance:#}"
    );
    assert_eq!(external_id(&instance), id);
    scene.remove(&scene.instance).await;
    assert_eq!(
        scene.broker.writes(),
        [Kind::Provision, Kind::Update, Kind::Deprovision]
    );
    assert!(scene.broker.is_empty());
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (scene, elsewhere) = (Scene::start().await, Broker::start());
    let target = format!("{}/v2/service_instances/stolen", elsewhere.url());
    scene.broker.always(
        Kind::Provision,
        Script::status(307).header("location", &target),
    );
    scene.ask_for_instance(json!({})).await;

    scene.saying(&scene.instance, "307").await;
    assert!(elsewhere.log().is_empty());
}

#[tokio::test]
async fn a_create_in_doubt_is_cleaned_up_at_once_but_the_next_waits_for_retry_after() {
    let scene = Scene::start().await;
    let unavailable = Script::status(503).header("Retry-After", "600");
    scene.broker.once(Kind::Provision, unavailable);
    scene.ask_for_instance(json!({})).await;

    let waiting = scene.saying(&scene.instance, "attempt 2 is due").await;
    assert!(seconds_to_next_attempt(&waiting) > 400, "{waiting:#}");
    assert_eq!(scene.broker.writes(), [Kind::Provision, Kind::Deprovision]);
}
