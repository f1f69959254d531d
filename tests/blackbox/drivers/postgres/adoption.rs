//! Databases that were there before.

use serde_json::{Value, json};

use super::Setup;
use crate::{
    drivers::{
        fixture::{Client, Fixture},
        setup::{assert_says, messages, name_at_server, text},
    },
    support::*,
};

const NAME: &str = "Old \"shop\"; it's é";
const QUOTED: &str = "\"Old \"\"shop\"\"; it's é\"";

/// A closed database with one table, both owned by `owner`.
async fn with_database_of(owner: &str) -> Setup {
    let setup = Setup::start().await;
    for command in [
        "CREATE ROLE legacy LOGIN PASSWORD 'legacy'".to_owned(),
        format!("CREATE DATABASE {QUOTED} OWNER {owner}"),
        format!("REVOKE ALL ON DATABASE {QUOTED} FROM PUBLIC"),
    ] {
        setup.server.administer(&command).await;
    }
    let inside = setup.server.superuser(NAME).await.unwrap();
    inside.ok(&format!("SET ROLE {owner}")).await;
    inside.add("notes", "old").await.unwrap();
    setup
}

async fn adopt(setup: &Setup, id: &str, policies: Value) -> Value {
    let spec = json!({"class": "postgresql", "plan": "small", "externalID": id, "managementPolicies": policies});
    setup.sutler.create(&path::instance("old"), spec).await;
    setup.sutler.until(&path::instance("old"), is_settled).await
}

