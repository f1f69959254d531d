//! `sutler convert`: Kubernetes Service Catalog objects to Sutler's, with no server involved.
//!
//! Whatever may exist at a broker comes out as an adoption or not at all, so applying the result
//! never creates a second one.

mod binding;
mod broker;
mod conversion;
mod export;
mod instance;
mod managed;
mod secrets;
mod transforms;

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{context::Context, input, output};
use crate::support::document::{Dialect, to_yaml};
use conversion::Conversion;
use export::{Export, Kind};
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
        let input = input::read_objects(&[self.paths, self.files].concat(), Dialect::Kubernetes)?;
        let export = Export::new(input.objects, &context.namespace);
        let mut secrets = Secrets::new(&export);
        let mut converted = Vec::new();
        let mut left_out = BTreeSet::new();
        for entry in export.convertible() {
            let mut conversion = Conversion::new(entry);
            let outcome = match entry.kind {
                Kind::Broker => broker::convert(&mut conversion, &export, &mut secrets),
                Kind::Instance => {
                    instance::convert(&mut conversion, &export, &mut secrets, self.manage)
                }
                _ => binding::convert(
                    &mut conversion,
                    &export,
                    &mut secrets,
                    self.manage,
                    &left_out,
                ),
            };
            match outcome {
                Ok(object) => converted.push(object),
                Err(error) => {
                    entry.report(format!("left out: {error}"));
                    left_out.insert((entry.kind, entry.key.clone()));
                }
            }
        }
        let lost_keys = secrets.lost_keys;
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
        let missing = left_out.len() + export.left_out;
        ensure!(
            missing == 0,
            "objects left out: {missing}; the output holds the rest"
        );
        ensure!(
            lost_keys == 0,
            "Secret values left out: {lost_keys}; the output holds the rest"
        );
        let lost_settings = export.lost_settings();
        ensure!(
            lost_settings == 0,
            "settings left out: {lost_settings}; the output holds the rest"
        );
        ensure!(
            input.partial_lists.is_empty(),
            "the export is not complete; make it again with kubectl get, which reads every page"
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
