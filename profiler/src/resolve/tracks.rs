//! Which track a thread's samples go to.

use profiler_common::records::{SampleHeader, flag};
use rustc_hash::FxHashMap;

use crate::model::{Id, Pid, Profile, Track, TrackId};
use crate::text;

#[derive(Default)]
pub struct Tracks {
    by_process: FxHashMap<Pid, FxHashMap<Pid, OpenTrack>>,
    /// Tasks without a pid here, by the label that stands for their process.
    unnumbered: FxHashMap<&'static str, TrackId>,
}

struct OpenTrack {
    id: TrackId,
    /// As the last sample gave it, to notice a change without decoding.
    raw_name: [u8; 16],
}

impl Tracks {
    pub fn for_sample(
        &mut self,
        profile: &mut Profile,
        header: &SampleHeader,
        process_name: Option<&str>,
    ) -> TrackId {
        let (pid, tid) = (Pid(header.pid), Pid(header.tid));
        let is_kernel_thread = header.flags & flag::KERNEL_THREAD != 0;
        if pid == Pid(0) {
            let label = match header.flags & flag::IDLE_INTERRUPT {
                0 if is_kernel_thread => "[kernel threads]",
                0 => "[outside this pid namespace]",
                _ => "[interrupts]",
            };
            return *self.unnumbered.entry(label).or_insert_with(|| {
                let name = profile.strings.intern_str(label);
                profile.add_track(Track { pid, tid, process_name: name, thread_name: name })
            });
        }

        let raw_name = header.thread_name;
        let name = || text::from_bytes(raw_name.split(|&byte| byte == 0).next().unwrap_or(&[]));
        let open = self.by_process.entry(pid).or_default().entry(tid).or_insert_with(|| {
            let thread_name = profile.strings.intern_str(&name());
            let process_name = match process_name {
                Some(known) => profile.strings.intern_str(known),
                None if is_kernel_thread => profile.strings.intern_str(&format!("[{}]", name())),
                None => thread_name,
            };
            let id = profile.add_track(Track { pid, tid, process_name, thread_name });
            OpenTrack { id, raw_name }
        });
        if open.raw_name != raw_name {
            open.raw_name = raw_name;
            profile.tracks[open.id.index()].thread_name = profile.strings.intern_str(&name());
        }
        open.id
    }

    pub fn rename_process(&self, profile: &mut Profile, pid: Pid, name: &str) {
        for open in self.by_process.get(&pid).into_iter().flat_map(|threads| threads.values()) {
            profile.tracks[open.id.index()].process_name = profile.strings.intern_str(name);
        }
    }

    pub fn end_thread(&mut self, pid: Pid, tid: Pid) {
        if let Some(threads) = self.by_process.get_mut(&pid) {
            threads.remove(&tid);
        }
    }

    pub fn end_process(&mut self, pid: Pid) {
        self.by_process.remove(&pid);
    }
}
