//! What the workers share on NATS, and how they answer each other.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use async_nats::jetstream::stream::{self, DiscardPolicy, Stream};
use async_nats::jetstream::{self, kv, object_store};
use async_nats::{Client, ConnectOptions, HeaderMap, Subscriber};
use deja_bus::source::{self, Error};
use deja_model::Name;
use deja_store::Sealer;
use futures_util::StreamExt;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Layout, Partition};
use deja_service::Settings;

/// Short, so that a request that went to a dead server is soon made again.
const REQUEST_TIMEOUT: Duration = Duration::from_millis(1500);
/// Room in a message for its headers, and for what surrounds its inputs.
const ENVELOPE_BYTES: usize = 1024;
/// The header that numbers the pieces of an answer, as `2/5`.
const PIECE: &str = "Deja-Piece";

pub(crate) struct Nats {
    pub(crate) client: Client,
    pub(crate) jetstream: jetstream::Context,
    pub(crate) prefix: String,
    pub(crate) log: Stream,
    pub(crate) leases: kv::Store,
    pub(crate) snapshots: object_store::ObjectStore,
    pub(crate) snapshot_bucket: String,
    tenants: BTreeMap<Name, Tenant>,
    /// The partitions whose input is refused for now.
    pub(crate) refusing: Mutex<BTreeSet<Partition>>,
}

struct Tenant {
    layout: Layout,
    sealer: Sealer,
}

/// The key under which a restored tenant's numbering is kept.
pub(crate) fn numbering_key(tenant: &str) -> String {
    format!("{tenant}.numbering")
}

impl Nats {
    /// Connects, and creates whatever is missing.
    pub(crate) async fn open(settings: &Settings) -> Result<Self, Error> {
        let options = ConnectOptions::new()
            .ping_interval(Duration::from_secs(2))
            .connection_timeout(REQUEST_TIMEOUT);
        let client = source::nats::connect(&settings.nats, options).await?;
        let mut jetstream = jetstream::new(client.clone());
        let name = &settings.nats.stream;
        let prefix = settings.nats.prefix.clone();
        let num_replicas = settings.cluster.replicas;
        for tenant in settings.tenant_names() {
            jetstream
                .get_or_create_stream(stream::Config {
                    num_replicas,
                    ..source::nats::input_stream(&settings.of_tenant(tenant)?.nats)
                })
                .await
                .map_err(|error| {
                    format!("cannot make a stream with cluster.replicas={num_replicas}: {error}")
                })?;
        }
        // The client's own way to create a bucket fails on NATS 2.9. This one is also read from the
        // stream's leader, and not from a replica that may lag.
        let bucket = format!("{name}_LEASES");
        let keys = stream::Config {
            name: format!("KV_{bucket}"),
            subjects: vec![format!("$KV.{bucket}.>")],
            max_messages_per_subject: 1,
            allow_rollup: true,
            deny_delete: true,
            discard: DiscardPolicy::New,
            num_replicas,
            ..stream::Config::default()
        };
        jetstream.get_or_create_stream(keys).await?;
        let leases = jetstream.get_key_value(bucket).await?;
        let snapshot_bucket = format!("{name}_SNAPSHOTS");
        let snapshots = match jetstream.get_object_store(&snapshot_bucket).await {
            Ok(snapshots) => snapshots,
            Err(_) => {
                jetstream
                    .create_object_store(object_store::Config {
                        bucket: snapshot_bucket.clone(),
                        num_replicas,
                        ..object_store::Config::default()
                    })
                    .await?
            }
        };
        // A full log refuses input, since dropping its oldest entries would lose them.
        let log = stream::Config {
            name: format!("{name}_LOG"),
            subjects: vec![format!("{prefix}.log.>")],
            max_bytes: settings.cluster.max_log_bytes.0.cast_signed(),
            discard: DiscardPolicy::New,
            num_replicas,
            ..stream::Config::default()
        };
        jetstream.set_timeout(REQUEST_TIMEOUT);
        let log = jetstream.get_or_create_stream(log).await?;
        let mut tenants = BTreeMap::new();
        for name in settings.tenant_names() {
            let own = settings.of_tenant(name)?;
            let mut layout = Layout::of(&own);
            if let Some(numbering) = leases.get(numbering_key(name)).await? {
                layout.numbering = serde_json::from_slice(&numbering)?;
            }
            tenants.insert(name.into(), Tenant { layout, sealer: Sealer::new(&own.keys()?) });
        }
        let refusing = Mutex::default();
        Ok(Self {
            client,
            jetstream,
            prefix,
            log,
            leases,
            snapshots,
            snapshot_bucket,
            tenants,
            refusing,
        })
    }

    /// That of a tenant of the settings that it was opened with.
    pub(crate) fn layout(&self, tenant: &str) -> &Layout {
        &self.tenants[tenant].layout
    }

    pub(crate) fn sealer(&self, tenant: &str) -> &Sealer {
        &self.tenants[tenant].sealer
    }

    pub(crate) fn layouts(&self) -> impl Iterator<Item = &Layout> {
        self.tenants.values().map(|tenant| &tenant.layout)
    }

    /// The number of partitions that the cluster was started with; `own` if it is new.
    pub(crate) async fn partition_count(&self, own: u64) -> Result<u64, Error> {
        const KEY: &str = "partitions";
        drop(self.leases.update(KEY, own.to_string().into(), 0).await);
        Ok(str::from_utf8(&self.leases.get(KEY).await?.ok_or("the leases cannot be read yet")?)?
            .parse()?)
    }

    /// A subject on which the workers talk, without JetStream.
    pub(crate) fn channel(&self, name: impl std::fmt::Display) -> String {
        format!("{}.cluster.{name}", self.prefix)
    }

    pub(crate) fn max_payload(&self) -> usize {
        self.client
            .server_info()
            .max_payload
            .min(1 << 20)
            .saturating_sub(ENVELOPE_BYTES)
            .max(ENVELOPE_BYTES)
    }

    /// An address for one answer, and where it will come.
    pub(crate) async fn inbox(&self) -> Result<(String, Inbox), Error> {
        let address = self.client.new_inbox();
        Ok((address.clone(), Inbox(self.client.subscribe(address).await?)))
    }

    /// Sends an answer, in as many pieces as the server's limit demands.
    pub(crate) async fn answer(&self, address: &str, answer: &impl Serialize) -> Result<(), Error> {
        let bytes = serde_json::to_vec(answer)?;
        let pieces = bytes.chunks(self.max_payload());
        let count = pieces.len();
        for (number, piece) in (1..).zip(pieces) {
            let mut headers = HeaderMap::new();
            headers.insert(PIECE, format!("{number}/{count}"));
            self.client
                .publish_with_headers(address.to_owned(), headers, piece.to_vec().into())
                .await?;
        }
        Ok(())
    }
}

pub(crate) struct Inbox(Subscriber);

impl Inbox {
    /// The answer, or nothing if nobody listens or it takes longer than `patience`.
    pub(crate) async fn receive<T: DeserializeOwned>(mut self, patience: Duration) -> Option<T> {
        let gather = async {
            let mut bytes = Vec::new();
            loop {
                let message = self.0.next().await?;
                let (number, count) =
                    message.headers.as_ref()?.get(PIECE)?.as_str().split_once('/')?;
                // A new holder starts again where the last one broke off.
                bytes.truncate(if number == "1" { 0 } else { bytes.len() });
                bytes.extend_from_slice(&message.payload);
                if number == count {
                    return serde_json::from_slice(&bytes).ok();
                }
            }
        };
        tokio::time::timeout(patience, gather).await.ok().flatten()
    }
}
