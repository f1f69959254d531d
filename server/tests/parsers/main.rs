//! Seeded property tests of the parsers that the crates export. JSON and YAML have theirs in
//! `src/document/`, and those that only a request reaches in `tests/blackbox/reliability/`.

mod brokers;
mod inputs;
#[path = "../../src/properties.rs"]
mod properties;
mod shapes;
mod templates;
mod words;
