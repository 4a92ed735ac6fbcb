//! The agents that a command was told to ask.

use std::{collections::HashSet, sync::Arc};

use cairn_daemon::secrets::Rotating;
use cairn_proto::{Address, Client, Credentials};
use futures_util::future::join_all;
use tonic::{Code, Response, Status};

use super::{AgentTarget, Failure, Login, lookup};

/// Addresses as the user gave them, and the credentials for all of them.
#[derive(Clone)]
pub struct Servers {
    addresses: Arc<[Address]>,
    credentials: Arc<Rotating<Credentials>>,
}

impl Servers {
    /// Reads and checks the files of `login`. No name is looked up yet.
    pub fn new(addresses: Vec<Address>, login: Login) -> anyhow::Result<Self> {
        Ok(Self { addresses: addresses.into(), credentials: Arc::new(login.open()?) })
    }

    /// The addresses as given.
    pub fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    /// A target for each address that the names have now, each once, in the order given.
    pub async fn resolve(&self) -> Vec<Result<AgentTarget, Failure>> {
        let credentials = self.credentials.current();
        let found = self.addresses.iter().map(|address| targets(address, &credentials));
        let mut targets: Vec<_> = join_all(found).await.into_iter().flatten().collect();
        let mut seen = HashSet::new();
        targets.retain(|target| {
            seen.insert(target.as_ref().map(AgentTarget::place).map_err(|it| it.server.clone()))
        });
        targets
    }

    /// Makes the same [`AgentTarget::call`] to every agent at once.
    pub async fn call_each<T, F>(
        &self,
        call: impl Fn(Client) -> F,
    ) -> (Vec<(AgentTarget, T)>, Vec<Failure>)
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let call = &call;
        let calls = self.resolve().await.into_iter().map(|target| async move {
            let target = target?;
            let answer = target.call(call).await?;
            Ok((target, answer))
        });
        let (mut answers, mut failures) = (Vec::new(), Vec::new());
        for outcome in join_all(calls).await {
            match outcome {
                Ok(answer) => answers.push(answer),
                Err(failure) => failures.push(failure),
            }
        }
        (answers, failures)
    }
}

async fn targets(
    address: &Address,
    credentials: &Arc<Credentials>,
) -> Vec<Result<AgentTarget, Failure>> {
    let target = |name, at| Ok(AgentTarget::new(name, address.clone(), at, credentials.clone()));
    let Address::Tcp { host, port } = address else {
        return vec![target(address.to_string(), None)];
    };
    let places = match lookup::places(host, *port).await {
        Ok(places) => places,
        Err(error) => {
            let (server, message) = (address.to_string(), format!("{error}. Check the name"));
            return vec![Err(Failure { server, message, code: Code::Unavailable })];
        }
    };
    let found = places.iter().map(|at| match places.len() {
        1 => target(address.to_string(), Some(*at)),
        _ => target(format!("{address} ({})", at.ip()), Some(*at)),
    });
    found.collect()
}
