//! Replicas change the sealing key one at a time.

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::*;
use crate::support::{KeyFile, Process, path, psql};

async fn two_with_one_key(folder: &TempDir) -> ([Server; 2], [KeyFile; 2]) {
    let keys = ["old.key", "new.key"].map(|name| KeyFile::new(folder.path(), name));
    let first = Server::builder().with_key(&keys[0]).start().await;
    let second = beside(&first).with_key(&keys[0]).start().await;
    ([first, second], keys)
}

async fn write_and_read(writer: &Server, reader: &Server, name: &str) {
    let secret = json!({"values": {"name": name}});
    writer.put(&path::secret(name), secret).await.expect(201);
    let read = reader.get(&path::secret(name)).await.expect(200);
    assert_eq!(read["values"]["name"], name);
}

/// How many entries and rows of the log hold a value that `key` sealed.
fn rows_sealed_with(key: &KeyFile, replica: &Server) -> String {
    let sql = format!(
        "SELECT count(*) FROM (SELECT value FROM sutler_entries UNION ALL SELECT changes FROM sutler_log) AS it
        WHERE position('\\x{}'::bytea IN value) > 0",
        key.id
    );
    psql(database_of(replica), &sql).unwrap()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_new_key_seals_nothing_until_the_last_replica_has_it() {
    let folder = TempDir::new().unwrap();
    let ([mut first, mut second], [old, new]) = two_with_one_key(&folder).await;
    write_and_read(&first, &second, "before").await;
    first.terminate().await;
    first.restart_with(|it| it.changing_key(&old, &new)).await;

    // Longer than a vote must stand.
    let (started, mut number) = (std::time::Instant::now(), 0);
    eventually("the second replica has objected for a while", async || {
        number += 1;
        write_and_read(&first, &second, &format!("between-{number}")).await;
        (started.elapsed().as_secs() > 12).then_some(())
    })
    .await;
    for replica in [&first, &second] {
        let status = replica.get("sealing").await.expect(200);
        assert_eq!(
            (&status["key"], &status["nextKey"]),
            (&json!(old.id), &json!(new.id))
        );
    }
    assert_eq!(rows_sealed_with(&new, &first), "0");

    second.terminate().await;
    second.restart_with(|it| it.changing_key(&old, &new)).await;
    eventually("the change is done, under writes", async || {
        number += 1;
        write_and_read(&second, &first, &format!("during-{number}")).await;
        (first.get("sealing").await.expect(200)["done"] == true).then_some(())
    })
    .await;
    assert_eq!(rows_sealed_with(&old, &first), "0");
    assert_ne!(rows_sealed_with(&new, &first), "0");

    second.restart_with(|it| it.with_key(&new)).await;
    assert_eq!(second.get("secrets").await.items().len(), number + 1);
    let mut late = Process::spawn(&mut beside(&first).with_key(&old).command());
    assert!(!late.exit().await.success());
    assert!(late.stderr().contains(&new.id), "{}", late.stderr());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replica_that_slept_through_the_change_stops_and_writes_nothing_with_the_old_key() {
    let folder = TempDir::new().unwrap();
    let ([mut first, sleeper], [old, new]) = two_with_one_key(&folder).await;
    write_and_read(&sleeper, &first, "before").await;
    let signal = |signal| kill_process(Pid::from_raw(sleeper.pid() as i32).unwrap(), signal);
    signal(Signal::STOP).unwrap();
    let late = sleeper.put(&path::secret("late"), json!({"values": {"a": 1}}));
    let late = tokio::spawn(late.try_send());
    first.terminate().await;
    first.restart_with(|it| it.changing_key(&old, &new)).await;
    first.sealed_with(&new).await;

    signal(Signal::CONT).unwrap();
    assert!(
        late.await
            .unwrap()
            .map_or(true, |reply| reply.status >= 500)
    );
    eventually("it stops, and names the key", async || {
        let logs = sleeper.logs();
        (logs
            .lines()
            .any(|it| it.starts_with("error: ") && it.contains(&new.id)))
        .then_some(())
    })
    .await;
    assert_eq!(rows_sealed_with(&old, &first), "0");
}
