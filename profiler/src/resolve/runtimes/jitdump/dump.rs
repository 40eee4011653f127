//! Follows one jitdump through time, so that each sample has the code that was there when it was taken.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use profiler_common::unwind::Rule;
use tracing::warn;
use zerocopy::FromBytes;

use super::records::{self, FileHeader, Lines, Record, RecordHeader};
use crate::binary::{CodeFile, rules};
use crate::model::{CodeKind, Frame, FrameId, Module, Nanos, Profile};
use crate::resolve::runtimes::code_ranges::CodeRanges;
use crate::resolve::runtimes::perf_map::{Function, parse_name};

const HEADER_BYTES: u64 = size_of::<RecordHeader>() as u64;
/// The most that is read of a function's name, and of its tables.
const MOST_OF_LOAD: u64 = 8192;
const MOST_OF_TABLES: u64 = 4 << 20;
const MOST_DECODED: u64 = 64 << 10;
/// A long file is caught up with over several batches.
const RECORDS_IN_BATCH: u32 = 50_000;
const MAX_WAITING: usize = 1 << 20;
/// The samples of an address in one such stretch wait for their name together.
const STRETCH: Nanos = Nanos::from_millis(500);
const ADDRESS_BITS: u32 = 48;
/// V8's lines allow for the header that `perf inject` puts before the code.
const V8_LINE_OFFSET: u64 = 0x40;

#[derive(Default)]
struct Code {
    name: String,
    lines: Lines,
    eh_frame: Box<[u8]>,
    /// Where the file has its instructions, and the rules from them, for want of a table.
    instructions: Range<u64>,
    rules: OnceCell<Vec<(u64, Option<Rule>)>>,
}

pub struct Dump {
    pub file: Arc<CodeFile>,
    module: Module,
    code: CodeRanges<Code>,
    /// The tables of the function that is loaded next.
    coming: Code,
    length: u64,
    /// Where the next record starts, once the file's header has been read.
    position: Option<u64>,
    next: Option<RecordHeader>,
    has_our_clock: bool,
    /// When `length` was taken. No record can be later on our clock.
    checked_at: Nanos,
    allowance: u32,
    /// The keys of frames that were sampled before their records were written, in order of time.
    waiting: VecDeque<(Nanos, u64)>,
    /// The records cannot be followed any further.
    is_damaged: bool,
}

impl Dump {
    pub fn new(file: Arc<CodeFile>, now: Nanos) -> Self {
        let module = Module { fingerprint: now.0, ..Module::named(&file.module().path) };
        let (code, coming, waiting, position, next) = Default::default();
        let (length, allowance, has_our_clock, is_damaged) = Default::default();
        let mut dump = Self {
            file,
            module,
            code,
            coming,
            length,
            position,
            next,
            has_our_clock,
            checked_at: now,
            allowance,
            waiting,
            is_damaged,
        };
        dump.look_again(now);
        dump
    }

    /// Takes in what has been written since.
    pub fn look_again(&mut self, now: Nanos) {
        let length = self.file.file().and_then(|it| it.metadata().ok()).map(|it| it.len());
        (self.length, self.checked_at) = (length.unwrap_or(self.length), now);
        self.allowance = RECORDS_IN_BATCH;
    }

    fn read(&self, start: u64, bytes: u64) -> Option<Vec<u8>> {
        let mut read = vec![0; (start + bytes <= self.length).then_some(bytes)? as usize];
        self.file.file()?.read_exact_at(&mut read, start).ok().map(|()| read)
    }

    fn give_up<T>(&mut self, position: u64) -> Option<T> {
        warn!(
            "{} is damaged at byte {position}, so its code goes unnamed from there on",
            self.module.path
        );
        // What it has said so far may have been replaced since.
        (self.code, self.is_damaged) = (CodeRanges::default(), true);
        None
    }

    /// The next record's start and header, if all of it has been written.
    fn peek(&mut self) -> Option<(u64, RecordHeader)> {
        if self.is_damaged {
            return None;
        } else if self.position.is_none() {
            let header =
                FileHeader::read_from_bytes(&self.read(0, size_of::<FileHeader>() as u64)?).ok()?;
            if header.magic != records::MAGIC {
                return self.give_up(0);
            }
            (self.position, self.has_our_clock) =
                (Some(header.bytes.into()), header.flags & records::HAS_TICKS == 0);
        }
        let position = self.position?;
        if self.next.is_none() {
            self.next = RecordHeader::read_from_bytes(&self.read(position, HEADER_BYTES)?).ok();
        }
        match self.next? {
            header if u64::from(header.bytes) < HEADER_BYTES => self.give_up(position),
            header => {
                (position + u64::from(header.bytes) <= self.length).then_some((position, header))
            }
        }
    }

