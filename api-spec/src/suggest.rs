//! What to say about a name that is not known.

/// Comparing names takes time in the product of their lengths.
const MAX_COMPARED_CHARS: usize = 256;
const MAX_LISTED: usize = 20;

/// The valid name that is most like a wrong one, if any is close enough to have been meant.
pub fn nearest<'a>(wrong: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let folded_wrong = fold(wrong);
    (valid.into_iter())
        .map(|name| (fold(name), name))
        .filter(|(folded, _)| is_close(&folded_wrong, folded))
        .map(|(folded, name)| {
            let likeness = strsim::jaro_winkler(&folded_wrong, &folded);
            ((name == wrong, likeness), name)
        })
        .max_by(|(left, _), (right, _)| left.0.cmp(&right.0).then(left.1.total_cmp(&right.1)))
        .map(|(_, name)| name)
}

/// `did you mean "x"?`, or with no close name, the valid ones. `None` if there are none.
pub fn suggestion<'a>(wrong: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let mut valid: Vec<_> = valid.into_iter().collect();
    if let Some(meant) = nearest(wrong, valid.iter().copied()) {
        return Some(format!("did you mean {meant:?}?"));
    }
    valid.sort_unstable();
    valid.dedup();
    let more = valid.len().saturating_sub(MAX_LISTED);
    valid.truncate(MAX_LISTED);
    match (valid.as_slice(), more) {
        ([], _) => None,
        ([only], _) => Some(format!("there is only {only}")),
        (_, 0) => Some(format!("choose from {}", valid.join(", "))),
        _ => Some(format!("choose from {} and {more} more", valid.join(", "))),
    }
}

/// Case, and how words are joined, are what people remember least.
fn fold(name: &str) -> String {
    let letters = name.chars().filter(|letter| !"-_ ".contains(*letter));
    letters
        .take(MAX_COMPARED_CHARS)
        .flat_map(char::to_lowercase)
        .collect()
}

/// A typo in about every four letters, or one name as a short form or a part of the other.
fn is_close(left: &str, right: &str) -> bool {
    let length = |name: &str| name.chars().count();
    let (short, long) = if length(left) <= length(right) {
        (left, right)
    } else {
        (right, left)
    };
    let typos = strsim::osa_distance(short, long);
    if typos < length(short) && typos <= ((length(long) + 1) / 4).max(1) {
        return true;
    }
    let stem = short.strip_suffix('s').unwrap_or(short);
    let is_part = long.starts_with(stem) || long.ends_with(stem) || long.ends_with(short);
    is_part && length(stem) >= 3 && length(long) <= 3 * length(short)
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALID: [&str; 12] = [
        "parameters",
        "plan",
        "small",
        "large",
        "kv",
        "postgresql",
        "instanceRef",
        "stacks",
        "secrets",
        "sev",
        "dryRun",
        "rotate",
    ];

    #[test]
    fn only_a_name_that_may_have_been_meant_is_offered() {
        for (wrong, meant) in [
            ("paramters", "parameters"),
            ("params", "parameters"),
            ("paln", "plan"),
            ("planName", "plan"),
            ("SMALL", "small"),
            ("xlarge", "large"),
            ("kvv", "kv"),
            ("postgres", "postgresql"),
            ("instance", "instanceRef"),
            ("dry_run", "dryRun"),
        ] {
            assert_eq!(nearest(wrong, VALID), Some(meant), "{wrong}");
        }
        for wrong in [
            "", "x", "é", "pods", "svc", "medium", "mysql", "status", "services", "create",
            "zzzzzz",
        ] {
            assert_eq!(nearest(wrong, VALID), None, "{wrong}");
        }
    }

    #[test]
    fn with_no_close_name_the_valid_ones_are_listed_up_to_a_limit() {
        let says = |valid: &[&str]| suggestion("huge", valid.iter().copied());
        assert_eq!(says(&[]), None);
        assert_eq!(says(&["small"]).unwrap(), "there is only small");
        assert_eq!(
            says(&["small", "large", "small"]).unwrap(),
            "choose from large, small"
        );
        let many: Vec<_> = (10..40).map(|n| n.to_string()).collect();
        let listed = suggestion("huge", many.iter().map(String::as_str)).unwrap();
        assert!(listed.ends_with("29 and 10 more"), "{listed}");
    }
}
