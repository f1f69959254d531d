//! Moves a Rollout on, inside one transaction: follows the targets in flight, starts more, and ends waves.

use parking_lot::Mutex;
use sutler_api::{
    EventType, MOST_IN_FLIGHT, Rollout, RolloutKind, RolloutReason, RolloutTargetState as State,
};

use super::{
    judge::{Verdict, failure_in_soak, judge},
    observed::Observed,
    record::RolloutRecord,
    report::soak_end,
    rows::{Row, Rows},
    write::{Rejection, write},
};
use crate::{
    core::{admission::Writer, objects::Stored, share::LastWriters},
    support::error::{Error, Refusal, Refused, Result},
};

// What is left over is for the next pass, which this one's own write wakes.
const WRITES_PER_PASS: usize = 64;
/// A pass holds all that it writes in memory, so a larger target counts as several writes.
const BYTES_PER_WRITE: usize = 16 << 10;
const ROWS_PER_PASS: u32 = 512;
const MOST_LISTED_FAILURES: usize = 20;
/// A retry may add to the slots of targets that are busy.
const MOST_SLOTS: usize = 2 * MOST_IN_FLIGHT as usize;

/// A rejected write spoils its transaction, so the next try is told of it and leaves that write out.
#[derive(Clone)]
pub struct Rejected {
    /// The Rollout's uid, the target's position, and whether the write was to undo.
    write: (String, u32, bool),
    rejection: Rejection,
}

impl Rejected {
    pub fn caused(rejected: &Mutex<Option<Self>>, refusal: &Refusal) -> bool {
        (rejected.lock().as_ref()).is_some_and(|it| it.rejection.message == refusal.message)
    }
}

pub struct Step<'a> {
    server: &'a Writer,
    author: Writer,
    last_writers: &'a LastWriters,
    rollout: &'a Rollout,
    kind: RolloutKind,
    rows: Rows,
    rows_left: u32,
    writes_left: usize,
    rejected: &'a Mutex<Option<Rejected>>,
    record: RolloutRecord,
    /// The first target that it waits for, and how that stands.
    awaited: Option<String>,
}

impl<'a> Step<'a> {
    /// Gives the new record, and the target that it waits for. A refusal leaves its cause in `rejected`.
    pub async fn run(
        server: &'a Writer,
        last_writers: &'a LastWriters,
        stored: &'a Stored<Rollout>,
        rejected: &'a Mutex<Option<Rejected>>,
    ) -> Result<(RolloutRecord, Option<String>)> {
        let rollout = &stored.object;
        let kind = rollout.spec.target.kind;
        let mut step = Self {
            server,
            author: server.on_behalf_of(&stored.record.author).await?,
            last_writers,
            rollout,
            kind: kind.ok_or_else(|| Error::internal("the Rollout has no kind of target"))?,
            rows: Rows::of(server, rollout),
            rows_left: ROWS_PER_PASS,
            writes_left: WRITES_PER_PASS,
            rejected,
            record: stored.record.clone(),
            awaited: None,
        };
        let mut held = Vec::new();
        for position in stored.record.slots.keys() {
            held.push((*position, step.rows.get(*position).await?));
        }
        // Every failure is counted before a target that was busy is started.
        held.sort_by_key(|(_, row)| row.state == State::Pending);
        for (position, row) in held {
            step.visit(position, row).await?;
        }
        step.revisit().await?;
        if !rollout.spec.is_undo() {
            step.start_more().await?;
            step.end_wave().await?;
        }
        step.record.is_author_forbidden =
            !step.author.actor().is_admin() && !step.record.is_finished(&rollout.spec);
        Ok((step.record, step.awaited))
    }

    fn may_write(&self) -> bool {
        !self.rollout.metadata.is_paused()
            && self.author.actor().is_admin()
            && self.writes_left > 0
            && self.record.in_flight() < self.rollout.spec.max_in_flight
    }

    /// Reads as many targets from `first` on as this pass has room to write to, but none from `end` on.
    async fn read_ahead(&mut self, first: u32, end: u32) -> Result<()> {
        if !self.may_write() {
            return Ok(());
        }
        let room = self.rollout.spec.max_in_flight - self.record.in_flight();
        let positions = first..end.min(first + room.min(self.writes_left as u32));
        (self.rows)
            .read_ahead(self.kind.info(), positions, self.record.reached)
            .await
    }

    /// Takes a retry or an undo through the rows.
    async fn revisit(&mut self) -> Result<()> {
        if let Some(first) = self.record.revisit.filter(|_| self.rollout.spec.is_undo()) {
            self.read_ahead(first, self.record.reached).await?;
        }
        while let Some(position) = self.record.revisit {
            if position >= self.record.reached {
                self.record.revisit = None;
                break;
            }
            if !self.may_write() || self.rows_left == 0 || self.record.slots.len() >= MOST_SLOTS {
                break;
            }
            self.rows_left -= 1;
            self.record.revisit = Some(position + 1);
            let row = self.rows.get(position).await?;
            let is_due = self.rollout.spec.is_undo() || row.state == State::Failed;
            if is_due && !self.record.slots.contains_key(&position) {
                self.visit(position, row).await?;
            }
        }
        Ok(())
    }

