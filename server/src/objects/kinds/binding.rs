//! How a ServiceBinding is kept.

use sutler_api::ServiceBinding;

use crate::objects::persist::Persist;

impl Persist for ServiceBinding {
    type Record = ();
}
