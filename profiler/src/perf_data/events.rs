//! Plays perf's records to the resolver, as the events of a capture.

use perf_event::data::{Record, Sample};
use profiler_common::records::flag;
use profiler_common::threads::TaskName;
use rustc_hash::FxHashMap;

use super::files::{RecordedFiles, RecordedMapping};
use super::framing::{Framed, until_nul};
use super::header::Header;
use super::ordering::Timed;
use super::samples::{self, Setting};
use crate::capture::{Batch, Event, EventKind, fixed_name};
use crate::model::{LossKind, Nanos, Pid, Profile};
use crate::resolve::Resolver;
use crate::text::{self, grouped};

/// In `misc`: a mapping is of data, a new name is from an exec, or a fork is one that perf made up.
const OTHER_SENSE: u16 = 1 << 13;
/// The kernel's mappings have this for their pid, and so has a task that has been reaped.
const NO_PID: u32 = u32::MAX;
const CHUNK_TIME: Nanos = Nanos::from_millis(400);

pub struct Player<'a> {
    header: &'a Header<'a>,
    chosen: Option<usize>,
    is_native: bool,
    resolver: Resolver,
    files: &'a RecordedFiles,
    /// The name of each thread that the resolver has been told of.
    threads: FxHashMap<u32, [u8; 16]>,
    counts: Vec<u64>,
    /// The last value of each counter that is read with another's samples.
    readings: FxHashMap<u64, u64>,
    /// It is `None` before the first sample.
    chunk_start: Option<Nanos>,
    latest: Nanos,
    lost: u64,
    unreadable: u64,
}

impl<'a> Player<'a> {
    pub fn new(
        header: &'a Header,
        chosen: Option<usize>,
        resolver: Resolver,
        files: &'a RecordedFiles,
    ) -> Self {
        let is_native = header.processor.as_ref().is_none_or(|it| it == std::env::consts::ARCH);
        let (threads, readings, chunk_start, latest, lost, unreadable) = Default::default();
        let counts = vec![0; header.events.all.len()];
        Self {
            header,
            chosen,
            is_native,
            resolver,
            files,
            threads,
            counts,
            readings,
            chunk_start,
            latest,
            lost,
            unreadable,
        }
    }

    fn send(&mut self, time: u64, kind: EventKind) {
        self.resolver.import(&Event { time: Nanos(time), kind }, 0);
    }

    /// A file need not say how a thread began, and the resolver follows only those that it saw begin.
    fn introduce(&mut self, pid: u32, tid: u32, time: u64) {
        if self.resolver.processes().get(Pid(pid)).is_none() {
            // As perf writes it, until a record gives the name.
            self.send(time, EventKind::Executed { pid: Pid(pid), name: format!(":{pid}") });
        }
        if tid != pid && !self.threads.contains_key(&tid) {
            self.threads.insert(tid, self.threads.get(&pid).copied().unwrap_or_default());
            self.send(time, EventKind::Forked { parent: Pid(pid), pid: Pid(pid), tid: Pid(tid) });
        }
    }

    pub fn play(&mut self, &Timed { time, event, ref bytes }: &Timed) {
        // A piped file has records at any address, and perf-event-data misreads unaligned arrays.
        let copy = (!bytes.as_ptr().cast::<u64>().is_aligned()).then(|| bytes.to_vec());
        let record = Framed(copy.as_deref().unwrap_or(bytes));
        let has_other_sense = record.misc() & OTHER_SENSE != 0;
        match self.header.events.all[event].parse(record) {
            Some(Record::Sample(sample)) => self.add_sample(&sample, event, time, record.misc()),
            Some(Record::Mmap(map)) if !has_other_sense => {
                let (path, range) =
                    (until_nul(&map.filename), map.addr..map.addr.saturating_add(map.len));
                let mapping =
                    RecordedMapping { path, range, offset: map.pgoff, inode: None, build_id: None };
                self.map(map.pid, &mapping, time);
            }
            Some(Record::Mmap2(map)) if !has_other_sense => {
                let (path, range) =
                    (until_nul(&map.filename), map.addr..map.addr.saturating_add(map.len));
                let (offset, inode, build_id) = (map.pgoff, map.ino(), map.build_id());
                self.map(map.pid, &RecordedMapping { path, range, offset, inode, build_id }, time);
            }
            Some(Record::Comm(comm)) => {
                let (pid, name) = (Pid(comm.pid), text::from_bytes(until_nul(&comm.comm)));
                self.introduce(comm.pid, comm.tid, time);
                self.threads.insert(comm.tid, fixed_name(&name));
                self.send(
                    time,
                    match has_other_sense {
                        true => EventKind::Executed { pid, name },
                        false => EventKind::Renamed { pid, tid: Pid(comm.tid), name },
                    },
                );
            }
            Some(Record::Fork(task)) if !has_other_sense => {
                self.introduce(task.ppid, task.ppid, time);
                self.threads
                    .insert(task.tid, self.threads.get(&task.ptid).copied().unwrap_or_default());
                let [parent, pid, tid] = [task.ppid, task.pid, task.tid].map(Pid);
                self.send(time, EventKind::Forked { parent, pid, tid });
            }
            Some(Record::Exit(task)) => {
                self.send(time, EventKind::Exited { pid: Pid(task.pid), tid: Pid(task.tid) });
            }
            Some(Record::Lost(lost)) => {
                self.lost = self.lost.saturating_add(lost.lost.min(u32::MAX.into()))
            }
            Some(Record::KSymbol(it)) => {
                self.files.kernel.add_symbol(it.addr, it.len.into(), until_nul(&it.name));
            }
            Some(_) => {}
            None => self.unreadable += 1,
        }
    }

