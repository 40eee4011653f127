//! CUDA samples. Each thread's go to a row of their own, once the GPU has got to their ends.

use std::sync::Mutex;
use std::sync::atomic::AtomicU32;

use rprof_marks::cuda::{self, Driver, Stream, Timed};
use rprof_remotery::{Message, Sample, colour};

use crate::handle::with;
use crate::{Text, instance, lock, names, samples};

static BOUND: Mutex<Option<Driver>> = Mutex::new(None);

#[unsafe(no_mangle)]
extern "C" fn _rmt_BindCUDA(driver: Option<&Driver>) {
    with(|it| (it.bind_cuda)(driver));
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_BeginCUDASample(name: Text, _hash: Option<&AtomicU32>, stream: Stream) {
    with(|it| (it.begin_cuda)(name, stream));
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_EndCUDASample(stream: Stream) {
    with(|it| (it.end_cuda)(stream));
}

pub extern "C" fn bind(driver: Option<&Driver>) {
    *lock(&BOUND) = driver.copied();
}

pub extern "C" fn begin(name: Text, stream: Stream) {
    let Some(driver) = *lock(&BOUND) else { return };
    let row = [&samples::thread_name()[..], b" (CUDA)"].concat();
    let send = move |spans: &[Timed]| {
        instance::send(&Message::Tree { thread: row, is_partial: false, samples: flatten(spans) });
    };
    // SAFETY: Remotery's interface asks for a stream of the bound context.
    unsafe { cuda::begin(driver, name.bytes(), stream, Some(Box::new(send))) };
}

pub extern "C" fn end(stream: Stream) {
    // SAFETY: as above.
    unsafe { cuda::end(stream) };
}

fn flatten(spans: &[Timed]) -> Vec<Sample> {
    let micros = |time: u64| time.saturating_sub(instance::origin()) as f64 / 1e3;
    let length = |span: &Timed| (span.end - span.start) as f64 / 1e3;
    let sample = |(at, span): (usize, &Timed)| {
        let inside = spans[at + 1..].iter().take_while(|it| it.depth > span.depth);
        let children: f64 = inside.filter(|it| it.depth == span.depth + 1).map(length).sum();
        let name = names::register(&span.name);
        Some(Sample {
            name,
            colour: colour(name),
            depth: span.depth.try_into().ok()?,
            start: micros(span.start),
            length: length(span),
            own_length: (length(span) - children).max(0.0),
            gpu_issue_time: micros(span.issued),
            calls: 1,
            recursion: 0,
        })
    };
    spans.iter().enumerate().filter_map(sample).collect()
}
