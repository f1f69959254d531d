//! The admin's connections. A call holds one from the pool, and at times one or two more.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use deadpool::managed::{self, Metrics, RecycleError, RecycleResult};
use sutler_store::libpq::{
    Connection, Settings,
    tokio_postgres::{
        Row,
        types::{FromSqlOwned, ToSql, Type},
    },
};

use super::error::{Error, Result};
use crate::drivers::pool;

/// A command that waits for a lock holds up the tenant's queries behind it.
const LONGEST_LOCK_WAIT: Duration = Duration::from_secs(2);

pub type PooledSession = managed::Object<Connector>;

pub struct Pool(pool::Pool<Connector>);

impl Pool {
    pub fn new(admin: Settings, timeout: Duration) -> Result<Self> {
        Ok(Self(pool::Pool::new(
            Connector { admin, timeout },
            timeout,
        )?))
    }

    pub async fn get(&self) -> Result<PooledSession> {
        Ok(self.0.get().await?)
    }

    /// A connection outside the pool. Only a caller that holds one of the pool's may ask.
    pub async fn connect(&self) -> Result<Session> {
        let Connector { admin, timeout } = self.0.connector();
        Session::open(admin, *timeout).await
    }

    /// The same, to another database, even one whose owner has made it read-only by default.
    pub async fn connect_to(&self, database: &str) -> Result<Session> {
        let Connector { admin, timeout } = self.0.connector();
        let inside = admin.clone().with_database(database);
        Session::open(
            &inside.with_options("-c default_transaction_read_only=off"),
            *timeout,
        )
        .await
    }
}

pub struct Connector {
    admin: Settings,
    timeout: Duration,
}

impl managed::Manager for Connector {
    type Type = Session;
    type Error = Error;

    async fn create(&self) -> Result<Session> {
        Session::open(&self.admin, self.timeout).await
    }

    async fn recycle(&self, session: &mut Session, _: &Metrics) -> RecycleResult<Error> {
        if session.connection.is_closed() || session.awaits_answer.load(Ordering::Relaxed) {
            return Err(RecycleError::message("the connection is spent"));
        }
        Ok(())
    }
}

/// No transaction or role outlasts one command, so a session is as good as new after any answer.
pub struct Session {
    connection: Connection,
    /// Its process at the server.
    pub pid: i32,
    /// It changes only at a restart, which ends the session.
    pub max_connections: i32,
    /// Stays set if the call is dropped.
    awaits_answer: AtomicBool,
}

impl Session {
    async fn open(settings: &Settings, timeout: Duration) -> Result<Self> {
        let mut session = Self {
            pid: 0,
            max_connections: 0,
            connection: settings.connect().await?,
            awaits_answer: AtomicBool::new(false),
        };
        let milliseconds = |length: Duration| length.as_millis().clamp(1, i32::MAX as u128);
        // The search path keeps a tenant's functions and operators out of our commands. The timeout makes a
        // command land soon or never, even if Sutler dies. A commit that is reported must survive a crash.
        let preamble = format!(
            "SET search_path = pg_catalog, pg_temp; SET role = none; SET client_min_messages = error;
             SET statement_timeout = {}; SET lock_timeout = {};
             SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';",
            milliseconds(timeout),
            milliseconds(LONGEST_LOCK_WAIT.min(timeout / 4)),
        );
        session.connection.batch_execute(&preamble).await?;
        let query = "SELECT pg_backend_pid(), current_setting('max_connections')::int";
        if let Some(row) = session.row(query, &[]).await? {
            (session.pid, session.max_connections) = (row.try_get(0)?, row.try_get(1)?);
        }
        Ok(session)
    }

    /// Runs `commands` as one transaction.
    pub async fn execute(&self, commands: &str) -> Result<()> {
        let answer = self.answer(self.connection.batch_execute(commands)).await;
        answer.map_err(Error::of_change)
    }

    /// Runs a query that changes nothing. Its parameters are of type `text`.
    pub async fn rows(&self, query: &str, parameters: &[&str]) -> Result<Vec<Row>> {
        let parameters: Vec<_> = (parameters.iter())
            .map(|text| (text as &(dyn ToSql + Sync), Type::TEXT))
            .collect();
        let answer = self.answer(self.connection.query_typed(query, &parameters));
        Ok(answer.await?)
    }

    pub async fn row(&self, query: &str, parameters: &[&str]) -> Result<Option<Row>> {
        Ok(self.rows(query, parameters).await?.into_iter().next())
    }

    /// The first column of each row.
    pub async fn column<T: FromSqlOwned>(
        &self,
        query: &str,
        parameters: &[&str],
    ) -> Result<Vec<T>> {
        let rows = self.rows(query, parameters).await?;
        rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    /// Whether `query` finds anything.
    pub async fn finds(&self, query: &str, parameters: &[&str]) -> Result<bool> {
        Ok(self.row(query, parameters).await?.is_some())
    }

    async fn answer<T>(&self, asking: impl Future<Output = T>) -> T {
        self.awaits_answer.store(true, Ordering::Relaxed);
        let answer = asking.await;
        self.awaits_answer.store(false, Ordering::Relaxed);
        answer
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Otherwise the socket would stay open for as long as the server stays silent.
        if *self.awaits_answer.get_mut() {
            self.connection.abort();
        }
    }
}
