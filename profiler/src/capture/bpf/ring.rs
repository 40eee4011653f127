//! Reads the records that the kernel programs send.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use aya::maps::{MapData, PerCpuArray, RingBuf};
use profiler_common::records::{SampleHeader, StackPage, kind};
use rustc_hash::FxHashMap;
use rustix::event::{Timespec, epoll};
use zerocopy::FromBytes;

use crate::capture::error::failed_to;
use crate::capture::{CaptureError, Event, EventKind, RawSample, StackCopy};
use crate::model::Nanos;

pub struct SampleRing {
    ring: RingBuf<MapData>,
    /// The ring itself is readable whenever it holds a sample. This is only after a wake-up.
    wakeups: OwnedFd,
    lost: PerCpuArray<MapData, u64>,
    lost_so_far: u64,
    /// By CPU: the pages that await their sample, and its time.
    copies: FxHashMap<u32, (u64, StackCopy)>,
}

impl SampleRing {
    pub(super) fn new(
        ring: RingBuf<MapData>,
        lost: PerCpuArray<MapData, u64>,
    ) -> Result<Self, CaptureError> {
        let watch = || {
            let wakeups = epoll::create(epoll::CreateFlags::CLOEXEC)?;
            let edges = epoll::EventFlags::IN | epoll::EventFlags::ET;
            epoll::add(&wakeups, &ring, epoll::EventData::new_u64(0), edges).map(|()| wakeups)
        };
        let wakeups = watch().map_err(failed_to("watch the sample ring"))?;
        Ok(Self { ring, wakeups, lost, lost_so_far: 0, copies: FxHashMap::default() })
    }

    /// Readable from a wake-up until [`SampleRing::acknowledge_wakeup`].
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.wakeups.as_fd()
    }

    pub fn acknowledge_wakeup(&self) {
        let mut ready = [std::mem::MaybeUninit::uninit()];
        let _ = epoll::wait(&self.wakeups, &mut ready, Some(&Timespec::default()));
    }

    pub fn read_into(&mut self, events: &mut Vec<Event>) {
        while let Some(record) = self.ring.next() {
            match u32::read_from_prefix(&record) {
                Ok((kind::STACK_PAGE, _)) => {
                    let Ok(page) = StackPage::ref_from_bytes(&record) else { continue };
                    let (time, copy) = self.copies.entry(page.cpu).or_default();
                    // Pages with another time belong to a sample that was lost.
                    if *time != page.time {
                        (*time, *copy) = (page.time, StackCopy::default());
                    }
                    copy.push_page(page.address, &page.bytes);
                }
                Ok((kind::SAMPLE, _)) => {
                    let Ok((header, rest)) = SampleHeader::read_from_prefix(&record) else {
                        continue;
                    };
                    let copy = self.copies.remove(&header.cpu);
                    let sample = RawSample {
                        header,
                        addresses: <[u64]>::ref_from_bytes(rest).unwrap_or_default().to_vec(),
                        stack: copy.filter(|(time, _)| *time == header.time).unwrap_or_default().1,
                    };
                    let kind = EventKind::Sample(Box::new(sample));
                    events.push(Event { time: Nanos(header.time), kind });
                }
                _ => {}
            }
        }
    }

    /// Samples that did not fit in the ring since the last call.
    pub fn take_lost(&mut self) -> u64 {
        let total = self.lost.get(&0, 0).map_or(self.lost_so_far, |counts| counts.iter().sum());
        total - std::mem::replace(&mut self.lost_so_far, total)
    }
}
