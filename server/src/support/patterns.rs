//! Finding the namespace patterns that may match a namespace, without trying each.

use std::collections::HashMap;

/// What every namespace that `pattern` matches starts with, once it has a `/` at its end.
pub fn head(pattern: &str) -> String {
    match pattern.split_once('*') {
        Some((head, _)) => head.to_owned(),
        None => format!("{pattern}/"),
    }
}

/// Calls `visit` with the [`head`] of every pattern that could match `namespace`.
pub fn each_head(namespace: &str, mut visit: impl FnMut(&str)) {
    let whole = format!("{namespace}/");
    for (end, _) in whole.char_indices() {
        visit(&whole[..end]);
    }
    visit(&whole);
}

pub struct ByNamespace<T> {
    items: Vec<T>,
    by_head: HashMap<String, Vec<usize>>,
}

impl<T> ByNamespace<T> {
    /// An item without patterns is for every namespace.
    pub fn new(items: Vec<T>, patterns: impl Fn(&T) -> &[String]) -> Self {
        let mut by_head = HashMap::<_, Vec<_>>::new();
        for (index, item) in items.iter().enumerate() {
            let every = patterns(item).is_empty().then(String::new);
            for head in patterns(item).iter().map(|it| head(it)).chain(every) {
                by_head.entry(head).or_default().push(index);
            }
        }
        Self { items, by_head }
    }

    /// The items whose patterns start as `namespace` does, in their first order. The caller checks the rest.
    pub fn candidates(&self, namespace: &str) -> impl Iterator<Item = &T> + use<'_, T> {
        let mut found: Vec<usize> = Vec::new();
        if !self.items.is_empty() {
            each_head(namespace, |head| {
                found.extend(self.by_head.get(head).into_iter().flatten());
            });
        }
        found.sort_unstable();
        found.dedup();
        found.into_iter().map(|index| &self.items[index])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_patterns_that_start_alike_are_candidates() {
        let items = ["shop", "shop-eu", "sh* shop", "*-prod", "", "shop*", "x*"];
        let items = items.map(|it| Vec::from_iter(it.split_whitespace().map(str::to_owned)));
        let index = ByNamespace::new(items.to_vec(), |it| it);
        let found: Vec<_> = index.candidates("shop").map(|it| it.join(" ")).collect();
        assert_eq!(found, ["shop", "sh* shop", "*-prod", "", "shop*"]);
    }
}
