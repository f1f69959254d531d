//! `GET /sealing`: how far a change of key has come.

use axum::{
    http::{Method, StatusCode},
    response::Response,
};
use sutler_api::Sealing;
use sutler_store::seal::key_id;

use super::{agreement::next_key, key_state, reseal::OldValues};
use crate::{
    core::{
        access::Permission,
        http::{
            call::Call,
            reply,
            route::{Route, api_path},
        },
    },
    support::error::Result,
};

pub fn route() -> Route {
    let path = api_path("sealing");
    Route::guarded(Method::GET, path, "getSealing", Permission::Admin, status)
        .described(
            "Say which keys the store is sealed with",
            "Admins only. During a change of key it reads the whole store, to count what is left.",
        )
        .gives::<Sealing>(200, "The keys, by their ids.")
}

async fn status(call: Call) -> Result<Response> {
    let registry = &call.app.registry;
    let view = registry.view().await?;
    let state = key_state(&view).await?;
    let next = next_key(&view, &state).await?;
    drop(view);

    let (mut left, mut values_left) = (OldValues::new(registry, &state), 0);
    while !state.old.is_empty()
        && let Some(entries) = left.next().await?
    {
        values_left += entries.len() as u64;
    }
    let held = registry.codec().keys().keys().map(|key| key.fingerprint());
    let unused = held.filter(|key| !state.needed().chain(next.as_deref()).any(|it| it == key));
    let id = |fingerprint: &String| key_id(fingerprint).to_owned();
    let sealing = Sealing {
        key: id(&state.sealing),
        next_key: next.as_ref().map(id),
        old_keys: state.old.iter().map(id).collect(),
        values_left,
        unused_keys: unused.map(|key| id(&key)).collect(),
        done: next.is_none() && state.old.is_empty(),
    };
    reply::json(StatusCode::OK, &sealing)
}
