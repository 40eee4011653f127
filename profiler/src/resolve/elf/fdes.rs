//! Finds the frame description entries for a range of code, without parsing the others.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice,
    FrameDescriptionEntry, LittleEndian, UnwindContext, UnwindSection, constants as dw,
};

use profiler_common::arch::IS_ARM;

use super::{Image, Region};

type Reader<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Clone, Copy, Debug)]
pub enum FrameSection<'a> {
    Eh(EhFrame<Reader<'a>>),
    Debug(DebugFrame<Reader<'a>>),
}

pub struct Fde<'a> {
    pub addresses: Range<u64>,
    pub entry: FrameDescriptionEntry<Reader<'a>>,
    pub section: FrameSection<'a>,
    pub bases: BaseAddresses,
}

impl Fde<'_> {
    /// Whether the return address is not known to be under other things on the stack there.
    pub fn may_have_no_frame_at(&self, address: u64) -> bool {
        let (context, Self { entry, bases, .. }) = (&mut UnwindContext::new(), self);
        let row = match &self.section {
            FrameSection::Eh(it) => entry.unwind_info_for_address(it, bases, context, address),
            FrameSection::Debug(it) => entry.unwind_info_for_address(it, bases, context, address),
        };
        let (register, offset) =
            if IS_ARM { (gimli::AArch64::SP, 0) } else { (gimli::X86_64::RSP, 8) };
        let bare = CfaRule::RegisterAndOffset { register, offset };
        row.ok().is_none_or(|row| *row.cfa() == bare)
    }
}

#[derive(Debug)]
pub struct Index {
    eh_frame: Option<Region>,
    entries: Entries,
}

#[derive(Debug)]
enum Entries {
    /// The linker's sorted table in `.eh_frame_hdr`: pairs of 32-bit offsets from `base`.
    Linked { table: Region, base: u64 },
    /// Sorted by address.
    Scanned(Vec<Located>),
}

#[derive(Clone, Copy, Debug)]
struct Located {
    address: u64,
    offset: usize,
    in_debug_frame: bool,
}

impl Image {
    /// In address order, from the last one that starts at or before `address`. Damaged ones are
    /// left out.
    pub fn fdes_from(&self, address: u64) -> impl Iterator<Item = Fde<'_>> {
        let index = self.fde_index.get_or_init(|| Index::build(self));
        let (mut low, mut high) = (0, index.len());
        while low < high {
            let middle = low + (high - low) / 2;
            if index.get(self, middle).is_some_and(|found| found.address <= address) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        (low.saturating_sub(1)..index.len()).filter_map(|n| index.parse(self, index.get(self, n)?))
    }

    pub fn fde_around(&self, address: u64) -> Option<Fde<'_>> {
        self.fdes_from(address).next().filter(|fde| fde.addresses.contains(&address))
    }

    fn frame_section(&self, region: &Region, is_debug_frame: bool) -> FrameSection<'_> {
        let vendor = if IS_ARM { gimli::Vendor::AArch64 } else { gimli::Vendor::Default };
        if is_debug_frame {
            let mut section = DebugFrame::new(self.bytes(region), LittleEndian);
            section.set_vendor(vendor);
            FrameSection::Debug(section)
        } else {
            let mut section = EhFrame::new(self.bytes(region), LittleEndian);
            section.set_vendor(vendor);
            FrameSection::Eh(section)
        }
    }
}

