//! Mark rings, from a file like a program's to spans, and on to the views.
//!
//! An input is where both rings' heads begin, and then writes. Each is a byte for the ring, a
//! signed byte of words by which its head jumps first, a count of words and the words.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::Ordering::Relaxed;

use rprof_marks::wire::gpu::WorkKind;
use rprof_marks::wire::layout::{FILE_NAME, FILE_PATH, Hello, RING_WORDS, ring_offset};
use rprof_marks::wire::record::{Op, Record};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};

use super::{Target, views};
use crate::capture::CodeMapping;
use crate::capture::marks::MarkFile;
use crate::capture::snapshot::ProcessSnapshot;
use crate::model::{Chunk, Measures, Nanos, Pid, Profile, RunInfo};
use crate::resolve::marks::allowance::Allowance;
use crate::resolve::marks::process::Marked;
use crate::resolve::processes::{Family, Processes};
use crate::resolve::scene::Scene;
use crate::resolve::spans::Sink;
use crate::resolve::tracks::Tracks;

pub const MARKS: Target = Target { run: |input| views::open_and_show(input, play), seeds };

/// One for each ring. No real thread has such an id, so `/proc` adds nothing.
const THREADS: [Pid; 2] = [Pid(1 << 23), Pid((1 << 23) + 1)];

/// The program's end and the recorder's.
fn shared_file() -> Option<(File, MarkFile)> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let file = File::from(memfd_create(FILE_NAME, flags).ok()?);
    file.set_len(ring_offset(THREADS.len())).ok()?;
    fcntl_add_seals(&file, SealFlags::SHRINK).ok()?;
    let (inode, path) = (file.metadata().ok()?.ino(), FILE_PATH.into());
    let mapping = CodeMapping { start: 0, end: 0, file_offset: 0, device: 0, inode, path };
    let hello = Hello { descriptor: file.as_raw_fd() as u32, tid: 0 };
    let opened = MarkFile::open(Pid(std::process::id()), hello, &mapping)?;
    opened.shared().header.rings_used.store(THREADS.len() as u32, Relaxed);
    Some((file, opened))
}

fn play(input: &[u8]) -> Option<Profile> {
    let (first_head, mut rest) = input.split_first_chunk()?;
    let (file, opened) = shared_file().expect("a file of marks can be made");
    opened.rings().iter().for_each(|it| it.head.store(u64::from_le_bytes(*first_head), Relaxed));
    let (pid, mut processes) = (
        THREADS[0],
        Processes::new(std::sync::Arc::new(crate::resolve::host::Live), Family::Everyone, true),
    );
    let (name, threads) = ("app".into(), THREADS.into());
    processes.adopt(ProcessSnapshot { pid, name, threads, mappings: Vec::new() }, Nanos(0));

    let mut profile = Profile::new(RunInfo {
        measures: Measures::recorded(String::new(), false),
        ..RunInfo::default()
    });
    let (mut chunk, mut lost, mut tasks_begun) = (Chunk::default(), 0, 0);
    let sink = Sink {
        profile: &mut profile,
        chunk: &mut chunk,
        lost: &mut lost,
        tasks_begun: &mut tasks_begun,
    };
    let (tracks, allowance) = (&mut Tracks::default(), &mut { Allowance::UNLIMITED });
    let scene = &mut Scene { sink, tracks, processes: &processes, allowance };
    let mut marked = Marked::new(pid);
    marked.rings.add(opened, false);
    while let Some(&[ring, jump, count]) = rest.split_off(..3) {
        let slot = usize::from(ring) % THREADS.len();
        let head = &marked.rings.files().next()?.rings()[slot].head;
        let start = head.load(Relaxed).wrapping_add_signed(jump.cast_signed().into());
        let words = rest.split_off(..rest.len().min(8 * usize::from(count)))?;
        file.write_all_at(words, ring_offset(slot) + 8 * (start % RING_WORDS)).ok()?;
        head.store(start.wrapping_add(count.into()), Relaxed);
        marked.read(usize::MAX, scene);
        marked.play_until(Nanos(ring.into()), scene);
    }
    marked.play_until(Nanos(u64::MAX), scene);
    assert_eq!(marked.rings.queued_bytes, 0, "a ring is stuck");
    chunk.end = Nanos::from_millis(10);
    marked.threads.spans.finish(chunk.end, &mut chunk);
    let has_spans = !chunk.spans.is_empty();
    profile.chunks.push(chunk);
    has_spans.then_some(profile)
}

fn seeds() -> Vec<Vec<u8>> {
    use Op::*;
    let marks = |ops: &[Op]| {
        let record = |&op| Record::new(op, b"request").with_operands([7]);
        Vec::from_iter(ops.iter().map(record))
    };
    let work = |kind: WorkKind, name| {
        let record = Record::new(Instant, name).with_flags(kind as u8).with_value(&[1; 12]);
        record.with_operands([2, 9, 1])
    };
    let nested = marks(&[Begin, Begin, TextTag, LinkOut, End, Frame, Instant, Frame, Log, End]);
    let task = marks(&[TaskBegin, TaskEnter, IntegerTag, LinkIn, Reading, TaskExit, TaskEnd]);
    let gpu = vec![
        work(WorkKind::Kernel, b"_Z3addIfEvPT_S1_"),
        work(WorkKind::Copy, b"_RNvCs1_1a1b"),
        work(WorkKind::EventSpan, b"a\0b"),
        work(WorkKind::Issued, b""),
        work(WorkKind::VulkanSpan, b"a\0b"),
        work(WorkKind::VulkanSpan, b"a"),
        work(WorkKind::Lost, b""),
    ];
    let write = |ring: usize, records: &[Record]| {
        let context = Record::new(Context, b"main").with_operands([THREADS[ring].0.into(), 1, 0]);
        let mut words = Vec::new();
        for (time, record) in (1..).zip([context].iter().chain(records)) {
            record.encode(10 * time, |word| words.extend(word.to_le_bytes()));
        }
        [vec![ring as u8, 0, (words.len() / 8) as u8], words].concat()
    };
    views::seeds(vec![
        [0_u64.to_le_bytes().into(), write(0, &nested), write(1, &task)].concat(),
        [RING_WORDS.to_le_bytes().into(), write(0, &gpu), write(0, &task)].concat(),
    ])
}
