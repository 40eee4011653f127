//! NVIDIA's GPUs, through NVML. One thread reads them all, as the driver has one lock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{Clock, PcieUtilCounter, TemperatureSensor};
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::enums::gpm::GpmMetricId;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::gpm::{GpmSample, gpm_metrics_get};
use nvml_wrapper::{Device, Nvml};

use super::pace::Pace;
use super::reading_buffer::ReadingBuffer;
use super::{GpuSettings, Phase, gpu};
use crate::capture::{Metric, Subject, machine};
use crate::model::{Owner, Pid};
use crate::order::SortRows;

/// GPM needs its two samples further apart than 100 ms.
const GPM_INTERVAL: Duration = Duration::from_millis(110);

/// NVML samples processes at least once a second, and leaves out those that were idle.
const IDLE_SILENCE: Duration = Duration::from_millis(1200);

const THROTTLES: [(ThrottleReasons, &str); 6] = [
    (ThrottleReasons::APPLICATIONS_CLOCKS_SETTING, "throttled/clock setting"),
    (ThrottleReasons::SW_POWER_CAP, "throttled/power cap"),
    (ThrottleReasons::HW_SLOWDOWN, "throttled/hardware slowdown"),
    (ThrottleReasons::SYNC_BOOST, "throttled/sync boost"),
    (
        ThrottleReasons::SW_THERMAL_SLOWDOWN.union(ThrottleReasons::HW_THERMAL_SLOWDOWN),
        "throttled/heat",
    ),
    (ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN, "throttled/power brake"),
];
const GPM: [(GpmMetricId, &str); 8] = [
    (GpmMetricId::SmUtil, "SMs busy"),
    (GpmMetricId::SmOccupancy, "SM occupancy"),
    (GpmMetricId::AnyTensorUtil, "tensor activity"),
    (GpmMetricId::Fp64Util, "FP64 activity"),
    (GpmMetricId::Fp32Util, "FP32 activity"),
    (GpmMetricId::Fp16Util, "FP16 activity"),
    (GpmMetricId::IntegerUtil, "integer activity"),
    (GpmMetricId::DramBwUtil, "memory bandwidth"),
];

type Outcome = Result<(), NvmlError>;
type Read = for<'a> fn(&mut Gpu<'a>, &mut ReadingBuffer) -> Outcome;

/// Each is dropped for good where it is not supported.
const READS: [(&str, Read); 12] = [
    ("utilisation", |gpu, buffer| {
        let rates = gpu.device.utilization_rates()?;
        gpu.put(buffer, gpu::UTILISATION, rates.gpu.into())?;
        gpu.put(buffer, gpu::MEMORY_UTILISATION, rates.memory.into())
    }),
    ("memory", |gpu, buffer| {
        let memory = gpu.device.memory_info()?;
        gpu.put(buffer, gpu::MEMORY_USED, memory.used as f64)?;
        gpu.put(buffer, gpu::MEMORY_TOTAL, memory.total as f64)
    }),
    ("power", |gpu, buffer| {
        gpu.put(buffer, gpu::POWER, f64::from(gpu.device.power_usage()?) / 1e3)
    }),
    ("energy", |gpu, buffer| {
        gpu.put(buffer, gpu::ENERGY, gpu.device.total_energy_consumption()? as f64 / 1e3)
    }),
    ("temperature", |gpu, buffer| {
        gpu.put(buffer, gpu::TEMPERATURE, gpu.device.temperature(TemperatureSensor::Gpu)?.into())
    }),
    ("clock", |gpu, buffer| gpu.put(buffer, gpu::CLOCK, gpu.device.clock_info(Clock::SM)?.into())),
    ("memory clock", |gpu, buffer| {
        gpu.put(buffer, gpu::MEMORY_CLOCK, gpu.device.clock_info(Clock::Memory)?.into())
    }),
    ("throttle reasons", |gpu, buffer| {
        let reasons = gpu.device.current_throttle_reasons()?;
        THROTTLES.iter().try_for_each(|&(reason, name)| {
            gpu.put(
                buffer,
                Metric::gauge(name, "%"),
                if reasons.intersects(reason) { 100.0 } else { 0.0 },
            )
        })
    }),
    ("memory of processes", |gpu, buffer| gpu.read_memory_of_processes(buffer)),
    ("utilisation by processes", |gpu, buffer| gpu.read_use_by_processes(buffer)),
    ("GPM metrics", |gpu, buffer| gpu.read_gpm(buffer)),
    ("PCIe throughput", |gpu, buffer| {
        let directions =
            [(PcieUtilCounter::Send, "PCIe sent"), (PcieUtilCounter::Receive, "PCIe received")];
        directions.into_iter().try_for_each(|(direction, name)| {
            let kilobytes = f64::from(gpu.device.pcie_throughput(direction)?);
            gpu.put(buffer, Metric::gauge(name, "B/s"), 1e3 * kilobytes)
        })
    }),
];

