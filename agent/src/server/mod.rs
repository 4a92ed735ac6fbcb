//! The gRPC server. It has one thread, so that no client can take more than a core.

mod authority;
mod connection;
mod listener;
mod queue;
mod service;
mod socket_file;
mod watchers;
pub mod wire;

use std::{
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Context, anyhow};
use cairn_proto::v1::profiler_service_server::{ProfilerServiceServer, SERVICE_NAME};
use tokio::sync::oneshot;
use tonic::service::Routes;
use tonic_health::ServingStatus;

use self::service::Service;
pub use self::{
    listener::{Listener, Local},
    service::Gauges,
    watchers::{MAX_WATCHERS, Watchers},
};
use crate::pipeline::Settings;

/// How long clients get to read their last messages when the server stops.
const GRACE: Duration = Duration::from_secs(1);
const MAX_REQUEST_BYTES: usize = 256 << 10;
const MAX_CALLS_PER_CONNECTION: u32 = 128;

/// A running server.
pub struct Server {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<anyhow::Result<()>>,
}

impl Server {
    /// Serves the samples that reach `watchers`, and a status from `settings` and `gauges`.
    pub fn start(
        listeners: Vec<Listener>,
        watchers: Watchers,
        settings: &Settings,
        gauges: impl Gauges,
    ) -> anyhow::Result<Self> {
        let addresses = listeners.iter().map(|listener| listener.address().to_string()).collect();
        let service = Service::new(watchers.clone(), settings, addresses, Box::new(gauges));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.context("cannot start the server")?;
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new()
            .name("cairn-server".into())
            .spawn(move || runtime.block_on(serve(listeners, service, watchers, stopped)))
            .context("cannot start the server's thread")?;
        Ok(Self { stop, thread })
    }

    /// Whether it still serves. If it does not, [`Self::stop`] says why.
    pub fn is_running(&self) -> bool {
        !self.thread.is_finished()
    }

    /// Ends every stream, closes the listeners and removes their sockets.
    pub fn stop(self) -> anyhow::Result<()> {
        drop(self.stop);
        self.thread.join().map_err(|_| anyhow!("the server's thread panicked. Please report it"))?
    }
}

async fn serve(
    listeners: Vec<Listener>,
    service: Service,
    watchers: Watchers,
    stopped: oneshot::Receiver<()>,
) -> anyhow::Result<()> {
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_service_status(SERVICE_NAME, ServingStatus::Serving).await;
    let profiler = ProfilerServiceServer::new(service).max_decoding_message_size(MAX_REQUEST_BYTES);
    let routes = Routes::new(profiler)
        .add_service(health_service)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?);

    let (drain, draining) = oneshot::channel::<()>();
    let serving = tonic::transport::Server::builder()
        .max_concurrent_streams(MAX_CALLS_PER_CONNECTION)
        .add_routes(routes)
        .serve_with_incoming_shutdown(connection::accept(listeners)?, async {
            let _ = draining.await;
        });
    let stopping = async {
        let _ = stopped.await;
        for name in ["", SERVICE_NAME] {
            health.set_service_status(name, ServingStatus::NotServing).await;
        }
        watchers.close();
        drop(drain);
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        served = serving => served.context("cannot serve"),
        () = stopping => Ok(()),
    }
}

fn reflection() -> tonic_reflection::server::Builder<'static> {
    tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(cairn_proto::FILE_DESCRIPTOR_SET)
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        // By itself, each version of reflection would list only itself.
        .include_reflection_service(false)
        .register_encoded_file_descriptor_set(tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET)
        .register_encoded_file_descriptor_set(tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET)
}
