//! The memory for unwind rules. The kernel allocates a map whole, so the rules are kept in several,
//! and each is made when the last one is full.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use aya::maps::{ArrayOfMaps, MapData};
use aya_obj::generated::bpf_map_type::BPF_MAP_TYPE_ARRAY;
use profiler_common::unwind::Segment;

use super::Mapped;
use crate::capture::CaptureError;
use crate::capture::error::failed_to;

const BPF_F_MMAPABLE: u32 = 1 << 10;

pub struct Segments {
    all: Vec<Mapped<Segment>>,
    most: usize,
    /// `None` where user space alone unwinds.
    kernel: Option<InKernel>,
}

struct InKernel {
    table: Arc<Mutex<ArrayOfMaps<MapData>>>,
    /// They stay open, so that `/proc/PID/fdinfo` shows their memory.
    maps: Vec<Arc<MapData>>,
}

impl InKernel {
    fn add(&mut self) -> Result<Mapped<Segment>, CaptureError> {
        let (kind, bytes) = (BPF_MAP_TYPE_ARRAY as u32, size_of::<Segment>() as u32);
        let definition = aya_obj::Map::new_from_params(kind, 4, bytes, 1, BPF_F_MMAPABLE);
        let map = MapData::create(definition, "SEGMENT", None);
        let map = Arc::new(map.map_err(failed_to("create an eBPF map for unwind rules"))?);
        let (segment, number) = (Mapped::of(&map)?, self.maps.len() as u32);
        self.maps.push(Arc::clone(&map));
        // The call waits for every CPU. Until it takes effect, the kernel copies the stacks that
        // need these rules, as it does for any that are missing.
        let table = Arc::clone(&self.table);
        thread::spawn(move || {
            table.lock().unwrap_or_else(PoisonError::into_inner).set(number, &map, 0)
        });
        Ok(segment)
    }
}

impl Segments {
    /// Starts with one segment. `table` is the map through which the kernel finds them.
    pub(super) fn new(
        table: Option<ArrayOfMaps<MapData>>,
        most: u32,
    ) -> Result<Self, CaptureError> {
        let kernel = table.map(|it| InKernel { table: Arc::new(it.into()), maps: Vec::new() });
        let mut segments = Self { all: Vec::new(), most: most as usize, kernel };
        segments.add().map(|()| segments)
    }

    fn add(&mut self) -> Result<(), CaptureError> {
        self.all.push(self.kernel.as_mut().map_or_else(Mapped::private, InKernel::add)?);
        Ok(())
    }

    /// Makes the segment of this number if it is the next. Returns whether it exists.
    pub fn reach(&mut self, number: usize) -> bool {
        number < self.all.len() || number < self.most && self.add().is_ok()
    }

    pub fn get(&self, number: u32) -> Option<&Segment> {
        self.all.get(number as usize).map(|it| &**it)
    }

    /// The segment must have been reached.
    pub fn get_mut(&mut self, number: usize) -> &mut Segment {
        &mut self.all[number]
    }
}
