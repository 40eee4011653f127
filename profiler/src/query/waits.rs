//! Who waited, where, and for whom.

use rustc_hash::FxHashMap;

use super::{FunctionId, FunctionKind, Query};
use crate::model::{CodeKind, Id, Nanos, TrackId, Waker};

/// Every wait ends in one of these, which says nothing about why.
const RUNTIMES: [&str; 5] = ["libc.so", "libc-", "libpthread", "libstdc++", "ld-musl"];
const RUNTIME_SCOPES: [&str; 5] = ["std::", "<std::", "core::", "<core::", "__gthread"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Wait {
    pub track: TrackId,
    /// The innermost function of the program's own, or of the kernel if there is none.
    pub function: Option<FunctionId>,
    pub waker: Waker,
}

impl Query<'_> {
    /// The longest first.
    pub fn waits(&mut self) -> Vec<(Wait, Nanos)> {
        let (profile, functions) = (self.profile, &mut self.functions);
        let blamed = profile.fold_stacks(None, |mut best: Option<(u8, FunctionId)>, frame| {
            for id in functions.at_frame(profile, frame).to_vec() {
                let (function, name) = (functions.get(id), functions.name(id));
                let file = function.module.map_or("", |module| profile.modules[module].file_name());
                let is_runtime = RUNTIMES.iter().any(|it| file.starts_with(it))
                    || RUNTIME_SCOPES.iter().any(|it| name.starts_with(it));
                let interest = match function.kind {
                    FunctionKind::Code(CodeKind::Kernel) if name.contains("schedule") => 0,
                    FunctionKind::Code(CodeKind::Kernel) => 1,
                    FunctionKind::Code(_) => 3 - u8::from(is_runtime),
                    _ => 0,
                };
                if best.is_none_or(|(outer, _)| interest >= outer) {
                    best = Some((interest, id));
                }
            }
            best
        });
        let mut rows = FxHashMap::<Wait, Nanos>::default();
        for entry in self.costs.iter().filter(|entry| entry.cost.wait > Nanos(0)) {
            let function = entry.stack.and_then(|stack| blamed[stack.index()]).map(|(_, id)| id);
            *rows.entry(Wait { track: entry.track, function, waker: entry.waker }).or_default() +=
                entry.cost.wait;
        }
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|&(wait, time)| {
            (std::cmp::Reverse(time), wait.track, wait.function, wait.waker)
        });
        rows
    }
}
