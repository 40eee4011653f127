//! Turns trees whose events have all happened into times on the CPU's clock.
//!
//! Events give only differences. A tree starts no earlier than it was issued, and that is exact
//! whenever the stream was idle; otherwise it starts at its distance from the tree before it.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use super::Listener;
use super::driver::{Driver, Event, allow_calls_during_captures};
use crate::gpu::{Timed, write_tree};
use crate::interop::lock;
use crate::runtime::system;
use crate::wire::gpu::{GpuRecord, WorkKind};

const INTERVAL: Duration = Duration::from_millis(10);
/// Trees past this many are counted as lost.
const MAX_WAITING: usize = 1 << 16;
/// A difference is a float, which over a longer time would lose microseconds.
const LONGEST_DISTANCE: i64 = 10_000_000_000;

pub struct Pending {
    pub name: Vec<u8>,
    pub depth: usize,
    pub issued: u64,
    pub begin: Event,
    pub end: Option<Event>,
}

pub struct Tree {
    pub driver: Driver,
    pub thread: u32,
    /// Outermost first.
    pub spans: Vec<Pending>,
    pub listener: Option<Listener>,
}

/// The first event of a context's latest tree.
struct Anchor {
    context: usize,
    context_id: Option<u64>,
    event: Event,
    time: u64,
}

static WAITING: Mutex<VecDeque<Tree>> = Mutex::new(VecDeque::new());
static ANCHORS: Mutex<Vec<Anchor>> = Mutex::new(Vec::new());
/// The process in which the thread runs.
static COLLECTOR: AtomicU32 = AtomicU32::new(0);

pub fn submit(tree: Tree) {
    if COLLECTOR.swap(std::process::id(), Relaxed) != std::process::id() {
        // SAFETY: the function is safe. The driver's own handler, which is older, runs after it.
        unsafe { libc::atexit(collect_at_exit) };
        let _ = thread::Builder::new().name("rprof-events".into()).spawn(|| {
            allow_calls_during_captures();
            while COLLECTOR.load(Relaxed) != 0 {
                collect();
                thread::sleep(INTERVAL);
            }
        });
    }
    let mut waiting = lock(&WAITING);
    if waiting.len() < MAX_WAITING {
        waiting.extend(Some(tree).filter(|tree| !tree.spans.is_empty()));
    } else {
        drop(waiting);
        GpuRecord::lost(tree.spans.len() as u64).write();
        tree.driver.with_context(|| {
            tree.events().for_each(|it| tree.driver.destroy(it));
            Some(())
        });
    }
}

extern "C" fn collect_at_exit() {
    if COLLECTOR.swap(0, Relaxed) == std::process::id() {
        collect();
        let unfinished = lock(&WAITING).drain(..).map(|tree| tree.spans.len() as u64).sum();
        if unfinished > 0 {
            GpuRecord::lost(unfinished).write();
        }
    }
}

/// Reports the trees that have finished, and leaves the rest.
pub fn collect() {
    let mut anchors = lock(&ANCHORS);
    let (mut trees, mut blocked) = (std::mem::take(&mut *lock(&WAITING)), Vec::new());
    trees.retain_mut(|tree| {
        let driver = tree.driver;
        // A thread's trees go out in order, and asking about each of a long queue would be slow.
        let is_pending = || Some(tree.events().rev().any(|event| driver.is_pending(event)));
        if blocked.contains(&tree.thread) || driver.with_context(is_pending) == Some(true) {
            blocked.extend(Some(tree.thread).filter(|it| !blocked.contains(it)));
            return true;
        }
        match driver.with_context(|| tree.settle(&mut anchors)) {
            Some(spans) => tree.report(&spans),
            None => GpuRecord::lost(tree.spans.len() as u64).write(),
        }
        false
    });
    let mut waiting = lock(&WAITING);
    trees.append(&mut waiting);
    *waiting = trees;
}

impl Tree {
    fn events(&self) -> impl DoubleEndedIterator<Item = Event> {
        self.spans.iter().flat_map(|span| [Some(span.begin), span.end]).flatten()
    }

    /// Destroys its events, but for the first, which becomes its context's anchor.
    fn settle(&self, anchors: &mut Vec<Anchor>) -> Option<Vec<Timed>> {
        let (driver, root, context) =
            (self.driver, self.spans.first()?, self.driver.context as usize);
        let offset =
            |event: Event| driver.nanos_between(root.begin, event).map(|it| it.max(0) as u64);
        let offsets = self.spans.iter().map(|it| Some((offset(it.begin)?, offset(it.end?)?)));
        let offsets: Option<Vec<(u64, u64)>> = offsets.collect();
        let (anchor, context_id) =
            (anchors.extract_if(.., |it| it.context == context).next(), driver.context_id());
        // A reset has freed the event.
        let anchor = anchor.filter(|it| it.context_id == context_id);
        let by_anchor = anchor.and_then(|Anchor { event, time, .. }| {
            let distance =
                driver.nanos_between(event, root.begin).filter(|it| it.abs() < LONGEST_DISTANCE);
            driver.destroy(event);
            time.checked_add_signed(distance?)
        });
        self.events().skip(usize::from(offsets.is_some())).for_each(|event| driver.destroy(event));

        let spans = self.spans.iter().zip(offsets?);
        let earliest =
            spans.clone().map(|(it, (begin, _))| it.issued.saturating_sub(begin)).max()?;
        let latest = system::now().saturating_sub(spans.clone().map(|(_, (_, end))| end).max()?);
        let origin = by_anchor.unwrap_or(0).min(latest).max(earliest);
        anchors.push(Anchor { context, context_id, event: root.begin, time: origin });
        let timed = |(it, (begin, end)): (&Pending, (u64, u64))| {
            let (start, end) = (origin + begin, origin + end.max(begin));
            Timed { name: it.name.clone(), depth: it.depth, issued: it.issued, start, end }
        };
        Some(spans.map(timed).collect())
    }

    fn report(&mut self, spans: &[Timed]) {
        let mut common = GpuRecord::new(WorkKind::EventSpan, &[], [0; 2]);
        common.stream = self.thread;
        write_tree(common, spans);
        self.listener.take().into_iter().for_each(|listener| listener(spans));
    }
}
