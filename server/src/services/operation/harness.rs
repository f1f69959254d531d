//! Runs the pure decisions about one object, with replies and time given by the test.

use std::time::Duration;

use serde_json::Value;
use sutler_api::{Condition, ObjectKey, ObjectMeta, Timestamp, names};
use uuid::Uuid;

use super::{
    context::{Step, TransientState},
    evaluation::{Environment, evaluate},
    managed::{Exchange, Managed},
    record::Operation,
};
use crate::{
    core::{controller::Settings, objects::Stored},
    osb::{Answer, BrokerRequest, Outcome, Redactor, Reply},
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

pub struct Harness<K: Managed> {
    pub stored: Stored<K>,
    pub inputs: K::Inputs,
    pub settings: Settings,
    pub now: Timestamp,
    pub step: Step,
    /// The DELETEs that were left to Orphans.
    pub repeats: Vec<Operation>,
    /// How many decisions changed what is stored.
    pub writes: usize,
    transient: TransientState,
}

impl<K: Managed> Harness<K> {
    pub fn new(mut object: K, inputs: K::Inputs) -> Self {
        *object.metadata_mut() = ObjectMeta {
            uid: "uid".to_owned(),
            generation: 1,
            finalizers: vec![names::CLEANUP_FINALIZER.to_owned()],
            ..ObjectMeta::named(&ObjectKey::new("shop", "orders"))
        };
        let mut harness = Self {
            stored: Stored::new(object, K::Record::default()),
            inputs,
            settings: Settings::default(),
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
            step: Step::Idle,
            repeats: Vec::new(),
            writes: 0,
            transient: TransientState::default(),
        };
        harness.evaluate(&[]);
        harness
    }

    /// Lets time pass until a call is due, and gives that call.
    pub fn next_request(&mut self) -> BrokerRequest {
        loop {
            match &self.step {
                Step::Call(request) => return BrokerRequest::clone(request),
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
        self.next_request().to_call().purpose
    }

    /// Answers the next call, which must have this purpose, and gives it.
    #[track_caller]
    pub fn reply(&mut self, purpose: &str, outcome: Outcome) -> BrokerRequest {
        assert_eq!(self.next_call(), purpose);
        let request = self.next_request();
        self.transient.unsent = None;
        let reply = Reply::of(&request, &outcome, Redactor::default(), self.now);
        self.evaluate(&[Exchange {
            request: request.clone(),
            reply,
        }]);
        request
    }

    pub fn pass(&mut self, time: Duration) {
        self.now = clock::after(self.now, time);
        self.evaluate(&[]);
    }

    /// The process dies with whatever call was due on the wire, and another takes over.
    pub fn restart(&mut self) {
        self.transient = TransientState::default();
        self.evaluate(&[]);
    }

    /// Makes a new generation.
    pub fn edit(&mut self, change: impl FnOnce(&mut K)) {
        change(&mut self.stored.object);
        self.stored.object.metadata_mut().generation += 1;
        self.evaluate(&[]);
    }

    pub fn delete(&mut self) {
        self.stored.object.metadata_mut().set_deleting(self.now);
        self.evaluate(&[]);
    }

    pub fn pause(&mut self, is_paused: bool) {
        let annotations = &mut self.stored.object.metadata_mut().annotations;
        annotations.insert(names::PAUSED_ANNOTATION.to_owned(), is_paused.to_string());
        self.evaluate(&[]);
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

    fn evaluate(&mut self, exchanges: &[Exchange]) {
        let environment = Environment {
            expiry: &Default::default(),
            now: self.now,
            settings: &self.settings,
            organization: Uuid::nil(),
            skips_backoff: false,
        };
        let evaluation = evaluate(
            &self.stored,
            &self.inputs,
            exchanges,
            self.transient.clone(),
            &environment,
        );
        let as_stored = serde_json::to_vec(&evaluation.stored.record).unwrap();
        assert_eq!(
            serde_json::from_slice::<K::Record>(&as_stored).unwrap(),
            evaluation.stored.record
        );
        self.writes += usize::from(self.stored != evaluation.stored);
        self.repeats.extend(evaluation.repeats);
        (self.stored, self.step, self.transient) =
            (evaluation.stored, evaluation.step, evaluation.transient);
    }
}
