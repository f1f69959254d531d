//! The Open Service Broker wire protocol. Nothing here decides what to send, or what to do about a reply.

mod call;
pub mod catalog;
mod client;
mod http;
mod organization;
mod redact;
mod reply;
mod request;
mod transport;
pub mod trust;

pub use call::{CallMetrics, encode};
pub use client::{BrokerClient, Link};
pub use http::HttpTransport;
pub use organization::organization_guid;
pub use redact::Redactor;
pub use reply::{Meaning, Reply};
pub use request::{Changes, Inquiry, Question, Sender};
#[cfg(test)]
pub use transport::RetryAfter;
pub use transport::{Answer, Outcome, Request, Transport};
