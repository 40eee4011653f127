//! Pairs the hits of timed functions, and of pairs of USDT probes, into spans.
//!
//! A call goes by where its frame is, so an exit can match only its own entry. A call is gone from
//! its thread once a hit comes from higher up the stack, or a whole stack lacks its return address.
//! If an unwinder has just run it ended there. Otherwise it may only be suspended, and is kept.

use std::collections::BTreeMap;

use profiler_common::probes::{Hit, action};

use super::{MAX_DEPTH, Open, Sink, Spans, Thread};
use crate::model::{
    Chunk, Copier, Nanos, Pid, Span, SpanKind, StackId, StringId, TagId, span_flag,
};
use crate::resolve::unwind::UserFrame;

/// Calls past these limits are counted, and not timed.
const MAX_RECURSION: usize = 1 << 17;
const MAX_SUSPENDED: usize = 1 << 17;
/// An unwinder that ran longer ago than this does not explain a call's absence.
const UNWINDING: Nanos = Nanos::from_millis(2);
/// The hits of two probes on one instruction are no further apart, unless the thread is interrupted.
const SAME_TRAP: Nanos = Nanos(50_000);
/// How far after a return address its probe can be.
pub const RETURN_SITE_BYTES: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    goroutine: u64,
    probe: u32,
    frame: u64,
}

impl Key {
    fn of(hit: &Hit) -> Self {
        Self { goroutine: hit.goroutine, probe: hit.probe, frame: hit.frame }
    }
}

#[derive(Clone, Copy)]
pub struct Call {
    key: Key,
    /// Where the call returns to, or `None` for a span between two USDT probes.
    return_address: Option<u64>,
    may_jump_out: bool,
    began: Nanos,
    /// The thread that the call began on, and the time that probes had taken from it by then.
    injected: (u32, u64),
}

/// What is known of a thread's calls.
#[derive(Clone, Copy, Default)]
pub struct Evidence {
    /// When all of the thread's calls were last seen to be open.
    confirmed: Nanos,
    unwinder_ran: Option<Nanos>,
    /// The latest hit's thread, and the time that probes had taken from it by then.
    injected: (u32, u64),
    losses: u16,
}

impl Evidence {
    fn is_unwinding(&self, open: &Open) -> bool {
        let is_recent = |time| open.span.start <= time && self.confirmed - time < UNWINDING;
        self.unwinder_ran.is_some_and(is_recent)
    }

    /// Returns the time until which an open span that is cut off at `now` is sure to have lasted.
    pub fn lasted_until(&self, open: &Open, now: Nanos) -> Nanos {
        let may_be_gone = |call: Call| {
            call.return_address.is_some() && (call.may_jump_out || self.is_unwinding(open))
        };
        if open.call.is_some_and(may_be_gone) { self.confirmed.min(now) } else { now }
    }
}

/// Calls that have left their threads and may resume, each with the last time it was seen.
#[derive(Default)]
pub struct Suspended(BTreeMap<Key, (Open, Nanos)>);

impl Suspended {
    pub fn cut_off(&mut self, chunk: &mut Chunk) {
        chunk.spans.extend(std::mem::take(&mut self.0).into_values().map(unfinished));
    }

    pub fn renumber(&mut self, copy: &mut Copier) {
        self.0.values_mut().for_each(|(open, _)| open.span = copy.span(open.span));
    }

    fn has_caller_of(&self, key: Key) -> bool {
        key.goroutine != 0 && self.0.range(key..=Key { frame: u64::MAX, ..key }).next().is_some()
    }
}

fn unfinished((open, last_seen): (Open, Nanos)) -> Span {
    open.ended(last_seen, span_flag::UNFINISHED)
}

fn finished(open: Open, hit: &Hit) -> Span {
    corrected(open, open.ended(Nanos(hit.time), 0), (hit.tid, hit.injected))
}

