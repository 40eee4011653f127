//! ROCm SMI itself, in the helper's process.

#![expect(unsafe_code, reason = "a C library that is loaded at run time")]

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use libloading::Library;
use rustix::process::{Resource, Rlimit, setrlimit};

use super::Values;
pub use super::helper::COMMAND;
use super::helper::FAILED;

/// The soname is 7 in ROCm 6, and 1 in ROCm 7 and in distributions' builds. AMD SMI, which replaces
/// ROCm SMI, has a copy of it inside.
const NAMES: [&str; 7] = [
    "librocm_smi64.so",
    "librocm_smi64.so.1",
    "librocm_smi64.so.7",
    "librocm_smi64.so.5",
    "libamd_smi.so",
    "libamd_smi.so.27",
    "libamd_smi.so.26",
];
const DIRECTORIES: [&str; 2] = ["", "/opt/rocm/lib/"];
const VRAM: u32 = 0;
const GPU_CLOCK: u32 = 0;
const MEMORY_CLOCK: u32 = 4;
/// Edge and junction.
const TEMPERATURE_SENSORS: [u32; 2] = [0, 1];

struct Smi(Library);

/// `None` if the library lacks the function, or its status is not success.
macro_rules! call {
    ($smi:expr, $name:literal $(, $argument:expr => $kind:ty)*) => {
        // SAFETY: each use gives the types of `rocm_smi.h`, and pointers to room enough.
        unsafe {
            let function = $smi.0.get::<unsafe extern "C" fn($($kind),*) -> u32>($name.as_bytes()).ok();
            function.and_then(|function| (function($($argument),*) == 0).then_some(()))
        }
    };
}

/// The last argument is where the result goes.
macro_rules! read {
    ($smi:expr, $name:literal $(, $argument:expr)* => $kind:ty) => {{
        let mut result = <$kind>::default();
        call!($smi, $name $(, $argument => _)*, &raw mut result => *mut $kind).map(|()| result)
    }};
}

/// Answers on its standard input, which is a socket, until that is closed.
pub fn serve() -> io::Result<()> {
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let mut stream = &UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut paths = NAMES.iter().flat_map(|name| DIRECTORIES.map(|it| format!("{it}{name}")));
    // SAFETY: the library's initialisers are its own affair, in a process of its own.
    let Some(smi) = paths.find_map(|path| unsafe { Library::new(path) }.ok()).map(Smi) else {
        return writeln!(stream, "{FAILED}ROCm SMI is not installed");
    };
    let count = call!(smi, "rsmi_init", 0 => u64)
        .and_then(|()| read!(smi, "rsmi_num_monitor_devices" => u32));
    let Some(count) = count else { return writeln!(stream, "{FAILED}ROCm SMI cannot start") };
    let addresses = Vec::from_iter((0..count).map(|device| smi.address(device)));
    for line in BufReader::new(stream).lines() {
        let wanted = Some(line?);
        let device = addresses.iter().position(|address| *address == wanted);
        let values = device.map(|device| smi.values(device as u32)).unwrap_or_default();
        let words = values.map(|value| value.map_or("-".into(), |it| it.to_string()));
        stream.write_all((words.join(" ") + "\n").as_bytes())?;
    }
    Ok(())
}

impl Smi {
    fn address(&self, device: u32) -> Option<String> {
        let id = read!(self, "rsmi_dev_pci_id_get", device => u64)?;
        Some(format!("{:04x}:{:02x}:{:02x}.{:x}", id >> 32, id >> 8 & 0xff, id >> 3 & 0x1f, id & 7))
    }

    fn values(&self, device: u32) -> Values {
        let temperature =
            |sensor: u32| read!(self, "rsmi_dev_temp_metric_get", device, sensor, 0_u32 => i64);
        [
            read!(self, "rsmi_dev_busy_percent_get", device => u32).map(f64::from),
            read!(self, "rsmi_dev_memory_busy_percent_get", device => u32).map(f64::from),
            read!(self, "rsmi_dev_memory_usage_get", device, VRAM => u64).map(|it| it as f64),
            read!(self, "rsmi_dev_memory_total_get", device, VRAM => u64).map(|it| it as f64),
            self.microwatts(device).map(|it| it as f64 / 1e6),
            self.joules(device),
            TEMPERATURE_SENSORS.into_iter().find_map(temperature).map(|it| it as f64 / 1e3),
            self.megahertz(device, GPU_CLOCK),
            self.megahertz(device, MEMORY_CLOCK),
        ]
    }

    fn microwatts(&self, device: u32) -> Option<u64> {
        let (mut power, mut kind) = (0_u64, 0_u32);
        let newer = call!(self, "rsmi_dev_power_get", device => u32, &raw mut power => *mut u64, &raw mut kind => *mut u32);
        newer
            .map(|()| power)
            .or_else(|| read!(self, "rsmi_dev_power_ave_get", device, 0_u32 => u64))
    }

    fn joules(&self, device: u32) -> Option<f64> {
        let (mut count, mut microjoules, mut time) = (0_u64, 0_f32, 0_u64);
        call!(self, "rsmi_dev_energy_count_get", device => u32, &raw mut count => *mut u64,
            &raw mut microjoules => *mut f32, &raw mut time => *mut u64)?;
        // The files' step is a double, and a total must not jump when it comes from them instead.
        let step = if microjoules == (super::ENERGY_STEP * 1e6) as f32 {
            super::ENERGY_STEP
        } else {
            f64::from(microjoules) / 1e6
        };
        (count != u64::MAX).then_some(count as f64 * step)
    }

    fn megahertz(&self, device: u32, clock: u32) -> Option<f64> {
        let mut words = [0_u64; 64];
        call!(self, "rsmi_dev_gpu_clk_freq_get", device => u32, clock => u32, words.as_mut_ptr() => *mut u64)?;
        current_frequency(&words).map(|hertz| hertz as f64 / 1e6)
    }
}

/// `rsmi_frequencies_t` once began with a count and an index below it. Now a flag comes first.
fn current_frequency(words: &[u64]) -> Option<u64> {
    let (first, second) = (words[0] as u32, (words[0] >> 32) as u32);
    let (count, current, list) = match (first, second) {
        (0 | 1, 1..) => (second, words[1] as u32, &words[2..]),
        _ => (first, second, &words[1..]),
    };
    list.get(current as usize).copied().filter(|_| current < count)
}

#[cfg(test)]
mod tests {
    use super::current_frequency;

    #[test]
    fn both_layouts_of_the_frequencies_are_read() {
        assert_eq!(current_frequency(&[2 | 1 << 32, 500, 800]), Some(800));
        assert_eq!(current_frequency(&[1, 500]), Some(500));
        assert_eq!(current_frequency(&[1 | 3 << 32, 0, 19, 500, 800]), Some(19));
        assert_eq!(current_frequency(&[2 << 32, u32::MAX.into(), 500, 800]), None);
    }
}
