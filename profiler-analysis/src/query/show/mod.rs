//! Which frames of a stack are shown.
//!
//! Everything is recorded, and people see their own code first. Hiding never changes a total: a hidden
//! frame's own cost goes to its nearest shown caller.

mod idle;
mod ownership;
mod roles;
mod stacks;

use regex::Regex;

use self::idle::IdleThreads;
pub use self::idle::MOST_WAKEUPS;
pub use self::ownership::is_of_system;
pub use self::stacks::{Call, CallId, ShownStacks};
use super::filter::values;
use super::{FunctionId, Query, Share, Targets, Transform};
use crate::model::{Cost, Id, Measure, StackId, TrackId};
use crate::text::{duration, grouped};

/// With fewer samples than this, a table by CPU time says nothing of a program that mostly waits.
const FEWEST_SAMPLES: u64 = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Frames {
    /// Without scaffolding: start-up, an interpreter's dispatch, trampolines and inlined library code
    Auto,
    /// Only your own functions, each charged with what it calls in libraries and the kernel
    Own,
    /// Every frame
    #[default]
    All,
}

// What was asked for. What is not given depends on who reads the result.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Frames")]
pub struct ShowOptions {
    /// Which frames to show [default: auto in tables and graphs, all in what programs read]
    #[arg(long, value_enum, value_name = "FRAMES")]
    pub show: Option<Frames>,

    /// Take the functions that match out of every stack. May be repeated
    #[arg(long, value_name = "REGEX", value_parser = values::pattern)]
    pub hide: Vec<Regex>,

    /// Charge inlined functions to those that they were inlined in
    #[arg(long)]
    pub no_inlines: bool,

    /// Show a function, or a cycle of them, once where it calls itself
    #[arg(long)]
    pub fold_recursion: bool,

    /// Also show the threads that were idle throughout
    #[arg(long)]
    pub idle: bool,
}

/// By default it hides nothing.
#[derive(Clone, Debug, Default)]
pub struct Show {
    pub frames: Frames,
    pub hide: Vec<Regex>,
    pub no_inlines: bool,
    pub fold_recursion: bool,
    pub hides_idle: bool,
    /// A table may then go by wall time, if there is next to no CPU time.
    pub is_for_people: bool,
    pub transforms: Vec<Transform>,
}

impl ShowOptions {
    /// For tables, flame graphs and the page.
    pub fn for_people(&self) -> Show {
        let frames = self.show.unwrap_or(Frames::Auto);
        Show { frames, hides_idle: !self.idle, is_for_people: true, ..self.for_programs() }
    }

    /// For JSON, CSV, folded stacks, pprof and traces.
    pub fn for_programs(&self) -> Show {
        let &Self { show, ref hide, no_inlines, fold_recursion, idle: _ } = self;
        let (frames, hide) = (show.unwrap_or_default(), hide.clone());
        Show { frames, hide, no_inlines, fold_recursion, ..Show::default() }
    }
}

impl Show {
    pub fn keeps_every_frame(&self) -> bool {
        self.frames == Frames::All
            && self.hide.is_empty()
            && !self.no_inlines
            && !self.fold_recursion
            && self.transforms.is_empty()
    }
}

/// A query's [`Show`], and what has been worked out from it.
#[derive(Default)]
pub struct Shown {
    pub stacks: ShownStacks,
    idle: IdleThreads,
}

