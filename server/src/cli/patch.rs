//! Changing an object without undoing anyone else's change.
//!
//! Edits travel as a JSON Patch, because a merge patch cannot carry a `null` parameter.

use anyhow::Result;
use serde_json::Value;

use super::{
    client::{Client, Query, status_code},
    target::Target,
};
use crate::support::difference::{Difference, differences};

pub struct Edited {
    pub before: Value,
    pub after: Value,
}

impl Edited {
    pub fn differs_at(&self, pointer: &str) -> bool {
        self.before.pointer(pointer) != self.after.pointer(pointer)
    }
}

/// Reads the object, lets `change` edit it, and writes the difference. Starts over if its spec moved meanwhile.
pub async fn edit(
    client: &Client,
    target: &Target,
    query: &Query<'_>,
    change: impl Fn(&mut Value) -> Result<()>,
) -> Result<Edited> {
    let generation = |object: &Value| object["metadata"]["generation"].to_string();
    let mut before = client.get(&target.path()).await?;
    loop {
        let mut after = before.clone();
        change(&mut after)?;
        let patch: Vec<Value> = differences(&before, &after)
            .iter()
            .map(Difference::operation)
            .collect();
        if patch.is_empty() {
            return Ok(Edited { before, after });
        }
        let query = [query, &[("ifGeneration", generation(&before))]].concat();
        match client
            .json_patch(&target.path(), &query, &patch.into())
            .await
        {
            Err(error) if status_code(&error) == Some(409) => {
                let newest = client.get(&target.path()).await?;
                if generation(&newest) == generation(&before) {
                    return Err(error);
                }
                before = newest;
            }
            outcome => return outcome.map(|after| Edited { before, after }),
        }
    }
}

/// Increments one of a spec's `…Requests` counters.
pub async fn increment(
    client: &Client,
    target: &Target,
    query: &Query<'_>,
    counter: &str,
) -> Result<Value> {
    let edited = edit(client, target, query, |object| {
        let count = object["spec"][counter].as_u64().unwrap_or_default();
        object["spec"][counter] = count.saturating_add(1).into();
        Ok(())
    });
    Ok(edited.await?.after)
}
