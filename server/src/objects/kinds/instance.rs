//! How a ServiceInstance is kept.

use sutler_api::ServiceInstance;

use crate::objects::persist::Persist;

impl Persist for ServiceInstance {
    type Record = ();
}
