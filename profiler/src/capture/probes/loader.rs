//! Loads the probes' program beside those that aya has loaded. aya cannot give a program the attach
//! type that multi-uprobe links need.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use aya::maps::MapData;
use aya_obj::Object;
use profiler_common::probes::{MAX_ARGUMENT_LISTS, MAX_SITES};

use super::system;
use crate::capture::CaptureError;
use crate::capture::bpf::{OBJECT, SharedMaps, missing};
use crate::capture::error::failed_to;

/// The size of the table of counts. Each probe takes an entry for each thread that hits it.
const MAX_COUNTS: u32 = 1 << 17;
const MAX_THREADS: u32 = 8192;
const MAX_SEEN: u32 = 8192;
const MAX_BLOCKS: u32 = 1 << 17;
const LOG_BYTES: usize = 16 << 20;

pub struct Loaded {
    pub program: OwnedFd,
    pub has_multi_links: bool,
    pub sites: MapData,
    pub arguments: MapData,
    pub counts: MapData,
}

pub fn load(shared: &SharedMaps) -> Result<Loaded, CaptureError> {
    const READ: &str = "read the eBPF object";
    let mut object = Object::parse(OBJECT).map_err(failed_to(READ))?;
    let features = aya::features().btf().ok_or_else(|| missing("BTF that this kernel takes"))?;
    let btf = object.fixup_and_sanitize_btf(features).map_err(failed_to(READ))?;
    let btf = btf.ok_or_else(|| missing("BTF"))?.to_bytes();
    let btf = system::load_btf(&btf).map_err(failed_to("load the eBPF object's types"))?;

    let definitions = std::mem::take(&mut object.maps);
    let create = |name: &'static str, entries: u32| {
        let mut definition = definitions.get(name).ok_or_else(|| missing(name))?.clone();
        definition.set_max_entries(entries);
        let map = MapData::create(definition, name, None);
        Ok::<_, CaptureError>((name, map.map_err(failed_to("create the probes' maps"))?))
    };
    let own = [
        create("PROBE_SITES", MAX_SITES as u32)?,
        create("PROBE_ARGUMENTS", MAX_ARGUMENT_LISTS as u32)?,
        create("PROBE_COUNTS", MAX_COUNTS)?,
        create("PROBE_THREADS", MAX_THREADS)?,
        create("PROBE_SEEN", MAX_SEEN)?,
        create("HEAP_CALLS", MAX_THREADS)?,
        create("HEAP_BLOCKS", MAX_BLOCKS)?,
        create("HEAP_IS_FULL", 1)?,
    ];
    let descriptor = |name: &str| {
        let own = own.iter().find(|it| it.0 == name).map(|(_, map)| map.fd().as_fd());
        own.or_else(|| shared.get(name)).map_or(-1, |it| it.as_raw_fd())
    };
    let maps = definitions.iter().map(|(name, map)| (name.as_str(), descriptor(name), map));
    let text_sections = object.functions.keys().map(|(section, _)| *section).collect();
    object.relocate_maps(maps, &text_sections).map_err(failed_to(READ))?;
    object.relocate_calls(&text_sections).map_err(failed_to(READ))?;

    let program = object.programs.get("rprof_probe").ok_or_else(|| missing("rprof_probe"))?;
    let function = &object.functions[&program.function_key()];
    let load = |is_multi, log: &mut [u8]| {
        system::load_program(function, &program.license, btf.as_fd(), is_multi, log)
    };
    let with_log = |_| {
        let mut log = vec![0; LOG_BYTES];
        load(false, &mut log).map_err(|error| {
            let log = String::from_utf8_lossy(log.split(|&it| it == 0).next().unwrap_or_default());
            failed_to("load the eBPF program for probes")(io::Error::other(format!("{log}{error}")))
        })
    };
    let multi = load(true, &mut []).ok().filter(filters_by_process);
    let has_multi_links = multi.is_some();
    let program = multi.map_or_else(|| load(false, &mut []).or_else(with_log), Ok)?;
    let [sites, arguments, counts, ..] = own.map(|(_, map)| map);
    Ok(Loaded { program, has_multi_links, sites, arguments, counts })
}

/// The first multi-uprobe links saw only the main thread of the process that they were given. The
/// kernels that see all its threads are those that refuse a negative pid before they open the path.
fn filters_by_process(program: &OwnedFd) -> bool {
    let refusal = |pid| {
        system::link_uprobes(program.as_fd(), c"/", &[[0; 3]], pid, false).err()?.raw_os_error()
    };
    refusal(0) == Some(libc::EBADF) && refusal(u32::MAX) == Some(libc::EINVAL)
}
