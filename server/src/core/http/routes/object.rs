//! The verbs on one object.

use axum::{http::StatusCode, response::Response};
use sutler_api::{Cause, Kind, KindInfo, ObjectKey, ObjectMeta, RollbackRequest, names};

use super::{delete_options::KubernetesOptions, presentation::Presentation};
use crate::{
    core::{
        access::Permission,
        admission::{DeleteOptions, Effect, Rules, Submitted},
        http::{
            call::Call,
            params::{CASCADE, DRY_RUN, FORCE, SKIP_CLEANUP},
            reply::{self, JSON},
        },
        objects::PublicJson,
        registry::{Applied, Edit, EditOptions, Goal, Waited},
    },
    support::error::{Error, Refused, Result},
};

pub(super) async fn get<K: Kind>(call: Call) -> Result<Response> {
    let mut object = call
        .app
        .registry
        .read(call.actor(), K::INFO, &call.key)
        .await?;
    let code = settle(&call, K::INFO, Goal::Settled, StatusCode::OK, &mut object).await?;
    let mut body = Vec::with_capacity(object.json.len() + 64);
    Presentation::asked_for(&call, K::INFO).write_object(&object, &mut body)?;
    Ok(reply::typed(code, JSON, body))
}

pub(super) async fn create<K: Rules>(mut call: Call) -> Result<Response> {
    let submitted = Submitted::<K>::read(call.document()?, &call.key)?;
    call.key = submitted.object.key();
    if names::is_name(&call.key.name) {
        call.request_log.line().name.clone_from(&call.key.name);
    }
    edit(&call, Edit::Create(submitted), call.edit_options()).await
}

pub(super) async fn replace<K: Rules>(call: Call) -> Result<Response> {
    edit(
        &call,
        Edit::Replace(Submitted::<K>::read(call.document()?, &call.key)?),
        call.edit_options(),
    )
    .await
}

pub(super) async fn patch<K: Rules>(call: Call) -> Result<Response> {
    edit::<K>(&call, Edit::Patch(call.patch()?), call.edit_options()).await
}

pub(super) async fn replace_status<K: Rules>(call: Call) -> Result<Response> {
    let submitted = Submitted::<K>::read_status(call.document()?, &call.key)?;
    edit(&call, Edit::ReplaceStatus(submitted), call.edit_options()).await
}

pub(super) async fn patch_status<K: Rules>(call: Call) -> Result<Response> {
    edit::<K>(&call, Edit::PatchStatus(call.patch()?), call.edit_options()).await
}

pub(super) async fn rollback<K: Rules>(call: Call) -> Result<Response> {
    let rollback = Edit::<K>::Rollback(call.request::<RollbackRequest>()?.generation);
    let options = call.edit_options();
    if !options.dry_run {
        // A rollback that is known to stop half way is refused before anything changes.
        let dry_run = EditOptions {
            dry_run: true,
            ..options
        };
        let stage = |writer| rollback.stage(writer, &call.key);
        (call
            .app
            .registry
            .apply(call.actor(), &call.key, dry_run, stage))
        .await?;
    }
    edit(&call, rollback, options).await
}

pub(super) async fn delete<K: Rules>(call: Call) -> Result<Response> {
    let asked = KubernetesOptions::read(&call, K::INFO)?;
    let mut edit_options = call.edit_options();
    if asked.is_dry_run() {
        edit_options.dry_run = true;
        call.request_log.line().options.push(DRY_RUN.name);
    }
    let mut expected = K::default();
    let ObjectKey { namespace, name } = call.key.clone();
    *expected.metadata_mut() = ObjectMeta {
        namespace,
        name,
        ..asked.required_metadata()
    };
    let is_on = |param| call.params.is_on(param);
    let options = DeleteOptions {
        cascade: is_on(&CASCADE),
        force: is_on(&FORCE),
        skip_cleanup: is_on(&SKIP_CLEANUP),
        ..DeleteOptions::default()
    };
    edit(&call, Edit::Delete { options, expected }, edit_options).await
}

async fn edit<K: Rules>(call: &Call, edit: Edit<K>, options: EditOptions) -> Result<Response> {
    let goal = if matches!(edit, Edit::Delete { .. }) {
        Goal::Gone
    } else {
        Goal::Settled
    };
    let mut applied = call
        .app
        .registry
        .apply(call.actor(), &call.key, options, |writer| {
            edit.stage(writer, &call.key)
        })
        .await?;
    drop(edit);
    if K::SEALED && !Permission::WriteAndReveal(K::INFO).allows(call.actor(), &call.key) {
        // Even the generation would tell whether the values were guessed.
        let mut blank = K::default();
        *blank.metadata_mut() = ObjectMeta::named(&call.key);
        applied.object = PublicJson {
            json: blank.to_json().into(),
            revision: None,
        };
        // Nor is there a wait, which would read the object again.
        let options = EditOptions {
            dry_run: true,
            ..options
        };
        return answer_write(call, K::INFO, goal, applied, options).await;
    }
    answer_write(call, K::INFO, goal, applied, options).await
}

/// The reply to a write, held for as long as `?wait` asks.
pub async fn answer_write(
    call: &Call,
    kind: &KindInfo,
    goal: Goal,
    applied: Applied,
    options: EditOptions,
) -> Result<Response> {
    let Applied {
        effect,
        mut object,
        warnings,
    } = applied;
    let mut code = match (goal, effect) {
        (_, Effect::Created) => StatusCode::CREATED,
        (Goal::Gone, Effect::Changed | Effect::Unchanged) => StatusCode::ACCEPTED,
        _ => StatusCode::OK,
    };
    // Whatever the wait comes to, the write stands.
    call.request_log.audit(&call.app, code).await;
    if !options.dry_run && effect != Effect::Removed {
        code = settle(call, kind, goal, code, &mut object).await?;
    }
    Ok(reply::with_warnings(
        reply::typed(code, JSON, object.to_vec()),
        &warnings,
    ))
}

async fn settle(
    call: &Call,
    kind: &KindInfo,
    goal: Goal,
    code: StatusCode,
    object: &mut PublicJson,
) -> Result<StatusCode> {
    if call.wait().is_none() {
        return Ok(code);
    }
    let waited = match call
        .hold_keeping(
            object.json.len(),
            call.app.registry.wait(kind, &call.key, goal, object),
        )
        .await
    {
        // A 503 would say that a write which stands was not made.
        Err(Error::Store(_)) => None,
        waited => waited?,
    };
    match waited {
        None => Ok(StatusCode::ACCEPTED),
        Some(Waited::Settled) => Ok(code),
        Some(Waited::Gone) if goal == Goal::Gone => Ok(StatusCode::OK),
        Some(Waited::Gone) => Err(Error::not_found(kind, &call.key)),
        Some(Waited::Stalled(condition)) => {
            let cause = Cause {
                field: String::new(),
                reason: condition.reason,
                message: condition.message,
            };
            Err(Error::with_causes(Refused::Stalled, vec![cause]))
        }
    }
}
