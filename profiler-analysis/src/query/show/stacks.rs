//! Each stack as the calls that are shown of it. A stack builds on its caller's, so the work is
//! done once for each node and not for each sample.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::ownership::{Installations, Owner};
use super::roles::{Reason, Role, role};
use super::{Frames, Show};
use crate::model::{
    CodeKind, Cost, FrameId, GPU_FRAME, GUESSED_STEP, Id, Measure, Profile, StackId, StackTotal,
    WAITING_FOR_CPU, id_type,
};
use crate::query::{FunctionId, FunctionKind, Functions, Query, Targets};

/// `--fold-recursion` looks for cycles of up to this many functions.
const LONGEST_CYCLE: usize = 16;

id_type!(CallId);

/// One function of a frame, under the call that is shown above it.
#[derive(Clone, Copy)]
pub struct Call {
    pub caller: Option<CallId>,
    pub function: FunctionId,
    pub frame: FrameId,
    /// Which of the frame's functions it is, from the outermost.
    pub level: u32,
}

/// How a stack is shown if it ends here, and if the program's own code comes next. They differ
/// by the runtime's frames since the program's last.
#[derive(Clone, Copy, Default)]
struct Ends {
    if_last: Option<CallId>,
    if_program_follows: Option<CallId>,
    /// The last of all the runtime's frames so far, shown or not.
    machinery: Option<CallId>,
}

#[derive(Default)]
pub struct ShownStacks {
    show: Show,
    targets: Targets,
    installations: Installations,
    calls: Vec<Call>,
    /// The calls of runtimes' functions, each under the one before it.
    machinery: Vec<Call>,
    /// By stack, as they are asked for.
    ends: Vec<Ends>,
    /// By stack: 0 until its ends are known, and then one more than the focuses that it has passed.
    progress: Vec<u8>,
    /// By function, as they are asked for.
    roles: Vec<Option<Role>>,
    stand_ins: FxHashMap<StackId, CallId>,
    /// By function, as they are asked for: what `--show auto` makes of it, and whether it is the user's.
    natures: Vec<Option<(Role, bool)>>,
    /// By call: itself or its nearest caller that is the user's.
    nearest_own: Vec<Option<CallId>>,
    /// By call, while recursion is folded: a bit for its function and for each of its callers'.
    bits_above: Vec<u64>,
    has_waits: bool,
    /// The functions with costs that `--hide` matches. Those of other stacks go by their names.
    matching: FxHashSet<FunctionId>,
    reasons: BTreeSet<Reason>,
    unvisited: Vec<StackId>,
}

impl ShownStacks {
    pub fn new(query: &Query, show: Show, targets: Targets) -> Self {
        let installations = Installations::new(query.profile, &query.functions, &query.labels.used);
        let has_waits = query.measures.has(Measure::Wait);
        let used = query.labels.used.iter().copied().filter(|_| !show.hide.is_empty());
        let matching = used.filter(|&id| query.matches(id, &show.hide));
        let matching = matching.chain(targets.hidden.iter().copied()).collect();
        Self { show, targets, installations, has_waits, matching, ..Self::default() }
    }

    pub fn show(&self) -> &Show {
        &self.show
    }

    pub fn targets(&self) -> &Targets {
        &self.targets
    }

    pub fn call(&self, id: CallId) -> Call {
        self.calls[id.index()]
    }

    pub fn is_own(&self, profile: &Profile, functions: &Functions, id: FunctionId) -> bool {
        self.nature(profile, functions, id).1
    }

    pub fn is_library(&self, profile: &Profile, functions: &Functions, id: FunctionId) -> bool {
        matches!(functions.get(id).kind, FunctionKind::Code(_))
            && self.installations.owner(profile, functions, id) == Owner::Library
    }

    /// Whether it is missing from some of the stacks that it is in.
    pub fn hides(&mut self, profile: &Profile, functions: &Functions, id: FunctionId) -> bool {
        matches!(self.role(profile, functions, id), Role::Hidden(_) | Role::Machinery(_))
    }

