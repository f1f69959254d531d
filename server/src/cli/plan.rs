//! `sutler plan`: running a Stack's plans.

use anyhow::{Result, bail};
use serde_json::{Value, json};
use sutler_api::{RunStatus, Stack};

use super::{
    context::Context,
    exit::ExitError,
    follow::ObjectWatcher,
    output::{self, items, text},
    target::Target,
    wait::{WaitFlags, present},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run one of the Blueprint's plans
    Trigger {
        /// The Stack's name
        stack: String,
        /// The plan's name in the Blueprint
        plan: String,
        #[command(flatten)]
        wait: WaitFlags,
    },
    /// Show the newest run of each plan, step by step
    Status {
        /// The Stack's name
        stack: String,
        /// Only this plan
        plan: Option<String>,
    },
    /// End the running plan, starting no further step
    Cancel {
        /// The Stack's name
        stack: String,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client()?;
        match self {
            Self::Trigger { stack, plan, wait } => {
                let target = context.target::<Stack>(&stack)?;
                let mut stack = client
                    .post(&target.subpath("trigger"), &[], &json!({"plan": plan}))
                    .await?;
                context.say(format!("{target} plan {plan} triggered"))?;
                if wait.wait {
                    stack = until_ended(context, &target, &stack["spec"]["planExecution"], &wait)
                        .await?;
                    context.say(format!("{target} plan {plan} is complete"))?;
                }
                context.show_to_scripts(&stack)
            }
            Self::Status { stack, plan } => {
                let target = context.target::<Stack>(&stack)?;
                let stack = client.get(&target.path()).await?;
                let mut runs = stack["status"]["planStatus"]
                    .as_object()
                    .cloned()
                    .unwrap_or_default();
                let asked = &stack["spec"]["planExecution"];
                let newest = runs.entry(text(&asked["planName"])).or_insert(Value::Null);
                if newest["uid"] != asked["uid"] {
                    *newest = json!({"uid": asked["uid"], "status": RunStatus::Pending});
                }
                if let Some(plan) = plan {
                    runs.retain(|name, _| *name == plan);
                    anyhow::ensure!(!runs.is_empty(), "{target} has never run a plan {plan:?}");
                }
                let rows: Vec<_> = runs
                    .iter()
                    .flat_map(|(name, run)| rows(name, run))
                    .collect();
                context.show(&runs.into(), || {
                    output::table(&["plan", "phase", "step", "status", "message"], rows)
                })
            }
            Self::Cancel { stack } => {
                let target = context.target::<Stack>(&stack)?;
                let stack = client
                    .post(&target.subpath("cancel"), &[], &json!({}))
                    .await?;
                let plan = text(&stack["spec"]["planExecution"]["planName"]);
                let status = &stack["status"]["planStatus"][&plan]["status"];
                context.say(if *status == json!(RunStatus::Cancelled) {
                    format!("{target} plan {plan} cancelled")
                } else {
                    format!("{target} has no running plan")
                })?;
                context.show_to_scripts(&stack)
            }
        }
    }
}

fn rows(plan: &str, run: &Value) -> Vec<Vec<String>> {
    let row = |phase, step, part: &Value| {
        vec![
            plan.to_owned(),
            phase,
            step,
            text(&part["status"]),
            text(&part["message"]),
        ]
    };
    let mut rows = vec![row(String::new(), String::new(), run)];
    for phase in items(&run["phases"]) {
        let steps = items(&phase["steps"]).iter();
        rows.extend(steps.map(|step| row(text(&phase["name"]), text(&step["name"]), step)));
    }
    rows
}

/// Follows this one run, since the Stack's conditions also speak of other plans and of its children.
async fn until_ended(
    context: &Context,
    target: &Target,
    asked: &Value,
    wait: &WaitFlags,
) -> Result<Value> {
    let (plan, deadline) = (text(&asked["planName"]), wait.timeout.deadline());
    let mut watcher = ObjectWatcher::start(context.client()?, target).await?;
    loop {
        let stack = present(&watcher, target)?;
        let run = &stack["status"]["planStatus"][&plan];
        let status = serde_json::from_value::<RunStatus>(run["status"].clone()).unwrap_or_default();
        if run["uid"] == asked["uid"] && status == RunStatus::Complete {
            return Ok(stack.clone());
        } else if run["uid"] == asked["uid"] && status.has_ended() {
            let [status, message] = ["status", "message"].map(|field| text(&run[field]));
            bail!(ExitError::Stalled(format!(
                "{target} plan {plan} ended as {status}: {message}"
            )));
        } else if stack["spec"]["planExecution"]["uid"] != asked["uid"] {
            bail!("another run has taken the place of this one; see `sutler plan status`");
        }
        watcher.advance(deadline).await?;
    }
}
