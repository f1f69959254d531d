//! The drivers in use, kept between calls for the sake of their connections.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use super::{Config, DriverBroker, Failure};

#[derive(Default)]
pub struct Drivers {
    by_broker: Mutex<HashMap<String, (u64, Arc<DriverBroker>)>>,
}

impl Drivers {
    /// The driver of the Broker `name`. `version` must change whenever `config` does.
    pub fn get(
        &self,
        name: &str,
        version: u64,
        config: &Config<'_>,
    ) -> Result<Arc<DriverBroker>, Failure> {
        let mut by_broker = self.by_broker.lock();
        if let Some((_, driver)) = by_broker.get(name).filter(|(kept, _)| *kept == version) {
            return Ok(driver.clone());
        }
        let driver = Arc::new(DriverBroker::open(config)?);
        by_broker.insert(name.to_owned(), (version, driver.clone()));
        Ok(driver)
    }

    /// Its connections close when its last call ends.
    pub fn remove(&self, name: &str) {
        self.by_broker.lock().remove(name);
    }
}
