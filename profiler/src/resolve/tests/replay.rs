//! Saves a real capture, and replays it as a user who has no rights.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};

use serde_json::{Value, json};

use super::{folded, resolver};
use crate::capture::bpf::StackMaps;
use crate::capture::saved::Saved;
use crate::capture::{
    Batch, Cadence, Drain, Engine, Event, Method, Priority, Sources, Target, now,
};
use crate::model::{Nanos, Pid, Profile};
use crate::resolve::Resolver;
use crate::resolve::host::Host;
use crate::resolve::host::saved::SavedHost;

/// All the events of a recording.
pub struct Capture {
    pub running: Vec<Pid>,
    pub start: Nanos,
    pub batches: Vec<Batch>,
}

/// Records a running process, with `host` saving what is asked of it. It needs root.
pub fn capture(pid: Pid, method: Method, duration: Nanos, host: &SavedHost) -> (Capture, Profile) {
    let target = Target::Processes(vec![pid]);
    let Sources { mut sampler, tasks, maps, running } = Sources::open(&target, method).unwrap();
    let mut resolver = resolver(Arc::new(host.clone()), maps, mpsc::channel().1);
    running
        .iter()
        .filter_map(|&pid| host.process(pid))
        .for_each(|it| resolver.add_running_process(it));
    method.off_cpu.then(|| sampler.follow_scheduler(&target).unwrap());
    let (start, (sender, batches)) = (now(), mpsc::channel());
    resolver.begin_at(start);
    let (cadence, deliver) = (Cadence::USUAL, move |batch| sender.send(batch).is_ok());
    let (sampling, priority) = (sampler.start().unwrap(), Priority::start(cadence.poll()));
    let drain = Drain::start(sampling, tasks, Some(start + duration), cadence, priority, deliver);
    // A batch counts as queued for as long as it lives.
    let kept = |mut batch: Batch| {
        resolver.handle(&batch);
        let events = std::mem::take(&mut batch.events);
        with_events(&batch, events)
    };
    let batches = batches.iter().map(kept).collect();
    drain.stop();
    (Capture { running, start, batches }, resolver.finish(None::<fn(_)>))
}

pub fn with_events(old: &Batch, events: Vec<Event>) -> Batch {
    let mut new = Batch::of(events, old.time);
    (new.complete_until, new.ends_chunk, new.is_last) =
        (old.complete_until, old.ends_chunk, old.is_last);
    new
}

/// A resolver that stands where the capture's did at its start.
pub fn resolver_for(
    host: Arc<dyn Host>,
    running: impl Iterator<Item = Pid>,
    start: Nanos,
) -> Resolver {
    let mut resolver = resolver(host.clone(), StackMaps::replayed().unwrap(), mpsc::channel().1);
    running.filter_map(|pid| host.process(pid)).for_each(|it| resolver.add_running_process(it));
    resolver.begin_at(start);
    resolver
}

/// Records a running process, on and off the CPU, into `folder`. It needs root.
fn save(pid: Pid, duration: Nanos, folder: &Path) -> Profile {
    let host = SavedHost::saving_to(folder);
    let method = Method { off_cpu: true, ..Method::plain(Engine::Bpf, 499) };
    let (Capture { running, start, batches }, profile) = capture(pid, method, duration, &host);
    let events = json!([running.save(), start.0, batches.save()]);
    fs::write(folder.join("events.json"), events.to_string()).unwrap();
    host.finish_saving();
    profile
}

fn replay(folder: &Path) -> Profile {
    let events: Value =
        serde_json::from_slice(&fs::read(folder.join("events.json")).unwrap()).unwrap();
    let (host, running) = (Arc::new(SavedHost::replaying(folder)), Vec::<Pid>::load(&events[0]));
    let mut resolver = resolver_for(host, running.into_iter(), Nanos::load(&events[1]));
    Vec::<Batch>::load(&events[2]).iter().for_each(|it| resolver.handle(it));
    resolver.finish(None::<fn(_)>)
}

/// The threads' names, and the stack of each sample and block.
fn in_words(profile: &Profile) -> String {
    let threads = profile.tracks.iter().map(|it| profile.strings[it.thread_name].to_string());
    let samples = profile.chunks.iter().flat_map(|it| &it.samples).map(|it| it.stack);
    let blocks = profile.chunks.iter().flat_map(|it| &it.blocks).map(|it| it.stack);
    Vec::from_iter(threads.chain(folded(profile, samples.chain(blocks)))).join("\n")
}

/// It has a thread that is blocked from before the recording, a named one that works, and children.
const SCRIPT: &str = "
import os, threading
def parked(): threading.Event().wait()
def work():
    while True:
        sum(range(300000))
        os.system('exec head -c 20000000 /dev/zero >/dev/null')
for run in parked, work: threading.Thread(target=run, name='the ' + run.__name__).start()
print('ready', flush=True)
";

/// The replay is this same test, in a process that finds the folder here.
const FOLDER: &str = "RPROF_TEST_REPLAY";
const NOBODY: u32 = 65534;

#[test]
#[ignore = "saving needs root: `cargo xtask test` runs it"]
fn a_saved_capture_gives_the_same_profile_without_root_or_its_processes() {
    if let Some(folder) = std::env::var_os(FOLDER) {
        assert!(!rustix::process::geteuid().is_root());
        let live = fs::read_to_string(Path::new(&folder).join("live.txt")).unwrap();
        let replayed = in_words(&replay(folder.as_ref()));
        assert_eq!(replayed.lines().zip(live.lines()).find(|(a, b)| a != b), None);
        return assert_eq!(replayed.len(), live.len());
    }
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
    let mut python = Command::new("/usr/bin/python3")
        .args(["-c", SCRIPT])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(python.stdout.take().unwrap()).lines().next();
    let live = in_words(&save(Pid(python.id()), Nanos::from_millis(1000), folder.path()));
    python.kill().and_then(|()| python.wait()).unwrap();
    for part in ["the work", ";parked;Event.wait;", ";work;", "read_zero"] {
        assert!(live.contains(part), "nothing has {part}");
    }

    fs::write(folder.path().join("live.txt"), live).unwrap();
    let mut again = Command::new("/proc/self/exe");
    again
        .args(["--ignored", "--exact", std::thread::current().name().unwrap()])
        .env(FOLDER, folder.path());
    let output = again.uid(NOBODY).gid(NOBODY).current_dir("/").output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(said.contains("1 passed"), "{said}");
}
