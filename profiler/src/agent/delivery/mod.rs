//! Sends profiles to a sink, on a thread of its own. What cannot go at once is spooled.

mod backoff;
mod endpoint;
mod spool;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tracing::warn;

use self::backoff::Backoff;
pub use self::endpoint::{Endpoint, SettingError, Tls, read_setting};
pub use self::spool::Spool;
use crate::model::Profile;
use crate::text::grouped;

/// Drops are told at most this often.
const TELLING_GAP: Duration = Duration::from_secs(60);
/// Pyroscope answers once a profile is in its object store, which can take a second.
const PARALLEL_REQUESTS: usize = 16;

/// A protocol, and the store that speaks it.
pub trait Sink: Send + Sync {
    /// For people. It holds no secret.
    fn address(&self) -> &str;

    fn requests(&self, profile: &Profile) -> Vec<Request>;

    /// Makes one attempt. The body may be one that an earlier run has spooled.
    fn send(&self, body: &[u8]) -> Answer;
}

pub struct Request {
    pub body: Vec<u8>,
    pub samples: u64,
}

pub enum Answer {
    Accepted,
    /// The store took the request, but for so many of its profiles, and says this of it.
    Partly(u64, String),
    /// The request must not be sent again.
    Refused(String),
    /// With why, and how long the server asks to be left alone.
    Later(String, Option<Duration>),
}

pub struct Delivery {
    sink: Arc<dyn Sink>,
    /// The thread empties it after every round of requests, which has a time limit.
    batches: Sender<Vec<Request>>,
    thread: JoinHandle<String>,
}

impl Delivery {
    pub fn start(sink: Arc<dyn Sink>, spool: Spool) -> Self {
        let (batches, received) = mpsc::channel();
        let (fresh, fresh_backoff, spool_backoff, is_failing, sent, dropped, rejected, told_at) =
            Default::default();
        let courier = Courier {
            sink: Arc::clone(&sink),
            spool,
            fresh,
            fresh_backoff,
            spool_backoff,
            is_failing,
            sent,
            dropped,
            rejected,
            told_at,
        };
        Self { sink, batches, thread: thread::spawn(move || courier.run(&received)) }
    }

    pub fn add(&self, profile: &Profile) {
        let _ = self.batches.send(self.sink.requests(profile));
    }

    /// Returns what became of the samples in each. They make their last attempts at the same time.
    pub fn finish_all(all: Vec<Self>) -> Vec<String> {
        let are_several = all.len() > 1;
        let ending = Vec::from_iter(all.into_iter().map(|it| (it.sink, it.thread)));
        let outcome = |(sink, thread): (Arc<dyn Sink>, _)| match crate::system::join(thread) {
            counts if are_several => format!("{}: {counts}", sink.address()),
            counts => counts,
        };
        ending.into_iter().map(outcome).collect()
    }
}

struct Courier {
    sink: Arc<dyn Sink>,
    spool: Spool,
    /// Of the last interval. They go before those on disk.
    fresh: Vec<Request>,
    /// These are apart because a store at its limit of series refuses some for good, and takes the rest.
    fresh_backoff: Backoff,
    spool_backoff: Backoff,
    is_failing: bool,
    sent: u64,
    dropped: u64,
    /// In profiles, since a store does not say which it has rejected.
    rejected: u64,
    told_at: Option<Instant>,
}

impl Courier {
    fn run(mut self, batches: &Receiver<Vec<Request>>) -> String {
        loop {
            let pause = match (self.fresh.is_empty(), self.spool.is_empty()) {
                (true, true) => Duration::MAX,
                (true, false) => self.spool_backoff.remaining(),
                (false, _) => Duration::ZERO,
            };
            match batches.recv_timeout(pause) {
                Ok(batch) => {
                    self.spool_fresh();
                    self.fresh = batch;
                }
                Err(RecvTimeoutError::Timeout) if self.fresh.is_empty() => self.send_spooled(),
                Err(RecvTimeoutError::Timeout) => self.send_fresh(),
                Err(RecvTimeoutError::Disconnected) => break,
            }
            if !self.fresh_backoff.remaining().is_zero() {
                self.spool_fresh();
            }
        }
        let start = Instant::now();
        while !self.fresh.is_empty()
            && self.fresh_backoff.remaining().is_zero()
            && start.elapsed() < Duration::from_secs(2)
        {
            self.send_fresh();
        }
        self.spool_fresh();
        let [sent, waiting, dropped] = [self.sent, self.spool.samples(), self.dropped].map(grouped);
        let counts = format!("{sent} sent, {waiting} spooled, {dropped} dropped");
        match self.rejected {
            0 => counts,
            rejected => format!("{counts}, {} profiles rejected", grouped(rejected)),
        }
    }

