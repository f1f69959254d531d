//! Stands between Sutler and a server, to pause at each command or to plant a bug in one.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::{mpsc, oneshot},
};

/// A command that goes on to the server when this is dropped.
pub type HeldCommand = oneshot::Sender<()>;

#[derive(Default)]
struct Rules {
    holder: Option<mpsc::UnboundedSender<HeldCommand>>,
    rewrite: Option<(&'static str, &'static str)>,
}

pub struct Proxy {
    pub port: u16,
    rules: Arc<Mutex<Rules>>,
}

impl Proxy {
    pub async fn to(server_port: u16, is_command: fn(&[u8]) -> bool) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self {
            port: listener.local_addr().unwrap().port(),
            rules: Arc::default(),
        };
        let rules = proxy.rules.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server_port, is_command, rules.clone()));
            }
        });
        proxy
    }

    /// Holds every command for as long as the receiver lives.
    pub fn hold_commands(&self) -> mpsc::UnboundedReceiver<HeldCommand> {
        let (holder, held) = mpsc::unbounded_channel();
        self.rules.lock().holder = Some(holder);
        held
    }

    /// The texts have one length, so that no protocol's framing changes.
    pub fn rewrite(&self, from: &'static str, to: &'static str) {
        assert_eq!(from.len(), to.len());
        self.rules.lock().rewrite = Some((from, to));
    }
}

async fn relay(
    mut client: TcpStream,
    server_port: u16,
    is_command: fn(&[u8]) -> bool,
    rules: Arc<Mutex<Rules>>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", server_port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = server.split();
    let commands = async {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = from_client.read(&mut buffer).await?;
            let bytes = &mut buffer[..length];
            if bytes.is_empty() {
                return Ok(());
            }
            let (command, released) = oneshot::channel();
            {
                let rules = rules.lock();
                if let Some((from, to)) = rules.rewrite {
                    while let Some(at) = memchr::memmem::find(bytes, from.as_bytes()) {
                        bytes[at..at + to.len()].copy_from_slice(to.as_bytes());
                    }
                }
                match rules.holder.as_ref().filter(|_| is_command(bytes)) {
                    Some(holder) => drop(holder.send(command)),
                    None => drop(command),
                }
            }
            let _ = released.await;
            to_server.write_all(bytes).await?;
        }
    };
    tokio::select! {
        ended = commands => ended,
        ended = tokio::io::copy(&mut from_server, &mut to_client) => ended.map(drop),
    }
}
