//! Accepts connections, up to a limit: the sampler needs descriptors too.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, UnixListener},
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
};
use tokio_stream::{
    Stream, StreamExt,
    wrappers::{ReceiverStream, TcpListenerStream, UnixListenerStream},
};
use tonic::transport::server::Connected;

use super::{
    authority::AuthorityFilter,
    listener::{Listener, Socket},
};

const MAX_CONNECTIONS: usize = 256;
/// `accept` fails again at once for as long as descriptors are short.
const RETRY: Duration = Duration::from_millis(200);

trait Io: AsyncRead + AsyncWrite + Send + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + 'static> Io for T {}

/// A client's socket, and its place under the limit.
pub struct Connection {
    io: Pin<Box<dyn Io>>,
    authority: AuthorityFilter,
    _place: OwnedSemaphorePermit,
}

/// The connections to all of `listeners`, which stay open until the runtime ends.
pub fn accept(listeners: Vec<Listener>) -> io::Result<ReceiverStream<io::Result<Connection>>> {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let (sender, receiver) = mpsc::channel(1);
    for listener in listeners {
        let (places, sender) = (places.clone(), sender.clone());
        match listener.socket {
            Socket::Unix(socket, file) => {
                let sockets = UnixListenerStream::new(UnixListener::from_std(socket)?);
                tokio::spawn(async move {
                    let _file = file;
                    admit(sockets, places, sender).await;
                });
            }
            Socket::Tcp(socket) => {
                let sockets = TcpListenerStream::new(TcpListener::from_std(socket)?)
                    .map(|socket| socket.and_then(|io| io.set_nodelay(true).map(|()| io)));
                tokio::spawn(admit(sockets, places, sender));
            }
        }
    }
    Ok(ReceiverStream::new(receiver))
}

async fn admit(
    mut sockets: impl Stream<Item = io::Result<impl Io>> + Unpin,
    places: Arc<Semaphore>,
    sender: mpsc::Sender<io::Result<Connection>>,
) {
    let mut warned = false;
    while let Some(socket) = sockets.next().await {
        let problem = match (socket, places.clone().try_acquire_owned()) {
            (Ok(io), Ok(_place)) => {
                let connection =
                    Connection { io: Box::pin(io), authority: AuthorityFilter::new(), _place };
                if sender.send(Ok(connection)).await.is_err() {
                    return;
                }
                warned = false;
                continue;
            }
            (Ok(_), Err(_)) => format!("{MAX_CONNECTIONS} are open already"),
            (Err(error), _) => {
                tokio::time::sleep(RETRY).await;
                error.to_string()
            }
        };
        if !std::mem::replace(&mut warned, true) {
            tracing::warn!("cannot accept connections: {problem}");
        }
    }
}

impl Connected for Connection {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = self.io.as_mut().poll_read(context, buffer);
        self.authority.apply(&mut buffer.filled_mut()[before..]);
        read
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.io.as_mut().poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io.as_mut().poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io.as_mut().poll_shutdown(context)
    }
}
