//! Binding: waiting for the instance, getting the credentials, and owning their Secret.

use futures_util::future::join_all;
use serde_json::json;

use super::scene::*;
use crate::support::*;

#[tokio::test]
async fn a_bind_carries_what_the_protocol_asks_for() {
    let scene = Scene::start().await;
    let endpoints = json!([{"host": "db.example.com", "ports": ["5432"]}]);
    let metadata = json!({"expires_at": "2099-01-01T00:00:00.0Z"});
    let result = json!({"credentials": {"a": 1}, "endpoints": endpoints, "metadata": metadata});
    scene.broker.set_bind_result(result);
    let instance = scene.provisioned(json!({})).await;
    scene
        .store_secret("extra", json!({"key": "hidden-value"}))
        .await;
    let spec = json!({"parameters": {"role": "reader"}, "parametersFrom": from_secret("extra")});
    let id = scene.bound(spec).await;

    let binding = scene.read(&scene.binding).await;
    let call = &scene.broker.calls(Kind::Bind)[0];
    assert_eq!((&call.instance_id, &call.binding_id), (&instance, &id));
    assert_eq!(call.query["accepts_incomplete"], "true");
    assert_eq!(
        [&call.body["service_id"], &call.body["plan_id"]],
        ["kv-id", "small-id"]
    );
    assert_eq!(
        call.body["parameters"],
        json!({"role": "reader", "key": "hidden-value"})
    );
    assert_eq!(
        call.body["bind_resource"]["app_guid"],
        binding["metadata"]["uid"]
    );
    let provision = scene.last_sent(Kind::Provision);
    assert_eq!(call.body["context"], provision["context"]);
    assert_eq!(binding["status"]["endpoints"], endpoints);
    assert_eq!(binding["status"]["expiresAt"], "2099-01-01T00:00:00Z");
    assert!(!binding.to_string().contains("hidden-value"));
}

#[tokio::test]
async fn a_binding_is_accepted_with_a_warning_and_waits_for_its_instance() {
    let scene = Scene::start().await;
    let ask = async |name| {
        let reply = scene
            .put(&path::binding(name), scene.binding_with(json!({})))
            .await;
        reply.expect(201);
        reply.header("warning").map(str::to_owned)
    };
    assert!(
        ask("before")
            .await
            .is_some_and(|warning| warning.contains("acme"))
    );
    let waiting = scene
        .until_true(&path::binding("before"), "Reconciling")
        .await;
    assert!(
        message(&waiting, "Reconciling").contains("acme"),
        "{waiting:#}"
    );
    assert_ne!(scene.get(&path::credentials("before")).await.status, 200);

    scene.broker.set_mode(Mode::Stuck);
    scene.ask_for_instance(json!({})).await;
    scene.broker.received(Kind::PollInstance, 2).await;
    assert!(ask("during").await.is_some());
    assert_eq!(scene.broker.count(Kind::Bind), 0);

    scene.broker.set_mode(Mode::Sync);
    scene.ready(&path::binding("before")).await;
    scene.ready(&path::binding("during")).await;
    assert_eq!(ask("after").await, None);
}

#[tokio::test]
async fn a_binding_that_was_never_sent_just_goes() {
    let scene = Scene::start().await;
    scene
        .ask_for_binding(json!({"instanceRef": {"name": "misspelt"}}))
        .await;
    let waiting = scene.until_true(&scene.binding, "Reconciling").await;
    assert_eq!(waiting["status"]["unbindStatus"], "NotRequired");

    scene.remove(&scene.binding).await;
    assert_eq!(scene.broker.writes(), []);
}

#[tokio::test]
async fn what_admission_could_not_check_is_checked_before_sending() {
    let schemas = json!({"service_binding": {"create": closed_schema(json!({}))}});
    let cases = [
        (
            "the plan is not bindable",
            ("bindable", json!(false), "bind"),
        ),
        (
            "the schema rejects the parameters",
            ("schemas", schemas, "role"),
        ),
    ];
    table(
        Server::builder(),
        cases,
        async |scene, (field, value, named)| {
            scene
                .offer(|service| service["plans"][0][field] = value)
                .await;
            scene
                .ask_for_binding(json!({"parameters": {"role": "reader"}}))
                .await;
            scene.provisioned(json!({})).await;

            let stalled = scene.stalled(&scene.binding).await;
            assert!(message(&stalled, "Stalled").contains(named), "{stalled:#}");
            scene.remove(&scene.binding).await;
            assert_eq!(scene.broker.writes(), [Kind::Provision]);
        },
    )
    .await;
}