    /// Applies the records up to `time`. Returns false if the runtime may still hold some back.
    fn advance(&mut self, time: Nanos) -> bool {
        while let Some((position, header)) = self.peek() {
            self.has_our_clock &= header.time < (self.checked_at + STRETCH).0;
            if self.has_our_clock && header.time > time.0 {
                return true;
            } else if self.allowance == 0 {
                return false;
            }
            let end = position + u64::from(header.bytes);
            let most = if header.kind == records::LOAD { MOST_OF_LOAD } else { MOST_OF_TABLES };
            let body = self
                .read(position + HEADER_BYTES, (u64::from(header.bytes) - HEADER_BYTES).min(most));
            body.as_ref()
                .and_then(|it| records::parse(header.kind, it))
                .into_iter()
                .for_each(|it| self.apply(it, end));
            (self.position, self.next) = (Some(end), None);
            self.allowance -= 1;
        }
        // A buffer that fills is written without regard for where records end.
        self.position == Some(self.length)
    }

    /// `end` is where the record ends in the file.
    fn apply(&mut self, record: Record, end: u64) {
        let was_full = self.code.is_full();
        match record {
            Record::Lines(lines) => self.coming.lines = lines,
            Record::Unwinding(eh_frame) => self.coming.eh_frame = eh_frame.into(),
            Record::Load(addresses, name) => {
                let instructions = end.saturating_sub(addresses.end - addresses.start)..end;
                let mut code = Code { name, instructions, ..std::mem::take(&mut self.coming) };
                if code.lines.start != addresses.start {
                    code.lines = Lines::default();
                }
                let Code { name, lines, eh_frame, .. } = &code;
                let bytes = size_of::<Code>()
                    + name.len()
                    + lines.file.len()
                    + size_of_val(&*lines.rows)
                    + eh_frame.len();
                self.code.insert(addresses, code, bytes);
            }
            Record::Move { from, to } => {
                self.code
                    .remove(from)
                    .into_iter()
                    .for_each(|(code, bytes)| self.code.insert(to.clone(), code, bytes));
            }
        }
        if self.code.is_full() && !was_full {
            warn!(
                "{} has over 128 MB of names and tables, so newer code goes unnamed",
                self.module.path
            );
        }
    }

    fn function_at(&self, address: u64) -> Option<Function<'_>> {
        let (Code { name, lines, .. }, offset) = self.code.at(address)?;
        let mut function = parse_name(name);
        let address =
            lines.start.wrapping_add(offset + function.place.map_or(0, |_| V8_LINE_OFFSET));
        let file = lines.file.trim_start_matches("file://");
        if let Some(&(_, line)) =
            lines.rows[..lines.rows.partition_point(|it| it.0 <= address)].last()
            && function.place.is_none_or(|it| it.0 == file)
        {
            function.place = Some((file, line));
        } else if let (None, Some(&(_, line))) = (function.place, lines.rows.first()) {
            function.place = Some((file, line));
        }
        Some(function)
    }

    /// The records may not be followed beyond a sample that still waits.
    fn reach(&mut self, time: Nanos) -> bool {
        self.waiting.is_empty() && self.advance(time)
    }

    pub fn name_at(&mut self, address: u64, time: Nanos) -> Option<&str> {
        self.reach(time).then(|| Some(&*self.code.at(address)?.0.name))?
    }

    /// `None` leaves the frame to its frame pointer.
    pub fn rule_at(&mut self, address: u64, time: Nanos) -> Option<Rule> {
        self.reach(time);
        let (code, offset) = self.code.at(address)?;
        rules::rule_in_generated(&code.eh_frame, offset).or_else(|| {
            let rules = code.rules.get_or_init(|| {
                let Range { start, end } = code.instructions;
                let bytes = self.read(start, (end - start).min(MOST_DECODED)).unwrap_or_default();
                // .NET lays such a frame over that of the slower code, and its frame pointer skips the caller.
                rules::rules_of_function(&bytes, !code.name.ends_with("OSR]"))
            });
            rules[..rules.partition_point(|it| it.0 <= offset)].last()?.1
        })
    }

    pub fn frame(&mut self, address: u64, time: Nanos, profile: &mut Profile) -> Option<FrameId> {
        if self.reach(time) {
            let symbol = self.function_at(address)?.symbol(profile);
            return Some(profile.frames.intern(Frame::Named {
                symbol,
                kind: CodeKind::Jit,
                module: None,
            }));
        } else if self.is_damaged || self.waiting.len() >= MAX_WAITING {
            return None;
        }
        let (module, key) = (
            profile.modules.intern(self.module.clone()),
            (time.0 / STRETCH.0) << ADDRESS_BITS | address,
        );
        let known = profile.frames.len();
        let frame = profile.frames.intern(Frame::Generated { module, key });
        self.waiting.extend((profile.frames.len() > known).then_some((time, key)));
        Some(frame)
    }

    /// Names the frames whose records have come. With `is_last`, no more will.
    pub fn name_waiting(&mut self, is_last: bool, profile: &mut Profile) {
        self.allowance = if is_last { u32::MAX } else { self.allowance };
        while let Some(&(time, key)) = self.waiting.front()
            && (self.advance(time) || is_last)
        {
            self.waiting.pop_front();
            let frame = profile
                .modules
                .get(&self.module)
                .and_then(|module| profile.frames.get(&Frame::Generated { module, key }));
            if let Some((frame, function)) = frame.zip(self.function_at(key % (1 << ADDRESS_BITS)))
            {
                let symbol = function.symbol(profile);
                profile.name_frame(frame, [symbol].into());
            }
        }
    }
}
