//! Starting, stopping, and what an operator sees.

mod connections;
mod lifetime;
mod logging;
mod observability;
