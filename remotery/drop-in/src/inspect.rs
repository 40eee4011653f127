//! What a program's sample tree handler is given, and the functions that walk it.

use std::ffi::{CString, c_char};

use rprof_remotery::Sample;

use crate::{gpu, names};

pub struct SampleTree {
    thread: CString,
    /// In depth-first order.
    nodes: Vec<Node>,
}

pub struct Node {
    sample: Sample,
    sample_type: u32,
    has_children: bool,
    /// How many nodes further on the next sibling is; 0 if there is none.
    to_sibling: usize,
}

#[repr(C)]
struct SampleIterator {
    sample: *const Node,
    initial: *const Node,
}

impl SampleTree {
    pub fn new(thread: &[u8], samples: &[Sample]) -> Self {
        let (mut nodes, mut path) = (Vec::<Node>::new(), Vec::<usize>::new());
        let sample_type = gpu::type_of_row(thread);
        for (index, &sample) in samples.iter().enumerate() {
            match path.get(usize::from(sample.depth)) {
                Some(&elder) => nodes[elder].to_sibling = index - elder,
                None => nodes.last_mut().into_iter().for_each(|parent| parent.has_children = true),
            }
            path.truncate(sample.depth.into());
            path.push(index);
            nodes.push(Node { sample, sample_type, has_children: false, to_sibling: 0 });
        }
        Self { thread: CString::new(thread).unwrap_or_default(), nodes }
    }
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_SampleTreeGetThreadName(tree: &SampleTree) -> *const c_char {
    tree.thread.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_SampleTreeGetRootSample(tree: &SampleTree) -> *const Node {
    tree.nodes.as_ptr()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _rmt_IterateChildren(iterator: *mut SampleIterator, parent: *const Node) {
    // SAFETY: the parent is null or in a tree that is being handled, where a first child follows its
    // parent. The iterator is the caller's own variable.
    unsafe {
        let has_children = parent.as_ref().is_some_and(|it| it.has_children);
        let initial = if has_children { parent.add(1) } else { std::ptr::null() };
        iterator.write(SampleIterator { sample: std::ptr::null(), initial });
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _rmt_IterateNext(iterator: &mut SampleIterator) -> u32 {
    // SAFETY: it is null or in a tree that is being handled, which holds its sibling too.
    iterator.sample = unsafe {
        match iterator.sample.as_ref() {
            Some(node) if node.to_sibling > 0 => iterator.sample.add(node.to_sibling),
            _ => std::mem::take(&mut iterator.initial),
        }
    };
    (!iterator.sample.is_null()).into()
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_SampleGetName(node: &Node) -> *const c_char {
    names::text_of(node.sample.name).unwrap_or(c"null").as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_SampleGetNameHash(node: &Node) -> u32 {
    node.sample.name
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_SampleGetCallCount(node: &Node) -> u32 {
    node.sample.calls
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_SampleGetStart(node: &Node) -> u64 {
    node.sample.start as u64
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_SampleGetTime(node: &Node) -> u64 {
    node.sample.length as u64
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_SampleGetSelfTime(node: &Node) -> u64 {
    node.sample.own_length as u64
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_SampleGetColour(node: &Node, red: &mut u8, green: &mut u8, blue: &mut u8) {
    [*red, *green, *blue] = node.sample.colour;
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_SampleGetType(node: &Node) -> u32 {
    node.sample_type
}
