//! What a Stack's expressions see, and the children that its templates give.

use std::{cell::OnceCell, collections::BTreeSet};

use serde_json::{Value, json};
use sutler_api::{BlueprintResource, BlueprintSpec, ChildKind, JsonObject, ToggleTask};

use super::inputs::{DEEPEST_NESTING, Inputs};
use crate::{
    osb,
    stacks::record::{ChildId, Member},
    support::expression::{Read, Template, Variables, as_text, render_json, visit_strings},
};

/// A child as its template says it should be.
pub struct Rendered {
    pub member: Member,
    /// `metadata`, and `spec` or `values`.
    pub body: Value,
}

/// Renders templates. The variables are built on first use, since most passes only wait.
pub struct Renderer<'a> {
    pub inputs: &'a Inputs,
    plain: OnceCell<Variables>,
    for_urls: OnceCell<Variables>,
}

impl<'a> Renderer<'a> {
    pub fn new(inputs: &'a Inputs) -> Self {
        Self {
            inputs,
            plain: OnceCell::new(),
            for_urls: OnceCell::new(),
        }
    }

    /// `names` are the variables that the template may read. An error starts with the path of its string.
    pub fn json(
        &self,
        template: &Value,
        path: &str,
        names: &[&str],
    ) -> Result<Option<Value>, String> {
        let variables = self.plain.get_or_init(|| self.variables(Value::clone));
        render_json(template, path, names, variables)
            .map_err(|(path, error)| format!("{path}: {error}"))
    }

    /// Whether the toggle `name` applies its resources.
    pub fn when(&self, name: &str, toggle: &ToggleTask) -> Result<bool, String> {
        let path = format!("tasks.{name}.toggle.when");
        match self.json(&json!(toggle.when), &path, BlueprintSpec::VARIABLES)? {
            Some(Value::Bool(holds)) => Ok(holds),
            None => Ok(false),
            Some(_) => Err(format!("{path}: the expression must give true or false")),
        }
    }

    /// Whatever users wrote is percent-encoded before any expression sees it, so it stays data however it is combined.
    pub fn url_variables(&self) -> &Variables {
        self.for_urls
            .get_or_init(|| self.variables(percent_encoded))
    }

    /// The credentials of each child binding that has some, by key.
    pub fn credentials(&self) -> Value {
        (self.inputs.children.iter())
            .filter_map(|(id, child)| Some((id.key.as_str(), child.credentials.clone()?)))
            .collect()
    }

    pub fn child(&self, id: ChildId, resource: &BlueprintResource) -> Result<Rendered, String> {
        let path = format!("resources.{}", id.key);
        let (field, template, names) = match id.kind {
            ChildKind::Secret => (
                "values",
                resource.secret_values().1,
                BlueprintSpec::SECRET_VARIABLES,
            ),
            _ => (
                "spec",
                resource.spec.clone().into(),
                BlueprintSpec::VARIABLES,
            ),
        };
        let content = self
            .json(&template, &format!("{path}.{field}"), names)?
            .unwrap_or_default();
        if id.kind == ChildKind::Stack {
            self.check_nesting(&id, content["blueprint"].as_str().unwrap_or_default())?;
        }
        let mut metadata = JsonObject::new();
        for (field, entries) in [
            ("labels", &resource.metadata.labels),
            ("annotations", &resource.metadata.annotations),
        ] {
            let entries = self.json(
                &json!(entries),
                &format!("{path}.metadata.{field}"),
                BlueprintSpec::VARIABLES,
            )?;
            let entries = entries.iter().filter_map(Value::as_object).flatten();
            metadata.insert(
                field.to_owned(),
                entries.map(|(key, value)| (key, as_text(value))).collect(),
            );
        }
        let needs = self.siblings_needed(resource, &content, &id.key);
        Ok(Rendered {
            member: Member {
                id,
                needs,
                is_leaving: false,
            },
            body: json!({"metadata": metadata, field: content}),
        })
    }

    fn check_nesting(&self, id: &ChildId, blueprint: &str) -> Result<(), String> {
        let (lineage, child) = (&self.inputs.lineage, self.inputs.describe(id));
        if lineage.iter().any(|outer| outer == blueprint) {
            Err(format!(
                "{child} would nest Blueprint {blueprint} within itself, in a cycle"
            ))
        } else if lineage.len() >= DEEPEST_NESTING {
            Err(format!(
                "{child} would nest Stacks more than {DEEPEST_NESTING} deep"
            ))
        } else {
            Ok(())
        }
    }

    /// The siblings that its template reads, or that its content names in any other way.
    fn siblings_needed(
        &self,
        resource: &BlueprintResource,
        content: &Value,
        own_key: &str,
    ) -> BTreeSet<String> {
        let mut keys: BTreeSet<String> = (reads_in(&json!(resource)).into_iter())
            .filter(|read| !["params", "stack"].contains(&read.variable.as_str()))
            .filter_map(|read| read.field)
            .collect();
        let prefix = format!("{}-", self.inputs.stack().metadata.name);
        visit_strings(content, "", &mut |_, text| {
            let key = text
                .strip_prefix(&prefix)
                .filter(|key| self.inputs.id_of(key).is_some());
            keys.extend(key.map(str::to_owned));
        });
        keys.remove(own_key);
        keys
    }

    fn variables(&self, from_users: fn(&Value) -> Value) -> Variables {
        let inputs = self.inputs;
        let (stack, blueprint) = (inputs.stack(), inputs.blueprint());
        let (mut variables, mut params) = (Variables::default(), JsonObject::new());
        for parameter in &blueprint.parameters {
            match stack.spec.effective(parameter) {
                Some(value) => drop(params.insert(parameter.name.clone(), from_users(value))),
                None => variables = variables.with_unset("params", &parameter.name),
            }
        }
        let ids = || {
            blueprint
                .resources
                .keys()
                .filter_map(|key| inputs.id_of(key))
        };
        let names = ids().map(|id| (id.key.clone(), id.key_in(stack).name));
        let resources = ids().filter_map(|id| {
            let mut object = inputs.children.get(&id)?.public.clone();
            if let Some(spec) = object.get_mut("spec") {
                *spec = from_users(spec);
            }
            Some((id.key, object))
        });
        let about_stack = BlueprintSpec::STACK_FIELDS.into_iter().zip([
            stack.metadata.name.as_str(),
            &stack.metadata.namespace,
            &stack.metadata.uid,
            &stack.spec.blueprint,
            &blueprint.version,
            stack
                .spec
                .plan_execution
                .plan_name
                .as_deref()
                .unwrap_or_default(),
        ]);
        variables
            .with("params", &params.into())
            .with("names", &names.collect())
            .with("stack", &about_stack.collect())
            .with("resources", &resources.collect())
            .with("credentials", &self.credentials())
    }
}

/// What the expressions within `template` read.
pub fn reads_in(template: &Value) -> Vec<Read> {
    let mut reads = Vec::new();
    visit_strings(template, "", &mut |_, source| {
        if let Ok(template) = Template::compile(source, BlueprintSpec::SECRET_VARIABLES) {
            reads.extend(template.reads().cloned());
        }
    });
    reads
}

fn percent_encoded(value: &Value) -> Value {
    match value {
        Value::String(text) => osb::encode(text).into(),
        Value::Array(items) => items.iter().map(percent_encoded).collect(),
        Value::Object(entries) => (entries.iter())
            .map(|(key, item)| (osb::encode(key), percent_encoded(item)))
            .collect(),
        scalar => scalar.clone(),
    }
}
