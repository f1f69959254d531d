//! The checks of `--provision`: one instance's life with one binding, and the removal of all that was ordered.

use std::{cell::RefCell, time::Duration};

use anyhow::{Result, bail};
use reqwest::Method;
use serde_json::{Value, json};
use sutler_api::{JsonObject, NameRef, ObjectMeta};
use tokio_util::sync::CancellationToken;

use super::{
    catalog::items,
    operations::{Ended, Operations, Resource},
    rules::{self, Rule},
    session::{Field, Heard, Session},
};
use crate::{
    cli::CheckRequest,
    osb::{Changes, RequestBodies, Target, encode},
    support::ids::new_uuid,
};

const MOST_CLEAN_UP_ATTEMPTS: u32 = 4;
const CLEAN_UP_PAUSE: Duration = Duration::from_millis(250);
const NOT_RETRIEVABLE: &str = "the service does not declare that it can be fetched";
const REPLY_FIELDS: &[Field] = &[
    ("dashboard_url", "a string", Value::is_string),
    ("metadata", "an object", Value::is_object),
    ("parameters", "an object", Value::is_object),
    ("credentials", "an object", Value::is_object),
    ("endpoints", "a list", Value::is_array),
];

pub struct Trial<'a> {
    session: &'a Session<'a>,
    operations: Operations<'a>,
    request: &'a CheckRequest,
    service: &'a Value,
    plan: &'a Value,
    update_plan: Option<&'a Value>,
    /// The requests are those that a server would send for an object with this metadata.
    metadata: ObjectMeta,
    organization: uuid::Uuid,
    /// What may exist at the broker, oldest first.
    owed: RefCell<Vec<Resource>>,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn version_of(plan: &Value) -> Option<&str> {
    plan["maintenance_info"]["version"].as_str()
}

fn pick<'a>(entries: &'a [Value], name: Option<&str>, flag: &str) -> Result<&'a Value> {
    let found = match (name, entries) {
        (None, [only]) => Some(only),
        (None, _) => None,
        (Some(name), _) => entries.iter().find(|it| it["name"] == name),
    };
    match found {
        Some(entry) => Ok(entry),
        None => {
            let names = Vec::from_iter(entries.iter().map(|it| text(&it["name"])));
            bail!(
                "{flag} must name one of the catalog's: {}",
                names.join(", ")
            )
        }
    }
}

impl<'a> Trial<'a> {
    pub fn choose(
        session: &'a Session<'a>,
        request: &'a CheckRequest,
        services: &'a [Value],
    ) -> Result<Self> {
        let flags = &request.flags;
        let service = pick(services, flags.class.as_deref(), "--class")?;
        let plans = items(&service["plans"]);
        let update_plan = flags.update_plan.as_deref();
        let uid = new_uuid().to_string();
        Ok(Self {
            session,
            operations: Operations {
                session,
                timeout: flags.timeout.get(),
            },
            request,
            service,
            plan: pick(plans, flags.plan.as_deref(), "--plan")?,
            update_plan: (update_plan.map(|it| pick(plans, Some(it), "--update-plan")))
                .transpose()?,
            metadata: ObjectMeta {
                namespace: "sutler-check".to_owned(),
                name: format!("check-{}", &uid[..8]),
                uid,
                ..ObjectMeta::default()
            },
            organization: new_uuid(),
            owed: RefCell::default(),
        })
    }

    /// No call or operation is cut short by `interrupted`, since its outcome would be unknown.
    pub async fn run(&self, interrupted: &CancellationToken) {
        self.live(|| (!interrupted.is_cancelled()).then_some(()))
            .await;
        self.clean_up().await;
    }

    pub fn report_leftovers(&self) {
        self.session.report_tally();
        let owed = self.owed.borrow();
        let left = owed.iter().map(|it| self.session.hand_over(it));
        self.session
            .judge_all(&rules::CLEANED_UP, &Vec::from_iter(left));
    }

