//! The first release cannot read this one's log, so the two never work together.

use std::time::Duration;

use deja_bus::source::Error;
use futures_util::StreamExt;

use crate::log::Unreadable;
use crate::nats::Nats;
use crate::{Layout, lease};

/// What a hello starts with. Those of the first release have only the worker's id.
pub(crate) const HELLO: &str = "2 ";
/// Every running worker says hello within this long.
const LISTENING: Duration = Duration::from_secs(3);

/// Fails, naming the step to take, while joining would break the first release's cluster or lose
/// one of its changes. It changes nothing, so that cluster carries on.
pub(crate) async fn check(nats: &Nats) -> Result<(), Error> {
    let mut inherited = Vec::new();
    for partition in Vec::from_iter(nats.layouts().flat_map(Layout::all)) {
        let (_, record) = lease::read(nats, &partition.to_string()).await?;
        if record.is_of_first_release() {
            inherited.push((partition, record.snapshot.map_or(0, |it| it.progress.sequence)));
        }
    }
    if inherited.is_empty() {
        return Ok(());
    }
    let hellos = nats.client.subscribe(nats.channel("hello")).await?;
    let mut old =
        hellos.filter(|hello| std::future::ready(!hello.payload.starts_with(HELLO.as_bytes())));
    if tokio::time::timeout(LISTENING, old.next()).await.is_ok() {
        return Err("workers of the first release are running; stop all of them with SIGTERM, \
                    and this one takes over"
            .into());
    }
    for (partition, mut sequence) in inherited {
        while let Some(logged) = nats.next_entry(&partition, sequence).await? {
            sequence = logged.sequence;
            if let Err(reason @ Unreadable::Older) = logged.entry {
                return Err(format!(
                    "entry {sequence} of partition {partition} {reason}; run one worker of that \
                     release until it serves every partition, and stop it with SIGTERM"
                )
                .into());
            }
        }
    }
    Ok(())
}
