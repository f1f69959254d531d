//! Whatever a transaction read is a precondition of its commit, and nothing else is.

use std::sync::{Arc, Mutex};

use futures_util::{FutureExt, future::join_all};
use sutler_store::{Error, Term};

use crate::support::*;

on_every_backend!(
    a_commit_gives_its_keys_consecutive_revisions,
    reads_see_the_transactions_own_writes,
    only_a_change_to_what_was_read_is_a_conflict,
    transactions_in_one_group_conflict_with_each_other,
    a_transaction_older_than_the_history_is_validated_like_any_other,
    a_transaction_that_has_expired_must_run_again,
    a_commit_goes_ahead_when_its_future_is_dropped,
    a_released_lease_fences_its_commits,
    an_oversized_key_is_refused,
    a_key_that_was_wrongly_presumed_absent_is_a_conflict,
    a_stamp_lasts_until_something_under_its_prefix_changes,
    only_the_marked_write_is_an_echo,
);

async fn a_commit_gives_its_keys_consecutive_revisions(setup: Setup) {
    let store = setup.open().await;
    let transaction = store.begin().await.unwrap();
    let before = transaction.snapshot().revision();
    transaction.put("a", bytes("1"));
    transaction.delete("absent");
    transaction.put("b", bytes("2"));
    let committed = transaction.commit().await.unwrap();
    let revisions = ["a", "absent", "b"].map(|key| committed.revision_of(key));
    assert_eq!(revisions, [Some(before + 1), None, Some(before + 2)]);
    let snapshot = store.snapshot().await.unwrap();
    assert_eq!(
        snapshot.get("a").await.unwrap().unwrap().revision,
        before + 1
    );
    assert_eq!(snapshot.revision(), before + 2);
}

async fn reads_see_the_transactions_own_writes(setup: Setup) {
    let store = setup.open().await;
    for key in ["k/1", "k/2", "k/4", "k/6"] {
        put(&store, key, key).await;
    }
    let transaction = store.begin().await.unwrap();
    transaction.delete("k/1");
    transaction.put("k/2", bytes("changed"));
    transaction.put("k/5", bytes("added"));
    assert_eq!(transaction.get("k/1").await.unwrap(), None);
    assert_eq!(
        text(&transaction.get("k/2").await.unwrap().unwrap()),
        "changed"
    );
    let scanned = transaction.scan("k/", 3).await.unwrap();
    assert_eq!(
        scanned.iter().map(text).collect::<Vec<_>>(),
        ["changed", "k/4", "added"]
    );
    assert_eq!(
        get(&store, "k/2").await.unwrap(),
        "k/2",
        "others see nothing before the commit"
    );
}

async fn only_a_change_to_what_was_read_is_a_conflict(setup: Setup) {
    let [store, other] = setup.open_two().await;
    put(&store, "present", "").await;
    let term = Term::new("test", &["x"]);
    let indexed = format!("{}|owner", term.as_str());
    let cases = [
        ("present", Some("present"), "a key that was read"),
        ("absent", Some("absent"), "a key that was read as absent"),
        (
            "scanned/new",
            Some("scanned/"),
            "a new key under a scanned prefix",
        ),
        (
            &indexed,
            Some(term.as_str()),
            "a new owner under a term that was looked up",
        ),
        ("peeked", None, "a key read through the snapshot"),
        ("written", None, "a key that was only written"),
        ("scanned0", None, "a key just past the prefix"),
    ];
    for (changed, conflict, reason) in cases {
        let transaction = store.begin().await.unwrap();
        transaction.get("present").await.unwrap();
        transaction.get("absent").await.unwrap();
        transaction.scan("scanned/", 10).await.unwrap();
        transaction.lookup(&term, 10).await.unwrap();
        transaction.snapshot().get("peeked").await.unwrap();
        transaction.put("written", bytes(reason));
        put(&other, changed, "").await;
        let expected = conflict.map(|on| Error::Conflict { on: on.into() });
        assert_eq!(transaction.commit().await.err(), expected, "{reason}");
        assert_eq!(
            get(&store, "written").await.as_deref() == Some(reason),
            conflict.is_none(),
            "{reason}"
        );
    }
}

async fn transactions_in_one_group_conflict_with_each_other(mut setup: Setup) {
    let reported = Arc::new(Mutex::new(Vec::new()));
    let report = reported.clone();
    setup.options.on_commit = Some(Arc::new(move |stats| {
        report.lock().unwrap().push(stats.keys)
    }));
    let store = setup.open().await;
    let mut rivals = Vec::new();
    for n in 0..16 {
        let transaction = store.begin().await.unwrap();
        if n % 2 == 0 {
            transaction.get("name").await.unwrap();
            transaction.put("name", bytes("mine"));
        } else {
            transaction.scan("seats/", 1).await.unwrap();
            transaction.put(format!("seats/{n}"), bytes("mine"));
        }
        rivals.push(transaction);
    }
    let outcomes = join_all(rivals.iter().map(|rival| rival.commit())).await;
    assert_eq!(
        outcomes.iter().flatten().count(),
        2,
        "one gets the name and one the seat"
    );
    assert_eq!(reported.lock().unwrap().iter().sum::<usize>(), 2);
}

