//! A snapshot reads one revision, whatever is written later.

use std::collections::BTreeMap;

use sutler_store::{Error, Term};

use crate::support::*;

on_every_backend!(
    snapshots_match_a_model_through_random_writes,
    an_earlier_revision_is_read_until_the_history_has_moved_past_it,
    a_scan_keeps_to_its_prefix_and_starts_after_the_given_key,
    large_values_come_back_whole_in_pages_bounded_by_bytes,
    a_snapshot_that_holds_back_too_much_expires,
    index_parts_may_be_any_text,
    a_lookup_names_each_owner_once,
);

async fn snapshots_match_a_model_through_random_writes(setup: Setup) {
    let [writer, reader] = setup.open_two().await;
    let mut random = fastrand::Rng::with_seed(1);
    let keys: Vec<_> = (0..12)
        .flat_map(|n| [format!("plain/{n}"), format!("resident/{n}")])
        .collect();
    let mut model = BTreeMap::new();
    let mut snapshots = Vec::new();
    for round in 0..120 {
        let transaction = writer.begin().await.unwrap();
        for _ in 0..3 {
            let key = random.choice(&keys).unwrap().clone();
            if random.u8(..3) == 0 {
                transaction.delete(&*key);
                model.remove(&key);
            } else {
                let value =
                    format!("{round:>4}").repeat(random.choice([0, 1, 100, 1024, 1025]).unwrap());
                transaction.put(&*key, bytes(&value));
                model.insert(key, value);
            }
        }
        transaction.commit().await.unwrap();
        snapshots.push((reader.snapshot().await.unwrap(), model.clone()));

        let (snapshot, expected) = random.choice(&snapshots).unwrap();
        for key in keys.iter().filter(|_| random.u8(..4) == 0) {
            let found = snapshot.get(key).await.unwrap();
            assert_eq!(
                found.as_ref().map(text).as_ref(),
                expected.get(key),
                "{key} in round {round}"
            );
        }
        let mut found = list(snapshot, "plain/", random.usize(1..8)).await;
        found.extend(list(snapshot, "resident/", random.usize(1..8)).await);
        assert!(found == *expected, "round {round}");
    }
    let oldest = snapshots[0].0.revision();
    assert!(
        matches!(reader.watch("", oldest).await, Err(Error::TooOld)),
        "the snapshots outlived the history"
    );
}

async fn a_scan_keeps_to_its_prefix_and_starts_after_the_given_key(setup: Setup) {
    let store = setup.open().await;
    for key in ["a", "a/", "a/\0", "a/b", "a/é", "a0"] {
        put(&store, key, "").await;
    }
    let snapshot = store.snapshot().await.unwrap();
    let cases: [(_, &[&str], _); 5] = [
        (
            None,
            &["a/", "a/\0", "a/b", "a/é"],
            "the prefix itself is a key under it",
        ),
        (
            Some("a/"),
            &["a/\0", "a/b", "a/é"],
            "the very next key is not skipped",
        ),
        (
            Some("a/c"),
            &["a/é"],
            "the key to start after need not exist",
        ),
        (
            Some("A"),
            &["a/", "a/\0", "a/b", "a/é"],
            "a start before the prefix does not widen it",
        ),
        (Some("z"), &[], "nothing follows a start past the prefix"),
    ];
    for (after, expected, reason) in cases {
        let page = snapshot.scan("a/", after, usize::MAX).await.unwrap();
        assert_eq!(
            page.iter().map(|entry| &*entry.key).collect::<Vec<_>>(),
            expected,
            "{reason}"
        );
    }
}

async fn large_values_come_back_whole_in_pages_bounded_by_bytes(setup: Setup) {
    let store = setup.open().await;
    let values: BTreeMap<_, _> = (0..4)
        .map(|n| (format!("big/{n}"), format!("{n}abcdef").repeat(90_000)))
        .collect();
    for (key, value) in &values {
        put(&store, key, value).await;
    }
    let transaction = store.begin().await.unwrap();
    assert_eq!(
        transaction
            .snapshot()
            .scan("big/", None, 100)
            .await
            .unwrap()
            .len(),
        2
    );
    assert!(list(transaction.snapshot(), "big/", 100).await == values);
    assert_eq!(
        transaction.scan("big/", 100).await.unwrap().len(),
        4,
        "a transaction's scan is complete"
    );
}

