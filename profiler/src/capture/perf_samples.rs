//! The perf engine: the kernel sends registers and a copy of the stack, for user space to unwind.

use perf_event::data::endian::Native;
use perf_event::data::parse::{ParseConfig, Parser};
use perf_event::data::{Record, Sample};
use perf_event::{Clock, SampleFlag};
use perf_event_open_sys::bindings::{PERF_RECORD_SAMPLE, perf_event_attr};
use profiler_common::records::{SampleHeader, flag, kind, rest};
use profiler_common::threads::TaskName;
use profiler_common::unwind::{Outcome, perf_registers};
use rustc_hash::FxHashMap;

use super::cgroup_filter::Members;
use super::perf_rings::{PerfRings, Watched};
use super::wakeups::Wakeups;
use super::{
    CaptureError, Event, EventKind, RawSample, Sampling, StackCopy, Trigger, machine, snapshot,
};
use crate::capture::error::failed_to;
use crate::model::{LossKind, Nanos, Pid};

/// A record cannot exceed 64 KB.
const LARGEST_COPY: usize = 60 << 10;
const COPIES_IN_A_RING: usize = 32;
/// Entries of a call chain from here up say whose addresses follow.
pub const FIRST_CONTEXT: u64 = -4095_i64 as u64;
const ABI_32: u64 = 1;
const MAX_REMEMBERED_THREADS: usize = 1 << 16;

pub struct PerfSamples {
    rings: PerfRings,
    /// For each thread and CPU, the event whose samples count, in case a thread has two.
    chosen_events: FxHashMap<(u32, u32), u64>,
    /// Each thread's name, and whether it is a kernel thread.
    names: FxHashMap<Pid, ([u8; 16], bool)>,
    /// The target's processes, if the events watch others too.
    members: Option<Members>,
    lost: u64,
    throttles: u64,
}

impl PerfSamples {
    pub fn open(watched: Watched, trigger: Trigger) -> Result<Self, CaptureError> {
        let event = |ring_bytes: usize| {
            let fields =
                SampleFlag::TID | SampleFlag::TIME | SampleFlag::ID | SampleFlag::CALLCHAIN;
            let mut event = trigger.builder();
            event
                .sample(fields | SampleFlag::REGS_USER | SampleFlag::STACK_USER)
                .sample_regs_user(perf_registers())
                .sample_stack_user((ring_bytes / COPIES_IN_A_RING).clamp(4096, LARGEST_COPY) as u32)
                .exclude_callchain_user(true)
                .exclude_callchain_kernel(!machine::may_sample_kernel())
                .exclude_kernel(!machine::may_sample_kernel())
                .exclude_idle(matches!(trigger, Trigger::Clock(_)))
                .clockid(Clock::MONOTONIC)
                .wakeup_watermark(ring_bytes / 4);
            event
        };
        let ring_bytes = machine::share_of_each_cpu(64 << 20).clamp(256 << 10, 4 << 20);
        let rings = PerfRings::open(watched, ring_bytes, Some(trigger), None, event);
        let rings = rings.map_err(|cause| trigger.explain(cause))?;
        let (chosen_events, names, lost, throttles) = Default::default();
        Ok(Self { rings, chosen_events, names, members: None, lost, throttles })
    }

    pub fn keeping(self, members: Members) -> Self {
        Self { members: Some(members), ..self }
    }

    fn name(&mut self, task: &mut TaskName) {
        let (pid, tid) = (Pid(task.pid), Pid(task.tid));
        let known = self.names.get(&tid).copied().or_else(|| {
            let (name, is_kernels) = snapshot::thread_name(tid)?;
            Some(*self.names.entry(tid).or_insert((fixed_name(&name), is_kernels)))
        });
        let (name, is_kernels) = known.or(self.names.get(&pid).copied()).unwrap_or_default();
        task.name = name;
        task.flags |= if is_kernels { flag::KERNEL_THREAD } else { 0 };
    }
}

/// A name as the kernel keeps it.
pub fn fixed_name(name: &str) -> [u8; 16] {
    let (mut bytes, name) = ([0; 16], &name.as_bytes()[..name.floor_char_boundary(15)]);
    bytes[..name.len()].copy_from_slice(name);
    bytes
}

/// Reads a sample as far as its call chain. A kernel thread's has no user registers after that,
/// and perf-event-data refuses it for their lack.
pub fn without_user_state<'a>(body: &'a [u8], config: &ParseConfig<Native>) -> Option<Sample<'a>> {
    let fields = (SampleFlag::RAW.bits() - 1) | SampleFlag::IDENTIFIER.bits();
    let mut shorter = perf_event_attr::default();
    shorter.sample_type = config.sample_type().bits() & fields;
    shorter.read_format = config.read_format().bits();
    Parser::new(body, ParseConfig::<Native>::from(shorter)).parse().ok()
}

