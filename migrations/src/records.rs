//! Stored objects as a migration step sees them: opened, and of types that the step names.
//!
//! A value is the object's JSON, a line feed, then its sealed private part. For a kind that is secret as a
//! whole, the JSON and its line feed are inside the seal too, and nothing comes before the first line feed.

use serde::{Serialize, de::DeserializeOwned};
use sutler_store::{Entry, Error, Result, Store, seal::Keyring};

/// Every object's key starts with this, and goes on with its kind's plural and a slash.
pub(crate) const OBJECTS: &str = "o/";
const SEPARATOR: u8 = b'\n';
const BATCH: usize = 512;

/// A step declares these types as its two formats had them, since the server's own will move on.
pub(crate) struct Record<Object, Private> {
    /// What the API shows.
    pub object: Object,
    /// What only the server sees, such as a saved request.
    pub private: Private,
}

/// The store that is being upgraded, with its keys.
#[derive(Clone, Copy)]
pub(crate) struct Records<'a> {
    /// For keys that are not objects. Indexes need no step: start-up builds them.
    pub store: &'a Store,
    keys: &'a Keyring,
    reads_key_ids: bool,
}

impl<'a> Records<'a> {
    pub fn new(store: &'a Store, keys: &'a Keyring) -> Self {
        Self {
            store,
            keys,
            reads_key_ids: true,
        }
    }

    /// Reads sealed values as format 1 wrote them.
    pub fn without_key_ids(self) -> Self {
        Self {
            reads_key_ids: false,
            ..self
        }
    }

    /// Replaces each object under `prefix` with what `change` makes of it, a batch at a time.
    pub async fn rewrite<O, P, NewO, NewP>(
        self,
        prefix: &str,
        change: impl Fn(Record<O, P>) -> Record<NewO, NewP>,
    ) -> Result<()>
    where
        O: DeserializeOwned,
        P: DeserializeOwned,
        NewO: Serialize,
        NewP: Serialize,
    {
        let mut after = None;
        loop {
            let transaction = self.store.begin().await?;
            let page = transaction.snapshot().scan(prefix, after.as_deref(), BATCH);
            let page = page.await?;
            let Some(last) = page.last() else {
                return Ok(());
            };
            // As a precondition, it fails a batch that was held up while another replica took the upgrade over.
            transaction.get(&last.key).await?;
            for entry in &page {
                let new = change(self.decode(entry)?);
                let is_secret = entry.value.first() == Some(&SEPARATOR);
                let value = self.encode(&entry.key, &new, is_secret)?;
                transaction.put(entry.key.clone(), value.into());
            }
            transaction.commit().await?;
            after = Some(last.key.clone());
        }
    }

    fn decode<O: DeserializeOwned, P: DeserializeOwned>(
        self,
        entry: &Entry,
    ) -> Result<Record<O, P>> {
        let key = &*entry.key;
        let (clear, sealed) = split(key, &entry.value)?;
        let opened = match self.reads_key_ids {
            true => self.keys.open(key, sealed)?,
            false => self.keys.current().open(key, sealed)?,
        };
        let (object, private) = match clear {
            [] => split(key, &opened)?,
            _ => (clear, &opened[..]),
        };
        // serde's own words may quote a secret value, so only the place is given.
        let unreadable = |error: serde_json::Error| {
            Error::Corrupt(format!("{key} cannot be read at column {}", error.column()))
        };
        Ok(Record {
            object: serde_json::from_slice(object).map_err(unreadable)?,
            private: serde_json::from_slice(private).map_err(unreadable)?,
        })
    }

    fn encode(
        self,
        key: &str,
        record: &Record<impl Serialize, impl Serialize>,
        is_secret: bool,
    ) -> Result<Vec<u8>> {
        let unwritable = |error| Error::Open(format!("{key} cannot be written: {error}"));
        let object = serde_json::to_vec(&record.object).map_err(unwritable)?;
        let private = serde_json::to_vec(&record.private).map_err(unwritable)?;
        let (clear, hidden) = match is_secret {
            true => (Vec::new(), [object, private].join(&SEPARATOR)),
            false => (object, private),
        };
        Ok([clear, self.keys.seal(key, &hidden)].join(&SEPARATOR))
    }
}

fn split<'a>(key: &str, value: &'a [u8]) -> Result<(&'a [u8], &'a [u8])> {
    let at = (value.iter().position(|byte| *byte == SEPARATOR))
        .ok_or_else(|| Error::Corrupt(format!("{key} has no private part")))?;
    Ok((&value[..at], &value[at + 1..]))
}
