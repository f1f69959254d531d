//! Judges what clients recorded. Each object is a list to which every write appends a number of
//! its own, so any one state of it tells exactly which writes came before, and in what order.

use std::collections::{BTreeMap, BTreeSet};

/// One state of one object.
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectState {
    pub name: String,
    pub version: u64,
    pub list: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Acknowledged,
    Refused,
    Unknown,
}

/// The reply to a read or a write. The times are ticks of one counter.
#[derive(Clone, Debug)]
pub struct Observation {
    pub asked: u64,
    pub answered: u64,
    pub state: ObjectState,
}

/// A list at version `from`, and the events after it, across reconnections.
#[derive(Clone, Debug, Default)]
pub struct Session {
    pub from: u64,
    pub listed: Vec<ObjectState>,
    pub events: Vec<ObjectState>,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    /// By the number that each appended.
    pub writes: BTreeMap<u64, Fate>,
    pub observations: Vec<Observation>,
    pub sessions: Vec<Session>,
    /// Each object's list after the last restart.
    pub end: BTreeMap<String, Vec<u64>>,
}

/// What broke, with the number of the write or the version that shows it.
#[derive(Debug, PartialEq)]
pub enum Violation {
    LostUpdate(u64),
    WriteAppliedTwice(u64),
    RefusedWriteApplied(u64),
    ReadOfLostWrite(u64),
    VersionReused(u64),
    StaleRead(u64),
    WatchRepeatsOrReorders(u64),
    WatchGap(u64),
}

impl History {
    pub fn check(&self) -> Result<(), Violation> {
        self.check_writes()?;
        let versions = self.check_states()?;
        self.check_freshness()?;
        (self.sessions.iter()).try_for_each(|session| session.check(&versions))
    }

    fn check_writes(&self) -> Result<(), Violation> {
        let mut kept = BTreeSet::new();
        for &write in self.end.values().flatten() {
            if !kept.insert(write) {
                return Err(Violation::WriteAppliedTwice(write));
            }
        }
        (self.writes.iter()).try_for_each(|(&write, fate)| match (fate, kept.contains(&write)) {
            (Fate::Acknowledged, false) => Err(Violation::LostUpdate(write)),
            (Fate::Refused, true) => Err(Violation::RefusedWriteApplied(write)),
            _ => Ok(()),
        })
    }

    /// Gives every version that anyone saw.
    fn check_states(&self) -> Result<BTreeSet<u64>, Violation> {
        let replies = self.observations.iter().map(|it| &it.state);
        let events = self.sessions.iter().flat_map(|it| &it.events);
        let mut by_version = BTreeMap::new();
        for state in replies.chain(events) {
            if !self.end[&state.name].starts_with(&state.list) {
                return Err(Violation::ReadOfLostWrite(state.version));
            }
            if *by_version.entry(state.version).or_insert(state) != state {
                return Err(Violation::VersionReused(state.version));
            }
        }
        Ok(by_version.into_keys().collect())
    }

    /// Whoever asks after a reply has come must see at least what that reply showed.
    fn check_freshness(&self) -> Result<(), Violation> {
        let mut by_answer: Vec<_> = self.observations.iter().collect();
        let mut by_asking = by_answer.clone();
        by_answer.sort_by_key(|it| it.answered);
        by_asking.sort_by_key(|it| it.asked);
        let mut answered = by_answer.into_iter().peekable();
        let mut known: BTreeMap<&str, usize> = BTreeMap::new();
        for Observation { asked, state, .. } in by_asking {
            while let Some(earlier) = answered.next_if(|it| it.answered < *asked) {
                let longest = known.entry(&earlier.state.name).or_default();
                *longest = earlier.state.list.len().max(*longest);
            }
            if known.get(state.name.as_str()) > Some(&state.list.len()) {
                return Err(Violation::StaleRead(state.version));
            }
        }
        Ok(())
    }
}

impl Session {
    fn check(&self, versions: &BTreeSet<u64>) -> Result<(), Violation> {
        let mut last = self.from;
        for event in &self.events {
            if event.version <= last {
                return Err(Violation::WatchRepeatsOrReorders(event.version));
            }
            last = event.version;
        }
        let listed = self.listed.iter().map(|it| (&it.name, it.list.len()));
        let mut lengths: BTreeMap<_, _> = listed.collect();
        for (event, &due) in self.events.iter().zip(versions.range(self.from + 1..)) {
            // The lengths show a missed write that nobody else saw either.
            let before = lengths.insert(&event.name, event.list.len());
            if event.version != due || before.is_some_and(|it| it + 1 != event.list.len()) {
                return Err(Violation::WatchGap(due));
            }
        }
        Ok(())
    }
}

fn state(version: u64, list: &[u64]) -> ObjectState {
    ObjectState {
        name: "a".into(),
        version,
        list: list.to_vec(),
    }
}

/// Write 1 is acknowledged and read, 2 gets no answer, 3 is acknowledged and 4 is refused.
fn sound_history() -> History {
    use Fate::{Acknowledged, Refused, Unknown};
    let events = vec![state(11, &[1]), state(12, &[1, 2]), state(13, &[1, 2, 3])];
    let observation = |(event, asked): (usize, u64)| Observation {
        asked,
        answered: asked + 1,
        state: events[event].clone(),
    };
    History {
        writes: [
            (1, Acknowledged),
            (2, Unknown),
            (3, Acknowledged),
            (4, Refused),
        ]
        .into(),
        observations: [(0, 0), (0, 2), (2, 4)].map(observation).into(),
        sessions: vec![Session {
            from: 10,
            listed: vec![state(10, &[])],
            events,
        }],
        end: [("a".into(), vec![1, 2, 3])].into(),
    }
}

#[test]
fn the_checker_catches_each_planted_fault() {
    use Violation::*;
    fn end_with(history: &mut History, list: &[u64]) {
        history.end.insert("a".into(), list.to_vec());
    }
    type Fault = fn(&mut History);
    let planted: [(Fault, Violation); 11] = [
        (|it| end_with(it, &[1, 2]), LostUpdate(3)),
        (|it| end_with(it, &[1, 2, 3, 2]), WriteAppliedTwice(2)),
        (|it| end_with(it, &[1, 2, 3, 4]), RefusedWriteApplied(4)),
        (|it| end_with(it, &[1, 3]), ReadOfLostWrite(13)),
        (
            |it| it.observations[2].state.version = 12,
            VersionReused(12),
        ),
        (
            |it| it.observations[1].state = state(10, &[]),
            StaleRead(10),
        ),
        (
            |it| it.sessions[0].events.swap(1, 2),
            WatchRepeatsOrReorders(12),
        ),
        (
            |it| it.sessions[0].events.insert(0, state(11, &[1])),
            WatchRepeatsOrReorders(11),
        ),
        (|it| drop(it.sessions[0].events.remove(0)), WatchGap(11)),
        (|it| drop(it.sessions[0].events.remove(1)), WatchGap(13)),
        (
            |it| {
                it.sessions[0].from = 11;
                it.sessions[0].events.remove(0);
            },
            WatchGap(12),
        ),
    ];
    assert_eq!(sound_history().check(), Ok(()));
    for (plant, violation) in planted {
        let mut history = sound_history();
        plant(&mut history);
        assert_eq!(history.check(), Err(violation));
    }
}
