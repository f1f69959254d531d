//! Whether the keys at hand open a store.
//!
//! Beside its entries, a store lists the fingerprint of each key that it was ever started with, so that a
//! stranger's key is refused before anything is opened. The list only grows, so no crash can leave it short.
//! Which of those keys are needed now is in the store itself, as its [`KeyState`].

use sutler_store::{
    Error, Result, Store,
    seal::{KeyState, Keyring, SealingKey},
};

pub(crate) const SEPARATOR: &str = ",";

/// The list, with the current key in it.
pub(crate) struct KnownKeys(pub String);

impl KnownKeys {
    /// Refuses keys of which none is listed. A new store has no list.
    pub fn check(place: &str, listed: Option<&str>, keys: &Keyring) -> Result<Self> {
        let current = keys.current().fingerprint();
        let Some(listed) = listed else {
            return Ok(Self(current));
        };
        let is_listed =
            |key: &SealingKey| listed.split(SEPARATOR).any(|it| it == key.fingerprint());
        if is_listed(keys.current()) {
            Ok(Self(listed.to_owned()))
        } else if keys.keys().any(is_listed) {
            Ok(Self([listed, &current].join(SEPARATOR)))
        } else {
            Err(Error::WrongKey(place.to_owned()))
        }
    }

    /// The only key of a store that has no [`KeyState`], such as one in format 1.
    pub fn first(&self) -> &str {
        self.0.split(SEPARATOR).next().unwrap_or_default()
    }

    /// Has `keys` seal as the store says. If one that it needs is missing, it is closed.
    pub async fn adopt(&self, place: &str, store: Store, keys: &Keyring) -> Result<Store> {
        let adopting = async {
            let entry = store.snapshot().await?.get(KeyState::KEY).await?;
            let state = KeyState::of(entry.as_ref(), self.first())?;
            keys.adopt(place, &state, entry.map_or(0, |it| it.revision))
        };
        if let Err(error) = adopting.await {
            store.close().await;
            return Err(error);
        }
        Ok(store)
    }
}
