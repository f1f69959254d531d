//! A backup is one snapshot, and a restore takes all of it or changes nothing.

use futures_util::TryStreamExt;

use super::*;
use crate::{backup, restore};

async fn backup_bytes(store: &Store, key: &SealingKey) -> Vec<u8> {
    backup(store, key)
        .await
        .unwrap()
        .try_collect::<Vec<_>>()
        .await
        .unwrap()
        .concat()
}

impl Setup {
    async fn restore(&self, bytes: &[u8], key: &SealingKey) -> Result<u64> {
        let file = self.scratch.path().join("backup");
        fs::write(&file, bytes).unwrap();
        Ok(restore(&file, &self.path(), self.url.as_deref(), key)
            .await?
            .keys)
    }
}

/// A backup of a store in which `a` is `1`.
async fn small_backup(key: &SealingKey) -> Vec<u8> {
    let setup = Setup::sled();
    setup.fill(key, &STEPS).await;
    backup_bytes(&setup.open(key).await.unwrap().store, key).await
}

/// Backs up a store far larger than its history, and rewrites it after each part of the stream.
async fn move_under_load(from: Setup, to: Setup) {
    let key = key();
    let source = from.open(&key).await.unwrap().store;
    for n in 0..40 {
        put(&source, &format!("k/{n:02}"), &n.to_string().repeat(30_000)).await;
    }
    let expected = entries(&source).await;
    let (mut stream, mut bytes) = (backup(&source, &key).await.unwrap(), Vec::new());
    let mut round = 0;
    while let Some(part) = stream.try_next().await.unwrap() {
        bytes.extend_from_slice(&part);
        round += 1;
        let transaction = source.begin().await.unwrap();
        transaction.delete(format!("k/{:02}", 40 - round));
        transaction.put(format!("k/{:02}", 30 - round), "changed".into());
        transaction.put(format!("k/new/{round}"), "added".into());
        transaction.commit().await.unwrap();
    }
    assert!(round > 3, "the entries came in several parts");

    assert_eq!(to.restore(&bytes, &key).await.unwrap(), 40);
    assert_refused(to.restore(&bytes, &key).await, "already used");
    assert_refused(to.open(&self::key()).await, "sealed with another key");
    let target = to.open(&key).await.unwrap().store;
    assert!(entries(&target).await == expected);
    let last_seen = source.snapshot().await.unwrap().revision();
    assert!(target.snapshot().await.unwrap().revision() > last_seen);
    assert_refused(target.watch("", last_seen).await, "older than the history");
    put(&target, "k/00", "writable").await;
}

#[tokio::test]
async fn a_backup_taken_under_load_restores_as_of_its_start() {
    move_under_load(Setup::sled(), Setup::sled()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn a_backup_moves_from_sled_to_postgres_and_back() {
    move_under_load(Setup::sled(), Setup::postgres().await).await;
    move_under_load(Setup::postgres().await, Setup::sled()).await;
}

#[tokio::test]
async fn any_cut_or_changed_byte_is_refused_with_nothing_made() {
    let (setup, key) = (Setup::sled(), key());
    let good = small_backup(&key).await;
    for position in 0..good.len() {
        let mut changed = good.clone();
        changed[position] ^= 0x41;
        assert_refused(setup.restore(&changed, &key).await, "backup");
        assert_refused(setup.restore(&good[..position], &key).await, "truncated");
    }
    assert_refused(
        setup.restore(&[&good[..], b"\n"].concat(), &key).await,
        "after its checksum",
    );
    assert_refused(
        setup.restore(&good, &self::key()).await,
        "sealed with another key",
    );
    assert!(!setup.path().exists());
}

#[tokio::test]
async fn a_backup_in_a_newer_format_is_refused() {
    let (from, to, key) = (Setup::sled(), Setup::sled(), key());
    let snapshot = from
        .open(&key)
        .await
        .unwrap()
        .store
        .snapshot()
        .await
        .unwrap();
    let parts: Vec<_> = sutler_store::backup::stream(snapshot, 3, &key)
        .try_collect()
        .await
        .unwrap();
    assert_refused(to.restore(&parts.concat(), &key).await, "is in format 3");
}

#[tokio::test]
async fn a_used_directory_is_left_as_it_was() {
    let (setup, key) = (Setup::sled(), key());
    setup.fill(&key, &STEPS).await;
    let before = files(&setup.path());
    assert_refused(
        setup.restore(&small_backup(&key).await, &key).await,
        "already used",
    );
    assert!(files(&setup.path()) == before);
}

#[tokio::test]
async fn a_restore_killed_before_its_last_step_does_not_open_and_can_run_again() {
    let (setup, key) = (Setup::sled(), key());
    let bytes = small_backup(&key).await;
    setup.restore(&bytes, &key).await.unwrap();
    fs::rename(setup.path().join("store-2"), setup.path().join("restoring")).unwrap();
    assert_refused(setup.open(&key).await, "did not finish");
    setup.restore(&bytes, &key).await.unwrap();
    assert_eq!(setup.read(&key, &STEPS).await.unwrap(), "1");
}