    async fn live(&self, goes_on: impl Fn() -> Option<()>) -> Option<()> {
        self.refusals().await;
        goes_on()?;
        let (mut target, instance) = self.new_instance();
        let body = self.provision_body(&target, self.plan);
        self.create(&instance, &body).await?;
        goes_on()?;
        let is_retrievable = self.service["instances_retrievable"] == true;
        self.check_shown(&instance, &rules::INSTANCE.fetched, self.plan)
            .await;
        let other_plan = (items(&self.service["plans"]).iter()).find(|it| *it != self.plan);
        let other = other_plan.map(|plan| self.provision_body(&target, plan));
        self.replay(&instance, &body, other).await;
        goes_on()?;
        let plan = self.update(&target, &instance).await;
        target.plan_id = text(&plan["id"]);
        let instance = self.owe(&target);
        goes_on()?;
        if self.allows(plan, "bindable") {
            self.binding(&target, plan).await;
        } else {
            self.session
                .skip(&rules::BINDING.created, "the plan is not bindable");
        }
        goes_on()?;
        self.delete(&instance, is_retrievable).await;
        Some(())
    }

    /// A plan's flag, which it may leave to its service.
    fn allows(&self, plan: &Value, flag: &str) -> bool {
        plan[flag].as_bool().or(self.service[flag].as_bool()) == Some(true)
    }

