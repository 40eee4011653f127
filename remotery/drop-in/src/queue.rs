//! Encoded messages on their way to the server's thread, in memory from the program's allocator.

use std::ffi::c_void;
use std::ptr::NonNull;

use crate::settings::Settings;

const GRANULE: u32 = 64 << 10;

pub struct Queue {
    memory: NonNull<u8>,
    capacity: usize,
    used: usize,
    /// One large message that did not fit, and how many bytes are queued before it.
    aside: Option<(usize, Vec<u8>)>,
    /// Messages that did not fit.
    pub dropped: u64,
    free: Option<unsafe extern "C" fn(*mut c_void, *mut c_void)>,
    context: *mut c_void,
}

// SAFETY: it owns its memory, and Remotery calls the allocator from any thread.
unsafe impl Send for Queue {}

impl Queue {
    pub fn new(settings: &Settings) -> Option<Self> {
        let capacity = settings.queue_bytes.max(1).checked_next_multiple_of(GRANULE)?;
        let (free, context) = (settings.free, settings.memory_context);
        let memory = NonNull::new(settings.malloc?(context, capacity))?.cast();
        Some(Self {
            memory,
            capacity: capacity as usize,
            used: 0,
            aside: None,
            dropped: 0,
            free,
            context,
        })
    }

    fn queued(&mut self) -> &mut [u8] {
        // SAFETY: `push` has written that much.
        unsafe { std::slice::from_raw_parts_mut(self.memory.as_ptr(), self.used) }
    }

    pub fn push(&mut self, message: &[u8]) -> bool {
        let fits = message.len() <= self.capacity - self.used;
        if fits {
            // SAFETY: it fits in the allocation, which no caller can point into.
            unsafe {
                self.memory
                    .add(self.used)
                    .as_ptr()
                    .copy_from_nonoverlapping(message.as_ptr(), message.len())
            };
            self.used += message.len();
        }
        // A tree may be larger than the whole queue.
        let is_set_aside = !fits && self.aside.is_none() && message.len() > self.capacity / 8;
        if is_set_aside {
            self.aside = Some((self.used, message.into()));
        }
        self.dropped += u64::from(!fits && !is_set_aside);
        fits || is_set_aside
    }

    /// The oldest, back to back.
    pub fn take(&mut self, most: u32) -> Vec<u8> {
        if let Some((at, message)) = self.aside.take() {
            let (before, after) = self.queued().split_at(at);
            let all = [before, &message, after].concat();
            self.used = 0;
            return all;
        }
        let queued = self.queued();
        let bytes = messages(queued).take(most as usize).map(<[u8]>::len).sum();
        let taken = queued[..bytes].to_vec();
        queued.copy_within(bytes.., 0);
        self.used -= bytes;
        taken
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if let Some(free) = self.free {
            // SAFETY: it came from the `malloc` that was set beside this `free`.
            unsafe { free(self.context, self.memory.as_ptr().cast()) };
        }
    }
}

pub fn messages(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = u32::from_le_bytes(*bytes.get(4..)?.first_chunk()?);
        bytes.split_off(..length as usize)
    })
}
