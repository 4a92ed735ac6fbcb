//! The agents behind a name.

use std::{io, net::SocketAddr, time::Duration};

use futures_util::future::join_all;
use tokio::{
    net::{TcpStream, lookup_host},
    time::timeout,
};

use super::target::TIMEOUT;

/// A family of addresses without a route may give silence, not an error.
const PROBE: Duration = Duration::from_secs(2);

/// A DNS answer is full at a few more addresses than these. The C library then returns those that
/// fit, and does not say that others are missing.
const TOO_MANY_IPV4: usize = 4000;
const TOO_MANY_IPV6: usize = 2300;

/// The addresses of `host`, all of one family: an agent with two would be counted twice.
pub async fn places(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let found = timeout(TIMEOUT, lookup_host((host, 0))).await??;
    let places = Vec::from_iter(found.map(|at| SocketAddr::new(at.ip().to_canonical(), port)));
    if places.is_empty() {
        return Err(io::Error::other("it has no address"));
    }
    let ipv4 = places.iter().filter(|at| at.is_ipv4()).count();
    if ipv4 >= TOO_MANY_IPV4 || places.len() - ipv4 >= TOO_MANY_IPV6 {
        return Err(io::Error::other("it has more addresses than one DNS answer is sure to hold"));
    }
    Ok(one_family(places).await)
}

/// The family in which more agents listen, or IPv4 between equals.
async fn one_family(mut places: Vec<SocketAddr>) -> Vec<SocketAddr> {
    places.sort();
    places.dedup();
    let (four, six): (Vec<_>, Vec<_>) = places.iter().partition(|at| at.is_ipv4());
    if four.is_empty() || six.is_empty() {
        return places;
    }
    let on_four = listening(&four).await;
    if on_four >= six.len() || on_four >= listening(&six).await { four } else { six }
}

async fn listening(places: &[SocketAddr]) -> usize {
    let probes = places.iter().map(|&at| async move {
        matches!(timeout(PROBE, TcpStream::connect(at)).await, Ok(Ok(_)))
    });
    join_all(probes).await.into_iter().filter(|&answered| answered).count()
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpSocket;

    use super::*;

    #[tokio::test]
    async fn of_two_families_the_one_that_listens_is_taken_and_never_both() {
        let (four, six) = (TcpSocket::new_v4().unwrap(), TcpSocket::new_v6().unwrap());
        four.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        six.bind("[::1]:0".parse().unwrap()).expect("this test needs IPv6 on loopback");
        let (at_four, at_six) = (four.local_addr().unwrap(), six.local_addr().unwrap());
        let both = vec![at_six, at_four, at_six];
        assert_eq!(one_family(both.clone()).await, [at_four]);
        let _six = six.listen(8).unwrap();
        assert_eq!(one_family(both.clone()).await, [at_six]);
        let _four = four.listen(8).unwrap();
        assert_eq!(one_family(both).await, [at_four]);
    }
}