/// What probes took is known only if the call ends on the thread that it began on.
fn corrected(open: Open, span: Span, (tid, injected): (u32, u64)) -> Span {
    let before = open.call.map(|it| it.injected).filter(|(began_on, _)| *began_on == tid);
    let injected = before.map_or(Nanos(0), |(_, before)| Nanos(injected) - Nanos(before));
    Span { injected: injected.min(span.length), ..span }
}

impl Thread {
    fn confirm(&mut self, hit: &Hit) {
        (self.evidence.confirmed, self.latest) = (Nanos(hit.time), Nanos(hit.time));
        self.evidence.injected = (hit.tid, hit.injected);
    }

    /// The innermost timed call, and its place among the open spans.
    fn last_call(&self) -> Option<(usize, Call)> {
        let mut opens = self.open.iter().enumerate().rev();
        opens.find_map(|(at, it)| Some((at, it.call.filter(|it| it.return_address.is_some())?)))
    }

    /// A span that ends before one inside it does not nest.
    fn take_out(&mut self, at: usize, sink: &mut Sink) -> Open {
        let mut open = self.open.remove(at);
        if at < self.open.len() {
            open.stop_nesting(sink);
        }
        open
    }

    fn drop_calls(
        &mut self,
        gone: &mut Suspended,
        sink: &mut Sink,
        is_gone: impl Fn(&Call) -> bool,
    ) {
        while let Some((at, call)) = self.last_call().filter(|(_, call)| is_gone(call)) {
            let (mut open, last_seen) = (self.take_out(at, sink), self.evidence.confirmed);
            if self.evidence.is_unwinding(&open) {
                let span = open.ended(last_seen, span_flag::UNWOUND);
                sink.chunk.spans.push(corrected(open, span, self.evidence.injected));
                continue;
            }
            open.stop_nesting(sink);
            let no_room = match gone.0.len() {
                ..MAX_SUSPENDED => gone.0.insert(call.key, (open, last_seen)),
                _ => Some((open, last_seen)),
            };
            sink.chunk.spans.extend(no_room.map(unfinished));
        }
    }
}

impl Spans {
    /// Every hit comes here first. Lost ones must not leave an entry to pair with a later exit.
    pub fn check_losses(&mut self, hit: &Hit, chunk: &mut Chunk) {
        let Some(thread) = self.threads.get_mut(&Pid(hit.tid)) else { return };
        if std::mem::replace(&mut thread.evidence.losses, hit.losses) != hit.losses {
            self.interrupt(Some(Pid(hit.tid)), chunk);
            self.suspended.cut_off(chunk);
        }
    }

    /// Some function has been entered, so no call can be open at its depth or below.
    pub fn witness(&mut self, hit: &Hit, sink: &mut Sink) {
        let Some(thread) = self.threads.get_mut(&Pid(hit.tid)) else { return };
        let (unwinder_ran, is_seen_returning) =
            (thread.evidence.unwinder_ran, self.probed_returns.contains(&hit.return_address));
        // A call goes on if it has made a tail call, or this is the same call under another name.
        let goes_on = |call: &Call| {
            let is_other = call.key.probe != hit.probe;
            (call.key.frame, call.return_address) == (hit.frame, Some(hit.return_address))
                && unwinder_ran.is_none_or(|time| time < call.began)
                && (call.may_jump_out && (is_other || is_seen_returning)
                    || is_other && Nanos(hit.time) - call.began < SAME_TRAP)
        };
        thread.drop_calls(&mut self.suspended, sink, |call| {
            call.key.goroutine != hit.goroutine || call.key.frame <= hit.frame && !goes_on(call)
        });
        thread.confirm(hit);
    }

    pub fn note_unwinder(&mut self, hit: &Hit) {
        if let Some(thread) = self.threads.get_mut(&Pid(hit.tid)) {
            thread.evidence.unwinder_ran = Some(Nanos(hit.time));
        }
    }

