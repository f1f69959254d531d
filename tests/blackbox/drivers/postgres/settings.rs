//! Plan settings, extensions, TLS, and servers that say no.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use serde_json::{Value, json};

use super::{
    Setup,
    cluster::{Cluster, give_to_server},
};
use crate::{
    drivers::{
        fixture::{Fixture, Inventory},
        setup::{BROKER, SMALL, assert_says, messages, name_at_server, text},
        tls::{assert_verified, write_certificate},
    },
    support::*,
};

const INSTALLED: &str = "SELECT extname FROM pg_extension WHERE extname <> 'plpgsql' ORDER BY 1";

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn extensions_follow_the_parameters_and_never_cascade() {
    let mut setup = Setup::start().await;
    setup.observe_often().await;
    let plan = json!({"name": "large", "settings": {"extensions": ["citext", "hstore", "ltree"]}});
    setup.offer(json!([{"name": "small"}, plan])).await;
    let instance = path::instance("db");
    let with = |names: &[&str]| json!({"class": "postgresql", "plan": "large", "parameters": {"extensions": names}});
    let reply = setup
        .sutler
        .put(&instance, json!({"spec": with(&["dblink"])}))
        .await;
    reply.refused(422, &["extensions", "citext"]);

    setup
        .sutler
        .provision("db", with(&["hstore", "citext"]))
        .await;
    let writer = setup.new_client("app", "db", "writer").await;
    writer
        .ok("CREATE TABLE people (name citext); CREATE EXTENSION pg_trgm; DROP EXTENSION hstore")
        .await;
    let is_back =
        async || (writer.ok(INSTALLED).await == ["citext", "hstore", "pg_trgm"]).then_some(());
    eventually("the dropped extension is back", is_back).await;

    setup.sutler.edit(&instance, with(&["ltree"])).await;
    assert_says(
        &messages(&setup.sutler.stalled(&instance).await),
        &["citext", "drop what uses"],
    );
    assert_eq!(writer.ok(INSTALLED).await, ["citext", "hstore", "pg_trgm"]);
    writer.ok("SELECT name FROM people").await;

    setup
        .sutler
        .edit(&instance, with(&["citext", "ltree"]))
        .await;
    setup.sutler.until_true(&instance, "UpToDate").await;
    assert_eq!(writer.ok(INSTALLED).await, ["citext", "ltree", "pg_trgm"]);
    setup.sutler.edit(&instance, json!({"plan": "small"})).await;
    assert_says(
        &messages(&setup.sutler.stalled(&instance).await),
        &["small does not offer"],
    );

    writer.ok("DROP TABLE people").await;
    let emptied = json!({"parameters": {"extensions": []}});
    setup.sutler.edit(&instance, emptied).await;
    setup.sutler.until_true(&instance, "UpToDate").await;
    assert_eq!(writer.ok(INSTALLED).await, ["pg_trgm"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_plan_with_an_extension_that_cannot_be_installed_is_not_offered() {
    let setup = Setup::start().await;
    for (name, words) in [
        ("nonesuch", "install its package"),
        ("file_fdw", "only for superusers"),
    ] {
        let plans = json!([{"name": "odd", "settings": {"extensions": [name]}}]);
        setup
            .sutler
            .edit(BROKER, json!({"driver": {"plans": plans}}))
            .await;
        let broker = setup
            .sutler
            .until(BROKER, |it| messages(it).contains(words))
            .await;
        assert_says(&messages(&broker), &[name, "plan odd"]);
        setup
            .sutler
            .get("serviceplans/main.postgresql.odd")
            .await
            .expect(404);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_statement_timeout_holds_and_loosened_access_is_closed_again() {
    let mut setup = Setup::start().await;
    setup.observe_often().await;
    setup
        .offer(json!([{"name": "small", "settings": {"statementTimeout": "1m30s"}}]))
        .await;
    let database = setup.provision("db").await;
    assert_eq!(
        setup.server.setting(&database).await,
        50,
        "half of the server's"
    );
    let credentials = setup.bind("app", "db", "writer").await;
    let timeout_is = async |wanted: &str| {
        let session = setup.server.connect(&credentials).await.ok()?;
        (session.ok("SHOW statement_timeout").await == [wanted]).then_some(())
    };
    timeout_is("90s").await.unwrap();

    for change in [
        "RESET ALL",
        "SET statement_timeout = '1h'",
        "ALLOW_CONNECTIONS false",
    ] {
        setup
            .server
            .administer(&format!("ALTER DATABASE {database} {change}"))
            .await;
        eventually("the setting is back", async || timeout_is("90s").await).await;
    }
    setup
        .server
        .administer(&format!("GRANT CONNECT ON DATABASE {database} TO PUBLIC"))
        .await;
    let is_open = format!("SELECT has_database_privilege('public', '{database}', 'CONNECT')");
    let is_closed = async || (setup.server.sql("postgres", &is_open).await == ["f"]).then_some(());
    eventually("PUBLIC has lost CONNECT", is_closed).await;

    setup.offer(json!([{"name": "small"}])).await;
    eventually("the timeout is gone", async || timeout_is("0").await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_login_has_the_limit_of_its_plan_whenever_it_was_made() {
    let mut setup = Setup::start().await;
    let database = setup.provision("db").await;
    // This keeps the instance from its update until after the bind.
    let (instance, allow) = (
        path::instance("db"),
        |it| json!({"managementPolicies": [it]}),
    );
    setup.sutler.edit(&instance, allow("Observe")).await;
    setup.offer(Setup::plans(15)).await;
    let credentials = setup.bind("app", "db", "writer").await;
    let login = text(&credentials["username"]);
    let limit = format!("SELECT rolconnlimit FROM pg_roles WHERE rolname = '{login}'");
    assert_eq!(setup.server.sql("postgres", &limit).await, ["15"]);
    assert_eq!(setup.server.setting(&database).await, SMALL);

    setup.sutler.edit(&instance, allow("*")).await;
    setup.observe_often().await;
    let is_updated = async || (setup.server.setting(&database).await == 15).then_some(());
    eventually("the database has the new limit", is_updated).await;
    // This is what a bind leaves that began before an update and ended after it.
    let outdate = format!("ALTER ROLE {login} CONNECTION LIMIT {SMALL}");
    setup.server.administer(&outdate).await;
    let is_back = async || (setup.server.sql("postgres", &limit).await == ["15"]).then_some(());
    eventually("the login has the new limit", is_back).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_database_of_the_same_name_that_is_not_ours_is_left_alone() {
    let mut setup = Setup::start().await;
    // The name follows from the id. An attempt that is cut short shows it, and is then undone by hand.
    let mut commands = setup.proxy.hold_commands();
    setup.order("db").await;
    let (held, name) = loop {
        let held = commands.recv().await;
        let made = setup.server.inventory().await.instances;
        if let Some(name) = made.into_iter().find(|name| name.starts_with("shop_db")) {
            break (held, name);
        }
    };
    setup.sutler.kill();
    drop((held, commands));
    setup.server.drop_instance(&name).await;
    for role in setup.server.inventory().await.others {
        setup.server.administer(&format!("DROP ROLE {role}")).await;
    }
    setup.server.make_foreign(&name).await;
    setup.sutler.restart().await;

    let instance = path::instance("db");
    assert_says(
        &messages(&setup.sutler.stalled(&instance).await),
        &[&name, "not Sutler's"],
    );
    let only_foreign = Inventory {
        instances: [name.clone()].into(),
        ..Inventory::default()
    };
    assert_eq!(setup.server.inventory().await, only_foreign);
    setup
        .sutler
        .edit(&instance, json!({"updateRequests": 1}))
        .await;
    assert_ne!(name_at_server(&setup.sutler.ready(&instance).await), name);
    setup.remove_instance("db").await;
    assert_eq!(setup.server.inventory().await, only_foreign);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_admin_that_fails_midway_leaves_nothing() {
    let setup = Setup::start().await;
    setup
        .server
        .administer("ALTER ROLE sutler NOCREATEROLE")
        .await;
    setup.order("db").await;
    let instance = path::instance("db");
    let names_the_grant = |it: &Value| messages(it).contains(r#"ALTER ROLE "sutler" CREATEROLE"#);
    setup.sutler.until(&instance, names_the_grant).await;
    setup.remove_instance("db").await;
    assert_eq!(setup.server.inventory().await, Inventory::default());
}

#[tokio::test]
#[ignore = "needs PostgreSQL, and a small disk in SUTLER_TEST_SMALL_DISK"]
async fn a_full_server_refuses_with_nothing_made() {
    let disk = PathBuf::from(std::env::var_os("SUTLER_TEST_SMALL_DISK").unwrap());
    let disk = tempfile::tempdir_in(disk).unwrap();
    give_to_server(disk.path());
    let setup = Setup::on(Cluster::with_databases_in(disk.path()).await).await;
    for number in 0..20 {
        let name = format!("db{number}");
        setup.order(&name).await;
        let instance = setup.sutler.until(&path::instance(&name), is_settled).await;
        if is_true(&instance, "Stalled") {
            assert_says(&messages(&instance), &["No space left", "make room"]);
            assert_eq!(setup.server.inventory().await.instances.len(), number);
            return;
        }
    }
    panic!("the disk never filled");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn many_calls_share_a_few_connections() {
    let setup = Setup::start().await;
    setup.provision("db").await;
    setup
        .server
        .administer("ALTER SYSTEM SET log_connections = on")
        .await;
    setup.server.administer("SELECT pg_reload_conf()").await;
    let names: Vec<_> = (0..30).map(|number| format!("app{number}")).collect();
    let binds = names.iter().map(|name| setup.bind(name, "db", "writer"));
    futures_util::future::join_all(binds).await;
    let opened = setup
        .server
        .log()
        .matches("connection authorized: user=sutler")
        .count();
    assert!(opened < 4, "{opened} connections were opened");

    setup.remove_instance("db").await;
    setup.sutler.remove(BROKER).await;
    let open = "SELECT pid FROM pg_stat_activity WHERE usename = 'sutler'";
    let is_closed = async || {
        setup
            .server
            .sql("postgres", open)
            .await
            .is_empty()
            .then_some(())
    };
    eventually("the admin's connections close", is_closed).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tls_is_verified_by_the_admin_and_by_psql() {
    let mut bundle = String::new();
    let cluster = Cluster::start_with(|data| {
        bundle = write_certificate(data);
        fs::write(data.join("postgresql.auto.conf"), "ssl = on").unwrap();
        for name in ["server.crt", "server.key", "postgresql.auto.conf"] {
            fs::set_permissions(data.join(name), fs::Permissions::from_mode(0o600)).unwrap();
            give_to_server(&data.join(name));
        }
    });
    let setup = Setup::on(cluster.await).await;
    assert_verified(&setup, "postgres", setup.server.port, &bundle).await;
    let database = setup.provision("db").await;
    let credentials = setup.bind("app", "db", "writer").await;
    assert_eq!(
        (text(&credentials["sslmode"]), text(&credentials["ca.crt"])),
        ("verify-full", &*bundle)
    );

    let query = "SET ROLE NONE; SELECT current_database(), ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    let mut run = sutler();
    run.args(["run", "-n", NAMESPACE, "--binding", "app", "--"]);
    run.arg(setup.server.program("psql").get_program())
        .args(["-XAtqc", query]);
    run.env("SUTLER_SERVER", setup.sutler.url())
        .env("SUTLER_TOKEN", setup.sutler.token());
    run.env("HOME", setup.sutler.scratch_dir())
        .env("PGSERVICE", "another");
    let mut psql = Process::spawn(&mut run);
    assert!(psql.exit().await.success());
    assert_eq!(psql.stdout().trim(), format!("{database}|t"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_plan_says_how_often_passwords_are_hashed() {
    let setup = Setup::start().await;
    let quick = json!({"name": "quick", "settings": {"scramIterations": 1}});
    setup.offer(json!([{"name": "usual"}, quick])).await;
    for (plan, iterations) in [("usual", 4096), ("quick", 1)] {
        let spec = json!({"class": "postgresql", "plan": plan});
        setup.sutler.provision(plan, spec).await;
        let credentials = setup.bind(plan, plan, "writer").await;
        assert_eq!(setup.client(&credentials).await.ok("SELECT 1").await, ["1"]);
        let query = format!(
            "SELECT split_part(rolpassword, ':', 1) FROM pg_authid WHERE rolname = '{}'",
            text(&credentials["username"])
        );
        let stored = setup.server.sql("postgres", &query).await;
        assert_eq!(stored, [format!("SCRAM-SHA-256${iterations}")]);
    }
}
