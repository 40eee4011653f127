//! Node names its code in a perf map, but only under options. This says which one is missing.

use rustc_hash::FxHashSet;

use super::perf_map::{MapFile, Options, has_mapped};
use super::{Notices, Runtime, Setup};
use crate::model::{Pid, Profile};
use crate::resolve::processes::Process;
use crate::resolve::unwind::UserStack;

const NO_MAP: &str =
    "has unnamed functions: start it with --perf-basic-prof --interpreted-frames-native-stack";
const ONLY_COMPILED: &str =
    "names only its compiled functions: start it with --interpreted-frames-native-stack";

#[derive(Default)]
struct Nodes {
    /// The processes that have been seen to run generated code, whether they are Node or not.
    examined: FxHashSet<Pid>,
    notices: Notices,
}

pub(super) fn start(_: &mut Setup) -> Box<dyn Runtime> {
    Box::<Nodes>::default()
}

impl Runtime for Nodes {
    fn notice_stack(&mut self, process: &Process, stack: &mut UserStack) {
        let pid = process.pid;
        if stack.first_generated().is_none()
            || !self.examined.insert(pid)
            || !(has_mapped(process, "node") || has_mapped(process, "libnode.so"))
        {
            return;
        }
        let (mut file, subject) = (MapFile::of(pid), || format!("{} (pid {pid})", process.name));
        if file.open().is_none() && file.is_in_reach() {
            self.notices.tell(subject, NO_MAP);
        } else if Options::of(pid).lack("--interpreted-frames-native-stack") {
            self.notices.tell(subject, ONLY_COMPILED);
        }
    }

    fn end_process(&mut self, pid: Pid, _: &mut Profile) {
        self.examined.remove(&pid);
    }
}
