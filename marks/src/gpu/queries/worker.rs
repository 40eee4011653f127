//! The thread that takes work off those that draw.

use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, SendError, Sender};
use std::thread;
use std::time::Duration;

use crate::interop::lock;

/// A driver that is stuck must not keep the program from exiting.
const PATIENCE: Duration = Duration::from_secs(1);

/// Waking a thread costs as much as a hundred spans. So while jobs keep coming, it wakes by itself.
const NAP: Duration = Duration::from_millis(5);
const MOST_NAPS: usize = 40;

type Job = Box<dyn FnOnce() + Send>;

/// With the process in which the thread runs.
static JOBS: Mutex<Option<(u32, Sender<Job>)>> = Mutex::new(None);

/// Jobs run in order. Each holds slots, which bounds their number.
pub fn run(job: impl FnOnce() + Send + 'static) {
    let (mut jobs, pid) = (lock(&JOBS), std::process::id());
    jobs.take_if(|(owner, _)| *owner != pid).into_iter().for_each(std::mem::forget);
    let (_, sender) = jobs.get_or_insert_with(|| {
        let (sender, receiver) = mpsc::channel::<Job>();
        let work = move || work(&receiver);
        let _ = thread::Builder::new().name("rprof-queries".into()).spawn(work);
        (pid, sender)
    });
    let sent = sender.send(Box::new(job));
    drop(jobs);
    if let Err(SendError(job)) = sent {
        job();
    }
}

fn work(jobs: &Receiver<Job>) {
    let after_naps = || {
        let nap = |_| jobs.try_recv().inspect_err(|_| thread::sleep(NAP)).ok();
        (0..MOST_NAPS).find_map(nap)
    };
    while let Some(job) = after_naps().or_else(|| jobs.recv().ok()) {
        job();
    }
}

/// Waits for the jobs so far.
pub fn flush() {
    if lock(&JOBS).is_some() {
        let (done, is_done) = mpsc::channel();
        run(move || _ = done.send(()));
        let _ = is_done.recv_timeout(PATIENCE);
    }
}
