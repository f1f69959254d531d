//! One run: turmoil, then calm, then a cure for what stalled, then quiet, then deleting everything.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tracing_subscriber::layer::SubscriberExt;

use super::{
    check::{Check, Violation, require},
    network::Bug,
    objects::summary,
    server::{self, OBSERVE_INTERVAL, PassAuditor},
    user::User,
    world::{Shared, World},
};

const ACTIONS: usize = 16;
const LONGEST_SETTLING: Duration = Duration::from_mins(15);

pub struct Report {
    pub seed: u64,
    pub broken: Option<Violation>,
    pub trace: Vec<String>,
}

pub fn run(seed: u64, bug: Option<Bug>) -> Report {
    let mut rng = Rng::with_seed(seed);
    // The server draws its jitter, and under test its ids, from this thread's generator.
    fastrand::seed(rng.u64(..));
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(async {
            let world = Arc::new(Mutex::new(World::new(Rng::with_seed(rng.u64(..)))));
            let auditor = PassAuditor {
                world: world.clone(),
                passes: 0.into(),
            };
            let _auditing =
                tracing::subscriber::set_default(tracing_subscriber::registry().with(auditor));
            let registry = server::open(&world).await;
            let start = registry.store().snapshot().await.unwrap().revision();
            tokio::spawn(server::watch(world.clone(), registry.clone(), start));
            tokio::spawn(server::keep_running(world.clone(), registry.clone(), bug));

            let over = world.lock().over.clone();
            let user = User {
                world: world.clone(),
                registry,
                rng,
            };
            let verdict = over.run_until_cancelled(play(&world, user)).await;
            let mut world = world.lock();
            world.judge(verdict.unwrap_or(Ok(())));
            Report {
                seed,
                broken: world.broken.take(),
                trace: std::mem::take(&mut world.trace),
            }
        })
}

async fn play(world: &Shared, mut user: User) -> Result<(), Violation> {
    user.set_up().await;
    for _ in 0..ACTIONS {
        sleep(user.pause_for_thought()).await;
        match user.rng.u8(..20) {
            0..3 => world.lock().fuse = Some(user.rng.u32(..8)),
            3 => world.lock().terminate.cancel(),
            _ => {}
        }
        user.act().await;
    }
    sleep(user.pause_for_thought()).await;

    world.lock().log("the faults stop");
    world.lock().fault_rate = 0;
    world.lock().fuse = None;
    user.unpause_all().await;
    settle(world).await?;

    // Instances may be cured first, and only then their bindings.
    for _ in 0..2 {
        let ailing: Vec<_> = world.lock().objects.ailing().cloned().collect();
        for object in &ailing {
            user.ask_again(object).await;
        }
        settle(world).await?;
    }
    let ailing = world.lock().objects.ailing().next().map(summary);
    require(ailing.is_none(), Check::AskingAgainCures, || {
        ailing.unwrap_or_default()
    })?;

    world.lock().history.expects_quiet = true;
    world.lock().kill.cancel();
    sleep(OBSERVE_INTERVAL * 3 / 2).await;
    world.lock().history.expects_quiet = false;

    user.delete_all().await;
    settle(world).await
}

/// Waits until the server and the broker have nothing left to do, and compares them.
async fn settle(world: &Shared) -> Result<(), Violation> {
    let started = Instant::now();
    loop {
        sleep(Duration::from_secs(5)).await;
        let mut world = world.lock();
        let is_broker_idle = world.under_way == 0 && world.broker.is_idle();
        match world.objects.unsettled() {
            None if is_broker_idle => return world.objects.check_against(&world.broker),
            unsettled => require(
                started.elapsed() < LONGEST_SETTLING,
                Check::EverythingSettles,
                || unsettled.map_or("the broker is still at work".to_owned(), summary),
            )?,
        }
    }
}
