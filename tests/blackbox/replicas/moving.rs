//! Moving between sled and PostgreSQL, by backup and restore.

use std::{path::Path, process::Command};

use serde_json::Value;

use super::small;
use crate::support::{Database, Kind, Process, Server, path, sutler};

async fn succeed(command: &mut Command) {
    assert!(Process::spawn(command).exit().await.success());
}

/// Backs `from` up, stops it, and starts a server on a restored copy. `store` is a URL, or `sled`.
async fn moved(from: &mut Server, store: &str, key_file: &Path) -> Server {
    let (file, data_dir) = (
        from.scratch_dir().join("backup"),
        from.scratch_dir().join("moved"),
    );
    let client = [
        ("SUTLER_SERVER", from.url()),
        ("SUTLER_TOKEN", from.token()),
    ];
    succeed(sutler().arg("backup").arg(&file).envs(client)).await;
    assert!(from.terminate().await.success());
    let mut restore = sutler();
    restore.arg("restore").arg(&file).args(["--store", store]);
    restore
        .arg("--data-dir")
        .arg(&data_dir)
        .arg("--key-file")
        .arg(key_file);
    succeed(&mut restore).await;
    Server::builder()
        .flag("--store", store)
        .flag("--data-dir", data_dir.display())
        .flag("--key-file", key_file.display())
        .start()
        .await
}

async fn contents(server: &Server) -> Vec<Value> {
    let mut objects = vec![server.get(&path::credentials("app")).await.expect(200)];
    for plural in [
        "serviceplans",
        "serviceinstances",
        "servicebindings",
        "secrets",
    ] {
        objects.extend(server.get(plural).await.items());
    }
    objects
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn a_store_moves_from_sled_to_postgresql_and_back_with_its_secrets_and_tokens() {
    let database = Database::empty();
    let (mut on_sled, broker) = Server::builder().on_sled().start_with_broker().await;
    let key_file = on_sled.data_dir().join("secret.key");
    on_sled.provision("old", small()).await;
    on_sled.bind("app", "old").await;
    let developer = on_sled.account("dev", "developer", &["shop"]).await;

    let before = contents(&on_sled).await;
    let mut on_postgres = moved(&mut on_sled, database.url(), &key_file).await;
    assert_eq!(contents(&on_postgres).await, before);
    on_postgres
        .with_token(developer.token())
        .provision("new", small())
        .await;

    let before = contents(&on_postgres).await;
    let back = moved(&mut on_postgres, "sled", &key_file).await;
    assert_eq!(contents(&back).await, before);
    for object in [
        path::binding("app"),
        path::instance("old"),
        path::instance("new"),
    ] {
        back.with_token(developer.token()).remove(&object).await;
    }
    assert!(broker.is_empty());
    assert_eq!(
        broker.count(Kind::Provision),
        2,
        "a move makes nothing again"
    );
}
