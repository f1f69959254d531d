//! Connects to PostgreSQL from a URL, as libpq does. It knows nothing of the store.
//!
//! tokio-postgres reads few of libpq's parameters, verifies no certificate itself, and waits for ever
//! on a host that accepts a connection and stays silent. No error from here quotes a password.

mod certificates;
mod connect;
mod settings;
mod tls;
mod url;

pub use tokio_postgres;

pub use self::{
    connect::{ConnectError, Connection, describe},
    settings::{Host, Settings},
    tls::SslMode,
};

/// Why a URL or a root certificate cannot be used. It names the parameter.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSetting(String);

fn invalid<T>(problem: impl Into<String>) -> Result<T, InvalidSetting> {
    Err(InvalidSetting(problem.into()))
}
