//! Accepts connections, with TLS if there is a certificate, and with a limit on everything that a
//! client can hold up.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::SettingsError;
use deja_service::settings::HttpSettings;

/// Further connections wait in the system's queue.
const MAX_CONNECTIONS: usize = 2048;
/// For a handshake, for a request's headers, and for the next request on an open connection.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// For a client that does not take its answer.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const BUFFER_BYTES: usize = 64 << 10;

pub(crate) struct Server {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
}

impl Server {
    pub(crate) async fn bind(settings: &HttpSettings) -> Result<Self> {
        let (address, tls) =
            (settings.address()?, settings.has_tls().then(|| acceptor(settings)).transpose()?);
        let listener = TcpListener::bind(address).await.with_context(|| {
            format!("cannot listen on {address}; --listen chooses another address")
        })?;
        // The usual soft limit of 1,024 files is less than the connections and followed files may take.
        let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
        let _ = rustix::process::setrlimit(
            rustix::process::Resource::Nofile,
            rustix::process::Rlimit { current: files.maximum, ..files },
        );
        Ok(Self { listener, tls })
    }

    pub(crate) fn address(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until `stop`. The requests that are under way then finish in `tasks`.
    pub(crate) async fn serve(self, router: Router, tasks: TaskTracker, stop: CancellationToken) {
        let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let accept =
            async || (Arc::clone(&room).acquire_owned().await, self.listener.accept().await);
        while let Some((permit, accepted)) = stop.run_until_cancelled(accept()).await {
            let Ok((connection, _)) = accepted else {
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            tune(&connection);
            let (tls, router, stop) = (self.tls.clone(), router.clone(), stop.clone());
            tasks.spawn(async move {
                match tls {
                    None => converse(connection, router, stop).await,
                    Some(tls) => {
                        if let Ok(Ok(secure)) =
                            tokio::time::timeout(HEADER_TIMEOUT, tls.accept(connection)).await
                        {
                            converse(secure, router, stop).await;
                        }
                    }
                }
                drop(permit);
            });
        }
    }
}

fn tune(connection: &TcpStream) {
    let _ = connection.set_nodelay(true);
    #[cfg(target_os = "linux")]
    let _ =
        rustix::net::sockopt::set_tcp_user_timeout(connection, WRITE_TIMEOUT.as_millis() as u32);
}

async fn converse(
    connection: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    stop: CancellationToken,
) {
    let mut builder = Builder::new(TokioExecutor::new()).http1_only();
    builder
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(BUFFER_BYTES);
    let mut conversation = std::pin::pin!(
        builder.serve_connection(TokioIo::new(connection), TowerToHyperService::new(router))
    );
    if stop.run_until_cancelled(conversation.as_mut()).await.is_none() {
        conversation.as_mut().graceful_shutdown();
        drop(conversation.await);
    }
}

fn acceptor(settings: &HttpSettings) -> Result<TlsAcceptor, SettingsError> {
    let wrong = |key: &str, path: &std::path::Path, error: &dyn std::fmt::Display| {
        SettingsError(format!("http.{key}: cannot use {}: {error}", path.display()))
    };
    let (cert_file, key_file) = (&settings.cert_file, &settings.key_file);
    let chain = CertificateDer::pem_file_iter(cert_file)
        .and_then(Iterator::collect)
        .map_err(|error| wrong("cert_file", cert_file, &error))?;
    let key = PrivateKeyDer::from_pem_file(key_file)
        .map_err(|error| wrong("key_file", key_file, &error))?;
    #[expect(deprecated, reason = "the process has one provider")]
    let config = rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key);
    Ok(Arc::new(config.map_err(|error| wrong("cert_file", cert_file, &error))?).into())
}
