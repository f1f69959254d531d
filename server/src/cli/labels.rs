//! Labels from flags. The server judges their keys and values.

use anyhow::{Context as _, Result, ensure};
use serde_json::Value;
use sutler_api::JsonObject;

#[derive(clap::Args)]
pub struct LabelFlags {
    /// A label; may be repeated, or separated by commas
    #[arg(
        short = 'l',
        long = "label",
        alias = "labels",
        value_name = "KEY=VALUE",
        value_delimiter = ','
    )]
    labels: Vec<String>,
}

impl LabelFlags {
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty()
    }

    /// Adds them to those that `object` has.
    pub fn set_on(&self, object: &mut Value) -> Result<()> {
        let mut given = JsonObject::new();
        for label in &self.labels {
            let (key, value) = (label.split_once('='))
                .with_context(|| format!("--label takes KEY=VALUE, and {label:?} has no ="))?;
            let earlier = given.insert(key.trim().to_owned(), value.trim().into());
            ensure!(earlier.is_none(), "--label gives {key:?} twice");
        }
        if !given.is_empty() {
            json_patch::merge(&mut object["metadata"]["labels"], &given.into());
        }
        Ok(())
    }
}
