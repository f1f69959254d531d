//! Changing the sealing key on one server: undisturbed, killed at each point, and with backups.

use std::{fs, path::Path};

use futures_util::TryStreamExt;
use sutler_migrations::{DataDir, Opened};
use sutler_store::seal::{Keyring, SealingKey};
use tempfile::TempDir;

use super::*;

/// More than two commits of resealing.
const SECRETS: usize = 70;

struct Scene {
    server: Server,
    broker: Broker,
    key: KeyFile,
    folder: TempDir,
}

impl Scene {
    async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let key = KeyFile::new(folder.path(), "first.key");
        let settings = Server::builder().on_sled().with_key(&key);
        let (server, broker) = settings.start_with_broker().await;
        // Each is written twice and one is deleted, so that there is history.
        for (round, number) in (0..2).flat_map(|round| (0..=SECRETS).map(move |it| (round, it))) {
            let secret = json!({"values": {"password": format!("{round}-{number}")}});
            let reply = server
                .put(&path::secret(&format!("s{number}")), secret)
                .await;
            reply.expect(201 - round);
        }
        server.remove(&path::secret("s0")).await;
        let spec = json!({"class": "kv", "plan": "small"});
        server.provision("db", spec).await;
        server.bind("app", "db").await;
        Self {
            server,
            broker,
            key,
            folder,
        }
    }

    fn new_key(&self, name: &str) -> KeyFile {
        KeyFile::new(self.folder.path(), name)
    }

    async fn backup(&self) -> Vec<u8> {
        let download = self.server.get("backup").stream().await;
        download.bytes().await.unwrap().into()
    }
}

/// All that depends on opening something, without the versions that resealing raises.
async fn contents(api: &Api) -> Vec<Value> {
    let mut objects = Vec::new();
    for plural in ["secrets", "serviceinstances", "servicebindings"] {
        objects.extend(api.get(plural).await.items());
    }
    for object in &mut objects {
        object["metadata"]["resourceVersion"].take();
    }
    for path in [
        path::credentials("app"),
        path::instance("db") + "/revisions",
    ] {
        objects.push(api.get(&path).await.expect(200));
    }
    objects
}

fn is_in_files(key: &KeyFile, folder: &Path) -> bool {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    let mut files = entries.filter(|it| it.file_type().is_file());
    files.any(|file| key.sealed_any_of(&fs::read(file.path()).unwrap()))
}

fn read_key(file: &Path) -> SealingKey {
    SealingKey::from_text(&fs::read_to_string(file).unwrap()).unwrap()
}

/// The store of a server that has been killed.
async fn open_store(server: &Server, keys: &Keyring) -> Opened {
    let directory = DataDir::lock(&server.data_dir()).unwrap();
    directory.open_with_keys(None, keys, |_| {}).await.unwrap()
}

async fn refusal(settings: ServerBuilder) -> String {
    let mut refused = Process::spawn(&mut settings.command());
    assert!(!refused.exit().await.success());
    refused.stderr()
}

#[tokio::test]
async fn after_a_change_under_writes_the_old_key_opens_nothing_and_no_broker_has_noticed() {
    let mut scene = Scene::start().await;
    let (old, new) = (scene.key.clone(), scene.new_key("new.key"));
    let before = contents(&scene.server).await;
    let server = &mut scene.server;
    server.kill();
    assert!(is_in_files(&old, &server.data_dir()));
    let missing = scene.folder.path().join("missing.key");
    let settings = server.settings().changing_key(&old, &new);
    let words = refusal(settings.flag("--key-file", missing.display())).await;
    assert!(
        words.contains("sutler key new") && !missing.exists(),
        "{words}"
    );

    server.restart_with(|it| it.changing_key(&old, &new)).await;
    for number in (1..=SECRETS).rev() {
        let label = |value| json!({"metadata": {"labels": {"touched": value}}});
        for value in [json!("yes"), Value::Null] {
            let path = path::secret(&format!("s{number}"));
            server.patch(&path, label(value)).await.expect(200);
        }
    }
    let status = server.sealed_with(&new).await;
    assert_eq!(status["unusedKeys"], json!([old.id]));
    let mut command = sutler();
    command.args([
        "key",
        "status",
        "--server",
        server.url(),
        "--token",
        server.token(),
    ]);
    let said = String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert!(
        said.contains(&format!("old key {} can go", old.id)),
        "{said}"
    );

    server.kill();
    assert!(!is_in_files(&old, &server.data_dir()));
    assert!(is_in_files(&new, &server.data_dir()));
    assert!(
        refusal(server.settings().with_key(&old))
            .await
            .contains(&new.id)
    );
    server.restart_with(|it| it.with_key(&new)).await;
    assert_eq!(contents(server).await, before);
    let calls = [Kind::Provision, Kind::Update, Kind::Bind].map(|it| scene.broker.calls(it).len());
    assert_eq!(calls, [1, 0, 1]);
}

