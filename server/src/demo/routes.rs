//! Puts the broker's two sides together, and says where a listener can be reached.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use axum::Router;

use super::{broker::DemoBroker, bucket_api, platform_api};

impl DemoBroker {
    /// `/v2/…` for a platform and `/buckets/…` for applications. Each checks its own credentials.
    pub fn router(&self) -> Router {
        platform_api::routes(self)
            .merge(bucket_api::routes())
            .with_state(self.clone())
    }
}

/// An address to connect to, given one that is listened on. For "all interfaces" that is
/// loopback, which also reaches a container whose port is published under the same number.
pub fn reachable(mut address: SocketAddr) -> SocketAddr {
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    address
}
