//! The probes of one spec in one file, and the links that put them into processes.

use std::io;

use profiler_common::probes::{Site, action};
use rustc_hash::{FxHashMap, FxHashSet};

use super::members::Code;
use super::plan::{Planned, Point};
use crate::capture::probes::{Breakpoint, Link, ProbeProgram, Reach, SiteId};
use crate::capture::{CaptureError, now};
use crate::model::{Nanos, Pid};
use crate::resolve::{Probe, Role};

pub struct Plant {
    pub id: u32,
    pub probe: Probe,
    /// The function's address, or `None` for a place that a function in any file returns to.
    pub address: Option<u64>,
    pub sites: Vec<SiteId>,
    pub is_on: bool,
}

struct Links {
    open: Vec<Link>,
    /// How many of the breakpoints the open links hold.
    held: usize,
    since: Nanos,
}

pub struct Planting {
    pub code: Code,
    pub plants: Vec<Plant>,
    /// Whether one link serves every process.
    pub is_wide: bool,
    /// Each probe's return addresses that have been seen to.
    pub callers: FxHashSet<(u32, u64)>,
    breakpoints: Vec<Breakpoint>,
    links: FxHashMap<Option<Pid>, Links>,
}

impl Planting {
    pub fn new(code: Code, is_wide: bool) -> Self {
        let (plants, callers, breakpoints, links) = Default::default();
        Self { code, plants, is_wide, callers, breakpoints, links }
    }

    /// Returns false if these probes only serve the timing of functions in other files.
    pub fn is_wanted_itself(&self) -> bool {
        self.plants.iter().any(|plant| plant.address.is_some() && !is_witness(plant.probe.role))
    }

    pub fn add(
        &mut self,
        id: u32,
        planned: Planned,
        program: &mut ProbeProgram,
    ) -> Result<(), CaptureError> {
        self.callers.extend(planned.callers.iter().map(|&address| (id, address)));
        self.add_points((id, planned.probe), Some(planned.address), &planned.points, program)
    }

    pub fn add_points(
        &mut self,
        (id, probe): (u32, Probe),
        address: Option<u64>,
        points: &[Point],
        program: &mut ProbeProgram,
    ) -> Result<(), CaptureError> {
        let (mut sites, image) = (Vec::new(), self.code.file.image());
        let offset_of = |address| image?.offset_of(address);
        for point in points {
            let Some(offset) = offset_of(point.place.address) else { continue };
            let Point { action, detail, frame_offset, .. } = *point;
            let mut site = Site { action, probe: id, detail, frame_offset, ..Site::default() };
            if let Some(list) = &point.arguments {
                (site.action, site.detail) =
                    (action | action::ARGUMENTS, program.add_arguments(list)?);
            }
            let site = *sites.push_mut(program.add_site(site, point.place.is_emulated)?);
            let semaphore = point.semaphore.and_then(offset_of);
            self.breakpoints.push(Breakpoint {
                offset,
                semaphore,
                is_return: point.is_uretprobe,
                site,
            });
        }
        self.plants.push(Plant { id, probe, address, sites, is_on: false });
        Ok(())
    }

    /// Links the breakpoints that `reach` lacks.
    pub fn cover(&mut self, reach: Reach, program: &ProbeProgram) -> io::Result<()> {
        let held = self.links.get(&reach.pid()).map_or(0, |links| links.held);
        let missing = &self.breakpoints[held..];
        let Some(file) = &self.code.file.file().filter(|_| !missing.is_empty()) else {
            return Ok(());
        };
        let link = program.link(file, missing, reach)?;
        let links =
            self.links.entry(reach.pid()).or_insert(Links { open: Vec::new(), held, since: now() });
        links.open.push(link);
        links.held = self.breakpoints.len();
        Ok(())
    }

    /// Whether the process had the breakpoints by that time.
    pub fn covered(&self, pid: Pid, time: Nanos) -> bool {
        self.links.get(&Some(pid).filter(|_| !self.is_wide)).is_some_and(|it| it.since <= time)
    }

    /// Takes away and returns the links that the process had of its own.
    pub fn release(&mut self, pid: Pid) -> Vec<Link> {
        self.links.remove(&Some(pid)).map_or(Vec::new(), |links| links.open)
    }

    pub fn take_links(&mut self) -> Vec<Link> {
        self.links.drain().flat_map(|(_, links)| links.open).collect()
    }
}

fn is_witness(role: Role) -> bool {
    matches!(role, Role::Unwinder | Role::Landing | Role::StackSwitch)
}
