//! The calls that an object would cause, found by running the real decisions against a broker that always agrees.

use bytes::Bytes;
use serde_json::Value;
use sutler_api::{Condition, PreviewCall};
use uuid::Uuid;

use super::{
    context::{Step, TransientState},
    evaluation::{Environment, evaluate},
    managed::{Exchange, Managed},
    record::Phase,
};
use crate::{
    core::{
        controller::Settings,
        objects::{Stored, Txn},
    },
    osb::{Answer, BrokerRequest, Outcome, Redactor, Reply, encode},
    services::{expiry::Expiry, parameters::REDACTED},
    support::error::Result,
};

/// More than the longest chain: finish an operation, clean up, create, update, and a fetch after each.
const MOST_STEPS: usize = 16;
const AGREEMENT: &str = r#"{"state": "succeeded", "credentials": {"preview": true}}"#;

/// The calls that would change something at the broker, leaving out any that is under way already.
pub async fn requests_to_come<K: Managed>(
    txn: &Txn,
    stored: &Stored<K>,
    organization: Uuid,
) -> Result<Vec<BrokerRequest>> {
    let inputs = K::gather(txn, stored).await?;
    let settings = Settings::default();
    let mut environment = Environment {
        now: txn.now(),
        settings: &settings,
        organization,
        skips_backoff: false,
        expiry: &Expiry::default(),
    };
    let mut stored = stored.clone();
    let mut under_way: Vec<_> = (K::operations(&mut stored.record).into_iter())
        .filter(|operation| operation.phase == Phase::Sent)
        .map(|operation| operation.target.clone())
        .collect();
    let (mut transient, mut exchange, mut calls) = (TransientState::default(), None, Vec::new());
    for _ in 0..MOST_STEPS {
        let evaluation = evaluate(
            &stored,
            &inputs,
            exchange.take().as_slice(),
            transient,
            &environment,
        );
        (stored, transient) = (evaluation.stored, evaluation.transient);
        let is_working = stored
            .object
            .progress()
            .is_some_and(|it| it.conditions.is_true(Condition::RECONCILING));
        match evaluation.step {
            Step::Call(request) => {
                if let Some(place) = under_way
                    .iter()
                    .position(|target| *target == request.target)
                {
                    under_way.remove(place);
                } else if request.changes_something() {
                    calls.push(BrokerRequest::clone(&request));
                }
                transient.unsent = None;
                let answer = Answer {
                    status: 200,
                    body: Ok(Bytes::from_static(AGREEMENT.as_bytes())),
                    retry_after: None,
                    location: None,
                };
                let reply = Reply::of(
                    &request,
                    &Outcome::Answer(answer),
                    Redactor::default(),
                    environment.now,
                );
                exchange = Some(Exchange {
                    request: *request,
                    reply,
                });
            }
            Step::WaitUntil(time) if is_working => environment.now = time,
            _ => break,
        }
    }
    Ok(calls)
}

pub fn redacted(request: &BrokerRequest, shows_instance_id: bool) -> PreviewCall {
    let mut call = request.to_call();
    if !shows_instance_id {
        let own = format!("/service_instances/{}", encode(&request.target.instance_id));
        call.path = (call.path).replacen(&own, &format!("/service_instances/{REDACTED}"), 1);
    }
    let parameters = call
        .body
        .as_mut()
        .and_then(|body| body.get_mut("parameters"));
    for (key, value) in parameters
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten()
    {
        if request.sensitive_values.parameters.contains_key(key) {
            *value = REDACTED.into();
        }
    }
    PreviewCall {
        method: call.method.to_string(),
        path: call.path,
        body: call.body,
    }
}

/// Why it would stall before any call. What later decisions make of a broker's replies cannot be known.
pub async fn stall_to_come<K: Managed>(
    txn: &Txn,
    stored: &Stored<K>,
    organization: Uuid,
) -> Result<Option<String>> {
    let environment = Environment {
        now: txn.now(),
        settings: &Settings::default(),
        organization,
        skips_backoff: false,
        expiry: &Expiry::default(),
    };
    let inputs = K::gather(txn, stored).await?;
    let object = evaluate(
        stored,
        &inputs,
        &[],
        TransientState::default(),
        &environment,
    )
    .stored
    .object;
    let stall = object
        .progress()
        .and_then(|it| it.conditions.holding(Condition::STALLED));
    Ok(stall.map(|it| format!("{}: {}", it.reason, it.message)))
}
