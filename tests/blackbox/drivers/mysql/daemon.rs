//! A MariaDB or MySQL of the test's own: `SUTLER_TEST_MYSQL_SERVER`, on a copy of `SUTLER_TEST_MYSQL_DATA`.

use std::{env, path::Path, process::Command};

use mysql_async::{Conn, Opts, OptsBuilder, Row, prelude::Queryable};
use tempfile::TempDir;
use tokio::sync::Mutex;

use crate::{drivers::tls::write_certificate, support::*};

pub const ADMIN_PASSWORD: &str = "the admin's \"password\" @/%";

pub struct Daemon {
    pub is_mariadb: bool,
    pub reserved: ReservedPort,
    /// The authority of its certificate.
    pub bundle: String,
    process: Option<Process>,
    directory: TempDir,
}

impl Daemon {
    pub async fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let mut copy = Command::new("cp");
        copy.args(["-r", &variable("SUTLER_TEST_MYSQL_DATA"), "data"]);
        assert!(copy.current_dir(&directory).status().unwrap().success());
        let mut daemon = Self {
            is_mariadb: variable("SUTLER_TEST_MYSQL_SERVER").ends_with("mariadbd"),
            reserved: ReservedPort::any(),
            bundle: write_certificate(&directory.path().join("data")),
            process: None,
            directory,
        };
        daemon.launch().await;
        let can_kill = if daemon.is_mariadb {
            "CONNECTION ADMIN"
        } else {
            "CONNECTION_ADMIN"
        };
        let admin = format!(
            "CREATE USER sutler IDENTIFIED BY '{}';
             GRANT CREATE USER, PROCESS, {can_kill} ON *.* TO sutler;
             GRANT ALL ON `sutler%`.* TO sutler WITH GRANT OPTION;
             GRANT SELECT ON mysql.* TO sutler;
             SET GLOBAL general_log = ON",
            ADMIN_PASSWORD.replace('\'', "''")
        );
        daemon.sql(&admin).await;
        daemon
    }

    pub fn home(&self) -> &Path {
        self.directory.path()
    }

    pub async fn launch(&mut self) {
        let home = self.home().display();
        let mut server = Command::new(variable("SUTLER_TEST_MYSQL_SERVER"));
        server.args([
            "--no-defaults".to_owned(),
            format!("--datadir={home}/data"),
            format!("--tmpdir={home}"),
            format!("--socket={home}/socket"),
            format!("--general-log-file={home}/commands.log"),
            format!("--port={}", self.reserved.port),
        ]);
        // Only processes are killed here, so syncs would prove nothing.
        let common = "--user=root --bind-address=127.0.0.1 --skip-name-resolve --performance-schema=0 \
            --ssl-cert=server.crt --ssl-key=server.key --event-scheduler=ON --innodb-buffer-pool-size=32M \
            --innodb-flush-log-at-trx-commit=2 --innodb-use-native-aio=0 --innodb-flush-method=nosync";
        let own = match self.is_mariadb {
            true => "--innodb-log-file-size=16M",
            false => {
                "--mysqlx=0 --skip-log-bin --innodb-redo-log-capacity=32M --innodb-doublewrite=0"
            }
        };
        server.args(common.split(' ').chain(own.split(' ')));
        self.process = Some(Process::spawn(&mut server));
        let accepts = async || self.root().await.ok();
        eventually("the server accepts connections", accepts).await;
    }

    pub fn crash(&mut self) {
        self.process = None;
    }

    pub async fn root(&self) -> Result<Session, String> {
        let socket = self.home().join("socket").display().to_string();
        let options = OptsBuilder::default().user(Some("root"));
        Session::open(options.socket(Some(socket)).into()).await
    }

    /// Runs `commands` as root, and gives the first column.
    pub async fn sql(&self, commands: &str) -> Vec<String> {
        self.root().await.unwrap().ok(commands).await
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set"))
}

#[derive(Debug)]
pub struct Session(Mutex<Conn>);

impl Session {
    pub async fn open(options: Opts) -> Result<Self, String> {
        let options = OptsBuilder::from_opts(options).prefer_socket(false);
        let connection = Conn::new(options).await.map_err(|it| it.to_string())?;
        Ok(Self(connection.into()))
    }

    /// The first column of every row, or the error.
    pub async fn run(&self, commands: &str) -> Result<Vec<String>, String> {
        let mut connection = self.0.lock().await;
        let run = async {
            let (mut results, mut rows) = (connection.query_iter(commands).await?, Vec::new());
            while !results.is_empty() {
                rows.extend(results.collect::<Row>().await?);
            }
            results.drop_result().await.map(|()| rows)
        };
        let first = |row: Row| {
            row.get::<Option<String>, _>(0)
                .flatten()
                .unwrap_or_default()
        };
        let rows = run.await.map_err(|it| it.to_string())?;
        Ok(rows.into_iter().map(first).collect())
    }

    pub async fn ok(&self, commands: &str) -> Vec<String> {
        let ended = self.run(commands).await;
        ended.unwrap_or_else(|error| panic!("{commands}: {error}"))
    }
}
