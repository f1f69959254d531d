//! The checks that change nothing: the catalog, read strictly, and the login.

use std::collections::HashSet;

use reqwest::Method;
use serde_json::Value;

use super::{
    rules,
    session::{Field, Session, is_text, mistyped},
};
use crate::support::{ids::new_uuid, schema::Schema};

const PATH: &str = "/v2/catalog";
const LARGEST_SCHEMA: usize = 64 << 10;
const SCHEMAS: [&str; 3] = [
    "/schemas/service_instance/create/parameters",
    "/schemas/service_instance/update/parameters",
    "/schemas/service_binding/create/parameters",
];

const TEXT: &str = "a non-empty string";
const FLAG: &str = "a boolean";
const COMMON_FIELDS: &[Field] = &[
    ("id", TEXT, is_text),
    ("name", TEXT, is_text),
    ("description", TEXT, is_text),
    ("metadata", "an object", Value::is_object),
    ("bindable", FLAG, Value::is_boolean),
    ("plan_updateable", FLAG, Value::is_boolean),
];
const OFFERING_FIELDS: &[Field] = &[
    ("plans", "a list of at least one plan", |plans| {
        !items(plans).is_empty()
    }),
    ("tags", "a list of strings", is_strings),
    ("requires", "a list of strings", is_strings),
    ("instances_retrievable", FLAG, Value::is_boolean),
    ("bindings_retrievable", FLAG, Value::is_boolean),
    ("allow_context_updates", FLAG, Value::is_boolean),
];
const PLAN_FIELDS: &[Field] = &[
    ("free", FLAG, Value::is_boolean),
    ("binding_rotatable", FLAG, Value::is_boolean),
    ("schemas", "an object", Value::is_object),
    ("maximum_polling_duration", "an integer", Value::is_i64),
    ("maintenance_info", "an object", Value::is_object),
];

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn is_strings(list: &Value) -> bool {
    list.is_array() && items(list).iter().all(Value::is_string)
}

/// Gives the services, if there is a catalog.
pub async fn check(session: &Session<'_>) -> Option<Vec<Value>> {
    let heard = session.call(Method::GET, PATH, None).await;
    let services = heard.expect_object(200, &[]).and_then(|()| {
        let listed = heard.body["services"].as_array().cloned();
        listed.ok_or_else(|| "the body has no list of `services`".to_owned())
    });
    session.judge(
        &rules::CATALOG,
        services.as_ref().map(drop).map_err(String::clone),
    );
    let services = services.ok()?;
    check_services(session, &services);
    check_authentication(session).await;
    Some(services)
}

fn check_services(session: &Session<'_>, services: &[Value]) {
    let (mut offerings, mut plans, mut schemas, mut versions) = (vec![], vec![], vec![], vec![]);
    let (mut service_ids, mut service_names, mut plan_ids) = Default::default();
    for (index, service) in services.iter().enumerate() {
        let place = format!("service {}", name_of(service, index));
        let mut faults = entry_faults(service, &["bindable", "plans"], OFFERING_FIELDS);
        faults.extend(repeated(service, "id", &mut service_ids));
        faults.extend(repeated(service, "name", &mut service_names));
        offerings.extend(faults.iter().map(|fault| format!("{place}: {fault}")));

        let mut plan_names = HashSet::new();
        for (index, plan) in items(&service["plans"]).iter().enumerate() {
            let at = |fault: String| format!("{place}, plan {}: {fault}", name_of(plan, index));
            let mut faults = entry_faults(plan, &[], PLAN_FIELDS);
            faults.extend(repeated(plan, "id", &mut plan_ids));
            faults.extend(repeated(plan, "name", &mut plan_names));
            plans.extend(faults.into_iter().map(at));
            schemas.extend(
                SCHEMAS
                    .iter()
                    .filter_map(|it| schema_fault(plan, it))
                    .map(at),
            );
            versions.extend(version_fault(&plan["maintenance_info"]).map(at));
        }
    }
    session.judge_all(&rules::OFFERINGS, &offerings);
    session.judge_all(&rules::PLANS, &plans);
    session.judge_all(&rules::SCHEMAS, &schemas);
    session.judge_all(&rules::VERSIONS, &versions);
}

fn name_of(entry: &Value, index: usize) -> String {
    match is_text(&entry["name"]) {
        true => entry["name"].to_string(),
        false => format!("number {}", index + 1),
    }
}

fn entry_faults(entry: &Value, required: &[&str], fields: &[Field]) -> Vec<String> {
    (["id", "name", "description"].iter().chain(required))
        .filter(|name| entry[name].is_null())
        .map(|name| format!("`{name}` is missing"))
        .chain(mistyped(entry, COMMON_FIELDS))
        .chain(mistyped(entry, fields))
        .collect()
}

fn repeated<'a>(entry: &'a Value, field: &str, seen: &mut HashSet<&'a str>) -> Option<String> {
    let text = entry[field].as_str()?;
    (!seen.insert(text)).then(|| format!("an earlier one has the same `{field}`, {text:?}"))
}

fn schema_fault(plan: &Value, pointer: &str) -> Option<String> {
    let schema = plan.pointer(pointer).filter(|it| !it.is_null())?;
    let fault = if !is_text(&schema["$schema"]) {
        "it has no `$schema`".to_owned()
    } else if schema.to_string().len() > LARGEST_SCHEMA {
        "it is larger than 64 kB".to_owned()
    } else {
        Schema::compile(schema).err()?
    };
    Some(format!("{}: {fault}", pointer[1..].replace('/', ".")))
}

fn version_fault(info: &Value) -> Option<String> {
    let version = &info["version"];
    let is_semantic = (version.as_str()).is_some_and(|it| semver::Version::parse(it).is_ok());
    (info.is_object() && !is_semantic).then(|| format!("`version` is {version}"))
}

async fn check_authentication(session: &Session<'_>) {
    let Some(mut wrong) = session.login.clone() else {
        return session.skip(&rules::AUTHENTICATION, "no HTTP login is in use");
    };
    for key in ["password", "token"] {
        wrong.insert(key.to_owned(), new_uuid().to_string().into());
    }
    let heard = session.call_as(Some(&wrong), Method::GET, PATH, None).await;
    session.judge(&rules::AUTHENTICATION, heard.expect(401));
}
