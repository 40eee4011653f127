//! CUDA samples. Each thread's go to a row of their own, once the GPU has got to their ends.

use std::sync::Mutex;
use std::sync::atomic::AtomicU32;

use rprof_marks::cuda::{self, Driver, Stream, Timed};
use rprof_marks::wire::gpu::WorkKind;

use crate::handle::with;
use crate::{Text, gpu, lock, samples};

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
    let thread = samples::thread_name();
    let send = move |spans: &[Timed]| gpu::send(WorkKind::EventSpan, &thread, spans);
    // SAFETY: Remotery's interface asks for a stream of the bound context.
    unsafe { cuda::begin(driver, name.bytes(), stream, Some(Box::new(send))) };
}

pub extern "C" fn end(stream: Stream) {
    // SAFETY: as above.
    unsafe { cuda::end(stream) };
}
