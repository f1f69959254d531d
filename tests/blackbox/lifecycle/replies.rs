//! Every cell of Open Service Broker's orphan mitigation table: each kind of reply to each of the
//! five calls that change something, and what must follow from it.

use serde_json::json;

use super::scene::*;
use crate::support::*;

const BROKEN: &str = "{\"dashboard_url\": ";
const WORDS: &str = "the broker's own words";

/// For a reply that never comes. Short, since the test waits it out.
fn impatient() -> ServerBuilder {
    Server::builder().flag("--broker-timeout", "2s")
}

fn created(status: u16) -> Script {
    Script::json(status, json!({"credentials": {"password": "shown"}})).takes_effect()
}

#[derive(Clone, Copy)]
enum Create {
    Succeeds,
    RetriedUnderTheSameId,
    StallsOwingNothing,
    StallsOwingADelete,
    CleanedUpAndRetried,
}

async fn check_create(scene: &Scene, (subject, (script, then)): (Subject, (Script, Create))) {
    let path = scene.prepare(subject).await;
    scene.broker.once(subject.create(), script);
    scene.ask_for(subject).await;
    let object = scene.until(path, is_settled).await;
    let (puts, deletes) = (scene.ids(subject.create()), scene.ids(subject.delete()));

    let (put_count, owed) = match then {
        Create::Succeeds | Create::StallsOwingADelete => (1, true),
        Create::StallsOwingNothing => (1, false),
        Create::RetriedUnderTheSameId | Create::CleanedUpAndRetried => (2, true),
    };
    let stalls = matches!(
        then,
        Create::StallsOwingNothing | Create::StallsOwingADelete
    );
    assert_eq!(
        (is_true(&object, "Stalled"), is_true(&object, "Ready")),
        (stalls, !stalls)
    );
    assert_eq!(puts.len(), put_count);
    if let Create::CleanedUpAndRetried = then {
        assert_eq!(deletes, puts[..1]);
        assert_ne!(puts[0], puts[1], "an id is not used again after a clean-up");
        assert!(
            scene
                .broker
                .writes()
                .ends_with(&[subject.delete(), subject.create()])
        );
    } else {
        assert_eq!(deletes, [""; 0]);
        assert_eq!(puts.first(), puts.last());
    }
    if owed {
        assert_eq!(scene.held(subject), puts[put_count - 1..]);
        assert_eq!(object["status"][subject.debt()], "Required");
    } else {
        assert!(message(&object, "Stalled").contains(WORDS), "{object:#}");
        assert_eq!(object["status"][subject.debt()], "NotRequired");
    }

    scene.remove(path).await;
    assert_eq!(
        scene.broker.count(subject.delete()),
        deletes.len() + usize::from(owed)
    );
    assert_eq!(scene.held(subject), [""; 0]);
}

