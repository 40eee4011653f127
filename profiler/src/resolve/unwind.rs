//! Checks the user frames that the kernel found, and finishes the walk where it stopped.

use std::sync::Arc;

use profiler_common::arch::IS_ARM;
use profiler_common::records::{ManagedFrame, managed, rest};
use profiler_common::unwind::{Cursor, Outcome, Rule, StackMemory, register, rule_flag, step};
use zerocopy::{IntoBytes, TryFromBytes};

use super::address_space::{AddressSpace, Mapping};
use super::blocked_thread::BlockedThread;
use super::host::Host;
use super::processes::Process;
use super::rule_store::RuleStore;
use super::runtimes::{Left, Runtimes};
use crate::binary::{CodeFile, FileKey};
use crate::capture::RawSample;
use crate::model::{FileOffset, Nanos, Pid, Truncation};

pub struct UserFrame {
    /// The frame's file, or `None` in generated code.
    pub file: Option<Arc<CodeFile>>,
    pub offset: FileOffset,
    /// An address inside the instruction that the frame is executing.
    pub address: u64,
    /// This is 0 unless it is needed to place an interpreter's frames, or was known anyway.
    pub stack_pointer: u64,
    /// A frame pointer found the caller. This code may not keep one, so callers may be missing.
    pub is_guessed: bool,
    /// It is generated code that is known to keep none, although its runtime has named it.
    pub is_frameless: bool,
    pub managed: Option<ManagedFrame>,
}

impl UserFrame {
    pub fn file_key(&self) -> Option<FileKey> {
        self.file.as_ref().map(|it| it.key)
    }
}

pub struct UserStack {
    /// The frames, innermost first.
    pub frames: Vec<UserFrame>,
    /// Why the frames stop short of the root, if they do.
    pub cut: Option<Truncation>,
}

impl UserStack {
    /// The frames that are in another file than the one before them.
    pub fn first_in_each_file(&self) -> impl Iterator<Item = &UserFrame> {
        let address = |frame: &UserFrame| frame.file.as_ref().map(Arc::as_ptr);
        self.frames.chunk_by(move |a, b| address(a) == address(b)).map(|it| &it[0])
    }

    /// The depth of the innermost frame that is in generated code of which nothing is known.
    pub fn first_generated(&self) -> Option<usize> {
        self.frames.iter().position(|frame| frame.file.is_none() && frame.managed.is_none())
    }
}

/// `spare` has the frames of an earlier stack, whose references to their files may be taken.
pub fn complete(
    sample: &RawSample,
    process: Option<&mut Process>,
    rules: &mut RuleStore,
    runtimes: &mut Runtimes,
    host: &dyn Host,
    spare: &mut [UserFrame],
) -> UserStack {
    let header = &sample.header;
    let time = Nanos(header.time);
    let outcome = Outcome::try_read_from_bytes(header.outcome.as_bytes());
    let outcome = outcome.unwrap_or(Outcome::NoUnwindInfo);
    if header.user_frames == 0 {
        let cut = (outcome == Outcome::Compat32).then_some(Truncation::Compat32);
        return UserStack { frames: Vec::new(), cut };
    }
    let Some(process) = process.filter(|process| process.known_since <= time) else {
        return UserStack { frames: Vec::new(), cut: Some(Truncation::MappingsChanged) };
    };

    if outcome == Outcome::RuleNotInstalled {
        runtimes.prepare_walk(process);
    }
    let jit_rule = runtimes.rule_for_all_generated(process.pid);
    if std::mem::replace(&mut process.space.jit_rule, jit_rule) != jit_rule {
        rules.withdraw(process.pid);
    }
    let mut walk = Walk {
        sample,
        host,
        runtimes,
        space: &process.space,
        frames: Vec::with_capacity(header.user_frames.into()),
        has_met_rule: false,
        last_mapping: None,
        spare,
    };
    let cut = walk.run(outcome, rules).err().filter(|&why| !walk.is_new_thread(why, rules));
    let Walk { frames, has_met_rule, .. } = walk;
    if has_met_rule && !std::mem::replace(&mut process.space.generated_code_has_rules, true) {
        rules.withdraw(Pid(header.task.pid));
    }
    if cut == Some(Truncation::UnknownCode) {
        // The code may have moved there with no event.
        process.doubts.suspect();
    }
    if outcome == Outcome::RuleNotInstalled {
        rules.publish(Pid(header.task.pid), header.image, &mut process.space, time);
    }
    UserStack { frames, cut }
}

struct Walk<'a> {
    sample: &'a RawSample,
    host: &'a dyn Host,
    runtimes: &'a mut Runtimes,
    space: &'a AddressSpace,
    frames: Vec<UserFrame>,
    /// A runtime had a rule for generated code, which the kernel would have left by frame pointer.
    has_met_rule: bool,
    /// Most frames are in the same file as the one before.
    last_mapping: Option<&'a Mapping>,
    spare: &'a mut [UserFrame],
}

