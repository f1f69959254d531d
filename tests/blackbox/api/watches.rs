//! Watches.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Server, path};

fn summary(event: &Value) -> String {
    format!(
        "{} {}",
        event["type"].as_str().unwrap(),
        event["object"]["metadata"]["name"].as_str().unwrap()
    )
}

fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap()
}

#[tokio::test]
async fn a_watch_starts_with_what_exists_and_follows_its_selector() {
    let server = Server::start().await;
    let tier = |tier: &str| json!({"metadata": {"labels": {"tier": tier}}});
    server
        .put(&path::secret("a"), tier("gold"))
        .await
        .expect(201);
    server
        .put(&path::secret("b"), tier("tin"))
        .await
        .expect(201);
    let mut watch = server
        .watch("secrets?labelSelector=tier%3Dgold&resourceVersion=0")
        .await;

    server
        .patch(&path::secret("b"), tier("gold"))
        .await
        .expect(200);
    server
        .patch(&path::secret("b"), json!({"values": {"k": 1}}))
        .await
        .expect(200);
    server
        .patch(&path::secret("a"), tier("tin"))
        .await
        .expect(200);
    server.remove(&path::secret("a")).await;
    server.remove(&path::secret("b")).await;
    let events = watch.until(|event| summary(event) == "DELETED b").await;
    assert_eq!(
        events.iter().map(summary).collect::<Vec<_>>(),
        ["ADDED a", "ADDED b", "MODIFIED b", "DELETED a", "DELETED b"]
    );
}

#[tokio::test]
async fn a_watch_gives_concurrent_writes_in_order_and_resumes_from_any_of_them() {
    let server = Server::start().await;
    let mut watch = server.watch("secrets").await;
    let writes = (0..50).map(|n| {
        server
            .put(&path::secret(&format!("s{n}")), json!({}))
            .into_future()
    });
    let mut written: Vec<_> = join_all(writes)
        .await
        .iter()
        .map(|reply| version(&reply.expect(201)))
        .collect();
    written.sort_unstable();

    let is_last = |event: &Value| version(&event["object"]) == written[49];
    let versions = |events: Vec<Value>| {
        events
            .iter()
            .map(|event| version(&event["object"]))
            .collect::<Vec<_>>()
    };
    assert_eq!(versions(watch.until(is_last).await), written);
    let mut resumed = server
        .watch(&format!("secrets?resourceVersion={}", written[19]))
        .await;
    assert_eq!(versions(resumed.until(is_last).await), written[20..]);
}

#[tokio::test]
async fn a_version_that_the_server_cannot_resume_from_is_410() {
    let mut server = Server::builder().on_sled().start().await;
    let first = server.put(&path::secret("a"), json!({})).await.expect(201);
    server.put(&path::secret("b"), json!({})).await.expect(201);
    server.restart().await;
    for from in [version(&first), 1 << 40] {
        server
            .get("secrets?watch=true")
            .query("resourceVersion", from)
            .await
            .refused(410, &["list again"]);
    }
}

#[tokio::test]
async fn a_watcher_that_does_not_read_is_cut_off_without_a_gap() {
    let server = Server::start().await;
    let mut idle = server.watch("accounts").await;
    let ballast = "x".repeat(900_000);
    let writes = 60;
    for n in 0..writes {
        let annotations = json!({"ballast": ballast, "n": n.to_string()});
        assert!(
            server
                .put(
                    "accounts/big",
                    json!({"metadata": {"annotations": annotations}})
                )
                .await
                .status
                < 300
        );
    }
    let mut seen = 0;
    while let Some(event) = idle
        .next_or_end()
        .await
        .filter(|event| event["type"] != "ERROR")
    {
        assert_eq!(
            event["object"]["metadata"]["annotations"]["n"],
            seen.to_string()
        );
        seen += 1;
        assert!(seen < writes, "every change was buffered");
    }
}

#[tokio::test]
async fn a_watch_that_asks_ends_with_a_bookmark_from_which_it_can_resume() {
    let mut server = Server::start().await;
    let start = version(&server.put(&path::secret("a"), json!({})).await.expect(201));
    let from = |version| format!("secrets?resourceVersion={version}&allowWatchBookmarks=true");
    let mut asking = server.watch(&from(start)).await;
    let mut other = server
        .watch(&format!("secrets?resourceVersion={start}"))
        .await;
    server.put(&path::secret("b"), json!({})).await.expect(201);
    for watch in [&mut asking, &mut other] {
        assert_eq!(summary(&watch.next().await), "ADDED b");
    }
    let elsewhere = server.put("accounts/dev", json!({})).await.expect(201);
    server.terminate().await;

    let bookmark = asking.next().await;
    assert_eq!(
        [&bookmark["type"], &bookmark["object"]["kind"]],
        ["BOOKMARK", "Secret"]
    );
    assert!(version(&bookmark["object"]) >= version(&elsewhere));
    assert_eq!(
        (asking.next_or_end().await, other.next_or_end().await),
        (None, None)
    );

    server.restart().await;
    let mut resumed = server.watch(&from(version(&bookmark["object"]))).await;
    server.put(&path::secret("c"), json!({})).await.expect(201);
    assert_eq!(summary(&resumed.next().await), "ADDED c");
}
