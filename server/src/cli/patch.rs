//! Changing an object without undoing anyone else's change.
//!
//! Edits travel as a JSON Patch, because a merge patch cannot carry a `null` parameter.

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    client::{Client, Query, status_code},
    target::Target,
};

/// One field that differs. Lists count as one value.
pub struct Difference<'a> {
    pub path: Vec<&'a str>,
    pub old: Option<&'a Value>,
    pub new: Option<&'a Value>,
}

impl Difference<'_> {
    pub fn pointer(&self) -> String {
        let escape = |key: &&str| format!("/{}", key.replace('~', "~0").replace('/', "~1"));
        self.path.iter().map(escape).collect()
    }

    pub fn operation(&self) -> Value {
        match self.new {
            Some(value) => json!({"op": "add", "path": self.pointer(), "value": value}),
            None => json!({"op": "remove", "path": self.pointer()}),
        }
    }
}

pub fn differences<'a>(old: &'a Value, new: &'a Value) -> Vec<Difference<'a>> {
    let mut found = Vec::new();
    compare(Some(old), Some(new), &mut Vec::new(), &mut found);
    found
}

fn compare<'a>(
    old: Option<&'a Value>,
    new: Option<&'a Value>,
    path: &mut Vec<&'a str>,
    found: &mut Vec<Difference<'a>>,
) {
    if let (Some(Value::Object(old)), Some(Value::Object(new))) = (old, new) {
        for key in old
            .keys()
            .chain(new.keys().filter(|key| !old.contains_key(*key)))
        {
            path.push(key);
            compare(old.get(key), new.get(key), path, found);
            path.pop();
        }
    } else if old != new {
        found.push(Difference {
            path: path.clone(),
            old,
            new,
        });
    }
}

pub struct Edited {
    pub before: Value,
    pub after: Value,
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
pub async fn increment(client: &Client, target: &Target, counter: &str) -> Result<Value> {
    let edited = edit(client, target, &[], |object| {
        let count = object["spec"][counter].as_u64().unwrap_or_default();
        object["spec"][counter] = count.saturating_add(1).into();
        Ok(())
    });
    Ok(edited.await?.after)
}
