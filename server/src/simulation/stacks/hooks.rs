//! The server that `http` tasks call, at `URL/<the Stack's uid>/<plan>`.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use crate::{
    osb::{Outcome, Request},
    simulation::{
        check::{Check, require},
        faults::answered,
        network::LONGEST_LATENCY_MILLIS,
        world::Shared,
    },
};

pub const HOST: &str = "hooks.invalid";
pub const URL: &str = "http://hooks.invalid";

pub async fn call(world: &Shared, request: &Request) -> Outcome {
    let latency = world.lock().rng.u64(1..=LONGEST_LATENCY_MILLIS);
    sleep(Duration::from_millis(latency)).await;
    let world = &mut *world.lock();
    let is_expected = !world.history.expects_quiet;
    world.record(require(is_expected, Check::SettledIsQuiet, || {
        request.url.clone()
    }));
    let status = if world.rng.u8(..100) < world.fault_rate {
        world
            .rng
            .choice([None, Some(202), Some(400), Some(429), Some(500)])
            .flatten()
    } else {
        Some(200)
    };
    let (uid, plan) = request.url[URL.len() + 1..].split_once('/').unwrap();
    world.log(format_args!("hook    {plan} -> {status:?}"));
    if status == Some(200) && plan == "cleanup" {
        world.stacks.cleaned_up.insert(uid.to_owned());
    }
    match status {
        Some(status) => answered((status, json!({}))),
        None => Outcome::NoAnswer("connection reset".to_owned()),
    }
}
