//! Runs the pure decisions about one object, with replies and time given by the test.

use std::time::Duration;

use serde_json::Value;
use sutler_api::{Condition, ObjectKey, ObjectMeta, Timestamp, names};
use uuid::Uuid;

use super::{
    context::{Memory, Step},
    evaluation::{Circumstances, think},
    managed::{Exchange, Managed},
    record::Operation,
};
use crate::{
    core::{controller::Settings, objects::Stored},
    osb::{Answer, Inquiry, Outcome, Redactor, Reply},
    support::clock,
};

pub fn answer(status: u16, body: impl ToString) -> Outcome {
    Outcome::Answer(Answer {
        status,
        body: Ok(body.to_string().into()),
        retry_after: None,
        location: None,
    })
}

pub fn timeout() -> Outcome {
    Outcome::NoAnswer("timed out".to_owned())
}

pub struct Rig<K: Managed> {
    pub stored: Stored<K>,
    pub world: K::World,
    pub settings: Settings,
    pub now: Timestamp,
    pub step: Step,
    /// The DELETEs that were left to Orphans.
    pub repeats: Vec<Operation>,
    /// How many decisions changed what is stored.
    pub writes: usize,
    memory: Memory,
}

impl<K: Managed> Rig<K> {
    pub fn new(mut object: K, world: K::World) -> Self {
        *object.metadata_mut() = ObjectMeta {
            uid: "uid".to_owned(),
            generation: 1,
            finalizers: vec![names::CLEANUP_FINALIZER.to_owned()],
            ..ObjectMeta::named(&ObjectKey::new("shop", "orders"))
        };
        let mut rig = Self {
            stored: Stored::new(object, K::Record::default()),
            world,
            settings: Settings::default(),
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
            step: Step::Rest,
            repeats: Vec::new(),
            writes: 0,
            memory: Memory::default(),
        };
        rig.think(&[]);
        rig
    }

    /// Lets time pass until a call is due, and gives that call.
    pub fn asks(&mut self) -> Inquiry {
        loop {
            match &self.step {
                Step::Ask(inquiry) => return Inquiry::clone(inquiry),
                Step::WaitUntil(time) => self.pass(clock::between(self.now, *time)),
                step => panic!(
                    "no call is coming: {step:?}, {:?}",
                    self.stored.object.progress()
                ),
            }
        }
    }

    /// The purpose of the next call, such as `provision` or `poll`.
    pub fn next_call(&mut self) -> &'static str {
        self.asks().to_call().purpose
    }

    /// Answers the next call, which must have this purpose, and gives it.
    #[track_caller]
    pub fn reply(&mut self, purpose: &str, outcome: Outcome) -> Inquiry {
        assert_eq!(self.next_call(), purpose);
        let inquiry = self.asks();
        self.memory.unsent = None;
        let reply = Reply::of(&inquiry, &outcome, Redactor::default(), self.now);
        self.think(&[Exchange {
            inquiry: inquiry.clone(),
            reply,
        }]);
        inquiry
    }

    pub fn pass(&mut self, time: Duration) {
        self.now = clock::after(self.now, time);
        self.think(&[]);
    }

    /// The process dies with whatever call was due on the wire, and another takes over.
    pub fn restart(&mut self) {
        self.memory = Memory::default();
        self.think(&[]);
    }

    /// Makes a new generation.
    pub fn edit(&mut self, change: impl FnOnce(&mut K)) {
        change(&mut self.stored.object);
        self.stored.object.metadata_mut().generation += 1;
        self.think(&[]);
    }

    pub fn delete(&mut self) {
        self.stored.object.metadata_mut().set_deleting(self.now);
        self.think(&[]);
    }

    pub fn pause(&mut self, is_paused: bool) {
        let annotations = &mut self.stored.object.metadata_mut().annotations;
        annotations.insert(names::PAUSED_ANNOTATION.to_owned(), is_paused.to_string());
        self.think(&[]);
    }

    /// The reason of a condition, if it is true.
    pub fn holds(&self, type_: &str) -> Option<&str> {
        let condition = self.stored.object.progress()?.conditions.holding(type_)?;
        Some(&condition.reason)
    }

    /// Why it is not up to date, if it is not.
    pub fn lacks(&self) -> Option<&str> {
        let condition = self
            .stored
            .object
            .progress()?
            .conditions
            .get(Condition::UP_TO_DATE)?;
        self.holds(Condition::UP_TO_DATE)
            .is_none()
            .then_some(&condition.reason)
    }

    pub fn status(&self) -> Value {
        self.stored.object.to_value()["status"].take()
    }

    fn think(&mut self, exchanges: &[Exchange]) {
        let circumstances = Circumstances {
            now: self.now,
            settings: &self.settings,
            organization: Uuid::nil(),
            skips_backoff: false,
        };
        let thought = think(
            &self.stored,
            &self.world,
            exchanges,
            self.memory.clone(),
            &circumstances,
        );
        let as_stored = serde_json::to_vec(&thought.stored.record).unwrap();
        assert_eq!(
            serde_json::from_slice::<K::Record>(&as_stored).unwrap(),
            thought.stored.record
        );
        self.writes += usize::from(self.stored != thought.stored);
        self.repeats.extend(thought.repeats);
        (self.stored, self.step, self.memory) = (thought.stored, thought.step, thought.memory);
    }
}