    async fn start_more(&mut self) -> Result<()> {
        let spec = &self.rollout.spec;
        let (_, wave_end) = self.record.wave(spec);
        let end = (wave_end + self.record.count(State::Skipped)).min(self.record.total);
        self.read_ahead(self.record.reached, end).await?;
        while self.may_write()
            && self.rows_left > 0
            && self.record.revisit.is_none()
            && !self.record.is_over_budget(spec)
            && self.record.slots.len() < spec.max_in_flight as usize
            && self.record.started() < wave_end
            && self.record.reached < self.record.total
        {
            let position = self.record.reached;
            let row = self.rows.pending(position).await?;
            self.rows.put(position, &row)?;
            self.rows_left -= 1;
            self.record.reached += 1;
            *self.record.counts.entry(State::Pending).or_default() += 1;
            self.visit(position, row).await?;
        }
        Ok(())
    }

    async fn end_wave(&mut self) -> Result<()> {
        let (spec, now) = (&self.rollout.spec, self.server.now());
        let record = &mut self.record;
        let is_over = record.started() >= record.wave(spec).1 && record.reached < record.total;
        if !record.slots.is_empty() || !is_over {
            record.wave_ended_at = None;
            return Ok(());
        }
        if record.is_over_budget(spec) || record.revisit.is_some() {
            return Ok(());
        }
        record.wave_ended_at.get_or_insert(now);
        match soak_end(spec, record) {
            Some(end) if now < end || self.rollout.metadata.is_paused() => return Ok(()),
            Some(_) => self.check_after_soak().await?,
            None => record.checked = record.reached,
        }
        let record = &mut self.record;
        if record.checked == record.reached && !record.is_over_budget(spec) {
            (record.passed, record.wave_ended_at) = (record.started(), None);
        }
        Ok(())
    }

    async fn check_after_soak(&mut self) -> Result<()> {
        while self.record.checked < self.record.reached && self.rows_left > 0 {
            let position = self.record.checked;
            self.rows_left -= 1;
            self.record.checked += 1;
            let row = self.rows.get(position).await?;
            if row.state == State::Done
                && let Some(seen) = Observed::read(self.server, self.kind, &row.target.key).await?
                && let Some(why) = failure_in_soak(&row, &seen)
            {
                self.save(position, row, State::Failed, why).await?;
            }
        }
        Ok(())
    }

    /// Does what is due for one target, and gives it a slot or takes that away.
    async fn visit(&mut self, position: u32, row: Row) -> Result<()> {
        let (spec, key) = (&self.rollout.spec, row.target.key.clone());
        let seen = Observed::read(self.server, self.kind, &key).await?;
        let keeps_slot = match (judge(spec, &row, seen.as_ref()), &seen) {
            (Verdict::End(state, why), _) => {
                // An undo finds a target that was still in flight by its slot.
                let owes_undo = spec.is_undo() && row.state == State::InFlight;
                self.save(position, row, state, why).await?;
                owes_undo
            }
            (Verdict::Leave, _) | (_, None) => false,
            (Verdict::Wait(state), Some(seen)) => {
                (self.awaited).get_or_insert_with(|| format!("{key} ({})", seen.state()));
                if state != row.state {
                    self.save(position, row, state, String::new()).await?;
                }
                true
            }
            (Verdict::Write, Some(seen)) => {
                let is_braked = row.state == State::Pending && self.record.is_over_budget(spec);
                is_braked || !self.may_write() || self.write(position, row, seen).await?
            }
        };
        match keeps_slot {
            true => self.record.slots.insert(position, key),
            false => self.record.slots.remove(&position),
        };
        Ok(())
    }

    /// Gives whether the target is in flight now.
    async fn write(&mut self, position: u32, mut row: Row, seen: &Observed) -> Result<bool> {
        let spec = &self.rollout.spec;
        let this = (self.rollout.metadata.uid.clone(), position, spec.is_undo());
        let known = self.rejected.lock().clone().filter(|it| it.write == this);
        if let Some(Rejected { rejection, .. }) = known {
            // Another rejection would throw the writes before it away once more.
            self.writes_left = 0;
            self.save(position, row, rejection.state, rejection.message)
                .await?;
            return Ok(false);
        }
        let written = match write(&self.author, spec, &row, seen).await? {
            Ok(written) => written,
            Err(rejection) => {
                let error = Error::refused(Refused::Conflict, &rejection.message);
                *self.rejected.lock() = Some(Rejected {
                    write: this,
                    rejection,
                });
                return Err(error);
            }
        };
        // Or the namespace's own account would pay for the work, and be slowed along with it.
        self.last_writers.note_admin(&seen.metadata.namespace);
        self.writes_left = (self.writes_left).saturating_sub(seen.bytes.div_ceil(BYTES_PER_WRITE));
        let state = if spec.is_undo() {
            row.undo = Some(written);
            State::Undoing
        } else {
            row.change = Some(written);
            self.record.written += 1;
            State::InFlight
        };
        self.save(position, row, state, String::new()).await?;
        Ok(true)
    }

    /// The one place where a row changes its state, so that the counts follow.
    async fn save(&mut self, position: u32, mut row: Row, state: State, why: String) -> Result<()> {
        let RolloutRecord { counts, failed, .. } = &mut self.record;
        *counts.entry(row.state).or_default() -= 1;
        *counts.entry(state).or_default() += 1;
        row.set(state, why);
        self.rows.put(position, &row)?;
        failed.remove(&position);
        if matches!(state, State::Failed | State::UndoFailed) && failed.len() < MOST_LISTED_FAILURES
        {
            failed.insert(position, row.status());
            let (noun, key) = (self.kind.info().kind, &row.target.key);
            let message = format!("{noun} {key}: {}", row.message);
            let reason = RolloutReason::TargetFailed;
            (self.server)
                .record_event(self.rollout, EventType::Warning, reason, &message)
                .await?;
        }
        Ok(())
    }
}
