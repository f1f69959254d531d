//! `sutler apply --dry-run`. Each object is tried alone, which gives its changes, and then all are tried
//! together, since one may need another's Secret, or meet a Policy or Quota of the same files.

use std::collections::HashSet;

use anyhow::Result;
use serde_json::{Value, json};
use sutler_api::{
    API_PREFIX, BatchPreview, BatchPreviewItem, Broker, ServiceBinding, ServiceInstance, Stack,
};

use super::{
    desired,
    report::{Action, Report},
    write,
};
use crate::cli::{
    client::{Client, optional, status_code},
    context::Context,
    dry_run::dry_run_query,
    input,
    manifest::Manifest,
    output,
    patch::Edited,
    target::Target,
};

pub(super) async fn run(context: &Context, manifests: &[Manifest]) -> Result<Vec<Report>> {
    let together = together(context, manifests).await?;
    // Tried alone, an object would be warned of the lack of those before it.
    let client = &context.client()?.showing_warnings(together.is_none());
    let (mut reports, mut faults) = (Vec::new(), Vec::new());
    // Those whose effect on later ones no dry run can show, such as a Broker's catalog.
    let mut unforeseeable = HashSet::new();
    for (position, manifest) in manifests.iter().enumerate() {
        let Manifest {
            target,
            place,
            needs,
            ..
        } = manifest;
        let alone = match dry_run_one(client, manifest).await {
            Ok(report) => Ok(report),
            Err(error) => match status_code(&error).filter(|code| *code != 401) {
                Some(code) => Err((code, error.to_string())),
                None => return Err(error.context(format!("{target} ({place})"))),
            },
        };
        let in_turn = together.as_ref().and_then(|all| all.get(position));
        let refusal = match (&alone, in_turn) {
            (Ok(report), _) if report.action == Action::Unchanged => None,
            (Ok(_) | Err((403 | 409 | 422, _)), Some(BatchPreviewItem { refusal, warnings })) => {
                warnings.iter().for_each(output::warn);
                refusal.as_ref().map(|it| (it.code, it.message.clone()))
            }
            (alone, _) => alone.as_ref().err().cloned(),
        };
        let unchecked = match (
            refusal,
            needs.iter().find(|need| unforeseeable.contains(*need)),
        ) {
            (None, _) => None,
            (Some((422, why)), Some(&need)) => Some(format!(
                "not checked until {} is applied; for now: {why}",
                manifests[need].target
            )),
            (Some((_, why)), _) => {
                faults.push(format!("{target} ({place}): {why}"));
                continue;
            }
        };
        let mut report = match alone {
            Ok(report) => report,
            Err(_) => {
                let before = optional(client.get(&target.path()).await)?.unwrap_or_default();
                let after = desired(manifest, &before);
                Report::new(target, &Edited { before, after })
            }
        };
        if let Some(why) = report.preview["stalled"].as_str() {
            faults.push(format!("{target} ({place}): it would stall: {why}"));
        }
        let is_made_outside = target.is::<Broker>() || target.is::<ServiceBinding>();
        if report.action != Action::Unchanged
            && (is_made_outside || unchecked.is_some() || together.is_none())
        {
            unforeseeable.insert(position);
        }
        report.unchecked = unchecked;
        report.say_dry_run(context, target)?;
        reports.push(report);
    }
    input::refuse_if_any(&faults)?;
    Ok(reports)
}

/// What becomes of each object when all are put in order. `None` if they cannot be tried together.
async fn together(
    context: &Context,
    manifests: &[Manifest],
) -> Result<Option<Vec<BatchPreviewItem>>> {
    if manifests.len() < 2 {
        return Ok(None);
    }
    let (client, mut items) = (context.client()?, Vec::new());
    for manifest in manifests {
        // Why it cannot be read comes out when it is tried alone.
        let live = client
            .get(&manifest.target.path())
            .await
            .unwrap_or_default();
        let mut object = desired(manifest, &live);
        object["status"].take();
        object["metadata"]["resourceVersion"].take();
        items.push(object);
    }
    match client
        .post(
            &format!("{API_PREFIX}/preview"),
            &[],
            &json!({"items": items}),
        )
        .await
    {
        Ok(reply) => {
            let BatchPreview { items } = serde_json::from_value(reply)?;
            Ok(Some(items))
        }
        // Too much for one request, or a server of an earlier release.
        Err(error) if matches!(status_code(&error), Some(400 | 404 | 413)) => {
            context.say(format!(
                "each object is checked alone, not with the others: {error}"
            ))?;
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

async fn dry_run_one(client: &Client, manifest: &Manifest) -> Result<Report> {
    let edited = write(client, manifest, &dry_run_query(true)).await?;
    let wanted = desired(manifest, &edited.before);
    Report::with_preview(client, &manifest.target, &edited, &wanted).await
}

impl Report {
    /// `edited` comes from a dry run of writing `wanted`.
    pub async fn with_preview(
        client: &Client,
        target: &Target,
        edited: &Edited,
        wanted: &Value,
    ) -> Result<Self> {
        let mut report = Self::new(target, edited);
        if let Some(targets) = edited.after["status"].get("targets") {
            report.preview = json!({"targets": targets});
        }
        let has_preview =
            target.is::<ServiceInstance>() || target.is::<ServiceBinding>() || target.is::<Stack>();
        if has_preview && report.action != Action::Unchanged {
            let mut object = target.with_spec(wanted["spec"].clone());
            for map in ["labels", "annotations"] {
                object["metadata"][map] = wanted["metadata"][map].clone();
            }
            report.preview = client
                .post(&target.subpath("preview"), &[], &object)
                .await?;
        }
        Ok(report)
    }

    pub fn say_dry_run(&self, context: &Context, target: &Target) -> Result<()> {
        context.say(context.outcome(target, self.action.word(true)))?;
        (self.details().iter()).try_for_each(|line| context.say(format!("  {}", line.trim_end())))
    }
}
