//! The Valkey driver. `tests/interop/driver-valkey/run` runs these on Valkey, with numbered databases, and on
//! Redis, with prefixes.

mod daemon;
mod fixture;
mod persistence;
mod placement;
mod settings;
mod tenants;

use daemon::Daemon;

type Setup = super::setup::Setup<Daemon>;

driver_suite!(Daemon, "needs Valkey");
