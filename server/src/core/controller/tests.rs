//! The runtime over a real store, in virtual time, with a controller that only reports its passes.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use sutler_api::{
    Blueprint, BrokerReason, Event, EventType, Kind as _, ObjectKey, ObjectMeta, Secret, Stack,
    Timestamp,
};
use sutler_store::{Location, Options, Store, seal::SealingKey};
use tokio::{
    sync::mpsc,
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};

use super::*;
use crate::{
    core::{
        access::Actor,
        feature::{Feature, Features, Kind},
    },
    features,
    osb::{Answer, Outcome, Request},
    support::{
        clock::Clock,
        error::{Error, Result},
    },
};

const DAY: Duration = Duration::from_hours(24);

/// Reports each pass, and then does what the Secret's name says.
struct Probe(mpsc::UnboundedSender<String>);

#[async_trait]
impl Controller for Probe {
    type Kind = Secret;

    async fn reconcile(&self, pass: &Pass) -> Result<Requeue> {
        self.0.send(pass.key().name.clone()).unwrap();
        match pass.key().name.as_str() {
            "panic" => panic!("as asked"),
            "fail" => return Err(Error::internal("as asked")),
            "hang" => std::future::pending().await,
            "linger" => {
                sleep(Duration::from_secs(1)).await;
                self.0.send("lingered".to_owned()).unwrap();
            }
            "resign-once" => {
                let work = |writer: crate::core::admission::Writer| async move {
                    writer
                        .delete::<Secret>(pass.key(), Default::default())
                        .await
                };
                if pass
                    .registry()
                    .transact(&Actor::server(), work)
                    .await
                    .is_ok()
                {
                    pass.gate().lease.release().await;
                }
            }
            "resign" => {
                pass.leader().gate.lease.release().await;
                assert!(create(pass.registry(), ["fenced"]).await.is_err());
            }
            _ => {}
        }
        Ok(Requeue::OnChange)
    }
}

/// Reports when a call starts, and when its request would leave.
struct SlowToConnect(mpsc::UnboundedSender<String>);

#[async_trait]
impl Transport for SlowToConnect {
    async fn send(&self, _request: Request) -> Outcome {
        self.0.send("connecting".to_owned()).unwrap();
        sleep(Duration::from_secs(10)).await;
        self.0.send("sent".to_owned()).unwrap();
        Outcome::Answer(Answer {
            status: 200,
            body: Ok("".into()),
            retry_after: None,
            location: None,
        })
    }
}

struct Harness {
    registry: Registry,
    passes: mpsc::UnboundedReceiver<String>,
    shutdown: CancellationToken,
    running: JoinHandle<()>,
}

fn secret(name: impl ToString) -> Secret {
    Secret {
        metadata: ObjectMeta::named(&ObjectKey::new("shop", name.to_string())),
        ..Secret::default()
    }
}

async fn create(registry: &Registry, names: impl IntoIterator<Item: ToString>) -> Result<()> {
    let secrets = &names.into_iter().map(secret).collect::<Vec<_>>();
    let work = |writer: crate::core::admission::Writer| async move {
        for secret in secrets {
            writer.create(secret.clone()).await?;
        }
        Ok(())
    };
    registry.transact(&Actor::server(), work).await
}

impl Harness {
    /// Starts the runtime over Secrets that exist already.
    async fn over(names: impl IntoIterator<Item: ToString>) -> Self {
        let mut options = Options::new(Location::Temporary);
        options.history_bytes = 16 << 10;
        let (sender, passes) = mpsc::unbounded_channel();
        let transport = Arc::new(SlowToConnect(sender.clone()));
        let mut features = features::list();
        features
            .push(Feature::default().kind(Kind::new().controller(move || Probe(sender.clone()))));
        let registry = Registry::new(
            Store::open(options).await.unwrap(),
            SealingKey::generate().unwrap(),
            Box::leak(Box::new(Features(features))),
            Clock::virtual_from(Timestamp::UNIX_EPOCH),
        );
        create(&registry, names).await.unwrap();
        let shutdown = CancellationToken::new();
        let running = tokio::spawn(run(
            registry.clone(),
            Settings::default(),
            transport,
            Metrics::default(),
            shutdown.clone(),
        ));
        Self {
            registry,
            passes,
            shutdown,
            running,
        }
    }

