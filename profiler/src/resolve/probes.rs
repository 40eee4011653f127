//! The resolver's share of probes: their hits, their counts, and their being switched on and off.

use super::ledger::ProbeNews;
use super::stack::UserFrame;
use super::{Resolver, Role};
use crate::capture::ProbeHit;
use crate::capture::probes::NewHits;
use crate::model::{FrameId, Loss, LossKind, Nanos, Pid, ProbeHits, ProbeKind};

impl Resolver {
    /// Before a batch, because a probe is defined before it can be hit.
    pub(super) fn read_probe_news(&mut self, time: Nanos) {
        while let Ok(news) = self.ledger.news.try_recv() {
            match news {
                ProbeNews::Defined(probe) => self.ledger.probes.push(probe),
                ProbeNews::On(probe) => self.add_hits(probe, (time, time), None),
                ProbeNews::Off(probe, time) => self.ledger.retirements.push((probe, None, time)),
                ProbeNews::Interrupted(pid, since) => {
                    let probes = 0..self.ledger.probes.len() as u32;
                    self.ledger.retirements.extend(probes.map(|it| (it, Some(pid), since)));
                    self.add_loss(Loss { time, kind: LossKind::LateProbes, count: 1 })
                }
                ProbeNews::Counted { start, end, hits } => {
                    hits.iter().for_each(|it| self.add_hits(it.probe, (start, end), Some(it)));
                    self.ledger.judge((start, end), Nanos(self.tally.samples * self.period.0));
                }
                ProbeNews::Late => {
                    self.add_loss(Loss { time, kind: LossKind::LateProbes, count: 1 })
                }
                ProbeNews::Question(time, reply) => self.ledger.questions.push((time, reply)),
            }
        }
    }

    /// Whoever waits for an answer is told that there will be none.
    pub fn refuse_questions(&mut self) {
        self.read_probe_news(self.chunk.end);
        self.ledger.questions.clear();
    }

    pub(super) fn retire_probes(&mut self, complete_until: Nanos) {
        let due = self.ledger.retirements.extract_if(.., |(.., time)| *time <= complete_until);
        due.for_each(|(probe, pid, time)| self.marks.retire(probe, pid, time, &mut self.chunk));
    }

    fn add_hits(&mut self, probe: u32, (start, end): (Nanos, Nanos), hits: Option<&NewHits>) {
        let Some(probe) = self.ledger.probes.get(probe as usize).cloned() else { return };
        if hits.is_none() && probe.kind == ProbeKind::Support {
            return;
        }
        hits.into_iter().for_each(|hits| self.ledger.add_hits(&probe.name, hits));
        let track = hits.and_then(|hits| self.track_of(&hits.task));
        self.chunk.probe_hits.push(ProbeHits {
            start,
            length: end - start,
            track,
            name: self.profile.strings.intern_str(&probe.name),
            kind: probe.kind,
            calls: hits.map_or(0, |hits| hits.calls),
            cost: hits.map_or(Nanos(0), |hits| hits.cost),
        });
    }

    pub(super) fn add_hit(&mut self, hit: &ProbeHit) {
        let Some(probe) = self.ledger.probes.get(hit.header.probe as usize).cloned() else {
            return;
        };
        self.processes.adopt_if_unknown(Pid(hit.header.pid));
        let Role::LaunchCall { kernel_argument } = probe.role else {
            return self
                .with_marks(|marks, scene| marks.add_hit(hit, &probe.name, probe.role, scene));
        };
        let address = kernel_argument.map(|at| hit.argument(at.into()));
        let kernel = address.and_then(|address| self.code_at(Pid(hit.header.pid), address));
        let name = probe.name.trim_matches(['[', ']']);
        self.with_marks(|marks, scene| marks.add_launch_call(&hit.header, name, kernel, scene));
    }

    fn code_at(&mut self, pid: Pid, address: u64) -> Option<FrameId> {
        let mapping = self.processes.get(pid)?.space.find(address)?;
        let frame = UserFrame {
            file: Some(mapping.file.clone()?),
            offset: mapping.offset_of(address),
            address,
            stack_pointer: 0,
        };
        Some(self.user_frame(pid, &frame))
    }
}
