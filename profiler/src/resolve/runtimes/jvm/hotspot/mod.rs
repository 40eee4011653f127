//! One JVM, read from outside through the tables in which it describes itself.

mod blobs;
mod code_cache;
mod compiled;
mod lookahead;
mod methods;
mod numbers;
mod tables;
mod threads;

use std::sync::Arc;

use profiler_common::records::{ManagedFrame, managed};
use profiler_common::unwind::{Cursor, StackMemory};
use profiler_common::walkers::hotspot::{Jvm, Walker};
use rustc_hash::FxHashMap;

use self::blobs::Blobs;
pub use self::blobs::KernelSteps;
use self::code_cache::Roots;
use self::methods::{Method, Methods};
pub use self::tables::Exports;
use self::tables::Tables;
use self::threads::Threads;
use crate::model::{CodeKind, Frame, FrameId, Module, Nanos, Profile, Symbol, Truncation};
use crate::resolve::runtimes::Left;
use crate::resolve::runtimes::target::Target;
use crate::resolve::unwind::{UserFrame, UserStack};

/// Stands for a method that was unloaded, or whose JVM had gone, before its name could be read.
const GONE: &str = "[Java method that has gone]";
const MAX_PLACES: usize = 1 << 17;
/// Without the JVM's count of unloaded classes, what has been read is trusted for this long.
const TRUSTED_FOR: Nanos = Nanos::from_millis(1000);
/// The pause before the list of threads is read again, for each thread that it has.
const PAUSE_PER_THREAD: u64 = 200_000;
const PAUSE_WHILE_STARTING: Nanos = Nanos::from_millis(20);

pub enum Unread {
    /// It may still be starting.
    NotYet,
    /// Its tables lack this.
    Lacks(&'static str),
}

pub struct HotSpot {
    target: Target,
    blobs: Blobs,
    methods: Methods,
    threads: Result<Threads, Tables>,
    next_list: Nanos,
    /// The JVM's epoch before any page that `target` holds was read, or `None` if it holds none.
    settled: Option<u32>,
    trusted_since: Nanos,
    /// The frames of each place that has been met, by its [`ManagedFrame`]'s code and check, its
    /// address if it is compiled, and otherwise the epoch.
    places: FxHashMap<(u64, u32, u64), Box<[FrameId]>>,
}

impl HotSpot {
    pub fn read(exports: &Exports, id: u32, target: Target) -> Result<Self, Unread> {
        let tables = Tables::read(exports, &target).ok_or(Unread::NotYet)?;
        // The tables are filled in when the library is initialised.
        let release =
            tables.get("Abstract_VM_Version::_vm_major_version").map_err(|_| Unread::NotYet)?;
        let release = target.get(release, 0).filter(|&it| it != 0).ok_or(Unread::NotYet)?;
        let layouts = || {
            Ok((
                Roots::new(&tables)?,
                compiled::Layout::new(&tables)?,
                methods::Layout::new(&tables, release)?,
            ))
        };
        let (roots, compiled, methods) = layouts().map_err(Unread::Lacks)?;
        let jvm = roots.describe(id, &target).ok_or(Unread::NotYet)?;
        target.forget();
        Ok(Self {
            target,
            blobs: Blobs::new(jvm, compiled, release),
            methods: Methods::new(methods),
            threads: Err(tables),
            next_list: Nanos(0),
            settled: None,
            trusted_since: Nanos(0),
            places: FxHashMap::default(),
        })
    }

    pub fn jvm(&self) -> &Jvm {
        &self.blobs.jvm
    }

    pub fn release(&self) -> u32 {
        self.methods.layout.release
    }

    /// What is read from now on is newer than the samples that follow.
    pub fn begin_batch(&mut self, now: Nanos) {
        self.target.forget();
        self.settled = None;
        if self.jvm().unloaded_classes == 0 && now - self.trusted_since > TRUSTED_FOR {
            self.methods.forget();
            self.places.retain(|key, _| key.2 > u32::MAX.into());
            self.trusted_since = now;
        }
    }

    pub fn forget_frames(&mut self) {
        self.places.clear();
    }

    /// `epoch` is the sample's, or 0 if it has none.
    fn method(&mut self, address: u64, epoch: u32) -> Option<Arc<Method>> {
        let (counter, target) = (self.blobs.jvm.unloaded_classes, &self.target);
        let read_epoch = || match counter {
            0 => Some(0),
            _ => target.get_now::<u32>(counter).map(|it| it.wrapping_add(1)),
        };
        if self.settled.is_none() {
            target.forget();
            self.settled = read_epoch();
        }
        let settled = self.settled.unwrap_or(epoch);
        let found = self.methods.get(
            address,
            if epoch == 0 { settled } else { epoch },
            target,
            (settled, &read_epoch),
        );
        self.settled = self.settled.filter(|_| found.is_some() || read_epoch() == self.settled);
        found
    }

    pub fn leave_frame(
        &mut self,
        cursor: &mut Cursor,
        stack: &mut dyn StackMemory,
        kernel: &mut KernelSteps,
    ) -> Left {
        let mut walker =
            Walker { jvm: *self.jvm(), address: cursor.address(), ..Walker::default() };
        let outcome = self.blobs.leave(&mut walker, cursor, stack, (&self.target, kernel));
        Left { frame: walker.frame, address: walker.address, may_lack_callers: outcome }
    }

