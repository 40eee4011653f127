//! Serves a run or a file: our own viewer, and Remotery's stream.
//!
//! The recorder hands over slices and never waits. One thread keeps the history and answers
//! questions, and tokio tends the sockets on another.

mod access;
mod answers;
mod details;
mod history;
mod mark_ledger;
mod query_worker;
mod question;
mod routes;
mod stream;

use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, thread};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::sync::{Semaphore, broadcast, oneshot};

use self::access::Access;
pub use self::details::Details;
pub use self::history::{History, save};
use self::query_worker::Job;
use crate::ctl::{self, ErrorKind, Executor, Reply};
use crate::import::Follower;
use crate::model::Profile;
use crate::output::remotery::Slice;

pub const PORT: u16 = 17816;
/// Where the stock viewer looks unless it is told otherwise.
pub const REMOTERY_PORT: u16 = 17815;

const MAX_CONNECTIONS: usize = 256;
const MAX_STREAMS: usize = 32;
const MAX_REQUEST_BYTES: usize = 64 << 10;
const IDLE_LIMIT: Duration = Duration::from_secs(15);
/// How many slices a stream may fall behind before it skips to the present.
const BACKLOG: usize = 16;
const FOLDER_PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(
        "cannot listen on {0}: port {port} is in use, perhaps by another rprof; give another \
         port, or 0 for any that is free",
        port = .0.port()
    )]
    PortInUse(SocketAddr),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    #[error("--no-token works only on a loopback address, and {0} is not one")]
    OpenToAll(SocketAddr),
    #[error("RPROF_TOKEN may hold only letters, digits, - and _, and at most 256 of them")]
    BadToken,
    #[error("cannot start the server: {0}")]
    Start(io::Error),
}

struct Shared {
    access: Access,
    jobs: mpsc::Sender<Job>,
    slices: broadcast::Sender<Arc<Slice>>,
    stream_seats: Arc<Semaphore>,
    is_file: bool,
    /// `None` for a file, and without a token.
    control: Option<Executor>,
}

impl Shared {
    /// Carries out a command of `rprof ctl`.
    async fn obey(&self, line: &str) -> Result<Reply, ctl::Error> {
        let Some(execute) = self.control.clone() else {
            let why = if self.is_file { "this is a file" } else { "--no-token is read-only" };
            return Err(ctl::Error::new(ErrorKind::NotSupported, format!("no probes here: {why}")));
        };
        // Attaching can take seconds, which the streams' few blocking threads cannot spare.
        let (command, (reply, answer)) = (line.parse()?, oneshot::channel());
        thread::Builder::new().spawn(move || reply.send(execute(command)))?;
        answer.await.map_err(io::Error::other)?
    }
}

/// A port that is ours, and serves nothing yet.
pub struct Port {
    listener: TcpListener,
    access: Access,
    address: SocketAddr,
}

impl Port {
    pub fn bind(address: SocketAddr, has_token: bool) -> Result<Self, ServeError> {
        if !has_token && !address.ip().is_loopback() {
            return Err(ServeError::OpenToAll(address));
        }
        let access = Access::new(has_token.then(access::choose_token).transpose()?, address.ip());
        let listener = TcpListener::bind(address).map_err(|cause| match cause.kind() {
            io::ErrorKind::AddrInUse => ServeError::PortInUse(address),
            _ => ServeError::Listen(address, cause),
        })?;
        Ok(Self { address: listener.local_addr().map_err(ServeError::Start)?, listener, access })
    }

    /// Serves until the process ends.
    pub fn serve(
        self,
        mut history: History,
        control: Option<Executor>,
    ) -> Result<Server, ServeError> {
        let Self { listener, access, address } = self;
        // Without a token nobody knows who asks, and so whose rights a file would be read with.
        history.search.take_if(|_| !access.has_token());
        let (jobs, queue) = mpsc::channel();
        let shared = Arc::new(Shared {
            control: control.filter(|_| access.has_token()),
            access,
            jobs,
            slices: broadcast::Sender::new(BACKLOG),
            stream_seats: Semaphore::new(MAX_STREAMS).into(),
            is_file: history.window.is_none(),
        });
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime =
            builder.enable_all().max_blocking_threads(2).build().map_err(ServeError::Start)?;
        let adopt = async {
            listener
                .set_nonblocking(true)
                .and_then(|()| tokio::net::TcpListener::from_std(listener))
        };
        let listener = runtime.block_on(adopt).map_err(ServeError::Start)?;
        let router = Router::new().fallback(routes::respond).with_state(Arc::clone(&shared));
        thread::spawn(move || query_worker::run(history, queue));
        thread::spawn(move || runtime.block_on(accept(listener, router)));
        Ok(Server { shared, address })
    }
}

async fn accept(listener: tokio::net::TcpListener, router: Router) {
    let seats = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(seat) = Arc::clone(&seats).acquire_owned().await {
        let Ok((socket, _)) = listener.accept().await else {
            // Out of descriptors, most likely, which passes.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let _ = socket.set_nodelay(true);
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(IDLE_LIMIT)
            .max_buf_size(MAX_REQUEST_BYTES);
        let service = TowerToHyperService::new(router.clone());
        let connection = http.serve_connection(TokioIo::new(socket), service).with_upgrades();
        tokio::spawn(async move {
            let _ = connection.await;
            drop(seat);
        });
    }
}

pub struct Server {
    shared: Arc<Shared>,
    pub address: SocketAddr,
}

impl Server {
    /// The URL of the page, without its scheme.
    pub fn location(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip([127, 0, 0, 1].into());
        }
        format!("{address}{}", self.shared.access.root())
    }

    /// Takes each slice of a run, and never waits.
    pub fn watcher(&self) -> Box<dyn FnMut(Profile) + Send> {
        let (shared, mut held) = (Arc::clone(&self.shared), None::<Profile>);
        Box::new(move |slice| {
            // A stream cannot name a frame afterwards, so it waits one slice for the names.
            if let Some(mut earlier) = held.take() {
                earlier.learn_names(&slice);
                let _ = shared.slices.send(Arc::new(earlier.into()));
            }
            held = (shared.slices.receiver_count() > 0).then(|| slice.clone());
            let _ = shared.jobs.send(Job::Append(slice.into()));
        })
    }

    /// Shows what an agent adds to the folder that is being served.
    pub fn follow(&self, mut folder: Follower) {
        let jobs = self.shared.jobs.clone();
        thread::spawn(move || {
            loop {
                thread::sleep(FOLDER_PAUSE);
                folder.news().into_iter().for_each(|it| _ = jobs.send(Job::Append(it.into())));
            }
        });
    }

    pub fn end_run(&self) {
        let _ = self.shared.jobs.send(Job::End);
    }
}