    async fn passes_within(&mut self, time: Duration) -> Vec<String> {
        sleep(time).await;
        std::iter::from_fn(|| self.passes.try_recv().ok()).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn every_object_gets_one_pass_at_start_and_one_after_a_change() {
    let mut harness = Harness::over(0..600).await;
    assert_eq!(harness.passes_within(DAY).await.len(), 600);
    create(&harness.registry, ["new"]).await.unwrap();
    assert_eq!(harness.passes_within(DAY).await, ["new"]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_falls_behind_is_made_up_for() {
    let mut harness = Harness::over(["old"]).await;
    harness.passes_within(DAY).await;
    for batch in 0..3 {
        create(&harness.registry, batch * 200..batch * 200 + 200)
            .await
            .unwrap();
    }
    let passes = harness.passes_within(DAY).await;
    assert!((0..600).all(|name| passes.contains(&name.to_string())));
}

#[tokio::test(start_paused = true)]
async fn a_pass_that_fails_or_panics_is_retried_with_backoff_and_stops_no_other() {
    let mut harness = Harness::over(["fail", "panic"]).await;
    let passes = harness.passes_within(Duration::from_secs(10)).await;
    for name in ["fail", "panic"] {
        let count = passes.iter().filter(|it| *it == name).count();
        assert!((5..12).contains(&count), "{name} ran {count} times");
    }
    create(&harness.registry, ["sound"]).await.unwrap();
    let passes = harness.passes_within(Duration::from_secs(1)).await;
    assert!(passes.contains(&"sound".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn shutdown_waits_for_a_running_pass_but_not_for_ever() {
    let mut harness = Harness::over(["hang", "linger"]).await;
    harness.passes_within(Duration::from_millis(1)).await;
    harness.shutdown.cancel();
    timeout(Duration::from_secs(8), &mut harness.running)
        .await
        .unwrap()
        .unwrap();
    assert_eq!(harness.passes_within(DAY).await, ["lingered"]);
}

#[tokio::test(start_paused = true)]
async fn losing_the_lease_fences_commits_and_stops_passes_until_it_is_won_again() {
    let mut harness = Harness::over(["linger"]).await;
    assert_eq!(
        harness.passes_within(Duration::from_millis(1)).await,
        ["linger"]
    );
    let start = Instant::now();
    create(&harness.registry, ["resign"]).await.unwrap();
    assert_eq!(harness.passes.recv().await.unwrap(), "resign");
    assert_eq!(harness.passes.recv().await.unwrap(), "linger");
    assert!(
        start.elapsed() < Duration::from_millis(900),
        "the first pass ran on"
    );
    let fenced = harness
        .registry
        .view()
        .await
        .unwrap()
        .get::<Secret>(&ObjectKey::new("shop", "fenced"))
        .await;
    assert!(fenced.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn an_event_goes_a_week_after_it_last_happened() {
    let harness = Harness::over(["subject"]).await;
    let record = async |message| {
        let (type_, reason) = (EventType::Normal, BrokerReason::CatalogFetched);
        let work = |writer: crate::core::admission::Writer| async move {
            writer
                .record_event(&secret("subject"), type_, reason, message)
                .await
        };
        harness
            .registry
            .transact(&Actor::server(), work)
            .await
            .unwrap();
    };
    let left_after = async |time| {
        sleep(time).await;
        let events = harness
            .registry
            .view()
            .await
            .unwrap()
            .all::<Event>()
            .await
            .unwrap();
        events
            .iter()
            .map(|it| it.object.message.clone())
            .collect::<Vec<_>>()
    };
    sleep(DAY).await;
    record("once").await;
    record("repeated").await;
    sleep(3 * DAY).await;
    record("repeated").await;
    assert_eq!(left_after(4 * DAY - Duration::from_secs(1)).await.len(), 2);
    assert_eq!(left_after(DAY / 8).await, ["repeated"]);
    assert!(left_after(3 * DAY).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_stacks_http_call_stops_with_the_lease_and_is_made_again_under_the_next() {
    let mut harness = Harness::over([""; 0]).await;
    let blueprint = json!({"metadata": {"name": "hook"}, "spec": {
        "family": "hook", "version": "1.0.0", "allowedHosts": ["kv.test"],
        "tasks": {"call": {"http": {"url": "http://kv.test/"}}},
        "plans": {"deploy": {"phases": [{"name": "a", "steps": [{"name": "b", "tasks": ["call"]}]}]}},
    }});
    let stack =
        json!({"metadata": {"namespace": "shop", "name": "eu"}, "spec": {"blueprint": "hook"}});
    let (blueprint, stack) = (
        &Blueprint::from_value(blueprint).unwrap(),
        &Stack::from_value(stack).unwrap(),
    );
    let work = |writer: crate::core::admission::Writer| async move {
        writer.create(blueprint.clone()).await?;
        writer.create(stack.clone()).await.map(drop)
    };
    harness
        .registry
        .transact(&Actor::server(), work)
        .await
        .unwrap();
    assert_eq!(
        harness.passes_within(Duration::from_secs(1)).await,
        ["connecting"]
    );

    create(&harness.registry, ["resign-once"]).await.unwrap();
    let mut calls = harness.passes_within(DAY).await;
    calls.retain(|it| it != "resign-once");
    assert_eq!(calls, ["connecting", "sent"]);
}
