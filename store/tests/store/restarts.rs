//! What sled keeps across a restart, a checkpoint, a kill during start-up and a failed sync.

use std::{collections::BTreeMap, fs};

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
    let draft = setup.folder().with_extension("new");
    fs::create_dir_all(draft.join("blobs")).unwrap();
    for (name, contents) in [("conf", "segment_size: 5242"), ("db", "torn")] {
        fs::write(draft.join(name), contents).unwrap();
    }
    let store = setup.open().await;
    put(&store, "a", "1").await;
    store.close().await;
    assert_eq!(get(&setup.open().await, "a").await.unwrap(), "1");
}

#[tokio::test]
async fn a_kill_while_the_folder_is_being_replaced_loses_nothing() {
    let setup = Setup::sled();
    let store = setup.open().await;
    put(&store, "a", "1").await;
    store.close().await;
    fs::rename(setup.folder(), setup.folder().with_extension("new")).unwrap();
    fs::create_dir(setup.folder().with_extension("old")).unwrap();
    assert_eq!(get(&setup.open().await, "a").await.unwrap(), "1");
}

#[tokio::test]
async fn any_writes_read_back_the_same_across_checkpoints_and_restarts() {
    let (setup, mut random) = (Setup::sled(), fastrand::Rng::with_seed(1));
    let (mut store, mut model) = (setup.open().await, BTreeMap::new());
    for round in 0..40 {
        // Some rounds delete nearly everything, so that blocks are joined as well as split.
        let deletions = if round % 8 == 7 { 0.98 } else { 0.2 };
        write_at_random(&store, &mut model, &mut random, 400, deletions).await;
        if random.bool() {
            store.checkpoint().await.unwrap();
        }
        if random.u8(..4) == 0 {
            store.close().await;
            setup.assert_is_sound(&format!("round {round}"));
            store = setup.open().await;
        }
        let snapshot = store.snapshot().await.unwrap();
        assert!(
            list(&snapshot, "", random.usize(1..300)).await == model,
            "round {round}"
        );
        let key = any_key(&mut random);
        assert!(get(&store, &key).await.as_ref() == model.get(&key));
    }
}

#[tokio::test]
async fn sled_uses_its_space_again_under_churn() {
    let (setup, mut random) = (Setup::sled(), fastrand::Rng::with_seed(2));
    let (store, mut model, mut sizes) = (setup.open().await, BTreeMap::new(), Vec::new());
    for _ in 0..40 {
        write_at_random(&store, &mut model, &mut random, 600, 0.3).await;
        store.checkpoint().await.unwrap();
        sizes.push(setup.folder().join("db").metadata().unwrap().len() >> 10);
    }
    let live: usize = model.values().map(String::len).sum();
    // Of about 30 MiB that sled writes. It takes some segments to find that one is free.
    assert!(
        sizes.iter().all(|size| *size <= 14 << 10),
        "{sizes:?} KiB for {live} bytes"
    );
}

/// sled then takes every segment for one to empty, also those that it has just filled.
#[tokio::test]
async fn a_checkpoint_ends_after_a_start_with_many_free_segments() {
    let (setup, mut random) = (Setup::sled(), fastrand::Rng::with_seed(4));
    let store = setup.open().await;
    for key in ["first", "second"] {
        put(&store, key, &noise(&mut random, 6 << 20)).await;
        store.checkpoint().await.unwrap();
    }
    delete(&store, "first").await;
    store.checkpoint().await.unwrap();
    store.close().await;
    let store = setup.open().await;
    put(&store, "third", "3").await;
    soon(store.checkpoint()).await.unwrap();
    assert_eq!(get(&store, "second").await.unwrap().len(), 6 << 20);
}

#[tokio::test]
async fn a_purge_leaves_no_replaced_value_in_any_file() {
    let (setup, mut random) = (Setup::sled(), fastrand::Rng::with_seed(3));
    let store = setup.open().await;
    let [in_sled, in_log, kept] = [(); 3].map(|()| noise(&mut random, 24));
    put(&store, "a", &in_sled).await;
    store.checkpoint().await.unwrap();
    put(&store, "a", &in_log).await;
    put(&store, "a", &kept).await;
    let is_on_disk = |value: &str| {
        let files = files(setup.folder().parent().unwrap());
        (files.values()).any(|bytes| memchr::memmem::find(bytes, value.as_bytes()).is_some())
    };
    assert_eq!(
        [&in_sled, &in_log, &kept].map(|it| is_on_disk(it)),
        [true; 3]
    );

    store.purge_replaced_values().await.unwrap();
    assert_eq!(
        [&in_sled, &in_log, &kept].map(|it| is_on_disk(it)),
        [false, false, true]
    );
    put(&store, "b", "2").await;
    store.close().await;
    let stored = list(&setup.open().await.snapshot().await.unwrap(), "", 10).await;
    assert_eq!(
        stored,
        [("a".into(), kept), ("b".into(), "2".into())].into()
    );
}

/// Small blocks keep sled from making blobs, so this plants one. `/dev/null` opens and cannot be synced.
#[tokio::test]
async fn a_checkpoint_that_cannot_sync_a_blob_keeps_the_log_and_is_done_again() {
    let setup = Setup::sled();
    let store = setup.open().await;
    put(&store, "a", "1").await;
    let blob = setup.folder().join("blobs/2");
    std::os::unix::fs::symlink("/dev/null", &blob).unwrap();
    assert!(matches!(
        store.checkpoint().await,
        Err(Error::Unavailable(_))
    ));
    assert_eq!(get(&store, "a").await.unwrap(), "1");

    fs::remove_file(blob).unwrap();
    put(&store, "b", "2").await;
    store.close().await;
    assert_eq!(
        list(&setup.open().await.snapshot().await.unwrap(), "", 10)
            .await
            .len(),
        2
    );
}
