//! A PostgreSQL database: its tables, its format, and the key that it was sealed with.
//!
//! An upgrade first saves the entries in a table of their own and raises the format, which stops
//! older replicas. The saved table is the way back, and where a crashed upgrade starts again.

use std::path::Path;

use sutler_store::{
    Error, Location, Options, Result, Store,
    backup::{self, Summary},
    postgres::Session,
    seal::SealingKey,
};

use crate::{
    refusal,
    steps::{self, Step},
};

const SCHEMA: &str = include_str!("../postgres/schema.sql");
const PLACE: &str = "the PostgreSQL database";
/// Replicas that start together take turns. The number is "sutler" in ASCII.
const BEGIN_TURN: &str = "BEGIN; SELECT pg_advisory_xact_lock(x'7375746c6572'::bigint)";

/// Makes the tables if there are none, checks the format and the key, and upgrades if need be.
pub(crate) async fn prepare(url: &str, key: &SealingKey, steps: &[Step]) -> Result<()> {
    let newest = steps::newest(steps);
    let turn = Session::for_start_up(url).await?;
    if !begin_turn(&turn).await? {
        create_tables(&turn, newest).await?;
    }
    let head = "SELECT format, upgrading_from, key_fingerprint FROM sutler_head";
    let head = turn.call(turn.client.query_one(head, &[])).await?;
    let format = head.try_get::<_, i32>(0)?.cast_unsigned();
    let unfinished = head.try_get::<_, Option<i32>>(1)?.map(i32::cast_unsigned);
    let fingerprint: Option<&str> = head.try_get(2)?;
    refusal::check_format(PLACE, format, newest)?;
    refusal::check_key(PLACE, fingerprint, key)?;
    if format < newest || unfinished.is_some() {
        turn.execute("SET idle_in_transaction_session_timeout = 0")
            .await?;
        upgrade(url, steps, format, unfinished).await?;
    }
    if fingerprint.is_none() {
        remember_key(&turn, &key.fingerprint()).await?;
    }
    turn.execute("COMMIT").await
}

async fn upgrade(url: &str, steps: &[Step], format: u32, unfinished: Option<u32>) -> Result<()> {
    let (from, newest) = (unfinished.unwrap_or(format), steps::newest(steps));
    let saved = format!("sutler_entries_format_{from}");
    let start = match unfinished {
        None => {
            format!("DROP TABLE IF EXISTS {saved}; CREATE TABLE {saved} AS TABLE sutler_entries")
        }
        Some(_) => {
            format!("TRUNCATE sutler_entries, sutler_log; INSERT INTO sutler_entries TABLE {saved}")
        }
    };
    let session = Session::for_maintenance(url).await?;
    session.execute(&format!("BEGIN; UPDATE sutler_head SET format = {newest}, upgrading_from = {from}; {start}; COMMIT")).await?;
    let store = Store::open(Options::new(Location::Postgres(url.to_owned()))).await?;
    let outcome = steps::run(&store, steps, from).await;
    store.close().await;
    outcome?;
    // The log holds values in the old format, which no watch may be shown.
    session
        .execute("BEGIN; TRUNCATE sutler_log; UPDATE sutler_head SET upgrading_from = NULL; COMMIT")
        .await
}

/// One transaction, so a restore that fails or is killed leaves nothing.
pub(crate) async fn restore(url: &str, file: &Path, summary: &Summary) -> Result<()> {
    let turn = Session::for_maintenance(url).await?;
    if begin_turn(&turn).await? {
        return Err(Error::Open(format!(
            "{PLACE} is already used by Sutler; restore into an empty database"
        )));
    }
    create_tables(&turn, summary.format).await?;
    remember_key(&turn, &summary.key_fingerprint).await?;
    refusal::check_unchanged(
        file,
        summary,
        &backup::load_into_postgres(file, &turn).await?,
    )?;
    turn.execute("COMMIT").await
}

/// Returns whether the tables exist.
async fn begin_turn(session: &Session) -> Result<bool> {
    session.execute(BEGIN_TURN).await?;
    let exists = "SELECT EXISTS (SELECT FROM pg_class WHERE relname = 'sutler_head' AND pg_table_is_visible(oid))";
    Ok(session
        .call(session.client.query_one(exists, &[]))
        .await?
        .try_get(0)?)
}

async fn create_tables(session: &Session, format: u32) -> Result<()> {
    session
        .execute(&format!(
            "{SCHEMA} UPDATE sutler_head SET format = {format}"
        ))
        .await
}

async fn remember_key(session: &Session, fingerprint: &str) -> Result<()> {
    session
        .call(session.client.execute(
            "UPDATE sutler_head SET key_fingerprint = $1",
            &[&fingerprint],
        ))
        .await?;
    Ok(())
}
