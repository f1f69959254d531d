//! Accepting connections, within a cap and with a timeout on everything that a client can drag out.

use std::{sync::Arc, time::Duration};

use axum::{Router, http::header};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::tls::Tls;
use crate::{
    core::http::{error_response, respond},
    support::error::{Error, Refused},
};

/// Connections past the cap are told 429. Past this many more they are closed without a word.
const MOST_BEING_REFUSED: usize = 256;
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
        let (served, refused) = (TaskTracker::new(), TaskTracker::new());
        let refusal = refusal(self.max_connections);
        while let Some(accepted) = self.shutdown.run_until_cancelled(socket.accept()).await {
            match accepted {
                Ok((stream, _)) if served.len() < self.max_connections => {
                    served.spawn(self.clone().handshake(stream, routes.clone()));
                }
                Ok((stream, _)) if refused.len() < MOST_BEING_REFUSED => {
                    refused.spawn(self.clone().handshake(stream, refusal.clone()));
                }
                Ok(_) => {}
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

    async fn handshake(self, stream: TcpStream, routes: Router) {
        // It fails only for a connection that is gone already.
        let _ = stream.set_nodelay(true);
        let mut stream = Box::pin(TimeoutWriter::new(stream));
        stream
            .as_mut()
            .set_timeout_pinned(Some(self.client_timeout));
        let Some(tls) = &self.tls else {
            return self.serve_connection(stream, routes).await;
        };
        let handshake = tokio::time::timeout(self.client_timeout, tls.acceptor().accept(stream));
        match self.shutdown.run_until_cancelled(handshake).await {
            Some(Ok(Ok(stream))) => self.serve_connection(stream, routes).await,
            Some(Ok(Err(error))) => tracing::debug!(%error, "a TLS handshake failed"),
            Some(Err(_)) | None => {}
        }
    }

    async fn serve_connection(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        routes: Router,
    ) {
        let mut connection = std::pin::pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(self.client_timeout)
                .max_buf_size(LONGEST_HEAD)
                .serve_connection(
                    TokioIo::new(stream),
                    service_fn(move |request| respond(&routes, request))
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

fn refusal(limit: usize) -> Router {
    Router::new().fallback(async move || {
        let message =
            format!("the server has its limit of {limit} connections open; try again shortly");
        (
            [(header::CONNECTION, "close")],
            error_response(&Error::refused(Refused::TooManyRequests, message)),
        )
    })
}
