//! Fair shares: what keeps one tenant's load, however legal, from hurting another.

mod caller;
mod fair_queue;
mod rate;
mod request;
pub mod work;
mod writers;

pub use caller::{Share, ShareLimits, Shares};
pub use fair_queue::FairQueue;
pub use rate::RateLimit;
pub use request::RequestWork;
pub use writers::LastWriters;
