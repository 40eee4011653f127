//! The options about GPUs.

use std::time::Duration;

use clap::Args;

use super::values::duration;
use crate::counters::GpuSettings;

const USUAL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, Args)]
pub struct GpuArgs {
    /// Record a COMMAND's CUDA kernels, copies and NVTX ranges; of a running process, its launches
    #[arg(long, help_heading = "GPU")]
    pub cuda: bool,

    /// How often to read each GPU's counters [default: 100ms, and the costly ones less often]
    #[arg(long, value_name = "TIME", value_parser = interval, help_heading = "GPU")]
    gpu_interval: Option<Duration>,

    /// Also read PCIe throughput, which takes NVIDIA's driver 40 ms for each GPU
    #[arg(long, help_heading = "GPU")]
    gpu_pcie: bool,

    /// Read no GPU's counters
    #[arg(long, conflicts_with_all = ["gpu_interval", "gpu_pcie"], help_heading = "GPU")]
    no_gpu: bool,
}

impl GpuArgs {
    pub fn settings(&self) -> Option<GpuSettings> {
        (!self.no_gpu).then_some(GpuSettings {
            interval: self.gpu_interval.unwrap_or(USUAL_INTERVAL),
            is_paced: self.gpu_interval.is_none(),
            with_pcie: self.gpu_pcie,
        })
    }
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(1)..=Duration::from_secs(60);
    duration(text)
        .ok()
        .filter(|it| allowed.contains(it))
        .ok_or("give a time from 1ms to 60s, with its unit")
}
