//! A connection that is made on first use and again after it breaks, and the SQL that runs on it.
//!
//! Calls on one connection are pipelined, so a few connections serve any number of callers.

use std::{
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use futures_util::future::try_join_all;
use tokio::{sync::Mutex, time::Instant};
use tokio_postgres::{Row, Statement, types::ToSql};

use super::session::{Listener, Session};
use crate::{
    error::{Error, Result},
    libpq::{Host, Settings},
};

#[derive(Clone, Copy)]
pub(super) enum Sql {
    Get,
    GetMany,
    Scan,
    LogAfter,
    RecentLog,
    Write,
    PruneLog,
    TakeLease,
    ExtendLease,
}

impl Sql {
    const ALL: [Self; 9] = [
        Self::Get,
        Self::GetMany,
        Self::Scan,
        Self::LogAfter,
        Self::RecentLog,
        Self::Write,
        Self::PruneLog,
        Self::TakeLease,
        Self::ExtendLease,
    ];

    /// Reads also give the head that they saw, even when they find nothing.
    fn text(self) -> &'static str {
        match self {
            Self::Get => "
                SELECT e.key, e.revision, e.value, h.revision
                FROM sutler_head h LEFT JOIN sutler_entries e ON e.key = $1",
            Self::GetMany => "SELECT key, revision, value FROM sutler_entries WHERE key = ANY($1)",
            Self::Scan => "
                SELECT e.key, e.revision, e.value, h.revision
                FROM sutler_head h LEFT JOIN (
                    SELECT *, sum(length(value)) OVER (ORDER BY key ROWS UNBOUNDED PRECEDING) - length(value) AS before
                    FROM sutler_entries WHERE key >= $1 AND key < $2 ORDER BY key LIMIT $3
                ) e ON e.before < $4
                ORDER BY e.key",
            Self::LogAfter => "
                SELECT h.revision, h.format, h.logged, (SELECT epoch FROM sutler_lease),
                    ARRAY(SELECT changes FROM sutler_log WHERE revision > $1 ORDER BY revision LIMIT 256),
                    ARRAY(SELECT commit_id FROM sutler_log WHERE revision > $1 ORDER BY revision LIMIT 256),
                    (SELECT commit_id FROM sutler_log WHERE revision <= $2 ORDER BY revision DESC LIMIT 1)
                FROM sutler_head h",
            Self::RecentLog => "
                SELECT h.revision, h.format, h.logged, (SELECT epoch FROM sutler_lease),
                    ARRAY(SELECT changes FROM sutler_log WHERE logged > h.logged - $1 ORDER BY revision),
                    ARRAY(SELECT commit_id FROM sutler_log WHERE logged > h.logged - $1 ORDER BY revision),
                    NULL::bigint
                FROM sutler_head h",
            Self::Write => "
                WITH put AS (
                    INSERT INTO sutler_entries (key, revision, value)
                    SELECT * FROM unnest($1::bytea[], $2::bigint[], $3::bytea[])
                    ON CONFLICT (key) DO UPDATE SET revision = excluded.revision, value = excluded.value
                ), removed AS (
                    DELETE FROM sutler_entries WHERE key = ANY($4)
                ), appended AS (
                    INSERT INTO sutler_log (revision, logged, changes, commit_id) VALUES ($5, $6, $7, $9)
                )
                UPDATE sutler_head SET revision = $5, logged = $6 RETURNING pg_notify('sutler', $8)::text",
            Self::PruneLog => "DELETE FROM sutler_log WHERE logged < $1",
            // Taking the write lock puts the new epoch after every commit that checked the old one.
            Self::TakeLease => "
                WITH turn AS (
                    SELECT FROM sutler_head
                    WHERE (SELECT expires <= clock_timestamp() FROM sutler_lease) FOR UPDATE
                )
                UPDATE sutler_lease SET epoch = epoch + 1, expires = clock_timestamp() + make_interval(secs => $1)
                FROM turn WHERE expires <= clock_timestamp() RETURNING epoch",
            Self::ExtendLease => "
                UPDATE sutler_lease SET expires = clock_timestamp() + make_interval(secs => $1)
                WHERE epoch = $2 AND expires > clock_timestamp() RETURNING epoch",
        }
    }
}

