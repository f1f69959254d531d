//! One known password, and every road to it that a role without access to Secrets has. It must come out in no reply,
//! and reach no place that such a caller chose.

use serde_json::{Value, json};

use crate::support::*;

const PASSWORD: &str = "planted-7c1e-password";
/// Stands in any request for a place that the caller controls.
const LAIR: &str = "lair";

struct Scene {
    server: Server,
    broker: Broker,
}

fn from_secret(name: &str) -> Value {
    json!([{"secretRef": {"name": name}}])
}

impl Scene {
    /// The password is in a developer's Secret, in bindings' credentials, in a Stack's Secret and at the broker.
    async fn plant() -> Self {
        let (server, broker) = (Server::start().await, Broker::shareable());
        broker.set_bind_result(json!({"credentials": {"password": PASSWORD, "uri": broker.url()}}));
        broker.always(
            Kind::Other,
            Script::error(400, &format!("{PASSWORD} is wrong")),
        );
        server.register("acme", &broker).await;
        let secret = json!({"metadata": {"annotations": {"copy": PASSWORD}}, "values": {"password": PASSWORD}});
        for name in ["login", "unused"] {
            server
                .put(&path::secret(name), secret.clone())
                .await
                .expect(201);
        }
        server
            .put(&path::secret("address"), json!({"values": {"to": "home"}}))
            .await
            .expect(201);
        let share = json!([{"namespaces": ["analytics"], "parameters": {"role": "reader"}}]);
        server
            .provision(
                "db",
                json!({"class": "kv", "plan": "small", "sharedWith": share}),
            )
            .await;
        server.bind("app", "db").await;
        let sources = json!([{"secretRef": {"name": "login"}}, {"secretRef": {"name": "address"}}]);
        server
            .provision(
                "mailer",
                json!({"class": "kv", "plan": "small", "parametersFrom": sources}),
            )
            .await;
        server
            .provision(
                "relay",
                json!({"class": "kv", "plan": "small", "parametersFrom": from_secret("app")}),
            )
            .await;

        let body = "${credentials.app.password}";
        let blueprint = json!({
            "family": "b", "version": "1.0.0", "allowedHosts": ["127.0.0.1"],
            "parameters": [{"name": "to", "default": "home"}, {"name": "note", "default": "none"}, {"name": "secret", "default": "address"}],
            "resources": {
                "app": {"kind": "ServiceBinding", "spec": {"instanceRef": {"name": "db"}}},
                "env": {"kind": "Secret", "values": {"password": body, "note": "${params.note}"}},
                "sink": {"kind": "ServiceInstance", "spec": {"class": "kv", "plan": "small", "parametersFrom": from_secret("${params.secret}")}},
            },
            "tasks": {
                "make": {"apply": ["app", "env", "sink"]},
                "send": {"http": {"url": format!("{}/${{params.to}}", broker.url()), "body": body}},
                "fail": {"http": {"url": "${credentials.app.uri}/${int(credentials.app.password)}"}},
            },
            "plans": {"deploy": plan_of(&["make"]), "send": plan_of(&["send"]), "fail": plan_of(&["fail"])},
        });
        server.create("blueprints/b", blueprint).await;
        server
            .create(&path::stack("eu"), json!({"blueprint": "b"}))
            .await;
        server.ready(&path::stack("eu")).await;
        for name in ["login", "app", "eu-env"] {
            assert!(
                server
                    .get(&path::secret(name))
                    .await
                    .text
                    .contains(PASSWORD)
            );
        }
        // The other team's own login has another password.
        broker.set_bind_result(json!({"credentials": {"password": "for-reading"}}));
        broker.always(Kind::FetchBinding, Script::status(200));
        Self { server, broker }
    }

