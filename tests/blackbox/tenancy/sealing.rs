//! Secret values stay out of everything but the replies that are meant to hold them.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use serde_json::json;
use tempfile::NamedTempFile;

use crate::support::{Broker, Kind, Process, Script, Server, path};

const AS_PARAMETER: &str = "marked-parameter-7f3a";
const AS_ANNOTATION: &str = "marked-annotation-91bc";
const AS_CREDENTIAL: &str = "marked-credential-55de";
const IN_THE_CLEAR: &str = "inline-parameter-0c1d";

fn files_under(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for path in fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if path.is_dir() {
            files.extend(files_under(&path));
        } else {
            files.insert(path.clone(), fs::read(path).unwrap());
        }
    }
    files
}

#[tokio::test]
async fn marked_values_appear_nowhere_on_disk_in_logs_or_in_other_objects() {
    let audit = NamedTempFile::new().unwrap();
    let settings = Server::builder()
        .on_sled()
        .flag("--audit-log", audit.path().display())
        .flag("--log-level", "trace");
    let (mut server, broker) = settings.start_with_broker().await;
    let developer = server.account("dev", "developer", &["shop"]).await;
    let secret = json!({"metadata": {"annotations": {"copy": AS_ANNOTATION}}, "values": {"password": AS_PARAMETER}});
    developer
        .put(&path::secret("input"), secret)
        .await
        .expect(201);
    let spec = json!({
        "class": "kv", "plan": "small", "parameters": {"note": IN_THE_CLEAR}, "parametersFrom": [{"secretRef": {"name": "input"}}],
    });
    broker.once(
        Kind::Provision,
        Script::error(400, &format!("the password {AS_PARAMETER} is too weak")),
    );
    let echo = developer
        .put(&path::instance("refused"), json!({"spec": spec}))
        .wait()
        .await;
    echo.refused(424, &["too weak"]);
    developer.provision("db", spec.clone()).await;
    broker.set_bind_result(json!({"credentials": {"uri": format!("kv://app:{AS_CREDENTIAL}@db")}}));
    developer.bind("app", "db").await;
    assert!(
        developer
            .get(&path::credentials("app"))
            .await
            .text
            .contains(AS_CREDENTIAL)
    );
    broker.always(Kind::Provision, Script::hang());
    developer
        .create(&path::instance("in-flight"), spec.clone())
        .await;
    broker.received(Kind::Provision, 3).await;

    let mut places = BTreeMap::from([("the 424".to_owned(), echo.text)]);
    for path in [
        "serviceinstances",
        "servicebindings",
        "events",
        "brokers",
        "/metrics",
        &format!("{}/revisions", path::instance("db")),
    ] {
        places.insert(path.to_owned(), server.get(path).await.text);
    }
    let preview = server
        .post(
            &format!("{}/preview", path::instance("new")),
            json!({"spec": spec}),
        )
        .await;
    preview.expect(200);
    places.insert("a preview".to_owned(), preview.text);
    server.kill();
    let on_disk = files_under(&server.data_dir())
        .into_values()
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    places.insert("the data directory".to_owned(), on_disk.collect());
    places.insert("the log".to_owned(), server.logs() + &server.stdout());
    places.insert(
        "the audit log".to_owned(),
        fs::read_to_string(audit.path()).unwrap(),
    );

    assert!(
        places["the data directory"].contains(IN_THE_CLEAR),
        "the search can find what is there"
    );
    for (place, text) in &places {
        for value in [
            AS_PARAMETER,
            AS_ANNOTATION,
            AS_CREDENTIAL,
            Broker::PASSWORD,
            developer.token(),
            server.token(),
        ] {
            assert!(!text.contains(value), "{value} is in {place}");
        }
    }
}

#[tokio::test]
async fn a_wrong_or_missing_key_stops_start_up_and_changes_nothing() {
    let (mut server, stranger) = (Server::start().await, Server::start().await);
    server
        .put(&path::secret("kept"), json!({"values": {"a": 1}}))
        .await
        .expect(201);
    server.kill();
    let before = files_under(&server.data_dir());
    let garbage = server.scratch_dir().join("garbage.key");
    fs::write(&garbage, "not a key").unwrap();
    let missing = server.scratch_dir().join("missing.key");

    for key_file in [
        stranger.data_dir().join("secret.key"),
        garbage,
        missing.clone(),
    ] {
        let mut refused = Process::spawn(
            &mut server
                .settings()
                .flag("--key-file", key_file.display())
                .command(),
        );
        assert!(!refused.exit().await.success());
        assert!(refused.stderr().contains("key"), "{}", refused.stderr());
        assert!(
            files_under(&server.data_dir()) == before && !missing.exists(),
            "{key_file:?} changed something"
        );
    }
    server.restart().await;
    assert_eq!(
        server.get(&path::secret("kept")).await.expect(200)["values"]["a"],
        1
    );
}
