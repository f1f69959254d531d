//! `sutler convert`: Kubernetes Service Catalog objects to Sutler's, with no server involved.
//!
//! Whatever may exist at a broker comes out as an adoption or not at all, so applying the result
//! never creates a second one.

mod binding;
mod broker;
mod export;
mod instance;
mod item;
mod managed;
mod secrets;
mod transforms;

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{context::Context, input, output};
use crate::support::document::to_yaml;
use export::{Export, Kind};
use item::Item;
use secrets::Secrets;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("input").required(true).multiple(true))]
pub struct Convert {
    /// Files, folders, or - for standard input
    #[arg(group = "input", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The same, as `apply` takes them
    #[arg(short = 'f', long = "filename", group = "input", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// Let Sutler update and delete what it adopts, not only observe it
    #[arg(long)]
    manage: bool,
}

impl Convert {
    pub fn run(self, context: &Context) -> Result<()> {
        let sources = input::read_objects(&[self.paths, self.files].concat())?;
        let export = Export::new(sources, &context.namespace);
        let mut secrets = Secrets::new(&export);
        let mut converted = Vec::new();
        let mut left_out = BTreeSet::new();
        for entry in export.convertible() {
            let mut item = Item::new(entry);
            let outcome = match entry.kind {
                Kind::Broker => broker::convert(&mut item, &export, &mut secrets),
                Kind::Instance => instance::convert(&mut item, &export, &mut secrets, self.manage),
                _ => binding::convert(&mut item, &export, &mut secrets, self.manage, &left_out),
            };
            match outcome {
                Ok(object) => converted.push(object),
                Err(error) => {
                    entry.report(format!("left out: {error}"));
                    left_out.insert((entry.kind, entry.key.clone()));
                }
            }
        }
        let objects = [secrets.finish(), converted].concat();
        context.show(
            &json!({"apiVersion": "v1", "kind": "List", "items": objects}),
            || {
                objects
                    .iter()
                    .map(to_yaml)
                    .collect::<Vec<_>>()
                    .join("---\n")
            },
        )?;
        summarize(&objects, self.manage);
        let missing = left_out.len() + export.unknown;
        ensure!(
            missing == 0,
            "objects left out: {missing}; the output holds the rest"
        );
        ensure!(
            !objects.is_empty(),
            "the input holds no Service Catalog broker, instance or binding"
        );
        Ok(())
    }
}

fn summarize(objects: &[Value], manage: bool) {
    let adoptions = objects
        .iter()
        .filter(|it| it["spec"]["externalID"].is_string())
        .count();
    output::note(format!(
        "objects converted: {}, of which adoptions: {adoptions}",
        objects.len()
    ));
    if adoptions > 0 && !manage {
        output::note(
            "adoptions are only observed; once Service Catalog is stopped, convert with --manage and apply again",
        );
    }
}
