//! What the properties are tried on. Random text seldom gets past a parser's first check, so most
//! inputs are made of its own words, or are a good input with damage.

use proptest::{
    prelude::*,
    sample::{Index, select},
};
use serde_json::{Value, json};

pub fn any_json() -> BoxedStrategy<Value> {
    let edges = vec![
        json!(null),
        json!(true),
        json!(0),
        json!(-1),
        json!(1.5),
        json!(1e308),
        json!(i64::MIN),
        json!(u64::MAX),
        json!(""),
        json!("é".repeat(1500)),
        json!("9999-12-31T23:59:59Z"),
        json!([]),
        json!({}),
    ];
    let leaf = prop_oneof![4 => select(edges), 1 => any::<String>().prop_map(Value::from)];
    leaf.prop_recursive(2, 6, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((select(vec!["id", "name", ""]), inner), 0..3)
                .prop_map(Value::from_iter),
        ]
    })
    .boxed()
}

/// `good` with one to three of its parts replaced by anything.
pub fn damaged(good: Value) -> impl Strategy<Value = Value> {
    prop::collection::vec((any::<Index>(), any_json()), 1..4).prop_map(move |blows| {
        let mut value = good.clone();
        for (place, replacement) in blows {
            let pointer = place.get(&pointers(&value, String::new())).clone();
            *value.pointer_mut(&pointer).unwrap() = replacement;
        }
        value
    })
}

fn pointers(value: &Value, here: String) -> Vec<String> {
    let members = value.as_object().into_iter().flatten();
    let items = value.as_array().into_iter().flatten().enumerate();
    let mut all: Vec<_> = (members.map(|(key, member)| (key.replace('/', "~1"), member)))
        .chain(items.map(|(index, item)| (index.to_string(), item)))
        .flat_map(|(step, child)| pointers(child, format!("{here}/{step}")))
        .collect();
    all.push(here);
    all
}
