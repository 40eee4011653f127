//! The async spans of one process that have not closed.

use rprof_marks::wire::record::Op;
use rustc_hash::FxHashMap;

use super::{Open, Sink};
use crate::model::{Copier, Nanos, Span, span_flag};

/// The most tasks that may be open. Records of further ones are counted as lost.
const MAX_TASKS: usize = 1 << 20;

struct Task {
    open: Open,
    last_seen: Nanos,
    /// How many gaps there had been when the task was last seen.
    gaps: u64,
}

#[derive(Default)]
pub struct Tasks {
    /// The open tasks, by the program's own ids.
    open: FxHashMap<u64, Task>,
    /// How many gaps the records have had. A task that is not seen after one may have ended in it.
    pub gaps: u64,
    gaps_when_purged: u64,
    /// When marks were switched on. A task of unknown start is at least this old.
    pub since: Nanos,
}

impl Task {
    /// Returns the task's span, ended at the last time at which it is known to have been open.
    fn unfinished(&self, gaps: u64, now: Nanos) -> Span {
        self.open.ended(if self.gaps == gaps { now } else { self.last_seen }, span_flag::UNFINISHED)
    }
}

impl Tasks {
    pub fn get_mut(&mut self, id: u64) -> Option<&mut Open> {
        self.open.get_mut(&id).map(|task| &mut task.open)
    }

    pub fn all(&self) -> impl Iterator<Item = &Open> {
        self.open.values().map(|task| &task.open)
    }

    /// Takes a begin, an enter or an end. `new` is the task as it would be if it began now.
    /// Returns its number in the profile, unless there is no room for it.
    pub fn apply(&mut self, op: Op, id: u64, mut new: Open, sink: &mut Sink) -> Option<u32> {
        let (now, gaps) = (new.span.start, self.gaps);
        // Ids are used again, so this one's last bearer has lost its end.
        let last_bearer = (op == Op::TaskBegin).then(|| self.open.remove(&id)).flatten();
        sink.chunk.spans.extend(last_bearer.map(|task| task.unfinished(gaps, now)));
        if self.open.len() >= MAX_TASKS
            && std::mem::replace(&mut self.gaps_when_purged, gaps) != gaps
        {
            let doubtful = self.open.extract_if(|_, task| task.gaps != gaps);
            sink.chunk.spans.extend(doubtful.map(|(_, task)| task.unfinished(gaps, now)));
        }
        if self.open.len() >= MAX_TASKS && !self.open.contains_key(&id) {
            *sink.lost += 1;
            return None;
        }

        let task = self.open.entry(id).or_insert_with(|| {
            new.span.task = sink.next_task();
            if op != Op::TaskBegin {
                (new.span.start, new.span.flags) = (self.since.min(now), span_flag::UNKNOWN_START);
            }
            Task { open: new, last_seen: now, gaps }
        });
        (task.last_seen, task.gaps) = (now, gaps);
        let open = task.open;
        if op == Op::TaskEnd {
            self.open.remove(&id);
            sink.chunk.spans.push(open.ended(now, 0));
        }
        Some(open.span.task)
    }

    pub fn unfinished(&self, now: Nanos) -> impl Iterator<Item = Span> {
        self.open.values().map(move |task| task.unfinished(self.gaps, now))
    }

    pub fn renumber(&mut self, copy: &mut Copier) {
        self.open.values_mut().for_each(|task| task.open.span = copy.span(task.open.span));
    }
}
