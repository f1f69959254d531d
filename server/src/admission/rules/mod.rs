//! Each kind's own rules, which the layers call in turn.

mod binding;
mod broker;
mod catalog;
mod instance;
mod managed;
mod orphan;
mod secret;
mod tenancy;
