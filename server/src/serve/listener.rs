//! Accepting connections, within a cap and with a timeout on everything that a client can drag out.

use std::{sync::Arc, time::Duration};

use axum::Router;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::tls::Tls;
use crate::core::http::{Connection, Connections, respond};

/// What the kernel keeps of a reply that its client does not read. Unasked, it would keep megabytes.
#[cfg(target_os = "linux")]
const MOST_UNSENT_BYTES: u32 = 256 << 10;
/// An accept fails when descriptors run out, and would fail again at once.
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);
const LONGEST_HEAD: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Listener {
    pub tls: Option<Arc<Tls>>,
    pub client_timeout: Duration,
    pub max_connections: usize,
    pub shutdown: CancellationToken,
}

impl Listener {
    /// Returns after shutdown, once the requests in flight have been answered.
    pub async fn serve(self, socket: TcpListener, routes: Router) {
        let (served, connections) = (TaskTracker::new(), Connections::new(self.max_connections));
        let accept = || async {
            let (stream, peer) = socket.accept().await?;
            std::io::Result::Ok((stream, connections.admit(peer.ip()).await))
        };
        while let Some(accepted) = self.shutdown.run_until_cancelled(accept()).await {
            match accepted {
                Ok((stream, connection)) => {
                    let serving =
                        self.clone()
                            .handshake(stream, connection.clone(), routes.clone());
                    served.spawn(async move {
                        connection.closed.run_until_cancelled(serving).await;
                        connection.close();
                    });
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                }
            }
        }
        drop(socket);
        served.close();
        served.wait().await;
    }

    async fn handshake(self, stream: TcpStream, client: Arc<Connection>, routes: Router) {
        // These fail only for a connection that is gone already.
        let _ = stream.set_nodelay(true);
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(MOST_UNSENT_BYTES);
        let mut stream = Box::pin(TimeoutWriter::new(stream));
        stream
            .as_mut()
            .set_timeout_pinned(Some(self.client_timeout));
        let Some(tls) = &self.tls else {
            return self.serve_connection(stream, client, routes).await;
        };
        let handshake = tokio::time::timeout(self.client_timeout, tls.acceptor().accept(stream));
        match self.shutdown.run_until_cancelled(handshake).await {
            Some(Ok(Ok(stream))) => self.serve_connection(stream, client, routes).await,
            Some(Ok(Err(error))) => tracing::debug!(%error, "a TLS handshake failed"),
            Some(Err(_)) | None => {}
        }
    }

    async fn serve_connection(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        client: Arc<Connection>,
        routes: Router,
    ) {
        let mut connection = std::pin::pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(self.client_timeout)
                // Or it may copy a reply, which would then no longer count as unread.
                .writev(true)
                .max_buf_size(LONGEST_HEAD)
                .serve_connection(
                    TokioIo::new(stream),
                    service_fn(move |request| respond(&routes, client.clone(), request))
                )
        );
        // A child token has its own lock, which thousands of connections need not share.
        let outcome = match self
            .shutdown
            .child_token()
            .run_until_cancelled(connection.as_mut())
            .await
        {
            Some(outcome) => outcome,
            None => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        if let Err(error) = outcome {
            tracing::debug!(%error, "a connection ended early");
        }
    }
}
