//! `sutler connect` and a read-only share, with the real `psql` on a real database.

use std::process::Command;

use serde_json::{Value, json};

use super::Setup;
use crate::{
    drivers::{
        fixture::{Client, Fixture},
        setup::{assert_says, text},
    },
    support::*,
};

/// `sutler connect`, with this server's own `psql` running `query`.
fn connect(person: &Api, words: &str, query: &str) -> Command {
    let mut command = sutler();
    command
        .env("SUTLER_SERVER", person.url())
        .env("SUTLER_TOKEN", person.token())
        .env(
            "PATH",
            std::env::var_os("SUTLER_TEST_POSTGRES_PROGRAMS").unwrap(),
        )
        .arg("connect")
        .args(words.split(' '))
        .args([
            "--",
            "-XAtq",
            "-c",
            "SET default_transaction_read_only = off",
            "-c",
            query,
        ]);
    command
}

/// Whether it succeeded, and all that it printed.
async fn session(person: &Api, words: &str, query: &str) -> (bool, String) {
    let mut process = Process::spawn(&mut connect(person, words, query));
    (
        process.exit().await.success(),
        process.stdout() + &process.stderr(),
    )
}

async fn with_orders() -> (Setup, Api) {
    let setup = Setup::start().await;
    setup.provision("orders").await;
    let writer = setup.bind("app", "orders", "writer").await;
    setup
        .client(&writer)
        .await
        .add("notes", "hello")
        .await
        .unwrap();
    let alice = setup
        .sutler
        .account("alice", "developer", &[NAMESPACE])
        .await;
    (setup, alice)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn psql_opens_under_the_persons_name_and_only_reads_unless_asked() {
    let (setup, alice) = with_orders().await;
    let share =
        json!({"sharedWith": [{"namespaces": ["analytics"], "parameters": {"role": "reader"}}]});
    alice.edit(&path::instance("orders"), share).await;
    let bob = setup
        .sutler
        .account("bob", "developer", &["analytics"])
        .await;
    let (read, write) = (
        "SELECT session_user, value FROM notes",
        "UPDATE notes SET value = 'changed'",
    );
    for (person, words, query, succeeds, says) in [
        (
            &alice,
            "orders -n shop",
            read,
            true,
            ["u_alice_shop_orders_", "|hello"],
        ),
        (
            &alice,
            "orders -n shop",
            write,
            false,
            ["may read until", "permission denied"],
        ),
        (
            &bob,
            "shop/orders -n analytics --write",
            write,
            false,
            ["the share forces", "permission denied"],
        ),
        (
            &alice,
            "orders -n shop --write",
            write,
            true,
            ["may read and write", "connect-alice-"],
        ),
        (
            &bob,
            "shop/orders -n analytics",
            read,
            true,
            ["u_bob_shop_orders_", "|changed"],
        ),
    ] {
        let (succeeded, printed) = session(person, words, query).await;
        assert_eq!(succeeded, succeeds, "{printed}");
        assert_says(&printed, &says);
        assert_eq!(setup.server.inventory().await.logins.len(), 1);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn after_a_sigkill_the_login_and_its_open_session_end_on_time() {
    let (setup, alice) = with_orders().await;
    let mut connected = Process::spawn(&mut connect(
        &alice,
        "orders -n shop --ttl 10m",
        "SELECT pg_sleep(120)",
    ));
    let sessions = async || {
        let query = "SELECT pid FROM pg_stat_activity WHERE usename LIKE 'u\\_alice%' AND query LIKE '%pg_sleep%'";
        setup.server.sql("postgres", query).await.len()
    };
    eventually("psql is in", async || (sessions().await == 1).then_some(())).await;
    connected.kill();

    let bindings = alice
        .get(&path::collection("servicebindings"))
        .await
        .items();
    let personal = path::binding(bindings[1]["metadata"]["name"].as_str().unwrap());
    let expiry_of = |binding: &Value| text(&binding["spec"]["expiresAt"]).to_owned();
    assert!((in_seconds(300)..in_seconds(602)).contains(&expiry_of(&bindings[1])));
    assert_eq!(sessions().await, 1);

    // Brought forward only now, since on a busy machine a short one could pass before psql is in.
    let expiry: jiff::Timestamp = expiry_of(&alice.expire_soon(&personal).await)
        .parse()
        .unwrap();
    eventually("the session ends", async || {
        (sessions().await == 0).then_some(())
    })
    .await;
    assert!(jiff::Timestamp::now() >= expiry, "it ended early");
    alice.gone(&personal).await;
    setup.assert_server_agrees("after the expiry").await;
}
