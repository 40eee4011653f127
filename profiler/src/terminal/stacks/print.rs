//! Threads' stacks as text, with identical threads grouped, or as JSON.

use std::io::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::mutexes::{MutexWait, Owner, deadlocks};
use super::{State, Thread};
use crate::model::{CodeKind, Pid, StackId, WaitKind};
use crate::order::SortRows;
use crate::output::report::{Column, Rows, Style};
use crate::query::{FunctionKind, Line, Query, WaitKinds, abbreviated};
use crate::text::{grouped, printable};

const MAX_NAME_CHARS: usize = 100;
const MOST_THREADS_NAMED: usize = 4;
/// The kernel's frames share one line, with as many of the innermost as fit in this.
const KERNEL_CHARS: usize = 64;

/// What threads must have in common to be printed once.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Activity {
    state: State,
    wait: Option<WaitKind>,
    mutex: Option<MutexWait>,
    lines: Vec<String>,
}

/// The frames that the query shows, innermost first.
fn frames(query: &mut Query, stack: Option<StackId>) -> Vec<Line> {
    let innermost = query.innermost_call(stack);
    let calls = Vec::from_iter(query.call_and_callers(innermost).map(|id| query.call(id)));
    calls.into_iter().map(|call| query.lines_at(call.frame)[call.level as usize]).collect()
}

fn wait_of(kinds: &mut WaitKinds, thread: &Thread) -> Option<WaitKind> {
    let kind = || kinds.of(thread.stack);
    thread.mutex.map(|_| WaitKind::Lock).or_else(|| thread.state.is_blocked().then(kind))
}

pub fn write_json(query: &mut Query, threads: &[Thread], out: &mut dyn Write) -> io::Result<()> {
    let tids = |cycle: Vec<&Thread>| Value::from_iter(cycle.iter().map(|it| it.tid.0));
    let cycles = Value::from_iter(deadlocks(threads).into_iter().map(tids));
    let keys = ["pid", "tid", "name", "state", "process", "wait", "mutex", "mutex_owner", "frames"];
    let (profile, mut kinds) = (query.profile, WaitKinds::new(query.profile));
    let rows = threads.iter().map(|thread| {
        let frames = frames(query, thread.stack).into_iter().map(|line| {
            json!({
                "name": query.functions.name(line.function),
                "file": line.file.map(|it| &profile.strings[it]),
                "line": (line.number > 0).then_some(line.number),
                "module": query.module_name(line.function),
            })
        });
        let owner = match thread.mutex.map(|it| it.owner) {
            Some(Owner::Thread(tid)) => Some(tid.0),
            _ => None,
        };
        vec![
            json!(thread.pid.0),
            json!(thread.tid.0),
            json!(query.thread_name(thread.track, false)),
            json!(thread.state.name()),
            json!(profile.strings[profile.track(thread.track).process_name]),
            json!(wait_of(&mut kinds, thread).map(WaitKind::name)),
            json!(thread.mutex.map(|it| format!("{:#x}", it.address))),
            json!(owner),
            frames.collect(),
        ]
    });
    let columns = keys.map(|key| Column::new(key, "", Style::Hidden)).into();
    Rows::new(columns, rows).write_json(&[("deadlocks", cycles)], out)
}

/// `lists_kernel` gives each of the kernel's frames a line of its own.
pub fn write_text(
    query: &mut Query,
    threads: &[Thread],
    lists_kernel: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    for (index, threads) in threads.chunk_by(|a, b| a.pid == b.pid).enumerate() {
        let lines = describe_process(query, threads, lists_kernel);
        write!(out, "{}", if index == 0 { "" } else { "\n" })?;
        lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
    }
    Ok(())
}

