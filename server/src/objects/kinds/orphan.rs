//! How a Orphan is kept.

use sutler_api::Orphan;

use crate::objects::persist::Persist;

impl Persist for Orphan {
    type Record = ();
}
