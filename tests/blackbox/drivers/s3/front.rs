//! One address for a server's S3 and admin APIs, with and without TLS. It can be down, or answer in the server's place.

use std::sync::Arc;

use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::TlsAcceptor;

use crate::drivers::tls::write_certificate;

/// The reply to the next requests that have a text.
pub struct Canned {
    pub text: String,
    pub times: usize,
    pub status: u16,
    pub body: String,
}

#[derive(Default)]
pub struct State {
    pub is_down: bool,
    pub canned: Vec<Canned>,
    /// The first bytes that came on each connection. For moto, which closes each, that is every request.
    pub transcript: String,
}

pub struct Front {
    pub port: u16,
    pub tls_port: u16,
    pub authority: String,
    pub state: Arc<Mutex<State>>,
}

impl Front {
    pub async fn to(s3_port: u16, admin_port: u16) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let authority = write_certificate(folder.path());
        let chain = vec![CertificateDer::from_pem_file(folder.path().join("server.crt")).unwrap()];
        let key = PrivateKeyDer::from_pem_file(folder.path().join("server.key")).unwrap();
        #[allow(deprecated, reason = "ring builds with a C compiler alone")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = rustls::ServerConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key);
        let (tls, state) = (TlsAcceptor::from(Arc::new(tls.unwrap())), Arc::default());
        let listen = async |tls: Option<TlsAcceptor>| {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let (port, state) = (listener.local_addr().unwrap().port(), Arc::clone(&state));
            tokio::spawn(async move {
                while let Ok((client, _)) = listener.accept().await {
                    let (tls, state, ports) =
                        (tls.clone(), Arc::clone(&state), (s3_port, admin_port));
                    tokio::spawn(async move {
                        client.set_nodelay(true)?;
                        match tls {
                            Some(tls) => relay(tls.accept(client).await?, ports, &state).await,
                            None => relay(client, ports, &state).await,
                        }
                    });
                }
            });
            port
        };
        Self {
            port: listen(None).await,
            tls_port: listen(Some(tls)).await,
            authority,
            state,
        }
    }

    pub fn answer(&self, text: &str, times: usize, status: u16, body: String) {
        let text = text.to_owned();
        self.state.lock().canned.push(Canned {
            text,
            times,
            status,
            body,
        });
    }

    pub fn refuse(&self, text: &str, times: usize, status: u16, code: &str) {
        let body = format!("<Error><Code>{code}</Code><Message>Not now</Message></Error>");
        self.answer(text, times, status, body);
    }

    #[track_caller]
    pub fn assert_all_were_asked(&self) {
        let state = self.state.lock();
        let unasked = state.canned.iter().find(|it| it.times > 0);
        assert_eq!(unasked.map(|it| &it.text), None);
    }
}

async fn relay(
    mut client: impl AsyncRead + AsyncWrite + Unpin,
    (s3_port, admin_port): (u16, u16),
    state: &Mutex<State>,
) -> std::io::Result<()> {
    let mut first = Vec::with_capacity(1 << 16);
    client.read_buf(&mut first).await?;
    // IAM's action is in the body.
    if first.starts_with(b"POST / ") && first.ends_with(b"\r\n\r\n") {
        client.read_buf(&mut first).await?;
    }
    let request = String::from_utf8_lossy(&first);
    let canned = {
        let mut state = state.lock();
        if state.is_down {
            return Ok(());
        }
        state.transcript += &request;
        let mut canned = state.canned.iter_mut();
        canned.find(|it| it.times > 0 && request.contains(&it.text)).map(|it| {
            it.times -= 1;
            let (status, length) = (it.status, it.body.len());
            format!("HTTP/1.1 {status} Canned\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{}", it.body)
        })
    };
    if let Some(reply) = canned {
        return client.write_all(reply.as_bytes()).await;
    }
    let is_for_admin = request
        .split(' ')
        .nth(1)
        .is_some_and(|path| path.starts_with("/v2/"));
    let mut server =
        TcpStream::connect(("127.0.0.1", if is_for_admin { admin_port } else { s3_port })).await?;
    server.set_nodelay(true)?;
    server.write_all(&first).await?;
    tokio::io::copy_bidirectional(&mut client, &mut server)
        .await
        .map(drop)
}
