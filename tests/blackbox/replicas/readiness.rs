//! A database that answers reads but cannot commit, or that has lost commits. Each outage is logged once.

use std::process::Command;

use serde_json::json;

use super::{beside, cluster::Cluster, leads};
use crate::support::{Server, eventually, path};

async fn until_unready(replica: &Server, words: &str) {
    eventually(&format!("/readyz says {words}"), async || {
        let reply = replica.get("/readyz").await;
        (reply.status == 503 && reply.text.contains(words)).then_some(())
    })
    .await;
}

/// Waits until it serves again, and checks that it has logged `outages` errors and as many recoveries.
async fn assert_recovers(replica: &Server, outages: usize) {
    eventually("/readyz gives 200", async || {
        let is_logged = replica.logs().matches("the database is back").count() >= outages;
        (is_logged && replica.get("/readyz").await.status == 200).then_some(())
    })
    .await;
    let name = format!("after-{}-{outages}", replica.pid());
    replica
        .put(&path::secret(&name), json!({}))
        .await
        .expect(201);
    let log = replica.logs();
    let count = |level: &str, words: &str| {
        (log.lines()
            .filter(|line| line.contains(level) && line.contains(words)))
        .count()
    };
    let counts = [count("ERROR", ""), count("INFO", "the database is back")];
    assert_eq!(counts, [outages; 2], "{log}");
    assert_eq!(count("WARN", "a test write failed"), 0, "{log}");
}

/// The first reconciles, and the second writes nothing unless it is asked to.
async fn two_replicas(cluster: &Cluster) -> [Server; 2] {
    let first = cluster.replica().await;
    eventually("the first leads", async || {
        leads(&first).await.then_some(())
    })
    .await;
    let second = beside(&first).start().await;
    [first, second]
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn idle_replicas_are_unready_while_the_database_is_read_only_stopped_or_lacks_its_standby() {
    let cluster = Cluster::start();
    let replicas = two_replicas(&cluster).await;
    // Each read opens one more connection, which a database that is already read-only would not be given.
    for _ in 0..3 {
        replicas[1].get("secrets").await.expect(200);
    }
    let faults = [
        ("default_transaction_read_only", ["on", "off"], "read-only"),
        ("synchronous_standby_names", ["absent", ""], "standby"),
    ];
    for ((setting, [broken, sound], words), outages) in faults.into_iter().zip(1..) {
        cluster.set(setting, broken).await;
        for replica in &replicas {
            until_unready(replica, words).await;
        }
        replicas[1].get("secrets").await.expect(200);
        cluster.set(setting, sound).await;
        for replica in &replicas {
            assert_recovers(replica, outages).await;
        }
    }

    cluster.stop();
    for replica in &replicas {
        until_unready(replica, "PostgreSQL").await;
        for _ in 0..3 {
            replica.put(&path::secret("a"), json!({})).await.expect(503);
        }
    }
    cluster.serve_on(cluster.port);
    for replica in &replicas {
        assert_recovers(replica, 3).await;
    }
}

/// The error comes from a trigger, since a real small disk needs root.
#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn a_replica_whose_write_met_a_full_disk_is_unready_until_there_is_room() {
    let cluster = Cluster::start();
    let replica = cluster.replica().await;
    cluster.sql(
        "CREATE SEQUENCE refusals;
        CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN PERFORM nextval('refusals'); RAISE disk_full USING MESSAGE = 'No space left on device'; END $$;
        CREATE TRIGGER no_room BEFORE INSERT ON sutler_log EXECUTE FUNCTION no_room()",
    );
    replica.put(&path::secret("a"), json!({})).await.expect(507);
    eventually("it has looked again several times", async || {
        replica
            .get("/readyz")
            .await
            .refused(503, &["No space left"]);
        (cluster.sql("SELECT last_value > 3 FROM refusals") == "t").then_some(())
    })
    .await;
    replica.get("secrets").await.expect(200);
    cluster.sql("DROP TRIGGER no_room ON sutler_log");
    assert_recovers(&replica, 1).await;
}

fn signal(replica: &Server, name: &str) {
    let line = format!("kill -{name} {}", replica.pid());
    assert!(
        Command::new("sh")
            .args(["-c", &line])
            .status()
            .unwrap()
            .success()
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn a_replica_that_was_cut_off_notices_lost_writes_though_the_revision_has_passed_its_own() {
    let primary = Cluster::start();
    let cut_off = primary.replica().await;
    cut_off
        .put(&path::secret("kept"), json!({}))
        .await
        .expect(201);
    let unaware = beside(&cut_off).start().await;
    signal(&unaware, "STOP");
    let standby = primary.copy();
    cut_off
        .put(&path::secret("lost"), json!({}))
        .await
        .expect(201);
    signal(&cut_off, "STOP");
    primary.stop();
    standby.serve_on(primary.port);

    // This one never saw the lost write, so for it nothing is wrong.
    signal(&unaware, "CONT");
    for name in ["new", "newer", "newest"] {
        eventually("it writes", async || {
            (unaware.put(&path::secret(name), json!({})).await.status < 300).then_some(())
        })
        .await;
    }
    signal(&cut_off, "CONT");
    until_unready(&cut_off, "restart every replica").await;
    cut_off
        .get(&path::secret("lost"))
        .await
        .refused(503, &["failover"]);
    cut_off.put(&path::secret("a"), json!({})).await.expect(503);
    eventually("the other leads", async || {
        leads(&unaware).await.then_some(())
    })
    .await;
    assert_eq!(cut_off.logs().matches("has stopped serving").count(), 1);
}
