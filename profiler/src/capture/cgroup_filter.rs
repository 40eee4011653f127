//! Picks a cgroup's samples out of the whole machine's, where the kernel cannot do that.

use std::fs::File;

use rustc_hash::FxHashSet;

use super::error::failed_to;
use super::{CaptureError, Event, EventKind, cgroup_members, now};
use crate::model::{Nanos, Pid};

/// A process that joins or leaves the cgroup is noticed within about twice this.
const LISTING_INTERVAL: Nanos = Nanos::from_millis(25);

pub struct Members {
    cgroup: File,
    listed_at: Nanos,
    /// The last two listings, the newer first, each with the children that have been forked since.
    /// Those may be gone before any listing has them.
    listings: [FxHashSet<Pid>; 2],
}

impl Members {
    pub fn of(cgroup: &File) -> Result<Self, CaptureError> {
        let cgroup = cgroup.try_clone().map_err(failed_to("open the cgroup"))?;
        Ok(Self { cgroup, listed_at: Nanos(0), listings: Default::default() })
    }

    fn has(&self, pid: Pid) -> bool {
        self.listings.iter().any(|it| it.contains(&pid))
    }

    /// `events` are in time order.
    pub fn drop_others(&mut self, events: &mut Vec<Event>) {
        if now() - self.listed_at >= LISTING_INTERVAL {
            self.listings.swap(0, 1);
            (self.listings[0], self.listed_at) =
                (cgroup_members(&self.cgroup).into_iter().collect(), now());
        }
        events.retain(|event| match event.kind {
            EventKind::Sample(ref sample) => self.has(Pid(sample.header.task.pid)),
            EventKind::Forked { parent, pid, .. } if parent != pid && self.has(parent) => {
                self.listings[0].insert(pid);
                true
            }
            _ => true,
        });
    }
}
