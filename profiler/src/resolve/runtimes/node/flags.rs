//! A V8 that cannot be read names its code in a perf map, but only under options. This says which
//! one is missing.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::model::Pid;
use crate::resolve::host::Host;
use crate::resolve::processes::Process;
use crate::resolve::runtimes::Notices;
use crate::resolve::runtimes::perf_map::{MapFile, Options};

const NO_MAP: &str =
    "has unnamed functions: start it with --perf-basic-prof --interpreted-frames-native-stack";
const ONLY_COMPILED: &str =
    "names only its compiled functions: start it with --interpreted-frames-native-stack";

pub struct FlaggedNodes {
    host: Arc<dyn Host>,
    /// The processes whose options have been looked at.
    examined: FxHashSet<Pid>,
    notices: Notices,
}

impl FlaggedNodes {
    pub fn new(host: Arc<dyn Host>) -> Self {
        Self { host, examined: FxHashSet::default(), notices: Notices::default() }
    }

    /// `why` says why its V8 is not read.
    pub fn tell_what_it_lacks(&mut self, process: &Process, why: &str) {
        let pid = process.pid;
        if !self.examined.insert(pid) {
            return;
        }
        let (mut file, subject) =
            (MapFile::of(&self.host, pid), || format!("{} (pid {pid}) {why}. It", process.name));
        let options = Options(self.host.options(pid));
        // With the option, the first sample may still come before the map.
        let has_option = options
            .0
            .as_ref()
            .is_some_and(|it| it.contains("--perf-basic-prof") || it.contains("--perf-prof"));
        if !has_option && file.open().is_none() && file.is_in_reach() {
            self.notices.tell(subject, NO_MAP);
        } else if options.lack("--interpreted-frames-native-stack") {
            self.notices.tell(subject, ONLY_COMPILED);
        }
    }

    pub fn end_process(&mut self, pid: Pid) {
        self.examined.remove(&pid);
    }
}
