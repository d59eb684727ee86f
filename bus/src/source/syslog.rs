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

use super::{Error, Port};
use crate::format::syslog::{MAX_BYTES, Splitter, read};
use crate::{Closed, Delivery, Inlet};

/// Further connections wait until one of these ends.
const MAX_CONNECTIONS: usize = 512;
/// A connection that says nothing for this long is closed, and its sender connects again.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3600);
const BATCH_DATAGRAMS: usize = 256;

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
    let (mut splitter, mut buffer, mut messages) =
        (Splitter::default(), vec![0; MAX_BYTES], Vec::new());
    while let Ok(Ok(len @ 1..)) =
        tokio::time::timeout(IDLE_TIMEOUT, connection.read(&mut buffer)).await
    {
        splitter.feed(&buffer[..len], &mut messages);
        take_in(port, messages.drain(..).map(|message| (sender, message))).await?;
    }
    splitter.finish(&mut messages);
    take_in(port, messages.into_iter().map(|message| (sender, message))).await
}

async fn serve_udp(socket: Option<UdpSocket>, port: &Port<impl Inlet>) -> Result<(), Error> {
    let Some(socket) = socket else { return Ok(()) };
    let mut buffer = vec![0; MAX_BYTES];
    loop {
        socket.readable().await?;
        let next = || {
            socket
                .try_recv_from(&mut buffer)
                .ok()
                .map(|(len, sender)| (sender, read(&buffer[..len])))
        };
        let datagrams: Vec<_> = std::iter::from_fn(next).take(BATCH_DATAGRAMS).collect();
        take_in(port, datagrams.into_iter()).await?;
    }
}

async fn take_in(
    port: &Port<impl Inlet>,
    messages: impl Iterator<Item = (SocketAddr, Result<Input, String>)>,
) -> Result<(), Closed> {
    let (mut delivery, mut senders) = (Delivery::default(), Vec::new());
    for (sender, message) in messages {
        match message {
            Ok(input) => {
                delivery.inputs.push(input);
                senders.push(sender);
            }
            Err(reason) => port.refuse(&sender.to_string(), &reason, 1),
        }
    }
    if !senders.is_empty() {
        for (sender, outcome) in senders.into_iter().zip(port.deliver(delivery).await?) {
            if let Outcome::Refused(reason) = outcome {
                port.refuse(&sender.to_string(), &reason, 1);
            }
        }
    }
    Ok(())
}
