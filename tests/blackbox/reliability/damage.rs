//! What an operator meets after damage, or after the clock has stepped back. The store's own suite has the sweep.

use sutler_api::Timestamp;

use super::*;

/// Whether it succeeded, and all that it printed.
async fn run(arguments: &[&str], path: &Path) -> (bool, String) {
    let mut process = Process::spawn(sutler().args(arguments).arg(path));
    let has_succeeded = process.exit().await.success();
    (has_succeeded, process.stdout() + &process.stderr())
}

#[track_caller]
fn assert_says((has_succeeded, words): (bool, String), should_succeed: bool, expected: &str) {
    assert!(
        has_succeeded == should_succeed && words.contains(expected),
        "{words}"
    );
}

#[tokio::test]
async fn a_damaged_store_is_refused_untouched_and_what_is_left_can_be_salvaged() {
    let (mut server, broker) = (Server::builder().on_sled().start().await, Broker::start());
    server.register("acme", &broker).await;
    server.provision("db", small()).await;
    server.bind("app", "db").await;
    let (data_dir, backup) = (server.data_dir(), server.scratch_dir().join("backup"));
    succeeds(back_up(&server, &backup)).await;
    assert_says(run(&["verify"], &backup).await, true, "is whole");
    assert_says(run(&["verify"], &data_dir).await, false, "in use");
    let last = json!({"values": {"padding": "x".repeat(100_000)}});
    server.put(&path::secret("last"), last).await.expect(201);
    server.kill();
    assert_says(run(&["verify"], &data_dir).await, true, "The key fits");

    let is_log = |name: &PathBuf| name.to_str().unwrap().starts_with("store-2/log.");
    let (name, log) = files(&data_dir)
        .into_iter()
        .rfind(|(name, _)| is_log(name))
        .unwrap();
    fs::write(data_dir.join(name), &log[..log.len() - 50_000]).unwrap();
    let before = files(&data_dir);
    let mut start = Process::spawn(&mut server.settings().command());
    assert_says(
        (start.exit().await.success(), start.stderr()),
        false,
        "Restore a backup",
    );
    assert_says(
        run(&["verify", "--data-dir"], &data_dir).await,
        false,
        "was acknowledged",
    );
    let salvage = ["salvage", "--data-dir", data_dir.to_str().unwrap()];
    assert_says(run(&salvage, &backup).await, false, "exists");
    fs::write(&backup, &fs::read(&backup).unwrap()[..1000]).unwrap();
    assert_says(run(&["verify"], &backup).await, false, "backup");
    let (left, new_dir) = (backup.with_file_name("left"), backup.with_file_name("new"));
    assert_says(run(&salvage, &left).await, true, "may be missing");
    assert!(files(&data_dir) == before);

    let key = data_dir.join("secret.key");
    succeeds(restore(&left, &new_dir, &key)).await;
    let moved = |it: ServerBuilder| {
        it.flag("--data-dir", new_dir.display())
            .flag("--key-file", key.display())
    };
    server.restart_with(moved).await;
    server.get(&path::credentials("app")).await.expect(200);
    assert_eq!(server.get(&path::secret("last")).await.status, 404);
    let refusal = server.delete(&path::instance("db")).await;
    assert_eq!(
        refusal.status, 409,
        "the index of its bindings is built again"
    );
}

/// A server whose file `clock` is a day ahead is one under which the system's clock has gone back a day.
#[tokio::test]
async fn work_goes_on_after_the_clock_has_stepped_back() {
    let (mut server, broker) = (Server::start().await, Broker::start());
    server.kill();
    let ahead = Timestamp::from_second(Timestamp::now().as_second() + 86_400).unwrap();
    fs::write(
        server.data_dir().join("clock"),
        format!("{ahead}\n{ahead}\n"),
    )
    .unwrap();
    server.restart().await;
    server.register("acme", &broker).await;
    broker.set_mode(Mode::Stuck);
    server.create(&path::instance("db"), small()).await;
    broker.received(Kind::PollInstance, 3).await;

    server.restart().await;
    broker.set_mode(Mode::Async);
    server.ready(&path::instance("db")).await;
    server.create(&path::instance("later"), small()).await;
    let later = server.get(&path::instance("later")).await.body;
    let created = later["metadata"]["creationTimestamp"].as_str().unwrap();
    assert!(created.parse::<Timestamp>().unwrap() >= ahead);
    assert!(server.logs().contains("the system clock has stepped back"));
}

#[cfg(debug_assertions)]
#[tokio::test]
async fn a_kill_during_a_checkpoint_is_not_taken_for_damage() {
    let mut server = Server::builder().on_sled().start().await;
    let body =
        |number: usize| json!({"values": {"number": number, "padding": "x".repeat(900_000)}});
    let (name, mut acknowledged) = (|it: usize| path::secret(&format!("s{}", it % 5)), 0);
    for passing in short_or_full(2..3, 1..8) {
        let point = format!("checkpoint:{passing}");
        (server.restart_with(|it| it.env("SUTLER_CRASH_AT", point))).await;
        while let Ok(reply) = (server
            .put(&name(acknowledged), body(acknowledged))
            .try_send())
        .await
        {
            assert!(reply.status < 300 && acknowledged < 1000);
            acknowledged += 1;
        }
        server.kill();
        assert_says(run(&["verify"], &server.data_dir()).await, true, "is whole");
        (server.restart_with(|it| it.without("SUTLER_CRASH_AT"))).await;
        // The write before these shares its name with the one that was cut off.
        for number in acknowledged - 4..acknowledged {
            assert!(
                server.get(&name(number)).await.expect(200)["values"] == body(number)["values"]
            );
        }
    }
    assert!(!server.logs().contains("damaged"));
}