    pub fn nearest_own(
        &mut self,
        profile: &Profile,
        functions: &Functions,
        call: CallId,
    ) -> Option<CallId> {
        // A caller's number is below its callees'.
        for id in (self.nearest_own.len()..=call.index()).map(CallId::from_index) {
            let Call { caller, function, .. } = self.call(id);
            let is_own = self.remembered_nature(profile, functions, function).1;
            let above = caller.and_then(|caller| self.nearest_own[caller.index()]);
            self.nearest_own.push(is_own.then_some(id).or(above));
        }
        self.nearest_own[call.index()]
    }

    /// Of the stacks that have been asked for.
    pub fn machinery_totals(
        &self,
        functions: &mut Functions,
        costs: &[StackTotal],
    ) -> FxHashMap<FunctionId, Cost> {
        let mut by_last = FxHashMap::<CallId, Cost>::default();
        for entry in costs.iter().filter(|_| !self.machinery.is_empty()) {
            let ends = entry.stack.and_then(|stack| self.ends.get(stack.index()));
            if let Some(last) = ends.and_then(|it| it.machinery) {
                *by_last.entry(last).or_default() += entry.cost;
            }
        }
        // With the chain that last added to each, so that recursion counts once.
        let mut totals = FxHashMap::<FunctionId, (Option<CallId>, Cost)>::default();
        for (last, cost) in by_last {
            let call = |id: CallId| self.machinery[id.index()];
            for id in std::iter::successors(Some(last), |&id| call(id).caller) {
                let (seen, total) =
                    totals.entry(functions.not_inlined(call(id).function)).or_default();
                if seen.replace(last) != Some(last) {
                    *total += cost;
                }
            }
        }
        totals.into_iter().map(|(function, (_, total))| (function, total)).collect()
    }

