//! Any step can be repeated: after a crash of Sutler or of the server between any two commands, twice at once, or late.

use std::{path::PathBuf, process::Command};

use serde_json::{Value, json};

use super::{
    fixture::{Client, Fixture},
    setup::*,
};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// The command still reaches the server, perhaps while its replay does.
    SutlerKilled,
    ServerRestarted,
}

pub async fn killed_at_each_command<F: Fixture>(setup: Setup<F>) {
    sweep(setup, Fault::SutlerKilled, 0, 1).await;
}

/// A restart is slow, so the short form takes only some commands. It skips the first two, which mostly read.
pub async fn server_restarted_at_each_command<F: Fixture>(setup: Setup<F>) {
    let is_full = std::env::var_os("SUTLER_TEST_FULL").is_some();
    let (first, stride) = match is_full {
        true => (0, 1),
        false => (2, F::RESTART_STRIDE),
    };
    sweep(setup, Fault::ServerRestarted, first, stride).await;
}

/// Round `n` goes through an instance's life, with a fault at the command `n` of each operation.
async fn sweep<F: Fixture>(setup: Setup<F>, fault: Fault, first: usize, stride: usize) {
    let mut sweep = Sweep {
        setup,
        fault,
        at: first,
        faults: 0,
    };
    loop {
        let before = sweep.faults;
        sweep.round().await;
        if sweep.faults == before {
            break;
        }
        sweep.at += stride;
    }
    println!("{fault:?} at {} commands", sweep.faults);
    let fewest = if first == 0 { 6 } else { 3 };
    assert!(sweep.faults >= fewest, "the proxy saw too few commands");
}

struct Sweep<F> {
    setup: Setup<F>,
    fault: Fault,
    at: usize,
    faults: usize,
}

impl<F: Fixture> Sweep<F> {
    async fn round(&mut self) {
        let api = Api::clone(&self.setup.sutler);
        let (instance, binding) = (path::instance("db"), path::binding("app"));
        let is_current = |it: &Value| is_settled(it) && is_true(it, "UpToDate");

        let spec = json!({"spec": {"class": F::CLASS, "plan": "small"}});
        self.disturb(api.put(&instance, spec), &instance, Some(is_current))
            .await;
        let spec = json!({"spec": {"instanceRef": {"name": "db"}, "rotationOverlap": "1ms"}});
        self.disturb(api.put(&binding, spec), &binding, Some(is_current))
            .await;
        let first = self.client().await;
        first.add("notes", "kept").await.unwrap();
        first.leave_traces().await;

        let spec = json!({"spec": {"rotationRequests": 1}});
        self.disturb(api.patch(&binding, spec), &binding, Some(is_rotated))
            .await;
        assert!(first.read("notes").await.is_err());
        let spec = json!({"spec": {"plan": "large"}});
        self.disturb(api.patch(&instance, spec), &instance, Some(is_current))
            .await;
        let name = name_at_server(&api.ready(&instance).await);
        assert_eq!(self.setup.server.setting(&name).await, LARGE);
        let second = self.client().await;
        assert_eq!(second.read("notes").await.unwrap(), ["kept"]);
        second.leave_traces().await;

        self.disturb(api.delete(&binding), &binding, None).await;
        self.disturb(api.delete(&instance), &instance, None).await;
    }

    async fn client(&self) -> F::Client {
        self.setup
            .client(&self.setup.credentials("app").await)
            .await
    }

    /// Sends `write`, and waits until the object `is_done`, or with `None`, is gone.
    async fn disturb(&mut self, write: Request, path: &str, is_done: Option<fn(&Value) -> bool>) {
        let api = Api::clone(&self.setup.sutler);
        let done = async || match is_done {
            Some(is_done) => drop(api.until(path, is_done).await),
            None => api.gone(path).await,
        };
        let mut commands = self.setup.proxy.hold_commands();
        let reply = write.await;
        assert!(reply.status < 300, "{reply}");
        let chosen = async {
            for _ in 0..self.at {
                commands.recv().await;
            }
            commands.recv().await
        };
        let held = tokio::select! {
            held = chosen => held,
            () = done() => None,
        };
        drop(commands);
        if let Some(command) = held {
            self.faults += 1;
            match self.fault {
                Fault::SutlerKilled => {
                    self.setup.sutler.kill();
                    drop(command);
                    self.setup.sutler.restart().await;
                }
                Fault::ServerRestarted => {
                    drop(command);
                    self.setup.server.stop().await;
                    self.setup.server.start_again().await;
                }
            }
            done().await;
        }
        let when = format!("{:?} at command {} after {reply}", self.fault, self.at);
        self.setup.assert_server_agrees(&when).await;
    }
}

/// Kills Sutler as it begins the call that `write` causes, and copies its data: started, both send that call.
async fn fork_at_call<F: Fixture>(
    setup: &mut Setup<F>,
    write: impl IntoFuture<Output = Reply>,
) -> ServerBuilder {
    let mut commands = setup.proxy.hold_commands();
    let reply = write.await;
    assert!(reply.status < 300, "{reply}");
    let _first = commands.recv().await;
    setup.sutler.kill();
    let copy: PathBuf = setup
        .sutler
        .scratch_dir()
        .join(fastrand::u64(..).to_string());
    let mut cp = Command::new("cp");
    cp.arg("-a").arg(setup.sutler.data_dir()).arg(&copy);
    assert!(cp.status().unwrap().success());
    let twin = setup.sutler.settings().flag("--data-dir", copy.display());
    twin.flag("--listen", "127.0.0.1:0")
}

