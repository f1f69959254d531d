//! The routes that every kind has.

use axum::http::Method;
use serde_json::Value;
use sutler_api::{Kind, ListMeta, PatchOperation, Revision, RevisionList, RollbackRequest};
use utoipa::openapi::{AllOfBuilder, ArrayBuilder, ObjectBuilder, Ref, Schema, Type};

use super::{
    collection,
    delete_options::{ORPHAN_DEPENDENTS, PROPAGATION_POLICY},
    object, revisions,
};
use crate::core::{
    access::{Permission, Readers},
    admission::Rules,
    http::{
        body::{JSON_PATCH, MERGE_PATCH},
        params::{CASCADE, DRY_RUN, FORCE, IF_GENERATION, Param, SKIP_CLEANUP, WAIT},
        reply::JSON,
        route::{Named, Route, collection_path, define, schema_of},
    },
};

/// The parameters of a change to one object.
pub const CHANGE: &[Param] = &[DRY_RUN, IF_GENERATION, WAIT];
pub const UNSETTLED: &str = "`wait` ran out before the object settled.";

pub fn routes<K: Rules>(readers: Readers) -> Vec<Route> {
    let read = Permission::Read(K::INFO, readers);
    let mut routes = Vec::from(on_collection::<K>(read));
    routes.extend(on_object::<K>(read));
    if K::INFO.is_namespaced() {
        let id = format!("list{}ForAllNamespaces", plural_name::<K>());
        let summary = format!("List or watch {} in all namespaces", plural_name::<K>());
        routes.push(list::<K>(read, K::INFO.collection_path(None), &id, summary));
    }
    if K::INFO.has_status {
        routes.extend(on_status::<K>(read));
    }
    if K::INFO.has_revisions {
        routes.extend(on_revisions::<K>(read));
    }
    // Even the reply to a write shows a sealed object's values.
    routes
        .into_iter()
        .map(|route| {
            if K::SEALED {
                route.revealing_secrets()
            } else {
                route
            }
        })
        .collect()
}

fn on_collection<K: Rules>(read: Permission) -> [Route; 2] {
    let (info, kind, plural) = (K::INFO, K::INFO.kind, plural_name::<K>());
    [
        list::<K>(
            read,
            collection_path(info),
            &format!("list{plural}"),
            format!("List or watch {plural}"),
        ),
        Route::guarded(
            Method::POST,
            collection_path(info),
            &format!("create{kind}"),
            Permission::Write(info),
            object::create::<K>,
        )
        .about(info)
        .described(
            format!("Create one {kind}"),
            "Answers 409 if the name is taken. `metadata.generateName` makes a free one.",
        )
        .params(&[DRY_RUN, WAIT])
        .takes::<K>()
        .gives::<K>(201, "Created.")
        .gives::<K>(202, UNSETTLED),
    ]
}

fn list<K: Rules>(read: Permission, path: String, id: &str, summary: String) -> Route {
    Route::guarded(Method::GET, path, id, read, collection::list::<K>)
        .about(K::INFO)
        .described(summary, collection::DESCRIPTION)
        .params(collection::PARAMS)
        .gives_as(
            200,
            "The objects that the caller may read, in name order.",
            JSON,
            list_schema::<K>,
        )
}

fn on_object<K: Rules>(read: Permission) -> [Route; 4] {
    let (info, kind) = (K::INFO, K::INFO.kind);
    let write = Permission::Write(info);
    // A patch can test, copy and keep values that its sender has not given.
    let patch = match K::SEALED {
        true => Permission::WriteAndReveal(info),
        false => Permission::Operate(info),
    };
    [
        Route::on_object(Method::GET, info, "", &format!("get{kind}"), read, object::get::<K>)
            .described(format!("Read one {kind}"), "With `wait`, answers once the object has settled.")
            .params(&[WAIT])
            .gives::<K>(200, "The object.")
            .gives::<K>(202, UNSETTLED),
        Route::on_object(Method::PUT, info, "", &format!("replace{kind}"), write, object::replace::<K>)
            .described(
                format!("Replace or create one {kind}"),
                "Never changes `status`. Keeps finalizers, and `sutler/*` labels and annotations.",
            )
            .params(CHANGE)
            .takes::<K>()
            .gives::<K>(200, "Replaced.")
            .gives::<K>(201, "Created.")
            .gives::<K>(202, UNSETTLED),
        patching::<K>(Route::on_object(Method::PATCH, info, "", &format!("patch{kind}"), patch, object::patch::<K>))
            .described(format!("Patch one {kind}"), "Applied to the newest version, so concurrent patches never conflict."),
        Route::on_object(Method::DELETE, info, "", &format!("delete{kind}"), write, object::delete::<K>)
            .described(format!("Delete one {kind}"), "The object goes when its last finalizer does. Answers 409 while it is in use or protected.")
            .params(CHANGE)
            .params(&[CASCADE, FORCE, SKIP_CLEANUP, PROPAGATION_POLICY, ORPHAN_DEPENDENTS])
            .gives::<K>(200, "It is gone; this is how it last stood.")
            .gives::<K>(202, "It is still being cleaned up."),
    ]
}

