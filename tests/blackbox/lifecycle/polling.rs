//! Asynchronous work: what polls carry, what they may answer, and when they stop.

use std::time::Duration;

use serde_json::json;

use super::scene::*;
use crate::support::*;

#[tokio::test]
async fn every_poll_carries_the_operation_percent_encoded() {
    both(async |scene, subject| {
        let path = scene.prepare(subject).await;
        let accepted = Script::json(202, json!({"operation": "a b/c&d=é+%"}));
        scene.broker.once(subject.create(), accepted.takes_effect());
        for _ in 0..3 {
            scene
                .broker
                .once(subject.poll(), Script::state("in progress", ""));
        }
        scene.ask_for(subject).await;
        scene.ready(path).await;

        let polls = scene.broker.calls(subject.poll());
        assert_eq!(polls.len(), 4);
        for poll in polls {
            assert!(
                poll.raw_query
                    .contains("operation=a%20b%2Fc%26d%3D%C3%A9%2B%25"),
                "{poll}"
            );
            assert_eq!(
                [&poll.query["service_id"], &poll.query["plan_id"]],
                ["kv-id", "small-id"]
            );
        }
    })
    .await;
}

#[tokio::test]
async fn an_empty_operation_is_left_out_of_polls() {
    let scene = Scene::start().await;
    scene.broker.once(
        Kind::Provision,
        Script::json(202, json!({"operation": ""})).takes_effect(),
    );
    scene.provisioned(json!({})).await;
    assert_eq!(
        scene.broker.calls(Kind::PollInstance)[0]
            .query
            .get("operation"),
        None
    );
}

#[tokio::test]
async fn progress_shows_in_status_and_a_poll_without_news_writes_nothing() {
    let scene = Scene::start().await;
    let accepted = Script::json(202, json!({"dashboard_url": "https://example.com/early"}));
    scene.broker.once(Kind::Provision, accepted.takes_effect());
    scene
        .broker
        .always(Kind::PollInstance, Script::state("in progress", "40% done"));
    scene
        .ask_for_instance(json!({"parameters": {"size": 5}}))
        .await;
    scene.broker.received(Kind::PollInstance, 3).await;

    let working = scene.read(&scene.instance).await;
    let (status, operation) = (&working["status"], &working["status"]["currentOperation"]);
    assert!(
        is_true(&working, "Reconciling") && is_false(&working, "Ready"),
        "{working:#}"
    );
    assert_eq!(
        (&operation["type"], &operation["generation"]),
        (&json!("Provision"), &json!(1))
    );
    assert_eq!(operation["description"], "40% done");
    assert_eq!(
        status["inProgressProperties"]["parameters"],
        json!({"size": 5})
    );
    assert_eq!(status["deprovisionStatus"], "Required");
    assert_eq!(status["dashboardURL"], "https://example.com/early");

    let revision = async || scene.read("serviceinstances").await["metadata"].clone();
    let before = revision().await;
    let polls = scene.broker.count(Kind::PollInstance);
    scene.broker.received(Kind::PollInstance, polls + 3).await;
    assert_eq!(revision().await, before, "nothing at all was written");
}

#[tokio::test]
async fn an_unusable_poll_reply_means_poll_again() {
    let cases = [
        ("400 is no outcome", Script::status(400)),
        ("404 is no outcome", Script::status(404)),
        ("410 is invalid while creating", Script::status(410)),
        ("500 is the poll's own failure", Script::status(500)),
        ("broken JSON", Script::raw(200, "{")),
        ("no state", Script::status(200)),
        ("an unknown state", Script::state("pondering", "")),
        ("a dropped connection", Script::drop_connection()),
    ];
    table(
        Server::builder(),
        for_both(cases),
        async |scene, (subject, script)| {
            let path = scene.prepare(subject).await;
            scene
                .broker
                .once(subject.create(), Script::status(202).takes_effect());
            scene.broker.once(subject.poll(), script);
            scene.ask_for(subject).await;

            scene.ready(path).await;
            let counts = [subject.create(), subject.poll(), subject.delete()];
            assert_eq!(counts.map(|kind| scene.broker.count(kind)), [1, 2, 0]);
        },
    )
    .await;
}

#[tokio::test]
async fn retry_after_outranks_the_poll_backoff() {
    let scene = Scene::start().await;
    scene
        .broker
        .once(Kind::Provision, Script::status(202).takes_effect());
    let patience = Script::state("in progress", "").header("retry-after", "1");
    scene.broker.once(Kind::PollInstance, patience);
    scene.provisioned(json!({})).await;

    let polls = scene.broker.calls(Kind::PollInstance);
    assert!(polls[1].at - polls[0].at >= Duration::from_millis(950));
}

async fn is_cleaned_up_and_stalls(scene: &Scene, subject: Subject, path: &str) {
    scene
        .broker
        .once(subject.create(), Script::status(202).takes_effect());
    scene
        .broker
        .always(subject.poll(), Script::state("in progress", "any day now"));
    scene.ask_for(subject).await;

    scene.stalled(path).await;
    assert_eq!(scene.broker.count(subject.create()), 1);
    assert_eq!(scene.ids(subject.delete()), scene.ids(subject.create()));
    assert_eq!(scene.held(subject), [""; 0]);
}

#[tokio::test]
async fn a_create_past_the_plans_polling_limit_is_cleaned_up() {
    both(async |scene, subject| {
        scene
            .offer(|service| service["plans"][0]["maximum_polling_duration"] = json!(1))
            .await;
        is_cleaned_up_and_stalls(scene, subject, scene.prepare(subject).await).await;
    })
    .await;
}

#[tokio::test]
async fn the_operation_deadline_holds_where_it_is_the_smaller_limit() {
    let scene = Scene::with(Server::builder().flag("--operation-deadline", "1s")).await;
    scene
        .offer(|service| service["plans"][0]["maximum_polling_duration"] = json!(i64::MAX))
        .await;
    is_cleaned_up_and_stalls(&scene, Subject::Instance, &scene.instance).await;
}

#[tokio::test]
async fn past_the_polling_limit_an_update_stalls_and_a_delete_is_sent_again() {
    let scene = Scene::start().await;
    scene
        .offer(|service| service["plans"][0]["maximum_polling_duration"] = json!(1))
        .await;
    scene.provisioned(json!({})).await;
    scene
        .broker
        .always(Kind::PollInstance, Script::state("in progress", ""));

    scene.broker.once(Kind::Update, Script::status(202));
    scene
        .edit(&scene.instance, json!({"parameters": {"size": 2}}))
        .await;
    assert!(is_true(&scene.stalled(&scene.instance).await, "Ready"));
    assert_eq!(scene.broker.count(Kind::Deprovision), 0);

    scene.broker.once(Kind::Deprovision, Script::status(202));
    scene.remove(&scene.instance).await;
    assert_eq!(scene.broker.count(Kind::Deprovision), 2);
}

#[tokio::test]
async fn retry_after_may_be_a_date_and_counts_for_an_hour_at_most() {
    let cases = [
        ("a date", "Fri, 31 Dec 9999 23:59:59 GMT"),
        ("seconds", "18446744073709551615"),
    ];
    table(Server::builder(), cases, async |scene, value| {
        let later = Script::error(429, "come back later").header("retry-after", value);
        scene.broker.always(Kind::Provision, later);
        scene.ask_for_instance(json!({})).await;

        let waiting = scene.saying(&scene.instance, "come back later").await;
        assert!(
            (3400..=3601).contains(&seconds_to_next_attempt(&waiting)),
            "{waiting:#}"
        );
    })
    .await;
}
