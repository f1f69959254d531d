//! The steps from each format to the next.

use std::pin::Pin;

use sutler_store::{Result, Store};

/// The format that this build reads and writes.
pub const CURRENT_FORMAT: u32 = 1;

/// Rewrites a store's contents for the next format.
pub(crate) type Step =
    for<'a> fn(&'a Store) -> Pin<Box<dyn Future<Output = Result<()>> + Send + 'a>>;

/// The first leads from format 1 to format 2, and so on. The length ties it to `CURRENT_FORMAT`.
pub(crate) const STEPS: [Step; CURRENT_FORMAT as usize - 1] = [];

/// The format that `steps` end at.
pub(crate) fn newest(steps: &[Step]) -> u32 {
    steps.len() as u32 + 1
}

pub(crate) async fn run(store: &Store, steps: &[Step], from: u32) -> Result<()> {
    for (step, to) in steps.iter().zip(2..).filter(|(_, to)| *to > from) {
        tracing::info!(to, "upgrading the store's format");
        step(store).await?;
    }
    Ok(())
}
