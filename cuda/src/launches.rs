//! Shows rprof each call that gives a GPU work, while its thread is still inside it.

use std::cell::Cell;
use std::ffi::c_void;

use cudarc::cupti::sys::{
    self, CUpti_ApiCallbackSite, CUpti_CallbackData, CUpti_CallbackDomain as Domain,
    CUpti_SubscriberHandle,
};

use crate::bytes;

/// The numbers differ between versions, so calls are chosen by their names.
const HIGHEST_ID: u32 = 2048;
const VERBS: [&str; 5] =
    ["LaunchKernel", "LaunchCooperativeKernel", "GraphLaunch", "Memcpy", "Memset"];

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

pub unsafe fn enable(subscriber: CUpti_SubscriberHandle) {
    for domain in [Domain::CUPTI_CB_DOMAIN_DRIVER_API, Domain::CUPTI_CB_DOMAIN_RUNTIME_API] {
        for id in 1..HIGHEST_ID {
            let mut name = std::ptr::null();
            // SAFETY: the pointer is to a local, the names are static, and the handle is the caller's.
            unsafe {
                if sys::cuptiGetCallbackName(domain, id, &mut name)
                    == sys::CUptiResult::CUPTI_SUCCESS
                    && str::from_utf8(bytes(name)).is_ok_and(gives_work)
                {
                    sys::cuptiEnableCallback(1, subscriber, domain, id);
                }
            }
        }
    }
}

/// On entry, because a copy can be reported before its call returns. Nothing in it can panic.
pub unsafe extern "C" fn on_call(_: *mut c_void, _: Domain, _: u32, data: *const c_void) {
    thread_local! {
        static LATEST: Cell<u32> = const { Cell::new(0) };
    }
    // SAFETY: only the two domains that pass this struct are enabled.
    let Some(call) = (unsafe { data.cast::<CUpti_CallbackData>().as_ref() }) else { return };
    // The driver's call inside the runtime's has the same id.
    if call.callbackSite == CUpti_ApiCallbackSite::CUPTI_API_ENTER
        && LATEST.replace(call.correlationId) != call.correlationId
    {
        rprof_cuda_launched(call.correlationId);
    }
}
