//! The server on a small file system that fills up. `tests/interop/full-disk/run` mounts it, and
//! runs these one at a time.

use std::{
    cell::Cell,
    fs::File,
    io::{ErrorKind, Write},
};

use tempfile::TempDir;

use super::*;

/// Filling a larger one would be a mistake in the setting, and would hurt others.
const LARGEST_DISK: u64 = 256 << 20;

struct Disk(TempDir);

impl Disk {
    fn from_lane() -> Self {
        let mount = std::env::var("SUTLER_TEST_SMALL_DISK").expect("set by the lane");
        let size = rustix::fs::statvfs(mount.as_str()).unwrap();
        assert!(size.f_blocks * size.f_frsize <= LARGEST_DISK);
        Self(TempDir::new_in(mount).unwrap())
    }

    async fn serve(&self) -> Server {
        let data_dir = self.0.path().join("data");
        let settings = Server::builder().on_sled().flag("--log-level", "debug");
        settings
            .flag("--data-dir", data_dir.display())
            .start()
            .await
    }

    fn filler(&self) -> PathBuf {
        self.0.path().join("filler")
    }

    async fn fill(&self) {
        let filler = File::options()
            .append(true)
            .create(true)
            .open(self.filler());
        let mut filler = filler.unwrap();
        let filling = tokio::task::spawn_blocking(move || {
            loop {
                if let Err(error) = filler.write_all(&[1; 1 << 16]) {
                    return error.kind();
                }
            }
        });
        assert_eq!(filling.await.unwrap(), ErrorKind::StorageFull);
    }

    async fn free(&self, server: &Server) {
        fs::remove_file(self.filler()).unwrap();
        server.until("/readyz", |_| true).await;
    }
}

async fn assert_refuses_writes_and_answers_reads(server: &Server) {
    for write in [
        server.put(&path::instance("refused"), json!({"spec": small()})),
        server.patch(&path::instance("kept"), json!({"spec": {"plan": "large"}})),
    ] {
        write.await.refused(507, &["free some space"]);
    }
    server.get("/readyz").await.refused(503, &["out of space"]);
    assert!(
        !server.logs().contains("WARN a request failed"),
        "the store has said why"
    );
    server.get("/healthz").await.expect(200);
    server.get(&path::credentials("kept")).await.expect(200);
    assert_eq!(server.get("backup").await.status, 200);
}

#[tokio::test]
#[ignore = "needs a small disk: run tests/interop/full-disk/run"]
async fn on_a_full_disk_no_change_reaches_a_broker_and_work_resumes_when_there_is_room() {
    let (disk, broker) = (Disk::from_lane(), Broker::start());
    let mut server = disk.serve().await;
    server.register("acme", &broker).await;
    server.provision("kept", small()).await;
    server.bind("kept", "kept").await;
    broker.set_mode(Mode::Stuck);
    server.create(&path::instance("slow"), small()).await;
    let waiting = json!({"instanceRef": {"name": "slow"}});
    server.create(&path::binding("waiting"), waiting).await;
    broker.received(Kind::PollInstance, 3).await;
    let sent = broker.writes();

    disk.fill().await;
    assert_refuses_writes_and_answers_reads(&server).await;
    // The provision ends, which calls for a bind whose intent cannot be saved.
    broker.set_mode(Mode::Async);
    for run in 1..=2 {
        let is_failure = |line: &&str| line.contains("shop/slow") && line.contains("pass failed");
        let failures = || server.logs().lines().filter(is_failure).count();
        let tried = async || (failures() >= run).then_some(());
        eventually("the server has tried to save the result", tried).await;
        server.restart().await;
        assert_refuses_writes_and_answers_reads(&server).await;
    }
    assert_eq!(broker.writes(), sent);

    disk.free(&server).await;
    server.ready(&path::binding("waiting")).await;
    server.restart().await;
    assert_eq!(
        server.get("serviceinstances").await.names(),
        ["kept", "slow"]
    );
    assert_eq!(
        server.get("servicebindings").await.names(),
        ["kept", "waiting"]
    );
    assert_eq!(broker.writes(), [sent, vec![Kind::Bind]].concat());
}

