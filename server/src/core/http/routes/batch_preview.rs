//! A dry run of several objects in one transaction, where each meets the Secrets, rules and limits of those before it.

use axum::{
    http::{Method, StatusCode},
    response::Response,
};
use futures_util::future::BoxFuture;
use serde_json::Value;
use sutler_api::{BatchPreview, BatchPreviewItem, BatchPreviewRequest, Faults, ObjectKey, names};

use crate::{
    core::{
        access::Permission,
        admission::{Rules, Submitted, Writer},
        http::{
            call::Call,
            reply,
            route::{Route, api_path},
        },
    },
    support::error::{Error, Result, refuse_faults},
};

const MOST_OBJECTS: usize = 1000;

/// Puts an object of one kind in a dry run, and gives the warnings.
pub type PreviewPut = for<'a> fn(&'a Writer, &'a Value) -> BoxFuture<'a, Result<Vec<String>>>;

pub(super) fn routes() -> Vec<Route> {
    let route = Route::guarded(
        Method::POST,
        api_path("preview"),
        "previewBatch",
        Permission::AnyAccount,
        preview,
    );
    vec![route
        .described("Preview putting several objects", "Runs admission on up to 1,000, in order and in one transaction, and stores and sends nothing.")
        .takes::<BatchPreviewRequest>()
        .gives::<BatchPreview>(200, "For each object, whether it would be refused.")]
}

async fn preview(call: Call) -> Result<Response> {
    let objects = &call.request::<BatchPreviewRequest>()?.items;
    if objects.len() > MOST_OBJECTS {
        return Err(Error::too_large(format!(
            "the limit is {MOST_OBJECTS} objects; send fewer"
        )));
    }
    let features = call.app.registry.features();
    let (mut puts, mut faults) = (Vec::new(), Faults::default());
    for (index, object) in objects.iter().enumerate() {
        let info = features.kinds().find(|kind| object["kind"] == kind.kind);
        match info.and_then(|info| features.kind(info)) {
            Some(kind) => puts.push((kind.preview_put, object)),
            None => faults.invalid(
                format!("items[{index}].kind"),
                "must name a kind, such as ServiceInstance",
            ),
        }
    }
    refuse_faults(faults)?;
    let puts = &puts;
    let work = |writer: Writer| async move {
        let mut items = Vec::new();
        for (put, object) in puts {
            let (refusal, warnings) = match put(&writer, object).await {
                Ok(warnings) => (None, warnings),
                Err(error @ Error::Refused(_)) => (Some(reply::status_of(&error)), Vec::new()),
                Err(error) => return Err(error),
            };
            items.push(BatchPreviewItem { refusal, warnings });
            tokio::task::yield_now().await;
        }
        Ok(BatchPreview { items })
    };
    reply::json(
        StatusCode::OK,
        &call.app.registry.dry_run(call.actor(), work).await?,
    )
}

pub fn put<'a, K: Rules>(
    writer: &'a Writer,
    object: &'a Value,
) -> BoxFuture<'a, Result<Vec<String>>> {
    Box::pin(async move {
        let text = |field| object["metadata"][field].as_str().unwrap_or_default();
        let (mut key, mut faults) = (ObjectKey::server_wide(text("name")), Faults::default());
        names::check_name("metadata.name", &key.name, &mut faults);
        if K::INFO.is_namespaced() {
            text("namespace").clone_into(&mut key.namespace);
            names::check_namespace("metadata.namespace", &key.namespace, &mut faults);
        }
        refuse_faults(faults)?;
        // Before anything is read, so that a refusal does not tell what exists.
        Permission::Write(K::INFO).require(writer.actor(), &key)?;
        let outcome = writer
            .put(Submitted::<K>::read(object.clone(), &key)?)
            .await?;
        K::check_dry_run(writer, &outcome).await?;
        Ok(outcome.warnings)
    })
}
