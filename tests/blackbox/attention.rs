//! What needs a person. Each row's command is run by a shell, as a user would paste it.

use std::{path::Path, process::Command};

use futures_util::future::join_all;
use serde_json::{Value, json};
use sutler_migrations::DataDir;
use sutler_store::seal::SealingKey;

use crate::{cli::cli, support::*};

fn small() -> Value {
    json!({"class": "kv", "plan": "small"})
}

async fn rows(caller: &Api) -> Vec<String> {
    let line = |it: &Value| format!("{} {}", it["problem"], it["name"]).replace('"', "");
    let items = caller.get("attention").await.items();
    items.iter().map(line).collect()
}

fn find<'a>(attention: &'a Value, problem: &str, name: &str) -> Option<&'a Value> {
    let mut items = attention["items"].as_array()?.iter();
    items.find(|it| it["problem"] == problem && it["name"] == name)
}

/// Waits for a row, checks its command, and runs that.
async fn follow(server: &Api, problem: &str, name: &str, command: &str) -> Value {
    let is_listed = |it: &Value| find(it, problem, name).is_some();
    let row = find(&server.until("attention", is_listed).await, problem, name).cloned();
    let row = row.unwrap();
    assert_eq!(row["command"], command);
    assert!(row["since"].is_string() && row["message"] != "", "{row}");
    let folder = Path::new(sutler().get_program())
        .parent()
        .map(Path::to_owned);
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command]).env_clear();
    shell.env("PATH", folder.unwrap());
    shell.env("SUTLER_SERVER", server.url());
    shell.env("SUTLER_TOKEN", server.token());
    let mut process = Process::spawn(&mut shell);
    assert!(process.exit().await.success(), "{}", process.stderr());
    row
}

async fn until_cleared(server: &Api, problem: &str, name: &str) {
    let is_gone = |it: &Value| find(it, problem, name).is_none();
    server.until("attention", is_gone).await;
}

async fn age_by_an_hour(server: &Api, path: &str) {
    let mut conditions = server.get(path).await.body["status"]["conditions"].take();
    for condition in conditions.as_array_mut().unwrap() {
        condition["lastTransitionTime"] = in_seconds(-3700).into();
    }
    let aged = json!({"status": {"conditions": conditions}});
    (server.patch(&format!("{path}/status"), aged).await).expect(200);
}

#[tokio::test]
async fn the_command_of_a_stall_ends_it() {
    let (server, broker) = Server::builder().start_with_broker().await;
    broker.once(Kind::Provision, Script::error(400, "No \u{1b}[2Jdisks"));
    server.create(&path::instance("db"), small()).await;
    server.stalled(&path::instance("db")).await;
    let printed = cli(&server, "attention").exits(3).await.out;
    assert!(printed.starts_with("Stalled: serviceinstance/db in shop, for "));
    assert!(printed.contains("disks") && !printed.contains('\u{1b}'));
    cli(&server, "attention -n ops").exits(0).await;
    cli(&server, "attention -n ops -A").exits(3).await;
    let row = follow(&server, "Stalled", "db", "sutler retry instance/db -n shop").await;
    assert_eq!(
        [&row["severity"], &row["reason"]],
        ["Action", "BrokerRefused"]
    );
    server.ready(&path::instance("db")).await;

    broker.once(Kind::Bind, Script::status(400));
    let binding = json!({"instanceRef": {"name": "db"}});
    server.create(&path::binding("app"), binding).await;
    follow(
        &server,
        "Stalled",
        "app",
        "sutler retry binding/app -n shop",
    )
    .await;
    server.ready(&path::binding("app")).await;

    let protected = json!({"metadata": {"annotations": {"sutler/protected": "true"}}});
    let db = path::instance("db");
    server.patch(&db, protected).await.expect(200);
    server.expire_soon(&db).await;
    let keep = "sutler expire instance/db --never -n shop";
    follow(&server, "Stalled", "db", keep).await;
    server.ready(&db).await;
    let printed = cli(&server, "attention -A").exits(0).await.out;
    assert_eq!(printed, "Nothing needs attention.\n");
}

