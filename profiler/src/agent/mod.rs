//! Takes each interval's profile from a recorder that never ends, and hands it to the stores.

mod claim;
pub mod delivery;
mod folder;
pub mod otlp;
pub mod pyroscope;
mod rotation;
mod service;
#[cfg(test)]
mod tests;

use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::UNIX_EPOCH;

use self::delivery::Delivery;
pub use self::folder::Folder;
use crate::capture::now;
use crate::model::{LossKind, Nanos, Profile};
use crate::query::Filters;
use crate::system::allocator::return_free_memory;
use crate::text::grouped;
use tracing::warn;

/// A stuck disk then holds up the recorder, which counts what the kernel has to drop.
const MAX_WAITING: usize = 4;

pub struct Agent {
    slices: SyncSender<Profile>,
    thread: JoinHandle<(u64, String)>,
}

impl Agent {
    pub fn start(mut folder: Option<Folder>, deliveries: Vec<Delivery>, filters: Filters) -> Self {
        let (slices, received) = mpsc::sync_channel::<Profile>(MAX_WAITING);
        let thread = thread::spawn(move || {
            let (mut taken, mut lost) = (0, 0);
            for mut slice in received {
                let Some(start) = slice.chunks.first().map(|it| it.start) else { continue };
                // Afresh each time, because the wall clock is set, and runs on through a suspend.
                let wall = Nanos::from(UNIX_EPOCH.elapsed().unwrap_or_default());
                (slice.info.start, slice.info.unix_start) = (start, wall - (now() - start));
                if !filters.is_empty() {
                    // These filters cannot fail. No name of what they leave out may be stored.
                    _ = filters.apply(&mut slice);
                    slice = slice.compacted();
                }
                taken += slice.samples().count() as u64;
                if let count @ 1.. = slice.lost(LossKind::Samples) {
                    lost += count;
                    warn!("the kernel had to drop {} samples", grouped(count));
                }
                deliveries.iter().for_each(|it| it.add(&slice));
                if let Some(folder) = &mut folder {
                    folder.add(slice);
                }
                return_free_memory();
            }
            let outcomes =
                folder.map(Folder::finish).into_iter().chain(Delivery::finish_all(deliveries));
            (
                taken,
                outcomes
                    .fold(format!(", {} lost", grouped(lost)), |all, it| format!("{all}; {it}")),
            )
        });
        Self { slices, thread }
    }

    pub fn feeder(&self) -> Box<dyn FnMut(Profile) + Send> {
        let slices = self.slices.clone();
        Box::new(move |slice| _ = slices.send(slice))
    }

    /// Once the feeders are gone. Returns how many samples there were, and what became of them.
    pub fn finish(self) -> (u64, String) {
        drop(self.slices);
        crate::system::join(self.thread)
    }
}