/// The owners, grants and settings of the database and its contents.
async fn state(setup: &Setup) -> Vec<String> {
    let query = "
        SELECT concat(datdba::regrole, datacl, datconnlimit, shobj_description(oid, 'pg_database'))
            FROM pg_database WHERE datname = current_database()
        UNION ALL SELECT concat(relowner::regrole, coalesce(relacl, acldefault('r', relowner)))
            FROM pg_class WHERE relname = 'notes'
        UNION ALL SELECT concat(nspowner::regrole, nspacl) FROM pg_namespace WHERE nspname = 'public'
        UNION ALL SELECT defaclacl::text FROM pg_default_acl
        UNION ALL SELECT setconfig::text FROM pg_db_role_setting";
    setup.server.sql(NAME, query).await
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_adopted_database_gets_logins_and_stays_as_it_was() {
    let setup = with_database_of("legacy").await;
    let before = (state(&setup).await, setup.server.inventory().await);
    let instance = adopt(&setup, NAME, json!([])).await;
    assert!(is_true(&instance, "UpToDate"), "{instance:#}");
    assert_eq!(name_at_server(&instance), NAME);
    assert_eq!(state(&setup).await, before.0);

    setup.order_binding("app", "old", "writer").await;
    if setup.server.version >= 16 {
        let grant = r#"GRANT "legacy" TO "sutler" WITH ADMIN OPTION"#;
        setup
            .sutler
            .until(&path::binding("app"), |it| messages(it).contains(grant))
            .await;
        setup.server.administer(grant).await;
    }
    let writer = setup.client(&setup.credentials("app").await).await;
    let reader = setup.new_client("reader", "old", "reader").await;
    writer.alter("notes").await.unwrap();
    writer.add("more", "new").await.unwrap();
    let next = setup.client(&setup.rotate("app").await).await;
    next.alter("more").await.unwrap();
    assert_eq!(reader.read("notes").await.unwrap(), ["old"]);
    assert_eq!(reader.read("more").await.unwrap(), ["new"]);
    reader.add("notes", "forged").await.unwrap_err();

    setup.remove_instance("old").await;
    assert_eq!(
        (state(&setup).await, setup.server.inventory().await),
        before
    );
    let legacy = setup.server.login("legacy", "legacy", NAME).await.unwrap();
    assert_eq!(legacy.read("more").await.unwrap(), ["new"]);

    adopt(&setup, NAME, json!(["*"])).await;
    setup.bind("app", "old", "writer").await;
    setup.remove_instance("old").await;
    let left = setup.server.inventory().await;
    assert!(
        left.instances.is_empty() && left.others.is_empty(),
        "{left:?}"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn writers_never_act_as_an_owner_that_can_do_more() {
    let mut setup = with_database_of("sutler").await;
    setup.observe_often().await;
    adopt(&setup, NAME, json!(["Observe", "Update"])).await;
    let writer = setup.new_client("app", "old", "writer").await;
    let reader = setup.new_client("reader", "old", "reader").await;
    writer.run("SET ROLE sutler").await.unwrap_err();
    writer.add("notes", "new").await.unwrap();
    writer.alter("notes").await.unwrap_err();
    let is_told = |it: &Value| it["status"]["attributes"]["writers"].is_string();
    setup.sutler.until(&path::instance("old"), is_told).await;
    writer.add("more", "new").await.unwrap();
    assert_eq!(reader.read("more").await.unwrap(), ["new"]);

    // The plan's settings reach the logins, not the database.
    setup
        .offer(json!([{"name": "small", "settings": {"statementTimeout": "5s"}}]))
        .await;
    let credentials = setup.rotate("app").await;
    let has_timeout = async || {
        let shown = setup
            .client(&credentials)
            .await
            .ok("SHOW statement_timeout")
            .await;
        (shown == ["5s"]).then_some(())
    };
    eventually("the timeout reaches the login", &has_timeout).await;
    // This is what a bind leaves that began before the update and ended after it.
    let login = text(&credentials["username"]);
    let outdate = format!("ALTER ROLE {login} IN DATABASE {QUOTED} RESET statement_timeout");
    setup.server.administer(&outdate).await;
    eventually("the login's timeout is back", has_timeout).await;
    assert_eq!(
        setup.server.sql(NAME, "SHOW statement_timeout").await,
        ["0"]
    );

    setup.remove_instance("old").await;
    assert_eq!(
        setup.server.sql(NAME, "SELECT value FROM more").await,
        ["new"]
    );
    assert_eq!(
        Vec::from_iter(setup.server.inventory().await.logins),
        ["legacy"]
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_servers_own_databases_and_other_instances_cannot_be_adopted() {
    let setup = Setup::start().await;
    let database = setup.provision("db").await;
    let id = external_id(&setup.sutler.ready(&path::instance("db")).await);
    let before = setup.server.inventory().await;
    for (name, words) in [
        ("postgres", "own databases"),
        ("template1", "own databases"),
        (&database, &id),
    ] {
        assert_says(
            &messages(&adopt(&setup, name, json!(["*"])).await),
            &[words],
        );
        setup.remove_instance("old").await;
    }
    assert_eq!(setup.server.inventory().await, before);

    // One that was let go is adopted again by its id.
    setup
        .sutler
        .edit(
            &path::instance("db"),
            json!({"managementPolicies": ["Observe"]}),
        )
        .await;
    setup.remove_instance("db").await;
    assert_eq!(
        name_at_server(&adopt(&setup, &id, json!(["*"])).await),
        database
    );
    setup.remove_instance("old").await;
    setup.assert_server_agrees("at the end").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_binding_is_ready_only_while_it_can_do_its_job_and_no_more() {
    let mut setup = with_database_of("legacy").await;
    setup.observe_often().await;
    let hidden = "CREATE SCHEMA s; GRANT ALL ON SCHEMA s TO legacy; SET ROLE legacy; CREATE TABLE s.t (id int, value text)";
    setup.server.sql(NAME, hidden).await;
    for command in [
        "GRANT legacy TO sutler WITH ADMIN OPTION".to_owned(),
        format!("GRANT CONNECT ON DATABASE {QUOTED} TO PUBLIC"),
        format!("ALTER DATABASE {QUOTED} SET default_transaction_read_only = on"),
    ] {
        setup.server.administer(&command).await;
    }
    adopt(&setup, NAME, json!([])).await;

    let (reader, grant) = (
        path::binding("reader"),
        r#"GRANT USAGE ON SCHEMA "s" TO "sutler" WITH GRANT OPTION"#,
    );
    setup.order_binding("reader", "old", "reader").await;
    setup
        .sutler
        .until(&reader, |it| messages(it).contains(grant))
        .await;
    setup
        .server
        .sql(NAME, &format!("BEGIN READ WRITE; {grant}; COMMIT"))
        .await;
    setup
        .client(&setup.credentials("reader").await)
        .await
        .read("s.t")
        .await
        .unwrap();

    setup
        .server
        .administer(&format!("REVOKE ALL ON DATABASE {QUOTED} FROM PUBLIC"))
        .await;
    setup
        .sutler
        .until(&reader, |it| is_false(it, "Ready"))
        .await;
    setup
        .client(&setup.rotate("reader").await)
        .await
        .read("s.t")
        .await
        .unwrap();

    setup
        .server
        .administer("ALTER ROLE legacy CREATEROLE")
        .await;
    setup.order_binding("app", "old", "writer").await;
    let says_why = |it: &Value| messages(it).contains("rights outside this database");
    setup.sutler.until(&path::binding("app"), says_why).await;
    setup.remove_instance("old").await;
    assert_eq!(setup.server.inventory().await.others, [].into());
}
