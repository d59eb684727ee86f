//! The `[cluster]` settings.

use deja_model::{Bytes, Period};
use serde::{Deserialize, Serialize};

use super::Settings;

/// With more, ids would be too large for JSON's numbers.
const MAX_PARTITIONS: u64 = 64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterSettings {
    pub partitions: u64,
    pub replicas: usize,
    pub lease: Period,
    pub snapshot_every: Period,
    pub max_log_bytes: Bytes,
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
    pub fn is_on(&self) -> bool {
        self.partitions > 0
    }

    pub fn check(&self, all: &Settings) -> Result<(), String> {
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
