//! The admin's connections to one server. Each driver has its own few, so a slow server holds up no other.

use std::time::Duration;

use deadpool::{
    Runtime,
    managed::{self, Manager, Object, PoolError, QueueMode, TimeoutType},
};

use super::driver::{Failure, Result};

const POOL_SIZE: usize = 4;
const LONGEST_IDLE: Duration = Duration::from_secs(30);
/// A connection that was idle for longer is asked whether its server is still there.
pub const TRUSTED_IDLE: Duration = Duration::from_secs(1);

pub struct Pool<M: Manager>(managed::Pool<M>);

impl<M: Manager<Error: Into<Failure>> + 'static> Pool<M> {
    /// `timeout` is that of a call.
    pub fn new(connector: M, timeout: Duration) -> Result<Self> {
        let pool = managed::Pool::builder(connector)
            .max_size(POOL_SIZE)
            .queue_mode(QueueMode::Lifo)
            .runtime(Runtime::Tokio1)
            // These end before the call's own limit, so that the call is known to have done nothing.
            .wait_timeout(Some(timeout / 4))
            .recycle_timeout(Some(timeout / 32))
            .create_timeout(Some(timeout / 2))
            .build()
            .map_err(|error| Failure::Busy(error.to_string()))?;
        let weak = pool.weak();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(LONGEST_IDLE).await;
                let Some(pool) = weak.upgrade() else { break };
                pool.retain(|_, metrics| metrics.last_used() < LONGEST_IDLE);
            }
        });
        Ok(Self(pool))
    }

    pub async fn get(&self) -> Result<Object<M>> {
        self.0.get().await.map_err(|error| match error {
            PoolError::Backend(error) => error.into(),
            PoolError::Timeout(TimeoutType::Create) => {
                Failure::Unreachable("the server did not answer in time".to_owned())
            }
            _ => Failure::Busy("all of the admin's connections are in use".to_owned()),
        })
    }

    pub fn connector(&self) -> &M {
        self.0.manager()
    }

    /// Closes the idle connections first, since they know the server and the admin's rights as those once were.
    pub async fn get_fresh(&self) -> Result<Object<M>> {
        self.0.retain(|_, _| false);
        self.get().await
    }
}