#[tokio::test]
async fn a_stacks_failed_plan_is_triggered_and_a_higher_blueprint_is_offered() {
    let (server, hook) = (Server::start().await, Broker::start());
    let blueprint = |version: &str| {
        json!({
            "family": "shop", "version": version, "allowedHosts": ["127.0.0.1"],
            "tasks": {"call": {"http": {"url": hook.url()}}}, "plans": {"deploy": plan_of(&["call"])},
        })
    };
    server.create("blueprints/shop-1", blueprint("1.9.0")).await;
    let eu = path::stack("eu");
    server.create(&eu, json!({"blueprint": "shop-1"})).await;
    server.stalled(&eu).await;
    hook.always(Kind::Other, Script::status(200));
    let again = "sutler plan trigger eu deploy -n shop";
    follow(&server, "Stalled", "eu", again).await;
    server.ready(&eu).await;

    server
        .create("blueprints/shop-3", blueprint("3.0.0-rc.1"))
        .await;
    assert_eq!(rows(&server).await, [""; 0]);
    server
        .create("blueprints/shop-2", blueprint("1.10.0"))
        .await;
    let outsider = server.account("out", "viewer", &["*ops"]).await;
    assert_eq!(rows(&outsider).await, [""; 0]);
    let upgrade = "sutler stack upgrade eu --blueprint shop-2 -n shop";
    follow(&server, "UpgradeAvailable", "eu", upgrade).await;
    until_cleared(&server, "UpgradeAvailable", "eu").await;
}

#[tokio::test]
async fn a_broker_that_is_down_comes_first_and_an_orphan_and_overdue_work_are_listed() {
    let (server, mut broker) = Server::builder().start_with_broker().await;
    server.provision("old", small()).await;
    broker.go_down().await;
    let db = path::instance("db");
    server.create(&db, small()).await;
    // Its own status shows nothing until this fetches the catalog.
    let row = follow(&server, "BrokerDown", "acme", "sutler broker sync acme").await;
    assert!(row["message"].as_str().unwrap().starts_with("calls to it"));
    server
        .events_for("sutler-system", "BrokerUnreachable")
        .await;
    assert_eq!(rows(&server).await, ["BrokerDown acme"]);

    age_by_an_hour(&server, &db).await;
    let look = "sutler describe serviceinstance/db -n shop";
    follow(&server, "Overdue", "db", look).await;

    let forced = server.delete(&path::instance("old")).query("force", true);
    forced.await.expect(200);
    let orphan = server.get("orphans").await.names().remove(0);
    let look = format!("sutler describe orphan/{orphan}");
    follow(&server, "Orphan", &orphan, &look).await;
    assert_eq!(rows(&server).await[0], "BrokerDown acme");
    let developer = server.account("dev", "developer", &[NAMESPACE]).await;
    assert_eq!(rows(&developer).await, ["Overdue db"]);

    broker.come_back().await;
    server
        .until("attention", |it| it["items"] == json!([]))
        .await;
}

#[tokio::test]
async fn drift_needs_action_and_an_upgrade_is_advice() {
    let settings = Server::builder().flag("--observe-interval", "100ms");
    let (server, broker) = settings.start_with_broker().await;
    let id = external_id(&server.provision("db", small()).await);
    let mut catalog = default_catalog();
    let plans = &mut catalog["services"][0]["plans"];
    let (own, other) = (plans[0]["id"].clone(), plans[1]["id"].clone());
    plans[0]["maintenance_info"] = json!({"version": "9.0.0+a"});
    broker.tamper_instance(&id, json!({"plan_id": other}));
    let look = "sutler describe serviceinstance/db -n shop";
    let row = follow(&server, "Drifted", "db", look).await;
    assert_eq!(row["severity"], "Action");
    broker.tamper_instance(&id, json!({"plan_id": own}));
    until_cleared(&server, "Drifted", "db").await;

    broker.set_catalog(catalog);
    let relist = json!({"relistRequests": 1});
    server.edit(&path::broker("acme"), relist).await;
    server
        .until("attention", |it| it["items"][0].is_object())
        .await;
    let printed = cli(&server, "attention").exits(0).await.out;
    assert!(
        printed.starts_with("UpgradeAvailable (advice)"),
        "{printed}"
    );
    let upgrade = "sutler update db --maintenance-version 9.0.0+a -n shop";
    follow(&server, "UpgradeAvailable", "db", upgrade).await;
    server.ready(&path::instance("db")).await;
    assert_eq!(rows(&server).await, [""; 0]);
}

