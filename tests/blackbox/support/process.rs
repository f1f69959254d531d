//! A child process whose output goes to files: it can never block on a full pipe, and a test can
//! read the output at any time. The child dies with its handle.

use std::{
    fs::{self, File},
    process::{Child, Command, ExitStatus, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::wait::{Pace, eventually};

/// How many of the last lines of each stream a failed test shows.
const LINES_SHOWN: usize = 80;

/// The binary under test, cut off from the `SUTLER_*` settings and logins of whoever runs the tests.
pub fn sutler() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sutler"));
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("SUTLER_") {
            command.env_remove(name);
        }
    }
    command.env(
        "SUTLER_CONFIG_DIR",
        concat!(env!("CARGO_TARGET_TMPDIR"), "/no-logins"),
    );
    command
}

pub struct Process {
    child: Child,
    output: TempDir,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let output = TempDir::new().unwrap();
        let file = |name: &str| File::create(output.path().join(name)).unwrap();
        command
            .stdin(Stdio::null())
            .stdout(file("stdout"))
            .stderr(file("stderr"));
        Self {
            child: command.spawn().expect("the program starts"),
            output,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    /// What follows `prefix` on the first whole line of stdout that has it, or None if the
    /// process ends without printing one.
    pub async fn line_after(&mut self, prefix: &str) -> Option<String> {
        let mut pace = Pace::new();
        loop {
            let ended = self.child.try_wait().unwrap().is_some();
            let stdout = self.stdout();
            let mut whole = stdout
                .split_inclusive('\n')
                .filter(|line| line.ends_with('\n'));
            let found = whole.find_map(|line| line.split_once(prefix));
            if found.is_some() || ended {
                return found.map(|(_, rest)| rest.trim().to_owned());
            }
            assert!(pace.again().await, "the process never printed {prefix:?}");
        }
    }

    /// SIGKILL.
    pub fn kill(&mut self) {
        // Both fail only for a child that is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// SIGTERM, then waits for the exit.
    pub async fn terminate(&mut self) -> ExitStatus {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        self.exit().await
    }

    pub async fn exit(&mut self) -> ExitStatus {
        eventually("the process exits", async || self.child.try_wait().unwrap()).await
    }

    fn read(&self, name: &str) -> String {
        let bytes = fs::read(self.output.path().join(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            for name in ["stdout", "stderr"] {
                let text = self.read(name);
                let lines: Vec<_> = text.lines().collect();
                let tail = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
                eprintln!("---- {name} of process {} ----\n{tail}", self.pid());
            }
        }
    }
}
