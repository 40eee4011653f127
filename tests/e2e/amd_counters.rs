//! AMD's counters, through Debian's ROCm SMI over a made-up sysfs tree.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use crate::support::{Report, Workspace, assert_near};

const DEVICE: &str = "sys/devices/pci0000:00/0000:03:00.0";

/// The parts of the real tree that rprof needs are mounted into it.
const ENTER: &str = r#"
for part in kernel bus fs devices/system; do mkdir -p sys/$part; mount --rbind /sys/$part sys/$part; done
mount --rbind sys /sys
mount -t tmpfs none /dev/shm
exec "$@"
"#;

fn set_energy(work: &Workspace, file: &str, count: u64) {
    let mut metrics = [0; 120];
    metrics[..4].copy_from_slice(&[120, 0, 1, 3]);
    metrics[24..32].copy_from_slice(&count.to_le_bytes());
    work.write(file, metrics);
}

fn with_card() -> Workspace {
    let work = Workspace::new();
    work.write("enter", ENTER);
    work.shell(&format!(
        r"node=$PWD/sys/class/kfd/kfd/topology/nodes/0
        mkdir -p $node/io_links sys/class/drm {DEVICE}/drm/card0 {DEVICE}/hwmon/hwmon0
        echo 1234 > $node/gpu_id
        printf '%s %s\n' location_id 768 domain 0 hive_id 0 simd_arrays_per_engine 1 array_count 4 \
            cu_per_simd_array 16 drm_render_minor 128 > $node/properties
        ln -s ../../../{DEVICE}/drm/card0 sys/class/drm/card0
        cd {DEVICE}
        ln -s ../../../0000:03:00.0 drm/card0/device
        for pair in vendor=0x1002 vbios_version=113 gpu_busy_percent=73 mem_busy_percent=21 \
            mem_info_vram_used=2000000000 mem_info_vram_total=16000000000
        do echo ${{pair#*=}} > ${{pair%=*}}; done
        printf '0: 500Mhz\n1: 1700Mhz *\n' > pp_dpm_sclk
        printf '0: 96Mhz\n1: 1000Mhz *\n' > pp_dpm_mclk
        cd hwmon/hwmon0
        for pair in name=amdgpu in0_label=vddgfx temp1_label=edge temp1_input=54000 power1_average=187500000
        do echo ${{pair#*=}} > ${{pair%=*}}; done"
    ));
    set_energy(&work, &format!("{DEVICE}/gpu_metrics"), 5_000_000);
    work
}

fn record(work: &Workspace, command: &str) -> (String, Report) {
    let script = format!(
        "unshare -m sh -e enter $RPROF record --gpu-interval 20ms -o a.rprof -- sh -c '{command}'"
    );
    (work.shell(&script).stderr, work.report("a.rprof --view counters"))
}

const LEVELS: [(&str, f64, &str); 7] = [
    ("utilisation", 73.0, "%"),
    ("memory utilisation", 21.0, "%"),
    ("memory used", 2e9, "B"),
    ("memory total", 16e9, "B"),
    ("power", 187.5, "W"),
    ("temperature", 54.0, "°C"),
    ("memory clock", 1000.0, "MHz"),
];

#[test]
fn the_library_itself_gives_every_reading() {
    let (work, (mut ours, theirs)) = (with_card(), UnixStream::pair().unwrap());
    let script = "unshare -m sh -e enter $RPROF read-rocm-smi";
    let mut helper = work.script(script).stdin(OwnedFd::from(theirs)).spawn().unwrap();
    ours.write_all(b"0000:03:00.0\n").unwrap();
    let answer = BufReader::new(ours).lines().next().unwrap().unwrap();
    assert_eq!(answer, "73 21 2000000000 16000000000 187.5 76.5 54 1700 1000");
    assert!(helper.wait().unwrap().success());

    set_energy(&work, "later", 15_000_000);
    let (said, counters) =
        record(&work, &format!("sleep 0.4; mv later {DEVICE}/gpu_metrics; sleep 0.2"));
    assert!(!said.contains("AMD"), "{said}");
    counters.assert_levels("AMD GPU 0: 0000:03:00.0", &LEVELS);
    assert_near(counters.counter("AMD", "energy").unwrap().number("total"), 153.0, 1e-6, "joules");
}

#[test]
fn when_the_library_aborts_the_files_are_read() {
    let work = with_card();
    work.write(&format!("{DEVICE}/pp_dpm_sclk"), "S: 19Mhz *\n0: 500Mhz\n1: 1700Mhz\n");
    work.write(&format!("{DEVICE}/mem_busy_percent"), "");
    let (said, counters) = record(&work, "sleep 0.5");
    assert_eq!(said.matches("through the driver's files: ROCm SMI crashed").count(), 1, "{said}");
    assert_eq!(said.matches("gives no memory utilisation").count(), 1, "{said}");
    assert_eq!(counters.counter("AMD", "memory utilisation"), None);
    counters
        .assert_levels("AMD GPU 0", &[&LEVELS[2..], &[LEVELS[0], ("clock", 19.0, "MHz")]].concat());
}
