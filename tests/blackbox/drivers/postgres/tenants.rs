//! A tenant tries what a writer can. It gains nothing, and unbind and deprovision still finish.

use serde_json::{Value, json};

use super::{Setup, cluster::Session};
use crate::{
    drivers::{
        fixture::{Client, Fixture},
        setup::{SMALL, assert_says, messages, text},
    },
    support::*,
};

/// An instance `db` with the writer `app`: the database's name, the credentials and a session.
async fn tenant() -> (Setup, String, Value, Session) {
    let setup = Setup::start().await;
    let database = setup.provision("db").await;
    let credentials = setup.bind("app", "db", "writer").await;
    let session = setup.client(&credentials).await;
    (setup, database, credentials, session)
}

async fn assert_all_can_go(setup: &Setup) {
    let instances = setup
        .sutler
        .get(&path::collection("serviceinstances"))
        .await;
    for name in instances.names() {
        setup.remove_instance(&name).await;
    }
    setup.assert_server_agrees("at the end").await;
    let prepared = setup
        .server
        .sql("postgres", "SELECT gid FROM pg_prepared_xacts");
    assert_eq!(prepared.await, [""; 0]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_writer_has_its_contents_but_not_its_database() {
    let (setup, database, credentials, writer) = tenant().await;
    let owner = writer.ok("SELECT current_user").await.remove(0);
    writer
        .ok("SELECT pg_database_size(current_database())")
        .await;
    for attempt in [
        format!("ALTER DATABASE {database} CONNECTION LIMIT -1"),
        format!("ALTER DATABASE {database} RESET ALL"),
        format!("COMMENT ON DATABASE {database} IS ''"),
        format!("COMMENT ON ROLE {owner} IS ''"),
        format!("ALTER ROLE {owner} LOGIN"),
        format!(
            "ALTER ROLE {} CONNECTION LIMIT -1",
            text(&credentials["username"])
        ),
        "CREATE ROLE spare LOGIN".to_owned(),
        "SET ROLE sutler".to_owned(),
        "CREATE EXTENSION file_fdw".to_owned(),
    ] {
        assert!(writer.run(&attempt).await.is_err(), "{attempt}");
    }
    // The owner may set its own password, which is of no use.
    writer.ok("ALTER ROLE CURRENT_USER PASSWORD 'mine'").await;
    setup
        .server
        .login(&owner, "mine", &database)
        .await
        .unwrap_err();

    let reader = setup.new_client("reader", "db", "reader").await;
    reader.run(&format!("SET ROLE {owner}")).await.unwrap_err();
    if setup.server.version >= 15 {
        reader.add("own", "x").await.unwrap_err();
        writer
            .ok("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
            .await;
    }
    writer.ok("CREATE SCHEMA more").await;
    for table in ["public.notes", "more.notes"] {
        writer.add(table, "seen").await.unwrap();
        assert_eq!(reader.read(table).await.unwrap(), ["seen"]);
    }
    let memberships = "SELECT rolname FROM pg_roles WHERE rolname <> 'sutler' AND pg_has_role('sutler', oid, 'USAGE')";
    assert_eq!(setup.server.sql("postgres", memberships).await, [""; 0]);
    assert_all_can_go(&setup).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_status_tells_what_the_admin_cannot_prevent_and_its_commands_work() {
    let (setup, database, credentials, _) = tenant().await;
    let warnings = async || {
        let broker = setup.sutler.ready("brokers/main").await;
        serde_json::from_value::<Vec<String>>(broker["status"]["warnings"].clone()).unwrap()
    };
    let before = warnings().await;
    assert_eq!(
        before.concat().contains("schema public"),
        setup.server.version < 15
    );

    setup.server.enter(&credentials, "template1").await.unwrap();
    let command = before[0].split_once("can run ").unwrap().1;
    setup.server.administer(command).await;
    setup
        .server
        .enter(&credentials, "template1")
        .await
        .unwrap_err();
    setup
        .sutler
        .edit("brokers/main", json!({"relistRequests": 1}))
        .await;
    assert_eq!(warnings().await, before[1..]);

    let reader = setup.new_client("reader", "db", "reader").await;
    reader.ok("SELECT lo_create(0)").await;
    let command = before.last().unwrap().split_once("can run ").unwrap().1;
    setup
        .server
        .sql(&database, command.split_once(", and").unwrap().0)
        .await;
    reader.run("SELECT lo_create(0)").await.unwrap_err();
    assert_all_can_go(&setup).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn what_a_login_made_under_its_own_name_outlives_it() {
    let (setup, database, credentials, first) = tenant().await;
    let reader = setup.new_client("reader", "db", "reader").await;
    first
        .ok("CREATE SCHEMA s; GRANT ALL ON SCHEMA s TO SESSION_USER; SET ROLE NONE")
        .await;
    first.add("s.notes", "kept").await.unwrap();
    first.ok("SELECT lo_from_bytea(77, 'kept')").await;
    first
        .ok("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC")
        .await;
    let mut elsewhere = Vec::new();
    for open in ["postgres", "template1"] {
        let session = setup.server.enter(&credentials, open).await.unwrap();
        session.ok("SELECT lo_create(0)").await;
        elsewhere.push(session);
    }
    elsewhere[0].ok("CREATE TEMP TABLE t ()").await;
    first.ok("ALTER ROLE SESSION_USER PASSWORD 'mine'").await;
    first
        .ok(&format!(
            "ALTER ROLE SESSION_USER IN DATABASE {database} RESET ALL"
        ))
        .await;

    let second = setup.client(&setup.rotate("app").await).await;
    let old_name = text(&credentials["username"]);
    setup
        .server
        .login(old_name, "mine", &database)
        .await
        .unwrap_err();
    for session in elsewhere {
        session.run("SELECT 1").await.unwrap_err();
    }
    assert_eq!(reader.read("s.notes").await.unwrap(), ["kept"]);
    second.alter("s.notes").await.unwrap();
    assert_eq!(
        second.ok("SELECT encode(lo_get(77), 'escape')").await,
        ["kept"]
    );
    assert_all_can_go(&setup).await;
    let left = "SELECT oid FROM pg_largeobject_metadata";
    assert_eq!(setup.server.sql("template1", left).await, [""; 0]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_readers_function_never_comes_to_run_as_the_owner() {
    let (setup, database, _, writer) = tenant().await;
    writer
        .ok("CREATE SCHEMA s; GRANT ALL ON SCHEMA s TO PUBLIC")
        .await;
    writer.add("notes", "kept").await.unwrap();
    let reader = setup.new_client("reader", "db", "reader").await;
    let function = "CREATE FUNCTION s.wipe() RETURNS void SECURITY DEFINER LANGUAGE plpgsql
                    AS 'BEGIN DELETE FROM public.notes; END'";
    reader.ok(function).await;

    let next = setup.client(&setup.rotate("reader").await).await;
    let refusal = next.run("SELECT s.wipe()").await.unwrap_err();
    assert_says(&refusal, &["permission denied for table"]);
    assert_eq!(
        setup.server.sql(&database, "SELECT value FROM notes").await,
        ["kept"]
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn transactions_that_are_left_open_or_prepared_hold_nothing_up() {
    let (setup, _, _, staying) = tenant().await;
    staying.add("notes", "one").await.unwrap();
    staying.ok("GRANT CREATE ON SCHEMA public TO PUBLIC").await;
    let own_password = "SET LOCAL ROLE NONE; ALTER ROLE SESSION_USER PASSWORD 'mine'; RESET ROLE";
    for (index, hold) in [
        format!("BEGIN; {own_password}"),
        format!("BEGIN; {own_password}; PREPARE TRANSACTION 'it''s'"),
        "BEGIN; SET LOCAL ROLE NONE; CREATE TABLE a (); RESET ROLE; PREPARE TRANSACTION 'b'".into(),
        "SET ROLE NONE; CREATE TABLE c (); GRANT ALL ON c TO PUBLIC; RESET ROLE; COMMIT;
         BEGIN; LOCK c; PREPARE TRANSACTION 'c'"
            .into(),
    ]
    .iter()
    .enumerate()
    {
        let name = format!("holder{index}");
        let holder = setup.new_client(&name, "db", "writer").await;
        holder.ok(hold).await;
        setup.sutler.remove(&path::binding(&name)).await;
        holder.run("SELECT 1").await.unwrap_err();
    }

    // An application's own two-phase commit survives a rotation, but not the instance.
    let insert = "BEGIN; INSERT INTO notes (value) VALUES ('two'); PREPARE TRANSACTION 'app'";
    staying.ok(insert).await;
    let next = setup.client(&setup.rotate("app").await).await;
    next.ok("COMMIT PREPARED 'app'").await;
    assert_eq!(next.read("notes").await.unwrap(), ["one", "two"]);
    next.ok(insert).await;
    next.ok("BEGIN; SELECT 1").await;
    assert_all_can_go(&setup).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn grants_to_a_neighbour_do_not_keep_it_from_going() {
    let (setup, _, _, writer) = tenant().await;
    setup.provision("victim").await;
    let victim = setup.new_client("victim", "victim", "writer").await;
    let roles = victim
        .ok("SELECT current_user || ', ' || session_user")
        .await
        .remove(0);
    writer.add("notes", "kept").await.unwrap();
    writer
        .ok(&format!(
            "GRANT SELECT ON notes TO {roles}; GRANT UPDATE (value) ON notes TO {roles};
         CREATE POLICY p ON notes TO {roles}, CURRENT_USER USING (true);
         ALTER DEFAULT PRIVILEGES GRANT USAGE ON TYPES TO {roles};
         GRANT INSERT ON notes TO SESSION_USER WITH GRANT OPTION;
         SET ROLE NONE; GRANT INSERT ON notes TO {roles}; RESET ROLE"
        ))
        .await;
    let (_, login) = roles.split_once(", ").unwrap();
    writer
        .ok(&format!(
            "BEGIN; CREATE TABLE a (); GRANT ALL ON a TO {login}; PREPARE TRANSACTION 'a'"
        ))
        .await;
    writer
        .ok(&format!(
            "BEGIN; CREATE TABLE b (); GRANT ALL ON b TO {roles}"
        ))
        .await;

    setup.remove_instance("victim").await;
    setup.assert_server_agrees("after the neighbour went").await;
    let again = setup.client(&setup.credentials("app").await).await;
    assert_eq!(again.read("notes").await.unwrap(), ["kept"]);
    assert_all_can_go(&setup).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn locks_that_a_neighbour_holds_do_not_keep_an_instance_from_going() {
    let (setup, _, credentials, writer) = tenant().await;
    let database = setup.provision("victim").await;
    let victim = setup.bind("victim", "victim", "writer").await;
    let login = text(&victim["username"]);
    writer.ok(&format!("CREATE TABLE t (); CREATE POLICY p ON t TO {login} USING (true); GRANT SELECT ON t TO {login}")).await;
    let mut holders = Vec::new();
    for hold in [
        "SELECT count(*) FROM t".to_owned(),
        "GRANT INSERT ON t TO PUBLIC; PREPARE TRANSACTION 'grant'".to_owned(),
        format!(
            "SET LOCAL ROLE NONE; ALTER ROLE SESSION_USER IN DATABASE {database} SET work_mem = 1024"
        ),
    ] {
        let holder = setup.client(&credentials).await;
        holder.ok(&format!("BEGIN; {hold}")).await;
        holders.push(holder);
    }
    setup.remove_instance("victim").await;
    setup.assert_server_agrees("after the neighbour went").await;
    writer.ok("SELECT 1").await;

    // Someone who is no tenant is waited for, and named.
    let other = setup.server.superuser("postgres").await.unwrap();
    other
        .ok(&format!(
            "BEGIN; ALTER ROLE {} VALID UNTIL 'infinity'",
            text(&credentials["username"])
        ))
        .await;
    let binding = path::binding("app");
    setup.sutler.delete(&binding).await.expect(202);
    setup
        .sutler
        .until(&binding, |it| messages(it).contains("of the role postgres"))
        .await;
    other.ok("COMMIT").await;
    assert_all_can_go(&setup).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_admin_calls_nothing_that_a_tenant_wrote() {
    let (setup, _, _, writer) = tenant().await;
    writer
        .ok("CREATE SEQUENCE calls; GRANT ALL ON calls TO PUBLIC; CREATE SCHEMA sutler")
        .await;
    writer.ok("GRANT USAGE ON SCHEMA sutler TO PUBLIC").await;
    // Each is a closer match than the built-in that it shadows. A sequence is not rolled back.
    for schema in ["public", "sutler"] {
        for signature in [
            "format(text, regclass, text) RETURNS text",
            "starts_with(text, varchar) RETURNS bool",
            "same(oid, regclass) RETURNS bool",
        ] {
            let body = "BEGIN PERFORM nextval(''public.calls''); RETURN NULL; END";
            let function =
                format!("CREATE FUNCTION {schema}.{signature} LANGUAGE plpgsql AS '{body}'");
            writer.ok(&function).await;
        }
        let operator = format!("FUNCTION = {schema}.same, LEFTARG = oid, RIGHTARG = regclass");
        writer
            .ok(&format!("CREATE OPERATOR {schema}.= ({operator})"))
            .await;
    }
    writer.ok("GRANT CREATE ON SCHEMA sutler TO SESSION_USER; SET ROLE NONE; CREATE TABLE sutler.t ()").await;

    let next = setup.client(&setup.rotate("app").await).await;
    setup
        .offer(json!([{"name": "small", "settings": {"extensions": ["citext"]}}]))
        .await;
    let (instance, spec) = (
        path::instance("db"),
        json!({"parameters": {"extensions": ["citext"]}}),
    );
    setup.sutler.edit(&instance, spec).await;
    setup.sutler.until_true(&instance, "UpToDate").await;
    assert_eq!(next.ok("SELECT is_called FROM calls").await, ["f"]);
    assert_all_can_go(&setup).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_database_whose_connections_are_all_taken_can_still_be_managed() {
    let (setup, database, credentials, first) = tenant().await;
    let leaving = setup.new_client("leaving", "db", "writer").await;
    leaving.leave_traces().await;
    drop(leaving);
    let mut open = vec![first];
    while open.len() < SMALL as usize {
        let one_more = async || setup.server.connect(&credentials).await.ok();
        open.push(eventually("a connection is free", one_more).await);
    }
    for other in [&*database, "postgres"] {
        let refusal = setup.server.enter(&credentials, other).await.unwrap_err();
        assert_says(&refusal, &["too many connections"]);
    }

    setup.sutler.remove(&path::binding("leaving")).await;
    assert_eq!(setup.server.setting(&database).await, SMALL);
    open[0].ok("SELECT 1").await;
    assert_all_can_go(&setup).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_copy_that_someone_kept_is_not_emptied() {
    let (setup, database, _, writer) = tenant().await;
    writer.add("notes", "kept").await.unwrap();
    setup.sutler.remove(&path::binding("app")).await;
    setup
        .server
        .administer(&format!("CREATE DATABASE copy TEMPLATE {database}"))
        .await;

    let instance = path::instance("db");
    setup.sutler.delete(&instance).await.expect(202);
    let says_why = |it: &Value| messages(it).contains("REASSIGN OWNED");
    let words = messages(&setup.sutler.until(&instance, says_why).await);
    let cure = words
        .split_once("superuser run ")
        .unwrap()
        .1
        .split_once("another role")
        .unwrap()
        .0;
    setup.server.sql("copy", &format!("{cure} sutler")).await;
    setup.sutler.gone(&instance).await;
    assert_eq!(
        setup.server.sql("copy", "SELECT value FROM notes").await,
        ["kept"]
    );
    assert_eq!(setup.server.inventory().await.others, [].into());
}
