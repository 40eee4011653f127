//! Stands in front of a program's allocator, counts bytes, and tells rprof of a sample of the blocks.
//!
//! Every call goes on to the real function with its arguments unchanged. Nothing here may allocate,
//! lock or set `errno`, and it needs no rprof to be listening.

#![expect(unsafe_code, reason = "it is the C library's allocator to the program")]

mod countdown;
mod real;
mod sampled;

use std::ffi::CStr;

use profiler_common::heap::op;

use self::countdown::{Countdown, tell};
use self::real::Real;

/// The first four arguments of a call, of which most functions have fewer.
type Arguments = [usize; 4];

/// Makes an allocating call, which returns its result and its block.
#[inline(always)]
fn allocate(size: usize, call: impl FnOnce() -> (usize, usize)) -> usize {
    let countdown = Countdown::of_thread();
    let before = countdown.left();
    let (result, block) = call();
    // If it has moved, the call has come through here again, as `new` does with `malloc`.
    if block != 0 && countdown.left() == before && countdown.count(size) {
        countdown.run_out(block, size);
    }
    result
}

/// Returns whether the block may be a sampled one.
#[inline(always)]
fn release(block: usize) -> bool {
    let is_sampled = sampled::remove(block);
    if is_sampled {
        tell(op::FREE, block, 0);
    }
    is_sampled
}

#[inline(always)]
fn reallocate(block: usize, size: usize, call: impl FnOnce() -> usize) -> usize {
    let was_sampled = release(block);
    let new = returning(size, call);
    if was_sampled && new == 0 && size != 0 {
        sampled::insert(block);
        tell(op::KEPT, block, 0);
    }
    new
}

/// Exports functions of one kind, each with the one to use if nothing that is loaded defines it.
///
/// A call that `$is_done` has dealt with only jumps to the real function. The rest is kept apart, so
/// that such a call saves no registers.
macro_rules! export {
    ($body:expr; $($rest:tt)*) => { export!(|_| false, $body; $($rest)*); };
    ($is_done:expr, $body:expr; $($name:ident else $substitute:literal),* $(,)?) => {$(
        #[unsafe(no_mangle)]
        extern "C-unwind" fn $name(first: usize, second: usize, third: usize, fourth: usize) -> usize {
            const NAME: &CStr = real::c_string(concat!(stringify!($name), "\0"));
            static REAL: Real = Real::new(NAME, $substitute);
            #[inline(never)]
            extern "C-unwind" fn in_full(first: usize, second: usize, third: usize, fourth: usize) -> usize {
                ($body)([first, second, third, fourth], || REAL.call([first, second, third, fourth]))
            }
            let function = REAL.known().filter(|_| ($is_done)(first)).unwrap_or(in_full);
            function(first, second, third, fourth)
        }
    )*};
}

/// For functions that return their block.
#[inline(always)]
fn returning(size: usize, call: impl FnOnce() -> usize) -> usize {
    allocate(size, || {
        let block = call();
        (block, block)
    })
}

// No `malloc` calls another of these, so it can be counted before it is called.
export!(|size| Countdown::of_thread().count_if_within(size), |[size, ..]: Arguments, call| returning(size, call);
    malloc else c"",
);

export!(|[size, ..]: Arguments, call| returning(size, call);
    valloc else c"", pvalloc else c"",
    mallocx else c"malloc", tc_malloc else c"malloc", mi_malloc else c"malloc",
    mi_zalloc else c"", mi_malloc_aligned else c"", mi_zalloc_aligned else c"",
    // C++'s `new` and `new[]`: plain, `nothrow`, aligned, and both.
    _Znwm else c"malloc", _Znam else c"malloc",
    _ZnwmRKSt9nothrow_t else c"malloc", _ZnamRKSt9nothrow_t else c"malloc",
    _ZnwmSt11align_val_t else c"", _ZnamSt11align_val_t else c"",
    _ZnwmSt11align_val_tRKSt9nothrow_t else c"", _ZnamSt11align_val_tRKSt9nothrow_t else c"",
);

export!(|[count, size, ..]: Arguments, call| returning(count.wrapping_mul(size), call);
    calloc else c"", tc_calloc else c"calloc", mi_calloc else c"calloc",
);

export!(|[_, size, ..]: Arguments, call| returning(size, call);
    aligned_alloc else c"", memalign else c"",
);

export!(|[into, _, size, _]: Arguments, call| {
    let call: &dyn Fn() -> usize = &call;
    allocate(size, || match call() {
        // SAFETY: the call has just written there.
        error if error as u32 == 0 => (error, unsafe { *(into as *const usize) }),
        error => (error, 0),
    })
};
    posix_memalign else c"",
);

export!(|[block, size, ..]: Arguments, call| reallocate(block, size, call);
    realloc else c"", rallocx else c"realloc", tc_realloc else c"realloc", mi_realloc else c"realloc",
    mi_realloc_aligned else c"",
);

export!(|[block, count, size, _]: Arguments, call| reallocate(block, count.saturating_mul(size), call);
    reallocarray else c"",
);

#[inline(always)]
fn freeing(block: usize, call: impl FnOnce() -> usize) -> usize {
    release(block);
    call()
}

export!(|block| !sampled::may_hold(block), |[block, ..]: Arguments, call| freeing(block, call);
    free else c"", free_sized else c"free", free_aligned_sized else c"free",
    dallocx else c"free", sdallocx else c"free", tc_free else c"free", tc_free_sized else c"free",
    mi_free else c"free", mi_free_size else c"free", mi_free_aligned else c"free",
    // C++'s `delete` and `delete[]`: plain, sized, `nothrow`, and those three aligned.
    _ZdlPv else c"free", _ZdaPv else c"free", _ZdlPvm else c"free", _ZdaPvm else c"free",
    _ZdlPvRKSt9nothrow_t else c"free", _ZdaPvRKSt9nothrow_t else c"free",
    _ZdlPvSt11align_val_t else c"free", _ZdaPvSt11align_val_t else c"free",
    _ZdlPvmSt11align_val_t else c"free", _ZdaPvmSt11align_val_t else c"free",
    _ZdlPvSt11align_val_tRKSt9nothrow_t else c"free", _ZdaPvSt11align_val_tRKSt9nothrow_t else c"free",
);
