//! A cluster's backup is that of one store, so it restores into any number of partitions or none.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use deja_bus::source::Error;
use deja_memory::Whole;
use deja_model::{Position, StreamId};
use deja_service::Settings;
use deja_store::{Directory, Disk, DiskBudget, Keys, Snapshot, Store, StoreError};
use tempfile::TempDir;
use tokio::task::spawn_blocking;

use crate::layout::Numbering;
use crate::lease::{self, LogPosition, Record, SnapshotId};
use crate::nats::{Nats, numbering_key};
use crate::{Layout, Partition, snapshots};

/// A holder may replace a snapshot while it is being fetched.
const FETCH_ATTEMPTS: usize = 3;
/// While this key is there, a restore is under way or was cut short.
const RESTORING: &str = "restoring";
/// What a restored partition starts from. Every snapshot of a holder's has a higher serial.
const FIRST_SNAPSHOT: SnapshotId =
    SnapshotId { serial: (0, 0), progress: LogPosition { sequence: 0, inputs: 0 } };

/// Beside the partitions, which a worker treats as a cache too.
fn scratch_folder(tenant: &Settings) -> Result<PathBuf, Error> {
    Ok(tenant.data_dir()?.join("copies"))
}

/// Removes what a killed worker left of a copy, which may hold what has since been forgotten.
pub(crate) fn clear_scratch(tenant: &Settings) {
    drop(scratch_folder(tenant).map(std::fs::remove_dir_all));
}

fn scratch(tenant: &Settings) -> Result<TempDir, Error> {
    let folder = scratch_folder(tenant)?;
    std::fs::create_dir_all(&folder)?;
    Ok(TempDir::new_in(folder)?)
}

fn disk_at(folder: &Path) -> Result<Arc<dyn Disk>, StoreError> {
    Ok(Arc::new(Directory::lock(folder)?))
}

/// It keeps its files open, so their folder may be removed.
fn snapshot_at(folder: &Path, keys: &Keys) -> Result<Snapshot, StoreError> {
    Store::open(disk_at(folder)?, keys, DiskBudget::UNLIMITED)?.snapshot()
}

fn input_stream(tenant: &Settings) -> StreamId {
    StreamId::new("nats", &tenant.nats.stream)
}

/// Joins the partitions' latest snapshots. They have all of the input stream up to `routed`.
pub(crate) async fn gather(
    nats: &Nats,
    layout: &Layout,
    tenant: &Settings,
    routed: Option<Position>,
) -> Result<Snapshot, Error> {
    let (scratch, mut folders) = (scratch(tenant)?, Vec::new());
    for partition in layout.all() {
        let folder = scratch.path().join(partition.index.to_string());
        fetch_latest(nats, &partition, &folder).await?;
        folders.push(folder);
    }
    let (keys, settings) = (tenant.keys()?, tenant.memory.clone());
    let position = routed.map(|routed| (input_stream(tenant), routed));
    let join = move || {
        let open = |folder: &PathBuf| Whole::open(disk_at(folder)?, &keys, deja_brain::belonging);
        let wholes = folders.iter().map(open).collect::<Result<_, _>>()?;
        let joined = scratch.path().join("joined");
        deja_memory::join(wholes, disk_at(&joined)?, &keys, &settings, position)?;
        snapshot_at(&joined, &keys)
    };
    Ok(spawn_blocking(join).await??)
}

async fn fetch_latest(nats: &Nats, partition: &Partition, folder: &Path) -> Result<(), Error> {
    let mut attempts = 1..FETCH_ATTEMPTS;
    loop {
        let (_, record) = lease::read(nats, &partition.to_string()).await?;
        let latest = record.snapshot.ok_or_else(|| format!("{partition} has no snapshot"))?;
        match snapshots::fetch(nats, partition, latest, folder).await {
            Err(_) if attempts.next().is_some() => {}
            fetched => return fetched,
        }
    }
}

/// Fails while a restore is under way, or was cut short.
pub(crate) async fn check_restored(nats: &Nats) -> Result<(), Error> {
    match nats.leases.get(RESTORING).await?.filter(|tenant| !tenant.is_empty()) {
        Some(_) => {
            Err("a restore into this cluster has not finished; let it, or run it again".into())
        }
        None => Ok(()),
    }
}

/// Shares out the store in a tenant's data directory over a cluster that no worker has joined yet.
pub async fn restore(all: &Settings, tenant: &Settings) -> Result<(), Error> {
    let (nats, mut layout) = (Nats::open(all).await?, Layout::of(tenant));
    check_unused(&nats, &layout).await?;
    let (scratch, keys) = (scratch(tenant)?, tenant.keys()?);
    let folder_of = |partition: &Partition| scratch.path().join(partition.index.to_string());
    let routed = tokio::task::block_in_place(|| {
        let whole = Whole::open(disk_at(&tenant.data_dir()?)?, &keys, deja_brain::belonging)?;
        layout.numbering = Numbering::from(whole.first_free_input()?, layout.partitions)
            .ok_or("this backup's ids leave too few for that many partitions; choose fewer")?;
        let disk =
            |partition| Ok((disk_at(&folder_of(&partition))?, layout.first_input(&partition)));
        let disks = layout.all().map(disk).collect::<Result<Vec<_>, StoreError>>()?;
        let shares = whole.split(disks, &keys, &|scope| layout.of_scope(scope).index as usize)?;
        for (partition, share) in layout.all().zip(shares) {
            if !share.fits(&partition.settings(all)?.memory) {
                return Err(format!(
                    "the {} memories of partition {} do not fit its share of the budget, and a scope \
                     is never split; raise memory.max_items or memory.max_bytes, or choose fewer partitions",
                    share.memories, partition.index
                )
                .into());
            }
        }
        Ok::<_, Error>(whole.position(input_stream(tenant))?)
    })?;

    if nats.partition_count(layout.partitions).await? != layout.partitions {
        return Err("this cluster was started with another cluster.partitions".into());
    }
    nats.leases.put(RESTORING, layout.tenant.to_string().into()).await?;
    let put = async |key: String, json: Vec<u8>| nats.leases.put(key, json.into()).await;
    for partition in layout.all() {
        let snapshot = snapshot_at(&folder_of(&partition), &keys)?;
        snapshots::upload(&nats, &partition, FIRST_SNAPSHOT, snapshot).await?;
        let mut record = Record::unclaimed();
        record.snapshot = Some(FIRST_SNAPSHOT);
        put(partition.to_string(), serde_json::to_vec(&record)?).await?;
    }
    let mut router = Record::unclaimed();
    router.routed = routed;
    put(lease::router_key(&layout.tenant), serde_json::to_vec(&router)?).await?;
    put(numbering_key(&layout.tenant), serde_json::to_vec(&layout.numbering)?).await?;
    put(RESTORING.to_owned(), Vec::new()).await?;
    Ok(())
}

async fn check_unused(nats: &Nats, layout: &Layout) -> Result<(), Error> {
    let unfinished = nats.leases.get(RESTORING).await?.unwrap_or_default();
    let (revision, _) = lease::read(nats, &layout.nth(0).to_string()).await?;
    if revision > 0 && unfinished != layout.tenant.as_bytes() {
        return Err("this cluster holds a memory already; restore into another nats.stream and \
                    nats.prefix, or stop its workers and delete its log, leases and snapshots"
            .into());
    }
    Ok(())
}
