//! Runs a Stack's plans with no broker: every child is taken to do at once what it is asked.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures_util::future::BoxFuture;
use serde_json::json;
use sutler_api::{
    Cause, CauseReason, ChildAction, ChildChange, ChildKind, Reason, Stack, ToggleTask,
};

use super::{
    controllers,
    order::{self, Item, Operation},
    unknown::{Substituted, Unknowns, is_certain},
};
use crate::{
    core::{
        admission::{Effect, Writer},
        objects::{Stored, Txn},
    },
    stacks::{
        blueprint::UnknownPaths,
        engine::{
            call::Call,
            children,
            decide::truncated,
            inputs::Inputs,
            progress::{Progress, TaskPosition},
            render::Renderer,
        },
        record::{ChildId, Delivery, Task},
    },
    support::error::{Error, Refusal, Refused, Result},
};

/// Nesting multiplies a Blueprint's limits, and one request must stay short.
const MOST_OPERATIONS: usize = 5000;
const MOST_REFUSALS: usize = 20;

/// What a dry run has found.
pub struct DryRun {
    pub changes: Vec<ChildChange>,
    pub refusals: Vec<Cause>,
    /// Of the first refusal.
    pub how: Option<Refused>,
    writer: Writer,
    operations_left: usize,
    /// The names of the Secrets whose values a broker has yet to give.
    unknown_secrets: BTreeSet<String>,
}

/// One Stack in a dry run.
struct Subject {
    inputs: Inputs,
    unknowns: Unknowns,
}

impl DryRun {
    /// Runs the plan that `stack` has just started, and those queued behind it.
    pub async fn of(writer: &Writer, stack: Arc<Stored<Stack>>, is_upgrade: bool) -> Result<Self> {
        let mut dry_run = Self {
            changes: Vec::new(),
            refusals: Vec::new(),
            how: None,
            writer: writer.clone(),
            operations_left: MOST_OPERATIONS,
            unknown_secrets: BTreeSet::new(),
        };
        (dry_run.stack(stack, is_upgrade, UnknownPaths::default())).await?;
        Ok(dry_run)
    }