    fn map(&mut self, pid: u32, mapping: &RecordedMapping, time: u64) {
        if pid == NO_PID {
            self.files.kernel.add_mapping(mapping);
        } else if let Some(mapping) = self.files.number(mapping) {
            self.introduce(pid, pid, time);
            self.send(time, EventKind::Mapped { pid: Pid(pid), tid: Pid(pid), mapping });
        }
    }

    /// Counts the sample, and returns how much it stands for of the chosen event.
    fn weigh(&mut self, sample: &Sample, event: usize) -> Option<u64> {
        let events = &self.header.events;
        let Some(group) = sample.values().filter(|it| it.entries().all(|it| it.id().is_some()))
        else {
            self.counts[event] += 1;
            let period = sample.period().unwrap_or_else(|| events.all[event].fixed_period());
            return (self.chosen == Some(event)).then_some(period);
        };
        // Under `-e '{a,b}:S'` a sample is one of each event that has moved since the last.
        let mut weight = None;
        for (id, value) in group.entries().filter_map(|it| Some((it.id()?, it.value()))) {
            let growth = value.saturating_sub(self.readings.insert(id, value).unwrap_or(0));
            if let Some(event) = events.with_id(id).filter(|_| growth > 0) {
                self.counts[event] += 1;
                weight = weight.or((self.chosen == Some(event)).then_some(growth));
            }
        }
        weight
    }

    fn add_sample(&mut self, sample: &Sample, event: usize, time: u64, misc: u16) {
        /// Only damage gives more, and the sum of all must not overflow.
        const HEAVIEST: u64 = 1 << 40;
        let Some(weight) = self.weigh(sample, event) else { return };
        let (pid, tid) = (sample.pid().unwrap_or(NO_PID), sample.tid().unwrap_or(NO_PID));
        let task = if pid as i32 >= 0 && tid as i32 >= 0 {
            self.introduce(pid, tid, time);
            TaskName {
                pid,
                tid,
                name: self.threads.get(&tid).copied().unwrap_or_default(),
                ..TaskName::default()
            }
        } else {
            TaskName { flags: flag::FOREIGN, ..TaskName::default() }
        };
        let setting = Setting {
            event: &self.header.events.all[event],
            task,
            time,
            misc,
            is_native: self.is_native,
        };
        let kind = EventKind::Sample(samples::convert(sample, &setting).into());

        let start = *self.chunk_start.get_or_insert_with(|| {
            self.resolver.begin_at(Nanos(time));
            Nanos(time)
        });
        let time = Nanos(time).max(start);
        self.latest = self.latest.max(time);
        self.resolver.import(&Event { time, kind }, weight.min(HEAVIEST));
        if time - start > CHUNK_TIME {
            self.end_chunk();
        }
    }

    fn end_chunk(&mut self) {
        if let count @ 1.. = std::mem::take(&mut self.lost) {
            self.send(self.latest.0, EventKind::Lost { kind: LossKind::Samples, count });
        }
        self.resolver.handle(&Batch::of(Vec::new(), self.latest));
        self.chunk_start = Some(self.latest);
    }

    /// Also returns the samples of each event, and notices.
    pub fn finish(mut self) -> (Profile, Vec<u64>, Vec<String>) {
        self.end_chunk();
        let mut profile = self.resolver.finish(None::<fn(_)>);
        if self.unreadable > 0 {
            profile
                .info
                .flaws
                .push(format!("damaged records were skipped: {}", grouped(self.unreadable)));
        }
        let foreign = self.header.processor.as_ref().filter(|_| !self.is_native).map(|it| {
            format!(
                "it was recorded on {}, and stack copies can be unwound only there",
                text::printable(it)
            )
        });
        (profile, self.counts, foreign.into_iter().collect())
    }
}
