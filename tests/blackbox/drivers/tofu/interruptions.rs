//! A run ends with its server or its lease, and the next server finishes the work from the saved state.

use std::{fs, os::unix::fs::PermissionsExt};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::scene::*;

const KEY: &str = "a-sensitive-default";

/// `network` runs `first`. Then `disk` notes its shell, OpenTofu and whether an earlier shell still lives, and
/// waits for the file `go`.
fn slow_module(first: &str) -> String {
    let wait = "{ test ! -s pids || ! grep -qs '^State:.[RSD]' /proc/$(cut -d' ' -f1 pids)/status || touch overlap; } \
        && echo $$ $PPID > pids.new && mv pids.new pids && until test -e go; do sleep 0.1; done";
    format!("variable \"key\" {{\n default = {KEY:?}\n sensitive = true\n}}")
        + "\nresource \"terraform_data\" \"key\" { input = var.key }"
        + &resource("network", first, "depends_on = [terraform_data.key]")
        + &resource("disk", wait, "depends_on = [terraform_data.network]")
}

/// Orders the instance, and gives the processes of its run once that is waiting.
async fn run_begins(scene: &Scene) -> String {
    scene.order(json!({})).await;
    let is_told = |it: &_| messages(it).contains("creating terraform_data.disk");
    scene.sutler.until(INSTANCE, is_told).await;
    eventually("the run waits", async || scene.in_cloud("pids")).await
}

async fn all_end(pids: &str) {
    let has_ended = |pid| {
        fs::read_to_string(format!("/proc/{pid}/status"))
            .map_or(true, |it| it.contains("State:\tZ"))
    };
    eventually("the run's processes end", async || {
        pids.split_whitespace().all(has_ended).then_some(())
    })
    .await;
}

async fn finishes(scene: &Scene, sutler: &Api) {
    scene.put_in_cloud("go");
    sutler.ready(INSTANCE).await;
    assert_eq!(scene.in_cloud("disk").unwrap(), "made\n");
    assert_eq!(scene.in_cloud("overlap"), None);
    assert_says(&events(sutler).await, &["BrokerWarning", "cut short"]);
}

#[tokio::test]
#[ignore = "run by tests/interop/driver-tofu"]
async fn a_killed_server_leaves_no_process_or_file_and_state_was_saved_on_the_way() {
    // OpenTofu writes its state when a resource is done, 20 seconds or more after the first.
    let mut scene = Scene::with(&slow_module("sleep 21")).await;
    let pids = run_begins(&scene).await;
    let backup = scene.path("backup");
    let (url, token) = (
        scene.sutler.url().to_owned(),
        scene.sutler.token().to_owned(),
    );
    let succeeds = async |command: &mut _| assert!(Process::spawn(command).exit().await.success());
    let restored = scene.path("restored");
    let key_file = scene.sutler.data_dir().join("secret.key");
    succeeds(
        sutler()
            .args(["backup", "--server", &url])
            .arg(&backup)
            .env("SUTLER_TOKEN", token),
    )
    .await;

    scene.sutler.kill();
    all_end(&pids).await;
    scene.assert_no_run_is_left().await;
    assert_no_file_has(&backup, KEY);
    assert_no_file_has(&scene.sutler.data_dir(), KEY);

    let mut restore = sutler();
    restore
        .arg("restore")
        .arg(&backup)
        .arg("--data-dir")
        .arg(&restored)
        .arg("--key-file")
        .arg(&key_file);
    succeeds(&mut restore).await;
    let elsewhere = |it: ServerBuilder| {
        it.flag("--data-dir", restored.display())
            .flag("--key-file", key_file.display())
    };
    scene.sutler.restart_with(elsewhere).await;
    finishes(&scene, &scene.sutler).await;
    assert_eq!(scene.in_cloud("network").unwrap(), "made\n");
    scene.sutler.remove(INSTANCE).await;
    assert_eq!(
        (scene.in_cloud("network"), scene.in_cloud("disk")),
        (None, None)
    );
}

