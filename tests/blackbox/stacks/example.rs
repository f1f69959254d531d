//! The example of the manual, from install to deletion.

use base64::prelude::*;

use super::*;

const FILES: [(&str, &str); 3] = [
    (
        "blueprints/shop-1.0.0",
        include_str!("../../../examples/stacks/shop-1.0.0.yaml"),
    ),
    (
        "blueprints/shop-1.1.0",
        include_str!("../../../examples/stacks/shop-1.1.0.yaml"),
    ),
    (EU, include_str!("../../../examples/stacks/eu.yaml")),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Install,
    Resize,
    BackUp,
    Upgrade,
    RollBack,
    Delete,
}

impl Stage {
    async fn ask(self, api: &Api) {
        match self {
            Self::Install => {
                for (path, yaml) in FILES {
                    api.request("PUT", path)
                        .body("application/yaml", yaml)
                        .await
                        .expect(201);
                }
            }
            Self::Resize => drop(api.edit(EU, json!({"parameters": {"size": "large"}})).await),
            Self::BackUp => drop(trigger(api, "backup").await.expect(200)),
            Self::Upgrade => drop(api.edit(EU, json!({"blueprint": "shop-1.1.0"})).await),
            Self::RollBack => drop(
                api.post(&format!("{EU}/rollback"), json!({"generation": 1}))
                    .await
                    .expect(200),
            ),
            Self::Delete => drop(api.delete(EU).await.expect(202)),
        }
    }

    async fn check_outcome(self, api: &Api) {
        let (plan, version, retained) = match self {
            Self::Install => ("deploy", "shop-1.0.0", Value::Null),
            Self::Resize => ("resize", "shop-1.0.0", Value::Null),
            Self::BackUp => ("backup", "shop-1.0.0", Value::Null),
            Self::Upgrade => ("upgrade", "shop-1.1.0", Value::Null),
            Self::RollBack => ("deploy", "shop-1.0.0", json!(["eu-reports"])),
            Self::Delete => {
                api.gone(EU).await;
                for plural in ["serviceinstances", "servicebindings", "secrets"] {
                    assert_eq!(api.get(&path::collection(plural)).await.names(), [""; 0]);
                }
                return;
            }
        };
        let stack = api.get(EU).wait().await.expect(200);
        assert!(
            is_true(&stack, "Ready") && is_true(&stack, "UpToDate"),
            "{self:?}: {stack:#}"
        );
        assert_eq!(stack["spec"]["planExecution"]["planName"], plan);
        assert_eq!(stack["spec"]["blueprint"], version);
        assert_eq!(stack["status"]["retained"], retained);
        assert!(statuses(&stack, plan).iter().all(|it| *it == "COMPLETE"));
    }
}

#[tokio::test]
async fn the_example_runs_on_the_demo_broker_and_leaves_it_empty() {
    let server = Server::start().await;
    let mut command = sutler();
    command.args([
        "demo-broker",
        "--listen",
        "127.0.0.1:0",
        "--password",
        "demo-password",
        "--data-dir",
    ]);
    let mut demo = Process::spawn(command.arg(server.scratch_dir().join("demo")));
    let url = demo
        .line_after("The demo broker is listening on ")
        .await
        .unwrap();
    let login = json!({"values": {"username": "demo", "password": "demo-password"}});
    server
        .put("namespaces/sutler-system/secrets/demo", login)
        .await
        .expect(201);
    server
        .create(
            &path::broker("demo"),
            json!({"url": url, "auth": {"secretRef": {"name": "demo"}}}),
        )
        .await;
    server.ready(&path::broker("demo")).await;

    for stage in [
        Stage::Install,
        Stage::Resize,
        Stage::BackUp,
        Stage::Upgrade,
        Stage::RollBack,
    ] {
        stage.ask(&server).await;
        stage.check_outcome(&server).await;
    }
    let env = &server.get(&path::secret("eu-env")).await.expect(200)["values"];
    let bucket = env["SHOP_URL"]
        .as_str()
        .unwrap()
        .strip_prefix(&url)
        .unwrap();
    let app = Api::new(&url).with_token(env["SHOP_TOKEN"].as_str().unwrap());
    let described = app.get(bucket).await.expect(200);
    assert_eq!(
        [&described["plan"], &described["region"]],
        ["small", "eu-west"]
    );
    let snapshots = app.get(&format!("{bucket}/snapshots")).await.items();
    let plans: Vec<_> = snapshots.iter().map(|it| &it["plan"]).collect();
    assert_eq!(
        plans,
        ["small", "large", "large"],
        "the first is taken before the resize"
    );

    Stage::Delete.ask(&server).await;
    Stage::Delete.check_outcome(&server).await;
    let basic = format!("Basic {}", BASE64_STANDARD.encode("demo:demo-password"));
    let held = Api::new(&url)
        .get("/v2/service_instances")
        .header("authorization", &basic)
        .header("x-broker-api-version", "2.17");
    assert_eq!(held.await.expect(200), json!({"items": []}));
}

/// The scripted broker stands in, since it can hold each call open until the server is dead.
#[tokio::test]
async fn killing_the_server_in_each_step_of_the_example_changes_nothing() {
    use Kind::{Bind, Deprovision, Other, Provision, Unbind, Update};

    let Shop { mut server, broker } = Shop::open().await;
    broker.set_bind_result(
        json!({"credentials": {"uri": format!("{}/bucket", broker.url()), "token": "token"}}),
    );
    for (stage, calls) in [
        (Stage::Install, &[Provision, Bind][..]),
        (Stage::Resize, &[Other, Update]),
        (Stage::BackUp, &[Other]),
        (Stage::Upgrade, &[Other, Bind]),
        (Stage::RollBack, &[Update]),
        (Stage::Delete, &[Other, Unbind, Deprovision]),
    ] {
        let counts: Vec<_> = calls.iter().map(|kind| broker.count(*kind)).collect();
        calls
            .iter()
            .for_each(|kind| broker.once(*kind, Script::hang().takes_effect()));
        stage.ask(&server).await;
        for (kind, count) in calls.iter().zip(counts) {
            broker.received(*kind, count + 1).await;
            server.restart().await;
        }
        stage.check_outcome(&server).await;
        let held = (broker.instances().len(), broker.bindings().len());
        let expected = match stage {
            Stage::Install | Stage::Resize | Stage::BackUp => (1, 1),
            Stage::Upgrade | Stage::RollBack => (1, 2),
            Stage::Delete => (0, 0),
        };
        assert_eq!(held, expected, "{stage:?}");
    }

    // Each of the four calls was cut off once and sent again under its key, and never after it had completed.
    let calls = broker.calls(Other);
    let keys: Vec<_> = calls
        .iter()
        .map(|call| &call.headers["idempotency-key"])
        .collect();
    let repeats: Vec<_> = keys
        .chunk_by(|left, right| left == right)
        .map(<[_]>::len)
        .collect();
    assert_eq!(repeats, [2; 4]);
}
