//! Preview: what a write would change in the spec, and which broker calls that would cause.

use axum::{
    http::{Method, StatusCode},
    response::Response,
};
use sutler_api::{Preview, ServiceBinding, ServiceInstance};

use super::{Managed, calls_to_come, stall_to_come};
use crate::{
    core::{
        access::Permission,
        admission::{Submitted, spec_fields},
        controller::organization_guid,
        http::{call::Call, reply, route::Route},
    },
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
    let (preview, warnings) = registry
        .dry_run(call.actor(), |writer| async move {
            let old = writer.get::<K>(key).await?;
            let outcome = writer.put(submitted.clone()).await?;
            let patch = spec_fields::patch_between(
                old.as_ref().map(|old| &old.object),
                &outcome.stored.object,
            );
            let calls = calls_to_come(&writer, &outcome.stored, organization).await?;
            let stalled = stall_to_come(&writer, &outcome.stored, organization).await?;
            Ok((
                Preview {
                    patch,
                    calls,
                    stalled,
                },
                outcome.warnings,
            ))
        })
        .await?;
    Ok(reply::with_warnings(
        reply::json(StatusCode::OK, &preview)?,
        &warnings,
    ))
}
