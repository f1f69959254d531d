//! A Valkey or Redis of the test's own, from the program in `SUTLER_TEST_VALKEY_SERVER`.

use std::{fs, process::Command};

use parking_lot::Mutex;
use redis::{Connection, FromRedisValue, Value};
use tempfile::TempDir;

use crate::{drivers::tls::write_certificate, support::*};

pub const ADMIN_PASSWORD: &str = "the-admin's-password-@/%";
/// As in the manual.
const ADMIN_RULES: &str = "~* +acl +ping +info +config|get +command|info +select +watch +unwatch +multi +exec \
    +set +unlink +scan +dbsize +memory|usage +flushdb +bgsave";

pub struct Daemon {
    /// Whether instances are numbered databases.
    pub is_numbered: bool,
    pub plain: ReservedPort,
    pub tls: ReservedPort,
    /// The authority of its certificate.
    pub bundle: String,
    /// They follow the usual ones, from the next start on.
    pub options: Vec<&'static str>,
    pub process: Option<Process>,
    pub directory: TempDir,
}

impl Daemon {
    pub async fn with(options: &[&'static str]) -> Self {
        let directory = TempDir::new().unwrap();
        let users = format!(
            "user default off ~* &* +@all\nuser root on >root ~* &* +@all\nuser sutler on >{ADMIN_PASSWORD} {ADMIN_RULES}\n"
        );
        fs::write(directory.path().join("users.acl"), users).unwrap();
        let mut daemon = Self {
            is_numbered: program().ends_with("valkey-server"),
            plain: ReservedPort::any(),
            tls: ReservedPort::any(),
            bundle: write_certificate(directory.path()),
            options: options.to_vec(),
            process: None,
            directory,
        };
        daemon.launch().await;
        daemon
    }

    pub async fn launch(&mut self) {
        // Only processes are killed here, so syncs would prove nothing. The slow log serves as a log of commands.
        let options = format!(
            "--bind 127.0.0.1 --port {} --aclfile users.acl --appendonly yes --appendfsync no --databases 64 \
             --tls-port {} --tls-cert-file server.crt --tls-key-file server.key --tls-auth-clients no \
             --slowlog-log-slower-than 0 --slowlog-max-len 10000",
            self.plain.port, self.tls.port
        );
        let mut server = Command::new(program());
        server.args(options.split(' ')).args(&self.options);
        self.process = Some(Process::spawn(server.current_dir(&self.directory)));
        let answers = async || self.root().ok()?.run::<u64>("DBSIZE").ok();
        eventually("the server answers", answers).await;
    }

    pub fn root(&self) -> Result<Session, String> {
        Session::open(
            &format!("redis://root:root@127.0.0.1:{}", self.plain.port),
            "",
        )
    }

    pub fn ok<T: FromRedisValue>(&self, command: &str) -> T {
        self.root().unwrap().ok(command)
    }
}

pub fn program() -> String {
    std::env::var("SUTLER_TEST_VALKEY_SERVER").expect("SUTLER_TEST_VALKEY_SERVER is set")
}

/// The server answers at once, so its calls may block.
pub struct Session {
    connection: Mutex<Connection>,
    pub prefix: String,
}

impl Session {
    pub fn open(uri: &str, prefix: &str) -> Result<Self, String> {
        let connection = redis::Client::open(uri).unwrap().get_connection();
        Ok(Self {
            connection: connection.map_err(|it| it.to_string())?.into(),
            prefix: prefix.to_owned(),
        })
    }

    /// `command` has a space between its arguments and none in them.
    pub fn run<T: FromRedisValue>(&self, command: &str) -> Result<T, String> {
        let mut words = redis::Cmd::new();
        words.arg(Vec::from_iter(command.split(' ')));
        let answer = words.query(&mut *self.connection.lock());
        answer.map_err(|it| format!("{}: {it}", it.code().unwrap_or_default()))
    }

    #[track_caller]
    pub fn ok<T: FromRedisValue>(&self, command: &str) -> T {
        self.run(command)
            .unwrap_or_else(|error| panic!("{command}: {error}"))
    }

    #[track_caller]
    pub fn assert_denied(&self, command: &str) {
        let refusal = self.run::<Value>(command).expect_err(command);
        let is_by_acl = ["NOPERM", "ACL", "can't access"]
            .iter()
            .any(|it| refusal.contains(it));
        assert!(is_by_acl, "{command}: {refusal}");
    }
}