impl Index {
    fn build(image: &Image) -> Self {
        let header = image.eh_frame_hdr.as_ref();
        let eh_frame = image.eh_frame.clone().or_else(|| {
            let bases = BaseAddresses::default().set_eh_frame_hdr(header?.address);
            let parsed = EhFrameHdr::new(image.bytes(header?), LittleEndian).parse(&bases, 8);
            image.rest_of_segment(parsed.ok()?.eh_frame_ptr().direct().ok()?)
        });
        // The linker's table does not cover .debug_frame, and static programs have no table.
        let linked = header.filter(|_| image.debug_frame.is_none());
        let entries = linked.and_then(|header| linked_table(image, header)).unwrap_or_else(|| {
            let mut found = Vec::new();
            for (region, is_debug) in [(&eh_frame, false), (&image.debug_frame, true)] {
                let Some(region) = region else { continue };
                let bases = BaseAddresses::default().set_eh_frame(region.address);
                match image.frame_section(region, is_debug) {
                    FrameSection::Eh(section) => scan(&section, &bases, is_debug, &mut found),
                    FrameSection::Debug(section) => scan(&section, &bases, is_debug, &mut found),
                }
            }
            found.sort_by_key(|located| located.address);
            found.dedup_by_key(|located| located.address);
            Entries::Scanned(found)
        });
        Self { eh_frame, entries }
    }

    fn len(&self) -> usize {
        match &self.entries {
            Entries::Linked { table, .. } => (table.offsets.end - table.offsets.start) as usize / 8,
            Entries::Scanned(found) => found.len(),
        }
    }

    fn get(&self, image: &Image, n: usize) -> Option<Located> {
        match &self.entries {
            Entries::Scanned(found) => found.get(n).copied(),
            Entries::Linked { table, base } => {
                let words = image.bytes(table).as_chunks::<4>().0;
                let address = |index: usize| {
                    Some(base.wrapping_add_signed(i32::from_le_bytes(*words.get(index)?).into()))
                };
                let offset = address(2 * n + 1)?.wrapping_sub(self.eh_frame.as_ref()?.address);
                Some(Located {
                    address: address(2 * n)?,
                    offset: offset as _,
                    in_debug_frame: false,
                })
            }
        }
    }

    fn parse<'a>(&self, image: &'a Image, located: Located) -> Option<Fde<'a>> {
        let region = if located.in_debug_frame { &image.debug_frame } else { &self.eh_frame };
        let bases = BaseAddresses::default().set_eh_frame(region.as_ref()?.address);
        let section = image.frame_section(region.as_ref()?, located.in_debug_frame);
        let entry = match section {
            FrameSection::Eh(section) => {
                section.fde_from_offset(&bases, located.offset.into(), EhFrame::cie_from_offset)
            }
            FrameSection::Debug(section) => {
                section.fde_from_offset(&bases, located.offset.into(), DebugFrame::cie_from_offset)
            }
        };
        let entry = entry.ok().filter(|entry| entry.initial_address() == located.address)?;
        let addresses = located.address..located.address.checked_add(entry.len())?;
        Some(Fde { addresses, entry, section, bases })
    }
}

/// gimli can search this table but not walk on from a match, so it is read here. Every linker
/// writes it in this one encoding.
fn linked_table(image: &Image, header: &Region) -> Option<Entries> {
    let (fixed, table) = image.bytes(header).split_first_chunk::<12>()?;
    let [1, pointer_encoding, count_encoding, table_encoding, _, _, _, _, count @ ..] = *fixed
    else {
        return None;
    };
    let is_usual = gimli::DwEhPe(pointer_encoding).format() == dw::DW_EH_PE_sdata4
        && count_encoding == dw::DW_EH_PE_udata4.0
        && table_encoding == dw::DW_EH_PE_datarel.0 | dw::DW_EH_PE_sdata4.0;
    let length = u64::from(u32::from_le_bytes(count)) * 8;
    let table = Region::new(header.offsets.start + 12, length, 0)
        .filter(|_| is_usual && length <= table.len() as u64)?;
    Some(Entries::Linked { table, base: header.address })
}

fn scan<'a, S: UnwindSection<Reader<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    in_debug_frame: bool,
    found: &mut Vec<Located>,
) {
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        // The linker leaves the entries of discarded functions at address 0.
        if let CieOrFde::Fde(partial) = entry
            && let Ok(fde) = partial.parse(S::cie_from_offset)
            && fde.initial_address() != 0
        {
            let (address, offset) = (fde.initial_address(), fde.offset());
            found.push(Located { address, offset, in_debug_frame });
        }
    }
}
