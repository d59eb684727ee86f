//! Many machines, on JetStream.
//!
//! A tenant's memory is split by scope into partitions. The truth about each is its part of a log
//! and its last snapshot; a worker's disk is only a cache. JetStream orders the log and settles who
//! holds what, so there is no consensus code here.

mod fabric;
mod gateway;
mod holder;
mod lease;
mod log;
mod merging;
mod queries;
mod router;
mod snapshots;
mod worker;

use deja_memory::Logged;
use deja_model::{Bytes, Input, Intent, MemoryId, Name, Period, stable_hash};
use serde::{Deserialize, Serialize};

pub(crate) use gateway::Gateway;
pub(crate) use worker::Worker;

use crate::Settings;
use crate::settings::tenant_or_default;

/// With more, ids would be too large for JSON's numbers.
const MAX_PARTITIONS: u64 = 64;
/// Inputs are numbered through the whole cluster, and each partition has this many numbers.
const INPUTS_PER_PARTITION: u64 = 100_000_000_000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ClusterSettings {
    partitions: u64,
    replicas: usize,
    lease: Period,
    snapshot_every: Period,
    max_log_bytes: Bytes,
}

impl Default for ClusterSettings {
    fn default() -> Self {
        Self {
            partitions: 0,
            replicas: 3,
            lease: Period::seconds(5),
            snapshot_every: Period::minutes(1),
            max_log_bytes: Bytes(1 << 30),
        }
    }
}

impl ClusterSettings {
    pub(crate) fn is_on(&self) -> bool {
        self.partitions > 0
    }

    pub(crate) fn check(&self, all: &Settings) -> Result<(), String> {
        let has_other_source = !all.mqtt.url.is_empty()
            || !all.kafka.brokers.is_empty()
            || all.syslog.is_on()
            || !all.files.follow.is_empty();
        match self.partitions {
            0 => Ok(()),
            1..=MAX_PARTITIONS if all.nats.url.is_empty() => {
                Err("cluster.partitions needs nats.url".to_owned())
            }
            1..=MAX_PARTITIONS if has_other_source => Err(
                "a cluster takes its input by HTTP and NATS, not from MQTT, Kafka, syslog or files"
                    .to_owned(),
            ),
            1..=MAX_PARTITIONS if self.lease < Period::seconds(3) => {
                Err("cluster.lease must be at least \"3s\"".to_owned())
            }
            1..=MAX_PARTITIONS if !(1..=5).contains(&self.replicas) => {
                Err("cluster.replicas must be between 1 and 5".to_owned())
            }
            1..=MAX_PARTITIONS => Ok(()),
            _ => Err(format!("cluster.partitions must be at most {MAX_PARTITIONS}")),
        }
    }
}

/// One part of one tenant's memory.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Partition {
    tenant: Name,
    index: u64,
}

impl std::fmt::Display for Partition {
    /// As it stands in subjects and keys.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.tenant, self.index)
    }
}

impl Partition {
    fn first_number(&self) -> u64 {
        self.index * INPUTS_PER_PARTITION
    }

    /// The settings of its runtime: its share of its tenant's.
    fn settings(&self, all: &Settings) -> Result<Settings, crate::SettingsError> {
        let (mut own, partitions) = (all.of_tenant(&self.tenant)?, all.cluster.partitions);
        let layout = Layout::of(&own);
        own.data_dir = own.data_dir()?.join("partitions").join(self.index.to_string());
        own.memory.max_items = (own.memory.max_items / partitions as usize).max(1);
        own.memory.max_bytes.0 /= partitions;
        own.schedules.retain(|_, schedule| layout.of_scope(&schedule.scope) == *self);
        own.memory.check().map_err(|problem| {
            crate::SettingsError(format!("for each of {partitions} partitions, {problem}"))
        })?;
        Ok(own)
    }
}

/// Which of a tenant's partitions a thing belongs to.
#[derive(Debug, Clone)]
struct Layout {
    tenant: Name,
    partitions: u64,
}

/// What an input without an id is called.
fn assigned_id(number: u64) -> Name {
    format!("log-{number}").into()
}

impl Layout {
    fn of(tenant: &Settings) -> Self {
        Self {
            tenant: tenant_or_default(&tenant.tenant).into(),
            partitions: tenant.cluster.partitions,
        }
    }

    fn nth(&self, index: u64) -> Partition {
        Partition { tenant: self.tenant.clone(), index: index % self.partitions }
    }

    fn all(&self) -> impl Iterator<Item = Partition> {
        (0..self.partitions).map(|index| self.nth(index))
    }

    fn of_scope(&self, scope: &str) -> Partition {
        self.nth(stable_hash([&*self.tenant, scope]))
    }

    /// The partition that gave out the id of a memory, an effect or an input.
    fn of_id(&self, id: &str) -> Option<Partition> {
        let spaced = id.parse::<MemoryId>().map(|id| id.0).or_else(|_| id.parse()).ok();
        let number = spaced
            .map(|id| id / Logged::IDS_PER_INPUT)
            .or_else(|| id.strip_prefix("log-")?.parse().ok())?;
        Some(self.nth(number / INPUTS_PER_PARTITION))
    }

    /// Feedback with no scope goes where what it names is, if its id shows that.
    fn of_input(&self, input: &Input) -> Partition {
        let named = match &input.intent {
            Intent::Feedback(feedback) if input.scope.is_empty() => {
                let references = feedback
                    .about
                    .iter()
                    .chain(&feedback.helped)
                    .chain(&feedback.misled)
                    .chain(&feedback.withdrawn);
                references
                    .filter(|named| named.id.parse::<u64>().is_err())
                    .find_map(|named| self.of_id(&named.id))
            }
            _ => None,
        };
        named.unwrap_or_else(|| self.of_scope(&input.scope))
    }
}