impl<'a> Walk<'a> {
    fn run(&mut self, outcome: Outcome, rules: &mut RuleStore) -> Result<(), Truncation> {
        let addresses = self.sample.kernel_and_user_addresses().1;
        if self.sample.header.rest == rest::NOWHERE {
            return self.check_call_chain(addresses, outcome, rules);
        }
        // The kernel left every frame by a rule, except the one at which it handed over.
        let walked = addresses.len() - usize::from(outcome == Outcome::RuleNotInstalled);
        let mut in_runtimes = self.sample.managed.iter().peekable();
        for (depth, &address) in addresses[..walked].iter().enumerate() {
            let stack_pointer =
                self.sample.side_walk.stack_pointers.get(depth).copied().unwrap_or(0);
            let found = in_runtimes.next_if(|it| usize::from(it.depth) == depth).copied();
            if let Some(frame) = found.filter(|it| !managed::is_script(it.kind)) {
                self.push_managed(frame, address, stack_pointer, false);
                continue;
            }
            let mapping = self.push(address, stack_pointer)?;
            self.frames[depth].managed = found;
            let kernel_had_it =
                mapping.generation.is_some_and(|g| g <= self.sample.header.generation);
            if !kernel_had_it || outcome == Outcome::TablesCleared {
                return Err(Truncation::MappingsChanged);
            }
            if found.is_none() && self.rule_of_runtime(mapping, address).is_some() {
                return Err(Truncation::StackNotCopied);
            }
            if self.sample.header.cursor.known & Cursor::HAS_GUESSED != 0 {
                self.frames[depth].is_guessed =
                    rules.rule_at(self.space, mapping, address).has(rule_flag::GUESSED);
            }
        }
        match outcome {
            Outcome::RuleNotInstalled if self.sample.header.rest == rest::IN_THREAD => {
                self.finish_in_thread(rules)
            }
            Outcome::RuleNotInstalled => self.finish(&mut &self.sample.stack, rules),
            ended => self.conclude(ended),
        }
    }

    /// A walk by frame pointers skips the caller of a function that keeps none, and often ends there.
    fn check_call_chain(
        &mut self,
        addresses: &[u64],
        outcome: Outcome,
        rules: &mut RuleStore,
    ) -> Result<(), Truncation> {
        let keeps_none = |rule: Rule| match IS_ARM {
            true => rule.bp_slot == Rule::NOT_SAVED,
            false => rule.base_and_index & 15 != register::BP,
        };
        let mut is_root = false;
        for (depth, &address) in addresses.iter().enumerate() {
            let mapping = match self.push(address, 0) {
                // What was taken for a frame pointer was none.
                Err(_) if self.frames.last().is_some_and(|it| it.is_guessed) => break,
                found => found?,
            };
            if outcome != Outcome::Whole {
                let rule = rules.rule_at(self.space, mapping, address);
                self.frames[depth].is_guessed = rule != Rule::UNUSABLE && keeps_none(rule);
                is_root = rule == Rule::ROOT;
            }
        }
        // A program that keeps frame pointers is called by a C library that may not.
        let ends_in_start_up = matches!(&self.frames[..], [.., callee, _] if !callee.is_guessed);
        let is_lost =
            self.frames.last().is_some_and(|it| it.is_guessed) && !is_root && !ends_in_start_up;
        match outcome {
            Outcome::TooDeep => Err(Truncation::StackNotCopied),
            _ if is_lost => Err(Truncation::NoFramePointer),
            _ => Ok(()),
        }
    }

    /// `None` where a step by frame pointer will do.
    fn rule_of_runtime(&mut self, mapping: &Mapping, address: u64) -> Option<Rule> {
        let header = Some(&self.sample.header).filter(|_| mapping.file.is_none())?;
        let rule = self.runtimes.rule_at(Pid(header.task.pid), address, Nanos(header.time))?;
        let place = |it: &Rule| (it.base_and_index, it.cfa_offset, it.bp_slot);
        let rule = Some(rule).filter(|it| place(it) != place(&Rule::FRAME_POINTER));
        self.has_met_rule |= rule.is_some();
        rule
    }

    /// A new thread returns from `clone` through its parent's code, but on an empty stack. A few
    /// instructions later it branches off to where it is a root.
    fn is_new_thread(&self, why: Truncation, rules: &mut RuleStore) -> bool {
        const NEAR: u64 = 16;
        const SYSTEM_CALL: &[u8] = if IS_ARM { &[1, 0, 0, 0xd4] } else { &[0x0f, 5] };
        let [UserFrame { file: Some(file), offset, address, .. }] = &self.frames[..] else {
            return false;
        };
        let follows_system_call = || {
            let image = file.image()?;
            // While the thread is in the kernel, the address is still inside the call.
            let end = image.address_of(*offset)?.checked_add(SYSTEM_CALL.len() as u64)?;
            memchr::memmem::find(image.code(&(end.checked_sub(NEAR)?..end)), SYSTEM_CALL)
        };
        matches!(why, Truncation::UnreadableStack | Truncation::UnknownCode)
            && follows_system_call().is_some()
            && self.space.find(*address).is_some_and(|mapping| {
                (*address..address + NEAR)
                    .any(|ahead| rules.rule_at(self.space, mapping, ahead) == Rule::ROOT)
            })
    }

