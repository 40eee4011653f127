//! Measures what a hit takes from its thread, as NetBeans does: the fastest round of empty calls,
//! scaled down so as not to correct too much.

use std::fs::{self, File};
use std::io;
use std::time::{Duration, Instant};

use profiler_common::probes::{Site, action};

use super::{Breakpoint, ProbeProgram, Reach};
use crate::capture::error::failed_to;
use crate::capture::{CaptureError, snapshot};
use crate::model::{FileOffset, Pid};

const ROUNDS: usize = 300;
const CALLS: u32 = 40;
/// Rounds stop after this long, because NetBeans's full count would take seconds with uprobes.
const PATIENCE: Duration = Duration::from_millis(15);
const CAUTION: f64 = 0.88;

#[derive(Clone, Copy, Default)]
pub struct Costs {
    pub emulated: u32,
    pub stepped: u32,
}

/// Each function has a probe on its first two instructions, which are of this length.
const STEP: u64 = if cfg!(target_arch = "aarch64") { 4 } else { 1 };

#[unsafe(naked)]
extern "C" fn emulated() {
    std::cfg_select! {
        target_arch = "aarch64" => std::arch::naked_asm!("b 2f", "2: ret"),
        _ => std::arch::naked_asm!("push rbx", "nop", "pop rbx", "ret"),
    }
}

#[unsafe(naked)]
extern "C" fn stepped() {
    std::cfg_select! {
        target_arch = "aarch64" => std::arch::naked_asm!("mov x9, x10", "mov x9, x10", "ret"),
        _ => std::arch::naked_asm!("cwde", "ret"),
    }
}

pub fn measure(program: &mut ProbeProgram) -> Result<Costs, CaptureError> {
    const ACTION: &str = "time a probe in rprof itself";
    let own = File::open("/proc/self/exe").map_err(failed_to(ACTION))?;
    let mut breakpoints = Vec::new();
    for function in [emulated as extern "C" fn(), stepped] {
        let start = offset_in_own_file(function as usize as u64).map_err(failed_to(ACTION))?;
        for (step, role) in [(0, action::COUNT | action::ENTER), (STEP, action::LEAVE)] {
            let action = role | action::SEND | action::CALIBRATION;
            let site = Site { action, probe: u32::MAX, frame_offset: 8, ..Site::default() };
            let (offset, site) = (FileOffset(start + step), program.add_site(site, true)?);
            program.switch(site, true);
            breakpoints.push(Breakpoint { offset, semaphore: None, is_return: false, site });
        }
    }
    let _link = program
        .link(&own, &breakpoints, Reach::Process(Pid(std::process::id())))
        .map_err(failed_to("attach a uprobe"))?;
    Ok(Costs { emulated: cost_of_hit(emulated), stepped: cost_of_hit(stepped) })
}

fn cost_of_hit(function: extern "C" fn()) -> u32 {
    let round = || {
        let start = Instant::now();
        (0..CALLS).for_each(|_| function());
        start.elapsed()
    };
    let (warm_up, start) = (round(), Instant::now());
    let rounds = (0..ROUNDS).map_while(|_| (start.elapsed() < PATIENCE).then(round));
    let fastest = rounds.fold(warm_up, Duration::min);
    (CAUTION * fastest.as_nanos() as f64 / f64::from(2 * CALLS)) as u32
}

fn offset_in_own_file(address: u64) -> io::Result<u64> {
    let maps = fs::read("/proc/self/maps")?;
    let (offset, _) = snapshot::locate(&maps, address).ok_or(io::ErrorKind::NotFound)?;
    Ok(offset.0)
}
