//! What rprof needs of Linux that has nothing to do with profiling: users, files and the network.

pub mod allocator;
pub mod credentials;
pub mod descriptors;
pub mod http;
pub mod root;
pub mod status;

pub fn host_name() -> String {
    crate::text::from_bytes(rustix::system::uname().nodename().to_bytes())
}

/// Waits for a thread, and carries on its panic if it had one.
pub fn join<T>(thread: std::thread::JoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