    fn finish_in_thread(&mut self, rules: &mut RuleStore) -> Result<(), Truncation> {
        let header = &self.sample.header;
        if let Some(result) = BlockedThread::visit(self.host, header, |it| self.finish(it, rules)) {
            return result;
        }
        self.frames.clear();
        self.push(header.cursor.address(), 0).and(Err(Truncation::StackNotCopied))
    }

    fn finish(
        &mut self,
        stack: &mut impl StackMemory,
        rules: &mut RuleStore,
    ) -> Result<(), Truncation> {
        let mut cursor = self.sample.header.cursor;
        let was_rationed = self.sample.header.rest == rest::RATIONED;
        let most = self.runtimes.most_frames(Pid(self.sample.header.task.pid));
        while self.frames.len() < most {
            self.leave_rest_of_stub(&mut cursor, stack);
            let (pid, stack_pointer) = (Pid(self.sample.header.task.pid), cursor.stack_pointer());
            if let Some(Left { frame, address, may_lack_callers }) =
                self.runtimes.leave_frame(pid, &mut cursor, stack)
            {
                self.push_managed(frame, address, stack_pointer, may_lack_callers == Some(true));
                let why = if was_rationed {
                    Truncation::StackNotCopied
                } else {
                    Truncation::NoUnwindInfo
                };
                may_lack_callers.ok_or(why)?;
                continue;
            }
            let mapping = self.push(cursor.address(), stack_pointer)?;
            let rule = self
                .rule_of_runtime(mapping, cursor.address())
                .unwrap_or_else(|| rules.rule_at(self.space, mapping, cursor.address()));
            if let Some(frame) = self.frames.last_mut().filter(|_| rule.has(rule_flag::GUESSED)) {
                frame.is_guessed = true;
                frame.managed = self.runtimes.describe_frame(pid, frame, &cursor, stack);
            }
            match step(&mut cursor, &rule, stack) {
                Ok(()) => {}
                Err(Outcome::UnreadableStack) if was_rationed => {
                    return Err(Truncation::StackNotCopied);
                }
                Err(ended) => return self.conclude(ended),
            }
        }
        Err(Truncation::TooDeep)
    }

    fn leave_rest_of_stub(&self, cursor: &mut Cursor, stack: &mut impl StackMemory) {
        if self.frames.last().is_some_and(|it| it.file.is_none())
            && let Some(rule) =
                self.runtimes.rule_for_rest_of_stub(Pid(self.sample.header.task.pid))
            && self.space.find(cursor.address()).is_none()
        {
            _ = step(cursor, &rule, stack);
        }
    }

    fn push(&mut self, address: u64, stack_pointer: u64) -> Result<&'a Mapping, Truncation> {
        let time = Nanos(self.sample.header.time);
        let same = self.last_mapping.filter(|it| (it.start..it.end).contains(&address));
        self.last_mapping = same.or_else(|| self.space.find(address));
        let found = self.last_mapping.filter(|it| it.gone_at.is_none_or(|gone| time < gone));
        let mapping = found.ok_or(Truncation::UnknownCode)?;
        if mapping.since > time {
            return Err(Truncation::MappingsChanged);
        }
        // Counting a reference up and down again would be a sixth of the resolver's work.
        let is_same =
            |old: &mut Arc<_>| mapping.file.as_ref().is_some_and(|it| Arc::ptr_eq(it, old));
        let reused = self.spare.get_mut(self.frames.len()).and_then(|it| it.file.take_if(is_same));
        self.frames.push(UserFrame {
            file: reused.or_else(|| mapping.file.clone()),
            offset: mapping.offset_of(address),
            address,
            stack_pointer,
            is_guessed: false,
            is_frameless: false,
            managed: None,
        });
        Ok(mapping)
    }

    fn push_managed(
        &mut self,
        frame: ManagedFrame,
        address: u64,
        stack_pointer: u64,
        is_guessed: bool,
    ) {
        let (file, offset, managed) = (None, FileOffset(0), Some(frame));
        self.frames.push(UserFrame {
            file,
            offset,
            address,
            stack_pointer,
            is_guessed,
            is_frameless: false,
            managed,
        });
    }

    fn conclude(&self, outcome: Outcome) -> Result<(), Truncation> {
        let last_file = self.frames.last().and_then(|frame| frame.file.as_ref());
        Err(match outcome {
            Outcome::Whole => return Ok(()),
            Outcome::TooDeep => Truncation::TooDeep,
            Outcome::UnreadableStack => Truncation::UnreadableStack,
            _ if last_file.is_some_and(|file| file.image().is_none()) => Truncation::UnreadableFile,
            _ => Truncation::NoUnwindInfo,
        })
    }
}
