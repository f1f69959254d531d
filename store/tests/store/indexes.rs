//! Declared indexes: built when new or changed, removed when gone, and resumed after a failure.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use sutler_store::{Error, Index, Store, Term};

use crate::support::*;

on_every_backend!(
    an_index_is_built_when_new_or_changed_and_removed_when_gone,
    a_build_that_stops_midway_is_resumed_or_redone_for_other_definitions,
    replicas_that_start_together_share_one_build,
);

/// Several batches.
const OWNERS: usize = 2500;

async fn fill(store: &Store) {
    let transaction = store.begin().await.unwrap();
    for n in 0..OWNERS {
        transaction.put(format!("a/{n:04}"), bytes("red"));
    }
    transaction.put("b/0", bytes("red"));
    transaction.commit().await.unwrap();
}

/// Files each owner under its value and the version.
fn index(name: &'static str, version: u32, prefix: &str) -> Index {
    Index::new(name, version, prefix, move |entry| {
        let own = Term::new(name, &[&text(entry), &version.to_string()]);
        Ok(vec![own, Term::new("another", &[])])
    })
}

/// Version 1 of `colour`, which counts the owners that it is shown and fails after `most`.
fn failing_after(most: usize) -> (Index, Arc<AtomicUsize>) {
    let shown = Arc::new(AtomicUsize::new(0));
    let count = shown.clone();
    let index = Index::new("colour", 1, "a/", move |entry| {
        match count.fetch_add(1, Ordering::Relaxed) < most {
            true => Ok(vec![Term::new("colour", &[&text(entry), "1"])]),
            false => Err("unreadable".into()),
        }
    });
    (index, shown)
}

/// Every term in the store, with the number of its owners.
async fn terms(store: &Store) -> String {
    let entries = list(&store.snapshot().await.unwrap(), "i/", 1000).await;
    let terms = Vec::from_iter(entries.keys().map(|key| key.split('|').next().unwrap()));
    let counted = terms.chunk_by(|a, b| a == b);
    Vec::from_iter(counted.map(|same| format!("{}{}", same[0], same.len()))).join(" ")
}

async fn an_index_is_built_when_new_or_changed_and_removed_when_gone(setup: Setup) {
    let store = setup.open().await;
    fill(&store).await;
    put(&store, "i/colour/stale/|a/gone", "").await;
    put(&store, "i/never-declared/|a/0000", "").await;
    let (colour, other) = (index("colour", 1, "a/"), index("colour-b", 1, "b/"));
    let rounds = [
        (vec![colour.clone()], "i/colour/red/1/2500"),
        (
            vec![colour, other.clone()],
            "i/colour-b/red/1/1 i/colour/red/1/2500",
        ),
        (
            vec![index("colour", 2, "a/"), other],
            "i/colour-b/red/1/1 i/colour/red/2/2500",
        ),
        (
            vec![index("colour", 2, "a/"), index("colour", 2, "b/")],
            "i/colour/red/2/2501",
        ),
        (vec![], ""),
    ];
    for (indexes, expected) in rounds {
        store.build_indexes(&indexes).await.unwrap();
        assert_eq!(terms(&store).await, expected);
        let built = head(&store).await;
        store.build_indexes(&indexes).await.unwrap();
        assert_eq!(
            head(&store).await,
            built,
            "an ordinary start writes nothing"
        );
    }
}

async fn a_build_that_stops_midway_is_resumed_or_redone_for_other_definitions(setup: Setup) {
    let store = setup.open().await;
    fill(&store).await;
    let refusal = store.build_indexes(&[failing_after(1500).0]).await;
    assert!(refusal.unwrap_err().to_string().contains("a/1500"));
    let (whole, shown) = failing_after(usize::MAX);
    store
        .build_indexes(std::slice::from_ref(&whole))
        .await
        .unwrap();
    assert_eq!(terms(&store).await, "i/colour/red/1/2500");
    assert!(shown.swap(0, Ordering::Relaxed) < OWNERS, "it was resumed");
    let other = index("other", 1, "b/");
    store
        .build_indexes(&[whole.clone(), other.clone()])
        .await
        .unwrap();
    assert_eq!(
        shown.load(Ordering::Relaxed),
        0,
        "only the new one is built"
    );

    store.build_indexes(&[]).await.unwrap();
    store
        .build_indexes(&[failing_after(1500).0])
        .await
        .unwrap_err();
    store.build_indexes(&[whole, other]).await.unwrap();
    assert_eq!(terms(&store).await, "i/colour/red/1/2500 i/other/red/1/1");
}

async fn replicas_that_start_together_share_one_build(setup: Setup) {
    let stores = setup.open_two().await;
    fill(&stores[0]).await;
    let start = async |store: &Store| {
        store
            .build_indexes(&[index("colour", 1, "a/")])
            .await
            .unwrap();
        assert_eq!(terms(store).await, "i/colour/red/1/2500");
    };
    tokio::join!(start(&stores[0]), start(&stores[1]));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn a_replica_with_other_indexes_commits_nothing_more_and_gives_up_the_lease() {
    for is_cut_off in [false, true] {
        let setup = Setup::postgres().await;
        let (proxy, old) = crate::proxy::Proxy::with_replica(&setup).await;
        old.build_indexes(&[index("colour", 1, "a/")])
            .await
            .unwrap();
        let lease = soon(old.lead()).await.unwrap();
        let begun = old.begin().await.unwrap();
        begun.put("a/unindexed", bytes("red"));
        if is_cut_off {
            proxy.set(crate::proxy::Mode::Down);
        }
        let new = setup.open().await;
        new.build_indexes(&[index("colour", 2, "a/")])
            .await
            .unwrap();
        if is_cut_off {
            // The change leaves the log before the old replica can read it.
            churn(&new).await;
            proxy.set(crate::proxy::Mode::Open);
        }
        assert!(matches!(begun.commit().await, Err(Error::Unavailable(_))));
        until(async || (old.health()).is_err_and(|it| it.to_string().contains("indexes"))).await;
        soon(lease.lost()).await;
        soon(new.lead()).await.unwrap();
        assert_eq!(get(&new, "a/unindexed").await, None);
    }
}