#[tokio::test]
async fn five_binds_that_collide_all_become_ready_without_an_unbind() {
    let (scene, gate) = (Scene::start().await, Gate::new());
    scene.provisioned(json!({})).await;
    scene.broker.once(Kind::Bind, Script::normal().held(&gate));
    scene.broker.always(Kind::Bind, Script::concurrency_error());
    let binds = join_all(["a", "b", "c", "d", "e"].map(|name| scene.bind(name, "acme")));
    let first_ends = async {
        scene.broker.received(Kind::Bind, 9).await;
        scene.broker.behave(Kind::Bind);
        gate.open();
    };
    tokio::join!(binds, first_ends);

    assert_eq!(scene.broker.bindings().len(), 5);
    assert_eq!(scene.broker.count(Kind::Unbind), 0);
}

#[tokio::test]
async fn after_an_async_bind_the_fetch_is_retried() {
    let scene = Scene::start().await;
    scene.provisioned(json!({})).await;
    scene.broker.set_mode(Mode::Async);
    for failure in [
        Script::status(500),
        Script::drop_connection(),
        Script::status(404),
    ] {
        scene.broker.once(Kind::FetchBinding, failure);
    }
    let id = scene.bound(json!({})).await;

    assert_eq!(
        scene.read(&scene.credentials).await["password"],
        format!("password-{id}")
    );
    assert_eq!(scene.broker.writes(), [Kind::Provision, Kind::Bind]);
}

#[tokio::test]
async fn a_service_that_gives_no_credentials_still_binds() {
    let scene = Scene::start().await;
    scene.broker.set_bind_result(json!({}));
    scene.make(Subject::Binding).await;
    assert_eq!(scene.read(&scene.credentials).await, json!({}));
    assert_eq!(scene.broker.writes(), [Kind::Provision, Kind::Bind]);
}

#[tokio::test]
async fn a_binding_owns_its_secret_which_goes_with_it() {
    let scene = Scene::start().await;
    let secret = path::secret("database");
    scene
        .ask_for_binding(json!({"secretName": "database"}))
        .await;
    let squat = scene.put(&secret, json!({"values": {"mine": 1}})).await;
    assert!(
        matches!(squat.status, 409 | 422),
        "the name is reserved before the bind: {squat}"
    );

    scene.provisioned(json!({})).await;
    scene.ready(&scene.binding).await;
    assert_eq!(
        scene.read(&secret).await["values"],
        scene.read(&scene.credentials).await
    );
    for write in [
        scene.patch(&secret, json!({"values": {"uri": "x"}})),
        scene.delete(&secret),
    ] {
        let reply = write.await;
        assert!(
            matches!(reply.status, 403 | 409 | 422) && reply.text.contains("acme"),
            "{reply}"
        );
    }

    scene
        .broker
        .always(Kind::Unbind, Script::error(500, "not yet"));
    scene.delete(&scene.binding).await.expect(202);
    scene.saying(&scene.binding, "not yet").await;
    scene.read(&secret).await;
    scene.broker.behave(Kind::Unbind);
    scene.gone(&scene.binding).await;
    scene
        .put(&secret, json!({"values": {"mine": 1}}))
        .await
        .expect(201);
}

#[tokio::test]
async fn a_binding_cannot_take_a_secret_that_is_anothers() {
    let scene = Scene::start().await;
    scene.store_secret("mine", json!({"keep": "this"})).await;
    scene.ask_for_binding(json!({})).await;

    for name in ["mine", "acme"] {
        let second = scene.binding_with(json!({"secretName": name}));
        let reply = scene.put(&path::binding("second"), second).await;
        assert!(
            matches!(reply.status, 409 | 422) && reply.text.contains(name),
            "{reply}"
        );
    }
    assert_eq!(
        scene.read(&path::secret("mine")).await["values"],
        json!({"keep": "this"})
    );
}
