//! Seeded property tests of the parsers that the crates export. Private ones have theirs beside
//! them, and those that only a request reaches in `tests/blackbox/reliability/`.

mod addresses;
mod brokers;
mod inputs;
#[path = "../../src/properties.rs"]
mod properties;
mod shapes;
mod templates;
mod words;