    fn stack(
        &mut self,
        stack: Arc<Stored<Stack>>,
        is_upgrade: bool,
        in_stack: UnknownPaths,
    ) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let running = stack.record.running().map(|(plan, _)| plan.to_owned());
            let plans = [Vec::from_iter(running), stack.record.queued_plans.clone()].concat();
            let mut subject = Subject {
                inputs: Inputs::load(&self.writer, stack).await?,
                unknowns: Unknowns {
                    in_stack,
                    ..Unknowns::default()
                },
            };
            for name in plans {
                let groups = subject
                    .inputs
                    .blueprint()
                    .plans
                    .get(&name)
                    .map(order::groups);
                let stack = &mut Arc::make_mut(&mut subject.inputs.stored).object;
                stack.spec.plan_execution.plan_name = Some(name);
                for group in groups.unwrap_or_default() {
                    self.group(&mut subject, group).await?;
                }
            }
            let inputs = &subject.inputs;
            self.refresh(inputs).await?;
            if inputs.lineage.len() > 1 {
                controllers::complete(&self.server(), inputs).await?;
            }
            for id in inputs
                .children
                .keys()
                .filter(|id| is_upgrade && inputs.is_retained(id))
            {
                self.push(inputs, id, ChildAction::Retain, String::new());
            }
            Ok(())
        })
    }

    async fn group(
        &mut self,
        subject: &mut Subject,
        tasks: Vec<((usize, usize), String)>,
    ) -> Result<()> {
        let mut items = Vec::new();
        for (step, task) in &tasks {
            if items.len() <= self.operations_left {
                items.extend(Item::of_task(task, None, *step, &subject.inputs));
            }
        }
        let mut is_applied_in = BTreeMap::new();
        while let Some(item) = order::take_next(&mut items) {
            tokio::task::yield_now().await;
            let inputs = &subject.inputs;
            if let Operation::Apply(id) | Operation::Delete(id) = &item.operation {
                if self.operations_left == 0 {
                    let why = format!("a dry run checks only the first {MOST_OPERATIONS} changes");
                    self.push(inputs, id, ChildAction::Unknown, why);
                    return Ok(());
                }
                self.operations_left -= 1;
                let is_apply = matches!(item.operation, Operation::Apply(_));
                if is_applied_in.insert((item.step, id.clone()), is_apply) == Some(!is_apply) {
                    let why = format!(
                        "one step would both apply and delete {}",
                        inputs.describe(id)
                    );
                    self.fail(inputs, &why);
                    continue;
                }
            }
            match &item.operation {
                Operation::Apply(id) => self.apply(subject, id).await?,
                Operation::Delete(id) => self.delete(subject, id).await?,
                Operation::Toggle(toggle) => {
                    if let Some(when) = self.toggle(subject, &item.task, toggle) {
                        let decided =
                            Item::of_task(&item.task, Some(when), item.step, &subject.inputs);
                        items.splice(..0, decided);
                    }
                }
                Operation::Call(http) if subject.unknowns.are_read_by(&json!(http)) => {}
                Operation::Call(http) => {
                    let (task, renderer) = (Task::default(), Renderer::new(inputs));
                    if let Err(why) =
                        Call::render(&item.task, http, &task, TaskPosition::default(), &renderer)
                    {
                        self.fail(inputs, &why);
                    }
                }
            }
        }
        Ok(())
    }

    fn toggle(&mut self, subject: &mut Subject, name: &str, toggle: &ToggleTask) -> Option<bool> {
        let Subject { inputs, unknowns } = subject;
        if !unknowns.are_read_by(&json!(toggle.when)) {
            let when = Renderer::new(inputs).when(name, toggle);
            return when.inspect_err(|why| self.fail(inputs, why)).ok();
        }
        for id in toggle.resources.iter().filter_map(|key| inputs.id_of(key)) {
            let why = format!("task {name} decides by what earlier steps bring about");
            self.push(inputs, &id, ChildAction::Unknown, why);
            self.unknown_secrets.insert(id.key_in(inputs.stack()).name);
            unknowns.children.insert(id.key);
        }
        None
    }

    async fn apply(&mut self, subject: &mut Subject, id: &ChildId) -> Result<()> {
        let Subject { inputs, unknowns } = subject;
        let Some(resource) = inputs.blueprint().resources.get(&id.key) else {
            return Ok(());
        };
        let Substituted {
            resource,
            mut paths,
            why,
        } = unknowns.substitute(resource, &Renderer::new(inputs));
        let rendered = Renderer::new(inputs).child(id.clone(), &resource);
        let (key, old) = (id.key_in(inputs.stack()), inputs.children.get(id));
        let old_blueprint = old.map(|child| child.field("spec.blueprint"));
        let action = match (old, &why) {
            (None, _) => ChildAction::Create,
            (Some(_), None) => ChildAction::Update,
            (Some(_), Some(_)) => ChildAction::Unknown,
        };
        let rendered = match rendered {
            Ok(rendered) => rendered,
            Err(why) => {
                self.fail(inputs, &why);
                self.push(inputs, id, action, why);
                unknowns.children.insert(id.key.clone());
                return Ok(());
            }
        };
        let sources = rendered.body["spec"]["parametersFrom"]
            .as_array()
            .into_iter()
            .flatten();
        let mut sources = sources.filter_map(|source| source["secretRef"]["name"].as_str());
        if sources.any(|name| self.unknown_secrets.contains(name)) {
            (paths.0).extend(["spec.parameters", "spec.parametersFrom"].map(str::to_owned));
        }
        if let Some(instance) = rendered.body["spec"]["instanceRef"]["name"].as_str()
            && (rendered.body["spec"]["instanceRef"]["namespace"].as_str())
                .is_none_or(|it| it == key.namespace)
            && controllers::is_changing_plan(&self.writer, &key.sibling(instance)).await?
        {
            (paths.0).extend(["spec.instanceRef", "spec.parameters"].map(str::to_owned));
        }
        if id.kind == ChildKind::Secret && !paths.0.is_empty() {
            self.unknown_secrets.insert(key.name.clone());
        }

        let written = match children::write(&self.writer, &inputs.stored, &rendered).await {
            Ok(written) if written.effect == Effect::Unchanged => return Ok(()),
            Ok(written) => written,
            Err(Error::Refused(refusal)) => {
                let message = self.refused(&refusal, &paths).await?;
                self.push(inputs, id, action, message);
                self.unknown_secrets.insert(key.name);
                unknowns.children.insert(id.key.clone());
                return Ok(());
            }
            Err(error) => return Err(error),
        };
        if paths.0.is_empty()
            && let Some(stall) = controllers::stall_of(&self.writer, id.kind, &key).await?
        {
            self.fail(
                inputs,
                &format!("{} would stall: {stall}", inputs.describe(id)),
            );
        }
        let note = why
            .as_ref()
            .map(|why| format!("its content is not known yet: {why}"));
        self.push(inputs, id, action, note.unwrap_or_default());
        if let (Some(change), None) = (self.changes.last_mut(), why) {
            change.patch = written.patch;
        }
        // Of a Secret, expressions see only its name.
        if id.kind != ChildKind::Secret {
            unknowns.children.insert(id.key.clone());
        }
        Progress::Written(vec![written.member])
            .note_children(&mut Arc::make_mut(&mut inputs.stored).record);
        inputs.children.insert(id.clone(), written.child);

        match id.kind {
            ChildKind::ServiceBinding if action == ChildAction::Create => {
                let secret = controllers::publish(&self.server(), &key).await?;
                self.unknown_secrets.insert(secret);
            }
            ChildKind::Stack => {
                let nested = self.writer.require::<Stack>(&key).await?;
                if nested
                    .record
                    .running()
                    .is_some_and(|(_, run)| !run.has_started())
                {
                    let is_upgrade =
                        old_blueprint.is_some_and(|old| old != nested.object.spec.blueprint);
                    self.stack(nested, is_upgrade, paths).await?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The children that follow a Secret which the plans have changed, and that no step has applied since.
    async fn refresh(&mut self, inputs: &Inputs) -> Result<()> {
        for id in inputs.children.keys() {
            let child = self
                .writer
                .child(id.kind, &id.key_in(inputs.stack()))
                .await?;
            let Some(child) = child.filter(|it| it.sources.delivery == Delivery::Stale) else {
                continue;
            };
            let message = if child.sources.names.is_disjoint(&self.unknown_secrets) {
                match children::reread_secrets(&self.writer, inputs.stack(), id).await {
                    Ok(()) => None,
                    Err(Error::Refused(refusal)) => {
                        Some(self.refused(&refusal, &UnknownPaths::default()).await?)
                    }
                    Err(error) => return Err(error),
                }
            } else {
                None
            };
            let message = message.unwrap_or_else(|| "it follows a Secret that changes".to_owned());
            self.push(inputs, id, ChildAction::Update, message);
        }
        Ok(())
    }

    async fn delete(&mut self, subject: &mut Subject, id: &ChildId) -> Result<()> {
        let inputs = &mut subject.inputs;
        if !inputs.children.contains_key(id) {
            return Ok(());
        }
        let message =
            match controllers::remove(self.writer.clone(), self.server(), inputs.stack(), id).await
            {
                Ok(()) => {
                    inputs.children.remove(id);
                    String::new()
                }
                Err(Error::Refused(refusal)) => {
                    self.refused(&refusal, &UnknownPaths::default()).await?
                }
                Err(error) => return Err(error),
            };
        self.push(inputs, id, ChildAction::Delete, message);
        Ok(())
    }

    /// Notes a refusal of admission if it is certain, and gives the words for it.
    async fn refused(&mut self, refusal: &Refusal, unknown: &UnknownPaths) -> Result<String> {
        if !is_certain(&self.writer, refusal, unknown).await? {
            return Ok(format!(
                "it cannot be checked yet; for now, {}",
                refusal.message
            ));
        }
        let reason = refusal.causes.first().map(|cause| cause.reason.as_str());
        let reason = reason.unwrap_or(CauseReason::AlreadyHeld.as_str());
        self.note(refusal.how, reason, &refusal.message);
        Ok(refusal.message.clone())
    }

    fn fail(&mut self, inputs: &Inputs, why: &str) {
        let message = format!(
            "the plan of Stack {} would fail: {why}",
            inputs.stack().metadata.name
        );
        self.note(Refused::Invalid, CauseReason::Invalid.as_str(), &message);
    }

    fn note(&mut self, how: Refused, reason: &str, message: &str) {
        self.how.get_or_insert(how);
        let cause = Cause {
            field: String::new(),
            reason: reason.to_owned(),
            message: truncated(message.to_owned()),
        };
        if self.refusals.len() < MOST_REFUSALS && !self.refusals.contains(&cause) {
            self.refusals.push(cause);
        }
    }

    fn push(&mut self, inputs: &Inputs, id: &ChildId, action: ChildAction, message: String) {
        self.changes.push(ChildChange {
            kind: id.kind,
            name: id.key_in(inputs.stack()).name,
            action,
            patch: Vec::new(),
            message: truncated(message),
        });
    }

    fn server(&self) -> Writer {
        Writer::new(
            Txn::clone(&self.writer),
            Arc::new(self.writer.actor().as_server()),
        )
    }
}
