//! `--server`: how the client commands reach an agent, and what they say when they cannot.

use std::{error::Error, io, time::Duration};

use anyhow::{Context, anyhow};
use cairn_proto::{Address, Client};
use tonic::{Code, Response, Status};

use super::Usage;

/// An agent that is starting takes connections a moment before it answers.
const PATIENCE: Duration = Duration::from_secs(10);

/// The flags of the commands that talk to an agent.
#[derive(Debug, clap::Args)]
pub struct ConnectionArgs {
    /// The agent's address: HOST:PORT or unix:PATH
    #[arg(long, value_name = "ADDRESS", default_value_t)]
    pub server: Address,
}

impl ConnectionArgs {
    /// Connects and makes one call.
    pub async fn call<T>(
        &self,
        call: impl AsyncFnOnce(&mut Client) -> Result<Response<T>, Status>,
    ) -> anyhow::Result<T> {
        let answer = async {
            let mut client =
                self.server.connect().await.map_err(|error| self.unreachable(&error))?;
            call(&mut client)
                .await
                .map(Response::into_inner)
                .map_err(|status| self.refused(&status))
        };
        tokio::time::timeout(PATIENCE, answer).await.unwrap_or_else(|_| {
            Err(anyhow!(
                "cannot reach an agent at {}: no answer in {} s. \
                 Check that it is not suspended, and that --server is right",
                self.server,
                PATIENCE.as_secs()
            ))
        })
    }

    fn unreachable(&self, error: &(dyn Error + 'static)) -> anyhow::Error {
        let cause = root_cause(error);
        let remedy = match cause.downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(io::ErrorKind::PermissionDenied) => "Run as root, or join the socket's group",
            _ => "Start one with \"cairn agent\", or give its address with --server",
        };
        anyhow!("cannot reach an agent at {}: {cause}. {remedy}", self.server)
    }

    fn refused(&self, status: &Status) -> anyhow::Error {
        let server = &self.server;
        match status.code() {
            Code::InvalidArgument => {
                Usage(format!("the agent refused the request: {}", status.message())).into()
            }
            Code::ResourceExhausted => anyhow!("cannot use {server}: {}", status.message()),
            _ => anyhow!(
                "cannot talk to {server}: {}. Check that a cairn agent listens there, and see its log",
                reason(status)
            ),
        }
    }
}

/// Runs a client to its end on this thread.
pub fn block_on<T>(client: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.context("cannot start the client")?.block_on(client)
}

/// Why a call failed, without the layers of transport around it.
pub fn reason(status: &Status) -> String {
    match status.source() {
        Some(source) => root_cause(source).to_string(),
        None if status.message().is_empty() => status.code().description().into(),
        None => status.message().into(),
    }
}

fn root_cause<'a>(mut error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}
