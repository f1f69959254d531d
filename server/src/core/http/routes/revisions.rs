//! Reading saved specs.

use axum::{http::StatusCode, response::Response};

use crate::{
    core::{
        http::{
            call::Call,
            reply::{self, JSON},
        },
        objects::{Persist, revisions},
    },
    support::error::{Error, Refused, Result},
};

pub(super) async fn list<K: Persist>(call: Call) -> Result<Response> {
    let items = saved::<K>(&call, |_| true).await?.join(&b',');
    Ok(reply::typed(
        StatusCode::OK,
        JSON,
        [br#"{"items":["#, &items[..], b"]}"].concat(),
    ))
}

pub(super) async fn get<K: Persist>(call: Call) -> Result<Response> {
    let wanted = call.item.parse().ok();
    let revision = saved::<K>(&call, |generation| Some(generation) == wanted)
        .await?
        .pop();
    let missing = || {
        Error::refused(
            Refused::NotFound,
            "no spec is saved for that generation; list the revisions to see which are",
        )
    };
    Ok(reply::typed(
        StatusCode::OK,
        JSON,
        revision.ok_or_else(missing)?,
    ))
}

async fn saved<K: Persist>(call: &Call, is_wanted: impl Fn(u64) -> bool) -> Result<Vec<Vec<u8>>> {
    // Whoever cannot see an object cannot see its past either.
    call.app
        .registry
        .read(call.actor(), K::INFO, &call.key)
        .await?;
    let view = call.app.registry.view().await?;
    let stored = view.require::<K>(&call.key).await?;
    let mut found = Vec::new();
    for &generation in &stored.revisions {
        if is_wanted(generation) {
            found.extend(
                revisions::read(&view, &stored, generation)
                    .await?
                    .map(Vec::from),
            );
        }
    }
    Ok(found)
}
