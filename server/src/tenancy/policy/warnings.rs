//! What can be told, when a Policy is written, that it will not do as meant.

use sutler_api::{
    Account, Kind, KindInfo, Policy, PolicyMatch, ServiceBinding, ServiceClass, ServiceInstance,
    ServicePlan, nearest, shape::Shape,
};

use crate::{core::admission::Write, support::error::Result, tenancy::catalog_names::CatalogNames};

const WITH_CLASS: [&KindInfo; 2] = [ServiceInstance::INFO, ServiceBinding::INFO];

pub async fn warn(write: &mut Write<Policy>) -> Result<()> {
    let (spec, warnings) = (&write.new.object.spec, &mut write.warnings);
    let (match_, catalog) = (&spec.match_, CatalogNames::read(&write.txn).await?);
    for (index, class) in match_.classes.iter().enumerate() {
        warnings.extend(catalog.unknown_class(&format!("spec.match.classes[{index}]"), class));
    }
    if !spec.defaults.plan.is_empty() {
        warnings.extend(catalog.unknown_plan(
            "spec.defaults.plan",
            &spec.defaults.plan,
            &match_.classes,
        ));
    }

    let features = write.txn.features();
    let anywhere = PolicyMatch {
        kinds: match_.kinds.clone(),
        ..PolicyMatch::default()
    };
    let (kinds, unreachable): (Vec<_>, Vec<_>) = (features.kinds())
        .filter(|kind| anywhere.covers(kind, ""))
        .partition(|kind| {
            (match_.classes.is_empty() || WITH_CLASS.contains(kind))
                && (match_.namespaces.is_empty() || kind.is_namespaced())
        });
    for kind in unreachable.iter().filter(|_| !match_.kinds.is_empty()) {
        let lacks = if match_.namespaces.is_empty() || kind.is_namespaced() {
            "class"
        } else {
            "namespace"
        };
        warnings.push(format!("spec.match.kinds: {} have no {lacks}, so none matches; give them a Policy of their own", kind.plural));
    }
    if spec.defaults != Default::default() && !kinds.contains(&ServiceInstance::INFO) {
        warnings.push(
            "spec.defaults: they are only for instances; add ServiceInstance to spec.match.kinds"
                .to_owned(),
        );
    }

    let shapes: Vec<_> = kinds.iter().filter_map(|kind| kind.shape()).collect();
    let classless = kinds.iter().find(|kind| !WITH_CLASS.contains(kind));
    for (index, rule) in spec.rules.iter().enumerate() {
        let (paths, mut found) = (paths_in(&rule.expression), Vec::new());
        let is_guarded = paths
            .iter()
            .any(|path| matches!(path[..], ["null"] | [_, "kind"]));
        for path in &paths {
            let (shapes, fields) = match path[..] {
                ["account", "name", ..] => continue,
                ["account", ..] => (&[Account::shape()][..], &path[1..]),
                ["class", ..] => (&[ServiceClass::shape()][..], &path[1..]),
                ["plan", ..] => (&[ServicePlan::shape()][..], &path[1..]),
                ["object" | "oldObject", ..] => (&shapes[..], &path[1..]),
                _ => continue,
            };
            // A rule may be meant for only some of the kinds.
            let faults: Option<Vec<_>> = shapes
                .iter()
                .map(|shape| unknown_field(shape, fields))
                .collect();
            if let Some((_, cure)) = faults.and_then(|faults| faults.into_iter().max()) {
                found.push(format!(
                    "there is no field {}{}",
                    path.join("."),
                    cure.unwrap_or_default()
                ));
            }
            if let Some(kind) =
                classless.filter(|_| ["class", "plan"].contains(&path[0]) && !is_guarded)
            {
                found.push(format!("{} is null for {}, so the rule fails and refuses them; narrow spec.match.kinds", path[0], kind.plural));
            }
        }
        found.dedup();
        warnings.extend(
            found
                .iter()
                .map(|it| format!("spec.rules[{index}].expression: {it}")),
        );
    }
    Ok(())
}

/// If `shape` lacks the field at `path`: how many of its parts it does have, and what may have been meant.
fn unknown_field(mut shape: &Shape, path: &[&str]) -> Option<(usize, Option<String>)> {
    for (depth, name) in path.iter().enumerate() {
        let Shape::Fields(fields) = shape else {
            return None;
        };
        let Some(field) = fields.get(*name) else {
            let meant = nearest(name, fields.keys().map(String::as_str));
            return Some((depth, meant.map(|it| format!("; did you mean {it:?}?"))));
        };
        shape = field;
    }
    None
}

/// The dotted names outside the expression's strings, each without a method that is called on it.
fn paths_in(expression: &str) -> Vec<Vec<&str>> {
    let (mut paths, mut start, mut quote, mut is_escaped) = (Vec::new(), 0, None, false);
    for (at, letter) in expression.char_indices().chain([(expression.len(), ' ')]) {
        match quote {
            Some(_) if is_escaped || letter == '\\' => is_escaped = !is_escaped,
            Some(_) => quote = quote.filter(|quote| *quote != letter),
            None if letter.is_ascii_alphanumeric() || "_.".contains(letter) => continue,
            None => {
                let mut path: Vec<_> = expression[start..at]
                    .split('.')
                    .take_while(|it| !it.is_empty())
                    .collect();
                if letter == '(' {
                    path.pop();
                }
                paths.extend((!path.is_empty()).then_some(path));
                quote = ['"', '\''].contains(&letter).then_some(letter);
            }
        }
        start = at + letter.len_utf8();
    }
    paths
}
