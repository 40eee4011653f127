//! The files of the amdgpu driver. Any of them may be absent, or fail during a reset.

use std::fs;
use std::path::Path;

use super::{ENERGY_STEP, Values};

pub fn is_suspended(device: &Path) -> bool {
    fs::read_to_string(device.join("power/runtime_status")).is_ok_and(|it| it.trim() == "suspended")
}

fn number(path: &Path) -> Option<f64> {
    Some(fs::read_to_string(path).ok()?.trim().parse::<i64>().ok()? as f64)
}

/// Reads what `known` lacks. ROCm SMI takes a file that holds no number for 0, so it checks that too.
pub fn complete(device: &Path, known: Values) -> Values {
    let own = |name: &str| number(&device.join(name));
    let sensor = |names: &[&str], scale: f64| {
        let sensors = fs::read_dir(device.join("hwmon")).ok()?.next()?.ok()?.path();
        Some(names.iter().find_map(|name| number(&sensors.join(name)))? / scale)
    };
    let clock = |sensor_name, levels: &str| {
        sensor(&[sensor_name], 1e6)
            .or_else(|| current_level(&fs::read_to_string(device.join(levels)).ok()?))
    };
    let readers: [&dyn Fn() -> Option<f64>; _] = [
        &|| own("gpu_busy_percent"),
        &|| own("mem_busy_percent"),
        &|| own("mem_info_vram_used"),
        &|| own("mem_info_vram_total"),
        &|| sensor(&["power1_average", "power1_input"], 1e6),
        &|| energy(&fs::read(device.join("gpu_metrics")).ok()?),
        &|| sensor(&["temp1_input", "temp2_input"], 1e3),
        &|| clock("freq1_input", "pp_dpm_sclk"),
        &|| clock("freq2_input", "pp_dpm_mclk"),
    ];
    let mut values = known;
    for (value, read) in values.iter_mut().zip(readers) {
        *value = value.filter(|&it| it != 0.0).or_else(read);
    }
    values
}

/// From lines such as `1: 800Mhz *`.
fn current_level(levels: &str) -> Option<f64> {
    let current = levels.lines().find(|line| line.contains('*'))?;
    current.split_once(':')?.1.trim().trim_end_matches(|it: char| !it.is_ascii_digit()).parse().ok()
}

fn energy(metrics: &[u8]) -> Option<f64> {
    let offset = match metrics.get(2..4)? {
        [1, 1..=4 | 7 | 8] => 24,
        [1, 5] => 88,
        [1, 6] => 16,
        _ => return None,
    };
    let count = u64::from_le_bytes(*metrics.get(offset..)?.first_chunk()?);
    (count != u64::MAX).then_some(count as f64 * ENERGY_STEP)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_version_of_the_table_has_its_energy_elsewhere() {
        for (version, offset) in [(3, 24), (5, 88), (6, 16), (7, 24), (8, 24), (9, 0)] {
            let mut metrics = [7; 400];
            metrics[offset..][..8].copy_from_slice(&65_536_u64.to_le_bytes());
            metrics[2..4].copy_from_slice(&[1, version]);
            assert_eq!(energy(&metrics), (version < 9).then_some(65_536.0 * ENERGY_STEP));
        }
    }

    #[test]
    fn a_deep_sleep_level_and_an_unknown_table_are_no_trouble() {
        assert_eq!(current_level("S: 19Mhz *\n0: 500Mhz\n"), Some(19.0));
        assert_eq!(current_level("0: 500Mhz\n"), None);
        assert_eq!(energy(&[[120, 0, 2, 1], [0; 4]].concat().repeat(15)), None);
    }
}
