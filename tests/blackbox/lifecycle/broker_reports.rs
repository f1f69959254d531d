//! What a broker says beside the outcome: attributes, a dashboard, last words and the cause of a refusal.

use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

fn with_attributes(attributes: Value) -> Value {
    json!({"metadata": {"attributes": attributes}})
}

#[tokio::test]
async fn attributes_come_from_a_provision_an_update_and_a_fetch() {
    let scene = Scene::with(watchful()).await;
    let made = Script::json(202, with_attributes(json!({"name": "first"})));
    scene.broker.once(Kind::Provision, made.takes_effect());
    let id = scene.provisioned(json!({})).await;
    scene.fetched_again(Kind::FetchInstance).await;
    let attributes = async || scene.read(&scene.instance).await["status"]["attributes"].take();
    assert_eq!(attributes().await, json!({"name": "first"}));

    let changed = Script::json(200, with_attributes(json!({"bytes": 1})));
    scene.broker.once(Kind::Update, changed.takes_effect());
    scene.updated(json!({"plan": "large"})).await;
    assert_eq!(attributes().await, json!({"bytes": 1}));

    let grown = json!({"bytes": 2});
    scene
        .broker
        .tamper_instance(&id, with_attributes(grown.clone()));
    scene
        .until(&scene.instance, |it| it["status"]["attributes"] == grown)
        .await;
}

#[tokio::test]
async fn attributes_are_bounded_and_lose_secrets_but_not_the_login_name() {
    let scene = Scene::start().await;
    scene
        .store_secret(
            "login",
            json!({"password": "from-a-secret", "pin": 12345678}),
        )
        .await;
    let name = format!("{}_orders", Broker::USERNAME);
    let mut attributes = json!({
        "database": name, "huge": "x".repeat(5000), "pin": 12345678,
        "dsn": {"admin": [format!("kv://:{}@db", Broker::PASSWORD)], "from-a-secret": true},
    });
    for index in 0..100 {
        attributes[format!("z{index:03}")] = json!(index);
    }
    let made = Script::json(201, with_attributes(attributes));
    scene.broker.once(Kind::Provision, made.takes_effect());
    scene
        .provisioned(json!({"parametersFrom": from_secret("login")}))
        .await;

    let shown = &scene.read(&scene.instance).await["status"]["attributes"];
    assert_eq!(shown["database"], name);
    assert_eq!(shown["pin"], "<redacted>");
    assert_eq!(
        shown["dsn"],
        json!({"admin": ["kv://:<redacted>@db"], "<redacted>": true})
    );
    assert_eq!(shown.get("huge"), None);
    assert_eq!(shown.as_object().unwrap().len(), 64);
}

#[tokio::test]
async fn a_dashboard_that_moved_is_followed() {
    let scene = Scene::with(watchful()).await;
    let id = scene.provisioned(json!({})).await;
    let moved = "https://elsewhere.example.com/";
    scene.broker.always(
        Kind::FetchInstance,
        Script::json(200, json!({"dashboard_url": moved})),
    );
    let followed = scene
        .until(&scene.instance, |it| it["status"]["dashboardURL"] == moved)
        .await;
    assert_eq!(external_id(&followed), id);
}

#[tokio::test]
async fn the_last_words_of_a_success_are_kept() {
    let told_of = async |scene: &Scene, subject: Subject, words: &str| {
        let events = json!(scene.events(subject.kind()).await).to_string();
        assert!(events.contains(words), "{events}");
    };
    both(async |scene, subject| {
        let path = scene.prepare(subject).await;
        let ends = |kind, words| {
            scene.broker.once(kind, Script::status(202).takes_effect());
            scene
                .broker
                .once(subject.poll(), Script::state("succeeded", words));
        };
        ends(subject.create(), "add the CNAME");
        scene.ask_for(subject).await;
        let made = scene.ready(path).await;
        told_of(scene, subject, "add the CNAME").await;

        if subject == Subject::Instance {
            assert_eq!(message(&made, "Ready"), "add the CNAME");
            ends(Kind::Update, "restart the clients");
            let updated = scene.updated(json!({"plan": "large"})).await;
            assert_eq!(message(&updated, "Ready"), "restart the clients");
            told_of(scene, subject, "restart the clients").await;
        }

        ends(subject.delete(), "a backup is kept");
        scene.remove(path).await;
        told_of(scene, subject, "a backup is kept").await;
    })
    .await;
}

#[tokio::test]
async fn last_words_do_not_give_away_credentials_that_came_after_them() {
    let scene = Scene::start().await;
    scene.provisioned(json!({})).await;
    let credentials = json!({"username": "app-login", "password": "shown-later"});
    scene
        .broker
        .set_bind_result(json!({"credentials": credentials}));
    scene
        .broker
        .once(Kind::Bind, Script::status(202).takes_effect());
    let words = Script::state("succeeded", "app-login has shown-later");
    scene.broker.once(Kind::PollBinding, words);
    scene.bound(json!({})).await;

    let events = json!(scene.events("ServiceBinding").await).to_string();
    assert!(events.contains("app-login has <redacted>"), "{events}");
}

#[tokio::test]
async fn sutlers_own_sentences_are_not_redacted() {
    let scene = Scene::start().await;
    scene.provisioned(json!({})).await;
    let login = json!({"values": {"username": "platform", "password": "broker"}});
    let secret = "namespaces/sutler-system/secrets/acme";
    scene.broker.always(Kind::Update, Script::drop_connection());
    scene.broker.always(Kind::Catalog, Script::status(503));
    scene.put(secret, login).await.expect(200);
    scene.edit(&scene.instance, json!({"plan": "large"})).await;

    scene
        .saying(&scene.instance, "the broker did not answer")
        .await;
    scene
        .saying(&path::broker("acme"), "the broker answered 503")
        .await;
}

#[tokio::test]
async fn a_refusal_brings_a_catalog_that_shows_the_plan_to_be_gone() {
    let scene = Scene::start().await;
    scene.broker.set_dialect(Dialect::Spring);
    let mut catalog = default_catalog();
    catalog["services"][0]["plans"][0]["id"] = json!("small-2");
    scene.broker.set_catalog(catalog);
    scene.ask_for_instance(json!({})).await;

    scene
        .until("serviceplans/acme.kv.small", |plan| {
            plan["status"]["removedFromBrokerCatalog"] == true
        })
        .await;
}

#[tokio::test]
async fn a_refused_api_version_names_its_cure_and_the_order_resumes() {
    both(async |scene, subject| {
        let path = scene.prepare(subject).await;
        let refusal = Script::status(412).header("retry-after", "3000");
        scene.broker.once(subject.create(), refusal);
        scene.ask_for(subject).await;
        scene.saying(path, "osbVersion").await;

        let mended = json!({"osbVersion": "2.14"});
        scene.edit(&path::broker(&scene.name), mended).await;
        scene.ready(path).await;
    })
    .await;
}
