//! Seeded property tests of the parsers that the crates export. JSON and YAML have theirs in
//! `src/document/`, and those that only a request reaches in `tests/blackbox/reliability/`.

mod brokers;
mod inputs;
mod shapes;
mod templates;
mod words;
