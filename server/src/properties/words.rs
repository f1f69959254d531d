//! Selectors, durations, names and keys.

use std::{collections::BTreeMap, time};

use proptest::{prelude::*, sample::select};
use sutler_api::{Duration, names, selector::Selector};
use sutler_store::seal::SealingKey;

use super::{seeded, soup};

const KEYS: &[&str] = &["tier", "in", "notin", "example.com/a_b"];
const VALUES: &[&str] = &["gold", "in", "v1.2-x"];
const SELECTOR_WORDS: &[&str] = &["a", "é", "=", "!", "(", ")", ",", " ", " in ", " notin "];
const DURATION_WORDS: &[&str] = &[
    "0",
    "1",
    ".",
    "-",
    " ",
    "ns",
    "µs",
    "s",
    "h",
    "y",
    "18446744073709551615s",
    "18446744073709551615",
    "1000000000ns",
    "0.99999999999999999999",
];

/// One requirement as text, and whether it holds when its key has the value `found`.
fn requirement(form: u8, key: &str, value: &str, gap: &str, found: Option<&str>) -> (String, bool) {
    let is_equal = found == Some(value);
    let is_in_set = is_equal || found == Some("gold");
    let set = format!("({gap}gold,{gap}{value}{gap})");
    match form {
        0 => (format!("{key}{gap}={gap}{value}"), is_equal),
        1 => (format!("{key}{gap}=={gap}{value}"), is_equal),
        2 => (format!("{key}{gap}!={gap}{value}"), !is_equal),
        3 => (format!("{key} in{gap}{set}"), is_in_set),
        4 => (format!("{key} notin{gap}{set}"), !is_in_set),
        5 => (format!("{gap}{key}{gap}"), found.is_some()),
        _ => (format!("!{gap}{key}"), found.is_none()),
    }
}

#[test]
fn a_duration_that_overflows_only_by_its_last_carry_is_refused() {
    let refusal = "18446744073709551615s 1000ms".parse::<Duration>();
    assert_eq!(refusal, Err("must be at most 100 years".to_owned()));
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_selector_matches_when_all_its_requirements_hold(
        terms in prop::collection::vec((0..7_u8, select(KEYS), select(VALUES), " {0,2}"), 0..4),
        labels in prop::collection::vec((select(KEYS), select(VALUES)), 0..4),
    ) {
        let labels: BTreeMap<&str, &str> = labels.into_iter().collect();
        let (texts, verdicts): (Vec<String>, Vec<bool>) = terms
            .iter()
            .map(|(form, key, value, gap)| requirement(*form, key, value, gap, labels.get(*key).copied()))
            .unzip();
        let selector: Selector = texts.join(",").parse().unwrap();
        prop_assert_eq!(selector.matches(|key| labels.get(key).copied()), !verdicts.contains(&false));
    }

    #[test]
    fn no_text_but_a_blank_one_reads_as_selecting_everything(text in soup(SELECTOR_WORDS)) {
        match text.parse::<Selector>() {
            Ok(selector) => prop_assert_eq!(selector.is_empty(), text.trim().is_empty()),
            Err(refusal) => prop_assert!(refusal.contains("key=value")),
        }
    }

    #[test]
    fn a_duration_is_the_sum_of_its_parts_and_reads_back_as_written(
        hours in 0..800_000_u64, minutes in 0..999_u64, seconds in 0..999_u64, millis in 0..9999_u64,
    ) {
        let text = format!("{hours}h{minutes}m{seconds}s{millis}ms");
        let duration: Duration = text.parse().unwrap();
        let sum = ((hours * 60 + minutes) * 60 + seconds) * 1000 + millis;
        prop_assert_eq!(duration.get(), time::Duration::from_millis(sum));
        prop_assert_eq!(duration.to_string(), text);
    }

    #[test]
    fn any_text_is_a_duration_of_at_most_a_century_or_is_refused(text in soup(DURATION_WORDS)) {
        match text.parse::<Duration>() {
            Ok(duration) => prop_assert!(duration.get() <= time::Duration::from_hours(876_000)),
            Err(refusal) => prop_assert!(refusal.starts_with("must be")),
        }
    }

    #[test]
    fn any_text_becomes_a_label_value_which_then_stays_as_it_is(text in "[a-zA-Z0-9é _./-]{0,80}") {
        let value = names::to_label_value(&text);
        prop_assert!(names::is_label_value(&value));
        prop_assert_eq!(names::to_label_value(&value), value);
    }

    #[test]
    fn patterns_that_match_one_namespace_overlap(
        left in "[ab*]{1,4}", right in "[ab*]{1,4}", namespace in "[ab]{1,4}",
    ) {
        let matches = |pattern: &String| names::matches_namespace(std::slice::from_ref(pattern), &namespace);
        prop_assert!(names::patterns_overlap(&left, &right) || !matches(&left) || !matches(&right));
    }

    #[test]
    fn a_key_file_reads_back_or_is_refused_without_being_quoted(text in "[A-Za-z0-9+/]{42,44}=?") {
        match SealingKey::from_text(&format!(" {text}\r\n")) {
            Ok(key) => prop_assert_eq!(key.to_text(), text),
            Err(refusal) => prop_assert!(!refusal.to_string().contains(&text)),
        }
    }
}
