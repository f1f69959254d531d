//! What a feature works out from a few hot objects, kept until they change.

use std::sync::Arc;

use parking_lot::Mutex;
use sutler_store::Revision;

use crate::support::error::Result;

pub struct Derived<T>(Mutex<Option<(Revision, Arc<T>)>>);

impl<T> Default for Derived<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Derived<T> {
    /// What `derive` gives, without running it if it has run for the same `stamp` of the transaction.
    pub async fn at(
        &self,
        stamp: Option<Revision>,
        derive: impl Future<Output = Result<T>>,
    ) -> Result<Arc<T>> {
        let kept = self.0.lock().clone();
        if let Some((_, kept)) = kept.filter(|(at, _)| Some(*at) == stamp) {
            return Ok(kept);
        }
        let derived = Arc::new(Box::pin(derive).await?);
        if let Some(stamp) = stamp {
            *self.0.lock() = Some((stamp, derived.clone()));
        }
        Ok(derived)
    }
}
