//! Tries each address of each host in turn, until one takes writes.

use std::{
    error::Error as _,
    future::poll_fn,
    io,
    net::IpAddr,
    ops::{Deref, DerefMut},
    sync::Arc,
    time::Duration,
};

use rustls::CertificateError;
use tokio::{task::AbortHandle, time::timeout};
use tokio_postgres::{
    AsyncMessage, Client, Notification, SimpleQueryMessage, config::SslMode as Attempt,
    error::SqlState,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Host, Settings, SslMode};

/// For each address, with its handshake and login, unless `connect_timeout` says otherwise.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(6);
/// The same, when there is another address to go on to.
const DEFAULT_TIMEOUT_OF_SEVERAL: Duration = Duration::from_secs(3);

type OnNotification = Arc<dyn Fn(Notification) + Send + Sync>;

/// A host, and one of its addresses. A Unix socket has none.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Endpoint(Host, Option<IpAddr>);

/// Why no connection was made.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ConnectError {
    pub message: String,
    /// From the last server that refused.
    pub code: Option<SqlState>,
    /// Whether waiting could help, as it cannot with a wrong password or certificate.
    pub is_transient: bool,
}

impl ConnectError {
    fn new(message: impl ToString, is_transient: bool) -> Self {
        Self {
            message: message.to_string(),
            code: None,
            is_transient,
        }
    }

    fn silence(limit: Duration) -> Self {
        Self::new(format!("no answer within {} s", limit.as_secs()), true)
    }

    fn then(self, next: Self) -> Self {
        Self {
            message: match self.message == next.message {
                true => self.message,
                false => format!("{}; then {}", self.message, next.message),
            },
            code: next.code.or(self.code),
            is_transient: self.is_transient || next.is_transient,
        }
    }
}

impl From<tokio_postgres::Error> for ConnectError {
    fn from(error: tokio_postgres::Error) -> Self {
        let passing = [SqlState::CANNOT_CONNECT_NOW, SqlState::TOO_MANY_CONNECTIONS];
        let is_transient = (io_cause(&error).is_some() && tls_cause(&error).is_none())
            || error.is_closed()
            || error.code().is_some_and(|code| passing.contains(code));
        Self {
            code: error.code().cloned(),
            ..Self::new(describe(&error), is_transient)
        }
    }
}

/// Dropping it closes the connection, which rolls back any open transaction.
pub struct Connection {
    client: Client,
    task: AbortHandle,
    endpoint: Endpoint,
}

impl Connection {
    /// Closes the socket now, without waiting for calls that are under way.
    pub fn abort(&self) {
        self.task.abort();
    }

    pub(crate) fn into_parts(self) -> (Client, AbortHandle) {
        (self.client, self.task)
    }

    /// The host that answered.
    pub fn host(&self) -> &Host {
        &self.endpoint.0
    }

    async fn server_process(&self) -> Result<Option<String>, ConnectError> {
        let asking = timeout(
            DEFAULT_TIMEOUT,
            self.simple_query("SELECT pg_backend_pid()"),
        );
        let answer = (asking.await).map_err(|_| ConnectError::silence(DEFAULT_TIMEOUT))??;
        Ok(answer.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.try_get(0).ok()?.map(str::to_owned),
            _ => None,
        }))
    }
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl DerefMut for Connection {
    fn deref_mut(&mut self) -> &mut Client {
        &mut self.client
    }
}

impl Settings {
    pub async fn connect(&self) -> Result<Connection, ConnectError> {
        self.connect_listening(|_| {}).await
    }

    /// Like `connect`, for a connection that will `LISTEN`.
    pub async fn connect_listening(
        &self,
        on_notification: impl Fn(Notification) + Send + Sync + 'static,
    ) -> Result<Connection, ConnectError> {
        let on_notification: OnNotification = Arc::new(on_notification);
        let tls = (self.tls.connector()).map_err(|error| ConnectError::new(error, false))?;
        let last = self.last_endpoint.lock().clone();
        let mut hosts = self.hosts.clone();
        self.order(&mut hosts, last.as_ref().map(|last| &last.0));
        let mut failures = Vec::new();
        for host in &hosts {
            let mut fail = |mut error: ConnectError| {
                error.message = format!("{} port {}: {}", host.name, host.port, error.message);
                failures.push(error);
            };
            let mut endpoints = self
                .resolve(host)
                .await
                .map_err(&mut fail)
                .unwrap_or_default();
            self.order(&mut endpoints, last.as_ref());
            let limit = (self.connect_timeout).unwrap_or(match hosts.len().max(endpoints.len()) {
                1 => DEFAULT_TIMEOUT,
                _ => DEFAULT_TIMEOUT_OF_SEVERAL,
            });
            for endpoint in endpoints {
                match timeout(limit, self.connect_to(&endpoint, &tls, &on_notification)).await {
                    Ok(Ok(connection)) => {
                        *self.last_endpoint.lock() = Some(endpoint);
                        return Ok(connection);
                    }
                    Ok(Err(error)) => fail(error),
                    Err(_) => fail(ConnectError::silence(limit)),
                }
            }
        }
        let failure = failures.into_iter().reduce(ConnectError::then);
        Err(failure.unwrap_or_else(|| ConnectError::new("the host has no address", true)))
    }

