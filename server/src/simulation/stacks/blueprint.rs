//! Random Blueprints, and what each one means, worked out without the server's code.
//!
//! A plan applies every resource that its change bears on, so a completed plan leaves the parameters in force.
//! How those are spread over tasks, steps and phases is random. The resource `scratch` is different: plans
//! apply, delete and toggle it in any combination, sensible or not.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::hooks;
use crate::simulation::history::ROTATION_OVERLAP;

pub const VERSIONS: [&str; 2] = ["1.0.0", "2.0.0"];
pub const PARAMETERS: [&str; 4] = ["size", "plan", "token", "cache"];

/// The `when` of a toggle.
#[derive(Clone, Copy, Debug, PartialEq)]
enum When {
    /// The parameter `cache`.
    Parameter,
    ScratchIsAbsent,
    DbIsUpToDate,
}

#[derive(Clone, Debug, PartialEq)]
enum Task {
    Apply(Vec<&'static str>),
    Delete(&'static str),
    Toggle(&'static str, When),
    Hook,
}

impl Task {
    fn may_apply(&self, key: &str) -> bool {
        match self {
            Self::Apply(keys) => keys.contains(&key),
            Self::Toggle(toggled, _) => *toggled == key,
            Self::Delete(_) | Self::Hook => false,
        }
    }

    fn touches(&self, key: &str) -> bool {
        self.may_apply(key) || matches!(self, Self::Delete(deleted) if *deleted == key)
    }

    fn to_json(&self) -> Value {
        match self {
            Self::Apply(keys) => json!({"apply": keys}),
            Self::Delete(key) => json!({"delete": [key]}),
            Self::Toggle(key, when) => {
                let when = match when {
                    When::Parameter => "${params.cache}",
                    When::ScratchIsAbsent => "${!has(resources.scratch)}",
                    When::DbIsUpToDate => {
                        "${has(resources.db) && resources.db.status.?conditions.orValue([]).exists(c, c.type == 'UpToDate' && c.status == 'True')}"
                    }
                };
                json!({"toggle": {"when": when, "resources": [key]}})
            }
            Self::Hook => {
                let url = format!("{}/${{stack.uid}}/${{stack.plan}}", hooks::URL);
                json!({"http": {"method": "POST", "url": url}})
            }
        }
    }
}

/// The tasks that run at the same time.
type Stage = Vec<Task>;

pub struct Blueprint {
    family: String,
    pub version: &'static str,
    /// By key, each after those that it is made from.
    pub resources: Vec<&'static str>,
    /// The parameters that have a plan of their own, under their own name.
    triggers: Vec<&'static str>,
    plans: BTreeMap<&'static str, Vec<Stage>>,
    /// Whether the tasks of a stage are parallel steps, and not one step.
    has_parallel_steps: bool,
    timeout: &'static str,
}

/// Both versions of a family, after those of the family that it nests. `number` makes their names unique.
pub fn generate(rng: &mut Rng, number: usize) -> Vec<Blueprint> {
    let (family, nested_family) = (format!("shop{number}"), format!("shop{number}-part"));
    let mut resources = Vec::new();
    for (keys, percent) in [
        (&["conf"][..], 40),
        (&["db"], 100),
        (&["app", "env"], 50),
        (&["cache"], 30),
        (&["inner"], 20),
        (&["scratch"], 40),
    ] {
        if rng.u8(..100) < percent {
            resources.extend(keys);
        }
    }
    let mut triggers = PARAMETERS.to_vec();
    triggers.retain(|_| rng.bool());
    let mut blueprints = Vec::new();
    if resources.contains(&"inner") {
        let nested = |version| Blueprint::new(rng, &nested_family, version, vec!["db"], Vec::new());
        blueprints.extend(VERSIONS.map(nested));
    }
    for version in VERSIONS {
        if version == VERSIONS[1] && rng.u8(..3) == 0 {
            resources.push("reports");
        }
        blueprints.push(Blueprint::new(
            rng,
            &family,
            version,
            resources.clone(),
            triggers.clone(),
        ));
    }
    blueprints
}

/// The resources whose templates or toggles depend on a parameter.
fn readers(parameter: &str) -> &'static [&'static str] {
    match parameter {
        "size" => &["db", "inner"],
        "plan" => &["db"],
        "token" => &["conf", "db"],
        _ => &["cache"],
    }
}

impl Blueprint {
    fn new(
        rng: &mut Rng,
        family: &str,
        version: &'static str,
        resources: Vec<&'static str>,
        triggers: Vec<&'static str>,
    ) -> Self {
        let mut needs = vec![("deploy", resources.clone()), ("backup", Vec::new())];
        needs.extend(triggers.iter().map(|it| (*it, readers(it).to_vec())));
        if rng.bool() {
            needs.push(("update", resources.clone()));
        }
        if rng.bool() {
            needs.push(("upgrade", vec!["db", "inner", "reports"]));
        }
        let mut plans = BTreeMap::new();
        for (plan, needed) in needs {
            let mut keys = resources.clone();
            keys.retain(|key| *key == "scratch" || needed.contains(key));
            let mut stages = stages(rng, &keys);
            // So that `deploy` can mend every child.
            let touches_scratch = stages.iter().flatten().any(|it| it.touches("scratch"));
            if plan == "deploy" && keys.contains(&"scratch") && !touches_scratch {
                stages.push(vec![Task::Apply(vec!["scratch"])]);
            }
            plans.insert(plan, stages);
        }
        if rng.bool() {
            plans.insert("cleanup", vec![vec![Task::Hook]]);
        }
        Self {
            family: family.to_owned(),
            version,
            resources,
            triggers,
            plans,
            has_parallel_steps: rng.u8(..3) == 0,
            timeout: ["2m", "24h"][rng.usize(..2)],
        }
    }

    pub fn name(&self) -> String {
        format!("{}-{}", self.family, self.version)
    }

    pub fn plan_names(&self) -> Vec<&'static str> {
        self.plans.keys().copied().collect()
    }

    fn stages(&self, plan: &str) -> &[Stage] {
        self.plans.get(plan).map_or(&[], Vec::as_slice)
    }

    /// How often one undisturbed run of `plan` may make the child.
    pub fn most_creations(&self, plan: &str, key: &str) -> usize {
        let tasks = self.stages(plan).iter().flatten();
        tasks.filter(|task| task.may_apply(key)).count()
    }

    pub fn may_delete(&self, plan: &str, key: &str, parameters: &Value) -> bool {
        self.stages(plan).iter().any(|stage| {
            stage.iter().any(|task| match task {
                _ if !task.touches(key) => false,
                Task::Toggle(_, When::Parameter) => parameters["cache"] == false,
                // It waits for a `db` that is being applied, which is then up to date.
                Task::Toggle(_, When::DbIsUpToDate) => !stage.iter().any(|it| it.may_apply("db")),
                Task::Toggle(_, When::ScratchIsAbsent) | Task::Delete(_) => true,
                Task::Apply(_) | Task::Hook => false,
            })
        })
    }

    /// Whether two tasks can ask for opposite things at once, so that a plan may rightly fail every time.
    pub fn contradicts_itself(&self) -> bool {
        self.plans.values().flatten().any(|stage| {
            let tasks: Vec<_> = stage.iter().filter(|it| it.touches("scratch")).collect();
            tasks.len() > 1 && tasks.iter().any(|it| *it != tasks[0])
        })
    }

    /// Whether admission has any reason to refuse it.
    pub fn is_dubious(&self) -> bool {
        let mut tasks = self.plans.values().flatten().flatten();
        self.contradicts_itself()
            || tasks.any(|it| matches!(it, Task::Toggle(_, When::ScratchIsAbsent)))
    }

    pub fn spec(&self) -> Value {
        let defaults = [json!(0), json!("small"), json!("token-0"), json!(true)];
        let parameters: Vec<_> = (PARAMETERS.iter().zip(defaults))
            .map(|(name, default)| {
                let trigger = self.triggers.contains(name).then_some(name);
                json!({"name": name, "default": default, "trigger": trigger})
            })
            .collect();
        let resources: Map<_, _> = (self.resources.iter())
            .map(|key| ((*key).to_owned(), self.template(key)))
            .collect();
        let (mut tasks, mut plans) = (Map::new(), Map::new());
        for (plan, stages) in &self.plans {
            let mut phases = Vec::new();
            for (number, stage) in stages.iter().enumerate() {
                let names: Vec<_> = (0..stage.len())
                    .map(|it| format!("{plan}-{number}-{it}"))
                    .collect();
                tasks.extend(names.iter().cloned().zip(stage.iter().map(Task::to_json)));
                let steps: Vec<_> = names
                    .chunks(if self.has_parallel_steps {
                        1
                    } else {
                        names.len()
                    })
                    .map(|tasks| json!({"name": tasks[0], "tasks": tasks, "timeout": self.timeout}))
                    .collect();
                phases.push(json!({"name": format!("phase-{number}"), "strategy": "parallel", "steps": steps}));
            }
            plans.insert((*plan).to_owned(), json!({"phases": phases}));
        }
        json!({
            "family": self.family, "version": self.version, "allowedHosts": [hooks::HOST],
            "parameters": parameters, "resources": resources, "tasks": tasks, "plans": plans,
        })
    }

    fn template(&self, key: &str) -> Value {
        let owner = format!("${{stack.name}}-{key}#${{stack.uid}}");
        match key {
            "conf" => json!({"kind": "Secret", "values": {"token": "${params.token}"}}),
            "env" => {
                json!({"kind": "Secret", "values": {"password": "${credentials.app.password}"}})
            }
            "app" => json!({"kind": "ServiceBinding", "spec": {
                "instanceRef": {"name": "${names.db}"},
                "parameters": {"owner": owner},
                "rotationOverlap": format!("{}s", ROTATION_OVERLAP.as_secs()),
            }}),
            "inner" => json!({"kind": "Stack", "spec": {
                "blueprint": format!("{}-part-{}", self.family, self.version),
                "parameters": {"size": "${params.size}", "plan": "small"},
            }}),
            "db" => {
                let mut spec = json!({
                    "class": "kv", "plan": "${params.plan}",
                    "parameters": {"owner": owner, "size": "${params.size}", "version": self.version},
                });
                if self.resources.contains(&"conf") {
                    spec["parametersFrom"] = json!([{"secretRef": {"name": "${names.conf}"}}]);
                }
                json!({"kind": "ServiceInstance", "spec": spec})
            }
            _ => {
                json!({"kind": "ServiceInstance", "spec": {"class": "kv", "plan": "small", "parameters": {"owner": owner}}})
            }
        }
    }
}

/// Spreads `keys` over tasks and stages, in their order.
fn stages(rng: &mut Rng, keys: &[&'static str]) -> Vec<Stage> {
    let mut tasks: Vec<Task> = Vec::new();
    for key in keys.iter().filter(|key| **key != "scratch") {
        match tasks.last_mut() {
            _ if *key == "cache" => tasks.push(Task::Toggle(key, When::Parameter)),
            Some(Task::Apply(keys)) if rng.bool() => keys.push(key),
            _ => tasks.push(Task::Apply(vec![key])),
        }
    }
    let mut extras = Vec::new();
    if tasks.is_empty() || rng.u8(..4) == 0 {
        extras.push(Task::Hook);
    }
    if keys.contains(&"scratch") {
        let choices = [
            Task::Apply(vec!["scratch"]),
            Task::Delete("scratch"),
            Task::Toggle("scratch", When::Parameter),
            Task::Toggle("scratch", When::ScratchIsAbsent),
            Task::Toggle("scratch", When::DbIsUpToDate),
        ];
        for _ in 0..[0, 1, 1, 1, 2][rng.usize(..5)] {
            extras.push(choices[rng.usize(..choices.len())].clone());
        }
    }
    for extra in extras {
        tasks.insert(rng.usize(..=tasks.len()), extra);
    }
    let mut stages: Vec<Stage> = Vec::new();
    for task in tasks {
        match stages.last_mut() {
            Some(stage) if rng.bool() => stage.push(task),
            _ => stages.push(vec![task]),
        }
    }
    // Chance alone seldom puts a toggle of a live child beside the update of what it reads.
    let db_stage = stages
        .iter()
        .position(|stage| stage.iter().any(|it| it.may_apply("db")));
    if let Some(at) = db_stage.filter(|_| keys.contains(&"scratch") && rng.u8(..3) == 0) {
        stages[at].retain(|task| !task.touches("scratch"));
        stages[at].push(Task::Toggle("scratch", When::DbIsUpToDate));
        stages.insert(at, vec![Task::Apply(vec!["scratch"])]);
    }
    stages
}
