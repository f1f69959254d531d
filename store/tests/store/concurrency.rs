//! Seeded transfers between accounts, with readers and a watcher looking on.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::try_join_all;
use sutler_store::{Entry, Error, Result, Store};

use crate::support::*;

on_every_backend!(concurrent_transfers_lose_no_update_and_are_seen_whole_and_in_order);

const ACCOUNTS: usize = 12;
const WRITERS: u64 = 6;
const TRANSFERS: u64 = 40;

async fn concurrent_transfers_lose_no_update_and_are_seen_whole_and_in_order(mut setup: Setup) {
    // Room for a watcher that a loaded machine keeps waiting.
    setup.options.history_bytes = 4 * HISTORY_BYTES;
    let stores = setup.open_two().await;
    let start = head(&stores[0]).await;
    let mut watch = stores[1].watch("", start).await.unwrap();
    let writers =
        (0..WRITERS).map(|seed| tokio::spawn(client(stores[seed as usize % 2].clone(), seed)));
    let mut expected = [0; ACCOUNTS];
    for (from, to) in try_join_all(writers).await.unwrap().concat() {
        expected[from] -= 1;
        expected[to] += 1;
    }
    for (account, balance) in expected.into_iter().enumerate() {
        let stored = get(&stores[0], &key(account)).await;
        assert_eq!(
            stored.map_or(0, |value| value.parse().unwrap()),
            balance,
            "account {account}"
        );
    }

    let mut replayed = BTreeMap::<Arc<str>, Option<Entry>>::new();
    let mut revision = start;
    while revision < start + 2 * WRITERS * TRANSFERS {
        for change in soon(watch.next()).await.unwrap() {
            revision += 1;
            assert_eq!(change.revision, revision, "no gap and no repeat");
            assert_eq!(
                replayed
                    .insert(change.key.clone(), change.entry())
                    .flatten(),
                change.previous
            );
        }
    }
    assert_eq!(head(&stores[1]).await, revision);
}

/// Half of the accounts are read from memory, and half from the backend.
fn key(account: usize) -> String {
    format!("{}/{account}", ["plain", "resident"][account % 2])
}

async fn client(store: Store, seed: u64) -> Vec<(usize, usize)> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut done = Vec::new();
    while done.len() < TRANSFERS as usize {
        let from = random.usize(..ACCOUNTS);
        let to = (from + random.usize(1..ACCOUNTS)) % ACCOUNTS;
        match transfer(&store, from, to).await {
            Ok(()) => done.push((from, to)),
            Err(error) => assert!(matches!(error, Error::Conflict { .. }), "{error}"),
        }
        let balances = list(&store.snapshot().await.unwrap(), "", random.usize(3..9)).await;
        assert_eq!(
            balances
                .values()
                .map(|value| value.parse::<i64>().unwrap())
                .sum::<i64>(),
            0,
            "{balances:?}"
        );
    }
    done
}

/// An empty account is deleted, so that keys also come and go.
async fn transfer(store: &Store, from: usize, to: usize) -> Result<()> {
    let transaction = store.begin().await?;
    for (key, amount) in [(key(from), -1), (key(to), 1)] {
        let balance: i64 = transaction
            .get(&key)
            .await?
            .map_or(0, |entry| text(&entry).parse().unwrap());
        match balance + amount {
            0 => transaction.delete(key),
            balance => transaction.put(key, bytes(&balance.to_string())),
        }
        tokio::task::yield_now().await;
    }
    transaction.commit().await.map(drop)
}