    /// Refuses a pooler that lends a server's connection for one transaction or statement at a time.
    ///
    /// Such a pooler either moves `connection` between server processes, or lends its process to a second client.
    pub async fn require_own_session(&self, connection: &Connection) -> Result<(), ConnectError> {
        let other = self.connect().await?;
        let own = connection.server_process().await?;
        for _ in 0..3 {
            if connection.server_process().await? != own || other.server_process().await? == own {
                return Err(ConnectError::new(
                    "this is a pooler in transaction or statement mode, which loses session settings \
                     and notifications; use session mode, or connect to PostgreSQL directly",
                    false,
                ));
            }
        }
        Ok(())
    }

    /// Changes whenever a connection goes to another server than the one before it.
    pub(crate) fn current_server(&self) -> Option<(Host, Option<IpAddr>)> {
        (self.last_endpoint.lock().clone()).map(|Endpoint(host, address)| (host, address))
    }

    fn order<T: PartialEq>(&self, items: &mut [T], first: Option<&T>) {
        if self.shuffles_hosts {
            fastrand::shuffle(items);
        }
        items.sort_by_key(|item| Some(item) != first);
    }

    async fn resolve(&self, host: &Host) -> Result<Vec<Endpoint>, ConnectError> {
        if host.address.is_some() || host.name.starts_with('/') {
            return Ok(vec![Endpoint(host.clone(), host.address)]);
        }
        let limit = self.connect_timeout.unwrap_or(DEFAULT_TIMEOUT);
        let addresses = timeout(limit, tokio::net::lookup_host((&*host.name, host.port)))
            .await
            .map_err(|_| ConnectError::silence(limit))?
            .map_err(|error| ConnectError::new(error, true))?;
        Ok(addresses
            .map(|address| Endpoint(host.clone(), Some(address.ip())))
            .collect())
    }

    async fn connect_to(
        &self,
        endpoint: &Endpoint,
        tls: &MakeRustlsConnect,
        on_notification: &OnNotification,
    ) -> Result<Connection, ConnectError> {
        let Endpoint(host, address) = endpoint;
        let mut config = self.config.clone();
        config.host(&host.name).port(host.port);
        // PostgreSQL has no TLS on a Unix socket.
        let mode = address.map_or(SslMode::Disable, |address| {
            config.hostaddr(address);
            self.tls.mode
        });
        let (first, second) = mode.attempts();
        let attempt = |how| {
            let mut config = config.clone();
            async move { config.ssl_mode(how).connect(tls.clone()).await }
        };
        let (client, mut socket) = match (attempt(first).await, second) {
            (Ok(connected), _) => connected,
            (Err(error), Some(second)) if allows_attempt(&error, second) => {
                let error = ConnectError::from(error);
                let connected = attempt(second).await;
                let connected = connected.map_err(|next| error.clone().then(next.into()))?;
                if second == Attempt::Disable && self.last_endpoint.lock().is_none() {
                    tracing::warn!(%error, "TLS was refused, so PostgreSQL is reached in plain text");
                }
                connected
            }
            (Err(error), Some(Attempt::Disable)) if tls_cause(&error).is_some() => {
                let cure = "plain text is not tried in its place; for that, set sslmode=disable";
                return Err(ConnectError::new(
                    format!("{} ({cure})", describe(&error)),
                    false,
                ));
            }
            (Err(error), _) => return Err(error.into()),
        };
        let on_notification = on_notification.clone();
        let task = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                if let AsyncMessage::Notification(notification) = message {
                    on_notification(notification);
                }
            }
        });
        Ok(Connection {
            client,
            task: task.abort_handle(),
            endpoint: endpoint.clone(),
        })
    }
}

/// TLS is given up only where libpq would surely give it up too: the server refused the login, or the
/// certificate fails the roots that were given. A handshake that only rustls cannot make is an error.
fn allows_attempt(error: &tokio_postgres::Error, next: Attempt) -> bool {
    use CertificateError::{Expired, ExpiredContext, UnknownIssuer};

    match (error.code(), tls_cause(error)) {
        (Some(code), _) => next != Attempt::Disable || code.code().starts_with("28"),
        (None, Some(rustls::Error::InvalidCertificate(why))) => {
            matches!(why, UnknownIssuer | Expired | ExpiredContext { .. })
        }
        (None, _) => false,
    }
}

fn io_cause(error: &tokio_postgres::Error) -> Option<&io::Error> {
    error.source()?.downcast_ref()
}

fn tls_cause(error: &tokio_postgres::Error) -> Option<&rustls::Error> {
    io_cause(error)?.get_ref()?.downcast_ref()
}

/// An error in words. It leaves out `DETAIL`, which can quote a row.
pub fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
