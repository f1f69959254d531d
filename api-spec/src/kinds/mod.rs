//! The kinds, one file each.

mod account;
mod binding;
mod blueprint;
mod broker;
mod catalog;
mod driver;
mod event;
mod instance;
mod managed;
mod orphan;
mod policy;
mod quota;
mod secret;
mod stack;

pub use account::*;
pub use binding::*;
pub use blueprint::*;
pub use broker::*;
pub use catalog::*;
pub use driver::*;
pub use event::*;
pub use instance::*;
pub use managed::*;
pub use orphan::*;
pub use policy::*;
pub use quota::*;
pub use secret::*;
pub use stack::*;

use crate::{Kind, KindInfo};

/// Every kind, each after those that its objects can refer to.
pub const KINDS: &[&KindInfo] = &[
    Account::INFO,
    Policy::INFO,
    Quota::INFO,
    Secret::INFO,
    Broker::INFO,
    ServiceClass::INFO,
    ServicePlan::INFO,
    ServiceInstance::INFO,
    ServiceBinding::INFO,
    Blueprint::INFO,
    Stack::INFO,
    Orphan::INFO,
    Event::INFO,
];
