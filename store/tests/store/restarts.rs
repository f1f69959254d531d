//! What sled keeps across a restart, a kill during start-up and a failed sync.

use std::fs;

use sutler_store::Error;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_restart_keeps_the_keys_and_the_revision() {
    let setup = Setup::sled();
    let store = setup.open().await;
    let long = "x".repeat(300_000);
    let first = put(&store, "resident/a", "1").await;
    put(&store, "long", &long).await;
    put(&store, "gone", "").await;
    delete(&store, "gone").await;
    let last = head(&store).await;
    store.close().await;

    let store = setup.open().await;
    assert_eq!(
        head(&store).await,
        last,
        "even the revision of a delete is not used again"
    );
    assert_eq!(get(&store, "resident/a").await.unwrap(), "1");
    assert!(get(&store, "long").await == Some(long));
    assert_eq!(get(&store, "gone").await, None);
    assert_eq!(store.watch("", first).await.err(), Some(Error::TooOld));
    let mut watch = store.watch("", last).await.unwrap();
    put(&store, "new", "").await;
    assert_eq!(revisions_until(&mut watch, last + 1).await, [last + 1]);
}

#[tokio::test]
async fn a_half_written_sled_snapshot_does_not_stop_the_next_start() {
    let setup = Setup::sled();
    let store = setup.open().await;
    put(&store, "a", "1").await;
    store.close().await;
    fs::write(
        setup.folder().join("snap.7FFFFFFFFFFFFFFF.generating"),
        "torn",
    )
    .unwrap();
    assert_eq!(get(&setup.open().await, "a").await.unwrap(), "1");
}

#[tokio::test]
async fn a_first_start_that_was_killed_starts_again() {
    let setup = Setup::sled();
    fs::create_dir_all(setup.folder().join("blobs")).unwrap();
    for (name, contents) in [
        ("unfinished", ""),
        ("conf", "segment_size: 5242"),
        ("db", "torn"),
    ] {
        fs::write(setup.folder().join(name), contents).unwrap();
    }
    let store = setup.open().await;
    put(&store, "a", "1").await;
    store.close().await;
    assert_eq!(get(&setup.open().await, "a").await.unwrap(), "1");
}

#[tokio::test]
async fn after_a_failed_sync_nothing_is_acknowledged_until_the_write_is_undone() {
    let setup = Setup::sled();
    let store = setup.open().await;
    let long = "x".repeat(10_000);
    let kept = put(&store, "a", &long).await;
    let mut watch = store.watch("", kept).await.unwrap();

    // With a file in the place of this folder, sled applies a write but it cannot be synced.
    let blobs = setup.folder().join("blobs");
    fs::remove_dir(&blobs).unwrap();
    fs::write(&blobs, "").unwrap();
    let transaction = store.begin().await.unwrap();
    transaction.delete("a");
    transaction.put("b", bytes("doubtful"));
    assert!(matches!(
        transaction.commit().await,
        Err(Error::OutcomeUnknown(_))
    ));
    assert!(store.health().is_err());
    assert!(matches!(
        try_put(&store, "c", "").await,
        Err(Error::Unavailable(_))
    ));
    assert_eq!(get(&store, "b").await, None);

    fs::remove_file(&blobs).unwrap();
    until(async || store.health().is_ok()).await;
    let next = put(&store, "c", "").await;
    assert_eq!(revisions_until(&mut watch, next).await, [kept + 1]);
    store.close().await;
    let stored = list(&setup.open().await.snapshot().await.unwrap(), "", 10).await;
    assert!(stored == [("a".into(), long), ("c".into(), String::new())].into());
}

/// Chunking keeps sled from making blobs, so this plants one. `/dev/null` opens and cannot be synced.
#[tokio::test]
async fn a_write_is_acknowledged_only_once_every_new_blob_is_synced() {
    let setup = Setup::sled();
    let store = setup.open().await;
    let blob = |name: &str| setup.folder().join("blobs").join(name);
    fs::write(blob("1"), "a node").unwrap();
    put(&store, "a", "1").await;

    std::os::unix::fs::symlink("/dev/null", blob("2")).unwrap();
    assert!(matches!(
        try_put(&store, "a", "2").await,
        Err(Error::OutcomeUnknown(_))
    ));
}