pub(super) type Parameters<'a> = [&'a (dyn ToSql + Sync)];

pub(super) struct Connection {
    pub session: Session,
    /// In the order of `Sql`. Prepared ahead, so that a call is sent the moment it is polled.
    statements: Vec<Statement>,
    /// How many outages there had been when it was made.
    outages: u64,
    /// Once another connection has moved to another server, this one may be stale though it still answers.
    server: Option<(Host, Option<IpAddr>)>,
}

impl Connection {
    pub fn statement(&self, sql: Sql) -> &Statement {
        &self.statements[sql as usize]
    }

    pub async fn query(&self, sql: Sql, parameters: &Parameters<'_>) -> Result<Vec<Row>> {
        self.session
            .call(self.session.client.query(self.statement(sql), parameters))
            .await
    }
}

enum State {
    Idle,
    Connected(Arc<Connection>),
    Failed(Instant, Error),
    Closed,
}

pub(super) struct LazyConnection {
    settings: Settings,
    listener: Option<Listener>,
    state: Mutex<State>,
    /// Shared by a replica's connections.
    outages: Arc<AtomicU64>,
}

impl LazyConnection {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            listener: None,
            state: Mutex::new(State::Idle),
            outages: Arc::default(),
        }
    }

    /// Another connection to the same database.
    pub fn another(&self, listener: Option<Listener>) -> Self {
        Self {
            listener,
            outages: self.outages.clone(),
            ..Self::new(self.settings.clone())
        }
    }

    /// Makes every connection of this replica connect afresh. An idle connection may have died unnoticed, and would
    /// fail its next call after the database is back.
    pub fn note_outage(&self) {
        self.outages.fetch_add(1, Ordering::Relaxed);
    }

    fn is_usable(&self, connection: &Connection) -> bool {
        !connection.session.client.is_closed()
            && connection.outages == self.outages.load(Ordering::Relaxed)
            && connection.server == self.settings.current_server()
    }

    pub async fn connection(&self) -> Result<Arc<Connection>> {
        let asked = Instant::now();
        let mut state = self.state.lock().await;
        match &*state {
            State::Connected(connection) if self.is_usable(connection) => {
                return Ok(connection.clone());
            }
            // Callers who queued behind an attempt share its failure, and do not each wait out their own.
            State::Failed(at, error) if *at > asked => return Err(error.clone()),
            State::Closed => return Err(Error::closed()),
            _ => {}
        }
        let connection = self.connect().await;
        *state = connection.clone().map_or_else(
            |error| State::Failed(Instant::now(), error),
            State::Connected,
        );
        connection
    }

    async fn connect(&self) -> Result<Arc<Connection>> {
        let session = Session::connect(&self.settings, self.listener.clone()).await?;
        let server = self.settings.current_server();
        let statements = session
            .call(try_join_all(
                Sql::ALL.map(|sql| session.client.prepare(sql.text())),
            ))
            .await?;
        Ok(Arc::new(Connection {
            session,
            statements,
            server,
            outages: self.outages.load(Ordering::Relaxed),
        }))
    }

    pub async fn query(&self, sql: Sql, parameters: &Parameters<'_>) -> Result<Vec<Row>> {
        self.connection().await?.query(sql, parameters).await
    }

    /// Gives up the connection, and with it any transaction that a failure left open.
    pub async fn reset(&self) {
        let mut state = self.state.lock().await;
        if let State::Connected(connection) = &*state {
            connection.session.disconnect();
            *state = State::Idle;
        }
    }

    pub async fn close(&self) {
        *self.state.lock().await = State::Closed;
    }
}
