//! The limits that admins set, which features check through their hooks.

use super::step::Step;
use crate::{
    core::admission::{hooks::Stage, kind_rules::Rules, write::Write},
    support::error::Result,
};

#[derive(Clone)]
pub struct PolicyHooks;

impl Step for PolicyHooks {
    async fn check<K: Rules>(write: &mut Write<K>) -> Result<()> {
        write.run_hooks(Stage::Policy).await
    }
}
