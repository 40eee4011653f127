//! Lines below a list of functions, which say what would make it tell more.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::model::{CodeKind, Measure, ModuleId, StackId, StackTotal};
use crate::order::SortRows;
use crate::query::{Frames, FunctionKind, Query, abbreviated};
use crate::text::{duration, percent, printable};

/// NVIDIA's, for which no package has symbols.
const CLOSED_LIBRARIES: [&str; 6] =
    ["libcuda.", "libcudart.", "libcudnn", "libcublas", "libcupti.", "libnvidia-"];
const FEWEST_SAMPLES: u64 = 100;
const MOST_NAMED: usize = 3;
const NAME_CHARS: usize = 40;

/// For a recording without a single sample or wait.
pub fn for_no_samples(query: &Query) -> String {
    format!(
        "No samples in {:.1} s: the target was asleep, blocked or gone at every tick of the {} Hz \
         clock. Record while it works, or add --off-cpu to see what it waits for. `rprof stacks` \
         shows where it is now.",
        query.summary().duration.seconds(),
        query.profile.info.frequency
    )
}

/// Which of the user's functions the libraries' and the kernel's time is for, if that is much.
pub fn own_code(query: &mut Query, measure: Measure) -> Option<String> {
    if query.showing().frames != Frames::Auto {
        return None;
    }
    let whole = query.whole().get(measure);
    let (mut own, below_own) = query.own_totals(measure);
    own.retain(|&(_, amount)| below_own > whole / 5 && amount > whole / 50);
    own.sort_rows_by_key(|&(function, amount)| (Reverse(amount), query.functions.name(function)));
    let named = Vec::from_iter(own.iter().take(MOST_NAMED).map(|&(function, amount)| {
        let name = abbreviated(&printable(&query.label(function)), NAME_CHARS);
        format!("{name} {}", percent(amount, whole))
    }));
    (!named.is_empty())
        .then(|| format!("Your code, with what it calls (--show own): {}", named.join(", ")))
}

/// Where threads stood in the run queue, if that took long beside the time that they ran.
pub fn run_queue(query: &mut Query) -> Option<String> {
    let whole = query.whole();
    let queued = Some(whole.time(Measure::Runnable)).filter(|it| it.0 > whole[Measure::Cpu] / 2)?;
    let most = query.own_code(Measure::Runnable).into_iter().next()?;
    let name = abbreviated(&printable(query.functions.name(most.function)), NAME_CHARS);
    let place = most.line.place(query.profile).map(|it| format!(" ({})", printable(&it)));
    Some(format!(
        "{} queued for a CPU, {} of it in {name}{}",
        duration(queued),
        percent(most.amount, queued.0),
        place.unwrap_or_default()
    ))
}

pub fn kernel_time(query: &mut Query) -> Option<String> {
    let samples = query.whole().samples();
    let in_kernel = sum_by(query, Measure::Samples, |query, stack| {
        let call = query.innermost_call(stack)?;
        let kind = query.functions.get(query.call(call).function).kind;
        (kind == FunctionKind::Code(CodeKind::Kernel)).then_some(())
    });
    let in_kernel =
        in_kernel.into_values().find(|&it| samples >= FEWEST_SAMPLES && it > samples / 3)?;
    let share = percent(in_kernel, samples);
    Some(format!("{share} is in the kernel. `rprof report --no-kernel` charges it to its callers."))
}

/// The modules whose nameless code is at the end of many stacks, or just above the kernel in them.
pub fn missing_symbols(query: &mut Query) -> Option<String> {
    let samples = query.whole().samples();
    let unnamed: FxHashMap<ModuleId, u64> = sum_by(query, Measure::Samples, |query, stack| {
        let innermost = query.innermost_call(stack);
        let mut functions = query.call_and_callers(innermost).map(|id| query.call(id).function);
        let is_kernel = |id| query.functions.get(id).kind == FunctionKind::Code(CodeKind::Kernel);
        let function = functions.find(|&id| !is_kernel(id))?;
        query
            .functions
            .get(function)
            .module
            .filter(|_| query.functions.is_unnamed(query.profile, function))
    });
    let mut by_name = FxHashMap::<&str, u64>::default();
    for (module, count) in unnamed {
        *by_name.entry(query.profile.modules[module].file_name()).or_default() += count;
    }
    let mut hot = Vec::from_iter(by_name);
    let has_packages = |name: &str| !CLOSED_LIBRARIES.iter().any(|it| name.starts_with(it));
    hot.retain(|it| samples >= FEWEST_SAMPLES && it.1 > samples / 20 && has_packages(it.0));
    hot.sort_rows_by_key(|&(name, count)| (Reverse(count), name));
    let named = hot.iter().take(MOST_NAMED);
    let named =
        named.map(|&(name, count)| format!("{} ({})", printable(name), percent(count, samples)));
    (!hot.is_empty()).then(|| {
        format!(
            "Symbols are missing for {}. Install the -dbg, -dbgsym or -debuginfo package, set \
             DEBUGINFOD_URLS or give --debug-dir. `rprof report` then names them in this same recording.",
            Vec::from_iter(named).join(", ")
        )
    })
}

fn sum_by<K: Eq + Hash>(
    query: &mut Query,
    measure: Measure,
    mut key: impl FnMut(&mut Query, Option<StackId>) -> Option<K>,
) -> FxHashMap<K, u64> {
    let mut sums = FxHashMap::<K, u64>::default();
    for at in 0..query.costs.len() {
        let StackTotal { stack, cost, .. } = query.costs[at];
        if cost.get(measure) > 0
            && let Some(key) = key(query, stack)
        {
            let sum = sums.entry(key).or_default();
            *sum = sum.saturating_add(cost.get(measure));
        }
    }
    sums
}
