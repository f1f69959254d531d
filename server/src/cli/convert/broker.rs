//! ClusterServiceBroker and ServiceBroker to Broker.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sutler_api::{Broker, ObjectKey, SYSTEM_NAMESPACE};

use super::{
    conversion::Conversion,
    export::{Entry, Export},
    secrets::{Secrets, decode_text},
};
use crate::cli::output::{items, text};

/// Properties that hold a Kubernetes name, which is an escaped catalog id, and where Sutler has the id.
const NAME_PROPERTIES: [(&str, &str); 3] = [
    ("name", "spec.externalID"),
    ("spec.clusterServiceClass.name", "spec.classID"),
    ("spec.serviceClass.name", "spec.classID"),
];

/// A name this long may end in a hash, from which no id can be had.
const MAX_NAME_LENGTH: usize = 63;

pub fn convert(
    conversion: &mut Conversion,
    export: &Export,
    secrets: &mut Secrets,
) -> Result<Value> {
    let entry = conversion.entry;
    let name = export.broker_name(&entry.key);
    if name != entry.key.name {
        entry.report(format!("named {name}, as another broker has its name"));
    }
    let url = conversion.take("url");
    ensure!(url.is_string(), "it has no spec.url");
    let ca_bundle = match conversion.take("caBundle") {
        Value::Null => None,
        encoded => Some(decode_text(&encoded).context("spec.caBundle is not Base64 of PEM text")?),
    };
    if conversion.take("insecureSkipTLSVerify") == true {
        entry.report_lost("spec.insecureSkipTLSVerify is not carried over; put the broker's certificate in spec.caBundle");
    }
    let relist_duration = conversion.take("relistDuration");
    let is_manual = conversion.take("relistBehavior") == "Manual";
    let mut restrictions = json!({});
    for (list, selectors) in conversion
        .take("catalogRestrictions")
        .as_object()
        .into_iter()
        .flatten()
    {
        restrictions[list] = items(selectors)
            .iter()
            .map(|it| restriction(entry, &text(it)))
            .collect();
    }
    let spec = json!({
        "url": url,
        "auth": auth(entry, &conversion.take("authInfo"), &name, secrets)?,
        "caBundle": ca_bundle,
        "relistInterval": if is_manual { json!("0s") } else { relist_duration },
        "visibleTo": (!entry.is_cluster_wide()).then_some([&entry.key.namespace]),
        "catalogRestrictions": restrictions,
    });
    conversion.finish::<Broker>(&ObjectKey::server_wide(name), spec)
}

/// Each Broker gets a Secret of its own name, with only the keys of its way to log in.
fn auth(entry: &Entry, info: &Value, name: &str, secrets: &mut Secrets) -> Result<Value> {
    if info.is_null() {
        return Ok(Value::Null);
    }
    let ways: [(&str, &[&str]); 2] = [("basic", &["username", "password"]), ("bearer", &["token"])];
    let (reference, keys) = (ways.into_iter())
        .find_map(|(way, keys)| Some((info[way].get("secretRef")?, keys)))
        .context("spec.authInfo has neither basic.secretRef nor bearer.secretRef")?;
    let namespace = reference["namespace"]
        .as_str()
        .filter(|_| entry.is_cluster_wide());
    let from = ObjectKey::new(
        namespace.unwrap_or(&entry.key.namespace),
        text(&reference["name"]),
    );
    let to = ObjectKey::new(SYSTEM_NAMESPACE, name);
    match secrets.read(&from) {
        Some(mut values) => {
            for other in values.keys().filter(|key| !keys.contains(&key.as_str())) {
                entry.report(format!(
                    "the key {other:?} of the Secret {from} is not carried over"
                ));
            }
            values.retain(|key, _| keys.contains(&key.as_str()));
            secrets.make(&to, values, &from)?;
        }
        None => entry.report(format!(
            "the Secret {from} is not in the input; create {to} with {} before applying",
            keys.join(" and ")
        )),
    }
    Ok(json!({"secretRef": {"name": name}}))
}

