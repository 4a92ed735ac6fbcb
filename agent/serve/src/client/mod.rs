//! How the commands reach agents, and what they say when they cannot.

mod calls;
mod failure;
mod gather;
mod late;
mod login;
mod lookup;
mod servers;
mod target;

pub use self::{
    calls::{Rankable, StoreCall},
    failure::Failure,
    gather::Gathered,
    late::{Namer, renamed},
    login::Login,
    servers::Servers,
    target::AgentTarget,
};
