//! A partition's snapshots in the object store. Each is a backup, as `deja backup` writes it.

use std::io::{BufReader, BufWriter};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use deja_bus::source::Error;
use deja_store::{Directory, Snapshot};
use futures_util::StreamExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::io::SyncIoBridge;

use crate::Partition;
use crate::lease::{Lease, SnapshotId};
use crate::nats::Nats;

const PIPE_BYTES: usize = 256 << 10;
/// How long the object store may say nothing.
const SILENCE: Duration = Duration::from_secs(4);

fn object_name(partition: &Partition, (fence, number): (u64, u64)) -> String {
    format!("{partition}-{fence:020}-{number:020}")
}

/// Stores a snapshot, makes it the partition's if the lease still holds, and drops what it replaces.
pub(crate) async fn save(
    nats: &Nats,
    partition: &Partition,
    lease: &Lease,
    id: SnapshotId,
    snapshot: Snapshot,
) -> Result<(), Error> {
    let name = object_name(partition, id.serial);
    let (writer, mut reader) = tokio::io::duplex(PIPE_BYTES);
    let writer = BufWriter::with_capacity(PIPE_BYTES, SyncIoBridge::new(writer));
    let written = tokio::task::spawn_blocking(move || snapshot.write_backup(writer));
    nats.snapshots.put(&*name, &mut reader).await?;
    written.await??;
    lease.write(|record| record.snapshot = Some(id)).await?;

    nats.trim(partition, id.progress.sequence).await?;
    let mut objects = nats.snapshots.list().await?;
    while let Some(object) = tokio::time::timeout(SILENCE, objects.next()).await? {
        let other = object?.name;
        if other.starts_with(&format!("{partition}-")) && other < name {
            nats.snapshots.delete(other).await?;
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
