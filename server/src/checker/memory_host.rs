//! What a driver keeps lasts as long as the check.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::drivers::{Failure, Host};

#[derive(Default)]
pub struct MemoryHost {
    records: Mutex<BTreeMap<String, Vec<u8>>>,
    never: CancellationToken,
}

impl MemoryHost {
    /// The record of the instance or binding with this id.
    pub fn record_of(&self, id: &str) -> Option<Vec<u8>> {
        let records = self.records.lock();
        let (_, record) = records.iter().find(|(key, _)| key.ends_with(id))?;
        Some(record.clone())
    }
}

#[async_trait]
impl Host for MemoryHost {
    async fn load(&self, key: &str) -> Result<Option<Vec<u8>>, Failure> {
        Ok(self.records.lock().get(key).cloned())
    }

    async fn keys_under(&self, prefix: &str) -> Result<Vec<String>, Failure> {
        let records = self.records.lock();
        Ok((records
            .keys()
            .filter(|key| key.starts_with(prefix))
            .cloned())
        .collect())
    }

    async fn save(&self, key: &str, record: Option<&[u8]>) -> Result<(), Failure> {
        match record {
            Some(record) => self.records.lock().insert(key.to_owned(), record.to_vec()),
            None => self.records.lock().remove(key),
        };
        Ok(())
    }

    fn time_left(&self) -> Duration {
        Duration::MAX
    }

    fn shutdown(&self) -> &CancellationToken {
        &self.never
    }

    fn spawn(&self, work: BoxFuture<'static, ()>) {
        tokio::spawn(work);
    }
}
