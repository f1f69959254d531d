//! Whatever is killed during a dump, a verification, a restore or a clone, it ends whole and leaves nothing behind.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::*;

#[derive(Clone, Copy, Debug)]
pub enum Work {
    VerifiedSnapshot,
    Restore,
    Clone,
}

pub const WORKS: [Work; 3] = [Work::VerifiedSnapshot, Work::Restore, Work::Clone];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Victim {
    Sutler,
    Database,
    /// The first that runs at or after the chosen command.
    Program,
}

const VICTIMS: [Victim; 3] = [Victim::Program, Victim::Sutler, Victim::Database];

impl Work {
    pub fn path(self) -> String {
        match self {
            Self::VerifiedSnapshot => path::snapshot("new"),
            Self::Restore | Self::Clone => path::instance("new"),
        }
    }

    pub fn order<F: Fixture>(self, api: &Api) -> Request {
        let copy = |source| json!({"class": F::CLASS, "plan": "small", "source": source});
        let spec = match self {
            Self::VerifiedSnapshot => json!({"instanceRef": {"name": "db"}, "verify": true}),
            Self::Restore => copy(json!({"snapshot": "first"})),
            Self::Clone => copy(json!({"instance": "db"})),
        };
        api.put(&self.path(), json!({"spec": spec}))
    }

    /// Waits for its end, checks that it has all of `values` once, and removes it.
    pub async fn check<F: Fixture>(self, setup: &Setup<F>, values: &[String], when: &str) {
        let object = setup.settled_well(&self.path()).await;
        if let Self::VerifiedSnapshot = self {
            assert!(object["status"]["verifiedAt"].is_string(), "{when}");
            let dump = setup.sutler.get(&format!("{}/download", self.path())).await;
            let is_whole = values.iter().all(|it| dump.text.contains(it));
            assert!(is_whole, "{when}");
            setup.assert_nothing_strays(when).await;
            setup.sutler.remove(&self.path()).await;
        } else {
            let found = setup.writer_of("new").await.read("notes").await;
            assert!(found.unwrap() == values, "{when}");
            setup.assert_nothing_strays(when).await;
            setup.remove_instance("new").await;
        }
    }
}

/// Makes the instance `db` and its Snapshot `first`, and gives what they hold.
pub async fn prepare<F: Fixture>(setup: &Setup<F>) -> Vec<String> {
    let values = vec![noise(100_000), "last".to_owned()];
    setup.database_with(&values).await;
    setup.snapshot("first").await;
    values
}

/// The full form kills each victim at every command that the server gets, and the short form each at two.
pub async fn killed_at_each_stage<F: Fixture>(mut setup: Setup<F>) {
    let values = prepare(&setup).await;
    let is_full = std::env::var_os("SUTLER_TEST_FULL").is_some();
    for work in WORKS {
        let commands = disturb(&mut setup, work, Victim::Sutler, usize::MAX).await;
        work.check(&setup, &values, "undisturbed").await;
        assert!(commands > 20, "the proxy saw {commands} commands");
        let faults: Vec<_> = match is_full {
            true => (0..commands)
                .flat_map(|at| VICTIMS.map(|victim| (at, victim)))
                .collect(),
            false => (0..6)
                .map(|sixth| commands * sixth / 6)
                .zip(VICTIMS.into_iter().cycle())
                .collect(),
        };
        for (at, victim) in faults {
            disturb(&mut setup, work, victim, at).await;
            let when = format!("after {victim:?} was killed at command {at} of {work:?}");
            work.check(&setup, &values, &when).await;
        }
    }
}

/// Orders `work`, and kills `victim` while the command `at` is on its way. Gives how many commands went before.
async fn disturb<F: Fixture>(setup: &mut Setup<F>, work: Work, victim: Victim, at: usize) -> usize {
    let (api, path) = (Api::clone(&setup.sutler), work.path());
    let (mut commands, mut passed) = (setup.proxy.hold_commands(), 0);
    work.order::<F>(&api).await.expect(201);
    let chosen = async {
        loop {
            let command = commands.recv().await;
            if passed >= at && (victim != Victim::Program || kill_a_program(setup)) {
                return command;
            }
            passed += 1;
        }
    };
    let command = tokio::select! {
        command = chosen => command,
        _ = api.until(&path, is_settled) => None,
    };
    if command.is_none() {
        // MySQL's dumps are loaded by no program.
        let has_program = F::CLASS == "postgresql" || !matches!(work, Work::Restore);
        let was_due = victim == Victim::Program && at == 0 && has_program;
        assert!(!was_due, "no program ran");
        return passed;
    }
    match victim {
        Victim::Sutler => {
            let children = setup.children();
            setup.sutler.kill();
            let have_ended =
                async || (children.iter().all(|it| arguments_of(*it).is_none())).then_some(());
            eventually("its programs have died with Sutler", have_ended).await;
            drop((command, commands));
            setup.sutler.restart().await;
        }
        Victim::Database => {
            setup.server.stop().await;
            drop((command, commands));
            setup.server.start_again().await;
        }
        // It was killed as the command was chosen.
        Victim::Program => {}
    }
    passed
}

/// False if none runs. One can end by itself at any moment, so the look and the kill are one step.
fn kill_a_program<F: Fixture>(setup: &Setup<F>) -> bool {
    let kill = |pid: &u32| kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), Signal::KILL);
    setup.programs().iter().any(|pid| kill(pid).is_ok())
}
