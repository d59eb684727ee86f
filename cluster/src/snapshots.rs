//! A partition's snapshots in the object store. Each is a backup, as `deja backup` writes it.

use std::collections::BTreeMap;
use std::io::{BufReader, BufWriter};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::object_store::ObjectInfo;
use async_nats::jetstream::stream::LastRawMessageErrorKind;
use deja_bus::source::Error;
use deja_store::{Directory, Snapshot};
use futures_util::TryStreamExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::io::SyncIoBridge;

use crate::Partition;
use crate::lease::{Lease, SnapshotId};
use crate::nats::Nats;

const PIPE_BYTES: usize = 256 << 10;
/// How long the object store may say nothing.
const SILENCE: Duration = Duration::from_secs(4);
/// An upload that has added no piece for this long will not go on.
const ABANDONED: Duration = Duration::from_secs(50);

fn object_name(partition: &Partition, (fence, number): (u64, u64)) -> String {
    format!("{partition}-{fence:020}-{number:020}")
}

/// Puts a snapshot into the object store. It counts once a lease names it.
pub(crate) async fn upload(
    nats: &Nats,
    partition: &Partition,
    id: SnapshotId,
    snapshot: Snapshot,
) -> Result<(), Error> {
    let (writer, mut reader) = tokio::io::duplex(PIPE_BYTES);
    let writer = BufWriter::with_capacity(PIPE_BYTES, SyncIoBridge::new(writer));
    let written = tokio::task::spawn_blocking(move || snapshot.write_backup(writer));
    nats.snapshots.put(&*object_name(partition, id.serial), &mut reader).await?;
    Ok(written.await??)
}

/// Stores a snapshot, makes it the partition's if the lease still holds, and drops what it replaces.
pub(crate) async fn save(
    nats: &Nats,
    partition: &Partition,
    lease: &Lease,
    id: SnapshotId,
    snapshot: Snapshot,
) -> Result<(), Error> {
    upload(nats, partition, id, snapshot).await?;
    lease.write(|record| record.snapshot = Some(id)).await?;
    nats.trim(partition, id.progress.sequence).await?;
    let (own, latest) = (format!("{partition}-"), object_name(partition, id.serial));
    sweep(nats, |name| name.starts_with(&own) && *name < *latest).await
}

/// Drops the objects that are outdated, and the pieces of uploads that were cut short.
///
/// This works on the bucket's stream, since the client's `delete` leaves a marker there for ever.
async fn sweep(nats: &Nats, is_outdated: impl Fn(&str) -> bool) -> Result<(), Error> {
    let bucket = &nats.snapshot_bucket;
    let stream = nats.jetstream.get_stream(format!("OBJ_{bucket}")).await?;
    let subjects_of = async |kind: &str| -> Result<Vec<(String, usize)>, Error> {
        Ok(stream.info_with_subjects(format!("$O.{bucket}.{kind}.>")).await?.try_collect().await?)
    };
    let last_of = async |subject: &str| match stream.get_last_raw_message_by_subject(subject).await
    {
        // Another worker has swept it meanwhile.
        Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
        found => found.map(Some),
    };
    // The pieces are listed first, so that each finished upload among them has its description.
    let mut unclaimed: BTreeMap<_, _> = subjects_of("C").await?.into_iter().collect();
    for (subject, _) in subjects_of("M").await? {
        let Some(description) = last_of(&subject).await? else { continue };
        let object: ObjectInfo = serde_json::from_slice(&description.payload)?;
        let pieces = format!("$O.{bucket}.C.{}", object.nuid);
        unclaimed.remove(&pieces);
        if object.deleted || is_outdated(&object.name) {
            stream.purge().filter(pieces).await?;
            stream.purge().filter(subject).await?;
        }
    }
    let now = stream.cached_info().state.last_timestamp;
    for pieces in unclaimed.into_keys() {
        if last_of(&pieces).await?.is_some_and(|last| last.time + ABANDONED < now) {
            stream.purge().filter(pieces).await?;
        }
    }
    Ok(())
}

/// Makes the partition's store in `folder`, which must hold none.
pub(crate) async fn fetch(
    nats: &Nats,
    partition: &Partition,
    id: SnapshotId,
    folder: &Path,
) -> Result<(), Error> {
    let name = object_name(partition, id.serial);
    let mut object = nats.snapshots.get(&name).await?;
    let disk = Arc::new(Directory::lock(folder)?);
    let (mut writer, reader) = tokio::io::duplex(PIPE_BYTES);
    let reader = BufReader::with_capacity(PIPE_BYTES, SyncIoBridge::new(reader));
    let restored = tokio::task::spawn_blocking(move || deja_store::restore(disk, &name, reader));
    let copy = async move {
        let mut piece = vec![0; PIPE_BYTES];
        while let len @ 1.. = tokio::time::timeout(SILENCE, object.read(&mut piece)).await?? {
            writer.write_all(&piece[..len]).await?;
        }
        Ok::<_, Error>(())
    };
    let copied = copy.await;
    restored.await?.map_err(|error| match copied {
        Ok(()) => error.into(),
        Err(cause) => format!("{error} ({cause})").into(),
    })
}
