//! A saved plan, as `tofu show -json` gives it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::secrets::Secrets;

const HIDDEN: &str = "(sensitive value)";
const LONGEST_VALUE: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Plan {
    resource_changes: Vec<ResourceChange>,
    /// What was changed behind OpenTofu's back.
    resource_drift: Vec<ResourceChange>,
    output_changes: BTreeMap<String, Change>,
}

#[derive(Deserialize)]
struct ResourceChange {
    address: String,
    mode: String,
    change: Change,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Change {
    actions: Vec<String>,
    before: Value,
    after: Value,
    after_unknown: Value,
    before_sensitive: Value,
    after_sensitive: Value,
}

impl Change {
    fn has(&self, action: &str) -> bool {
        self.actions.iter().any(|it| it == action)
    }

    fn verb(&self) -> &str {
        match self.actions.as_slice() {
            [only] if only == "delete" => "destroy",
            [only] => only,
            _ => "replace",
        }
    }

    /// A line for each attribute that changes.
    fn attributes(&self, secrets: &Secrets) -> Vec<String> {
        let sides = [&self.before, &self.after, &self.after_unknown];
        let names: BTreeSet<_> = sides
            .iter()
            .filter_map(|it| it.as_object())
            .flat_map(|it| it.keys())
            .collect();
        let line = |name: &String| {
            let show = |value: &Value, marks: &Value| {
                shown(
                    &value[name],
                    *marks == true || is_marked(&marks[name]),
                    secrets,
                )
            };
            let after = match self.after_unknown[name] == true {
                true => "(known after apply)".to_owned(),
                false if self.before[name] == self.after[name] => return None,
                false => show(&self.after, &self.after_sensitive),
            };
            Some(match self.before.is_null() {
                true => format!("  {name} = {after}"),
                false => format!(
                    "  {name} = {} -> {after}",
                    show(&self.before, &self.before_sensitive)
                ),
            })
        };
        names.into_iter().filter_map(line).collect()
    }
}

fn is_marked(marks: &Value) -> bool {
    match marks {
        Value::Array(items) => items.iter().any(is_marked),
        Value::Object(members) => members.values().any(is_marked),
        mark => *mark == true,
    }
}

fn shown(value: &Value, is_marked: bool, secrets: &Secrets) -> String {
    if is_marked || secrets.are_in(value) {
        return HIDDEN.to_owned();
    }
    let mut text = value.to_string();
    if text.len() > LONGEST_VALUE {
        text.truncate(text.floor_char_boundary(LONGEST_VALUE));
        text.push('…');
    }
    text
}

impl Plan {
    fn managed(&self) -> impl Iterator<Item = &ResourceChange> {
        self.resource_changes
            .iter()
            .filter(|it| it.mode == "managed")
    }

    fn changes(&self) -> impl Iterator<Item = &ResourceChange> {
        self.managed().filter(|it| !it.change.has("no-op"))
    }

    fn changed_outputs(&self) -> impl Iterator<Item = (&String, &Change)> {
        self.output_changes
            .iter()
            .filter(|(_, it)| !it.has("no-op"))
    }

    fn has_vanished(&self, address: &str) -> bool {
        (self.resource_drift.iter()).any(|it| it.address == address && it.change.has("delete"))
    }

    /// Whether every resource has been deleted behind OpenTofu's back.
    pub fn finds_all_gone(&self) -> bool {
        self.resource_drift.iter().any(|it| it.change.has("delete"))
            && self.managed().all(|it| it.change.before.is_null())
    }

    /// The resources that it changes, or else the outputs.
    pub fn differences(&self) -> Vec<String> {
        let resources = Vec::from_iter(self.changes().map(|it| it.address.clone()));
        match resources.is_empty() {
            true => (self
                .changed_outputs()
                .map(|(name, _)| format!("output.{name}")))
            .collect(),
            false => resources,
        }
    }

    /// What needs its owner's consent, by address, in words. A resource that is made anew in place of a lost one
    /// counts, since an empty database must not pass for the old one.
    pub fn losses(&self) -> BTreeMap<String, String> {
        let loss = |ResourceChange {
                        address, change, ..
                    }: &ResourceChange| {
            let words = if change.has("delete") || change.has("forget") {
                format!("{} {address}", change.verb())
            } else if self.has_vanished(address) {
                format!("replace {address} (which was deleted outside Sutler)")
            } else {
                return None;
            };
            Some((address.clone(), words))
        };
        self.changes().filter_map(loss).collect()
    }

    pub fn add_sensitive_values_to(&self, secrets: &mut Secrets) {
        let resources = self.resource_changes.iter().chain(&self.resource_drift);
        for change in resources
            .map(|it| &it.change)
            .chain(self.output_changes.values())
        {
            secrets.add_marked(&change.before, &change.before_sensitive);
            secrets.add_marked(&change.after, &change.after_sensitive);
        }
    }

    /// For people. Outputs are credentials, so only their names are given.
    pub fn lines(&self, secrets: &Secrets) -> Vec<String> {
        let mut lines = Vec::new();
        for ResourceChange {
            address, change, ..
        } in self.changes()
        {
            lines.push(secrets.clean(&format!("{} {address}", change.verb())));
            if !change.after.is_null() {
                lines.extend(change.attributes(secrets));
            }
        }
        lines.extend(
            (self.changed_outputs()).map(|(name, it)| format!("{} output.{name}", it.verb())),
        );
        if lines.is_empty() {
            lines.push("no changes".to_owned());
        }
        lines
    }
}

/// What an update is refused with.
pub fn refusal(losses: &BTreeMap<String, String>) -> String {
    const MOST_NAMED: usize = 20;
    let mut named = Vec::from_iter(losses.values().take(MOST_NAMED).map(String::as_str)).join(", ");
    if losses.len() > MOST_NAMED {
        named += &format!(" and {} more", losses.len() - MOST_NAMED);
    }
    format!("the plan would {named}")
}
