//! The side that a platform calls: Open Service Broker 2.17.

use axum::{
    Json, Router,
    body::Body,
    extract::{Path, Query, Request, State},
    http::StatusCode,
    middleware::{self, Next},
    response::Response,
    routing::get,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    broker::{DemoBroker, presented, read_body, same_secret},
    bucket::{Bucket, Job, Shape, Work},
    catalog::{CATALOG, Plan, Role, SERVICE_ID, Settings},
    disk::Disk,
    refusal::Refusal,
};

const LARGEST_REQUEST_KIB: usize = 2048;

type Reply = Result<(StatusCode, Json<Value>), Refusal>;

pub fn routes(broker: &DemoBroker) -> Router<DemoBroker> {
    let instance = "/v2/service_instances/{id}";
    Router::new()
        .route("/v2/catalog", get(async || Json(&*CATALOG)))
        .route("/v2/service_instances", get(inventory))
        .route(
            instance,
            get(fetch).put(provision).patch(update).delete(deprovision),
        )
        .route(&format!("{instance}/last_operation"), get(poll))
        .route(
            &format!("{instance}/service_bindings/{{binding}}"),
            get(fetch_binding).put(bind).delete(unbind),
        )
        .route_layer(middleware::from_fn_with_state(broker.clone(), admit))
}

async fn admit(
    State(broker): State<DemoBroker>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let login = BASE64_STANDARD.encode(format!("{}:{}", broker.username, broker.password));
    if !presented(request.headers(), "Basic").is_some_and(|given| same_secret(&given, &login)) {
        return Err(Refusal::Unauthorized(
            "give the demo broker's username and password",
        ));
    }
    match request.headers().get("x-broker-api-version") {
        Some(version) if !version.as_bytes().starts_with(b"2.") => Err(Refusal::WrongVersion),
        _ => Ok(next.run(request).await),
    }
}

#[derive(Deserialize)]
struct Options {
    #[serde(default)]
    accepts_incomplete: bool,
}

#[derive(Deserialize)]
struct InstanceRequest {
    plan_id: Option<Plan>,
    parameters: Option<Settings>,
}

#[derive(Deserialize)]
struct BindRequest {
    parameters: Option<BindParameters>,
    predecessor_binding_id: Option<String>,
}

#[derive(Deserialize)]
struct BindParameters {
    role: Option<Role>,
}

async fn parse<T: DeserializeOwned>(body: Body) -> Result<T, Refusal> {
    let json = read_body(body, LARGEST_REQUEST_KIB).await?;
    serde_json::from_slice(&json).map_err(|error| Refusal::Invalid(error.to_string()))
}

async fn parse_instance(body: Body) -> Result<(Option<Plan>, Settings), Refusal> {
    let request: InstanceRequest = parse(body).await?;
    let settings = request.parameters.unwrap_or_default();
    settings.check()?;
    Ok((request.plan_id, settings))
}

async fn provision(
    State(broker): State<DemoBroker>,
    Path(id): Path<String>,
    Query(options): Query<Options>,
    body: Body,
) -> Reply {
    let (plan, settings) = parse_instance(body).await?;
    let plan = plan.ok_or_else(|| Refusal::Invalid("plan_id is required".into()))?;
    let shape = Shape { plan, settings };
    let work = move |_: &_, disk: &Disk| match disk.load(&id)? {
        None => start(disk, Bucket::new(id, shape), Job::Create, &options),
        Some(bucket) if bucket.shape != shape => Err(Refusal::Conflict),
        Some(bucket) if bucket.work.is_some() => join(&bucket, &Job::Create),
        Some(_) => ok(json!({})),
    };
    broker.on_disk(work).await
}

async fn update(
    State(broker): State<DemoBroker>,
    Path(id): Path<String>,
    Query(options): Query<Options>,
    body: Body,
) -> Reply {
    let (plan, settings) = parse_instance(body).await?;
    let work = move |_: &_, disk: &Disk| {
        let bucket = existing(disk, &id)?;
        let job = Job::Reshape(Shape {
            plan: plan.unwrap_or(bucket.shape.plan),
            settings: settings.over(&bucket.shape.settings),
        });
        match bucket.work {
            Some(_) => join(&bucket, &job),
            None => start(disk, bucket, job, &options),
        }
    };
    broker.on_disk(work).await
}

async fn deprovision(
    State(broker): State<DemoBroker>,
    Path(id): Path<String>,
    Query(options): Query<Options>,
) -> Reply {
    let work = move |_: &_, disk: &Disk| match disk.load(&id)? {
        None => Err(Refusal::Gone),
        Some(bucket) if bucket.job() == Some(&Job::Delete) => join(&bucket, &Job::Delete),
        // Any other work is abandoned.
        Some(bucket) => start(disk, bucket, Job::Delete, &options),
    };
    broker.on_disk(work).await
}

