//! Names generated code from `/tmp/perf-PID.map`, to which a runtime appends before new code runs.

mod entries;
mod file;
mod options;

use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use self::entries::{ERLANG_ENTRY, Function, PerfMap, parse_name, without_return_type};
pub(super) use self::file::MapFile;
pub(super) use self::options::{Options, has_mapped};
use super::{Runtime, Setup};
use crate::model::{CodeKind, Frame, FrameId, Module, Pid, Profile};
use crate::resolve::host::Host;
use crate::resolve::processes::Process;

struct PerfMaps {
    host: Arc<dyn Host>,
    /// Each process's map, with the batch in which it was last read.
    by_pid: FxHashMap<Pid, (MapFile, Option<u64>)>,
    batch: u64,
}

pub(super) fn start(setup: &mut Setup) -> Box<dyn Runtime> {
    Box::new(PerfMaps { host: Arc::clone(&setup.host), by_pid: FxHashMap::default(), batch: 0 })
}

impl Runtime for PerfMaps {
    fn begin_batch(&mut self, _: &mut Profile) {
        self.batch += 1;
    }

    fn end_process(&mut self, pid: Pid, _: &mut Profile) {
        self.by_pid.remove(&pid);
    }

    fn generated_frame(
        &mut self,
        process: &Process,
        address: u64,
        profile: &mut Profile,
    ) -> Option<FrameId> {
        let (file, read_in) = self
            .by_pid
            .entry(process.pid)
            .or_insert_with(|| (MapFile::of(&self.host, process.pid), None));
        if read_in.replace(self.batch) != Some(self.batch) {
            file.read_additions();
        }
        let function = parse_name(file.map.name_at(address)?);
        let symbol = function.symbol(profile);
        let module = function.place.map(|(file, _)| profile.modules.intern(Module::named(file)));
        Some(profile.frames.intern(Frame::Named { symbol, kind: CodeKind::Jit, module }))
    }
}
