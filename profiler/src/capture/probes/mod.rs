//! The kernel's side of probes: one program, a table of what each site does, and the counts.

mod calibration;
mod counts;
mod links;
mod loader;
mod system;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{Ordering, fence};

use profiler_common::probes::{Argument, MAX_ARGUMENT_LISTS, MAX_ARGUMENTS, MAX_SITES, Site};

use self::calibration::Costs;
pub use self::counts::{Counts, NewHits};
pub use self::links::{Breakpoint, Link, Reach, perf_uprobe};
use super::bpf::{Mapped, SharedMaps};
use super::{CaptureError, now};

pub type ArgumentList = [Argument; MAX_ARGUMENTS];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SiteId(u32);

/// The probes' kernel program and its tables. It is loaded when a probe is first wanted.
pub struct ProbeProgram {
    program: OwnedFd,
    /// Whether one link can hold many breakpoints, and so be quick to close.
    pub has_multi_links: bool,
    sites: Mapped<[Site; MAX_SITES]>,
    /// What each site does while it is on.
    actions: Vec<u32>,
    /// The sites that no link holds any more, and that can be used again.
    pub free_sites: Vec<SiteId>,
    pub sites_added: u64,
    arguments: Mapped<[ArgumentList; MAX_ARGUMENT_LISTS]>,
    argument_lists: usize,
    pub counts: Counts,
    costs: Costs,
}

impl ProbeProgram {
    pub fn load(shared: &SharedMaps) -> Result<Self, CaptureError> {
        let loaded = loader::load(shared)?;
        let mut program = Self {
            program: loaded.program,
            has_multi_links: loaded.has_multi_links,
            sites: Mapped::of(&loaded.sites)?,
            actions: Vec::new(),
            free_sites: Vec::new(),
            sites_added: 0,
            arguments: Mapped::of(&loaded.arguments)?,
            argument_lists: 0,
            counts: Counts::new(loaded.counts),
            costs: Costs::default(),
        };
        program.costs = calibration::measure(&mut program)?;
        Ok(program)
    }

    pub fn verified_instructions(&self) -> u32 {
        system::verified_instructions(self.program.as_fd()).unwrap_or(0)
    }

    /// What a hit takes, in nanoseconds, on an instruction that is emulated and on one that is not.
    pub fn costs(&self) -> [u32; 2] {
        [self.costs.emulated, self.costs.stepped]
    }

    /// The site is off until [`ProbeProgram::switch`].
    pub fn add_site(&mut self, site: Site, is_emulated: bool) -> Result<SiteId, CaptureError> {
        let index = self.free_sites.pop().map_or(self.actions.len(), |free| free.0 as usize);
        let cost = if is_emulated { self.costs.emulated } else { self.costs.stepped };
        *self.sites.get_mut(index).ok_or(CaptureError::TooManyProbes)? =
            Site { action: 0, cost, ..site };
        self.actions.resize(self.actions.len().max(index + 1), 0);
        self.actions[index] = site.action;
        self.sites_added += 1;
        Ok(SiteId(index as u32))
    }

    /// Stores a list of arguments, and returns the [`Site::detail`] that stands for it.
    pub fn add_arguments(&mut self, list: &ArgumentList) -> Result<u32, CaptureError> {
        let known = self.arguments[..self.argument_lists].iter().position(|it| it == list);
        let index = known.unwrap_or(self.argument_lists);
        *self.arguments.get_mut(index).ok_or(CaptureError::TooManyProbes)? = *list;
        self.argument_lists = self.argument_lists.max(index + 1);
        Ok(index as u32)
    }

    /// Turns a site on or off at once, whereas a link takes a while to open or close.
    pub fn switch(&mut self, SiteId(index): SiteId, is_on: bool) {
        let site = &mut self.sites[index as usize];
        if is_on && site.since == 0 {
            site.since = now().0;
            fence(Ordering::Release);
        }
        site.action = if is_on { self.actions[index as usize] } else { 0 };
    }

    pub fn link(&self, file: &File, breakpoints: &[Breakpoint], reach: Reach) -> io::Result<Link> {
        Link::open(self.program.as_fd(), file, breakpoints, reach, self.has_multi_links)
    }
}
