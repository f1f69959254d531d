//! Many teams on one server.

mod access;
mod audit;
mod policy;
mod quota;
mod sealing;
mod tokens;
mod usage;
