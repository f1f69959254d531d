//! What dumps, verifications and loads share: their turn at a server, the pipe between two ends, and the logins and
//! scratch databases that exist only meanwhile.

use std::io::{self, ErrorKind};

use sutler_api::{ServiceInstance, Snapshot};
use tokio::io::{AsyncWriteExt, BufReader};
use uuid::Uuid;

use super::{
    files::{Draft, Files, Reader},
    sealed::{self, DataKey, Label},
};
use crate::{
    core::{
        admission::Writer,
        controller::{Pass, Slot},
        objects::{Persist, Stored},
    },
    drivers::{Databases, Login, Origin, TransferError},
    osb::{SensitiveValues, Target},
    services::{
        operation::record::{self, Action, Operation, Uncertainty},
        orphan::record::OrphanRecord,
    },
    support::{error::Result, ids::new_uuid},
};

const PIPE_BYTES: usize = 256 << 10;

pub const QUEUED: &str = "it waits for its turn among the dumps and loads at its server";

pub enum Source<'a> {
    Database(&'a Databases, &'a Login),
    File(&'a dyn Files, &'a Stored<Snapshot>),
}

pub enum Sink<'a> {
    Database(&'a Databases, &'a Login, &'a Origin),
    File(&'a mut dyn Draft, &'a DataKey, &'a Label),
}

/// Succeeds only if both ends have, and the source was read to its end.
pub async fn copy(source: Source<'_>, sink: Sink<'_>) -> Result<(), TransferError> {
    // They outlive both ends, so that the sink cannot take a source that failed for one that has ended.
    let (mut output, input) = tokio::io::duplex(PIPE_BYTES);
    let mut input = BufReader::with_capacity(PIPE_BYTES, input);
    let writing = async {
        match source {
            Source::Database(databases, login) => databases.dump(login, &mut output).await?,
            Source::File(files, snapshot) => {
                let (_, dump) = open(files, snapshot).await?;
                let mut dump = BufReader::with_capacity(PIPE_BYTES, dump);
                (tokio::io::copy_buf(&mut dump, &mut output).await).map_err(unreadable)?;
            }
        }
        Ok::<_, TransferError>(output.shutdown().await?)
    };
    let reading = async {
        match sink {
            Sink::Database(databases, login, origin) => {
                databases.load(login, origin, &mut input).await?;
            }
            Sink::File(draft, key, label) => {
                (sealed::write(&mut input, key, label, draft).await).map_err(unwritable)?;
            }
        }
        Ok(tokio::io::copy_buf(&mut input, &mut tokio::io::sink()).await?)
    };
    tokio::try_join!(writing, reading).map(drop)
}

pub async fn open(
    files: &dyn Files,
    snapshot: &Stored<Snapshot>,
) -> Result<(Label, Reader), TransferError> {
    let file = files.read(&snapshot.file_name()).await;
    let opened = sealed::open(file.map_err(unreadable)?, &snapshot.record.key).await;
    opened.map_err(unreadable)
}

pub fn unreadable(error: io::Error) -> TransferError {
    match error.kind() {
        ErrorKind::NotFound => TransferError::Damaged("the Snapshot's file is missing".to_owned()),
        ErrorKind::InvalidData => {
            TransferError::Damaged(format!("the Snapshot's file is damaged: {error}"))
        }
        _ => TransferError::Passing(format!("cannot read the Snapshot's file: {error}")),
    }
}

pub fn unwritable(error: io::Error) -> TransferError {
    TransferError::Passing(format!("cannot write the Snapshot's file: {error}"))
}

/// A turn among the dumps and loads at a Broker's server. Its calls have slots of their own, so orders go on.
pub fn take_turn(pass: &Pass, broker: &str, max_dumps: u32) -> Option<Slot> {
    // No Broker's name has a space.
    pass.take_slot(&format!("{broker} dumps"), max_dumps)
}

pub async fn databases(pass: &Pass, broker: &str) -> Result<Result<Databases, TransferError>> {
    Ok(pass.client_without_slot(broker).await?.databases())
}

/// Whether an instance's data can be read.
pub enum Readiness {
    Ready(Target),
    NotYet,
    Never,
}

impl Readiness {
    pub fn of(instance: Option<&Stored<ServiceInstance>>) -> Self {
        let Some(instance) = instance else {
            return Self::Never;
        };
        match instance.record.live() {
            // One that is being deleted stays as it is until its readers have finished.
            Some(live) if live.is_ready() => Self::Ready(live.target.clone()),
            None if !instance.object.metadata.is_deleting() => Self::NotYet,
            _ => Self::Never,
        }
    }
}

/// A login of `instance` that was never made before.
pub fn new_login(instance: &Target) -> Target {
    Target {
        binding_id: Some(new_uuid().to_string()),
        ..instance.clone()
    }
}

/// Its id has the form of the engine's own, which no driver takes for the name of something to adopt.
pub fn new_scratch(place: &Target) -> Target {
    let id = Uuid::new_v5(&new_uuid(), b"scratch");
    place.clone().with_id(id.to_string())
}

/// Runs `work` behind the gate. `None` if the server is stopping, or the pass's object no longer `wants` it.
/// It uses up wake-ups, so another pass must follow.
pub async fn while_wanted<K: Persist, T>(
    pass: &Pass,
    wants: impl Fn(&Stored<K>) -> bool,
    work: impl Future<Output = Result<T, TransferError>>,
) -> Result<Option<Result<T, TransferError>>> {
    let called_off = async {
        loop {
            pass.woken().await;
            // A store that cannot be read is no reason to throw the work away.
            if let Ok(view) = pass.registry().view().await
                && let Ok(stored) = view.get::<K>(pass.key()).await
                && !stored.is_some_and(|it| wants(&it))
            {
                return;
            }
        }
    };
    pass.stop_charging();
    let deadline = pass.settings().operation_deadline;
    tokio::select! {
        ended = pass.gate().guard(work) => ended.map(Some),
        () = tokio::time::sleep(deadline) => {
            let words = format!("it was still running after {deadline:?}, the --operation-deadline");
            Ok(Some(Err(TransferError::Lasting(words))))
        }
        () = called_off => Ok(None),
        () = pass.leader().shutdown.cancelled() => Ok(None),
    }
}

/// Gives those that could not be removed.
pub async fn remove_temporaries(pass: &Pass, temporaries: &[Target]) -> Result<Vec<Target>> {
    let mut left = Vec::new();
    for target in temporaries {
        let is_removed = match databases(pass, &target.broker).await? {
            Ok(databases) => pass.gate().guard(databases.remove(target)).await?.is_ok(),
            Err(_) => false,
        };
        left.extend((!is_removed).then(|| target.clone()));
    }
    Ok(left)
}

/// Orphans remove them however long it takes, and once more in case that the call which made one lands late.
pub async fn leave_to_orphans<K: Persist>(
    writer: &Writer,
    from: &Stored<K>,
    temporaries: &[Target],
) -> Result<()> {
    for target in temporaries {
        let origin = record::Origin {
            generation: from.object.metadata().generation,
            author: from.authors.spec.clone(),
        };
        let (none, now) = (SensitiveValues::default(), writer.now());
        let mut deletion = Operation::new(Action::Delete, target.clone(), none, origin, now);
        deletion.doubt = Uncertainty::MayStillArrive;
        let owed = OrphanRecord::Owed(Box::new(deletion));
        writer.leave_orphan(&from.object, owed).await?;
    }
    Ok(())
}