#[tokio::test]
async fn a_create_that_the_broker_confirms_is_not_cleaned_up() {
    let cases = [
        ("200 is how some brokers say 201", created(200)),
        ("201 is success", created(201)),
        ("202 is polled", Script::status(202).takes_effect()),
        (
            "a null operation is none",
            Script::raw(202, r#"{"operation":null}"#).takes_effect(),
        ),
        (
            "the content type is not relied on",
            created(201).header("content-type", "text/html"),
        ),
    ];
    let cases = cases.map(|(reason, script)| (reason, (script, Create::Succeeds)));
    table(Server::builder(), for_both(cases), check_create).await;
}

#[tokio::test]
async fn a_create_that_made_nothing_is_retried_or_stalls_without_a_delete() {
    let retried = |script| (script, Create::RetriedUnderTheSameId);
    let refused = |status| (Script::error(status, WORDS), Create::StallsOwingNothing);
    let needs_app = Script::json(422, json!({"error": "RequiresApp", "description": WORDS}));
    let cases = [
        (
            "401 may be a password being changed",
            retried(Script::status(401)),
        ),
        ("403 likewise", retried(Script::status(403))),
        ("408 never reached the broker", retried(Script::status(408))),
        ("412 is mended at the Broker", retried(Script::status(412))),
        ("429 asks for patience", retried(Script::status(429))),
        (
            "ConcurrencyError passes",
            retried(Script::concurrency_error()),
        ),
        ("400 is a rejection", refused(400)),
        ("404 is a rejection", refused(404)),
        (
            "409 at the first try is someone else's resource",
            refused(409),
        ),
        ("422 without a code is a rejection", refused(422)),
        (
            "422 with another code is a rejection",
            (needs_app, Create::StallsOwingNothing),
        ),
    ];
    table(Server::builder(), for_both(cases), check_create).await;
}

#[tokio::test]
async fn a_create_in_doubt_is_cleaned_up_unless_the_broker_said_200() {
    let doubt = |script: Script| (script.takes_effect(), Create::CleanedUpAndRetried);
    let older = |body| {
        (
            Script::raw(200, body).takes_effect(),
            Create::StallsOwingADelete,
        )
    };
    let wrong_types = r#"{"dashboard_url": 5, "credentials": 5}"#;
    let cases = [
        (
            "a broken 200 may stand for something older than this call",
            older(BROKEN),
        ),
        ("so may a 200 that is no object", older("[]")),
        (
            "the same broken body under 201 is in doubt",
            doubt(Script::raw(201, BROKEN)),
        ),
        (
            "a 201 that is no object",
            doubt(Script::raw(201, "\"done\"")),
        ),
        (
            "a 201 with a known field of the wrong type",
            doubt(Script::raw(201, wrong_types)),
        ),
        (
            "a 201 past the size limit",
            doubt(Script::json(201, json!({"x": "x".repeat(1 << 20)}))),
        ),
        ("a broken 202", doubt(Script::raw(202, BROKEN))),
        (
            "a 202 whose operation is no string",
            doubt(Script::raw(202, r#"{"operation": 5}"#)),
        ),
        ("204 is not defined", doubt(Script::raw(204, ""))),
        ("500", doubt(Script::status(500))),
        (
            "a proxy's 502",
            doubt(Script::raw(502, "<html>Bad Gateway</html>")),
        ),
        ("a dropped connection", doubt(Script::drop_connection())),
    ];
    table(Server::builder(), for_both(cases), check_create).await;
}

#[tokio::test]
async fn a_create_that_times_out_is_cleaned_up() {
    let case = (Script::hang().takes_effect(), Create::CleanedUpAndRetried);
    table(
        impatient(),
        for_both([("no reply in time", case)]),
        check_create,
    )
    .await;
}

#[tokio::test]
async fn a_create_whose_poll_says_failed_is_cleaned_up_once_and_stalls() {
    both(async |scene, subject| {
        let path = scene.prepare(subject).await;
        scene
            .broker
            .once(subject.create(), Script::status(202).takes_effect());
        scene
            .broker
            .once(subject.poll(), Script::state("failed", WORDS));
        scene.ask_for(subject).await;

        let object = scene.stalled(path).await;
        assert!(message(&object, "Stalled").contains(WORDS), "{object:#}");
        scene.let_the_server_work().await;
        assert_eq!(scene.broker.count(subject.create()), 1);
        assert_eq!(scene.ids(subject.delete()), scene.ids(subject.create()));
        assert_eq!(scene.held(subject), [""; 0]);
    })
    .await;
}

#[derive(Clone, Copy, PartialEq)]
enum Update {
    Succeeds,
    Retried,
    Stalls,
}

async fn check_update(scene: &Scene, (script, poll, then): (Script, Option<Script>, Update)) {
    let id = scene.provisioned(json!({})).await;
    scene.broker.once(Kind::Update, script);
    if let Some(poll) = poll {
        scene.broker.once(Kind::PollInstance, poll);
    }
    scene.edit(&scene.instance, json!({"plan": "large"})).await;
    let object = scene.until(&scene.instance, is_settled).await;

    let stalls = then == Update::Stalls;
    assert!(is_true(&object, "Ready"), "{object:#}");
    assert_eq!(
        (is_true(&object, "Stalled"), is_true(&object, "UpToDate")),
        (stalls, !stalls)
    );
    assert_eq!(says(&object, WORDS), stalls, "{object:#}");
    assert_eq!(
        scene.broker.count(Kind::Update),
        if then == Update::Retried { 2 } else { 1 }
    );
    assert_eq!(scene.broker.count(Kind::Deprovision), 0);
    let plan = if stalls { "small-id" } else { "large-id" };
    assert_eq!(scene.broker.instances()[&id]["plan_id"], plan);
    assert_eq!(object["status"]["externalProperties"]["planID"], plan);
}

#[tokio::test]
async fn no_reply_to_an_update_leads_to_a_delete() {
    let done = |status| {
        (
            Script::status(status).takes_effect(),
            None,
            Update::Succeeds,
        )
    };
    let retried = |script| (script, None, Update::Retried);
    let stalls = |script| (script, None, Update::Stalls);
    let never_again = Script::json(
        500,
        json!({"update_repeatable": false, "description": WORDS}),
    );
    let failed = Some(Script::state("failed", WORDS));
    let cases = [
        ("200 is success", done(200)),
        (
            "201 is not defined for an update",
            retried(Script::status(201)),
        ),
        ("202 is polled", done(202)),
        (
            "a broken 200 proves nothing",
            retried(Script::raw(200, BROKEN)),
        ),
        ("204 is not defined", retried(Script::raw(204, ""))),
        ("401", retried(Script::status(401))),
        ("408", retried(Script::status(408))),
        ("429", retried(Script::status(429))),
        ("ConcurrencyError", retried(Script::concurrency_error())),
        ("500", retried(Script::status(500))),
        ("a dropped connection", retried(Script::drop_connection())),
        ("400 is a rejection", stalls(Script::error(400, WORDS))),
        (
            "410 does not mean that we may delete",
            stalls(Script::error(410, WORDS)),
        ),
        ("422 is a rejection", stalls(Script::error(422, WORDS))),
        ("the broker says not to repeat it", stalls(never_again)),
        (
            "the poll says failed",
            (Script::status(202), failed, Update::Stalls),
        ),
    ];
    table(Server::builder(), cases, check_update).await;
}

#[tokio::test]
async fn an_update_that_times_out_is_sent_again() {
    let case = (Script::hang(), None, Update::Retried);
    table(impatient(), [("no reply in time", case)], check_update).await;
}

/// The reply to the first DELETE, the reply to the first poll, and how many DELETEs it takes.
type Deletion = (Script, Option<Script>, usize);

async fn check_delete(scene: &Scene, (subject, (script, poll, deletes)): (Subject, Deletion)) {
    let path = scene.make(subject).await;
    scene.broker.once(subject.delete(), script);
    if let Some(poll) = poll {
        scene.broker.once(subject.poll(), poll);
    }
    scene.remove(path).await;

    assert_eq!(scene.broker.count(subject.delete()), deletes);
    assert_eq!(scene.held(subject), [""; 0]);
    assert_eq!(scene.orphans().await.len(), 0);
}

#[tokio::test]
async fn a_delete_is_repeated_until_the_broker_confirms() {
    let gone = |status, body| (Script::raw(status, body).takes_effect(), None, 1);
    let again = |script| (script, None, 2);
    let cases = [
        ("200 means gone", gone(200, "{}")),
        ("whatever the body", gone(200, BROKEN)),
        ("410 means gone, with an empty body too", gone(410, "")),
        (
            "only 200 and 410 confirm, so 201 does not",
            again(Script::status(201)),
        ),
        ("204 is not defined", again(Script::raw(204, ""))),
        ("400 is no confirmation", again(Script::status(400))),
        ("nor is 404", again(Script::status(404))),
        ("408", again(Script::status(408))),
        ("ConcurrencyError", again(Script::concurrency_error())),
        ("500", again(Script::status(500))),
        ("a dropped connection", again(Script::drop_connection())),
    ];
    table(Server::builder(), for_both(cases), check_delete).await;
}

#[tokio::test]
async fn an_accepted_delete_is_polled_and_repeated_if_it_fails() {
    let gone = |poll| (Script::status(202).takes_effect(), Some(poll), 1);
    let again = |poll| (Script::status(202), Some(poll), 2);
    let cases = [
        ("succeeded means gone", gone(Script::state("succeeded", ""))),
        ("so does 410", gone(Script::raw(410, ""))),
        (
            "the poll's own 500 means poll again",
            gone(Script::status(500)),
        ),
        (
            "failed sends the DELETE again",
            again(Script::state("failed", WORDS)),
        ),
        ("so does 400", again(Script::status(400))),
        ("so does 404", again(Script::status(404))),
    ];
    table(Server::builder(), for_both(cases), check_delete).await;
}

#[tokio::test]
async fn a_delete_that_times_out_is_sent_again() {
    let case = (Script::hang(), None, 2);
    table(
        impatient(),
        for_both([("no reply in time", case)]),
        check_delete,
    )
    .await;
}