async fn a_snapshot_that_holds_back_too_much_expires(mut setup: Setup) {
    setup.options.snapshot_bytes = 1000;
    let store = setup.open().await;
    put(&store, "a", &"x".repeat(2000)).await;
    let greedy = store.snapshot().await.unwrap();
    put(&store, "a", "new").await;
    let modest = store.snapshot().await.unwrap();
    churn(&store).await;
    assert_eq!(greedy.get("a").await, Err(Error::TooOld));
    assert_eq!(greedy.scan("", None, 1).await, Err(Error::TooOld));
    assert_eq!(
        list(&modest, "", 5).await,
        [("a".into(), "new".into())].into()
    );
}

async fn index_parts_may_be_any_text(setup: Setup) {
    let store = setup.open().await;
    let long = "x".repeat(5000);
    let parts = [
        "",
        "a",
        "ab",
        "a/b",
        "a%2Fb",
        "a|b",
        "a\0",
        &long,
        &long[1..],
    ];
    let transaction = store.begin().await.unwrap();
    for (n, part) in parts.iter().enumerate() {
        transaction.reindex(
            &format!("owner|{n}"),
            &[],
            &[Term::new("test", &[part, "b"])],
        );
    }
    transaction.commit().await.unwrap();
    let snapshot = store.snapshot().await.unwrap();
    for (n, part) in parts.iter().enumerate() {
        assert_eq!(
            snapshot
                .lookup(&Term::new("test", &[part]), 10)
                .await
                .unwrap(),
            [format!("owner|{n}")]
        );
    }
}

async fn a_lookup_names_each_owner_once(setup: Setup) {
    let store = setup.open().await;
    let terms = ["1", "2", "3", "4"].map(|part| Term::new("test", &[part]));
    let all = Term::new("test", &[]);
    let transaction = store.begin().await.unwrap();
    transaction.reindex("a", &[], &terms[..3]);
    transaction.reindex("b", &[], &terms[3..]);
    assert_eq!(transaction.lookup(&all, 2).await.unwrap(), ["a", "b"]);
    transaction.commit().await.unwrap();

    let transaction = store.begin().await.unwrap();
    assert_eq!(
        transaction.snapshot().lookup(&all, 2).await.unwrap(),
        ["a", "b"]
    );
    assert_eq!(transaction.snapshot().lookup(&all, 1).await.unwrap(), ["a"]);
    transaction.reindex("a", &terms[..3], &terms[2..]);
    assert!(transaction.lookup(&terms[0], 9).await.unwrap().is_empty());
    assert_eq!(transaction.lookup(&terms[2], 9).await.unwrap(), ["a"]);
    assert_eq!(transaction.lookup(&terms[3], 9).await.unwrap(), ["a", "b"]);
}

async fn an_earlier_revision_is_read_until_the_history_has_moved_past_it(setup: Setup) {
    let [writer, reader] = setup.open_two().await;
    let write = async |key: &str, value: &str| {
        let transaction = writer.begin().await.unwrap();
        transaction.put(key, bytes(value));
        transaction.commit().await.unwrap();
        writer.head()
    };
    let first = write("plain/a", "old").await;
    write("plain/a", "new").await;
    let last = write("plain/b", "new").await;
    assert!(matches!(
        reader.snapshot_at(last + 1).await,
        Err(Error::TooNew)
    ));

    let (newer, earlier) = (
        reader.snapshot_at(last).await,
        reader.snapshot_at(first).await,
    );
    let ballast = "x".repeat(1 << 20);
    for round in 0.. {
        assert!(round < 100, "the history never moves on");
        write("other", &ballast).await;
        reader.snapshot().await.unwrap();
        if matches!(reader.snapshot_at(last).await, Err(Error::TooOld)) {
            break;
        }
    }
    for (snapshot, expected) in [(earlier, &["old"][..]), (newer, &["new", "new"])] {
        let entries = snapshot.unwrap().scan("plain/", None, 10).await.unwrap();
        let values: Vec<_> = entries.into_iter().map(|entry| entry.value).collect();
        assert_eq!(
            values,
            expected.iter().map(|it| bytes(it)).collect::<Vec<_>>()
        );
    }
}
