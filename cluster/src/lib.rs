//! Many machines, on JetStream.
//!
//! A tenant's memory is split by scope into partitions. The truth about each is its part of a log
//! and its last snapshot; a worker's disk is only a cache. JetStream orders the log and settles who
//! holds what, so there is no consensus code here.
//!
//! This crate is a part of `deja-runtime`. Only what that one exports is stable.

mod gateway;
mod holder;
mod lease;
mod log;
mod merging;
mod nats;
mod queries;
mod router;
mod routing;
mod snapshots;
mod worker;

use deja_memory::IDS_PER_INPUT;
use deja_model::{Input, Intent, MemoryId, Name, stable_hash};

pub use gateway::Gateway;
pub use worker::Worker;

use deja_service::Settings;
use deja_service::settings::tenant_or_default;

/// Inputs are numbered through the whole cluster, and each partition has this many numbers.
const INPUTS_PER_PARTITION: u64 = 100_000_000_000;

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
    fn settings(&self, all: &Settings) -> Result<Settings, deja_service::SettingsError> {
        let mut own = all.of_tenant(&self.tenant)?;
        let partitions = all.cluster.partitions;
        let layout = Layout::of(&own);
        own.data_dir = own.data_dir()?.join("partitions").join(self.index.to_string());
        own.memory.max_items = (own.memory.max_items / partitions as usize).max(1);
        own.memory.max_bytes.0 /= partitions;
        own.schedules.retain(|_, schedule| layout.of_scope(&schedule.scope) == *self);
        own.memory.check().map_err(|problem| {
            deja_service::SettingsError(format!("for each of {partitions} partitions, {problem}"))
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

    /// The partition that gave out the number of a memory or an effect.
    fn of_number(&self, number: u64) -> Partition {
        self.nth(number / IDS_PER_INPUT / INPUTS_PER_PARTITION)
    }

    /// The partition that gave out the id of a memory or an input.
    fn of_id(&self, id: &str) -> Option<Partition> {
        let assigned =
            || Some(self.nth(id.strip_prefix("log-")?.parse::<u64>().ok()? / INPUTS_PER_PARTITION));
        id.parse::<MemoryId>().ok().map(|id| self.of_number(id.0)).or_else(assigned)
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
                { references }.find_map(|named| self.of_id(&named.id))
            }
            _ => None,
        };
        named.unwrap_or_else(|| self.of_scope(&input.scope))
    }
}