    /// What has been hidden so far, each with the option that brings it back.
    pub fn hidden(&self) -> Vec<(String, &'static str)> {
        let all = Vec::from_iter(self.reasons.iter().map(|it| it.words()));
        let describe = |alike: &[(&str, &'static str)]| {
            let kinds = Vec::from_iter(alike.iter().take(2).map(|it| it.0));
            let words = match alike.len() {
                ..=2 => kinds.join(" and ") + " frames",
                _ => kinds.join(", ") + " and other scaffolding",
            };
            (words, alike[0].1)
        };
        all.chunk_by(|a, b| a.1 == b.1).map(describe).collect()
    }

    pub fn innermost(
        &mut self,
        profile: &Profile,
        functions: &mut Functions,
        stack: StackId,
    ) -> Option<CallId> {
        if self.ends.is_empty() {
            self.calls.reserve(profile.stacks.len());
        }
        self.ends.resize(profile.stacks.len(), Ends::default());
        self.progress.resize(profile.stacks.len(), 0);
        let (mut ends, mut passed) = (Ends::default(), 0);
        for id in profile.stack_and_callers(Some(stack)) {
            if let Some(known) = self.progress[id.index()].checked_sub(1) {
                (ends, passed) = (self.ends[id.index()], known);
                break;
            }
            self.unvisited.push(id);
        }
        while let Some(id) = self.unvisited.pop() {
            let frame = profile.stacks[id].frame;
            functions.at_frame(profile, frame);
            for (level, &function) in (0..).zip(functions.known_at_frame(frame)) {
                if self.targets.is_next_focus(passed, functions, function) {
                    (ends, passed) = (Ends::default(), passed + 1);
                }
                let call = Call { caller: None, function, frame, level };
                ends = self.step(profile, functions, ends, call);
            }
            (self.ends[id.index()], self.progress[id.index()]) = (ends, passed + 1);
        }
        // It stands between two frames, and has no cost of its own if the second is hidden.
        while let Some(last) = ends.if_last.map(|id| self.call(id))
            && functions.name(last.function) == GUESSED_STEP
        {
            ends.if_last = last.caller;
        }
        let is_code = |id| is_code(functions, self.call(id).function);
        let mut shown = std::iter::successors(ends.if_last, |&id| self.call(id).caller);
        if shown.any(is_code) {
            return ends.if_last;
        }
        self.stand_ins
            .get(&stack)
            .copied()
            .or_else(|| self.stand_in(profile, functions, stack, ends.if_last))
    }

    fn step(&mut self, profile: &Profile, functions: &Functions, ends: Ends, call: Call) -> Ends {
        let Ends { if_last, if_program_follows, machinery } = ends;
        match self.role(profile, functions, call.function) {
            // A stripped program's `_start` has no name, and is known by what it calls.
            Role::Hidden(Reason::StartUp)
                if if_last.is_some_and(|it| self.is_nameless_root(profile, functions, it)) =>
            {
                Ends::default()
            }
            Role::Hidden(_) => ends,
            // Nor have a stripped C library's functions that start `main` or a thread.
            Role::Support
                if self.show.frames == Frames::Auto
                    && if_last.is_none()
                    && functions.is_unnamed(profile, call.function) =>
            {
                self.reasons.insert(Reason::StartUp);
                ends
            }
            Role::Machinery(_) => {
                self.machinery.push(Call { caller: machinery, ..call });
                let machinery = Some(CallId::from_index(self.machinery.len() - 1));
                Ends { if_last: self.push(functions, if_last, call), machinery, ..ends }
            }
            Role::Support if if_last != if_program_follows => Ends {
                if_last: self.push(functions, if_last, call),
                if_program_follows: self.push(functions, if_program_follows, call),
                machinery,
            },
            Role::Support | Role::Program => {
                let end = self.push(functions, if_program_follows, call);
                Ends { if_last: end, if_program_follows: end, machinery }
            }
        }
    }

    fn is_nameless_root(&self, profile: &Profile, functions: &Functions, id: CallId) -> bool {
        let Call { caller, function, .. } = self.call(id);
        caller.is_none() && functions.is_unnamed(profile, function)
    }

    fn push(
        &mut self,
        functions: &Functions,
        caller: Option<CallId>,
        call: Call,
    ) -> Option<CallId> {
        let may_fold =
            self.show.fold_recursion && self.may_repeat(functions, caller, call.function);
        let caller = match may_fold.then(|| self.before_cycle(functions, caller, call)).flatten() {
            Some(earlier) => {
                self.reasons.insert(Reason::Recursion);
                earlier.caller
            }
            None => caller,
        };
        self.calls.push(Call { caller, ..call });
        Some(CallId::from_index(self.calls.len() - 1))
    }

    /// A quick test, which is right whenever it says that `function` is not among the callers.
    fn may_repeat(
        &mut self,
        functions: &Functions,
        caller: Option<CallId>,
        function: FunctionId,
    ) -> bool {
        let bit = |id| 1_u64 << (functions.as_called(id).unwrap_or(id).index() % 64);
        for call in &self.calls[self.bits_above.len()..] {
            let above = call.caller.map_or(0, |it| self.bits_above[it.index()]);
            self.bits_above.push(above | bit(call.function));
        }
        caller.is_some_and(|it| self.bits_above[it.index()] & bit(function) != 0)
    }

    /// If `call` completes the second round of a cycle, the call that completed the first. Every
    /// function of the stack is then still in it, so no function's total changes.
    fn before_cycle(
        &self,
        functions: &Functions,
        caller: Option<CallId>,
        call: Call,
    ) -> Option<Call> {
        let callers =
            std::iter::successors(caller, |&id| self.call(id).caller).map(|id| self.call(id));
        if !callers
            .clone()
            .take(LONGEST_CYCLE)
            .any(|it| functions.are_same(it.function, call.function))
        {
            return None;
        }
        let recent = Vec::from_iter([call].into_iter().chain(callers).take(2 * LONGEST_CYCLE));
        let are_same = |(a, b): (&Call, &Call)| functions.are_same(a.function, b.function);
        let length = (1..=recent.len() / 2)
            .find(|&it| recent[..it].iter().zip(&recent[it..]).all(are_same))?;
        Some(recent[length])
    }

    /// A stack never becomes empty. It keeps its first function that is no scaffolding, or else its last.
    fn stand_in(
        &mut self,
        profile: &Profile,
        functions: &mut Functions,
        stack: StackId,
        caller: Option<CallId>,
    ) -> Option<CallId> {
        let mut innermost_first = Vec::new();
        for frame in profile.stack_and_callers(Some(stack)).map(|id| profile.stacks[id].frame) {
            let calls = functions.at_frame(profile, frame).iter().enumerate().rev();
            innermost_first.extend(calls.map(|(level, &function)| Call {
                caller,
                function,
                frame,
                level: level as u32,
            }));
        }
        innermost_first.retain(|it| is_code(functions, it.function));
        let tells = |it: &&Call| {
            self.show.frames == Frames::Own
                && matches!(
                    self.nature(profile, functions, it.function).0,
                    Role::Program | Role::Support
                )
        };
        let Some(&call) = innermost_first.iter().rfind(tells).or(innermost_first.first()) else {
            return caller;
        };
        // The run queue's frame is the end of a stack, so the stand-in goes above it.
        let queued = caller
            .map(|id| self.call(id))
            .filter(|it| functions.name(it.function) == WAITING_FOR_CPU);
        self.calls.push(Call { caller: queued.map_or(caller, |it| it.caller), ..call });
        let above = Some(CallId::from_index(self.calls.len() - 1));
        self.calls.extend(queued.map(|it| Call { caller: above, ..it }));
        Some(*self.stand_ins.entry(stack).or_insert(CallId::from_index(self.calls.len() - 1)))
    }

    fn role(&mut self, profile: &Profile, functions: &Functions, id: FunctionId) -> Role {
        if let Some(&Some(known)) = self.roles.get(id.index()) {
            return known;
        }
        let (name, kind) = (functions.name(id), functions.get(id).kind);
        let is_match = |text: &str| self.show.hide.iter().any(|it| it.is_match(text));
        let role = match self.show.frames {
            _ if name == WAITING_FOR_CPU => Role::Support,
            Frames::Own if name == GUESSED_STEP => Role::Hidden(Reason::NotOwn),
            // A cut stack must say so, and a kernel's name is what its time is of.
            _ if !is_code(functions, id) || name.starts_with(GPU_FRAME) => Role::Program,
            _ if !(self.show.hide.is_empty() && self.matching.is_empty())
                && (is_match(name)
                    || functions.as_called(id).is_some_and(|it| self.matching.contains(&it))) =>
            {
                Role::Hidden(Reason::Pattern)
            }
            _ if self.show.no_inlines && kind == FunctionKind::Code(CodeKind::Inlined) => {
                Role::Hidden(Reason::Inlined)
            }
            Frames::Auto => self.remembered_nature(profile, functions, id).0,
            Frames::Own if !self.is_own(profile, functions, id) => Role::Hidden(Reason::NotOwn),
            Frames::Own | Frames::All => Role::Program,
        };
        if let Role::Hidden(reason) | Role::Machinery(reason) = role {
            self.reasons.insert(reason);
        }
        self.roles.resize(self.roles.len().max(id.index() + 1), None);
        *self.roles[id.index()].insert(role)
    }

    fn remembered_nature(
        &mut self,
        profile: &Profile,
        functions: &Functions,
        id: FunctionId,
    ) -> (Role, bool) {
        let nature = self.nature(profile, functions, id);
        self.natures.resize(self.natures.len().max(id.index() + 1), None);
        *self.natures[id.index()].insert(nature)
    }

    fn nature(&self, profile: &Profile, functions: &Functions, id: FunctionId) -> (Role, bool) {
        if let Some(&Some(known)) = self.natures.get(id.index()) {
            return known;
        }
        let FunctionKind::Code(kind) = functions.get(id).kind else {
            return (Role::Program, false);
        };
        let (name, owner) = (functions.name(id), self.installations.owner(profile, functions, id));
        let role = match role(
            name,
            functions.file(profile, id),
            kind,
            owner,
            functions.is_unnamed(profile, id),
        ) {
            // Where there are no waits, the scheduler's frames are CPU time like any other.
            Role::Hidden(Reason::Scheduler) if !self.has_waits => Role::Support,
            role => role,
        };
        (role, owner == Owner::User && role == Role::Program && !name.starts_with('['))
    }
}

/// As opposed to a frame that says something about the stack.
fn is_code(functions: &Functions, id: FunctionId) -> bool {
    matches!(functions.get(id).kind, FunctionKind::Code(_)) && functions.name(id) != WAITING_FOR_CPU
}