    /// Cuts the stack at the first step that was wrong.
    pub fn check(&mut self, stack: &mut UserStack, epoch: u32, kernel: &mut KernelSteps) {
        for (depth, UserFrame { managed, address, .. }) in stack.frames.iter().enumerate() {
            let kept = match managed {
                Some(frame) if frame.detail != 0 => {
                    let place = (*address, frame.kind == managed::RUNNING);
                    (!self.blobs.check_guess(frame, place, &self.target, kernel))
                        .then_some(depth + 1)
                }
                // Just as a method returns, the frame pointer is its caller's, and may be any number.
                Some(frame) if frame.kind == managed::INTERPRETING => {
                    let is_unknown = self.method(frame.code, epoch).is_none();
                    // Unless it may have been unloaded since, or the JVM has gone.
                    let can_be_read = self.settled.is_some_and(|it| epoch == 0 || it == epoch)
                        && self.target.word(self.jvm().interpreter_start, 0).is_some();
                    (is_unknown && can_be_read).then_some(depth)
                }
                _ => None,
            };
            if let Some(kept) = kept {
                stack.frames.truncate(kept);
                return stack.cut = Some(Truncation::NoUnwindInfo);
            }
        }
    }

    /// Appends what a frame stands for, outermost first.
    pub fn name(
        &mut self,
        frame: &ManagedFrame,
        address: u64,
        epoch: u32,
        profile: &mut Profile,
        into: &mut Vec<FrameId>,
    ) {
        let is_compiled = matches!(frame.kind, managed::COMPILED | managed::RUNNING);
        let is_stub = frame.kind == managed::STUB;
        let key =
            (frame.code, frame.check, if is_compiled || is_stub { address } else { epoch.into() });
        if let Some(known) = self.places.get(&key) {
            return into.extend(known);
        }
        let frames = match frame.kind {
            managed::UNSHOWN => return,
            managed::STUB => Some(vec![self.name_stub(frame.code, profile)]),
            _ if is_compiled => self.name_compiled(frame, address, epoch, profile),
            _ => self.name_interpreted(frame, epoch, profile).map(|it| vec![it]),
        };
        let Some(frames) = frames else { return into.push(profile.generated_frame(GONE)) };
        into.extend(&frames);
        if self.places.len() >= MAX_PLACES {
            self.places.clear();
        }
        // Without an epoch, nothing would show that the method's memory had been used again.
        if is_compiled || is_stub || epoch != 0 || self.jvm().unloaded_classes == 0 {
            self.places.insert(key, frames.into());
        }
    }

    fn name_stub(&self, block: u64, profile: &mut Profile) -> FrameId {
        let name = self.blobs.layout.name_of_stub(block, &self.target).unwrap_or_default();
        // The JVM spreads its hand-written routines over several numbered blobs.
        let name = if name.starts_with("StubRoutines") { "routine" } else { &name };
        profile.generated_frame(&format!(
            "[JVM stub{}{name}]",
            if name.is_empty() { "" } else { ": " }
        ))
    }

    fn name_compiled(
        &mut self,
        frame: &ManagedFrame,
        address: u64,
        epoch: u32,
        profile: &mut Profile,
    ) -> Option<Vec<FrameId>> {
        let compiled = self.blobs.compiled(frame, address, &self.target)?;
        // This is a call on its way out, and the method's own frame is the next one.
        if address >= compiled.blob.stubs {
            return Some(Vec::new());
        }
        let name =
            |(method, index)| Some(java_frame(&*self.method(method, epoch)?, index, profile));
        compiled.scopes_at(address).into_iter().map(name).collect()
    }

    fn name_interpreted(
        &mut self,
        frame: &ManagedFrame,
        epoch: u32,
        profile: &mut Profile,
    ) -> Option<FrameId> {
        let method = self.method(frame.code, epoch)?;
        let index = if frame.check == 0 { Some(0) } else { method.index_of(frame.check) };
        // A caller's bytecode is surely its own, so this is another method in the same place.
        let is_other = index.is_none() && frame.kind == managed::INTERPRETED && !method.is_native();
        (!is_other).then(|| java_frame(&method, index, profile))
    }

    /// `id` is the thread's in the JVM's own pid namespace.
    pub fn thread_name(&mut self, id: u32, now: Nanos) -> Option<String> {
        let target = &self.target;
        if let Some(name) = self.threads.as_ref().ok().and_then(|it| it.name(id, target)) {
            return Some(name);
        } else if now < self.next_list {
            return None;
        }
        self.next_list = now + PAUSE_WHILE_STARTING;
        if let Err(tables) = &self.threads {
            self.threads = Ok(Threads::new(tables, &self.methods.layout, target)?);
        }
        let threads = self.threads.as_mut().ok()?;
        self.next_list = now + Nanos(threads.list(target)? * PAUSE_PER_THREAD);
        threads.name(id, target)
    }
}

fn java_frame(method: &Method, index: Option<u32>, profile: &mut Profile) -> FrameId {
    let symbol = Symbol {
        name: profile.strings.intern_str(&method.name),
        file: method.file.as_ref().map(|it| profile.strings.intern_str(it)),
        line: index.map_or(0, |it| method.line_at(it)),
        aliases: None,
    };
    let module = method.file.as_ref().map(|it| profile.modules.intern(Module::script(it, "java")));
    profile.frames.intern(Frame::Named { symbol, kind: CodeKind::Jit, module })
}