/// Rewrites the terms that ask about Kubernetes names, and keeps the others as they are.
fn restriction(entry: &Entry, selector: &str) -> String {
    let mut out = String::new();
    let (mut in_set, mut at_property, mut holds_names) = (false, true, false);
    for piece in selector.split_inclusive(is_punctuation) {
        let word = piece.trim_end_matches(is_punctuation);
        if at_property && !word.is_empty() {
            let renamed = NAME_PROPERTIES.iter().find(|(theirs, _)| *theirs == word);
            out += renamed.map_or(word, |(_, ours)| ours);
            (at_property, holds_names) = (false, renamed.is_some());
        } else if holds_names {
            if word.len() >= MAX_NAME_LENGTH {
                entry.report(format!(
                    "in spec.catalogRestrictions, put the catalog's id in place of {word}"
                ));
            }
            out += &unescape(word);
        } else {
            out += word;
        }
        let punctuation = piece.strip_prefix(word).unwrap_or_default();
        match punctuation {
            "(" | ")" => in_set = punctuation == "(",
            "," => at_property = !in_set,
            _ => {}
        }
        out += punctuation;
    }
    out
}

fn is_punctuation(letter: char) -> bool {
    " =!(),".contains(letter)
}

/// In a name, Service Catalog writes an unsafe character, and `z` itself, as `z<hex>z`.
fn unescape(name: &str) -> String {
    let mut id = String::new();
    for (position, part) in name.split('z').enumerate() {
        if position % 2 == 0 {
            id += part;
        } else if let Some(letter) = u32::from_str_radix(part, 16).ok().and_then(char::from_u32) {
            id.push(letter);
        } else {
            return name.to_owned();
        }
    }
    id
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select};

    use super::*;
    use crate::{
        cli::input::Source,
        properties::{seeded, soup},
    };

    /// Theirs, and ours.
    const PROPERTIES: &[(&str, &str)] = &[
        ("name", "spec.externalID"),
        ("spec.serviceClass.name", "spec.classID"),
        ("spec.externalName", "spec.externalName"),
        ("names", "names"),
    ];
    const TERMS: &[&str] = &[
        "P=V",
        "P==V",
        " P != V",
        "P in (V,V)",
        "P notin( V, V )",
        "P",
        "!P",
    ];

    fn escaped(id: &str) -> String {
        let spelled = |letter: char| match letter {
            'a'..='y' | '0'..='9' | '.' | '-' => letter.to_string(),
            _ => format!("z{:x}z", u32::from(letter)),
        };
        id.chars().map(spelled).collect()
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn an_escaped_id_reads_back_and_a_name_with_a_false_escape_stays(
            id in soup(&["z", "7a", "Z", "_", "-", "é", "😀"]),
            false_escape in "z(q|d800|110000|é)?z",
        ) {
            let name = escaped(&id);
            let broken = format!("{name}{false_escape}");
            prop_assert_eq!(unescape(&name), id);
            prop_assert_eq!(unescape(&broken), broken.as_str());
        }

        #[test]
        fn only_the_terms_about_names_are_rewritten(
            terms in prop::collection::vec((select(TERMS), select(PROPERTIES), "[azZ_é😀]{1,4}|name"), 0..4),
        ) {
            let value = json!({"apiVersion": "servicecatalog.k8s.io/v1beta1", "kind": "ServiceBroker"});
            let export = Export::new(vec![Source { place: String::new(), value }], "shop");
            let (mut theirs, mut ours) = (Vec::new(), Vec::new());
            for (term, (old, new), id) in terms {
                let name = escaped(&id);
                theirs.push(term.replace('P', old).replace('V', &name));
                ours.push(term.replace('P', new).replace('V', if old == new { &name } else { &id }));
            }
            let entry = export.convertible().next().unwrap();
            prop_assert_eq!(restriction(entry, &theirs.join(",")), ours.join(","));
        }
    }
}
