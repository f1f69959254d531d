//! Each kind's own rules, which the layers call in turn.

mod binding;
mod blueprint;
mod broker;
mod catalog;
mod instance;
mod managed;
mod orphan;
mod secret;
mod stack;
mod tenancy;
