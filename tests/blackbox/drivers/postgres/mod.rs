//! The PostgreSQL driver. `tests/interop/driver-postgres/run` runs these on each version.

mod adoption;
mod cluster;
mod fixture;
mod personal;
mod schedules;
mod settings;
mod snapshot_faults;
mod snapshots;
mod starting_sessions;
mod tenants;

pub use cluster::Cluster;

use super::promises;

type Setup = super::setup::Setup<Cluster>;

driver_suite!(Cluster, "needs PostgreSQL");

#[tokio::test]
#[ignore = "needs PostgreSQL"]
#[should_panic(expected = "a neighbour was reached")]
async fn the_suite_catches_an_omitted_revoke() {
    let setup = Setup::start().await;
    setup.proxy.rewrite("REVOKE ALL ON", "-- OKE ALL ON");
    promises::isolation(setup).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
#[should_panic(expected = "an open connection outlived its binding")]
async fn the_suite_catches_an_unbind_that_leaves_sessions_open() {
    let setup = Setup::start().await;
    setup.proxy.rewrite("WHERE usesysid =", "WHERE 0::oid   =");
    promises::unbinding_ends_access(setup).await;
}