    fn spool_fresh(&mut self) {
        std::mem::take(&mut self.fresh).iter().for_each(|request| self.keep(request));
    }

    fn keep(&mut self, request: &Request) {
        match self.spool.add(request) {
            Ok(0) => {}
            Ok(samples) => self.drop_samples(samples, "the spool is full"),
            Err(cause) => {
                self.drop_samples(request.samples, &format!("cannot write to the spool: {cause}"))
            }
        }
    }

    fn drop_samples(&mut self, samples: u64, why: &str) {
        self.dropped += samples;
        self.tell(&format!("dropping samples, {} so far: {why}", grouped(self.dropped)));
    }

    fn tell(&mut self, message: &str) {
        if self.told_at.is_none_or(|it| it.elapsed() > TELLING_GAP) {
            self.told_at = Some(Instant::now());
            warn!("{message}");
        }
    }

    fn send_fresh(&mut self) {
        let round = self.fresh.split_off(self.fresh.len().saturating_sub(PARALLEL_REQUESTS));
        for (request, is_settled) in round.iter().zip(self.send(&round, true)) {
            if !is_settled {
                self.keep(request);
            }
        }
    }

    fn send_spooled(&mut self) {
        let (mut entries, mut requests) = (Vec::new(), Vec::new());
        for (entry, request) in self.spool.next_in_turn(PARALLEL_REQUESTS) {
            match request {
                Some(request) => {
                    entries.push(entry);
                    requests.push(request);
                }
                None => {
                    self.spool.remove(entry);
                    self.drop_samples(entry.samples, "a file in the spool cannot be read");
                }
            }
        }
        let settled = entries.into_iter().zip(self.send(&requests, false));
        settled.filter(|it| it.1).for_each(|(entry, _)| self.spool.remove(entry));
    }

    /// Returns, for each, whether it is done with.
    fn send(&mut self, requests: &[Request], are_fresh: bool) -> Vec<bool> {
        let answers = thread::scope(|scope| {
            let attempts =
                Vec::from_iter(requests.iter().map(|it| scope.spawn(|| self.sink.send(&it.body))));
            Vec::from_iter(
                attempts
                    .into_iter()
                    .map(|it| it.join().unwrap_or(Answer::Refused("rprof failed".into()))),
            )
        });
        let (mut settled, mut failure, mut asked) = (Vec::new(), None, Duration::ZERO);
        for (request, answer) in requests.iter().zip(answers) {
            settled.push(!matches!(answer, Answer::Later(..)));
            match answer {
                Answer::Accepted => self.sent += request.samples,
                Answer::Partly(rejected, why) => {
                    (self.sent, self.rejected) =
                        (self.sent + request.samples, self.rejected.saturating_add(rejected));
                    let so_far = grouped(self.rejected);
                    self.tell(&format!(
                        "the store has rejected {so_far} profiles so far, and says: {why}"
                    ));
                }
                Answer::Refused(why) => {
                    self.drop_samples(request.samples, &format!("the store answers {why}"))
                }
                Answer::Later(why, wait) => {
                    (failure, asked) = (Some(why), asked.max(wait.unwrap_or_default()))
                }
            }
        }
        let is_up = settled.contains(&true);
        if is_up {
            (self.fresh_backoff, self.spool_backoff) = Default::default();
        }
        if failure.is_some() {
            self.spool_backoff.lengthen(asked);
            if are_fresh && !is_up || !asked.is_zero() {
                self.fresh_backoff.lengthen(asked);
            }
        }
        if failure.is_some() || is_up && !are_fresh {
            self.tell_change(failure);
        }
        settled
    }

    fn tell_change(&mut self, failure: Option<String>) {
        let address = self.sink.address();
        if std::mem::replace(&mut self.is_failing, failure.is_some()) != failure.is_some() {
            warn!(
                "{}",
                match failure {
                    Some(why) =>
                        format!("cannot send to {address}, so profiles are spooled: {why}"),
                    None => format!("sending to {address} again"),
                }
            );
        }
    }
}