#[tokio::test]
async fn a_change_killed_at_any_point_loses_nothing() {
    let mut scene = Scene::start().await;
    let before = contents(&scene.server).await;
    let mut refusals = 0;
    let points = [
        "after-commit",
        "replace-store",
        "before-commit",
        "checkpoint",
    ];
    for point in &points[..short_or_full(2, points.len())] {
        for passing in 1.. {
            let new = scene.new_key(&format!("{point}-{passing}.key"));
            let (old, server) = (
                &std::mem::replace(&mut scene.key, new.clone()),
                &mut scene.server,
            );
            server.kill();
            let settings = server.settings().changing_key(old, &new);
            let settings = settings.flag("--listen", "127.0.0.1:0");
            let crashing = (settings.clone()).env("SUTLER_CRASH_AT", format!("{point}:{passing}"));
            let process = Process::spawn(&mut crashing.command());
            let has_crashed = eventually("it crashes or finishes", async || {
                let log = process.stderr();
                let has_crashed = log.contains("crashing at");
                (has_crashed || log.contains("the old key can go")).then_some(has_crashed)
            })
            .await;
            drop(process);

            // Dropping the old key too soon is refused, and costs nothing.
            let mut hasty = Process::spawn(&mut settings.with_key(&new).command());
            if hasty.line_after("listening on ").await.is_none() {
                assert!(hasty.stderr().contains(&old.id), "{}", hasty.stderr());
                refusals += 1;
                server.restart_with(|it| it.changing_key(old, &new)).await;
                server.sealed_with(&new).await;
                server.kill();
            }
            drop(hasty);
            assert!(!is_in_files(old, &server.data_dir()), "{point}:{passing}");
            server.restart_with(|it| it.with_key(&new)).await;
            assert_eq!(contents(server).await, before, "{point}:{passing}");
            if !has_crashed {
                break;
            }
        }
    }
    assert!(refusals >= 5, "the points have come loose from the code");
}

#[tokio::test]
async fn an_old_backup_opens_with_its_key_in_either_flag() {
    let scene = Scene::start().await;
    let (old, new) = (&scene.key, &scene.new_key("new.key"));
    let file = scene.folder.path().join("old.backup");
    fs::write(&file, scene.backup().await).unwrap();
    let restore = |name: &str, keys: &[(&str, &KeyFile)]| {
        let (mut command, data_dir) = (sutler(), scene.folder.path().join(name));
        command
            .arg("restore")
            .arg(&file)
            .arg("--data-dir")
            .arg(&data_dir);
        for (flag, key) in keys {
            command.arg(flag).arg(&key.path);
        }
        let output = command.output().unwrap();
        let complaint = String::from_utf8(output.stderr).unwrap();
        output.status.success().then_some(data_dir).ok_or(complaint)
    };
    assert!(
        restore("a", &[("--key-file", new)])
            .unwrap_err()
            .contains(&old.id)
    );
    restore("b", &[("--key-file", old), ("--old-key-file", new)]).unwrap();
    let data_dir = restore("c", &[("--key-file", new), ("--old-key-file", old)]).unwrap();

    let settings = Server::builder().on_sled().changing_key(old, new);
    let restored = settings
        .flag("--data-dir", data_dir.display())
        .start()
        .await;
    restored.sealed_with(new).await;
    assert_eq!(contents(&restored).await, contents(&scene.server).await);

    let download = restored.get("backup").stream().await.bytes().await.unwrap();
    assert!(!old.sealed_any_of(&download));
    fs::write(&file, download).unwrap();
    restore("d", &[("--key-file", new)]).unwrap();
}