#[tokio::test]
#[ignore = "run by tests/interop/driver-tofu"]
async fn a_shutdown_saves_what_was_made() {
    let mut scene = Scene::with(&slow_module("true")).await;
    let pids = run_begins(&scene).await;
    assert!(scene.sutler.terminate().await.success());
    all_end(&pids).await;
    scene.sutler.restart().await;
    finishes(&scene, &scene.sutler).await;
    assert_eq!(scene.in_cloud("network").unwrap(), "made\n");
    scene.assert_hidden(KEY).await;
}

#[tokio::test]
#[ignore = "run by tests/interop/driver-tofu"]
async fn a_deletion_stops_the_run_and_destroys_what_it_made() {
    let scene = Scene::with(&slow_module("true")).await;
    let pids = run_begins(&scene).await;
    scene.sutler.remove(INSTANCE).await;
    all_end(&pids).await;
    assert_says(&events(&scene.sutler).await, &["cut short"]);
    assert_eq!(
        (scene.in_cloud("network"), scene.in_cloud("disk")),
        (None, None)
    );
}

#[tokio::test]
#[ignore = "run by tests/interop/driver-tofu"]
async fn a_paused_replica_loses_its_run_before_another_takes_it_up() {
    let scene = Scene::on(Server::builder(), &slow_module("true")).await;
    assert!(
        scene.sutler.postgres_url().is_some(),
        "the lane sets SUTLER_TEST_POSTGRES"
    );
    let second = (scene
        .sutler
        .settings()
        .flag("--data-dir", scene.path("second").display()))
    .flag(
        "--key-file",
        scene.sutler.data_dir().join("secret.key").display(),
    )
    .flag("--listen", "127.0.0.1:0");
    let second = second.start().await;
    let pids = run_begins(&scene).await;

    kill_process(
        Pid::from_raw(scene.sutler.pid() as i32).unwrap(),
        Signal::STOP,
    )
    .unwrap();
    let is_another = async || scene.in_cloud("pids").filter(|now| *now != pids);
    eventually("the other replica runs it", is_another).await;
    all_end(&pids).await;
    finishes(&scene, &second).await;
    assert_says(&events(&second).await, &["look in the cloud for"]);
}

#[tokio::test]
#[ignore = "run by tests/interop/driver-tofu"]
async fn a_state_that_cannot_be_read_is_a_failure_that_names_what_was_made() {
    // OpenTofu goes on writing to the file that it has open, and ends well.
    let spoil = "rm $HOME/state.json && mkdir $HOME/state.json";
    let scene = Scene::with(&resource("disk", spoil, "")).await;
    scene.order(json!({})).await;
    let stalled = scene.sutler.stalled(INSTANCE).await;
    assert_says(&messages(&stalled), &["cannot read the state"]);
    assert_says(
        &events(&scene.sutler).await,
        &["look in the cloud for terraform_data.disk (id "],
    );
}

#[tokio::test]
#[ignore = "run by tests/interop/driver-tofu"]
async fn what_only_the_errored_state_has_is_destroyed() {
    // Stands for a full disk: the state file is left empty, and OpenTofu's fallback has the state.
    let tools = tempfile::tempdir().unwrap();
    let program = tools.path().join("tofu");
    let script = r#"#!/bin/sh
        tofu "$@" || exit
        if [ "$1" = apply ] && [ -e "$CLOUD/disk" ]; then
          cp ../state.json errored.tfstate && : > ../state.json && exit 1
        fi
    "#;
    fs::write(&program, script).unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o700)).unwrap();
    let sutler = Server::builder()
        .on_sled()
        .flag("--tofu", program.display());
    let scene = Scene::on(sutler, &resource("disk", "touch proof", "")).await;
    scene.order(json!({})).await;
    scene.sutler.stalled(INSTANCE).await;
    assert!(scene.in_cloud("proof").is_some());
    assert_eq!(scene.in_cloud("disk"), None);
}
