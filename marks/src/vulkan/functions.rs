//! The functions of Vulkan that timestamps need. The program gives them, or a way to find them.

use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;

use ash::vk;

use super::{Error, Handle, Handles};

/// Laid out as Remotery's `rmtVulkanFunctions`.
pub type Table = [*const c_void; 13];

/// A [`Table`] in which every function that is needed is there.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Functions {
    pub get_properties: vk::PFN_vkGetPhysicalDeviceProperties,
    pub submit: vk::PFN_vkQueueSubmit,
    pub wait_idle: vk::PFN_vkQueueWaitIdle,
    pub create_pool: vk::PFN_vkCreateQueryPool,
    pub destroy_pool: vk::PFN_vkDestroyQueryPool,
    pub reset_pool: vk::PFN_vkResetQueryPool,
    pub get_results: vk::PFN_vkGetQueryPoolResults,
    pub write_timestamp: vk::PFN_vkCmdWriteTimestamp,
    pub create_semaphore: vk::PFN_vkCreateSemaphore,
    pub destroy_semaphore: vk::PFN_vkDestroySemaphore,
    _signal_semaphore: usize,
    pub get_semaphore: vk::PFN_vkGetSemaphoreCounterValue,
    pub get_time: vk::PFN_vkGetCalibratedTimestampsKHR,
}

type GetFunction = unsafe extern "system" fn(Handle, *const c_char) -> *const c_void;

const LACKS_CORE: &CStr = c"a function of Vulkan 1.0 is missing";

/// In the table's order: each function's names, and what it means if it has none of them.
const NAMES: [(&[&CStr], &CStr); 13] = [
    (&[c"vkGetPhysicalDeviceProperties"], LACKS_CORE),
    (&[c"vkQueueSubmit"], LACKS_CORE),
    (&[c"vkQueueWaitIdle"], LACKS_CORE),
    (&[c"vkCreateQueryPool"], LACKS_CORE),
    (&[c"vkDestroyQueryPool"], LACKS_CORE),
    (
        &[c"vkResetQueryPool", c"vkResetQueryPoolEXT"],
        c"vkResetQueryPool is missing: use Vulkan 1.2, or enable VK_EXT_host_query_reset",
    ),
    (&[c"vkGetQueryPoolResults"], LACKS_CORE),
    (&[c"vkCmdWriteTimestamp"], LACKS_CORE),
    (&[c"vkCreateSemaphore"], LACKS_CORE),
    (&[c"vkDestroySemaphore"], LACKS_CORE),
    (&[], c""),
    (
        &[c"vkGetSemaphoreCounterValue", c"vkGetSemaphoreCounterValueKHR"],
        c"vkGetSemaphoreCounterValue is missing: use Vulkan 1.2, or enable VK_KHR_timeline_semaphore",
    ),
    (
        &[c"vkGetCalibratedTimestampsKHR", c"vkGetCalibratedTimestampsEXT"],
        c"vkGetCalibratedTimestampsEXT is missing: enable VK_EXT_calibrated_timestamps",
    ),
];

/// `F` must be the function's type.
unsafe fn of_instance<F: Copy>(handles: &Handles, name: &CStr) -> Result<F, Error> {
    // SAFETY: the caller's promises.
    unsafe {
        let get = transmute::<*const c_void, Option<GetFunction>>(handles.get_instance_proc_addr);
        let address = get.ok_or(Error(LACKS_CORE))?(handles.instance, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address)).ok_or(Error(LACKS_CORE))
    }
}

impl Functions {
    pub unsafe fn of(handles: &Handles) -> Result<Self, Error> {
        // SAFETY: the type is that of `vulkan_core.h`, and the handles are the caller's promise.
        unsafe {
            let get: GetFunction = of_instance(handles, c"vkGetDeviceProcAddr")?;
            let table = std::array::from_fn(|at| {
                let find = |name: &&CStr| match at {
                    0 => of_instance(handles, name).unwrap_or_default(),
                    _ => get(handles.device, name.as_ptr()),
                };
                NAMES[at].0.iter().map(find).find(|it| !it.is_null()).unwrap_or_default()
            });
            Self::from_table(&table)
        }
    }

    pub unsafe fn from_table(table: &Table) -> Result<Self, Error> {
        match table.iter().zip(NAMES).find(|(it, (names, _))| it.is_null() && !names.is_empty()) {
            Some((_, (_, why))) => Err(Error(why)),
            // SAFETY: none of the functions is null, and their types are the caller's promise.
            None => Ok(unsafe { transmute::<Table, Self>(*table) }),
        }
    }
}

/// How many bits of the queue's timestamps count.
pub unsafe fn valid_bits(handles: &Handles) -> Result<u32, Error> {
    let mut count = handles.queue_family.saturating_add(1).min(256);
    let mut families = vec![vk::QueueFamilyProperties::default(); count as usize];
    // SAFETY: the type is that of `vulkan_core.h` but for the handle, and there is room for `count`.
    unsafe {
        let get: unsafe extern "system" fn(Handle, &mut u32, *mut vk::QueueFamilyProperties) =
            of_instance(handles, c"vkGetPhysicalDeviceQueueFamilyProperties")?;
        // Validation warns of a program that has not asked for the number first.
        let mut all = 0;
        get(handles.physical_device, &mut all, std::ptr::null_mut());
        count = count.min(all);
        get(handles.physical_device, &mut count, families.as_mut_ptr());
    }
    let bits = families.get(handles.queue_family as usize).map(|it| it.timestamp_valid_bits);
    bits.filter(|&it| it > 0).ok_or(Error(c"the queue's family has no timestamps"))
}
