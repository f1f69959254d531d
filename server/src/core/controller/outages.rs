//! Tells the start and the end of a peer's outage from the many calls that meet it.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

/// Fewer failures in a row are more likely about those calls than about the peer.
const FAILURES_IN_AN_OUTAGE: u32 = 3;
/// A peer that fails half of its calls would otherwise fill the log.
const LEAST_GAP: Duration = Duration::from_mins(1);

#[derive(Default)]
struct Peer {
    failures: u32,
    is_down: bool,
    last_start: Option<Instant>,
}

#[derive(Default)]
pub struct Outages(Mutex<HashMap<String, Peer>>);

impl Outages {
    /// Notes a failed call, and says whether an outage starts with it.
    pub fn starts(&self, peer: &str) -> bool {
        let mut peers = self.0.lock();
        let peer = peers.entry(peer.to_owned()).or_default();
        peer.failures = peer.failures.saturating_add(1);
        let starts = !peer.is_down
            && peer.failures >= FAILURES_IN_AN_OUTAGE
            && peer
                .last_start
                .is_none_or(|last| last.elapsed() >= LEAST_GAP);
        if starts {
            (peer.is_down, peer.last_start) = (true, Some(Instant::now()));
        }
        starts
    }

    /// Notes a call that worked, and says whether an outage ends with it.
    pub fn ends(&self, peer: &str) -> bool {
        self.0.lock().get_mut(peer).is_some_and(|peer| {
            peer.failures = 0;
            std::mem::take(&mut peer.is_down)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_peer_that_flaps_is_reported_once_a_minute() {
        let outages = Outages::default();
        let flap = || {
            (
                (0..9).filter(|_| outages.starts("acme")).count(),
                outages.ends("acme"),
            )
        };
        assert_eq!([flap(), flap()], [(1, true), (0, false)]);
        tokio::time::sleep(LEAST_GAP).await;
        assert!(
            !outages.starts("acme") && !outages.ends("acme"),
            "one failure is no outage"
        );
        assert_eq!(flap(), (1, true));
    }
}
