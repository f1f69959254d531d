//! A loopback proxy between one replica and PostgreSQL, which can fail as a network does.

use sutler_store::{Location, Store};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
};

use crate::support::Setup;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Open,
    /// Connections are closed, as by a database that has stopped.
    Down,
    /// Nothing moves and nothing is closed, as when the replica is paused or cut off.
    Frozen,
    /// Freezes once the replica has asked for the write lock.
    FreezeAtLock,
    /// Passes a commit on, then closes that connection before the answer.
    LoseCommitReply,
}

pub struct Proxy(watch::Sender<Mode>);

impl Proxy {
    pub async fn with_replica(setup: &Setup) -> (Self, Store) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let database = setup.url().split(['@', '/']).nth(3).unwrap().to_owned();
        let url = setup
            .url()
            .replace(&database, &listener.local_addr().unwrap().to_string());
        let mode = watch::Sender::new(Mode::Open);
        let proxy = Self(mode.clone());
        tokio::spawn(async move {
            while let Ok((replica, _)) = listener.accept().await {
                tokio::spawn(relay(
                    replica,
                    TcpStream::connect(&database).await.unwrap(),
                    mode.clone(),
                ));
            }
        });
        let mut options = setup.options.clone();
        options.location = Location::Postgres(format!("{url}&sslmode=disable"));
        (proxy, Store::open(options).await.unwrap())
    }

    pub fn set(&self, mode: Mode) {
        self.0.send_replace(mode);
    }

    pub fn is_frozen(&self) -> bool {
        *self.0.borrow() == Mode::Frozen
    }
}

async fn relay(
    mut replica: TcpStream,
    mut database: TcpStream,
    mode: watch::Sender<Mode>,
) -> Option<()> {
    replica.set_nodelay(true).ok()?;
    database.set_nodelay(true).ok()?;
    let mut modes = mode.subscribe();
    let (mut request, mut reply) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    loop {
        if *modes.wait_for(|mode| *mode != Mode::Frozen).await.ok()? == Mode::Down {
            return None;
        }
        tokio::select! {
            biased;
            _ = modes.changed() => {}
            read = replica.read(&mut request) => {
                let sent = &request[..read.ok().filter(|length| *length > 0)?];
                database.write_all(sent).await.ok()?;
                let now = *mode.borrow();
                let says = |words| String::from_utf8_lossy(sent).contains(words);
                if now == Mode::FreezeAtLock && says("BEGIN; SELECT") {
                    // An answer means that the lock is held.
                    database.peek(&mut reply).await.ok()?;
                    mode.send_replace(Mode::Frozen);
                } else if now == Mode::LoseCommitReply && says("COMMIT") {
                    database.peek(&mut reply).await.ok()?;
                    return None;
                }
            }
            read = database.read(&mut reply) => {
                replica.write_all(&reply[..read.ok().filter(|length| *length > 0)?]).await.ok()?;
            }
        }
    }
}
