//! One connection to PostgreSQL with the store's session settings, and a time limit on each call.

use std::{sync::Arc, time::Duration};

use tokio::{sync::Notify, task::AbortHandle, time::Instant};
use tokio_postgres::{Client, error::SqlState};

use crate::{
    error::{Error, Result},
    libpq::{self, ConnectError, Settings},
};

/// The longest wait for the answer to one of the store's calls.
const TIMEOUT: Duration = Duration::from_secs(6);
/// How long a start waits for a database that is not up yet, and how often it looks.
const START_UP_TIMEOUT: Duration = Duration::from_secs(20);
const START_UP_INTERVAL: Duration = Duration::from_millis(250);

/// The timeouts free the write lock from a replica that is paused or cut off. The planner's
/// settings stop a plan made while the tables were small from scanning them once they are large.
/// An upgraded database takes writes only from sessions with `sutler.knows_format_2`.
const SETTINGS: &str = "
    SET idle_in_transaction_session_timeout = '3s';
    SET tcp_user_timeout = '3s';
    SET statement_timeout = '5s';
    SET default_transaction_isolation = 'read committed';
    SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET jit = off;
    SET sutler.knows_format_2 = on;
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') <> 'remote_apply'";

pub(super) fn parse_url(url: &str) -> Result<Settings> {
    Settings::parse_with_environment(url)
        .map_err(|error| Error::Open(format!("the PostgreSQL URL cannot be used: {error}")))
}

/// Hears of the commits of every replica but its own.
#[derive(Clone)]
pub(super) struct Listener {
    pub replica: String,
    pub written: Arc<Notify>,
}

/// Dropping it closes the connection, which rolls back any open transaction.
pub struct Session {
    pub client: Client,
    task: AbortHandle,
    timeout: Duration,
}

impl Session {
    /// A replica's listening connection is made first and after each outage, so that one checks for a pooler.
    pub(super) async fn connect(settings: &Settings, listener: Option<Listener>) -> Result<Self> {
        let Some(Listener { replica, written }) = listener else {
            return Self::configure(settings.connect().await?).await;
        };
        let connection = settings.connect_listening(move |notification| {
            if notification.payload() != replica {
                written.notify_one();
            }
        });
        let connection = connection.await?;
        settings.require_own_session(&connection).await?;
        let session = Self::configure(connection).await?;
        session.execute("LISTEN sutler").await?;
        Ok(session)
    }

    /// A connection for migrations and restores, whose statements may take minutes.
    pub async fn for_maintenance(url: &str) -> Result<Self> {
        Self::with_long_timeouts(connect_unpooled(&parse_url(url)?).await?).await
    }

    /// The same, but gives a database that was started together with the server time to come up.
    pub async fn for_start_up(url: &str) -> Result<Self> {
        let (settings, started) = (parse_url(url)?, Instant::now());
        let mut reported = String::new();
        loop {
            match connect_unpooled(&settings).await {
                Err(failure) if failure.is_transient && started.elapsed() < START_UP_TIMEOUT => {
                    if failure.message != reported {
                        reported = failure.message;
                        tracing::warn!(
                            problem = reported,
                            "waiting up to {START_UP_TIMEOUT:?} for PostgreSQL"
                        );
                    }
                    tokio::time::sleep(START_UP_INTERVAL).await;
                }
                outcome => return Self::with_long_timeouts(outcome?).await,
            }
        }
    }

    async fn configure(connection: libpq::Connection) -> Result<Self> {
        let (client, task) = connection.into_parts();
        let session = Self {
            client,
            task,
            timeout: TIMEOUT,
        };
        session.execute(SETTINGS).await?;
        Ok(session)
    }

    async fn with_long_timeouts(connection: libpq::Connection) -> Result<Self> {
        let mut session = Self::configure(connection).await?;
        let timeouts =
            "SET statement_timeout = '30min'; SET idle_in_transaction_session_timeout = '30s'";
        session.execute(timeouts).await?;
        session.timeout = Duration::from_mins(31);
        Ok(session)
    }

    /// Runs statements that take no parameters.
    pub async fn execute(&self, sql: &str) -> Result<()> {
        self.call(self.client.batch_execute(sql)).await
    }

    /// Waits a bounded time for a call on `client`. A connection that does not answer is closed.
    pub async fn call<T>(
        &self,
        call: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        let Ok(answer) = tokio::time::timeout(self.timeout, call).await else {
            self.disconnect();
            return Err(Error::Unavailable(format!(
                "PostgreSQL gave no answer within {} s",
                self.timeout.as_secs()
            )));
        };
        Ok(answer?)
    }

    pub(super) fn disconnect(&self) {
        self.task.abort();
    }
}

/// Checks before any setting is made, since a pooler would pass those on to its other clients.
async fn connect_unpooled(settings: &Settings) -> Result<libpq::Connection, ConnectError> {
    let connection = settings.connect().await?;
    settings.require_own_session(&connection).await?;
    Ok(connection)
}

impl From<ConnectError> for Error {
    fn from(error: ConnectError) -> Self {
        Self::Unavailable(format!("cannot connect to PostgreSQL: {error}"))
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        let message = format!("PostgreSQL: {}", libpq::describe(&error));
        if error.code() == Some(&SqlState::DISK_FULL) {
            Self::Full(message)
        } else {
            Self::Unavailable(message)
        }
    }
}
