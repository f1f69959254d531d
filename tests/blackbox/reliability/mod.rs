//! The checks that `docs/guarantees.md` names. Each runs a short form unless `SUTLER_TEST_FULL` is set.

mod backup;
#[cfg(debug_assertions)]
mod crash_sweep;
mod damage;
mod fixtures;
mod full_disk;
mod history;
#[cfg(debug_assertions)]
mod key_change;
#[cfg(target_os = "linux")]
mod memory_cap;
mod requests;
mod start_up;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::support::*;

fn short_or_full<T>(short: T, full: T) -> T {
    match std::env::var_os("SUTLER_TEST_FULL") {
        Some(flag) if !flag.is_empty() => full,
        _ => short,
    }
}

fn small() -> Value {
    json!({"class": "kv", "plan": "small"})
}

/// A Blueprint whose `deploy` makes an instance and a binding, and whose `backup` calls `hook`.
fn blueprint(hook: &str) -> Value {
    let plan = |tasks: &[&str]| {
        let step = |task: &&str| json!({"name": task, "tasks": [task]});
        json!({"phases": [{"name": "main", "steps": Value::from_iter(tasks.iter().map(step))}]})
    };
    json!({
        "family": "shop", "version": "1.0.0", "allowedHosts": ["127.0.0.1"],
        "resources": {
            "db": {"kind": "ServiceInstance", "spec": small()},
            "app": {"kind": "ServiceBinding", "spec": {"instanceRef": {"name": "${names.db}"}}},
        },
        "tasks": {
            "db": {"apply": ["db"]},
            "app": {"apply": ["app"]},
            "hook": {"http": {"method": "POST", "url": hook}},
        },
        "plans": {"deploy": plan(&["db", "app"]), "backup": plan(&["hook"])},
    })
}

fn restore(file: &Path, data_dir: &Path, key_file: &Path) -> Process {
    let mut command = sutler();
    command.arg("restore").arg(file);
    command.arg("--data-dir").arg(data_dir);
    Process::spawn(command.arg("--key-file").arg(key_file))
}

fn back_up(api: &Api, file: &Path) -> Process {
    let connection = ["--server", api.url(), "--token", api.token()];
    Process::spawn(sutler().arg("backup").arg(file).args(connection))
}

async fn succeeds(mut process: Process) {
    assert!(process.exit().await.success());
}

/// Every file below `folder`, by its path from there.
fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut all = BTreeMap::new();
    for item in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(item.file_name());
        if item.path().is_dir() {
            let below = files(&item.path()).into_iter();
            all.extend(below.map(|(rest, bytes)| (name.join(rest), bytes)));
        } else {
            all.insert(name, fs::read(item.path()).unwrap());
        }
    }
    all
}
