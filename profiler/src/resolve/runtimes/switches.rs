//! Says which switch would name the code of a runtime that rprof knows but cannot read.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::perf_map::{Options, has_mapped};
use super::{Notices, Runtime, Setup};
use crate::model::{FrameId, Pid, Profile};
use crate::resolve::host::Host;
use crate::resolve::processes::Process;

/// The start of a runtime's file name, a part of its switch, and the notice.
const SWITCHES: [(&str, &str, &str); 2] = [
    (
        "libcoreclr.so",
        "_PerfMapEnabled=",
        "has unnamed .NET methods: start it with DOTNET_PerfMapEnabled=1",
    ),
    (
        "beam.",
        "JPperf",
        "has unnamed Erlang functions: start it with +JPperf true, as by ERL_FLAGS",
    ),
];

struct Switches {
    host: Arc<dyn Host>,
    examined: FxHashSet<Pid>,
    notices: Notices,
}

pub(super) fn start(setup: &mut Setup) -> Box<dyn Runtime> {
    let (examined, notices) = Default::default();
    Box::new(Switches { host: Arc::clone(&setup.host), examined, notices })
}

impl Runtime for Switches {
    fn generated_frame(&mut self, process: &Process, _: u64, _: &mut Profile) -> Option<FrameId> {
        self.examined.insert(process.pid).then_some(())?;
        let (_, switch, notice) = SWITCHES.into_iter().find(|it| has_mapped(process, it.0))?;
        if Options(self.host.options(process.pid)).lack(switch) {
            self.notices.tell(|| format!("{} (pid {})", process.name, process.pid), notice);
        }
        None
    }

    fn end_process(&mut self, pid: Pid, _: &mut Profile) {
        self.examined.remove(&pid);
    }
}