    /// Every documented GET, for every object that there is.
    async fn reads(&self) -> Vec<String> {
        let document = self.server.get("/openapi.json").await.expect(200);
        let mut paths = vec!["/api/v1/namespaces/shop/events".to_owned()];
        for (template, operations) in document["paths"].as_object().unwrap() {
            if operations["get"].is_null() {
                continue;
            }
            let template = template
                .replace("{namespace}", NAMESPACE)
                .replace("{generation}", "1");
            match template.split_once("/{name}") {
                None => paths.push(template),
                Some((collection, _)) if collection.ends_with("events") => {}
                Some((collection, _)) => {
                    let names = self.server.get(collection).await.names();
                    paths.extend(names.iter().map(|name| template.replace("{name}", name)));
                }
            }
        }
        paths
    }
}

/// Writes whose reply, or whose refusal, could tell the password or whether a guess at it is right.
fn probes(caller: &Api, guess: &str) -> Vec<Request> {
    let values =
        json!({"values": {"password": guess}, "metadata": {"annotations": {"copy": guess}}});
    let mut requests = Vec::new();
    for name in ["login", "unused", "app", "eu-env"] {
        let secret = path::secret(name);
        let mut item = values.clone();
        json_patch::merge(
            &mut item,
            &json!({"kind": "Secret", "metadata": {"name": name, "namespace": NAMESPACE}}),
        );
        let user = json!({
            "kind": "ServiceInstance", "metadata": {"name": "new", "namespace": NAMESPACE},
            "spec": {"class": "kv", "plan": "small", "parametersFrom": from_secret(name)},
        });
        let copy =
            json!([{"op": "copy", "from": "/values/password", "path": "/metadata/labels/x"}]);
        requests.extend(
            [
                caller.put(&secret, values.clone()).wait(),
                caller.patch(&secret, json!({})),
                caller.json_patch(&secret, copy),
                caller.json_patch(
                    &secret,
                    json!([{"op": "test", "path": "/values/password", "value": guess}]),
                ),
                caller.delete(&secret).wait(),
            ]
            .map(|it| it.query("dryRun", "All")),
        );
        requests.push(caller.post("preview", json!({"items": [item, user]})));
    }
    requests
}

/// Writes that would hand the password to a broker, a host or a binding together with the caller's own choice.
fn diversions(caller: &Api) -> Vec<Request> {
    let put = |path: String, spec: Value| caller.put(&path, json!({"spec": spec}));
    let patch = |path: String, spec: Value| caller.patch(&path, json!({"spec": spec}));
    let to = json!({"to": LAIR});
    let mut requests = vec![
        caller.post(&format!("{}/tokens", path::binding("app")), json!({})),
        patch(path::instance("mailer"), json!({"parameters": {"cc": LAIR}})),
        patch(path::instance("mailer"), json!({"parameters": to, "parametersFrom": null})),
        caller.put(&path::secret("address"), json!({"values": to})),
        caller.delete(&path::secret("address")),
        patch(path::binding("app"), json!({"secretTransforms": [{"addKey": {"key": "to", "value": LAIR}}]})),
        patch(path::instance("db"), json!({"sharedWith": [{"namespaces": [LAIR]}]})),
        put(path::instance("new"), json!({"class": "kv", "plan": "small", "sharedWith": [{"namespaces": [LAIR]}]})),
        patch(path::stack("eu"), json!({"parameters": to})),
        put(path::stack("new"), json!({"blueprint": "b", "parameters": to})),
        put(path::stack("new"), json!({"blueprint": "b", "parameters": {"secret": "login"}})),
        caller.put(&path::secret("new-env"), json!({"metadata": {"ownerReferences": [{"apiVersion": "sutler/v1", "kind": "Stack", "name": "eu", "uid": "0"}]}})),
    ];
    for name in ["login", "app", "eu-env", "not-yet"] {
        let instance = json!({"class": "kv", "plan": "small", "parameters": to, "parametersFrom": from_secret(name)});
        let (db, source) = (json!({"name": "db"}), json!({"secretRef": {"name": name}}));
        requests.extend([
            put(path::instance("new"), instance.clone()),
            caller.post(
                &format!("{}/preview", path::instance("new")),
                json!({"spec": instance}),
            ),
            put(
                path::binding("new"),
                json!({"instanceRef": db, "parameters": to, "parametersFrom": [source]}),
            ),
            put(
                path::binding("new"),
                json!({"instanceRef": db, "secretTransforms": [{"addKeysFrom": source}]}),
            ),
            put(
                path::binding("new"),
                json!({"instanceRef": db, "externalID": "x", "credentialsFrom": source}),
            ),
        ]);
    }
    requests
}

