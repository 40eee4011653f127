//! The real resolver, with events and a host that are made up or were saved.

mod large_machine;
mod lost_events;
mod mappings;
mod replay;
mod scribbled;
mod scripted;

use std::sync::{Arc, mpsc};

use super::host::Host;
use super::{Family, Marks, ProbeNews, Resolver, Run};
use crate::binary::symbols::DebugSources;
use crate::capture::bpf::StackMaps;
use crate::capture::marks::Carrier;
use crate::model::{Nanos, Profile, RunInfo, StackId};
use crate::query::Query;

fn resolver(host: Arc<dyn Host>, maps: StackMaps, news: mpsc::Receiver<ProbeNews>) -> Resolver {
    let run = Run {
        host,
        info: RunInfo::default(),
        family: Family::Adopted,
        period: Nanos(1),
        opens_files_lazily: false,
        chunks_are_final: false,
        command_lines: true,
        debug_sources: DebugSources::default(),
    };
    let marks = Marks::new(Carrier::Off, None, Box::new(|_| true));
    Resolver::new(maps, marks, news, mpsc::channel().1, run)
}

/// Each as its names from the root on, with semicolons between them.
fn folded(profile: &Profile, stacks: impl Iterator<Item = Option<StackId>>) -> Vec<String> {
    let mut query = Query::new(profile);
    let fold = |stack| {
        let functions = query.functions_of(stack);
        Vec::from_iter(functions.iter().map(|&it| query.functions.name(it))).join(";")
    };
    stacks.map(fold).collect()
}
