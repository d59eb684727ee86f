//! Kafka, in builds with the `kafka` feature.

#[cfg(feature = "kafka")]
mod consumer;

use std::collections::BTreeMap;
use std::path::PathBuf;

use deja_model::Name;
use serde::{Deserialize, Serialize};

#[cfg(feature = "kafka")]
pub use consumer::run;

/// The `[kafka]` settings.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct KafkaSettings {
    /// `host:port` of some brokers, separated by commas; empty for none.
    pub brokers: String,
    /// The topics that are read, with all of their partitions.
    pub topics: Vec<String>,
    /// The group that offsets are committed to, so that lag can be watched.
    pub group: String,
    /// The topic for decisions; empty for none.
    pub out_topic: String,
    /// The topic for refused messages; empty for none.
    pub dead_topic: String,
    /// Whether `deja.` types are honoured.
    pub trust: bool,
    /// The tenant that its input belongs to.
    pub tenant: Name,
    /// A file with `sasl.password`.
    pub password_file: PathBuf,
    /// Further settings of librdkafka, such as `security.protocol`.
    pub options: BTreeMap<String, String>,
}

impl Default for KafkaSettings {
    fn default() -> Self {
        Self {
            brokers: String::new(),
            topics: vec!["deja.in".into()],
            group: "deja".into(),
            out_topic: String::new(),
            dead_topic: "deja.dead".into(),
            trust: false,
            tenant: Name::default(),
            password_file: PathBuf::new(),
            options: BTreeMap::new(),
        }
    }
}

impl KafkaSettings {
    /// Says which setting is unusable, if one is.
    pub fn check(&self) -> Result<(), String> {
        if self.brokers.is_empty() {
            Ok(())
        } else if cfg!(not(feature = "kafka")) {
            Err("kafka.brokers is set, but this deja was built without Kafka; build it with --features kafka".to_owned())
        } else if self.topics.is_empty() || self.group.is_empty() {
            Err("kafka.topics and kafka.group must not be empty".to_owned())
        } else if self.topics.contains(&self.out_topic) || self.topics.contains(&self.dead_topic) {
            Err("kafka.topics: deja's own output must not be its input".to_owned())
        } else {
            Ok(())
        }
    }
}
