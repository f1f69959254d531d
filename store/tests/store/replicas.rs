//! Several replicas on one PostgreSQL, with the network failing between them.

use std::time::Duration;

use sutler_store::{Error, Lease, Result, Store};

use crate::{
    proxy::{Mode, Proxy},
    support::*,
};

async fn fenced_put(store: &Store, lease: &Lease) -> Result<()> {
    let transaction = store.begin().await?;
    transaction.fence(lease);
    transaction.put("fenced", bytes(""));
    transaction.commit().await.map(drop)
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn the_next_read_on_another_replica_sees_an_acknowledged_write() {
    let stores = Setup::postgres().await.open_two().await;
    for round in 0..100 {
        let (key, value) = (["a", "resident/a"][round / 2 % 2], round.to_string());
        put(&stores[round % 2], key, &value).await;
        assert_eq!(get(&stores[1 - round % 2], key).await, Some(value));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn a_watch_resumes_on_a_replica_that_started_later() {
    let setup = Setup::postgres().await;
    let first = setup.open().await;
    churn(&first).await;
    let seen = put(&first, "resident/a", "1").await;
    put(&first, "resident/a", "2").await;
    first.close().await;
    let second = setup.open().await;
    let mut watch = second.watch("", seen).await.unwrap();
    assert_eq!(get(&second, "resident/a").await.unwrap(), "2");
    let last = put(&second, "b", "").await;
    assert_eq!(
        revisions_until(&mut watch, last).await,
        [seen + 1, seen + 2]
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn a_replica_left_behind_by_the_pruned_log_starts_afresh() {
    let setup = Setup::postgres().await;
    let (proxy, behind) = Proxy::with_replica(&setup).await;
    let ahead = setup.open().await;
    let keys = ["a", "resident/a"];
    for key in keys {
        put(&behind, key, "old").await;
    }
    let stale = behind.snapshot().await.unwrap();
    let mut watch = behind.watch("", stale.revision()).await.unwrap();
    proxy.set(Mode::Down);
    until(async || behind.health().is_err()).await;
    for key in keys {
        put(&ahead, key, "new").await;
    }
    churn(&ahead).await;
    proxy.set(Mode::Open);
    assert_eq!(soon(watch.next()).await, Err(Error::TooOld));
    assert_eq!(stale.get("a").await, Err(Error::TooOld));
    for key in keys {
        assert_eq!(get(&behind, key).await.unwrap(), "new");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn losing_the_database_is_reported_and_then_recovers_with_no_gap() {
    let setup = Setup::postgres().await;
    let (proxy, store) = Proxy::with_replica(&setup).await;
    let mut watch = store.watch("", put(&store, "a", "1").await).await.unwrap();
    let begun = store.begin().await.unwrap();
    begun.put("refused", bytes(""));
    proxy.set(Mode::Down);
    until(async || store.health().is_err()).await;
    assert!(matches!(store.snapshot().await, Err(Error::Unavailable(_))));
    assert!(matches!(begun.commit().await, Err(Error::Unavailable(_))));
    let missed = put(&setup.open().await, "b", "").await;
    proxy.set(Mode::Open);
    until(async || store.health().is_ok()).await;
    let last = put(&store, "c", "").await;
    assert_eq!(revisions_until(&mut watch, last).await, [missed, last]);
    assert_eq!(get(&store, "refused").await, None);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn a_commit_whose_reply_is_lost_is_not_reported_as_refused() {
    let (proxy, store) = Proxy::with_replica(&Setup::postgres().await).await;
    proxy.set(Mode::LoseCommitReply);
    assert!(matches!(
        try_put(&store, "a", "1").await,
        Err(Error::OutcomeUnknown(_))
    ));
    proxy.set(Mode::Open);
    put(&store, "b", "").await;
    assert_eq!(get(&store, "a").await.unwrap(), "1");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn a_leader_frozen_with_the_write_lock_blocks_nobody_and_is_replaced() {
    let setup = Setup::postgres().await;
    let (proxy, frozen) = Proxy::with_replica(&setup).await;
    let other = setup.open().await;
    let old = soon(frozen.lead()).await.unwrap();
    proxy.set(Mode::FreezeAtLock);
    let meanwhile = async {
        until(async || proxy.is_frozen()).await;
        put(&other, "a", "within one call's timeout").await;
        let new = soon(other.lead()).await.unwrap();
        assert_eq!(old.check(), Err(Error::Fenced), "two never lead at once");
        new
    };
    let (stuck, new) = tokio::join!(fenced_put(&frozen, &old), meanwhile);
    assert!(matches!(stuck, Err(Error::Unavailable(_))), "{stuck:?}");
    soon(old.lost()).await;
    proxy.set(Mode::Open);
    until(async || fenced_put(&frozen, &old).await == Err(Error::Fenced)).await;
    assert_eq!(get(&other, "fenced").await, None);
    fenced_put(&other, &new).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn the_database_fences_a_leader_that_still_believes_in_its_lease() {
    let setup = Setup::postgres().await;
    let store = setup.open().await;
    let lease = soon(store.lead()).await.unwrap();
    setup
        .session()
        .await
        .execute("UPDATE sutler_lease SET epoch = epoch + 1")
        .await
        .unwrap();
    assert_eq!(fenced_put(&store, &lease).await, Err(Error::Fenced));
    soon(lease.lost()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn a_lease_is_renewed_until_a_clean_stop_frees_it() {
    let setup = Setup::postgres().await;
    let [first, second] = setup.open_two().await;
    let lease = soon(first.lead()).await.unwrap();
    let past_one_term = Duration::from_secs(8);
    assert!(
        tokio::time::timeout(past_one_term, second.lead())
            .await
            .is_err()
    );
    fenced_put(&first, &lease).await.unwrap();
    first.close().await;
    let session = setup.session().await;
    let free = session
        .client
        .query_one("SELECT expires <= clock_timestamp() FROM sutler_lease", &[])
        .await;
    assert!(free.unwrap().get::<_, bool>(0));
    fenced_put(&second, &soon(second.lead()).await.unwrap())
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn a_replica_stops_when_the_database_is_swapped_under_it() {
    let cases = [
        ("format = 2", "upgrade this replica"),
        ("revision = 1", "restart every replica"),
    ];
    for (change, cure) in cases {
        let setup = Setup::postgres().await;
        let store = setup.open().await;
        put(&store, "a", "").await;
        setup
            .session()
            .await
            .execute(&format!("UPDATE sutler_head SET {change}"))
            .await
            .unwrap();
        assert!(
            try_put(&store, "b", "")
                .await
                .unwrap_err()
                .to_string()
                .contains(cure)
        );
        assert!(store.health().is_err());
    }
}