pub async fn sent_twice_at_once<F: Fixture>(mut setup: Setup<F>) {
    let instance = path::instance("db");
    for spec in [
        Some(json!({"spec": {"class": F::CLASS, "plan": "small"}})),
        Some(json!({"spec": {"class": F::CLASS, "plan": "large"}})),
        None,
    ] {
        let write = match &spec {
            Some(spec) => setup.sutler.put(&instance, spec.clone()),
            None => setup.sutler.delete(&instance),
        };
        let twin = fork_at_call(&mut setup, write).await;
        let mut commands = setup.proxy.hold_commands();
        let twin = twin.start().await;
        setup.sutler.restart().await;
        let both = (commands.recv().await, commands.recv().await);
        drop((commands, both));
        for sutler in [&setup.sutler, &twin] {
            match spec {
                Some(_) => drop(sutler.until_true(&instance, "UpToDate").await),
                None => sutler.gone(&instance).await,
            }
        }
        setup.assert_server_agrees("after two at once").await;
    }
}

pub async fn late_bind_keeps_the_password<F: Fixture>(mut setup: Setup<F>) {
    setup.provision("db").await;
    let spec = json!({"spec": {"instanceRef": {"name": "db"}}});
    let (api, binding) = (Api::clone(&setup.sutler), path::binding("app"));
    // The first command may be of a fetch of the new instance. Both copies must have the bind, with its id.
    let write = async {
        let reply = api.put(&binding, spec).await;
        let is_binding = |it: &Value| it["status"]["currentOperation"].is_object();
        api.until(&binding, is_binding).await;
        reply
    };
    let twin = fork_at_call(&mut setup, write).await;
    setup.sutler.restart().await;
    let credentials = setup.credentials("app").await;

    let mut commands = setup.proxy.hold_commands();
    let mut late = Process::spawn(&mut twin.env("SUTLER_CRASH_AT", "after-call:1").command());
    commands.recv().await;
    drop(commands);
    late.exit().await;
    assert_says(&late.stderr(), &["crashing at after-call:1"]);
    setup.assert_can_write(&credentials).await;
    setup.assert_server_agrees("after a late bind").await;
}

pub async fn bindings_survive_a_restart<F: Fixture>(mut setup: Setup<F>) {
    setup.provision("db").await;
    let rotated = setup.bind("app", "db", "writer").await;
    let unbound = setup.bind("leaving", "db", "writer").await;
    setup.client(&unbound).await.leave_traces().await;
    let current = setup.rotate("app").await;
    setup.sutler.remove(&path::binding("leaving")).await;
    // With Sutler away, only what the server has saved counts.
    setup.sutler.kill();
    setup.server.stop().await;
    setup.server.start_again().await;

    let client = setup.client(&current).await;
    client.add("notes", "after").await.unwrap();
    for revoked in [&rotated, &unbound] {
        let works = setup.server.connect(revoked).await.is_ok();
        assert!(!works, "a revoked login came back");
    }
    setup.sutler.restart().await;
    setup.assert_server_agrees("after a restart").await;
}

pub async fn delays_no_other<F: Fixture>(mut setup: Setup<F>) {
    /// More than a controller has workers.
    const SLOW: usize = 130;
    const DOWN: usize = 10;
    // No call that is held ends by itself while the test waits.
    let patient = |it: ServerBuilder| it.flag("--broker-timeout", "1h").flag("--retry-max", "10s");
    setup.sutler.restart_with(patient).await;
    setup.register("healthy", json!({"class": "healthy"})).await;
    let full = json!({"class": "full", "maxInstances": 0});
    setup.register("full", full).await;
    setup.register("down", json!({"class": "down"})).await;
    let closed = ReservedPort::any();
    let moved = setup.broker_spec(closed.port);
    setup.sutler.edit("brokers/down", moved).await;

    let mut commands = setup.proxy.hold_commands();
    let order = async |name: &str, class: &str| {
        let spec = json!({"spec": {"class": class, "plan": "small"}});
        setup.sutler.put(&path::instance(name), spec).await
    };
    let classes = [F::CLASS; SLOW].into_iter().chain(["down"; DOWN]);
    let create = async |(number, class)| order(&format!("stuck-{number}"), class).await.expect(201);
    futures_util::future::join_all(classes.enumerate().map(create)).await;
    order("more", "full").await.refused(422, &["full"]);
    let held = commands.recv().await;

    order("db", "healthy").await.expect(201);
    let client = setup.new_client("app", "db", "writer").await;
    client.add("notes", "x").await.unwrap();
    setup.remove_instance("db").await;
    let waiting = setup
        .sutler
        .get(&path::collection("serviceinstances"))
        .await;
    let unready = waiting
        .items()
        .into_iter()
        .filter(|it| !is_true(it, "Ready"));
    assert_eq!(unready.count(), SLOW + DOWN);
    // To drop them would let them go on to a server that the next test may be using.
    std::mem::forget((commands, held));
}