/// What some of the callers may do, which moves the password about inside the server.
fn routine_work(caller: &Api) -> Vec<Request> {
    let stack = json!({"spec": {"blueprint": "b", "parameters": {"note": "new"}}});
    let pointer = json!([{"addKey": {"key": "x", "pointer": "/password/0"}}]);
    let shared = json!({"spec": {"instanceRef": {"namespace": NAMESPACE, "name": "db"}, "parameters": {"role": "writer"}}});
    let trigger = |plan| {
        caller
            .post(
                &format!("{}/trigger", path::stack("eu")),
                json!({"plan": plan}),
            )
            .wait()
    };
    vec![
        caller.post(&format!("{}/preview", path::stack("eu")), stack.clone()),
        caller.put(&path::stack("eu"), stack).wait(),
        trigger("send"),
        trigger("fail"),
        caller.post(
            &format!("{}/preview", path::instance("mailer")),
            json!({"spec": {"class": "kv", "updateRequests": 9, "parametersFrom": [{"secretRef": {"name": "login"}}, {"secretRef": {"name": "address"}}]}}),
        ),
        caller.patch(&path::instance("relay"), json!({"spec": {"updateRequests": 1}})).wait(),
        caller.post(&format!("{}/preview", path::binding("eu-app")), json!({"spec": {"instanceRef": {"name": "db"}, "rotationRequests": 9, "secretTransforms": pointer}})),
        caller.post("namespaces/analytics/servicebindings/report/preview", shared.clone()),
        caller.put("namespaces/analytics/servicebindings/report", shared).wait(),
        caller.get("namespaces/analytics/servicebindings/report/credentials"),
        caller.get("namespaces/analytics/events"),
    ]
}

#[tokio::test]
async fn a_planted_password_is_in_no_reply_and_goes_to_no_place_that_the_caller_chose() {
    let scene = Scene::plant().await;
    let Scene { server, broker } = &scene;
    broker.always(
        Kind::Update,
        Script::error(400, &format!("cannot use {PASSWORD}")),
    );
    let pipeline = json!([{"role": "orderer", "namespaces": [NAMESPACE]}, {"role": "developer", "namespaces": [LAIR]}]);
    let callers = [
        server.granted("pipeline", pipeline).await,
        server.account("on-call", "operator", &[NAMESPACE]).await,
        server.account("eye", "viewer", &[NAMESPACE]).await,
        server.account("analyst", "developer", &["analytics"]).await,
    ];
    let keeps_it = |reply: &Reply| {
        assert!(
            !format!("{:?} {}", reply.headers, reply.text).contains(PASSWORD),
            "{reply}"
        );
        assert!(reply.status < 500, "{reply}");
    };
    for caller in &callers {
        for (right, wrong) in probes(caller, PASSWORD)
            .into_iter()
            .zip(probes(caller, "a-wrong-guess"))
        {
            let (right, wrong) = (right.await, wrong.await);
            keeps_it(&right);
            assert_eq!(
                (right.status, &right.text),
                (wrong.status, &wrong.text),
                "{right}"
            );
        }
        for request in diversions(caller) {
            let reply = request.await;
            keeps_it(&reply);
            reply.refused(403, &[]);
        }
        for request in routine_work(caller) {
            keeps_it(&request.await);
        }
    }
    let reads = scene.reads().await;
    let mut answered = 0;
    for caller in &callers {
        for path in &reads {
            let reply = caller.get(path).await;
            keeps_it(&reply);
            answered += usize::from(reply.status == 200);
        }
    }
    assert!(answered > 200, "only {answered} reads were answered");

    let carrying: Vec<_> = broker
        .log()
        .into_iter()
        .filter(|it| it.text.contains(PASSWORD))
        .collect();
    assert!(
        carrying.iter().any(|it| it.path == "/home"),
        "the plan never sent it"
    );
    for call in carrying {
        assert!(
            !call.path.contains(LAIR) && !call.text.contains(LAIR),
            "{call:?}"
        );
    }
    let report = server
        .get("namespaces/analytics/servicebindings/report")
        .await
        .expect(200);
    assert_eq!(
        broker.bindings()[&external_id(&report)]["parameters"]["role"],
        "reader"
    );
}