fn convert(sample: &Sample, cpu: u32) -> Option<RawSample> {
    let mut addresses = sample.callchain()?.to_vec();
    addresses.retain(|&it| it < FIRST_CONTEXT);
    let (pid, tid) = (sample.pid()? as i32, sample.tid()? as i32);
    // A task that has been reaped, and is running its last instructions, has -1 for both.
    let flags = if pid <= 0 || tid <= 0 { flag::FOREIGN } else { 0 };
    let [pid, tid] = [pid, tid].map(|id| if flags == 0 { id as u32 } else { 0 });
    let mut header = SampleHeader {
        kind: kind::SAMPLE,
        cpu,
        time: sample.time()?,
        task: TaskName { pid, tid, flags, ..TaskName::default() },
        rest: rest::RATIONED,
        kernel_frames: addresses.len() as u16,
        ..SampleHeader::default()
    };
    let (bytes, mut stack) = (sample.stack_user().unwrap_or_default(), StackCopy::default());
    let is_in_kernel = !addresses.is_empty();
    match sample.regs_user().filter(|it| flags == 0 && !it.regs.is_empty()) {
        Some(registers) if registers.abi.0 == ABI_32 => header.outcome = Outcome::Compat32 as u32,
        // A process that is exiting, or is between two programs, has no stack.
        Some(registers) if !(is_in_kernel && bytes.is_empty()) => {
            header.cursor.load_perf_registers(&registers.regs, is_in_kernel)?;
            (header.user_frames, header.outcome) = (1, Outcome::RuleNotInstalled as u32);
            addresses.push(header.cursor.address());
            stack.push(header.cursor.stack_pointer(), bytes);
        }
        _ => {}
    }
    Some(RawSample { header, addresses, stack, side_walk: Default::default(), managed: Vec::new() })
}

impl Sampling for PerfSamples {
    fn start(&mut self) -> Result<(), CaptureError> {
        self.rings.start().map_err(failed_to("start the sampling clock"))
    }

    fn stop(&mut self) {
        self.rings.stop();
    }

    fn wakeups(&self) -> &Wakeups {
        self.rings.wakeups()
    }

    fn read_into(&mut self, events: &mut Vec<Event>) {
        if self.chosen_events.len().max(self.names.len()) > MAX_REMEMBERED_THREADS {
            (self.chosen_events, self.names) = Default::default();
        }
        for ring in &mut self.rings.rings {
            let config = ring.sampler.config().clone();
            while let Some(record) = ring.sampler.next_record() {
                let body;
                let parsed = match record.parse_record() {
                    Err(_) if record.ty() == PERF_RECORD_SAMPLE => {
                        body = record.to_contiguous();
                        without_user_state(&body, &config).map(Record::from)
                    }
                    parsed => parsed.ok(),
                };
                match parsed {
                    Some(Record::Sample(sample)) => {
                        let (tid, id) = (sample.tid().unwrap_or(0), sample.id().unwrap_or(0));
                        if *self.chosen_events.entry((tid, ring.cpu)).or_insert(id) != id {
                            continue;
                        }
                        let converted = convert(&sample, ring.cpu);
                        self.lost += u64::from(converted.is_none());
                        events.extend(converted.map(|sample| Event {
                            time: Nanos(sample.header.time),
                            kind: EventKind::Sample(sample.into()),
                        }));
                    }
                    Some(Record::Lost(lost)) => self.lost += lost.lost,
                    Some(Record::Throttle(_)) => self.throttles += 1,
                    Some(_) => {}
                    None => self.lost += 1,
                }
            }
        }
    }

    fn complete(&mut self, events: &mut Vec<Event>) {
        self.members.iter_mut().for_each(|it| it.drop_others(events));
        for event in events {
            match &mut event.kind {
                EventKind::Sample(sample) if sample.header.task.flags == 0 => {
                    self.name(&mut sample.header.task);
                }
                EventKind::Executed { pid: tid, name } | EventKind::Renamed { tid, name, .. } => {
                    self.names.entry(*tid).or_default().0 = fixed_name(name);
                }
                EventKind::Forked { tid, .. } => {
                    self.names.remove(tid);
                    self.rings
                        .rings
                        .iter()
                        .for_each(|it| _ = self.chosen_events.remove(&(tid.0, it.cpu)));
                }
                _ => {}
            }
        }
    }

    fn take_losses(&mut self) -> Vec<(LossKind, u64)> {
        let [lost, throttles] = [&mut self.lost, &mut self.throttles].map(std::mem::take);
        vec![(LossKind::Samples, lost), (LossKind::Throttles, throttles)]
    }

    fn restart_on(&mut self, cpus: &[u32]) {
        self.rings.restart_on(cpus);
        self.chosen_events.clear();
    }
}
