//! The sockets that the server listens on.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener},
    os::unix::net::UnixListener,
    path::Path,
};

use anyhow::anyhow;
use cairn_proto::Address;

use super::socket_file::SocketFile;

/// An address that no other host can reach.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Local(Place);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Place {
    Unix(String),
    Loopback(SocketAddr),
}

/// A bound socket. Connections to it wait until a server takes it.
#[derive(Debug)]
pub struct Listener {
    address: Address,
    pub(super) socket: Socket,
}

#[derive(Debug)]
pub(super) enum Socket {
    Unix(UnixListener, SocketFile),
    Tcp(TcpListener),
}

impl Local {
    /// `address`, if it is a Unix socket or on loopback. No name is looked up.
    pub fn new(address: &Address) -> Option<Self> {
        let (ip, port): (IpAddr, _) = match address {
            Address::Unix(path) => return Some(Self(Place::Unix(path.clone()))),
            Address::Tcp { host, port } if host == "localhost" => {
                (Ipv4Addr::LOCALHOST.into(), port)
            }
            Address::Tcp { host, port } => (host.parse().ok()?, port),
        };
        ip.is_loopback().then(|| Self(Place::Loopback((ip, *port).into())))
    }

    /// Starts to listen here.
    pub fn bind(&self) -> anyhow::Result<Listener> {
        match &self.0 {
            Place::Unix(path) => {
                let address = Address::Unix(path.clone());
                let (socket, file) =
                    SocketFile::bind(Path::new(path)).map_err(|error| explain(&address, error))?;
                Ok(Listener { address, socket: Socket::Unix(socket, file) })
            }
            Place::Loopback(at) => bind_tcp(*at).map_err(|error| explain(&tcp(*at), error)),
        }
    }
}

impl Listener {
    /// Where it listens, with the port that the kernel chose if asked for port 0.
    pub fn address(&self) -> &Address {
        &self.address
    }
}

fn bind_tcp(at: SocketAddr) -> io::Result<Listener> {
    let socket = TcpListener::bind(at)?;
    socket.set_nonblocking(true)?;
    Ok(Listener { address: tcp(socket.local_addr()?), socket: Socket::Tcp(socket) })
}

fn tcp(at: SocketAddr) -> Address {
    Address::Tcp { host: at.ip().to_string(), port: at.port() }
}

fn explain(address: &Address, error: io::Error) -> anyhow::Error {
    let remedy = match error.kind() {
        io::ErrorKind::AddrInUse => {
            "Stop the agent or other program there, or give another --listen"
        }
        io::ErrorKind::PermissionDenied => "Run as root, or give another --listen",
        _ => "Give another --listen",
    };
    anyhow!("cannot listen on {address}: {error}. {remedy}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sockets_and_loopback_are_local() {
        let is_local = |text: &str| Local::new(&text.parse().unwrap()).is_some();
        for text in ["unix:a", "localhost:1", "127.0.0.2:1", "[::1]:1"] {
            assert!(is_local(text), "{text}");
        }
        for text in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1", "localhost.example:1"] {
            assert!(!is_local(text), "{text}");
        }
    }
}
