//! Object names for catalog entries, whose own names may be any text.

use sutler_api::names::MAX_NAME_LENGTH;
use uuid::Uuid;

/// Leaves room for a suffix.
const LONGEST_STEM: usize = MAX_NAME_LENGTH - 9;

/// The names that an entry may take, best first: `parent.name` made safe, then that with suffixes drawn from its id.
pub(super) fn candidates(
    parent: &str,
    name: &str,
    id: &str,
) -> impl Iterator<Item = String> + use<> {
    let mut stem = format!("{parent}.{}", safe(name));
    stem.truncate(stem.floor_char_boundary(LONGEST_STEM));
    stem.truncate(stem.trim_end_matches(['-', '.']).len());
    let seed = Uuid::new_v5(&Uuid::nil(), id.as_bytes());
    (0_u64..).map(move |attempt| match attempt {
        0 => stem.clone(),
        _ => format!(
            "{stem}-{:08x}",
            Uuid::new_v5(&seed, &attempt.to_be_bytes()).as_fields().0
        ),
    })
}

/// Whether `name` can stand in an object's name as it is.
pub(super) fn is_safe(name: &str) -> bool {
    safe(name) == name
}

fn safe(name: &str) -> String {
    if sutler_api::names::is_name(name) {
        return name.to_owned();
    }
    let label = |part: &str| {
        let words = part.split(|letter: char| !letter.is_ascii_alphanumeric());
        words
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join("-")
    };
    let labels: Vec<_> = name
        .split('.')
        .map(label)
        .filter(|it| !it.is_empty())
        .collect();
    if labels.is_empty() {
        "unnamed".to_owned()
    } else {
        labels.join(".").to_ascii_lowercase()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use sutler_api::names::is_name;

    use super::*;
    use crate::properties::seeded;

    #[test]
    fn a_name_changes_no_more_than_it_must() {
        for (name, expected) in [
            ("small", "acme.small"),
            ("1.5gb", "acme.1.5gb"),
            ("Gold Plan", "acme.gold-plan"),
            ("_a/..b_", "acme.a.b"),
            ("标准", "acme.unnamed"),
        ] {
            assert_eq!(candidates("acme", name, "id").next().unwrap(), expected);
        }
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn any_text_gives_valid_and_distinct_names(parent in "[a-z]{1,253}", name in "[-._ aZ9é]{0,300}") {
            let names: Vec<_> = candidates(&parent, &name, "id").take(3).collect();
            prop_assert!(names.iter().all(|name| is_name(name)), "{names:?}");
            prop_assert!(names[0] != names[1] && names[1] != names[2]);
        }
    }
}