async fn a_transaction_older_than_the_history_is_validated_like_any_other(setup: Setup) {
    let store = setup.open().await;
    for (changed, conflict) in [
        ("key", Some("key")),
        ("scanned/new", Some("scanned/")),
        ("other", None),
    ] {
        let transaction = store.begin().await.unwrap();
        transaction.get("key").await.unwrap();
        transaction.scan("scanned/", 10).await.unwrap();
        transaction.put("written", bytes(""));
        put(&store, changed, "").await;
        churn(&store).await;
        assert_eq!(
            transaction.commit().await.err(),
            conflict.map(|on| Error::Conflict { on: on.into() })
        );
    }
}

async fn a_transaction_that_has_expired_must_run_again(mut setup: Setup) {
    setup.options.snapshot_bytes = 0;
    let store = setup.open().await;
    let transaction = store.begin().await.unwrap();
    transaction.get("a").await.unwrap();
    transaction.put("a", bytes("stale"));
    put(&store, "a", "fresh").await;
    churn(&store).await;
    assert_eq!(
        transaction.commit().await.err(),
        Some(Error::Conflict { on: "a".into() })
    );
}

async fn a_commit_goes_ahead_when_its_future_is_dropped(setup: Setup) {
    let store = setup.open().await;
    let transaction = store.begin().await.unwrap();
    transaction.put("a", bytes("1"));
    transaction.commit().now_or_never();
    until(async || get(&store, "a").await.is_some()).await;
}

async fn a_released_lease_fences_its_commits(setup: Setup) {
    let store = setup.open().await;
    let lease = soon(store.lead()).await.unwrap();
    let write = async |value| {
        let transaction = store.begin().await.unwrap();
        transaction.fence(&lease);
        transaction.put("a", bytes(value));
        transaction.commit().await.err()
    };
    assert_eq!(write("held").await, None);
    lease.release().await;
    soon(lease.lost()).await;
    assert_eq!(lease.check(), Err(Error::Fenced));
    assert_eq!(write("released").await, Some(Error::Fenced));
    assert_eq!(get(&store, "a").await.unwrap(), "held");
}

async fn an_oversized_key_is_refused(setup: Setup) {
    let store = setup.open().await;
    let mut random = fastrand::Rng::with_seed(1);
    let key: String = (0..2049).map(|_| random.alphanumeric()).collect();
    let refusal = try_put(&store, &key, "").await.unwrap_err();
    assert!(refusal.to_string().contains("2048 bytes"), "{refusal}");
    assert_eq!(get(&store, &key).await, None);
    put(&store, &key[1..], "the longest key fits").await;
}

async fn a_key_that_was_wrongly_presumed_absent_is_a_conflict(setup: Setup) {
    let store = setup.open().await;
    let keys = ["overwritten", "only-read", "with-no-write"];
    for key in keys {
        put(&store, key, "kept").await;
    }
    churn(&store).await;
    for (key, written) in keys.into_iter().zip([Some(keys[0]), Some("other"), None]) {
        let transaction = store.begin().await.unwrap();
        assert_eq!(transaction.get_presuming_absence(key).await.unwrap(), None);
        written.inspect(|written| transaction.put(*written, bytes("new")));
        let outcome = transaction.commit().await;
        assert!(
            matches!(outcome, Err(Error::Conflict { on }) if &*on == key),
            "{key}"
        );
        assert_eq!(get(&store, key).await.unwrap(), "kept");
    }

    let transaction = store.begin().await.unwrap();
    assert_eq!(
        transaction.get_presuming_absence("free").await.unwrap(),
        None
    );
    transaction.put("free", bytes("new"));
    transaction.commit().await.unwrap();
    assert_eq!(get(&store, "free").await.unwrap(), "new");
}

async fn a_stamp_lasts_until_something_under_its_prefix_changes(setup: Setup) {
    let [store, other] = setup.open_two().await;
    let stamp = async || store.begin().await.unwrap().stamp("resident/");
    let (early, late) = (store.begin().await.unwrap(), store.begin().await.unwrap());
    let first = early.stamp("resident/");
    assert!(first.is_some() && early.stamp("plain/").is_none());
    put(&other, "plain/a", "").await;
    assert_eq!(stamp().await, first);

    let changed = put(&other, "resident/a", "").await;
    assert_eq!(stamp().await, Some(changed));
    assert_eq!(late.stamp("resident/"), None, "it reads from before that");
    early.put("plain/b", bytes(""));
    assert!(matches!(early.commit().await, Err(Error::Conflict { .. })));

    let writing = store.begin().await.unwrap();
    writing.delete("resident/a");
    assert_eq!(writing.stamp("resident/"), None, "it sees its own writes");
}

async fn only_the_marked_write_is_an_echo(setup: Setup) {
    let store = setup.open().await;
    let mut watch = store.watch("a", head(&store).await).await.unwrap();
    for marked in ["b", "a"] {
        let transaction = store.begin().await.unwrap();
        transaction.put("a", bytes(marked));
        transaction.put("b", bytes(marked));
        transaction.mark_echo(marked);
        transaction.commit().await.unwrap();
        let changes = soon(watch.next()).await.unwrap();
        assert_eq!(changes[0].is_echo, marked == "a");
    }
}
