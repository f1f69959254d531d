//! Brings the stored index entries into line with the declared indexes, at start-up.
//!
//! The definitions are stored first, which stops every replica that maintains other ones. The entries
//! are then rewritten in batches, each committed with a cursor. So a build that crashes is resumed, and
//! replicas that start together share one.

use std::{collections::BTreeSet, sync::Arc};

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{PREFIX, Term};
use crate::{
    entry::{Entry, Revision},
    error::{Error, Result},
    store::Store,
    transaction::Transaction,
};

pub(crate) const DEFINITIONS_KEY: &str = "m/indexes";
/// Present only while a build is unfinished.
pub(super) const PROGRESS_KEY: &str = "m/index-build";
const BATCH_KEYS: usize = 1024;

type Terms = dyn Fn(&Entry) -> Result<Vec<Term>, String> + Send + Sync;

/// How to fill one index from the entries under one prefix. An index over several prefixes is declared for each.
#[derive(Clone)]
pub struct Index {
    definition: Definition,
    terms: Arc<Terms>,
}

impl Index {
    /// Change `version` whenever `terms` would give another answer for an entry that is already stored.
    /// Terms of other indexes are ignored.
    pub fn new(
        name: &str,
        version: u32,
        owner_prefix: impl Into<String>,
        terms: impl Fn(&Entry) -> Result<Vec<Term>, String> + Send + Sync + 'static,
    ) -> Self {
        Self {
            definition: Definition {
                prefix: owner_prefix.into(),
                name: name.to_owned(),
                version,
            },
            terms: Arc::new(terms),
        }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Definition {
    prefix: String,
    name: String,
    version: u32,
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// The indexes to remove, and to fill again if they are declared.
    stale: BTreeSet<String>,
    /// The owners' prefix that is being read. `None` while old entries are still being removed.
    filling: Option<String>,
    after: Option<String>,
}

impl Store {
    /// Builds the indexes that are new or changed, and removes those that are not declared. Call it
    /// before any other use. If another replica later declares different ones, this one stops serving.
    pub async fn build_indexes(&self, indexes: &[Index]) -> Result<()> {
        self.backend.require_indexes(None);
        let revision = retrying(|| self.store_definitions(indexes)).await?;
        self.backend.require_indexes(Some(revision));
        while retrying(|| self.build_batch(indexes)).await? {}
        Ok(())
    }

    /// Returns the revision of the definitions.
    async fn store_definitions(&self, indexes: &[Index]) -> Result<Revision> {
        let declared: BTreeSet<_> = indexes.iter().map(|it| it.definition.clone()).collect();
        let transaction = self.begin().await?.for_index_build();
        let stored = match read::<BTreeSet<Definition>>(&transaction, DEFINITIONS_KEY).await? {
            Some((stored, revision)) if stored == declared => return Ok(revision),
            other => other.unwrap_or_default().0,
        };
        let unfinished = read::<Progress>(&transaction, PROGRESS_KEY).await?;
        let mut stale = unfinished.unwrap_or_default().0.stale;
        stale.extend((stored.symmetric_difference(&declared)).map(|it| it.name.clone()));
        if !stored.is_empty() {
            tracing::info!(indexes = ?stale, "rebuilding indexes");
        }
        let progress = Progress {
            stale,
            ..Progress::default()
        };
        write(&transaction, DEFINITIONS_KEY, &declared);
        write(&transaction, PROGRESS_KEY, &progress);
        let committed = transaction.commit().await?;
        Ok((committed.revision_of(DEFINITIONS_KEY)).expect("it was written"))
    }

    /// Returns whether there is more to do. Every batch reads and writes the progress, so none is done twice.
    async fn build_batch(&self, indexes: &[Index]) -> Result<bool> {
        let transaction = self.begin().await?.for_index_build();
        let Some((progress, _)) = read(&transaction, PROGRESS_KEY).await? else {
            return Ok(false);
        };
        let mut batch = Batch {
            transaction: &transaction,
            indexes,
            progress,
            keys_read: 0,
        };
        let mut is_unfinished = true;
        while is_unfinished && batch.keys_read < BATCH_KEYS {
            is_unfinished = batch.advance().await?;
        }
        if is_unfinished {
            write(&transaction, PROGRESS_KEY, &batch.progress);
        } else {
            transaction.delete(PROGRESS_KEY);
        }
        transaction.commit().await?;
        Ok(is_unfinished)
    }
}

struct Batch<'a> {
    transaction: &'a Transaction,
    indexes: &'a [Index],
    progress: Progress,
    keys_read: usize,
}

impl Batch<'_> {
    /// Handles one page. Returns false when there is none left.
    async fn advance(&mut self) -> Result<bool> {
        let prefix = self.progress.filling.as_deref().unwrap_or(PREFIX);
        let after = self.progress.after.as_deref();
        let page = (self.transaction.snapshot().scan(prefix, after, BATCH_KEYS)).await?;
        self.keys_read += page.len();
        self.progress.after = page.last().map(|entry| entry.key.to_string());
        if page.is_empty() {
            let prefixes = self.to_fill().map(|index| &index.definition.prefix);
            let later = prefixes.filter(|prefix| Some(*prefix) > self.progress.filling.as_ref());
            self.progress.filling = later.min().cloned();
            return Ok(self.progress.filling.is_some());
        }
        match &self.progress.filling {
            None => self.remove_stale(&page),
            Some(prefix) => self.fill(prefix, &page)?,
        }
        Ok(true)
    }

    fn to_fill(&self) -> impl Iterator<Item = &Index> {
        (self.indexes.iter()).filter(|index| self.progress.stale.contains(&index.definition.name))
    }

    fn remove_stale(&mut self, page: &[Entry]) {
        for entry in page {
            let name = super::name_in(&entry.key);
            let is_declared = self.indexes.iter().any(|it| it.definition.name == name);
            if is_declared && !self.progress.stale.contains(name) {
                // Skips the rest of this index: `0` is the character after `/`.
                self.progress.after = Some(format!("{PREFIX}{name}0"));
                return;
            }
            self.transaction.delete(entry.key.clone());
        }
    }

    fn fill(&self, prefix: &str, owners: &[Entry]) -> Result<()> {
        for index in self.to_fill().filter(|it| it.definition.prefix == prefix) {
            let name = &index.definition.name;
            for owner in owners {
                // Left out of an index, an object that is in use could be deleted.
                let mut terms = (index.terms)(owner).map_err(|problem| {
                    Error::Corrupt(format!(
                        "{} cannot go into the index {name}: {problem}",
                        owner.key
                    ))
                })?;
                terms.retain(|term| term.index() == name);
                self.transaction.reindex(&owner.key, &[], &terms);
            }
        }
        Ok(())
    }
}

async fn retrying<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    loop {
        match attempt().await {
            Err(Error::Conflict { .. } | Error::TooOld) => {}
            outcome => return outcome,
        }
    }
}

async fn read<T: DeserializeOwned>(
    transaction: &Transaction,
    key: &str,
) -> Result<Option<(T, Revision)>> {
    let Some(entry) = transaction.get(key).await? else {
        return Ok(None);
    };
    let value = serde_json::from_slice(&entry.value)
        .map_err(|error| Error::Corrupt(format!("{key} cannot be read: {error}")))?;
    Ok(Some((value, entry.revision)))
}

fn write(transaction: &Transaction, key: &str, value: &impl Serialize) {
    let json = serde_json::to_vec(value).expect("it holds only text and numbers");
    transaction.put(key, Bytes::from(json));
}