    /// The thread goes on with another stack.
    pub fn suspend_calls(&mut self, tid: Pid, sink: &mut Sink) {
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.evidence.unwinder_ran = None;
            thread.drop_calls(&mut self.suspended, sink, |_| true);
        }
    }

    /// Ends or suspends the calls that `stack` lacks. It must be whole, and innermost first.
    pub fn check_calls(&mut self, tid: Pid, time: Nanos, stack: &[UserFrame], sink: &mut Sink) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        thread.drop_calls(&mut self.suspended, sink, |call| {
            let to = call.return_address.unwrap_or(0);
            let is_returning =
                |leaf: &UserFrame| leaf.address.wrapping_sub(to) <= RETURN_SITE_BYTES;
            !stack.iter().any(|frame| frame.address == to.wrapping_sub(1))
                && !stack.first().is_some_and(|leaf| call.may_jump_out && is_returning(leaf))
        });
        thread.evidence.confirmed = thread.evidence.confirmed.max(time);
    }

    pub fn enter(&mut self, hit: &Hit, name: StringId, sink: &mut Sink) {
        self.witness(hit, sink);
        let (key, Some(thread)) = (Key::of(hit), self.threads.get_mut(&Pid(hit.tid))) else {
            return;
        };
        sink.chunk.spans.extend(self.suspended.0.remove(&key).map(unfinished));
        let is_same = |open: &&Open| open.call.is_some_and(|it| it.key.probe == hit.probe);
        let outer = thread.open.last().filter(is_same).map(|open| open.span.mark);
        if thread.open.len() >= if outer.is_some() { MAX_RECURSION } else { MAX_DEPTH } {
            return;
        }
        let mark = outer.unwrap_or_else(|| sink.named_mark(thread.marks(), name));
        let mut open = thread.begun(mark, SpanKind::Nested, None);
        let is_reentry = outer.is_some() || self.suspended.has_caller_of(key);
        open.span.flags = span_flag::PROBED | if is_reentry { span_flag::REENTRY } else { 0 };
        open.call = Some(Call {
            key,
            return_address: Some(hit.return_address),
            may_jump_out: hit.action & action::MAY_JUMP_OUT != 0,
            began: Nanos(hit.time),
            injected: (hit.tid, hit.injected),
        });
        thread.open.push(open);
    }

    /// Takes a hit at one of the function's own exits, or at a place that it returns to.
    pub fn leave(&mut self, hit: &Hit, sink: &mut Sink) {
        let (key, Some(thread)) = (Key::of(hit), self.threads.get_mut(&Pid(hit.tid))) else {
            return;
        };
        thread.drop_calls(&mut self.suspended, sink, |call| {
            call.key.goroutine != key.goroutine || call.key.frame < key.frame
        });
        if hit.action & action::RETURNED != 0 && self.probed_returns.len() < MAX_SUSPENDED {
            self.probed_returns.insert(hit.return_address);
        }
        // A call that was last seen before this probe was there may have returned long ago.
        let has_returned = |call: &Call, last_seen: Nanos| match hit.action & action::RETURNED {
            0 => (call.key.goroutine, call.key.frame) == (key.goroutine, key.frame),
            _ => {
                (call.key.frame, call.return_address) == (key.frame, Some(hit.return_address))
                    && last_seen.0 >= hit.since
            }
        };
        let (last_seen, mut is_found) = (thread.evidence.confirmed, false);
        while let Some((at, _)) = thread.last_call().filter(|(_, it)| has_returned(it, last_seen)) {
            let open = thread.take_out(at, sink);
            sink.chunk.spans.push(finished(open, hit));
            is_found = true;
        }
        thread.drop_calls(&mut self.suspended, sink, |call| {
            hit.action & action::RETURNED != 0 && call.key.frame == key.frame
        });
        thread.confirm(hit);
        // With two names for one function, an interrupt between their entries suspends the first.
        let is_also_suspended =
            hit.action & action::LEAVE != 0 && self.suspended.0.contains_key(&key);
        if is_found && !is_also_suspended {
            return;
        }

        if hit.action & action::LEAVE != 0 && !self.suspended.0.contains_key(&key) {
            let holds =
                |it: &Thread| it.open.iter().any(|it| it.call.is_some_and(|it| it.key == key));
            let began_on = self.threads.iter().find(|(_, it)| holds(it)).map(|(&tid, _)| tid);
            began_on.into_iter().for_each(|tid| self.suspend_calls(tid, sink));
        }
        if let Some((open, last_seen)) = self.suspended.0.remove(&key) {
            let is_whole = open.call.is_some_and(|call| has_returned(&call, last_seen));
            let span = if is_whole { finished(open, hit) } else { unfinished((open, last_seen)) };
            sink.chunk.spans.push(span);
        }
    }

    fn probed(
        &mut self,
        hit: &Hit,
        (name, kind): (StringId, SpanKind),
        tags: Option<TagId>,
        sink: &mut Sink,
    ) -> Option<(&mut Thread, Open)> {
        let thread = self.threads.get_mut(&Pid(hit.tid))?;
        thread.latest = Nanos(hit.time);
        let mut open = thread.begun(sink.named_mark(thread.marks(), name), kind, None);
        (open.span.tags, open.span.flags) = (tags, span_flag::PROBED);
        Some((thread, open))
    }

    pub fn add_instant(
        &mut self,
        hit: &Hit,
        name: StringId,
        (tags, stack, flags): (Option<TagId>, Option<StackId>, u8),
        sink: &mut Sink,
    ) {
        if let Some((_, open)) = self.probed(hit, (name, SpanKind::Instant), tags, sink) {
            sink.chunk.spans.push(Span { stack, flags, ..open.span });
        }
    }

    pub fn begin_pair(&mut self, hit: &Hit, name: StringId, tags: Option<TagId>, sink: &mut Sink) {
        let begun = self.probed(hit, (name, SpanKind::Nested), tags, sink);
        if let Some((thread, mut open)) = begun.filter(|(it, _)| it.open.len() < MAX_DEPTH) {
            let (key, injected) = (Key::of(hit), (hit.tid, hit.injected));
            open.call = Some(Call {
                key,
                return_address: None,
                may_jump_out: false,
                began: Nanos(hit.time),
                injected,
            });
            thread.open.push(open);
        }
    }

    /// Ends the span of a pair of USDT probes. `add_tags` is given the tags from its beginning.
    pub fn end_pair(
        &mut self,
        hit: &Hit,
        add_tags: impl FnOnce(Option<TagId>, &mut Sink) -> Option<TagId>,
        sink: &mut Sink,
    ) {
        let Some(thread) = self.threads.get_mut(&Pid(hit.tid)) else { return };
        thread.latest = Nanos(hit.time);
        let is_own = |open: &Open| open.call.is_some_and(|call| call.key.probe == hit.probe);
        if let Some(at) = thread.open.iter().rposition(is_own) {
            let span = finished(thread.take_out(at, sink), hit);
            let tags = add_tags(span.tags, sink);
            sink.chunk.spans.push(Span { tags, ..span });
        }
    }

    /// No exit will come for the calls of a probe that is off.
    pub fn retire(&mut self, probe: u32, time: Nanos, chunk: &mut Chunk) {
        let is_own = |open: &Open| open.call.is_some_and(|call| call.key.probe == probe);
        self.probed_returns.clear();
        for Thread { open, evidence, .. } in self.threads.values_mut() {
            let own = Vec::from_iter(open.extract_if(.., |it| is_own(it)));
            let cut = |open: Open| unfinished((open, evidence.lasted_until(&open, time)));
            chunk.spans.extend(own.into_iter().rev().map(cut));
        }
        let suspended = self.suspended.0.extract_if(.., |key, _| key.probe == probe);
        chunk.spans.extend(suspended.map(|(_, it)| unfinished(it)));
    }
}
