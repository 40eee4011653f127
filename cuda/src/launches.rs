//! Shows rprof each call that gives a GPU work, while its thread is still inside it.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use cudarc::cupti::sys::{
    CUpti_ApiCallbackSite, CUpti_CallbackData, CUpti_CallbackDomain as Domain,
    CUpti_SubscriberHandle, CUptiResult,
};

use crate::bytes;
use crate::library::Cupti;

/// The numbers differ between versions, so calls are chosen by their names.
const HIGHEST_ID: u32 = 2048;
const VERBS: [&str; 5] =
    ["LaunchKernel", "LaunchCooperativeKernel", "GraphLaunch", "Memcpy", "Memset"];

/// The greatest correlation id of a launch.
pub static LATEST: AtomicU32 = AtomicU32::new(0);

/// rprof puts a probe here, which takes the stack.
#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn rprof_cuda_launched(correlation: u32) {
    std::arch::naked_asm!(".cfi_startproc", "nop", "ret", ".cfi_endproc");
}

fn gives_work(function: &str) -> bool {
    let name = function.trim_start_matches('_');
    let verb = name.strip_prefix("cuda").or(name.strip_prefix("cu"));
    verb.is_some_and(|verb| VERBS.iter().any(|it| verb.starts_with(it)))
}

pub unsafe fn enable(cupti: &Cupti, subscriber: CUpti_SubscriberHandle) {
    for domain in [Domain::CUPTI_CB_DOMAIN_DRIVER_API, Domain::CUPTI_CB_DOMAIN_RUNTIME_API] {
        for id in 1..HIGHEST_ID {
            let mut name = std::ptr::null();
            // SAFETY: the pointer is to a local, the names are static, and the handle is the caller's.
            unsafe {
                if (cupti.callback_name)(domain, id, &mut name) == CUptiResult::CUPTI_SUCCESS
                    && str::from_utf8(bytes(name)).is_ok_and(gives_work)
                {
                    (cupti.enable_callback)(1, subscriber, domain, id);
                }
            }
        }
    }
}

/// On entry, because a copy can be reported before its call returns. Nothing in it can panic.
pub unsafe extern "C" fn on_call(_: *mut c_void, _: Domain, _: u32, data: *const c_void) {
    thread_local! {
        static PREVIOUS: Cell<u32> = const { Cell::new(0) };
    }
    // SAFETY: only the two domains that pass this struct are enabled.
    let Some(call) = (unsafe { data.cast::<CUpti_CallbackData>().as_ref() }) else { return };
    // The driver's call inside the runtime's has the same id.
    if call.callbackSite == CUpti_ApiCallbackSite::CUPTI_API_ENTER
        && PREVIOUS.replace(call.correlationId) != call.correlationId
    {
        LATEST.fetch_max(call.correlationId, Relaxed);
        rprof_cuda_launched(call.correlationId);
    }
}
