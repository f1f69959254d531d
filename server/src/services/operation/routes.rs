//! Preview: what a write would change in the spec, and which broker calls that would cause.

use axum::{
    http::{Method, StatusCode},
    response::Response,
};
use sutler_api::{
    LifecycleReason, Preview, Reason, ServiceBinding, ServiceInstance,
    names::ALLOW_DESTROY_ANNOTATION,
};

use super::{
    Managed,
    preview::{redacted, requests_to_come},
    stall_to_come,
};
use crate::{
    catalog::forecast,
    core::{
        access::Permission,
        admission::{Submitted, spec_fields},
        controller::organization_guid,
        http::{call::Call, reply, route::Route},
    },
    drivers::Failure,
    osb::RequestKind,
    support::error::Result,
};

pub fn routes() -> Vec<Route> {
    vec![route::<ServiceInstance>(), route::<ServiceBinding>()]
}

fn route<K: Managed>() -> Route {
    let kind = K::INFO.kind;
    Route::on_object(Method::POST, K::INFO, "/preview", &format!("preview{kind}"), Permission::Write(K::INFO), preview::<K>)
        .described(
            format!("Preview a change to one {kind}"),
            "Runs admission on the object as a PUT would, and stores and sends nothing. An id that is yet to be chosen will differ.",
        )
        .takes::<K>()
        .gives::<Preview>(200, "The changes to the spec, and the broker calls that they would cause.")
}

async fn preview<K: Managed>(call: Call) -> Result<Response> {
    let (registry, key) = (&call.app.registry, &call.key);
    let submitted = &Submitted::<K>::read(call.document()?, key)?;
    let organization = organization_guid(registry).await?;
    let (mut preview, mut warnings, requests, generation) = registry
        .dry_run(call.actor(), |writer| async move {
            let old = writer.get::<K>(key).await?;
            let outcome = writer.put(submitted.clone()).await?;
            let patch = spec_fields::patch_between(
                old.as_ref().map(|old| &old.object),
                &outcome.stored.object,
            );
            let requests = requests_to_come(&writer, &outcome.stored, organization).await?;
            let is_owners = outcome.stored.object.may_know_instance_id();
            let stalled = stall_to_come(&writer, &outcome.stored, organization).await?;
            Ok((
                Preview {
                    patch,
                    calls: requests.iter().map(|it| redacted(it, is_owners)).collect(),
                    stalled,
                    module_plan: Vec::new(),
                },
                outcome.warnings,
                // A module's plan tells of the instance, which may be another namespace's.
                if is_owners { requests } else { Vec::new() },
                outcome.stored.object.metadata().generation,
            ))
        })
        .await?;
    // Later requests would start from a state that is not there yet.
    if let Some(request) = requests.iter().find(|it| it.kind != RequestKind::Delete) {
        let stalled = |reason: LifecycleReason, why| Some(format!("{}: {why}", reason.as_str()));
        match forecast(registry, organization, request).await? {
            None => {}
            Some(Ok(forecast)) => {
                preview.module_plan = forecast.lines;
                if let Some(words) = forecast.would_destroy {
                    let cure = format!(
                        "set the annotation {ALLOW_DESTROY_ANNOTATION} to \"{generation}\""
                    );
                    preview.stalled = stalled(
                        LifecycleReason::DestroyNotAllowed,
                        format!("{words} (to allow that, {cure})"),
                    );
                }
            }
            Some(Err(Failure::Refused(why))) => {
                preview.stalled = stalled(LifecycleReason::OperationFailed, why)
            }
            Some(Err(failure)) => {
                warnings.push(format!("the module's plan is not shown: {failure}"))
            }
        }
    }
    Ok(reply::with_warnings(
        reply::json(StatusCode::OK, &preview)?,
        &warnings,
    ))
}
