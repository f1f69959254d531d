//! The first start, a refused start, and stopping.

use std::{fs, os::unix::fs::PermissionsExt};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;

use crate::support::{Kind, Process, Script, Server, ServerBuilder, path};

async fn refusal(settings: ServerBuilder) -> String {
    let mut process = Process::spawn(&mut settings.command());
    assert!(!process.exit().await.success());
    process.stderr()
}

#[tokio::test]
async fn the_first_admin_token_is_printed_once_saved_privately_and_can_be_replaced() {
    let mut server = Server::builder()
        .on_sled()
        .without("SUTLER_ADMIN_TOKEN")
        .start()
        .await;
    let (token, file) = (
        server.token().to_owned(),
        server.data_dir().join("admin.token"),
    );
    assert_eq!(server.stdout().matches(&token).count(), 1);
    assert_eq!(
        fs::metadata(&file).unwrap().permissions().mode() & 0o777,
        0o600
    );

    server.restart().await;
    assert!(!server.stdout().contains(&token) && !server.logs().contains(&token));
    let basic = format!("Basic {}", STANDARD.encode(format!("anyone:{token}")));
    server
        .anonymous()
        .get("brokers")
        .header("authorization", &basic)
        .await
        .expect(200);
    assert_eq!(
        server
            .anonymous()
            .get("brokers")
            .await
            .header("www-authenticate"),
        Some("Bearer")
    );

    fs::remove_file(&file).unwrap();
    server.restart().await;
    server.get("brokers").await.expect(200);
    server
        .with_token(&token)
        .get("brokers")
        .await
        .refused(401, &[]);
}

#[tokio::test]
async fn a_second_process_a_newer_format_and_a_bad_flag_are_refused_in_plain_words() {
    let mut server = Server::builder().on_sled().start().await;
    assert!(
        refusal(server.settings())
            .await
            .contains("in use by another process")
    );
    assert!(
        refusal(server.settings().env("SUTLER_BROKER_TIMEOUT", "60"))
            .await
            .contains("30s")
    );
    server.kill();
    fs::write(server.data_dir().join("FORMAT"), "99\n").unwrap();
    assert!(refusal(server.settings()).await.contains("99"));
}

#[tokio::test]
async fn sigterm_ends_watches_and_waits_and_does_not_wait_for_a_hanging_broker() {
    let (mut server, broker) = Server::builder().start_with_broker().await;
    broker.once(Kind::Provision, Script::hang());
    let mut watch = server
        .watch("secrets?fieldSelector=metadata.name%3Dnone")
        .await;
    let create = server.put(
        &path::instance("db"),
        json!({"spec": {"class": "kv", "plan": "small"}}),
    );
    let waiting = tokio::spawn(create.wait().into_future());
    broker.received(Kind::Provision, 1).await;

    assert!(server.terminate().await.success());
    assert_eq!(watch.next_or_end().await, None);
    waiting.await.unwrap().expect(202);
    server.restart().await;
    server.ready(&path::instance("db")).await;
    assert_eq!(broker.instance_ids().len(), 1);
}
