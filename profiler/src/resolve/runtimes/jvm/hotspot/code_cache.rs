//! Finds where a JVM keeps its code, and tells the walk.

use profiler_common::walkers::hotspot::{CodeHeap, HEADER_WORDS, Jvm, Layout};

use super::tables::Tables;
use crate::resolve::runtimes::target::Target;

const MAX_CODELETS: usize = 1000;
const MAX_COUNTERS: u32 = 10_000;

/// Where a JVM's variables are, and the fields that lead on from them.
pub struct Roots {
    layout: Layout,
    heaps: u64,
    array_data: u64,
    /// In a heap: the bounds of its memory, the start of its map, and the size of a segment.
    heap: [u64; 4],
    interpreter: u64,
    /// In the interpreter's queue: its buffer, and how much of that is used.
    queue: [u64; 2],
    /// In a piece of the interpreter: its size and its description.
    codelet: [u64; 2],
    counters: Option<u64>,
}

impl Roots {
    pub fn new(tables: &Tables) -> Result<Self, &'static str> {
        let (get, blob) = (|names| tables.get(names), tables.get("HeapBlock")?);
        let small = |number: u64, names| {
            Some(number as u16).filter(|_| number < 8 * HEADER_WORDS as u64).ok_or(names)
        };
        let in_blob = |names| small(blob.saturating_add(get(names)?), names);
        let layout = Layout {
            blob: small(blob, "HeapBlock")?,
            is_used: small(get("HeapBlock::Header::_used")?, "HeapBlock")?,
            header_bytes: in_blob("CodeBlob::_header_size")?,
            method_header_bytes: get("nmethod")? as u16,
            code_start: in_blob("CodeBlob::_code_begin CodeBlob::_code_offset")?,
            code_end: in_blob("CodeBlob::_code_end CodeBlob::_data_offset")?,
            has_pointers: get("CodeBlob::_code_begin").is_ok().into(),
            frame_words: in_blob("CodeBlob::_frame_size")?,
            frame_complete: in_blob("CodeBlob::_frame_complete_offset")?,
            stubs: in_blob("nmethod::_stub_offset")?,
            original_pc: in_blob("nmethod::_orig_pc_offset")?,
            compile_id: in_blob("nmethod::_compile_id")?,
        };
        let (low, high) =
            (get("VirtualSpace::_low_boundary")?, get("VirtualSpace::_high_boundary")?);
        let (memory, map) = (get("CodeHeap::_memory")?, get("CodeHeap::_segmap")?);
        Ok(Self {
            layout,
            heaps: get("CodeCache::_heaps")?,
            array_data: get("GrowableArray<int>::_data GrowableArray<int>::data")?,
            heap: [
                memory.wrapping_add(low),
                memory.wrapping_add(high),
                map.wrapping_add(low),
                get("CodeHeap::_log2_segment_size")?,
            ],
            interpreter: get("AbstractInterpreter::_code")?,
            queue: [get("StubQueue::_stub_buffer")?, get("StubQueue::_queue_end")?],
            codelet: [get("InterpreterCodelet::_size")?, get("InterpreterCodelet::_description")?],
            counters: get("PerfMemory::_prologue").ok(),
        })
    }

    /// `None` until the JVM has generated its interpreter.
    pub fn describe(&self, id: u32, target: &Target) -> Option<Jvm> {
        let mut jvm = Jvm { id, layout: self.layout, ..Jvm::default() };
        self.find_interpreter(&mut jvm, target)?;
        let array = target.pointer(self.heaps, 0)?;
        let (items, count) = (target.word(array, self.array_data)?, target.get::<u32>(array, 0)?);
        let heaps = target.list::<u64>(items, count.into(), jvm.heaps.len() as u64)?;
        for (into, &heap) in jvm.heaps.iter_mut().zip(&heaps) {
            let [start, end, map, bits] = self.heap.map(|it| target.word(heap, it));
            (*into, jvm.segment_bits) =
                (CodeHeap { start: start?, end: end?, map: map? }, bits? as u32);
        }
        let heaps = &jvm.heaps[..heaps.len()];
        (jvm.start, jvm.end) =
            (heaps.iter().map(|it| it.start).min()?, heaps.iter().map(|it| it.end).max()?);
        jvm.unloaded_classes = self.counter("java.cls.unloadedClasses", target).unwrap_or(0);
        // No code cache is larger, and native frames must not be taken for Java's.
        (jvm.end.checked_sub(jvm.start)? <= 1 << 32 && jvm.has(jvm.interpreter_start))
            .then_some(jvm)
    }

    fn find_interpreter(&self, jvm: &mut Jvm, target: &Target) -> Option<()> {
        let queue = target.pointer(self.interpreter, 0)?;
        let start = target.word(queue, self.queue[0])?;
        let end = start.checked_add(target.get::<u32>(queue, self.queue[1])?.into())?;
        let (mut codelet, mut last) = (start, String::new());
        for _ in 0..MAX_CODELETS {
            let next = codelet.checked_add(target.get::<u32>(codelet, self.codelet[0])?.into())?;
            last = target.c_string(codelet, self.codelet[1]).unwrap_or_default();
            if last.starts_with("method entry point") {
                jvm.entries_start = if jvm.entries_end == 0 { codelet } else { jvm.entries_start };
                jvm.entries_end = next;
            }
            codelet = Some(next).filter(|&it| it > codelet)?;
            if codelet >= end {
                break;
            }
        }
        (jvm.interpreter_start, jvm.interpreter_end) = (start, end);
        // These are generated last.
        last.starts_with("deoptimization").then_some(())
    }

    /// The address of one of the counters that `jstat` reads. Their format has never changed.
    fn counter(&self, name: &str, target: &Target) -> Option<u64> {
        let prologue = target.pointer(self.counters?, 0)?;
        let [first, count] = target.get::<[u32; 2]>(prologue, 24)?;
        let (mut entry, wanted) =
            (prologue.checked_add(first.into())?, [name.as_bytes(), &[0]].concat());
        for _ in 0..count.min(MAX_COUNTERS) {
            let [length, name, _, _, data] = target.get::<[u32; 5]>(entry, 0)?.map(u64::from);
            if target.list(entry.checked_add(name)?, wanted.len() as u64, u64::MAX).as_ref()
                == Some(&wanted)
            {
                return entry.checked_add(data);
            }
            entry = entry.checked_add(length)?;
        }
        None
    }
}
