//! The budget that bounds both the time and the memory of evaluations.
//!
//! A unit is a few tens of nanoseconds, or of bytes. No clock is read, so an expression fails the same way everywhere.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cel::{
    ExecutionError,
    common::{
        types::{CelBytes, CelList, CelMap, CelOptional, CelString},
        value::Val,
    },
};

const BUDGET: usize = 1_000_000;
/// The price of evaluating one node of a program.
pub const NODE_COST: usize = 4;
pub const BYTES_PER_UNIT: usize = 16;
/// The price of one value, apart from what it holds.
const VALUE_COST: usize = 2;
/// Loops can nest values deeper than any source does, and copying them recurses.
const DEEPEST_VALUE: usize = 2 * sutler_api::MAX_NESTING;

#[derive(Default)]
pub struct Meter {
    spent: AtomicUsize,
}

impl Meter {
    pub fn renew(&self) {
        self.spent.store(0, Relaxed);
    }

    pub fn is_spent(&self) -> bool {
        self.spent.load(Relaxed) > BUDGET
    }

    pub fn spend(&self, units: usize) -> Result<(), ExecutionError> {
        if !self.is_spent() {
            self.spent.fetch_add(units.min(BUDGET + 1), Relaxed);
        }
        if self.is_spent() {
            return Err(ExecutionError::InternalError(String::new()));
        }
        Ok(())
    }

    /// Pays for copying or comparing all of `value`.
    pub fn spend_on(&self, value: &dyn Val) -> Result<(), ExecutionError> {
        self.spend_within(value, 0)
    }

    fn spend_within(&self, value: &dyn Val, depth: usize) -> Result<(), ExecutionError> {
        self.spend(if depth > DEEPEST_VALUE {
            usize::MAX
        } else {
            VALUE_COST
        })?;
        let inner = |value: &dyn Val| self.spend_within(value, depth + 1);
        if let Some(text) = value.downcast_ref::<CelString>() {
            self.spend(text.inner().len() / BYTES_PER_UNIT)
        } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
            self.spend(bytes.inner().len() / BYTES_PER_UNIT)
        } else if let Some(list) = value.downcast_ref::<CelList>() {
            list.inner()
                .iter()
                .try_for_each(|item| inner(item.as_ref()))
        } else if let Some(map) = value.downcast_ref::<CelMap>() {
            map.inner()
                .iter()
                .try_for_each(|(key, item)| inner(key.inner()).and_then(|()| inner(item.as_ref())))
        } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
            optional.option().map_or(Ok(()), inner)
        } else {
            Ok(())
        }
    }
}