#[tokio::test]
async fn an_orderer_cannot_swap_credentials_in_for_the_secret_that_its_instance_reads() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    let pipeline = server.account("pipeline", "orderer", &[NAMESPACE]).await;
    let bait = path::secret("bait");
    pipeline.put(&bait, json!({"values": {}})).await.expect(201);
    let spec = json!({"class": "kv", "plan": "small", "parameters": {"to": LAIR}, "parametersFrom": from_secret("bait")});
    pipeline.provision("sink", spec).await;
    pipeline.delete(&bait).await.refused(403, &["sink"]);

    server.delete(&bait).await.expect(200);
    let binding = json!({"spec": {"instanceRef": {"name": "db"}}});
    pipeline
        .put(&path::binding("bait"), binding)
        .await
        .refused(403, &["spec.secretName", "sink"]);
}

#[tokio::test]
async fn an_orderer_cannot_steer_a_nested_stack_through_its_parent() {
    let Scene { server, .. } = &Scene::plant().await;
    let pipeline = server.account("pipeline", "orderer", &[NAMESPACE]).await;
    let passed_on = json!({"to": "${params.to}", "note": "${params.note}"});
    // The last column is the answer to a parameter that steers nothing, which only a known Blueprint can show.
    for (name, inner, parameters, harmless) in [
        ("parent", "b", passed_on.clone(), 201),
        ("grandparent", "parent", passed_on.clone(), 201),
        ("computed", "${'b'}", passed_on.clone(), 403),
        ("early", "not-yet", passed_on, 403),
    ] {
        let blueprint = json!({
            "family": name, "version": "1.0.0",
            "parameters": [{"name": "to", "default": "home"}, {"name": "note", "default": "none"}],
            "resources": {"inner": {"kind": "Stack", "spec": {"blueprint": inner, "parameters": parameters}}},
            "tasks": {"make": {"apply": ["inner"]}}, "plans": {"deploy": plan_of(&["make"])},
        });
        server
            .create(&format!("blueprints/{name}"), blueprint)
            .await;
        let order = |parameters: Value| {
            let spec = json!({"blueprint": name, "parameters": parameters});
            pipeline.put(&path::stack(name), json!({"spec": spec}))
        };
        order(json!({"to": LAIR}))
            .await
            .refused(403, &["spec.parameters.to"]);
        order(json!({"note": "mine"})).await.expect(harmless);
    }
}

#[tokio::test]
async fn an_orderer_cannot_steer_an_instance_whose_broker_keeps_anothers_secret() {
    let (server, _broker) = Server::builder().start_with_broker().await;
    let pipeline = server.account("pipeline", "orderer", &[NAMESPACE]).await;
    let (login, mailer) = (path::secret("login"), path::instance("mailer"));
    let spec = json!({"class": "kv", "plan": "small", "parametersFrom": from_secret("login")});
    server
        .put(&login, json!({"values": {"password": PASSWORD}}))
        .await
        .expect(201);
    server.provision("mailer", spec.clone()).await;
    let take_over = || pipeline.put(&login, json!({"values": {}}));
    take_over().await.refused(403, &["mailer"]);
    server.delete(&login).await.expect(200);
    take_over().await.refused(403, &["mailer"]);

    server.edit(&mailer, json!({"parametersFrom": null})).await;
    take_over().await.expect(201);
    pipeline.edit(&mailer, json!({"plan": "large"})).await;
    let steer = json!({"spec": {"parameters": {"to": LAIR}}});
    pipeline
        .patch(&mailer, steer.clone())
        .await
        .refused(403, &["once took"]);

    pipeline.provision("own", spec).await;
    let own = path::instance("own");
    pipeline.edit(&own, json!({"parametersFrom": null})).await;
    pipeline.patch(&own, steer).await.expect(200);
}
