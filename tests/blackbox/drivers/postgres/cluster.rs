//! A stock PostgreSQL of the test's own, from the programs in `SUTLER_TEST_POSTGRES_PROGRAMS`.

use std::{
    fs,
    os::unix::{fs::chown, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio_postgres::{Config, NoTls, SimpleQueryMessage};

use crate::{drivers::setup::text, support::*};

pub const ADMIN_PASSWORD: &str = "the admin's \"password\" @/%";
const SUPERUSER_PASSWORD: &str = "superuser";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Cluster {
    pub port: u16,
    pub version: u32,
    pub runs: Vec<Process>,
    directory: TempDir,
    _reservation: ReservedPort,
}

impl Cluster {
    /// `prepare` may add to the data directory before the first start.
    pub async fn start_with(prepare: impl FnOnce(&Path)) -> Self {
        let reservation = ReservedPort::any();
        let mut cluster = Self {
            port: reservation.port,
            version: 0,
            runs: Vec::new(),
            directory: TempDir::new().unwrap(),
            _reservation: reservation,
        };
        let home = cluster.directory.path();
        give_to_server(home);
        fs::write(home.join("password"), SUPERUSER_PASSWORD).unwrap();
        let options =
            "-D data -U postgres --pwfile password -A scram-sha-256 -E UTF8 --no-locale -N";
        let made = cluster.program("initdb").args(options.split(' ')).output();
        assert!(made.as_ref().unwrap().status.success(), "{made:?}");
        let version = fs::read_to_string(home.join("data/PG_VERSION")).unwrap();
        cluster.version = version.trim().parse().unwrap();
        prepare(&home.join("data"));
        cluster.launch().await;
        let password = postgres_protocol::password::scram_sha_256(ADMIN_PASSWORD.as_bytes());
        let admin = format!("CREATE ROLE sutler LOGIN CREATEDB CREATEROLE PASSWORD '{password}'");
        cluster.sql("postgres", &admin).await;
        cluster
    }

    /// Its log and the rest stay on the usual disk, so it outlives a full `folder`.
    pub async fn with_databases_in(folder: &Path) -> Self {
        Self::start_with(|data| {
            let moved = Command::new("mv")
                .arg(data.join("base"))
                .arg(folder)
                .status();
            assert!(moved.unwrap().success());
            std::os::unix::fs::symlink(folder.join("base"), data.join("base")).unwrap();
        })
        .await
    }

    pub async fn launch(&mut self) {
        let mut server = self.program("postgres");
        server.args(["-D", "data", "-p", &self.port.to_string()]);
        // Only processes are killed here, so syncs would prove nothing.
        server.args([
            "--listen_addresses=127.0.0.1",
            "--unix_socket_directories=",
            "--fsync=off",
            "--shared_buffers=16MB",
            "--log_statement=ddl",
            "--max_prepared_transactions=10",
        ]);
        self.runs.push(Process::spawn(&mut server));
        let accepts = async || self.superuser("postgres").await.ok();
        eventually("PostgreSQL accepts connections", accepts).await;
    }

    /// An immediate shutdown, which needs crash recovery.
    pub async fn crash(&mut self) {
        self.signal_quit();
        self.runs.last_mut().unwrap().exit().await;
    }

    fn signal_quit(&self) {
        let pid = self
            .runs
            .last()
            .and_then(|it| Pid::from_raw(it.pid().cast_signed()));
        kill_process(pid.unwrap(), Signal::QUIT).unwrap();
    }

    pub fn program(&self, name: &str) -> Command {
        let programs = std::env::var_os("SUTLER_TEST_POSTGRES_PROGRAMS");
        let programs = PathBuf::from(programs.expect("SUTLER_TEST_POSTGRES_PROGRAMS is set"));
        let mut command = Command::new(programs.join(name));
        command.current_dir(self.directory.path());
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    pub async fn superuser(&self, database: &str) -> Result<Session, String> {
        self.login("postgres", SUPERUSER_PASSWORD, database).await
    }

    pub fn superuser_url(&self) -> String {
        let port = self.port;
        format!(
            "postgres://postgres:{SUPERUSER_PASSWORD}@127.0.0.1:{port}/postgres?sslmode=disable"
        )
    }

    /// Runs `commands` as a superuser, and gives the first column.
    pub async fn sql(&self, database: &str, commands: &str) -> Vec<String> {
        self.superuser(database).await.unwrap().ok(commands).await
    }

    /// With these credentials, but to any database.
    pub async fn enter(&self, credentials: &Value, database: &str) -> Result<Session, String> {
        let (user, password) = (&credentials["username"], &credentials["password"]);
        self.login(text(user), text(password), database).await
    }

    pub async fn login(
        &self,
        user: &str,
        password: &str,
        database: &str,
    ) -> Result<Session, String> {
        let mut config = Config::new();
        config.host("127.0.0.1").port(self.port);
        Session::open(config.user(user).password(password).dbname(database)).await
    }
}

impl Drop for Cluster {
    /// The server's children go too, which a plain kill would leave behind.
    fn drop(&mut self) {
        let lock = self.directory.path().join("data/postmaster.pid");
        if lock.exists() {
            self.signal_quit();
            let started = std::time::Instant::now();
            while lock.exists() && started.elapsed() < PATIENCE {
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
        }
    }
}

pub fn give_to_server(path: &Path) {
    if geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

pub struct Session(tokio_postgres::Client);

impl std::fmt::Debug for Session {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("an open session")
    }
}

impl Session {
    pub async fn open(config: &Config) -> Result<Self, String> {
        let (client, connection) = config.connect(NoTls).await.map_err(describe)?;
        tokio::spawn(connection);
        Ok(Self(client))
    }

    /// The first column of every row, or the error.
    pub async fn run(&self, commands: &str) -> Result<Vec<String>, String> {
        let messages = self.0.simple_query(commands).await.map_err(describe)?;
        let first = |message: &SimpleQueryMessage| match message {
            SimpleQueryMessage::Row(row) => Some(row.get(0).unwrap_or_default().to_owned()),
            _ => None,
        };
        Ok(messages.iter().filter_map(first).collect())
    }

    pub async fn ok(&self, commands: &str) -> Vec<String> {
        let ended = self.run(commands).await;
        ended.unwrap_or_else(|error| panic!("{commands}: {error}"))
    }
}

fn describe(error: tokio_postgres::Error) -> String {
    sutler_store::libpq::describe(&error)
}
