//! The keys that one process holds.

use std::sync::Arc;

use parking_lot::RwLock;

use super::{KEY_ID_BYTES, KeyId, KeyState, SealingKey, key_id};
use crate::{
    entry::{Entry, Revision},
    error::{Error, Result},
};

/// Opens what any of its keys sealed. It seals with its current key, or with the one that a store names.
#[derive(Clone, Debug)]
pub struct Keyring {
    /// The current key comes first.
    keys: Vec<(KeyId, SealingKey)>,
    /// Shared by clones.
    choice: Arc<RwLock<Choice>>,
}

/// The position of the key that seals, and the revision of the state that named it.
#[derive(Debug, Default)]
struct Choice {
    position: usize,
    revision: Revision,
}

impl From<SealingKey> for Keyring {
    fn from(key: SealingKey) -> Self {
        Self::new(key)
    }
}

impl Keyring {
    pub fn new(current: SealingKey) -> Self {
        Self {
            keys: vec![(current.id(), current)],
            choice: Arc::default(),
        }
    }

    /// Adds a key that values may still be sealed with.
    pub fn with_old_key(mut self, key: SealingKey) -> Self {
        self.keys.push((key.id(), key));
        self
    }

    /// The key that everything is to be sealed with in the end.
    pub fn current(&self) -> &SealingKey {
        &self.keys[0].1
    }

    /// The key that seals now. It is an old one until every replica has the current one.
    pub fn sealing(&self) -> &SealingKey {
        &self.keys[self.choice.read().position].1
    }

    pub fn keys(&self) -> impl Iterator<Item = &SealingKey> {
        self.keys.iter().map(|(_, key)| key)
    }

    /// The key with this fingerprint, which `place` needs.
    pub fn require(&self, place: &str, fingerprint: &str) -> Result<&SealingKey> {
        Ok(&self.keys[self.position(place, fingerprint)?].1)
    }

    /// Seals as `state` says from now on, unless a later revision of it has been seen.
    pub fn adopt(&self, place: &str, state: &KeyState, revision: Revision) -> Result<()> {
        for old in &state.old {
            self.require(place, old)?;
        }
        let position = self.position(place, &state.sealing)?;
        let mut choice = self.choice.write();
        if revision >= choice.revision {
            *choice = Choice { position, revision };
        }
        Ok(())
    }

    /// Adopts the entry of [`KeyState::KEY`]. It costs next to nothing when that is not new.
    pub fn follow(&self, entry: &Entry) -> Result<()> {
        if entry.revision <= self.choice.read().revision {
            return Ok(());
        }
        self.adopt("the store", &KeyState::parse(entry)?, entry.revision)
    }

    /// The key's id, a nonce, and the encrypted value with its tag.
    pub fn seal(&self, context: &str, clear: &[u8]) -> Vec<u8> {
        let (id, key) = &self.keys[self.choice.read().position];
        [&id.0[..], &key.seal(context, clear)].concat()
    }

    pub fn open(&self, context: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        let id = KeyId::of(sealed)
            .ok_or_else(|| Error::Corrupt(format!("the sealed part of {context} is cut short")))?;
        let (_, key) = (self.keys.iter().find(|(held, _)| *held == id))
            .ok_or_else(|| Error::WrongKey(format!("{context}, which names the key {id},")))?;
        key.open(context, &sealed[KEY_ID_BYTES..])
    }

    fn position(&self, place: &str, fingerprint: &str) -> Result<usize> {
        let position = self.keys().position(|key| key.fingerprint() == fingerprint);
        position.ok_or_else(|| {
            Error::WrongKey(format!(
                "{place}, which needs the key {},",
                key_id(fingerprint)
            ))
        })
    }
}