#[tokio::test]
async fn every_key_space_is_resealed_and_a_damaged_value_keeps_the_old_key_needed() {
    let folder = TempDir::new().unwrap();
    let [old, new] = ["old.key", "new.key"].map(|name| KeyFile::new(folder.path(), name));
    let mut server = Server::builder().on_sled().with_key(&old).start().await;
    server.kill();
    let keys = Keyring::new(read_key(&old.path));
    let opened = open_store(&server, &keys).await;
    let txn = opened.store.begin().await.unwrap();
    // The second is sealed for another place, so it does not open.
    for key in ["x/sound", "x/damaged"] {
        txn.put(
            key,
            [b"\n".to_vec(), keys.seal("x/sound", b"state")]
                .concat()
                .into(),
        );
    }
    txn.commit().await.unwrap();
    opened.store.close().await;
    drop((txn, opened));

    server.restart_with(|it| it.changing_key(&old, &new)).await;
    eventually("the log names the damaged value", async || {
        server.logs().contains("x/damaged").then_some(())
    })
    .await;
    let status = json!({"key": new.id, "oldKeys": [old.id], "valuesLeft": 1, "unusedKeys": [], "done": false});
    assert_eq!(server.get("sealing").await.expect(200), status);
    server.kill();

    let new_only = Keyring::new(read_key(&new.path));
    let both = Keyring::new(read_key(&new.path)).with_old_key(read_key(&old.path));
    let opened = open_store(&server, &both).await;
    let sound = opened.store.snapshot().await.unwrap().get("x/sound").await;
    assert_eq!(
        new_only
            .open("x/sound", &sound.unwrap().unwrap().value[1..])
            .unwrap(),
        b"state"
    );

    // A backup from the midst of a change needs both keys.
    let backup = sutler_migrations::backup(&opened.store, both.sealing()).await;
    let parts: Vec<_> = backup.unwrap().try_collect().await.unwrap();
    let (file, target) = (folder.path().join("backup"), folder.path().join("restored"));
    fs::write(&file, parts.concat()).unwrap();
    let restore = |keys| sutler_migrations::restore_with_keys(&file, &target, None, keys);
    assert!(
        restore(&new_only)
            .await
            .unwrap_err()
            .to_string()
            .contains(&old.id)
    );
    restore(&both).await.unwrap();
    opened.store.close().await;
}

#[tokio::test]
async fn released_data_is_upgraded_and_changes_key_in_one_start() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("../migrations/fixtures/format-1");
    let folder = TempDir::new().unwrap();
    let (path, data_dir) = (fixture.join("fixture.key"), folder.path().join("data"));
    let (key, new) = (read_key(&path), KeyFile::new(folder.path(), "new.key"));
    let old = KeyFile {
        id: key.id().to_string(),
        path,
    };
    let backup = fixture.join("backup");
    (sutler_migrations::restore(&backup, &data_dir, None, &key).await).unwrap();

    let settings = Server::builder().on_sled().changing_key(&old, &new);
    let mut server = settings
        .flag("--data-dir", data_dir.display())
        .start()
        .await;
    server.sealed_with(&new).await;
    server.restart_with(|it| it.with_key(&new)).await;
    server.get(&path::credentials("app")).await.expect(200);
    assert!(
        server
            .get("secrets")
            .await
            .names()
            .contains(&"long".to_owned())
    );
}
