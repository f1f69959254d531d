//! Many teams on one server.

mod access;
mod audit;
mod policy;
mod policy_warnings;
mod policy_writes;
mod previews;
mod quota;
mod sealing;
mod tokens;
mod usage;