struct Gpu<'a> {
    nvml: &'a Nvml,
    device: Device<'a>,
    index: u32,
    subject: Arc<Subject>,
    reads: Vec<(&'static str, Read, Pace)>,
    processes: Vec<u32>,
    /// Of the latest sample of a process, on the driver's own clock.
    last_sample: u64,
    last_sample_read: Instant,
    gpm_sample: Option<(GpmSample<'a>, Instant)>,
}

pub(super) fn poll(mut buffer: ReadingBuffer, settings: GpuSettings, phase: &Phase) {
    let found = Nvml::init().and_then(|nvml| Ok((nvml.device_count()?, nvml)));
    let (count, nvml) = match found {
        Ok(found) => found,
        // Most machines have no NVIDIA driver, and that is not worth a word.
        Err(NvmlError::LibloadingError(_)) => return,
        Err(cause) => {
            return buffer.mention("", format_args!("no counters of NVIDIA GPUs: {cause}"));
        }
    };
    let pace = if settings.is_paced { Pace::shared_by(count) } else { Pace::every_round() };
    let mut gpus = Vec::new();
    for index in 0..count {
        match nvml.device_by_index(index) {
            Ok(device) => gpus.push(Gpu::new(&nvml, device, index, settings, pace)),
            Err(cause) => {
                buffer.mention(index, format_args!("no counters of GPU {index}: {cause}"))
            }
        }
    }
    if machine::own_pid_namespace() != 0 && !gpus.is_empty() {
        buffer.mention(
            "pids",
            "no GPU use by process: in a pid namespace, NVML's pids may be the host's",
        );
        gpus.iter_mut().for_each(|gpu| gpu.reads.retain(|(what, ..)| !what.ends_with("processes")));
    }
    phase.repeat(settings.interval, || {
        gpus.iter_mut().for_each(|gpu| gpu.poll(&mut buffer));
        buffer.send() && !gpus.is_empty()
    });
    // The process is about to end, and must not do so in the middle of NVML's shutdown.
    drop(gpus);
    std::mem::forget(nvml);
}

impl<'a> Gpu<'a> {
    fn new(
        nvml: &'a Nvml,
        device: Device<'a>,
        index: u32,
        settings: GpuSettings,
        pace: Pace,
    ) -> Self {
        let model = device.name().map(|name| format!(": {name}")).unwrap_or_default();
        let subject = Subject::named(Owner::Device, format!("GPU {index}{model}"));
        let reads =
            READS.into_iter().filter(|(what, _)| settings.with_pcie || !what.starts_with("PCIe"));
        let (processes, last_sample, gpm_sample) = Default::default();
        Self {
            nvml,
            device,
            index,
            subject,
            reads: reads.map(|(what, read)| (what, read, pace)).collect(),
            processes,
            last_sample,
            last_sample_read: Instant::now(),
            gpm_sample,
        }
    }

    fn poll(&mut self, buffer: &mut ReadingBuffer) {
        use NvmlError::*;
        let (mut unsupported, mut is_lost) = (Vec::new(), false);
        let mut reads = std::mem::take(&mut self.reads);
        for &mut (what, read, ref mut pace) in &mut reads {
            let first = buffer.readings();
            let Some((outcome, rest)) = pace.run(|| read(self, buffer)) else { continue };
            buffer.excuse_silence(first, rest);
            match outcome {
                Ok(()) | Err(NotFound) => {}
                Err(NoPermission) => unsupported.push((what, "no permission")),
                Err(NotSupported | FunctionNotFound | FailedToLoadSymbol(_)) => {
                    unsupported.push((what, "not supported"));
                }
                Err(cause @ (GpuLost | ResetRequired)) => {
                    let message =
                        format!("warning: the counters of GPU {} have a gap: {cause}", self.index);
                    buffer.mention(self.index, message);
                    is_lost = true;
                    break;
                }
                Err(_) => buffer.count_failure(),
            }
        }
        if is_lost {
            buffer.break_off(&self.subject);
            self.gpm_sample = None;
        }
        reads.retain(|(what, ..)| unsupported.iter().all(|(dropped, _)| dropped != what));
        self.reads = reads;
        unsupported.sort_rows_by_key(|(_, why)| *why);
        for alike in unsupported.chunk_by(|a, b| a.1 == b.1) {
            let what = Vec::from_iter(alike.iter().map(|(what, _)| *what)).join(", ");
            buffer
                .mention(&what, format_args!("GPU {} gives no {what}: {}", self.index, alike[0].1));
        }
    }

    fn put(&self, buffer: &mut ReadingBuffer, metric: Metric, value: f64) -> Outcome {
        buffer.put(&self.subject, metric, value);
        Ok(())
    }

    fn process(&self, pid: u32) -> Arc<Subject> {
        let prefix = format!("GPU {}/", self.index);
        Subject { owner: Owner::Process, group: String::new(), pid: Pid(pid), prefix }.into()
    }

    fn read_memory_of_processes(&mut self, buffer: &mut ReadingBuffer) -> Outcome {
        // Early R535 drivers overrun the list of the third version, with larger entries.
        let list = || self.device.running_compute_processes_v2();
        // The list can grow between the question of its length and the answer.
        let processes = list()
            .or_else(|it| if let NvmlError::InsufficientSize(_) = it { list() } else { Err(it) })?;
        self.processes = processes.iter().map(|it| it.pid).collect();
        for process in processes {
            if let UsedGpuMemory::Used(bytes) = process.used_gpu_memory {
                buffer.put(&self.process(process.pid), gpu::MEMORY_USED, bytes as f64);
            }
        }
        Ok(())
    }

    fn read_use_by_processes(&mut self, buffer: &mut ReadingBuffer) -> Outcome {
        let mut samples = match self.device.process_utilization_stats(self.last_sample) {
            Err(NvmlError::NotFound) => Vec::new(),
            samples => samples?,
        };
        samples.sort_rows_by_key(|sample| std::cmp::Reverse(sample.timestamp));
        if let Some(newest) = samples.first() {
            (self.last_sample, self.last_sample_read) = (newest.timestamp, Instant::now());
        } else if self.last_sample_read.elapsed() < IDLE_SILENCE {
            return Ok(());
        }
        let mut pids =
            Vec::from_iter(samples.iter().map(|it| it.pid).chain(self.processes.iter().copied()));
        pids.sort_unstable();
        pids.dedup();
        for pid in pids {
            let percent =
                samples.iter().find(|sample| sample.pid == pid).map_or(0, |it| it.sm_util);
            buffer.put(&self.process(pid), gpu::UTILISATION, percent.into());
        }
        Ok(())
    }

    fn read_gpm(&mut self, buffer: &mut ReadingBuffer) -> Outcome {
        match &self.gpm_sample {
            None if !self.device.gpm_support()? => return Err(NvmlError::NotSupported),
            Some((_, taken)) if taken.elapsed() < GPM_INTERVAL => return Ok(()),
            _ => {}
        }
        let earlier = self.gpm_sample.take();
        let (later, _) = self.gpm_sample.insert((self.device.gpm_sample()?, Instant::now()));
        let Some((earlier, _)) = earlier else { return Ok(()) };
        let results = gpm_metrics_get(self.nvml, &earlier, later, &GPM.map(|(id, _)| id))?;
        for (result, (_, name)) in results.into_iter().zip(GPM) {
            match result {
                Ok(metric) => buffer.put(&self.subject, Metric::gauge(name, "%"), metric.value),
                Err(_) => buffer.mention(name, format_args!("GPU {} gives no {name}", self.index)),
            }
        }
        Ok(())
    }
}
