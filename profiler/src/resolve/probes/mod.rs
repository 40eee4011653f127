//! Follows what the prober reports: which probes there are, their counts, and when they are switched.

pub mod frames;
pub mod hits;
mod overhead;
mod totals;

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};

pub use self::hits::Role;
use self::overhead::Overhead;
pub use self::totals::Totals;
use super::marks::Marks;
use super::scene::Scene;
use crate::capture::probes::NewHits;
use crate::model::{Chunk, Loss, LossKind, Nanos, Pid, ProbeHits, ProbeKind, Profile, Span};

#[derive(Clone, Debug)]
pub struct Probe {
    pub name: Arc<str>,
    pub kind: ProbeKind,
    pub role: Role,
}

pub enum ProbeNews {
    /// A new probe. Probes are numbered in the order in which they are defined.
    Defined(Probe),
    On(u32),
    Off(u32, Nanos),
    Counted {
        start: Nanos,
        end: Nanos,
        hits: Vec<NewHits>,
    },
    /// A process ran before its probes were in place.
    Late,
    /// A process has had its probes taken out for a while.
    Interrupted(Pid, Nanos),
    /// A request for the totals, which is answered once all that happened before the time is in.
    Question(Nanos, Sender<Totals>),
}

pub struct Probes {
    news: Receiver<ProbeNews>,
    defined: Vec<Probe>,
    questions: Vec<(Nanos, Sender<Totals>)>,
    /// The probes whose open calls are to be ended, in one process or in all, and when. That waits
    /// until the hits before then are in.
    retirements: Vec<(u32, Option<Pid>, Nanos)>,
    totals: Totals,
    overhead: Overhead,
}

impl Probes {
    pub fn new(news: Receiver<ProbeNews>) -> Self {
        let (defined, questions, retirements, totals, overhead) = Default::default();
        Self { news, defined, questions, retirements, totals, overhead }
    }

    pub fn is_empty(&self) -> bool {
        self.defined.is_empty()
    }

    pub fn get(&self, probe: u32) -> Option<Probe> {
        self.defined.get(probe as usize).cloned()
    }

    /// Call this before a batch, because a probe is defined before it can be hit. `cpu` is all the
    /// CPU time that has been sampled so far.
    pub fn read_news(&mut self, time: Nanos, cpu: Nanos, scene: &mut Scene) {
        while let Ok(news) = self.news.try_recv() {
            match news {
                ProbeNews::Defined(probe) => self.defined.push(probe),
                ProbeNews::On(probe) => self.add_hits(probe, (time, time), None, scene),
                ProbeNews::Off(probe, time) => self.retirements.push((probe, None, time)),
                ProbeNews::Interrupted(pid, since) => {
                    let probes = 0..self.defined.len() as u32;
                    self.retirements.extend(probes.map(|it| (it, Some(pid), since)));
                    self.add_gap(time, scene.sink.chunk);
                }
                ProbeNews::Counted { start, end, hits } => {
                    hits.iter()
                        .for_each(|it| self.add_hits(it.probe, (start, end), Some(it), scene));
                    self.overhead.judge((start, end), cpu);
                }
                ProbeNews::Late => self.add_gap(time, scene.sink.chunk),
                ProbeNews::Question(time, reply) => self.questions.push((time, reply)),
            }
        }
    }

    fn add_gap(&mut self, time: Nanos, chunk: &mut Chunk) {
        chunk.losses.push(Loss { time, kind: LossKind::LateProbes, count: 1 });
        self.totals.late += 1;
    }

    pub fn add_lost_hits(&mut self, count: u64) {
        self.totals.lost_hits += count;
    }

    fn add_hits(
        &mut self,
        probe: u32,
        (start, end): (Nanos, Nanos),
        hits: Option<&NewHits>,
        scene: &mut Scene,
    ) {
        let Some(probe) = self.defined.get(probe as usize) else { return };
        if let Some(hits) = hits {
            self.totals.functions.entry(Arc::clone(&probe.name)).or_default().calls += hits.calls;
            self.overhead.add(&probe.name, hits.cost);
        } else if probe.kind == ProbeKind::Support {
            return;
        }
        let track = hits.and_then(|hits| scene.track_of(&hits.task));
        scene.sink.chunk.probe_hits.push(ProbeHits {
            start,
            length: end - start,
            track,
            name: scene.sink.profile.strings.intern_str(&probe.name),
            kind: probe.kind,
            calls: hits.map_or(0, |hits| hits.calls),
            cost: hits.map_or(Nanos(0), |hits| hits.cost),
        });
    }

    pub fn retire(&mut self, complete_until: Nanos, marks: &mut Marks, chunk: &mut Chunk) {
        let due = self.retirements.extract_if(.., |(.., time)| *time <= complete_until);
        due.for_each(|(probe, pid, time)| marks.retire(probe, pid, time, chunk));
    }

    pub fn add_spans(&mut self, profile: &Profile, spans: &[Span]) {
        if !self.is_empty() {
            self.totals.add_spans(profile, spans);
        }
    }

    /// Calls that are still open add their time so far, so that a reset leaves that behind.
    pub fn answer(&mut self, complete_until: Nanos, profile: &Profile, marks: &Marks) {
        for (_, reply) in self.questions.extract_if(.., |(time, _)| *time <= complete_until) {
            let mut totals = self.totals.clone();
            totals.add_spans(profile, &marks.open_spans(complete_until));
            let _ = reply.send(totals);
        }
    }

    /// Whoever waits for an answer is told that there will be none.
    pub fn refuse_questions(&mut self) {
        self.questions.clear();
    }
}
