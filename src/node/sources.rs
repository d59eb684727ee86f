//! Starts the sources that the settings name. Adding one is a line in `Sources::plan`.

use deja_bus::masking::Masker;
use deja_bus::source::{Port, follow, mqtt, nats, syslog};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Node;
use crate::{Settings, SettingsError};
use deja_service::SourceInlet;
use deja_service::settings::tenant_or_default;

/// Sources that readiness waits for already, and that have not started yet.
pub(crate) struct Sources(Vec<BoxFuture<'static, ()>>);

impl Sources {
    pub(crate) fn plan(
        node: &Node,
        settings: &Settings,
        stop: &CancellationToken,
    ) -> Result<Self, SettingsError> {
        settings.check_sources_tenants()?;
        let masker = Masker::new(&settings.masking.kinds);
        let port =
            |is_wanted: bool, via: &'static str, tenant: &str| -> Option<Port<SourceInlet>> {
                let tenant = node.tenants.get(tenant_or_default(tenant)).filter(|_| is_wanted)?;
                let link = tenant.service()?.health().link(via);
                Some(Port {
                    inlet: tenant.inlet()?,
                    link,
                    formats: settings.formats(),
                    masker: masker.clone(),
                    stop: stop.clone(),
                })
            };
        let Settings { files, syslog, mqtt, .. } = settings.clone();
        let mut sources = Vec::new();
        for tenant in settings.tenant_names() {
            let own = settings.of_tenant(tenant)?.nats;
            sources.extend(
                port(!own.url.is_empty(), "nats", tenant).map(|port| nats::run(own, port).boxed()),
            );
        }
        sources.extend(
            port(!files.follow.is_empty(), "file", &files.tenant)
                .map(|port| follow::run(files, port).boxed()),
        );
        sources.extend(
            port(syslog.is_on(), "syslog", &syslog.tenant)
                .map(|port| syslog::run(syslog, port).boxed()),
        );
        sources.extend(
            port(!mqtt.url.is_empty(), "mqtt", &mqtt.tenant)
                .map(|port| mqtt::run(mqtt, port).boxed()),
        );
        #[cfg(feature = "kafka")]
        {
            let kafka = settings.kafka.clone();
            sources.extend(
                port(!kafka.brokers.is_empty(), "kafka", &kafka.tenant)
                    .map(|port| deja_bus::source::kafka::run(kafka, port).boxed()),
            );
        }
        Ok(Self(sources))
    }

    pub(crate) fn start(self, tasks: &TaskTracker) {
        self.0.into_iter().for_each(|source| drop(tasks.spawn(source)));
    }
}
