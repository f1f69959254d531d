//! A session that has given its password, and is not yet listed, ends with its login and holds no other up.

use serde_json::Value;
use tokio::task::JoinHandle;
use tokio_postgres::Config;

use super::{Setup, cluster::Session};
use crate::{
    drivers::{
        fixture::Fixture,
        setup::{messages, text},
    },
    support::*,
};

type FirstQuery = JoinHandle<Result<Vec<String>, String>>;

fn connect(credentials: &Value, change: impl Fn(&mut Config) -> &mut Config) -> FirstQuery {
    let mut config = text(&credentials["uri"]).parse().unwrap();
    change(&mut config);
    tokio::spawn(async move { Session::open(&config).await?.run("SELECT 1").await })
}

/// Any login may ask for this.
fn with_delay(config: &mut Config) -> &mut Config {
    config.options("-c post_auth_delay=2000")
}

async fn until_starting(superuser: &Session, count: usize) {
    let starting = "SELECT pid FROM pg_locks WHERE classid = 'pg_database'::regclass AND mode = 'RowExclusiveLock'";
    let is_so = async || (superuser.ok(starting).await.len() == count).then_some(());
    eventually(&format!("{count} sessions are starting"), is_so).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_unbind_ends_its_own_and_neither_ends_nor_waits_for_another() {
    let setup = Setup::start().await;
    setup.provision("db").await;
    let leaving = setup.bind("leaving", "db", "writer").await;
    let staying = setup.bind("staying", "db", "writer").await;
    let superuser = setup.server.superuser("postgres").await.unwrap();
    // Anyone may connect to a new database, and must wait while it is being renamed.
    superuser.ok("CREATE DATABASE open").await;
    let renaming = setup.server.superuser("postgres").await.unwrap();
    renaming.ok("BEGIN; ALTER DATABASE open RENAME TO x").await;
    let own = [
        connect(&leaving, with_delay),
        connect(&leaving, |it| it.dbname("open")),
    ];
    let other = connect(&staying, with_delay);
    until_starting(&superuser, 3).await;

    setup.sutler.remove(&path::binding("leaving")).await;
    renaming.ok("ROLLBACK").await;
    for query in own {
        query.await.unwrap().unwrap_err();
    }
    until_starting(&superuser, 1).await;
    assert!(!other.is_finished());
    setup.remove_instance("db").await;
    other.await.unwrap().unwrap_err();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn where_logins_may_not_signal_an_unbind_ends_open_sessions_and_names_the_cure() {
    let setup = Setup::start().await;
    setup.provision("db").await;
    let credentials = setup.bind("app", "db", "writer").await;
    let harden = "REVOKE EXECUTE ON FUNCTION pg_terminate_backend FROM PUBLIC;
                  GRANT EXECUTE ON FUNCTION pg_terminate_backend TO sutler";
    setup.server.administer(harden).await;
    let open = setup.client(&credentials).await;
    let starting = connect(&credentials, with_delay);
    let superuser = setup.server.superuser("postgres").await.unwrap();
    until_starting(&superuser, 1).await;

    let binding = path::binding("app");
    setup.sutler.delete(&binding).await.expect(202);
    let cure = "GRANT EXECUTE ON FUNCTION pg_terminate_backend TO PUBLIC";
    let names_cure = |it: &Value| messages(it).contains(cure);
    setup.sutler.until(&binding, names_cure).await;
    open.run("SELECT 1").await.unwrap_err();
    superuser.ok(cure).await;
    setup.sutler.gone(&binding).await;
    starting.await.unwrap().unwrap_err();
}
