//! The database really stops and starts. That disturbs every other test, so these run one at a time.

use std::process::Command;

use serde_json::{Value, json};

use super::{beside, small};
use crate::support::{Gate, Kind, Process, Script, Server, eventually, external_id, path};

/// Starts the database again when dropped, so that one failure does not fail the next test too.
struct Outage;

impl Outage {
    /// `mode` is `fast` for a clean stop, or `immediate` for a crash.
    fn begin(mode: &str) -> Self {
        assert!(pg_ctl(&["stop", "--mode", mode]), "PostgreSQL did not stop");
        Self
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        assert!(
            pg_ctl(&["start"]) || std::thread::panicking(),
            "PostgreSQL did not start"
        );
    }
}

fn pg_ctl(arguments: &[&str]) -> bool {
    let program = std::env::var("SUTLER_TEST_PG_CTL").expect("SUTLER_TEST_PG_CTL runs pg_ctl");
    Command::new(program)
        .args(arguments)
        .status()
        .is_ok_and(|status| status.success())
}

async fn until_ready(replica: &Server) {
    eventually("/readyz gives 200", async || {
        (replica.get("/readyz").await.status == 200).then_some(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn replicas_answer_503_while_the_database_is_away_and_then_carry_on_unrestarted() {
    let (first, broker) = Server::builder().start_with_broker().await;
    let second = beside(&first).start().await;
    let viewer = second.account("ci", "viewer", &["shop"]).await;
    let secrets = path::collection("secrets");
    let watch_after = async |last: &Value| {
        let version = last["metadata"]["resourceVersion"].as_str().unwrap();
        (second.watch(&format!("{secrets}?resourceVersion={version}"))).await
    };
    let mut last_seen = second.get(&secrets).await.expect(200);
    let mut watch = watch_after(&last_seen).await;

    for (round, mode) in ["fast", "immediate"].into_iter().enumerate() {
        let (instance, reply) = (path::instance(mode), Gate::new());
        broker.once(Kind::Provision, Script::normal().held(&reply));
        let earlier = broker.count(Kind::Provision);
        second.create(&instance, small()).await;
        broker.received(Kind::Provision, earlier + 1).await;

        let outage = Outage::begin(mode);
        reply.open();
        for replica in [&first, &second] {
            replica.get(&instance).await.refused(503, &["PostgreSQL"]);
            let write = replica.put(&path::secret("refused"), json!({})).await;
            write.refused(503, &["ServiceUnavailable"]);
            replica.get("/readyz").await.refused(503, &["PostgreSQL"]);
            replica.get("/healthz").await.expect(200);
        }
        // A 401 would make a client throw a good token away.
        viewer.get("whoami").await.refused(503, &[]);

        drop(outage);
        until_ready(&first).await;
        until_ready(&second).await;
        first.put(&path::secret(mode), json!({})).await.expect(201);
        let mut event = watch.next().await;
        // A watch that happened to read the database during the outage has ended, and is resumed.
        if event["type"] == "ERROR" {
            assert_eq!(event["object"]["code"], 503, "{event}");
            watch = watch_after(&last_seen).await;
            event = watch.next().await;
        }
        assert_eq!(event["object"]["metadata"]["name"], mode, "{event}");
        last_seen = event["object"].take();
        let (id, held) = (
            external_id(&second.ready(&instance).await),
            broker.instance_ids(),
        );
        assert!(held.contains(&id) && held.len() == round + 1, "{held:?}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn a_replica_that_starts_before_its_database_waits_for_it_unless_told_to_stop() {
    let first = Server::start().await;
    let outage = Outage::begin("fast");
    let [mut patient, mut stopped] = ["patient", "stopped"].map(|name| {
        let data_dir = first.scratch_dir().join(name);
        Process::spawn(
            &mut beside(&first)
                .flag("--data-dir", data_dir.display())
                .command(),
        )
    });
    for replica in [&patient, &stopped] {
        eventually("the replica says that it waits", async || {
            replica.stderr().contains("for PostgreSQL").then_some(())
        })
        .await;
    }
    assert!(stopped.terminate().await.success());

    drop(outage);
    let url = patient.line_after("Sutler is listening on ").await;
    let brokers = format!("{}/apis/sutler/v1/brokers", url.expect("it starts"));
    first.get(&brokers).await.expect(200);
}