fn on_status<K: Rules>(read: Permission) -> [Route; 3] {
    let (info, kind) = (K::INFO, K::INFO.kind);
    let status_only = "Changes nothing but `status`. The server keeps conditions of other types, and puts the rest right again.";
    [
        Route::on_object(
            Method::GET,
            info,
            "/status",
            &format!("get{kind}Status"),
            read,
            object::get::<K>,
        )
        .described(
            format!("Read the status of one {kind}"),
            "Answers with the whole object.",
        )
        .params(&[WAIT])
        .gives::<K>(200, "The object.")
        .gives::<K>(202, UNSETTLED),
        Route::on_object(
            Method::PUT,
            info,
            "/status",
            &format!("replace{kind}Status"),
            Permission::Admin,
            object::replace_status::<K>,
        )
        .described(format!("Replace the status of one {kind}"), status_only)
        .params(CHANGE)
        .takes::<K>()
        .gives::<K>(200, "Replaced.")
        .gives::<K>(202, UNSETTLED),
        patching::<K>(Route::on_object(
            Method::PATCH,
            info,
            "/status",
            &format!("patch{kind}Status"),
            Permission::Admin,
            object::patch_status::<K>,
        ))
        .described(format!("Patch the status of one {kind}"), status_only),
    ]
}

fn on_revisions<K: Rules>(read: Permission) -> [Route; 3] {
    let (info, kind) = (K::INFO, K::INFO.kind);
    [
        Route::on_object(
            Method::GET,
            info,
            "/revisions",
            &format!("list{kind}Revisions"),
            read,
            revisions::list::<K>,
        )
        .described(
            format!("List the saved specs of one {kind}"),
            "The newest 10, and the one in force when it was last ready.",
        )
        .gives::<RevisionList>(200, "The saved specs, oldest first."),
        Route::on_object(
            Method::GET,
            info,
            "/revisions/{generation}",
            &format!("get{kind}Revision"),
            read,
            revisions::get::<K>,
        )
        .described(
            format!("Read one saved spec of one {kind}"),
            "A generation that only raised a counter has none.",
        )
        .gives::<Revision>(200, "The saved spec."),
        Route::on_object(
            Method::POST,
            info,
            "/rollback",
            &format!("rollback{kind}"),
            Permission::Write(info),
            object::rollback::<K>,
        )
        .described(
            format!("Roll one {kind} back"),
            "Writes a saved spec as a new generation, through admission.",
        )
        .params(CHANGE)
        .takes::<RollbackRequest>()
        .gives::<K>(200, "Rolled back.")
        .gives::<K>(202, UNSETTLED),
    ]
}

fn patching<K: Kind>(route: Route) -> Route {
    route
        .params(CHANGE)
        // Some generators take only the first media type, and some label every body as plain JSON.
        .takes_as(JSON, merge_patch_schema)
        .takes_as(MERGE_PATCH, merge_patch_schema)
        .takes_as(JSON_PATCH, json_patch_schema)
        .gives::<K>(200, "Patched.")
        .gives::<K>(202, UNSETTLED)
}

/// The plural with the kind's capitals, such as `ServiceClasses`.
fn plural_name<K: Kind>() -> String {
    let mut capitals = K::INFO.kind.chars();
    let cased = |letter: char| {
        capitals
            .next()
            .filter(|it| it.eq_ignore_ascii_case(&letter))
            .unwrap_or(letter)
    };
    K::INFO.plural.chars().map(cased).collect()
}

fn list_schema<K: Kind>(named: &mut Named) -> Value {
    schema_of::<K>(named);
    schema_of::<ListMeta>(named);
    let text = || ObjectBuilder::new().schema_type(Type::String);
    let list = ObjectBuilder::new()
        .description(Some(format!("A page of {}.", plural_name::<K>())))
        .property("apiVersion", text())
        .property("kind", text())
        .property(
            "items",
            ArrayBuilder::new().items(Ref::from_schema_name(K::INFO.kind)),
        )
        .required("items")
        .property("metadata", Ref::from_schema_name("ListMeta"))
        .required("metadata");
    define(named, &format!("{}List", K::INFO.kind), list)
}

fn merge_patch_schema(named: &mut Named) -> Value {
    let patch = ObjectBuilder::new()
        .description(Some(
            "The fields to change, as RFC 7386 has it. `null` removes one.",
        ))
        .examples([serde_json::json!({ "metadata": { "labels": { "team": "shop" } } })]);
    define(named, "MergePatch", patch)
}

fn json_patch_schema(named: &mut Named) -> Value {
    schema_of::<PatchOperation>(named);
    // Given a bare array beside other media types, openapi-python-client writes a PATCH that always raises.
    let patch = AllOfBuilder::new()
        .item(ArrayBuilder::new().items(Ref::from_schema_name("PatchOperation")))
        .description(Some("A list of operations, as RFC 6902 has it."))
        .examples([
            serde_json::json!([{ "op": "add", "path": "/metadata/labels/team", "value": "shop" }]),
        ]);
    define(named, "JsonPatch", Schema::AllOf(patch.build()))
}
