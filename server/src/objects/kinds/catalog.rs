//! How Brokers, classes and plans are kept.

use sutler_api::{Broker, ServiceClass, ServicePlan};

use crate::objects::persist::Persist;

pub(super) const RESIDENT: &[&str] = &["o/brokers/", "o/serviceclasses/", "o/serviceplans/"];

impl Persist for Broker {
    type Record = ();
    const HOT: bool = true;
}

impl Persist for ServiceClass {
    type Record = ();
    const HOT: bool = true;
}

impl Persist for ServicePlan {
    type Record = ();
    const HOT: bool = true;
}
