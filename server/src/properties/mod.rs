//! Seeded property tests of the parsers that modules export, and what all such tests share. Private
//! parsers have theirs beside them, and those that only a request reaches in `tests/blackbox/reliability/`.

mod addresses;
mod brokers;
mod inputs;
mod shapes;
mod templates;
mod words;

use proptest::{prelude::*, sample::select, test_runner::RngSeed};

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// These words in any order, with a stray character now and then.
pub fn soup(words: &'static [&'static str]) -> impl Strategy<Value = String> {
    let word = prop_oneof![
        9 => select(words).prop_map(str::to_owned),
        1 => any::<char>().prop_map(String::from),
    ];
    prop::collection::vec(word, 0..10).prop_map(|words| words.concat())
}
