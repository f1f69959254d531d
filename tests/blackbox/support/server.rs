//! `sutler serve` on a directory and a port of its own, so that tests run side by side.
//!
//! When `SUTLER_TEST_POSTGRES` holds a URL, each server gets a fresh database there instead of
//! sled, which runs the whole suite against the other backend.

use std::{
    collections::BTreeMap,
    ops::Deref,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
    sync::Arc,
};

use tempfile::TempDir;

use super::{
    api::Api,
    database::{self, Database},
    ports::ReservedPort,
    process::{Process, sutler},
    wait::Pace,
};

pub const ADMIN_TOKEN: &str = "black-box-admin-token-0123456789";
const LISTENING: &str = "Sutler is listening on ";
const ANY_PORT: &str = "127.0.0.1:0";

/// A running server. It dereferences to an [`Api`] that holds the admin token.
pub struct Server {
    api: Api,
    /// Every run, the present one last. Declared first, so they die before their files go.
    runs: Vec<Process>,
    settings: ServerBuilder,
    database: Option<Database>,
    directory: TempDir,
}

#[derive(Clone)]
pub struct ServerBuilder {
    flags: BTreeMap<String, Option<String>>,
    environment: BTreeMap<String, String>,
    trusted_pem: Option<String>,
    wants_postgres: bool,
    reservation: Option<Arc<ReservedPort>>,
}

impl ServerBuilder {
    /// Sets a flag, replacing any earlier value.
    pub fn flag(mut self, name: &str, value: impl ToString) -> Self {
        self.flags.insert(name.into(), Some(value.to_string()));
        self
    }

    /// Sets a flag that takes no value.
    pub fn switch(mut self, name: &str) -> Self {
        self.flags.insert(name.into(), None);
        self
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.environment.insert(name.into(), value.to_string());
        self
    }

    /// Drops a flag or an environment variable. Without `SUTLER_ADMIN_TOKEN`, the client takes
    /// its token from `admin.token`.
    pub fn without(mut self, name: &str) -> Self {
        self.flags.remove(name);
        self.environment.remove(name);
        self
    }

    /// Has the client trust this certificate, for a server given `--tls-cert`.
    pub fn trusting(mut self, pem: &str) -> Self {
        self.trusted_pem = Some(pem.into());
        self
    }

    /// Stays on sled in every run of the suite, for a test about sled's own files.
    pub fn on_sled(mut self) -> Self {
        self.wants_postgres = false;
        self
    }

    pub async fn start(mut self) -> Server {
        let directory = TempDir::new().unwrap();
        if !self.flags.contains_key("--data-dir") {
            self = self.flag("--data-dir", directory.path().join("data").display());
        }
        if self.flags.get("--listen").and_then(Option::as_deref) == Some(ANY_PORT) {
            let port = self.reservation.insert(ReservedPort::any().into()).port;
            self = self.flag("--listen", format!("127.0.0.1:{port}"));
        }
        let wanted = self.wants_postgres && !self.flags.contains_key("--store");
        let database = wanted.then(Database::empty);
        if let Some(database) = &database {
            let snapshots = format!("file://{}/snapshots", directory.path().display());
            self = (self.flag("--store", database.url())).env("SUTLER_SNAPSHOT_URL", snapshots);
        }
        let mut process = Process::spawn(&mut self.command());
        let url = process
            .line_after(LISTENING)
            .await
            .expect("the server starts");
        let address = url.split_once("://").expect("a URL is printed").1;
        let settings = self.flag("--listen", address);
        Server {
            api: settings.api(&url),
            runs: vec![process],
            settings,
            database,
            directory,
        }
    }

    /// The command line, for a start that is meant to fail: run it with [`Process::spawn`].
    pub fn command(&self) -> Command {
        let mut command = sutler();
        command.arg("serve").envs(&self.environment);
        for (name, value) in &self.flags {
            command.arg(name).args(value);
        }
        command
    }

    fn data_dir(&self) -> PathBuf {
        self.flags["--data-dir"].as_deref().unwrap().into()
    }

    fn api(&self, url: &str) -> Api {
        let given = self.environment.get("SUTLER_ADMIN_TOKEN").cloned();
        let saved = || std::fs::read_to_string(self.data_dir().join("admin.token")).ok();
        let token = given
            .or_else(saved)
            .expect("an admin token is given or saved");
        Api::trusting(url, self.trusted_pem.as_deref()).with_token(token.trim())
    }
}

impl Server {
    pub async fn start() -> Self {
        Self::builder().start().await
    }

    /// A free port, a known admin token, and backoffs short enough for tests.
    pub fn builder() -> ServerBuilder {
        ServerBuilder {
            flags: BTreeMap::new(),
            environment: BTreeMap::new(),
            trusted_pem: None,
            wants_postgres: database::cluster().is_some(),
            reservation: None,
        }
        .env("SUTLER_ADMIN_TOKEN", ADMIN_TOKEN)
        .flag("--listen", ANY_PORT)
        .flag("--poll-min", "10ms")
        .flag("--poll-max", "100ms")
        .flag("--retry-min", "20ms")
        .flag("--retry-max", "200ms")
    }

    /// What this server runs with, its directory, store and port included.
    pub fn settings(&self) -> ServerBuilder {
        self.settings.clone()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.settings.data_dir()
    }

    /// A directory for the test's own files, which goes with the server.
    pub fn scratch_dir(&self) -> &Path {
        self.directory.path()
    }

    /// The URL of the database made for this server, when the suite runs on PostgreSQL.
    pub fn postgres_url(&self) -> Option<&str> {
        self.database.as_ref().map(Database::url)
    }

    pub fn pid(&self) -> u32 {
        self.runs.last().unwrap().pid()
    }

    /// What the present run has printed.
    pub fn stdout(&self) -> String {
        self.runs.last().unwrap().stdout()
    }

    /// The log (stderr) of all runs so far.
    pub fn logs(&self) -> String {
        self.runs.iter().map(Process::stderr).collect()
    }

    /// SIGKILL.
    pub fn kill(&mut self) {
        self.runs.last_mut().unwrap().kill();
    }

    /// SIGTERM, then waits for the exit.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.runs.last_mut().unwrap().terminate().await
    }

    /// Starts again on the same port and directory, after a SIGKILL if it still runs.
    pub async fn restart(&mut self) {
        self.restart_with(|settings| settings).await;
    }

    pub async fn restart_with(&mut self, change: impl FnOnce(ServerBuilder) -> ServerBuilder) {
        self.kill();
        self.settings = change(self.settings());
        let mut pace = Pace::new();
        loop {
            let mut process = Process::spawn(&mut self.settings.command());
            if let Some(url) = process.line_after(LISTENING).await {
                self.api = self.settings.api(&url);
                self.runs.push(process);
                return;
            }
            // A child that the killed server had just forked holds its socket until it execs.
            let port_taken = process.stderr().contains("Address already in use");
            assert!(
                port_taken && pace.again().await,
                "the server did not start again"
            );
        }
    }
}

impl Deref for Server {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