fn describe_process(query: &mut Query, threads: &[Thread], lists_kernel: bool) -> Vec<String> {
    let names =
        FxHashMap::from_iter(threads.iter().map(|it| (it.tid, query.thread_name(it.track, true))));
    let process = &query.profile.strings[query.profile.track(threads[0].track).process_name];
    let mut lines = vec![format!("{process} (pid {}): {}", threads[0].pid, count(threads.len()))];

    let cycles = deadlocks(threads);
    for cycle in &cycles {
        lines.extend([String::new(), format!("Deadlock of {}:", count(cycle.len()))]);
        let waits = cycle.iter().filter_map(|it| Some((&names[&it.tid], it.mutex?)));
        lines
            .extend(waits.map(|(name, wait)| format!("  {name} {}", describe_mutex(wait, &names))));
    }

    let mut kinds = WaitKinds::new(query.profile);
    let mut described = FxHashMap::<Option<StackId>, Vec<String>>::default();
    let mut groups = FxHashMap::<Activity, Vec<Pid>>::default();
    for thread in threads {
        let describe = || describe_stack(query, thread.stack, lists_kernel);
        let lines = described.entry(thread.stack).or_insert_with(describe).clone();
        let (state, wait, mutex) = (thread.state, wait_of(&mut kinds, thread), thread.mutex);
        groups.entry(Activity { state, wait, mutex, lines }).or_default().push(thread.tid);
    }
    // What holds others up comes first, and idle pools, which are large, come last.
    let deadlocked = FxHashSet::from_iter(cycles.iter().flatten().map(|it| it.tid));
    let owners = FxHashSet::from_iter(threads.iter().filter_map(|it| Some(it.mutex?.owner)));
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_cached_key(|(activity, tids)| {
        let is_deadlocked = tids.iter().any(|tid| deadlocked.contains(tid));
        let is_owner = tids.iter().any(|&tid| owners.contains(&Owner::Thread(tid)));
        let is_locking = activity.wait == Some(WaitKind::Lock);
        (!is_deadlocked, !is_owner, activity.state, !is_locking, tids.len(), tids[0])
    });

    for (Activity { state, wait, mutex, lines: stack }, mut tids) in groups {
        tids.sort_rows_by_key(|&tid| {
            !deadlocked.contains(&tid) && !owners.contains(&Owner::Thread(tid))
        });
        let mut who =
            Vec::from_iter(tids.iter().take(MOST_THREADS_NAMED).map(|tid| &*names[tid])).join(", ");
        if let Some(more @ 1..) = tids.len().checked_sub(MOST_THREADS_NAMED) {
            who += &format!(" and {} more", grouped(more as u64));
        }
        let wait = wait.filter(|&it| it != WaitKind::Other).map(|it| format!(" ({})", it.name()));
        let heading =
            format!("{}, {}{}: {who}", count(tids.len()), state.name(), wait.unwrap_or_default());
        lines.extend([String::new(), heading]);
        lines.extend(mutex.map(|wait| format!("  {}", describe_mutex(wait, &names))));
        lines.extend(stack.iter().map(|line| format!("    {line}")));
    }
    lines
}

fn count(threads: usize) -> String {
    format!("{} thread{}", grouped(threads as u64), if threads == 1 { "" } else { "s" })
}

fn describe_mutex(wait: MutexWait, names: &FxHashMap<Pid, String>) -> String {
    let owner = match wait.owner {
        Owner::Thread(tid) => names.get(&tid).cloned().unwrap_or_else(|| format!("thread {tid}")),
        Owner::Gone => "a thread that this process no longer has".into(),
        Owner::Unknown => "an unknown thread: it is in shared memory".into(),
    };
    format!("waits for mutex {:#x}, held by {owner}", wait.address)
}

fn describe_stack(query: &mut Query, stack: Option<StackId>, lists_kernel: bool) -> Vec<String> {
    let frames = frames(query, stack);
    let is_kernels = |line: &&Line| {
        query.functions.get(line.function).kind == FunctionKind::Code(CodeKind::Kernel)
    };
    let condensed = if lists_kernel { 0 } else { frames.iter().take_while(is_kernels).count() };
    let (kernel, rest) = frames.split_at(condensed);
    let mut kernel_line = String::new();
    let names = kernel.iter().map(|line| query.label(line.function));
    for name in names.skip_while(|name| name.contains("schedule")) {
        if kernel_line.is_empty() {
            kernel_line = format!("[kernel] {name}");
        } else if kernel_line.chars().count() + name.len() > KERNEL_CHARS {
            kernel_line += " ← …";
            break;
        } else {
            kernel_line += &format!(" ← {name}");
        }
    }
    let describe = |line: &Line| {
        let name = abbreviated(query.functions.name(line.function), MAX_NAME_CHARS);
        let file = line.file.and_then(|it| query.profile.strings[it].rsplit('/').next());
        match (file, line.number, query.module_name(line.function)) {
            (Some(file), number @ 1.., _) => format!("{name} ({file}:{number})"),
            _ if query.functions.is_unnamed(query.profile, line.function) => name.to_string(),
            (Some(place), ..) | (.., Some(place)) => format!("{name} ({place})"),
            _ => name.to_string(),
        }
    };
    Some(kernel_line)
        .filter(|it| !it.is_empty())
        .into_iter()
        .chain(rest.iter().map(describe))
        .collect()
}