impl Query<'_> {
    /// Applies to every view that is asked for from now on. What a transform drops stays dropped.
    pub fn show(&mut self, show: Show) {
        std::mem::take(&mut self.shown.idle).put_back(&mut self.costs);
        self.measures.main = self.profile.info.measures.main;
        let (hides_idle, is_for_people) = (show.hides_idle, show.is_for_people);
        if show.transforms.iter().any(|it| it.by != super::Group::Function) {
            self.shown.stacks = ShownStacks::new(self, show.clone(), Targets::default());
        }
        let targets = Targets::of(self, &show.transforms);
        if let Some(kept) = targets.kept_stacks(self) {
            let keeps_none = !targets.has_focus();
            self.costs.retain(|it| it.stack.map_or(keeps_none, |stack| kept[stack.index()]));
        }
        self.shown.stacks = ShownStacks::new(self, show, targets);
        if hides_idle {
            self.shown.idle = IdleThreads::take_out(self);
        }
        let whole = self.whole();
        let is_hung = whole.samples() < FEWEST_SAMPLES
            && whole[Measure::Cpu] < whole.get(Measure::OffCpu) / 100;
        if is_for_people && is_hung && self.measures.main == Measure::Cpu {
            self.measures.main = Measure::Wall;
        }
    }

    pub fn showing(&self) -> &Show {
        self.shown.stacks.show()
    }

    /// Stacks then begin at a function, with no marks above it.
    pub fn is_focused(&self) -> bool {
        self.shown.stacks.targets().has_focus()
    }

    /// The innermost call that is shown of a stack.
    pub fn innermost_call(&mut self, stack: Option<StackId>) -> Option<CallId> {
        self.shown.stacks.innermost(self.profile, &mut self.functions, stack?)
    }

    pub fn call(&self, id: CallId) -> Call {
        self.shown.stacks.call(id)
    }

    /// Innermost first.
    pub fn call_and_callers(&self, call: Option<CallId>) -> impl Iterator<Item = CallId> {
        std::iter::successors(call, |&id| self.call(id).caller)
    }

    /// Those that are shown, outermost first.
    pub fn functions_of(&mut self, stack: Option<StackId>) -> Vec<FunctionId> {
        let innermost = self.innermost_call(stack);
        let mut functions =
            Vec::from_iter(self.call_and_callers(innermost).map(|id| self.call(id).function));
        functions.reverse();
        functions
    }

    /// Whether it is the user's, and not a runtime's, a library's or the kernel's.
    pub fn is_own(&self, function: FunctionId) -> bool {
        self.shown.stacks.is_own(self.profile, &self.functions, function)
    }

    /// Whether it is a package's, such as a framework, and not the language's or the system's.
    pub fn is_library(&self, function: FunctionId) -> bool {
        self.shown.stacks.is_library(self.profile, &self.functions, function)
    }

    /// The innermost call that is shown of a stack and is the user's.
    pub fn own_call(&mut self, stack: Option<StackId>) -> Option<CallId> {
        let innermost = self.innermost_call(stack)?;
        self.shown.stacks.nearest_own(self.profile, &self.functions, innermost)
    }

    /// All of those, innermost first.
    pub fn own_calls(&mut self, stack: Option<StackId>) -> Vec<CallId> {
        let (mut calls, mut next) = (Vec::new(), self.innermost_call(stack));
        while let Some(own) =
            next.and_then(|it| self.shown.stacks.nearest_own(self.profile, &self.functions, it))
        {
            calls.push(own);
            next = self.call(own).caller;
        }
        calls
    }

    /// Whether `--function name` means a function that is hidden.
    pub fn hides_function(&mut self, name: &str) -> bool {
        let found = self.find(name, self.labels.used.iter().copied()).unwrap_or_default();
        found.into_iter().any(|id| self.shown.stacks.hides(self.profile, &self.functions, id))
    }

    /// Tables go by wall time, since there is next to no CPU time to go by.
    pub fn is_hung(&self) -> bool {
        self.measures.main != self.profile.info.measures.main
    }

    /// That of the threads that are left out as idle.
    pub fn idle_cost(&self) -> Cost {
        self.shown.idle.cost()
    }

    /// A runtime's function is hidden from the stacks that only pass through it, and its total
    /// still has those.
    pub(super) fn restore_totals(&mut self, rows: &mut [(FunctionId, Share)]) {
        let totals = self.shown.stacks.machinery_totals(&mut self.functions, &self.costs);
        if !totals.is_empty() {
            rows.iter_mut()
                .for_each(|(id, share)| share.total = *totals.get(id).unwrap_or(&share.total));
        }
    }

    pub fn is_left_out_as_idle(&self, track: TrackId) -> bool {
        self.shown.idle.has(track)
    }

    /// The one line that says what is hidden and how to see it.
    pub fn hidden_note(&mut self) -> Option<String> {
        let (what, how) = self.hidden()?;
        Some(format!("Hidden: {what}. See them with {how}"))
    }

    /// What is hidden, and the options that bring it back.
    pub fn hidden(&mut self) -> Option<(String, String)> {
        if !self.showing().keeps_every_frame() {
            (0..self.costs.len()).for_each(|at| _ = self.innermost_call(self.costs[at].stack));
        }
        let mut parts = self.shown.stacks.hidden();
        if let Some((count, time)) = self.shown.idle.summary() {
            let threads = if count == 1 { "thread" } else { "threads" };
            parts.push((
                format!("{} idle {threads} ({})", grouped(count), duration(time)),
                "--idle",
            ));
        }
        let (what, how): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        (!what.is_empty()).then(|| (what.join("; "), how.join(", ")))
    }
}
