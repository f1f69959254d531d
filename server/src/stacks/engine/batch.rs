//! Several changes of a long plan in one transaction.
//!
//! A Stack is stored whole, with a line for each step, so saving it after each step would take time in the square
//! of the plan's length. Steps that wait for nothing outside share a save instead.

use std::sync::Arc;

use super::{
    executor::{Target, carry_out},
    inputs::Inputs,
    plan,
    progress::TaskPosition,
    task::{Action, Change},
};
use crate::{
    core::{access::Actor, admission::Writer},
    stacks::record::StackRecord,
    support::error::{Error, Result},
};

/// A plan of fewer than twice this many steps is saved after each change.
const BATCHES_PER_PLAN: usize = 64;

type Due = (TaskPosition, Change);

/// How many changes of the running plan may share a transaction.
pub fn size_for(record: &StackRecord) -> usize {
    let phases = record
        .running()
        .into_iter()
        .flat_map(|(_, run)| &run.phases);
    phases.map(|phase| phase.steps.len()).sum::<usize>() / BATCHES_PER_PLAN
}

impl Target {
    pub async fn change_in_batches(&self, changes: &[Due], size: usize) -> Result<()> {
        // With changes left for another batch, what comes next is not known yet.
        let room_left = size.saturating_sub(changes.len());
        for batch in changes.chunks(size.max(1)) {
            if size > 1 {
                let work = |writer| self.change_together(writer, batch, room_left);
                match self.registry.transact(&Actor::server(), work).await {
                    // One at a time, the refusal falls on its own task.
                    Err(Error::Refused(_)) => {}
                    outcome => {
                        outcome?;
                        continue;
                    }
                }
            }
            for (position, change) in batch {
                self.change_children(*position, change).await?;
            }
        }
        Ok(())
    }

    /// Makes the changes of `batch`, and then up to `room_left` that those make due.
    async fn change_together(
        &self,
        writer: Writer,
        batch: &[Due],
        mut room_left: usize,
    ) -> Result<()> {
        let stored = self.read(&writer).await?;
        let Some(stored) = stored.filter(|it| !it.object.metadata.is_paused()) else {
            return Ok(());
        };
        let mut inputs = Inputs::load(&writer, stored.clone()).await?;
        let mut stored = Arc::unwrap_or_clone(stored);
        let (mut due, mut later) = (batch, Vec::<Due>::new());
        while !due.is_empty() {
            for (position, change) in due {
                if position.is_running_in(&stored.record) {
                    let progress = carry_out(&writer, &stored, change).await?;
                    progress.note(*position, &mut stored.record, &self.settings, writer.now());
                }
                tokio::task::coop::consume_budget().await;
            }
            if room_left == 0 {
                break;
            }
            // Tasks read the list of children from the inputs, and their own progress from the record.
            let seen = &mut Arc::make_mut(&mut inputs.stored).record;
            seen.children.clone_from(&stored.record.children);
            inputs.children = writer.children_of(&stored).await?;
            let actions = plan::advance(&inputs, &mut stored.record).actions;
            later.clear();
            later.extend(
                (actions.into_iter().take(room_left)).filter_map(
                    |(position, action)| match action {
                        Action::Change(change @ Change::Write(_)) => Some((position, change)),
                        Action::Change(Change::Delete(_)) | Action::Call(_) => None,
                    },
                ),
            );
            room_left -= later.len();
            due = &later;
        }
        writer.save(stored).await.map(drop)
    }
}
