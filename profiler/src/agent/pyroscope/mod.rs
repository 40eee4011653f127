//! Sends profiles to Grafana Pyroscope, on a thread of its own. What cannot go at once is spooled.

mod client;
mod request;
mod spool;

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use self::client::{Answer, PARALLEL_REQUESTS};
pub use self::client::{Client, Login};
use self::request::Request;
pub use self::request::{Labels, parse_label};
pub use self::spool::Spool;
use crate::model::Profile;
use crate::text::grouped;

const SHORTEST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// Drops are told at most this often.
const TELLING_GAP: Duration = Duration::from_secs(60);

pub struct Pusher {
    labels: Labels,
    /// The thread empties it after every round of requests, which has a time limit.
    batches: Sender<Vec<Request>>,
    thread: JoinHandle<String>,
}

impl Pusher {
    pub fn start(client: Client, spool: Spool, labels: Labels, warn: fn(&str)) -> Self {
        let (batches, received) = mpsc::channel();
        let (fresh, backoff, sent, dropped, told_at) = Default::default();
        let courier = Courier { client, spool, warn, fresh, backoff, sent, dropped, told_at };
        Self { labels, batches, thread: thread::spawn(move || courier.run(&received)) }
    }

    pub fn add(&self, profile: &Profile) {
        let _ = self.batches.send(self.labels.requests(profile));
    }

    /// Returns what became of the samples.
    pub fn finish(self) -> String {
        drop(self.batches);
        crate::join(self.thread)
    }
}

struct Courier {
    client: Client,
    spool: Spool,
    warn: fn(&str),
    /// Of the last interval. They go before those on disk.
    fresh: Vec<Request>,
    /// While the store fails: the last pause, and when to try again.
    backoff: Option<(Duration, Instant)>,
    sent: u64,
    dropped: u64,
    told_at: Option<Instant>,
}

impl Courier {
    fn run(mut self, batches: &Receiver<Vec<Request>>) -> String {
        loop {
            let pause = match self.backoff {
                _ if self.fresh.is_empty() && self.spool.is_empty() => Duration::MAX,
                Some((_, until)) => until.saturating_duration_since(Instant::now()),
                None => Duration::ZERO,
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
            if self.backoff.is_some() {
                self.spool_fresh();
            }
        }
        let start = Instant::now();
        while !self.fresh.is_empty()
            && self.backoff.is_none()
            && start.elapsed() < Duration::from_secs(2)
        {
            self.send_fresh();
        }
        self.spool_fresh();
        let [sent, waiting, dropped] = [self.sent, self.spool.samples(), self.dropped].map(grouped);
        format!("{sent} sent, {waiting} spooled, {dropped} dropped")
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
        if self.told_at.is_none_or(|it| it.elapsed() > TELLING_GAP) {
            self.told_at = Some(Instant::now());
            (self.warn)(&format!("dropping samples, {} so far: {why}", grouped(self.dropped)));
        }
    }

    fn send_fresh(&mut self) {
        let round = self.fresh.split_off(self.fresh.len().saturating_sub(PARALLEL_REQUESTS));
        for (request, is_settled) in round.iter().zip(self.send(&Vec::from_iter(&round))) {
            if !is_settled {
                self.keep(request);
            }
        }
    }

    /// One request is enough to tell whether a failing store is back.
    fn send_spooled(&mut self) {
        let (mut entries, mut requests) = (Vec::new(), Vec::new());
        for (entry, request) in
            self.spool.oldest(if self.backoff.is_some() { 1 } else { PARALLEL_REQUESTS })
        {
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
        let settled = entries.into_iter().zip(self.send(&Vec::from_iter(&requests)));
        settled.filter(|it| it.1).for_each(|(entry, _)| self.spool.remove(entry));
    }

    /// Returns, for each, whether it is done with.
    fn send(&mut self, requests: &[&Request]) -> Vec<bool> {
        let answers = thread::scope(|scope| {
            let attempts = Vec::from_iter(
                requests.iter().map(|it| scope.spawn(|| self.client.send(&it.body))),
            );
            Vec::from_iter(
                attempts
                    .into_iter()
                    .map(|it| it.join().unwrap_or(Answer::Refused("rprof failed".into()))),
            )
        });
        let (mut settled, mut failure) = (Vec::new(), None);
        for (request, answer) in requests.iter().zip(answers) {
            settled.push(!matches!(answer, Answer::Later(..)));
            match answer {
                Answer::Accepted => self.sent += request.samples,
                Answer::Refused(why) => {
                    self.drop_samples(request.samples, &format!("the store answers {why}"))
                }
                Answer::Later(why, wait) => failure = Some((why, wait)),
            }
        }
        match failure {
            Some((why, wait)) => self.back_off(&why, wait),
            None if !settled.is_empty() && self.backoff.take().is_some() => {
                (self.warn)(&format!("sending to {} again", self.client.address()));
            }
            None => {}
        }
        settled
    }

    fn back_off(&mut self, why: &str, asked: Option<Duration>) {
        if self.backoff.is_none() {
            (self.warn)(&format!(
                "cannot send to {}, so profiles are spooled: {why}",
                self.client.address()
            ));
        }
        let pause =
            self.backoff.map_or(SHORTEST_BACKOFF, |(last, _)| LONGEST_BACKOFF.min(2 * last));
        // Agents that lost the store together must not come back together.
        let share = 0.5 + f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX) / 2.0;
        let wait = pause.mul_f64(share).max(asked.unwrap_or_default().min(LONGEST_BACKOFF));
        self.backoff = Some((pause, Instant::now() + wait));
    }
}
