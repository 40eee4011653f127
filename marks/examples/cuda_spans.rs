//! Times ten fills of a GPU's memory with CUDA events.
//!
//! ```sh
//! cargo build --release -p rprof-marks --features cuda --example cuda_spans
//! rprof record --sudo -- target/release/examples/cuda_spans
//! ```

#![expect(unsafe_code, reason = "calls the CUDA driver")]

use std::ptr::null_mut;

use cudarc::driver::{DriverError, sys};

const BYTES: usize = 4_000_000;

fn main() -> Result<(), DriverError> {
    let (mut context, mut memory) = (null_mut(), 0);
    // SAFETY: the pointers are to locals, the fills stay inside the allocation, and the default
    // stream is always valid.
    unsafe {
        sys::cuInit(0).result()?;
        sys::cuDevicePrimaryCtxRetain(&mut context, 0).result()?;
        sys::cuCtxSetCurrent(context).result()?;
        sys::cuMemAlloc_v2(&mut memory, BYTES).result()?;
        for value in 0..10 {
            rprof_marks::span!("issue");
            let _on_the_gpu = rprof_marks::cuda::span("fill", null_mut());
            sys::cuMemsetD8Async(memory, value, BYTES, null_mut()).result()?;
        }
        sys::cuStreamSynchronize(null_mut()).result()
    }
}
