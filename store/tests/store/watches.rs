//! A watch gives every change under its prefix once, in order, or says that it cannot.

use sutler_store::{Change, Entry, Error};

use crate::support::*;

on_every_backend!(
    a_watch_replays_then_follows_with_previous_values,
    each_watch_gets_exactly_the_keys_under_its_prefix,
    a_watch_cannot_start_outside_the_history,
    a_quiet_watch_outlasts_churn_elsewhere,
    a_watch_that_falls_behind_is_cut_off,
    closing_ends_watches_and_writes,
);

async fn a_watch_replays_then_follows_with_previous_values(setup: Setup) {
    let [store, watcher] = setup.open_two().await;
    let first = put(&store, "a", "1").await;
    let second = put(&store, "a", "2").await;
    let mut watch = watcher.watch("a", first).await.unwrap();
    let previous = |value, revision| {
        Some(Entry {
            key: "a".into(),
            value: bytes(value),
            revision,
        })
    };
    let update = Change {
        key: "a".into(),
        revision: second,
        value: Some(bytes("2")),
        previous: previous("1", first),
        is_echo: false,
    };
    assert_eq!(soon(watch.next()).await.unwrap(), [update.into()]);
    delete(&store, "a").await;
    let removal = Change {
        key: "a".into(),
        revision: second + 1,
        value: None,
        previous: previous("2", second),
        is_echo: false,
    };
    assert_eq!(soon(watch.next()).await.unwrap(), [removal.into()]);
}

async fn each_watch_gets_exactly_the_keys_under_its_prefix(setup: Setup) {
    let store = setup.open().await;
    let names = ["", "a", "a/", "a/b", "a/b/c", "a/bb", "a/c", "b", "è", "é"];
    let start = head(&store).await;
    let mut watches = Vec::new();
    for prefix in names {
        watches.push((prefix, store.watch(prefix, start).await.unwrap()));
    }
    let mut written = Vec::new();
    for key in names.into_iter().chain(["a/ba", "a/d", "c", "ê"]) {
        written.push((key, put(&store, key, "").await));
    }
    store.close().await;
    for (prefix, mut watch) in watches {
        let expected = written
            .iter()
            .filter(|(key, _)| key.starts_with(prefix))
            .map(|(_, revision)| *revision);
        let seen = watch.next().await.unwrap();
        assert!(
            seen.iter().map(|change| change.revision).eq(expected),
            "{prefix}: {seen:?}"
        );
    }
}

async fn a_watch_cannot_start_outside_the_history(setup: Setup) {
    let store = setup.open().await;
    let old = put(&store, "a", "").await;
    churn(&store).await;
    assert_eq!(store.watch("a", old).await.err(), Some(Error::TooOld));
    assert_eq!(
        store.watch("a", head(&store).await + 1).await.err(),
        Some(Error::TooNew)
    );
    assert_eq!(store.watch("a", u64::MAX).await.err(), Some(Error::TooNew));
}

async fn a_quiet_watch_outlasts_churn_elsewhere(setup: Setup) {
    let store = setup.open().await;
    let mut watch = store.watch("quiet/", head(&store).await).await.unwrap();
    let before = put(&store, "quiet/a", "").await;
    churn(&store).await;
    let after = put(&store, "quiet/b", "").await;
    assert_eq!(revisions_until(&mut watch, after).await, [before, after]);
}

async fn a_watch_that_falls_behind_is_cut_off(setup: Setup) {
    let store = setup.open().await;
    let start = head(&store).await;
    let mut stalled = store.watch("churn/", start).await.unwrap();
    let mut reading = store.watch("churn/", start).await.unwrap();
    for _ in 0..3 {
        churn(&store).await;
        assert_eq!(
            revisions_until(&mut reading, head(&store).await)
                .await
                .len(),
            8
        );
    }
    assert_eq!(stalled.next().await, Err(Error::TooOld));
}

async fn closing_ends_watches_and_writes(setup: Setup) {
    let store = setup.open().await;
    let mut watch = store.watch("", head(&store).await).await.unwrap();
    let late = store.begin().await.unwrap();
    late.put("a", bytes("1"));
    store.close().await;
    assert!(matches!(
        soon(watch.next()).await,
        Err(Error::Unavailable(_))
    ));
    assert!(matches!(late.commit().await, Err(Error::Unavailable(_))));
    assert!(store.health().is_err());
}
