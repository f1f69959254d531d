//! The Open Service Broker wire protocol. Nothing here decides what to send, or what to do about a reply.

mod call;
pub mod catalog;
mod http;
mod redact;
mod reply;
mod request;
mod target;
mod transport;

pub use call::{Call, CallMetrics, class_of, encode};
pub use http::HttpTransport;
pub use redact::Redactor;
pub use reply::{Meaning, Reply, Shown};
pub use request::{Changes, Inquiry, Question, Sender};
pub use target::{Confidences, Target};
#[cfg(test)]
pub use transport::RetryAfter;
pub use transport::{Answer, Outcome, Request, Transport};
