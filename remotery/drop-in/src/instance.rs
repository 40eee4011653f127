//! Starts and stops the one instance, and takes messages for its thread.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, Once};
use std::thread::{self, JoinHandle};

use rprof_marks::interop::now;
use rprof_remotery::Message;

use crate::queue::Queue;
use crate::{Error, Text, lock, server, settings};

const LONGEST_LINE: usize = 1019;

/// When the instance was created, in nanoseconds; 0 while there is none.
static ORIGIN: AtomicU64 = AtomicU64::new(0);
static SERVER: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);
pub static QUEUE: Mutex<Option<Queue>> = Mutex::new(None);

/// Differs between instances.
pub fn origin() -> u64 {
    ORIGIN.load(Acquire)
}

pub fn micros() -> u64 {
    now().saturating_sub(origin()) / 1000
}

pub extern "C" fn is_running() -> bool {
    origin() != 0
}

/// A child has no server thread, and may find a lock held for ever, so it has no instance.
extern "C" fn forget_in_child() {
    ORIGIN.store(0, Relaxed);
}

pub fn start() -> Result<(), Error> {
    static HANDLES_FORKS: Once = Once::new();
    HANDLES_FORKS.call_once(|| {
        // SAFETY: the handler only stores to an atomic.
        unsafe { libc::pthread_atfork(None, None, Some(forget_in_child)) };
    });

    let (mut server, settings) = (lock(&SERVER), settings::current());
    if is_running() {
        return Err(Error::InvalidInput.because("there is an instance already"));
    }
    let host = match settings.limit_connections_to_localhost {
        0 => Ipv4Addr::UNSPECIFIED,
        _ => Ipv4Addr::LOCALHOST,
    };
    let listen = || {
        TcpListener::bind((host, settings.port))
            .and_then(|it| it.set_nonblocking(true).map(|()| it))
    };
    let listener = listen().map_err(|cause| {
        Error::ResourceAccessFail
            .because(format!("cannot listen on port {}: {cause}", settings.port))
    })?;
    let queue = Queue::new(&settings)
        .ok_or_else(|| Error::MallocFail.because("no memory for the queue"))?;
    let file = server::create_trace(settings.log_path.bytes());

    *lock(&QUEUE) = Some(queue);
    ORIGIN.store(now(), Release);
    let spawned =
        thread::Builder::new().name("Remotery".into()).spawn(|| server::run(listener, file));
    // One that a fork left behind cannot be joined or detached.
    std::mem::forget(server.take());
    *server = Some(spawned.map_err(|cause| {
        ORIGIN.store(0, Release);
        Error::CreateThreadFail.because(cause.to_string())
    })?);
    Ok(())
}

/// What is still queued is delivered first.
pub fn stop() {
    if ORIGIN.swap(0, Release) == 0 {
        return;
    }
    let server = lock(&SERVER).take();
    // A console command may end the instance from the server's own thread.
    if let Some(server) = server.filter(|it| it.thread().id() != thread::current().id()) {
        server.thread().unpark();
        let _ = server.join();
    }
    lock(&QUEUE).take();
}

/// Returns false if the queue is full.
pub fn send(message: &Message) -> bool {
    let bytes = message.encode();
    lock(&QUEUE).as_mut().is_some_and(|queue| queue.push(&bytes))
}

pub extern "C" fn log(text: Text) {
    rprof_marks::log(text.bytes());
    for line in text.bytes().split_inclusive(|&byte| byte == b'\n') {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        for piece in line.chunks(LONGEST_LINE).chain(line.is_empty().then_some(line)) {
            send(&Message::Log(piece.into()));
        }
    }
}
