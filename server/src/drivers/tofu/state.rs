//! What Sutler reads of an OpenTofu state file.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;
use sutler_api::JsonObject;

use super::secrets::Secrets;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct State {
    outputs: JsonObject,
    resources: Vec<Resource>,
    encrypted_data: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resource {
    module: Option<String>,
    mode: String,
    r#type: String,
    name: String,
    instances: Vec<Value>,
}

impl State {
    /// `None` for a file that is half written.
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    pub fn is_encrypted(&self) -> bool {
        self.encrypted_data.is_some()
    }

    pub fn outputs(&self) -> JsonObject {
        (self.outputs.iter())
            .map(|(name, output)| (name.clone(), output["value"].clone()))
            .collect()
    }

    pub fn has_something_to_destroy(&self) -> bool {
        self.is_encrypted() || !self.addresses().is_empty()
    }

    pub fn addresses(&self) -> BTreeSet<String> {
        let mut addresses = BTreeSet::new();
        for resource in self.resources.iter().filter(|it| it.mode != "data") {
            let module = resource
                .module
                .as_ref()
                .map(|it| format!("{it}."))
                .unwrap_or_default();
            for instance in &resource.instances {
                let index = instance
                    .get("index_key")
                    .map(|it| format!("[{it}]"))
                    .unwrap_or_default();
                addresses.insert(format!(
                    "{module}{}.{}{index}",
                    resource.r#type, resource.name
                ));
            }
        }
        addresses
    }

    pub fn add_sensitive_values_to(&self, secrets: &mut Secrets) {
        for output in self.outputs.values().filter(|it| it["sensitive"] == true) {
            secrets.add(&output["value"]);
        }
        for instance in self.resources.iter().flat_map(|it| &it.instances) {
            let paths = instance["sensitive_attributes"]
                .as_array()
                .into_iter()
                .flatten();
            for name in paths.filter_map(|path| path[0]["value"].as_str()) {
                let value = &instance["attributes"][name];
                // An attribute that takes any type is stored along with the type that it has.
                secrets.add(
                    value
                        .get("value")
                        .filter(|_| value.get("type").is_some())
                        .unwrap_or(value),
                );
            }
        }
    }
}
