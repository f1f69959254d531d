//! What replicas must agree on when they start: the tables, the key and the admin token.

use futures_util::future::join_all;
use serde_json::json;
use tempfile::TempDir;
use url::Url;

use super::{beside, database_of};
use crate::support::{ADMIN_TOKEN, Api, Database, Process, Server, path};

const LISTENING: &str = "Sutler is listening on ";

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn replicas_that_first_start_together_agree_on_the_tables_a_new_key_and_a_new_admin_token() {
    let (database, files) = (Database::empty(), TempDir::new().unwrap());
    let mut replicas = ["a", "b", "c"].map(|name| {
        let settings = Server::builder()
            .without("SUTLER_ADMIN_TOKEN")
            .flag("--store", database.url())
            .flag("--key-file", files.path().join("shared.key").display())
            .flag("--data-dir", files.path().join(name).display());
        Process::spawn(&mut settings.command())
    });
    let urls = join_all(replicas.iter_mut().map(|it| it.line_after(LISTENING))).await;

    let saved =
        |name: &str| std::fs::read_to_string(files.path().join(name).join("admin.token")).ok();
    let tokens: Vec<_> = ["a", "b", "c"].into_iter().filter_map(saved).collect();
    assert_eq!(tokens.len(), 1, "one replica keeps the token");
    let printed: String = replicas.iter().map(Process::stdout).collect();
    assert_eq!(printed.matches("Admin token").count(), 1, "{printed}");
    let clients: Vec<_> = (urls.into_iter())
        .map(|url| Api::new(&url.expect("each replica starts")).with_token(tokens[0].trim()))
        .collect();
    let secret = path::secret("sealed");
    clients[0]
        .put(&secret, json!({"values": {"a": 1}}))
        .await
        .expect(201);
    for client in &clients {
        assert_eq!(client.get(&secret).await.expect(200)["values"]["a"], 1);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn a_shared_admin_token_outlives_restarts_and_once_replaced_does_not_come_back() {
    let mut first = Server::builder()
        .without("SUTLER_ADMIN_TOKEN")
        .start()
        .await;
    let made = first.token().to_owned();
    first.restart().await;
    first.with_token(&made).get("whoami").await.expect(200);

    let replaced = beside(&first)
        .env("SUTLER_ADMIN_TOKEN", ADMIN_TOKEN)
        .start()
        .await;
    replaced.get("whoami").await.expect(200);
    replaced
        .with_token(&made)
        .get("whoami")
        .await
        .refused(401, &[]);
    let later = beside(&first).start().await;
    later
        .with_token(&made)
        .get("whoami")
        .await
        .refused(401, &[]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn a_replica_with_another_key_or_password_refuses_to_start_and_leaves_no_key() {
    let (first, stranger) = tokio::join!(Server::start(), Server::builder().on_sled().start());
    let data_dir = first.scratch_dir().join("second");
    let settings = beside(&first).flag("--data-dir", data_dir.display());
    let mut wrong_password = Url::parse(database_of(&first)).unwrap();
    wrong_password.set_password(Some("mistyped")).unwrap();
    let other_key = stranger.data_dir().join("secret.key");
    for (why, settings, words) in [
        (
            "another server's key",
            settings.clone().flag("--key-file", other_key.display()),
            "sealed with another key",
        ),
        (
            "no key, so that it makes one",
            settings.clone().without("--key-file"),
            "sealed with another key",
        ),
        (
            "a wrong password",
            settings.flag("--store", wrong_password),
            "password authentication failed",
        ),
    ] {
        let mut refused = Process::spawn(&mut settings.command());
        assert!(!refused.exit().await.success(), "{why}");
        let said = refused.stderr();
        assert!(said.contains(words), "{why}: {said}");
        assert!(
            !said.contains("waiting") && !said.contains("mistyped"),
            "{why}: {said}"
        );
        assert!(
            other_key.exists() && !data_dir.join("secret.key").exists(),
            "{why}"
        );
    }
}
