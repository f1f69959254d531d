//! What every black-box test is built on. It knows only what a user could: the command line, the
//! HTTP API and the broker protocol. Failures panic with the evidence, so tests stay short.

mod api;
mod broker;
mod conditions;
mod database;
mod fixtures;
mod key_files;
mod ports;
mod process;
mod server;
mod tenants;
mod wait;
mod watch;

pub use api::{Api, Reply, Request};
pub use broker::{Broker, CREATE_ONLY, Call, Dialect, Gate, Kind, Mode, Script, default_catalog};
pub use conditions::{condition, is_false, is_settled, is_true, message, reason};
pub use database::{Database, psql};
pub use fixtures::{NAMESPACE, external_id, in_seconds, path, plan_of};
pub use key_files::KeyFile;
pub use ports::ReservedPort;
pub use process::{Process, sutler};
pub use server::{ADMIN_TOKEN, Server, ServerBuilder};
pub use wait::{PATIENCE, eventually};
pub use watch::Watch;
