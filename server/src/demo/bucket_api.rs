//! The side that applications call, with a binding's token: values and snapshots.

use axum::{
    Json, Router,
    body::Body,
    extract::{FromRequestParts, Path},
    http::{HeaderMap, StatusCode, request::Parts},
    routing::get,
};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    broker::{DemoBroker, presented, read_body, same_secret},
    bucket::{Bucket, Snapshot},
    catalog::Role,
    disk::Disk,
    refusal::Refusal,
};

const LARGEST_VALUE_KIB: usize = 256;
const LARGEST_NOTE_KIB: usize = 4;
const MOST_KEYS: usize = 1000;
const MOST_SNAPSHOTS: usize = 100;
const NO_ENTRY: Refusal = Refusal::Unauthorized(
    "send the token of a binding to this bucket, as Authorization: Bearer TOKEN",
);

pub fn routes() -> Router<DemoBroker> {
    Router::new()
        .route("/buckets/{bucket}", get(describe))
        .route(
            "/buckets/{bucket}/{key}",
            get(read).put(write).delete(erase),
        )
        .route(
            "/buckets/{bucket}/snapshots",
            get(list_snapshots).post(take_snapshot),
        )
        .route("/buckets/{bucket}/snapshots/{snapshot}/{key}", get(read))
}

/// What a request's path names.
#[derive(Deserialize)]
struct Target {
    bucket: String,
    snapshot: Option<String>,
    #[serde(default)]
    key: String,
}

/// A request whose token is still to be checked. That happens under the lock that its work runs
/// under, so nothing gets through after an unbind.
struct Visit {
    broker: DemoBroker,
    target: Target,
    token: String,
    is_read: bool,
}

impl FromRequestParts<DemoBroker> for Visit {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, broker: &DemoBroker) -> Result<Self, Refusal> {
        let token = presented(&parts.headers, "Bearer").ok_or(NO_ENTRY)?;
        let path = Path::from_request_parts(parts, broker).await;
        let Path(target) = path.map_err(|error| Refusal::Invalid(error.body_text()))?;
        Ok(Self {
            broker: broker.clone(),
            target,
            token,
            is_read: parts.method.is_safe(),
        })
    }
}

impl Visit {
    async fn enter<T: Send + 'static>(
        self,
        work: impl FnOnce(&Disk, Bucket, Target) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let checked = move |broker: &DemoBroker, disk: &Disk| {
            let bucket = disk.load(&self.target.bucket)?.ok_or(NO_ENTRY)?;
            let holds = |binding| same_secret(&self.token, &broker.token(&bucket.id, binding));
            match bucket.bindings.iter().find(|(binding, _)| holds(binding)) {
                None => Err(NO_ENTRY),
                Some((_, Role::Reader)) if !self.is_read => Err(Refusal::ReadOnly),
                Some(_) => work(disk, bucket, self.target),
            }
        };
        self.broker.on_disk(checked).await
    }
}

async fn describe(visit: Visit) -> Result<Json<Value>, Refusal> {
    let work = |disk: &Disk, bucket: Bucket, _| {
        Ok(Json(json!({
            "plan": bucket.shape.plan.name(),
            "size": bucket.size(),
            "region": bucket.shape.settings.region,
            "keys": disk.keys(&bucket)?.into_keys().collect::<Vec<_>>(),
        })))
    };
    visit.enter(work).await
}

/// Bytes go out as `application/octet-stream`, so a browser never takes a value for a page.
async fn read(visit: Visit) -> Result<Vec<u8>, Refusal> {
    visit
        .enter(|disk, bucket, at| disk.read(&bucket, at.snapshot.as_deref(), &at.key))
        .await
}

async fn write(visit: Visit, body: Body) -> Result<StatusCode, Refusal> {
    let value = read_body(body, LARGEST_VALUE_KIB).await?;
    let work = move |disk: &Disk, bucket: Bucket, target: Target| {
        let mut keys = disk.keys(&bucket)?;
        keys.insert(target.key.clone(), value.len() as u64);
        if keys.len() > MOST_KEYS {
            return Err(Refusal::Full(format!(
                "a bucket holds {MOST_KEYS} keys; delete some"
            )));
        }
        let size = bucket.size();
        if keys.values().sum::<u64>() > size << 20 {
            let cure = "delete keys, or raise the instance's size";
            return Err(Refusal::Full(format!(
                "the bucket holds {size} MiB; {cure}"
            )));
        }
        disk.write(&bucket, &target.key, &value)?;
        Ok(StatusCode::NO_CONTENT)
    };
    visit.enter(work).await
}

async fn erase(visit: Visit) -> Result<StatusCode, Refusal> {
    visit
        .enter(|disk, bucket, target| disk.erase(&bucket, &target.key))
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn list_snapshots(visit: Visit) -> Result<Json<Value>, Refusal> {
    visit
        .enter(|_, bucket, _| Ok(Json(json!({"items": bucket.snapshots}))))
        .await
}

async fn take_snapshot(
    visit: Visit,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<Snapshot>), Refusal> {
    let note = read_body(body, LARGEST_NOTE_KIB).await?;
    let note = serde_json::from_slice(&note).unwrap_or(json!(String::from_utf8_lossy(&note)));
    let key = headers.get("idempotency-key");
    let key = key.map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned());
    let work = move |disk: &Disk, mut bucket: Bucket, _| {
        let is_repeat = |taken: &&Snapshot| key.is_some() && taken.idempotency_key == key;
        if let Some(taken) = bucket.snapshots.iter().find(is_repeat) {
            return Ok((StatusCode::OK, Json(taken.clone())));
        }
        if bucket.snapshots.len() >= MOST_SNAPSHOTS {
            return Err(Refusal::Full(format!(
                "a bucket keeps {MOST_SNAPSHOTS} snapshots"
            )));
        }
        let id = (bucket.snapshots.len() + 1).to_string();
        let snapshot = Snapshot {
            keys: disk.freeze(&bucket, &id)?,
            id,
            plan: bucket.shape.plan.name().into(),
            note,
            created_at: Timestamp::now(),
            idempotency_key: key,
        };
        bucket.snapshots.push(snapshot.clone());
        disk.save(&bucket)?;
        Ok((StatusCode::CREATED, Json(snapshot)))
    };
    visit.enter(work).await
}