#[tokio::test]
async fn what_runs_out_is_shown_to_those_who_may_read_it() {
    let (server, broker) = Server::builder().start_with_broker().await;
    let in_days = |days: i64| in_seconds(days * 86_400);
    broker.set_bind_result(
        json!({"credentials": {"a": "b"}, "metadata": {"expires_at": in_days(5)}}),
    );
    server.provision("db", small()).await;
    server.bind("app", "db").await;
    let app = path::binding("app");
    let viewer = server.account("eye", "viewer", &[NAMESPACE]).await;
    let outsider = server.account("out", "developer", &["ops"]).await;
    for ttl in ["1h", "30d"] {
        server.token_under(&app, json!({"ttl": ttl})).await;
    }
    assert_eq!(rows(&server).await, [""; 0], "it renews itself");

    let paused = json!({"metadata": {"annotations": {"sutler/paused": "true"}}});
    server.patch(&app, paused).await.expect(200);
    let look = "sutler describe servicebinding/app -n shop";
    follow(&server, "CredentialsExpiring", "app", look).await;
    server.edit(&app, json!({"expiresAt": in_days(3)})).await;
    let keep = "sutler expire binding/app --ttl 30d -n shop";
    follow(&server, "Expiring", "app", keep).await;
    until_cleared(&server, "Expiring", "app").await;

    let quota = json!({"namespaces": [NAMESPACE], "limits": [{"max": 9}, {"max": 1}]});
    server.create("quotas/shop", quota).await;
    let row = follow(
        &server,
        "QuotaNearlyFull",
        "shop",
        "sutler describe quota/shop",
    )
    .await;
    assert_eq!(
        row["message"],
        "1 of the 1 instances of spec.limits[1] are taken"
    );
    for owner in [app.as_str(), "accounts/out"] {
        server.token_under(owner, json!({"ttl": "48h"})).await;
    }
    let renew = "sutler token create binding/app --ttl 48h -n shop";
    follow(&server, "TokenExpiring", "app", renew).await;
    follow(
        &server,
        "TokenExpiring",
        "out",
        "sutler token create out --ttl 48h",
    )
    .await;

    let mut seen = rows(&viewer).await;
    seen.sort();
    assert_eq!(seen, ["CredentialsExpiring app", "QuotaNearlyFull shop"]);
    assert_eq!(rows(&outsider).await, [""; 0]);
    let theirs = outsider.get("attention").query("namespace", NAMESPACE);
    theirs.await.refused(403, &[]);
    cli(&server, "attention").exits(0).await;
}

#[tokio::test]
async fn a_long_list_is_cut_and_counts_only_what_the_caller_may_read() {
    let (server, broker) = Server::builder().start_with_broker().await;
    broker.always(Kind::Provision, Script::status(400));
    for (namespace, count) in [("a-dev", 3), ("a-prod", 40), ("b-dev", 20)] {
        let stall = async |number| {
            let path = format!("namespaces/{namespace}/serviceinstances/db-{number}");
            let reply = server.put(&path, json!({"spec": small()})).wait().await;
            reply.expect(424);
        };
        join_all((0..count).map(stall)).await;
    }
    let viewer = server.account("eye", "viewer", &["*-dev"]).await;
    for (caller, omitted) in [(&viewer, 21), (&*server, 61)] {
        let found = caller.get("attention?limit=2").await.expect(200);
        assert_eq!(found["items"][1]["namespace"], "a-dev");
        assert_eq!(found["omitted"], omitted);
        assert_eq!(found["searchStopped"], false);
    }
    let warning = cli(&viewer, "attention -A --limit 5").exits(3).await.err;
    assert!(warning.contains("rows left out: 18"), "{warning}");
}

