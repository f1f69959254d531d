//! Servers that are slow to start, and so pass from one test to the next.

use std::{
    fs::{self, File},
    ops::{Deref, DerefMut},
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
};

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::support::*;

/// A shell line that runs in a folder of its own. All that it starts is killed with it, and when the tests end.
pub struct Daemon {
    pub ports: Vec<u16>,
    line: String,
    shell: Option<Child>,
    home: TempDir,
    _reservations: Vec<ReservedPort>,
}

impl Daemon {
    /// `prepare` gets the folder and the free ports, and gives the line.
    pub fn new<const PORTS: usize>(prepare: impl FnOnce(&Path, [u16; PORTS]) -> String) -> Self {
        let reservations = [(); PORTS].map(|()| ReservedPort::any());
        let ports = reservations.each_ref().map(|it| it.port);
        let home = TempDir::new().unwrap();
        Self {
            line: prepare(home.path(), ports),
            ports: ports.into(),
            shell: None,
            home,
            _reservations: reservations.into(),
        }
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// The shell kills its own process group once its input closes.
    pub fn start(&mut self) {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.home().join("log"))
            .unwrap();
        let mut shell = self.shell(&format!("({}) & read -r _; kill -s KILL 0", self.line));
        shell.process_group(0).stdin(Stdio::piped());
        shell.stdout(log.try_clone().unwrap()).stderr(log);
        self.shell = Some(shell.spawn().unwrap());
    }

    pub async fn kill(&mut self) {
        self.shell.take().unwrap().wait().unwrap();
        for &port in &self.ports {
            let is_closed = async || TcpStream::connect(("127.0.0.1", port)).await.err();
            eventually("the server's port closes", is_closed).await;
        }
    }

    /// Runs a line beside the server, such as its administrator's command, and gives its output.
    pub async fn run(&self, line: &str) -> String {
        let mut process = Process::spawn(&mut self.shell(line));
        assert!(process.exit().await.success(), "{line}");
        process.stdout()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.home().join("log")).unwrap()).into_owned()
    }

    /// It has the variables in the folder's file `environment`, if there is one.
    fn shell(&self, line: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!(
            "set -a; [ ! -f environment ] || . ./environment; {line}"
        ));
        shell
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        shell
            .env("HOME", self.home())
            .env("LANG", "C.UTF-8")
            .current_dir(self.home());
        shell
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "---- the server's log ----\n{}",
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        }
        if let Some(mut shell) = self.shell.take() {
            let _ = shell.wait();
        }
    }
}

pub type Idle = Mutex<Vec<Daemon>>;

/// A server that one test has to itself. It is passed on only if that test passes.
pub struct Lease {
    daemon: Option<Daemon>,
    idle: &'static Idle,
}

impl Lease {
    pub fn take(idle: &'static Idle, new: impl FnOnce() -> Daemon) -> Self {
        let mut daemon = idle.lock().pop().unwrap_or_else(new);
        if daemon.shell.is_none() {
            daemon.start();
        }
        Self {
            daemon: Some(daemon),
            idle,
        }
    }
}

impl Deref for Lease {
    type Target = Daemon;

    fn deref(&self) -> &Daemon {
        self.daemon.as_ref().unwrap()
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Daemon {
        self.daemon.as_mut().unwrap()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.idle.lock().extend(self.daemon.take());
        }
    }
}

/// Whether the bytes begin an HTTP request.
pub fn is_request(bytes: &[u8]) -> bool {
    ["GET /", "PUT /", "POST /", "DELETE /"]
        .iter()
        .any(|start| bytes.starts_with(start.as_bytes()))
}

/// For a server's own API. It keeps no connection, since the server may be killed.
pub fn http_client() -> reqwest::Client {
    #[allow(deprecated, reason = "ring builds with a C compiler alone")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    builder.pool_max_idle_per_host(0).build().unwrap()
}
