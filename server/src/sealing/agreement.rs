//! Makes a new key the one that seals, but not while a replica that runs has another as its `--key-file`.
//!
//! A replica with a new key writes it as a vote, and any other overwrites that with its own. A vote that
//! stands for a while wins. Timing decides only whether a silent replica must be restarted, never what is safe.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sutler_api::Timestamp;
use sutler_store::{
    Revision,
    seal::{KeyState, key_id},
};
use tokio::time::{sleep, timeout};

use super::key_state;
use crate::{
    core::{
        access::Actor, admission::Writer, controller::retry_forever, objects::Txn,
        registry::Registry,
    },
    support::{
        clock,
        error::{Error, Result},
    },
};

/// It starts with `KeyState::KEY`, so one watch sees both.
const VOTE: &str = "m/sealing-vote";
const TIME_TO_OBJECT: Duration = Duration::from_secs(10);
const PAUSE_AFTER_VOTING: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct Vote {
    key: String,
    /// The key of the vote that it overwrote.
    against: Option<String>,
    at: Timestamp,
}

/// For a store that no other replica can use.
pub async fn take_over_alone(registry: &Registry) -> Result<()> {
    take_over(registry, None).await
}

/// Returns only if the store has come to need a key that this replica lacks.
pub async fn agree_with_replicas(registry: &Registry) -> Error {
    loop {
        let round = || async {
            match vote_or_wait(registry).await {
                Err(error @ Error::Store(sutler_store::Error::WrongKey(_))) => Ok(Some(error)),
                outcome => outcome.map(|()| None),
            }
        };
        if let Some(error) = retry_forever("agreeing on the sealing key", round).await {
            return error;
        }
    }
}

/// The key that some replica is waiting to change to.
pub(super) async fn next_key(txn: &Txn, state: &KeyState) -> Result<Option<String>> {
    let is_fresh = |vote: &Vote| clock::between(vote.at, txn.now()) < 2 * TIME_TO_OBJECT;
    let vote = read_vote(txn).await?.map(|(vote, _)| vote).filter(is_fresh);
    let voted = vote.into_iter().flat_map(|it| [Some(it.key), it.against]);
    let own = txn.codec().keys().current().fingerprint();
    Ok(([own].into_iter().chain(voted.flatten())).find(|key| *key != state.sealing))
}

async fn vote_or_wait(registry: &Registry) -> Result<()> {
    let own = &registry.codec().keys().current().fingerprint();
    // `None` once it has voted.
    let look = |writer: Writer| async move {
        let wants_change = key_state(&writer).await?.sealing != *own;
        let (against, vote_at) = read_vote(&writer)
            .await?
            .map(|(it, at)| (it.key, at))
            .unzip();
        if against.as_ref().map_or(!wants_change, |key| key == own) {
            let seen_at = writer.raw().snapshot().revision();
            return Ok(Some((seen_at, vote_at.filter(|_| wants_change))));
        }
        let vote = Vote {
            key: own.clone(),
            against,
            at: writer.now(),
        };
        let value = serde_json::to_vec(&vote).map_err(Error::internal)?;
        writer.raw().put(VOTE, value.into());
        Ok(None)
    };
    let Some((seen_at, standing_vote)) = registry.transact(&Actor::server(), look).await? else {
        sleep(PAUSE_AFTER_VOTING).await;
        return Ok(());
    };
    let mut changes = registry.store().watch(KeyState::KEY, seen_at).await?;
    if standing_vote.is_none() {
        _ = changes.next().await;
    } else if timeout(TIME_TO_OBJECT, changes.next()).await.is_err() {
        take_over(registry, standing_vote).await?;
    }
    Ok(())
}

/// With `standing_vote`, it does nothing unless the vote is still at that revision.
async fn take_over(registry: &Registry, standing_vote: Option<Revision>) -> Result<()> {
    let own = &registry.codec().keys().current().fingerprint();
    let work = |writer: Writer| async move {
        let state = key_state(&writer).await?;
        let vote_at = read_vote(&writer).await?.map(|(_, at)| at);
        if state.sealing == *own || standing_vote.is_some() && standing_vote != vote_at {
            return Ok(());
        }
        (writer.raw()).put(KeyState::KEY, state.changed_to(own).to_value());
        if vote_at.is_some() {
            writer.raw().delete(VOTE);
        }
        let key = key_id(own).to_owned();
        writer.log_on_commit(move || tracing::info!(key, "a new key now seals every write"));
        Ok(())
    };
    registry.transact(&Actor::server(), work).await
}

async fn read_vote(txn: &Txn) -> Result<Option<(Vote, Revision)>> {
    let Some(entry) = txn.raw().get(VOTE).await? else {
        return Ok(None);
    };
    let vote = serde_json::from_slice(&entry.value).map_err(Error::internal)?;
    Ok(Some((vote, entry.revision)))
}
