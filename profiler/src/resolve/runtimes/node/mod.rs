//! Node names its code in a perf map, but only under options. This says which one is missing.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::perf_map::{MapFile, Options, has_mapped};
use super::{Notices, Runtime, Setup};
use crate::model::{Pid, Profile};
use crate::resolve::host::Host;
use crate::resolve::processes::Process;
use crate::resolve::unwind::UserStack;

const NO_MAP: &str =
    "has unnamed functions: start it with --perf-basic-prof --interpreted-frames-native-stack";
const ONLY_COMPILED: &str =
    "names only its compiled functions: start it with --interpreted-frames-native-stack";

struct Nodes {
    host: Arc<dyn Host>,
    /// Whether each process that has had a guessed step is Node.
    is_node: FxHashMap<Pid, bool>,
    /// The processes whose options have been looked at.
    examined: FxHashSet<Pid>,
    notices: Notices,
}

pub(super) fn start(setup: &mut Setup) -> Box<dyn Runtime> {
    let (is_node, examined, notices) = Default::default();
    Box::new(Nodes { host: Arc::clone(&setup.host), is_node, examined, notices })
}

impl Runtime for Nodes {
    fn notice_stack(&mut self, process: &Process, stack: &mut UserStack) {
        let (pid, has_v8) =
            (process.pid, || has_mapped(process, "node") || has_mapped(process, "libnode.so"));
        if !stack.frames.iter().any(|it| it.is_guessed)
            || !*self.is_node.entry(pid).or_insert_with(has_v8)
        {
            return;
        }
        // V8 keeps frame pointers in its built-in functions and in all that it generates.
        stack.frames.iter_mut().for_each(|it| it.is_guessed = false);
        if stack.first_generated().is_none() || !self.examined.insert(pid) {
            return;
        }
        let (mut file, subject) =
            (MapFile::of(&self.host, pid), || format!("{} (pid {pid})", process.name));
        let options = Options(self.host.options(pid));
        // With the option, the first sample may still come before the map.
        let has_option = options.0.as_ref().is_some_and(|it| it.contains("--perf-basic-prof"));
        if !has_option && file.open().is_none() && file.is_in_reach() {
            self.notices.tell(subject, NO_MAP);
        } else if options.lack("--interpreted-frames-native-stack") {
            self.notices.tell(subject, ONLY_COMPILED);
        }
    }

    fn end_process(&mut self, pid: Pid, _: &mut Profile) {
        self.is_node.remove(&pid);
        self.examined.remove(&pid);
    }
}