#[tokio::test]
async fn only_what_needs_a_person_is_in_the_index() {
    let (mut server, broker) = Server::builder().on_sled().start_with_broker().await;
    server.provision("db", small()).await;
    server.bind("app", "db").await;
    broker.once(Kind::Provision, Script::status(400));
    server.create(&path::instance("stuck"), small()).await;
    server.stalled(&path::instance("stuck")).await;
    // These stop at the one state that a create passes through on its way to being ready.
    broker.always(Kind::Provision, Script::hang());
    broker.always(Kind::Bind, Script::hang());
    server.create(&path::instance("new"), small()).await;
    let binding = json!({"instanceRef": {"name": "db"}});
    server.create(&path::binding("new"), binding).await;
    broker.received(Kind::Provision, 3).await;
    broker.received(Kind::Bind, 2).await;
    server.kill();

    let key = std::fs::read_to_string(server.data_dir().join("secret.key")).unwrap();
    let key = SealingKey::from_text(&key).unwrap();
    let directory = DataDir::lock(&server.data_dir()).unwrap();
    let opened = directory.open(None, &key, |_| {}).await.unwrap();
    let snapshot = opened.store.snapshot().await.unwrap();
    let entries = snapshot.scan("i/attention/", None, 9).await.unwrap();
    let owners = Vec::from_iter(entries.iter().map(|it| it.key.split('|').nth(1).unwrap()));
    assert_eq!(owners, ["o/serviceinstances/shop/stuck"]);
    opened.store.close().await;
}

#[tokio::test]
async fn snapshots_schedules_rollouts_and_deleted_instances_are_listed() {
    let (server, broker) = Server::builder().start_with_broker().await;
    server.set_grace("acme", "1ms").await;
    for name in ["db", "old"] {
        server.provision(name, small()).await;
    }
    broker.always(Kind::Update, Script::status(400));
    let resize = crate::rollouts::resize(json!({}));
    server.create("rollouts/fleet", resize).await;
    let is_listed = |it: &Value| find(it, "Stalled", "fleet").is_some();
    let found = server.until("attention", is_listed).await;
    let row = find(&found, "Stalled", "fleet").unwrap();
    assert_eq!(row["command"], "sutler rollout status fleet");

    broker.always(Kind::Deprovision, Script::status(500));
    server.remove(&path::instance("old")).await;
    let name = server.only_deleted_instance().await;
    let is_failing = |it: &Value| it["status"]["currentOperation"]["attempts"].as_u64() > Some(1);
    server.until(&path::deleted(&name), is_failing).await;
    age_by_an_hour(&server, &path::deleted(&name)).await;
    let look = format!("sutler describe deletedinstance/{name} -n shop");
    follow(&server, "Overdue", &name, &look).await;

    server.snapshot_without_server(NAMESPACE, "waiting").await;
    let waiting = path::snapshot("waiting");
    let is_waiting = |it: &Value| it.to_string().contains("WaitingForInstance");
    server.until(&waiting, is_waiting).await;
    age_by_an_hour(&server, &waiting).await;
    let look = "sutler describe snapshot/waiting -n shop";
    follow(&server, "Overdue", "waiting", look).await;

    let quota = json!({"namespaces": [NAMESPACE], "limits": [{"snapshots": true, "max": 1}]});
    server.create("quotas/shop", quota).await;
    let look = "sutler describe quota/shop";
    let row = follow(&server, "QuotaNearlyFull", "shop", look).await;
    let taken = "1 of the 1 Snapshots of spec.limits[0] are taken";
    assert_eq!(row["message"], taken);

    let nightly = "namespaces/shop/schedules/nightly";
    // The Quota refuses its Snapshot.
    let snapshot = json!({"instanceRef": {"name": "waiting-db"}});
    let spec = json!({"cron": "30 2 29 2 *", "snapshot": snapshot});
    server.create(nightly, spec).await;
    cli(&server, "schedule trigger nightly").exits(0).await;
    let again = "sutler schedule trigger nightly -n shop";
    follow(&server, "Stalled", "nightly", again).await;
    let outsider = server.account("out", "developer", &["ops"]).await;
    assert_eq!(rows(&outsider).await, [""; 0]);
}
