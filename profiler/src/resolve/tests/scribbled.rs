//! Fuzzes the readers of runtimes. Their input is a whole process, so each run replays a real capture
//! with some of the process's memory, and of what the kernel found there, changed by a seed.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use zerocopy::IntoBytes;

use super::replay::{capture, resolver_for, with_events};
use crate::capture::{Engine, Event, EventKind, Method};
use crate::model::{CodeKind, Frame, Nanos, Pid, Profile, mix};
use crate::output::closing;
use crate::query::Query;
use crate::resolve::host::saved::SavedHost;

/// `RPROF_FUZZ_RUNS` asks for more.
const RUNS: u64 = 6;

/// The top bits of the seed say how rare changes are, from one word in 64 to one in 8,192.
fn scribble(bytes: &mut [u8], seed: u64) {
    let (words, _) = bytes.as_chunks_mut::<8>();
    for at in 0..words.len() {
        let luck = mix(seed, at as u64);
        if luck.is_multiple_of(64 << (seed >> 61)) {
            let (old, other) = (u64::from_ne_bytes(words[at]), (luck >> 32) as usize % words.len());
            let new = match luck >> 20 & 7 {
                0 => 0,
                1 => u64::MAX - (luck >> 60),
                2 => old ^ 1 << (luck >> 58),
                3 => old | 0xffff_ffff << (32 * (luck >> 63)),
                4 => old.wrapping_add(8),
                // A pointer to an object of another kind, or a loop in a list.
                _ => u64::from_ne_bytes(words[other]),
            };
            words[at] = new.to_ne_bytes();
        }
    }
}

fn scribbled(mut event: Event, seed: u64) -> Event {
    if let EventKind::Sample(sample) = &mut event.kind {
        let seed = seed ^ mix(0, event.time.0) >> 3;
        sample
            .managed
            .iter_mut()
            .zip(1..)
            .for_each(|(it, at)| scribble(it.code.as_mut_bytes(), seed ^ at));
        for ((word, code), at) in sample.side_walk.words.iter_mut().zip(1..) {
            scribble(word.as_mut_bytes(), seed ^ at << 32);
            let parts = code.iter_mut().flat_map(|it| &mut Arc::make_mut(it).parts);
            parts.for_each(|it| scribble(it, seed ^ at << 40));
        }
    }
    event
}

fn managed_frames(profile: &Profile) -> usize {
    let frames = profile.frames.iter();
    frames.filter(|it| matches!(it.1, Frame::Named { kind: CodeKind::Jit, .. })).count()
}

/// `command` is a shell's, in which `$0` is the folder of the tests' programs.
fn survives_scribbling(command: &str) {
    let folder = tempfile::tempdir().unwrap();
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", command])
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/programs"));
    shell.current_dir(&folder).stdin(Stdio::null()).stdout(Stdio::piped());
    let mut program = shell.spawn().unwrap();
    BufReader::new(program.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let host = SavedHost::saving_to(folder.path());
    let method = Method { off_cpu: true, ..Method::plain(Engine::Bpf, 499) };
    let (saved, original) = capture(Pid(program.id()), method, Nanos::from_millis(800), &host);
    program.kill().and_then(|()| program.wait()).unwrap();
    assert!(managed_frames(&original) >= 5);

    let runs = std::env::var("RPROF_FUZZ_RUNS").map_or(RUNS, |it| it.parse().unwrap());
    let replay = |run| {
        let (seed, mut host) = (mix(1, run) >> 3 | run << 61, host.again());
        host.scribble = Some((scribble, seed));
        let mut resolver = resolver_for(Arc::new(host), saved.running.iter().copied(), saved.start);
        for batch in &saved.batches {
            let events = batch.events.iter().map(|it| scribbled(it.clone(), seed));
            resolver.handle(&with_events(batch, events.collect()));
        }
        let profile = resolver.finish(None::<fn(_)>);
        assert_eq!(profile.samples().count(), original.samples().count());
        closing::write(&mut Query::new(&profile), None, &mut std::io::sink()).unwrap();
        managed_frames(&profile)
    };
    let mut found = Vec::from_iter((0..runs).map(&replay));
    // What a seed hits differs with each process, and may be what the first checks read every time.
    for run in runs..runs + 32 {
        if found.iter().all(|&it| it < 5) {
            found.push(replay(run));
        }
    }
    assert!(found.iter().any(|&it| it >= 5), "no run got past the first checks");
    assert!(found.iter().any(|&it| it != managed_frames(&original)), "no change was noticed");
}

macro_rules! runtimes {
    ($($name:ident: $command:literal,)*) => {$(
        #[test]
        #[ignore = "capturing needs root: `cargo xtask test --all` runs it"]
        fn $name() {
            survives_scribbling($command);
        }
    )*};
}

runtimes! {
    java: "javac -d . $0/CallGraph.java; exec java graph.CallGraph mixed 60000",
    node: "cp $0/call_graph.js a.mjs; exec $RPROF_TEST_RUNTIMES/node-24/bin/node a.mjs mixed 60000",
    perl: "exec perl $0/call_graph.pl mixed 60000",
    php: "exec php $0/call_graph.php mixed 60000",
    python: "exec /usr/bin/python3 -uc 'import ast, threading, time
threading.Thread(target=time.sleep, args=[60]).start(); print()
while True: ast.unparse(ast.parse(open(ast.__file__).read()))'",
    ruby: "exec ruby $0/call_graph.rb mixed 60000",
}
