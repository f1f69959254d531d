//! A PostgreSQL database: its tables, its format, and the key that it was sealed with.
//!
//! An upgrade first saves the entries in a table of their own and raises the format, which stops
//! older replicas. The saved table is the way back, and where a crashed upgrade starts again.

use std::path::Path;

use sutler_store::{
    Error, Location, Options, Result, Store,
    backup::{self, Summary},
    crash,
    postgres::Session,
    seal::Keyring,
};

use crate::{
    checks,
    keys::KnownKeys,
    steps::{self, Step},
};

const SCHEMA: &str = include_str!("../postgres/schema.sql");
const PLACE: &str = "the PostgreSQL database";
/// Replicas that start together take turns. The number is "sutler" in ASCII.
const BEGIN_LOCKED: &str = "BEGIN; SELECT pg_advisory_xact_lock(x'7375746c6572'::bigint)";

pub(crate) async fn open(
    url: &str,
    options: Options,
    keys: &Keyring,
    steps: &[Step],
) -> Result<Store> {
    let session = Session::for_start_up(url).await?;
    let known = prepare(&session, url, keys, steps).await?;
    let store = Store::open(options).await?;
    // The store keeps to the format that it first sees, and a newer replica may have come in between.
    let format = (session.client).query_one("SELECT format FROM sutler_head", &[]);
    let format: i32 = session.call(format).await?.try_get(0)?;
    checks::check_format(PLACE, format.cast_unsigned(), steps::newest(steps))?;
    known.adopt(PLACE, store, keys).await
}

/// Makes the tables if there are none, checks the format and the key, and upgrades if need be.
async fn prepare(locked: &Session, url: &str, keys: &Keyring, steps: &[Step]) -> Result<KnownKeys> {
    let newest = steps::newest(steps);
    if !begin_locked(locked).await? {
        create_tables(locked, newest).await?;
    }
    let head = "SELECT format, upgrading_from, key_fingerprint FROM sutler_head";
    let head = locked.call(locked.client.query_one(head, &[])).await?;
    let format = head.try_get::<_, i32>(0)?.cast_unsigned();
    let unfinished = head.try_get::<_, Option<i32>>(1)?.map(i32::cast_unsigned);
    let fingerprint: Option<&str> = head.try_get(2)?;
    checks::check_format(PLACE, format, newest)?;
    let known = KnownKeys::check(PLACE, fingerprint, keys)?;
    if format < newest || unfinished.is_some() {
        let key = keys.require(PLACE, known.first())?;
        let from = unfinished.unwrap_or(format);
        (locked.execute("SET idle_in_transaction_session_timeout = 0")).await?;
        begin_upgrade(url, steps, from, unfinished.is_some()).await?;
        steps::run(Location::Postgres(url.to_owned()), key, steps, from).await?;
        // Only the holder of the lock can finish. The log holds values in the old format, which no watch may be shown.
        let finish = "UPDATE sutler_head SET upgrading_from = NULL; TRUNCATE sutler_log";
        locked.execute(finish).await?;
        crash::point("upgrade");
    }
    if fingerprint != Some(known.0.as_str()) {
        remember_key(locked, &known.0).await?;
    }
    locked.execute("COMMIT").await.map(|()| known)
}

/// Raises the format and saves the entries, or puts the saved ones back to start again.
async fn begin_upgrade(url: &str, steps: &[Step], from: u32, is_repeat: bool) -> Result<()> {
    let (saved, newest) = (
        format!("sutler_entries_format_{from}"),
        steps::newest(steps),
    );
    let session = Session::for_maintenance(url).await?;
    // A replica that takes the lease locks these two in this order, so the other order could deadlock.
    let raise = format!(
        "BEGIN; LOCK sutler_lease IN SHARE ROW EXCLUSIVE MODE;
        UPDATE sutler_head SET format = {newest}, upgrading_from = {from}"
    );
    session.execute(&raise).await?;
    let entries = match is_repeat {
        false => {
            format!("DROP TABLE IF EXISTS {saved}; CREATE TABLE {saved} AS TABLE sutler_entries")
        }
        true => {
            format!("TRUNCATE sutler_log, sutler_entries; INSERT INTO sutler_entries TABLE {saved}")
        }
    };
    session.execute(&entries).await?;
    for (step, _) in steps::after(steps, from) {
        session.execute(step.sql).await?;
    }
    crash::point("upgrade");
    session.execute("COMMIT").await
}

/// One transaction, so a restore that fails or is killed leaves nothing.
pub(crate) async fn restore(url: &str, file: &Path, summary: &Summary) -> Result<()> {
    let locked = Session::for_maintenance(url).await?;
    if begin_locked(&locked).await? {
        return Err(Error::Open(format!(
            "{PLACE} is already used by Sutler; restore into an empty database"
        )));
    }
    create_tables(&locked, summary.format).await?;
    remember_key(&locked, &summary.key_fingerprint).await?;
    checks::check_unchanged(
        file,
        summary,
        &backup::load_into_postgres(file, &locked).await?,
    )?;
    locked.execute("COMMIT").await
}

/// Returns whether the tables exist.
async fn begin_locked(session: &Session) -> Result<bool> {
    let mut locking = std::pin::pin!(session.execute(BEGIN_LOCKED));
    match tokio::time::timeout(std::time::Duration::from_secs(2), &mut locking).await {
        Ok(locked) => locked?,
        Err(_) => {
            tracing::info!("waiting for another replica to make or upgrade the tables");
            locking.await?;
        }
    }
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