    fn bodies(&self) -> RequestBodies<'_> {
        RequestBodies {
            organization: self.organization,
            metadata: &self.metadata,
        }
    }

    fn provision_body(&self, target: &Target, plan: &Value) -> Value {
        let target = Target {
            plan_id: text(&plan["id"]),
            ..target.clone()
        };
        let parameters = self.request.parameters.clone();
        (self
            .bodies()
            .provision(&target, parameters, version_of(plan)))
        .into()
    }

    fn new_instance(&self) -> (Target, Resource) {
        let target = Target {
            service_id: text(&self.service["id"]),
            plan_id: text(&self.plan["id"]),
            instance_id: new_uuid().to_string(),
            ..Target::default()
        };
        let instance = self.owe(&target);
        (target, instance)
    }

    /// Puts it down for the clean-up, before anything is sent about it.
    fn owe(&self, target: &Target) -> Resource {
        let instance = format!("/v2/service_instances/{}", target.instance_id);
        let (path, rules) = match &target.binding_id {
            Some(id) => (format!("{instance}/service_bindings/{id}"), &rules::BINDING),
            None => (instance, &rules::INSTANCE),
        };
        let [service, plan] = [&target.service_id, &target.plan_id].map(|id| encode(id));
        let ids = format!("service_id={service}&plan_id={plan}");
        let resource = Resource { path, ids, rules };
        self.settle(&resource);
        self.owed.borrow_mut().push(resource.clone());
        resource
    }

    fn settle(&self, resource: &Resource) {
        self.owed.borrow_mut().retain(|it| it.path != resource.path);
    }

    /// Sends creates that a broker should refuse, and looks for what they left.
    async fn refusals(&self) {
        let (target, instance) = self.new_instance();
        let mut body = self.provision_body(&target, self.plan);
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|name, _| name != "service_id" && name != "plan_id");
        }
        let heard = self.refused(&instance, &body).await;
        self.session.judge(&rules::MALFORMED, heard.expect(400));

        let (target, instance) = self.new_instance();
        let body = self.provision_body(&target, &json!({"id": new_uuid().to_string()}));
        self.refused(&instance, &body).await;
    }

    async fn refused(&self, instance: &Resource, body: &Value) -> Heard {
        let heard = self
            .operations
            .send(Method::PUT, instance, Some(body))
            .await
            .heard;
        if heard.is_refusal() {
            self.look_for_remains(instance, &heard).await;
        }
        heard
    }

    async fn look_for_remains(&self, resource: &Resource, refusal: &Heard) {
        let flag = match resource.path.contains("/service_bindings/") {
            true => "bindings_retrievable",
            false => "instances_retrievable",
        };
        let is_shown = self.service[flag] == true && self.fetch(resource).await.is(200);
        let first = self.operations.send(Method::DELETE, resource, None).await;
        // A broker that confirms every DELETE breaks another rule, and tells nothing here.
        let was_deleted = first.expect(200, &[]).is_ok()
            && (self
                .operations
                .send(Method::DELETE, resource, None)
                .await
                .heard)
                .is(410);
        if was_deleted || !is_shown && first.heard.is_refusal() {
            self.settle(resource);
        }
        let fault = format!("{}, and yet {} existed", refusal.words, resource.path);
        (self.session).count(
            &rules::REFUSAL_MAKES_NOTHING,
            (is_shown || was_deleted).then_some(fault),
        );
    }

    /// `None` unless it now exists.
    async fn create(&self, resource: &Resource, body: &Value) -> Option<Ended> {
        let ended = self
            .operations
            .try_out(Method::PUT, resource, Some(body))
            .await;
        (self.session).judge(&resource.rules.created, ended.expect(201, REPLY_FIELDS));
        if ended.heard.is_refusal() {
            self.look_for_remains(resource, &ended.heard).await;
        }
        let exists = matches!(ended.heard.status, Some(200 | 201)) || ended.polled == Some(Ok(()));
        exists.then_some(ended)
    }

    async fn fetch(&self, resource: &Resource) -> Heard {
        let path = format!("{}?{}", resource.path, resource.ids);
        self.session.call(Method::GET, &path, None).await
    }

    async fn check_shown(&self, instance: &Resource, rule: &Rule, plan: &Value) {
        if self.service["instances_retrievable"] != true {
            return self.session.skip(rule, NOT_RETRIEVABLE);
        }
        let heard = self.session.call(Method::GET, &instance.path, None).await;
        let mut outcome = heard.expect_object(200, REPLY_FIELDS);
        for (field, id) in [
            ("service_id", &self.service["id"]),
            ("plan_id", &plan["id"]),
        ] {
            let shown = &heard.body[field];
            if !shown.is_null() && shown != id {
                outcome = outcome.and(Err(format!("a fetch shows `{field}` {shown}, not {id}")));
            }
        }
        self.session.judge(rule, outcome);
    }

    /// Sends the create again as it was, and then as `other`.
    async fn replay(&self, resource: &Resource, body: &Value, other: Option<Value>) {
        let (session, rules) = (self.session, resource.rules);
        let ended = self
            .operations
            .send(Method::PUT, resource, Some(body))
            .await;
        session.judge(&rules.replayed, ended.expect(200, REPLY_FIELDS));
        let Some(other) = other else {
            return session.skip(&rules.conflict, "the catalog offers no other valid request");
        };
        let heard = self
            .operations
            .send(Method::PUT, resource, Some(&other))
            .await
            .heard;
        if heard.is(400) {
            let why = format!("the other request is not valid; {}", heard.words);
            return session.skip(&rules.conflict, &why);
        }
        session.judge(&rules.conflict, heard.expect(409));
    }

    /// Gives the plan that the instance is on afterwards.
    async fn update(&self, target: &Target, instance: &Resource) -> &'a Value {
        let plan = self.update_plan.unwrap_or(self.plan);
        let is_updatable = self.allows(self.plan, "plan_updateable");
        if plan != self.plan && !is_updatable {
            self.session
                .skip(&rules::UPDATED, "the plan is not `plan_updateable`");
            return self.plan;
        }
        let changes = Changes {
            plan_id: &text(&plan["id"]),
            parameters: None,
            maintenance_version: version_of(plan).filter(|_| plan != self.plan),
        };
        let body = self
            .bodies()
            .update(target, version_of(self.plan), changes)
            .into();
        let ended = self
            .operations
            .try_out(Method::PATCH, instance, Some(&body))
            .await;
        if !is_updatable && matches!(ended.heard.status, Some(404 | 405 | 501)) {
            self.session
                .skip(&rules::UPDATED, "the broker implements no updates");
            return self.plan;
        }
        let outcome = ended.expect(200, REPLY_FIELDS);
        if ended.heard.is(422) {
            self.session.skip(&rules::UPDATED, &ended.heard.words);
        } else if self.session.judge(&rules::UPDATED, outcome) && plan != self.plan {
            self.check_shown(instance, &rules::UPDATE_SHOWN, plan).await;
            return plan;
        }
        self.plan
    }

    async fn binding(&self, instance: &Target, plan: &Value) -> Option<()> {
        let binding = self.owe(&Target {
            binding_id: Some(new_uuid().to_string()),
            ..instance.clone()
        });
        let name = NameRef {
            name: self.metadata.name.clone(),
            namespace: String::new(),
        };
        let body = |parameters| (self.bodies().bind(instance, &name, parameters, None)).into();
        let parameters = &self.request.binding_parameters;
        let created = self.create(&binding, &body(parameters.clone())).await?;

        let is_retrievable = self.service["bindings_retrievable"] == true;
        let mut fetched = Value::Null;
        // Nothing else gives the result of an asynchronous bind.
        if is_retrievable || created.polled.is_some() {
            let heard = self.fetch(&binding).await;
            (self.session).judge(
                &rules::BINDING.fetched,
                heard.expect_object(200, REPLY_FIELDS),
            );
            fetched = heard.body;
        } else {
            self.session.skip(&rules::BINDING.fetched, NOT_RETRIEVABLE);
        }
        self.session
            .judge(&rules::CREDENTIALS, information_in(&created, &fetched));

        let other = other_parameters(plan, parameters).map(body);
        self.replay(&binding, &body(parameters.clone()), other)
            .await;
        self.delete(&binding, is_retrievable).await;
        Some(())
    }

    async fn delete(&self, resource: &Resource, is_retrievable: bool) {
        let (session, rules) = (self.session, resource.rules);
        let ended = self
            .operations
            .try_out(Method::DELETE, resource, None)
            .await;
        if !session.judge(&rules.deleted, ended.expect(200, &[])) {
            return;
        }
        let mut is_shown = false;
        if is_retrievable {
            let heard = self.fetch(resource).await;
            session.judge(&rules.missing, heard.expect(404));
            is_shown = heard.is(200);
        }
        let again = self.operations.send(Method::DELETE, resource, None).await;
        session.judge(&rules.deleted_again, again.heard.expect(410));
        if !is_shown || again.heard.is(410) {
            self.settle(resource);
        }
    }

    /// Bindings go before their instance.
    async fn clean_up(&self) {
        let owed = self.owed.borrow().clone();
        for resource in owed.iter().rev() {
            for attempt in 0..MOST_CLEAN_UP_ATTEMPTS {
                tokio::time::sleep(CLEAN_UP_PAUSE * attempt * attempt).await;
                let ended = self.operations.send(Method::DELETE, resource, None).await;
                let is_confirmed =
                    matches!(ended.heard.status, Some(200 | 410)) || ended.polled == Some(Ok(()));
                if is_confirmed {
                    if !self.fetch(resource).await.is(200) {
                        self.settle(resource);
                    }
                    break;
                }
            }
        }
    }
}

fn information_in(created: &Ended, fetched: &Value) -> Result<(), String> {
    let has_any = |body: &Value| {
        let fields = [
            "credentials",
            "syslog_drain_url",
            "route_service_url",
            "volume_mounts",
        ];
        fields.iter().any(|field| !body[field].is_null())
    };
    match (created.polled.is_some(), has_any(&created.heard.body)) {
        (true, true) => Err("the 202 has it".to_owned()),
        (_, false) if !has_any(fetched) => Err("no reply has `credentials`".to_owned()),
        _ => Ok(()),
    }
}

/// `given`, with another of the values that the plan's schema lists for one parameter.
fn other_parameters(plan: &Value, given: &JsonObject) -> Option<JsonObject> {
    let properties = plan.pointer("/schemas/service_binding/create/parameters/properties")?;
    properties.as_object()?.iter().find_map(|(name, schema)| {
        let present = given.get(name).or(schema.get("default"))?;
        let value = items(&schema["enum"]).iter().find(|it| *it != present)?;
        let mut other = given.clone();
        other.insert(name.clone(), value.clone());
        Some(other)
    })
}
