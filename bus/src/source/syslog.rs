//! Syslog over TCP and UDP. Neither has acknowledgements: TCP is held back while deja is busy, and
//! UDP is dropped by the system once its buffer is full.

use std::net::SocketAddr;
use std::time::Duration;

use deja_model::{Input, Name, Outcome};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::time::{Instant, timeout_at};

use super::{Error, Port};
use crate::format::syslog::{Joiner, MAX_BYTES, Splitter};
use crate::{Closed, Delivery, Inlet};

/// Further connections wait until one of these ends.
const MAX_CONNECTIONS: usize = 512;
/// A connection that says nothing for this long is closed, and its sender connects again.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3600);
const BATCH_DATAGRAMS: usize = 256;
/// How long an event is held in case a stack trace goes on from it.
const TRACE_WAIT: Duration = Duration::from_millis(100);

/// The `[syslog]` settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SyslogSettings {
    /// The address to listen on for TCP; empty for none.
    pub tcp: String,
    /// The address to listen on for UDP; empty for none.
    pub udp: String,
    /// The tenant that its input belongs to.
    pub tenant: Name,
}

impl SyslogSettings {
    /// Whether there is anything to listen on.
    pub fn is_on(&self) -> bool {
        !self.tcp.is_empty() || !self.udp.is_empty()
    }

    /// Says which setting is unusable, if one is.
    pub fn check(&self) -> Result<(), String> {
        match [("tcp", &self.tcp), ("udp", &self.udp)]
            .into_iter()
            .find(|(_, address)| !address.is_empty() && address.parse::<SocketAddr>().is_err())
        {
            Some((key, address)) => Err(format!(
                "syslog.{key}: {address:?} is not an address such as \"127.0.0.1:5514\""
            )),
            None => Ok(()),
        }
    }
}

/// Listens until told to stop.
pub async fn run(settings: SyslogSettings, port: Port<impl Inlet>) {
    port.keep_connected(|| session(&settings, &port)).await;
}

async fn session(settings: &SyslogSettings, port: &Port<impl Inlet>) -> Result<(), Error> {
    let refused = |address: &str, error| format!("cannot listen on {address}: {error}");
    let tcp = match &*settings.tcp {
        "" => None,
        address => Some(TcpListener::bind(address).await.map_err(|error| refused(address, error))?),
    };
    let udp = match &*settings.udp {
        "" => None,
        address => Some(UdpSocket::bind(address).await.map_err(|error| refused(address, error))?),
    };
    port.link.set(None);
    tracing::info!(tcp = settings.tcp, udp = settings.udp, "listening for syslog");
    let serving = async { tokio::try_join!(serve_tcp(tcp, port), serve_udp(udp, port)).map(drop) };
    port.stop.run_until_cancelled(serving).await.unwrap_or(Ok(()))
}

async fn serve_tcp(listener: Option<TcpListener>, port: &Port<impl Inlet>) -> Result<(), Error> {
    let Some(listener) = listener else { return Ok(()) };
    let mut connections = FuturesUnordered::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((connection, sender)) => connections.push(read_connection(connection, sender, port)),
                // Such as running out of file descriptors, which those that are open must outlive.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            },
            Some(ended) = connections.next() => ended?,
        }
    }
}

async fn read_connection(
    mut connection: TcpStream,
    sender: SocketAddr,
    port: &Port<impl Inlet>,
) -> Result<(), Closed> {
    let (mut splitter, mut buffer) = (Splitter::new(&port.formats), vec![0; MAX_BYTES]);
    let (mut events, mut flush_at) = (Vec::new(), None);
    loop {
        let deadline = flush_at.unwrap_or_else(|| Instant::now() + IDLE_TIMEOUT);
        match timeout_at(deadline, connection.read(&mut buffer)).await {
            Ok(Ok(len @ 1..)) => splitter.feed(&buffer[..len], &mut events),
            Err(_) if flush_at.is_some() => splitter.joiner.flush(&mut events),
            _ => break,
        }
        take_in(port, sender, &mut events).await?;
        flush_at = next_flush(&splitter.joiner, flush_at);
    }
    splitter.finish(&mut events);
    take_in(port, sender, &mut events).await
}

/// Later messages do not put it off, or a steady sender would hold up a quiet one. Those that are
/// there already are still read first.
fn next_flush(joiner: &Joiner, planned: Option<Instant>) -> Option<Instant> {
    joiner.is_waiting().then(|| planned.unwrap_or_else(|| Instant::now() + TRACE_WAIT))
}

async fn serve_udp(socket: Option<UdpSocket>, port: &Port<impl Inlet>) -> Result<(), Error> {
    let Some(socket) = socket else { return Ok(()) };
    let (mut joiner, mut buffer) = (Joiner::new(&port.formats), vec![0; MAX_BYTES]);
    let (mut events, mut flush_at, mut sender) = (Vec::new(), None, socket.local_addr()?);
    loop {
        let deadline = flush_at.unwrap_or_else(|| Instant::now() + IDLE_TIMEOUT);
        match timeout_at(deadline, socket.readable()).await {
            Ok(readable) => readable?,
            Err(_) => joiner.flush(&mut events),
        }
        for _ in 0..BATCH_DATAGRAMS {
            let Ok((len, from)) = socket.try_recv_from(&mut buffer) else { break };
            joiner.push(&buffer[..len], &mut events);
            sender = from;
        }
        take_in(port, sender, &mut events).await?;
        flush_at = next_flush(&joiner, flush_at);
    }
}

/// A refusal names the event's host, or else whoever has sent last.
async fn take_in(
    port: &Port<impl Inlet>,
    sender: SocketAddr,
    events: &mut Vec<Result<Input, String>>,
) -> Result<(), Closed> {
    let refuse = |host: &str, reason: &str| match host {
        "" => port.refuse(&sender.to_string(), reason, 1),
        host => port.refuse(host, reason, 1),
    };
    let readable =
        events.drain(..).filter_map(|event| event.map_err(|reason| refuse("", &reason)).ok());
    let inputs: Vec<Input> = readable.collect();
    let hosts: Vec<Name> = inputs.iter().map(|input| input.subject.clone()).collect();
    if !inputs.is_empty() {
        let outcomes = port.deliver(Delivery { inputs, ..Delivery::default() }).await?;
        for (host, outcome) in hosts.iter().zip(outcomes) {
            if let Outcome::Refused(reason) = outcome {
                refuse(host, &reason);
            }
        }
    }
    Ok(())
}
