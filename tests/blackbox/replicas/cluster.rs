//! A PostgreSQL server for one test alone, to stop, reconfigure or fail over.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
};

use tempfile::TempDir;

use crate::support::{ReservedPort, Server, eventually, psql};

pub struct Cluster {
    folder: TempDir,
    pub port: u16,
    _reservation: ReservedPort,
}

impl Cluster {
    pub fn start() -> Self {
        let cluster = Self::unstarted();
        cluster.run("initdb --no-sync -A trust -U postgres -E UTF8 --no-locale data");
        cluster.serve_on(cluster.port);
        cluster
    }

    fn unstarted() -> Self {
        let folder = TempDir::new().unwrap();
        // PostgreSQL may run as another user.
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        let reservation = ReservedPort::any();
        Self {
            folder,
            port: reservation.port,
            _reservation: reservation,
        }
    }

    /// A stopped copy, like an asynchronous standby that receives nothing more.
    pub fn copy(&self) -> Self {
        let copy = Self::unstarted();
        copy.run(&format!(
            "pg_basebackup -d {} -c fast --no-sync -D data",
            self.url()
        ));
        copy
    }

    pub fn serve_on(&self, port: u16) {
        let options = format!("-F -h 127.0.0.1 -p {port} -k $PWD");
        self.run(&format!("pg_ctl -D data -l log -o \"{options}\" start"));
    }

    pub fn stop(&self) {
        self.run("pg_ctl -D data -m immediate stop");
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Runs a shell line in this cluster's folder, as PostgreSQL's user and with its programs at hand.
    pub fn command(&self, line: &str) -> Command {
        let shell =
            std::env::var("SUTLER_TEST_PG_SHELL").expect("the lane sets SUTLER_TEST_PG_SHELL");
        let mut command = Command::new(shell);
        command.arg(line).current_dir(&self.folder);
        command
    }

    pub fn run(&self, line: &str) {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }

    pub fn sql(&self, sql: &str) -> String {
        psql(&self.url(), sql).unwrap()
    }

    /// Returns once new sessions have the value.
    pub async fn set(&self, name: &str, value: &str) {
        let url = format!(
            "{}?options=-cdefault_transaction_read_only%3Doff",
            self.url()
        );
        psql(&url, &format!("ALTER SYSTEM SET {name} = '{value}'")).unwrap();
        self.sql("SELECT pg_reload_conf()");
        eventually("the setting is in force", async || {
            (self.sql(&format!("SHOW {name}")) == value).then_some(())
        })
        .await;
    }

    pub async fn replica(&self) -> Server {
        Server::builder().flag("--store", self.url()).start().await
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // It may be stopped already.
        let _ = self.command("pg_ctl -D data -m immediate stop").output();
    }
}