/// Does a job at once, or in the background where the plan `large` is involved.
fn start(disk: &Disk, mut bucket: Bucket, job: Job, options: &Options) -> Reply {
    let grows = matches!(&job, Job::Reshape(shape) if shape.plan == Plan::Large);
    if bucket.shape.plan == Plan::Small && !grows {
        let status = if job == Job::Create {
            StatusCode::CREATED
        } else {
            StatusCode::OK
        };
        disk.finish(bucket, job)?;
        return Ok((status, Json(json!({}))));
    }
    if !options.accepts_incomplete {
        return Err(Refusal::AsyncRequired);
    }
    let reply = accepted(&job);
    bucket.work = Some(Work::begin(job));
    disk.save(&bucket)?;
    reply
}

/// Answers a request that finds work in progress: a repeat gets the first answer again.
fn join(bucket: &Bucket, job: &Job) -> Reply {
    if bucket.job() == Some(job) {
        accepted(job)
    } else {
        Err(Refusal::Busy)
    }
}

async fn poll(State(broker): State<DemoBroker>, Path(id): Path<String>) -> Reply {
    let bucket = broker.on_disk(move |_, disk| disk.load(&id)).await?;
    ok(match bucket.ok_or(Refusal::Gone)?.work {
        Some(work) => {
            let progress = format!("{}: {}% done", work.job.name(), work.percent_done());
            json!({"state": "in progress", "description": progress})
        }
        None => json!({"state": "succeeded"}),
    })
}

async fn fetch(State(broker): State<DemoBroker>, Path(id): Path<String>) -> Reply {
    let bucket = broker.on_disk(move |_, disk| existing(disk, &id)).await?;
    let Shape { plan, settings } = &bucket.shape;
    match bucket.job() {
        Some(Job::Create) => Err(Refusal::NotFound("bucket yet")),
        Some(_) => Err(Refusal::Busy),
        None => ok(json!({"service_id": SERVICE_ID, "plan_id": plan, "parameters": settings})),
    }
}

/// Not part of the protocol: lets a person see that nothing was left behind.
async fn inventory(State(broker): State<DemoBroker>) -> Reply {
    let buckets = broker.on_disk(|_, disk| disk.load_all()).await?;
    let summary = |bucket: &Bucket| {
        let bindings: Vec<_> = bucket.bindings.keys().collect();
        json!({"id": bucket.id, "plan": bucket.shape.plan.name(), "bindings": bindings})
    };
    ok(json!({"items": buckets.iter().map(summary).collect::<Vec<_>>()}))
}

async fn bind(
    State(broker): State<DemoBroker>,
    Path((id, binding)): Path<(String, String)>,
    body: Body,
) -> Reply {
    let request: BindRequest = parse(body).await?;
    let work = move |broker: &DemoBroker, disk: &Disk| {
        let mut bucket = existing(disk, &id)?;
        if matches!(bucket.job(), Some(Job::Create | Job::Delete)) {
            return Err(Refusal::Busy);
        }
        let inherited = request.predecessor_binding_id.map(|predecessor| {
            let role = bucket.bindings.get(&predecessor).copied();
            role.ok_or_else(|| Refusal::Invalid("the predecessor binding is gone".into()))
        });
        let asked = request.parameters.and_then(|parameters| parameters.role);
        let role = asked.or(inherited.transpose()?).unwrap_or_default();
        let status = match bucket.bindings.insert(binding.clone(), role) {
            Some(held) if held != role => return Err(Refusal::Conflict),
            Some(_) => StatusCode::OK,
            None => StatusCode::CREATED,
        };
        disk.save(&bucket)?;
        Ok((status, Json(describe_binding(broker, &bucket, &binding)?)))
    };
    broker.on_disk(work).await
}

async fn fetch_binding(
    State(broker): State<DemoBroker>,
    Path((id, binding)): Path<(String, String)>,
) -> Reply {
    let bucket = broker.on_disk(move |_, disk| existing(disk, &id)).await?;
    ok(describe_binding(&broker, &bucket, &binding)?)
}

async fn unbind(
    State(broker): State<DemoBroker>,
    Path((id, binding)): Path<(String, String)>,
) -> Reply {
    let work = move |_: &_, disk: &Disk| {
        let mut bucket = disk.load(&id)?.ok_or(Refusal::Gone)?;
        bucket.bindings.remove(&binding).ok_or(Refusal::Gone)?;
        disk.save(&bucket)?;
        ok(json!({}))
    };
    broker.on_disk(work).await
}

fn describe_binding(broker: &DemoBroker, bucket: &Bucket, id: &str) -> Result<Value, Refusal> {
    let role = bucket
        .bindings
        .get(id)
        .ok_or(Refusal::NotFound("binding"))?;
    Ok(json!({
        "credentials": {"uri": broker.uri(&bucket.id)?, "token": broker.token(&bucket.id, id)},
        "parameters": {"role": role},
    }))
}

fn existing(disk: &Disk, id: &str) -> Result<Bucket, Refusal> {
    disk.load(id)?.ok_or(Refusal::NotFound("bucket"))
}

fn accepted(job: &Job) -> Reply {
    Ok((StatusCode::ACCEPTED, Json(json!({"operation": job.name()}))))
}

fn ok(body: Value) -> Reply {
    Ok((StatusCode::OK, Json(body)))
}
