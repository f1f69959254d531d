//! A Schedule over many real databases.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::Setup;
use crate::{drivers::setup::messages, support::*};

const NIGHTLY: &str = "namespaces/shop/schedules/nightly";
/// The default of `--max-dumps`.
const MOST_DUMPS: usize = 2;
/// The databases whose dumps the test holds up. There are more of them than may run.
const HELD: usize = 4;
const BUSY_DATABASES: &str = "SELECT DISTINCT datname FROM pg_stat_activity WHERE application_name IN ('pg_dump', 'pg_restore')";

/// Follows the Snapshots through a watch, and gives the most that were being dumped or verified at once.
async fn most_at_once(mut watch: Watch, total: usize) -> usize {
    let (mut reasons, mut most) = (HashMap::new(), 0);
    loop {
        let snapshot = watch.next().await["object"].take();
        if snapshot["status"]["observedGeneration"] == 1 {
            assert!(is_false(&snapshot, "Stalled"), "{snapshot:#}");
            let reason = reason(&snapshot, "Reconciling").to_owned();
            reasons.insert(snapshot["metadata"]["uid"].to_string(), reason);
        }
        let count = |words: &[&str]| {
            reasons
                .values()
                .filter(|it| words.contains(&it.as_str()))
                .count()
        };
        most = most.max(count(&["Dumping", "Verifying"]));
        if count(&["Verified"]) == total {
            return most;
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_schedule_dumps_a_few_databases_at_a_time_while_orders_go_through() {
    let total = if std::env::var_os("SUTLER_TEST_FULL").is_some() {
        500
    } else {
        5
    };
    let setup = Setup::start().await;
    let (sutler, mut locks) = (&setup.sutler, HashMap::new());
    for number in 0..total {
        let database = setup.provision(&format!("db-{number:03}")).await;
        if number < HELD {
            // pg_dump gives up on a locked table after a minute, but waits for a catalog for ever. The server keeps no
            // cache of this one, so a new connection, which may have to fill those caches, does not wait too.
            let session = setup.server.superuser(&database).await.unwrap();
            session
                .ok("BEGIN; LOCK TABLE pg_largeobject_metadata")
                .await;
            locks.insert(database, session);
        }
    }
    let snapshots = path::collection("snapshots");
    let following = tokio::spawn(most_at_once(sutler.watch(&snapshots).await, total));
    let snapshot = json!({"selector": "", "keep": 1, "verify": true});
    sutler
        .create(
            NIGHTLY,
            json!({"cron": "30 2 29 2 *", "snapshot": snapshot}),
        )
        .await;
    let run_now = async || {
        sutler
            .post(&format!("{NIGHTLY}/trigger"), json!({}))
            .await
            .expect(200)
    };
    run_now().await;

    let superuser = setup.server.superuser("postgres").await.unwrap();
    let stuck = format!("{BUSY_DATABASES} AND wait_event_type = 'Lock'");
    // Each gain is waited for by itself, since a busy machine can take minutes over all 500.
    let mut in_line = 0;
    while in_line < total {
        in_line = eventually("more Snapshots are in line", async || {
            let all = sutler.get(&snapshots).await.items();
            let is_in_line = |it: &&Value| it["status"]["observedGeneration"] == 1;
            Some(all.iter().filter(is_in_line).count()).filter(|now| *now > in_line)
        })
        .await;
    }
    eventually("every turn is taken by a dump that waits", async || {
        (superuser.ok(&stuck).await.len() >= MOST_DUMPS).then_some(())
    })
    .await;
    setup.provision("late").await;
    setup
        .client(&setup.bind("late", "late", "writer").await)
        .await
        .ok("SELECT 1")
        .await;
    setup.remove_instance("late").await;
    assert_eq!(superuser.ok(BUSY_DATABASES).await.len(), MOST_DUMPS);
    assert_eq!(
        reason(&sutler.get(NIGHTLY).await.expect(200), "Reconciling"),
        "Running"
    );

    // The next two in line wait for locks too, so a clone that stood behind them would get no turn.
    let source = json!({"instance": format!("db-{HELD:03}")});
    setup.order_copy("urgent", source).await;
    let urgent = path::instance("urgent");
    let waits = |it: &Value| messages(it).contains("waits for its turn");
    sutler.until(&urgent, waits).await;
    for database in superuser.ok(&stuck).await {
        locks.remove(&database);
    }
    setup.settled_well(&urgent).await;

    drop(locks);
    assert_eq!(following.await.unwrap(), MOST_DUMPS);
    let has_succeeded = |it: &Value| is_settled(it) && is_true(it, "UpToDate");
    let schedule = sutler.until(NIGHTLY, has_succeeded).await;
    assert!(message(&schedule, "Ready").contains(&format!("{total} of {total} instances")));

    // The next run pushes out the Snapshot that it replaces, with its file, and no other.
    let first = sutler.get(&snapshots).await.names();
    let one = json!({"snapshot": {"selector": null, "instanceRef": {"name": "db-000"}}});
    sutler.edit(NIGHTLY, one).await;
    run_now().await;
    sutler.until(NIGHTLY, has_succeeded).await;
    sutler.gone(&format!("{snapshots}/{}", first[0])).await;
    sutler.remove(NIGHTLY).await;
    assert_eq!(sutler.get(&snapshots).await.names()[1..], first[1..]);
    let files = std::fs::read_dir(sutler.data_dir().join("snapshots")).unwrap();
    assert_eq!(files.count(), total);
}