#[tokio::test]
#[ignore = "needs a small disk: run tests/interop/full-disk/run"]
async fn a_disk_that_fills_under_writes_keeps_those_acknowledged_and_none_refused() {
    let disk = Disk::from_lane();
    let mut server = disk.serve().await;
    // For each writer, the number in its last acknowledged write.
    let mut kept = [0_u64; 4];
    let padding = "x".repeat(20_000);
    let secret = |writer: usize| path::secret(&format!("writer-{writer}"));
    for round in 0..short_or_full(4, 40) {
        let api: &Api = &server;
        // A write that the disk filled under gets 503, and may stand.
        let in_doubt = [(); 4].map(|()| Cell::new(false));
        let write_until_refused = async |(writer, kept): (usize, &mut u64)| loop {
            let body = json!({"values": {"number": *kept + 1, "padding": padding}});
            let reply = api.put(&secret(writer), body).await;
            in_doubt[writer].update(|it| reply.status == 503 || it && reply.status == 507);
            match reply.status {
                200 | 201 => *kept += 1,
                503 => {}
                _ => break reply.refused(507, &["space"]),
            }
        };
        let writers = kept.iter_mut().enumerate().map(write_until_refused);
        let are_refused = Cell::new(false);
        let writing = async {
            let all = tokio::time::timeout(PATIENCE, futures_util::future::join_all(writers));
            all.await.expect("every writer gets 507");
            are_refused.set(true);
        };
        tokio::join!(writing, async {
            api.until(&secret(0), |_| true).await;
            // sled and the file system both give space back, after which the writers would never be refused.
            eventually("the disk stays full", async || {
                disk.fill().await;
                are_refused.get().then_some(())
            })
            .await;
        });

        if round % 2 == 1 {
            server.restart().await;
        }
        disk.free(&server).await;
        for (writer, kept) in kept.iter_mut().enumerate() {
            let stored = server.get(&secret(writer)).await.body;
            let stored = stored["values"]["number"].as_u64().unwrap_or(0);
            *kept += u64::from(in_doubt[writer].get() && stored == *kept + 1);
            assert_eq!(stored, *kept);
        }
    }
    println!("{} writes were acknowledged", kept.iter().sum::<u64>());
}

#[tokio::test]
#[ignore = "needs a small disk: run tests/interop/full-disk/run"]
async fn a_disk_that_the_store_has_filled_is_freed_by_deleting_objects() {
    let (disk, broker) = (Disk::from_lane(), Broker::start());
    // A debug build seals slowly, so it is left only a part of the disk to fill.
    let size = rustix::fs::statvfs(disk.0.path()).unwrap();
    let taken = size.f_bavail * size.f_frsize - (28 << 20);
    fs::write(disk.filler(), vec![1; taken as usize]).unwrap();
    let (mut server, mut random) = (disk.serve().await, fastrand::Rng::with_seed(1));
    server.register("acme", &broker).await;
    for (round, bytes) in [200_000, 20_000].into_iter().enumerate() {
        server.provision("db", small()).await;
        server.bind("app", "db").await;
        let name = |number: usize| path::secret(&format!("s-{round}-{number}"));
        let padding =
            String::from_iter(std::iter::repeat_with(|| random.alphanumeric()).take(bytes));
        let body = json!({"values": {"padding": padding}});
        let mut count = 0;
        while server.put(&name(count), body.clone()).await.status == 201 {
            count += 1;
        }
        server
            .get("/readyz")
            .await
            .refused(503, &["delete objects"]);
        println!("{count} Secrets of {bytes} bytes fill it");
        assert!(count * bytes > 5 << 20);
        if round == 1 {
            server.restart().await;
        }

        server.remove(&path::binding("app")).await;
        server.remove(&path::instance("db")).await;
        for number in 1..count {
            server.delete(&name(number)).await.expect(200);
        }
        server.until("/readyz", |_| true).await;
        assert!(server.get(&name(0)).await.expect(200)["values"] == body["values"]);
    }
    let life = [Kind::Provision, Kind::Bind, Kind::Unbind, Kind::Deprovision];
    assert_eq!(broker.writes(), life.repeat(2));
}
