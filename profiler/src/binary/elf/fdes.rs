//! Finds the frame description entries for a range of code, without parsing the others.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, CommonInformationEntry, DebugFrame, EhFrame, EhFrameHdr,
    EndianSlice, FrameDescriptionEntry, LittleEndian, Reader as _, UnwindContext, UnwindOffset,
    UnwindSection, constants as dw,
};

use profiler_common::arch::IS_ARM;

use super::{Image, MAX_FUNCTIONS_WALKED, Region};

/// A CIE is read again for each of its entries. Compilers write a few dozen bytes.
const MAX_CIE_BYTES: usize = 1024;
/// The most bytes of entries, each with its CIE, that one walk reads. A block of one-byte functions
/// needs under half of this.
const MAX_BYTES_WALKED: usize = 2 << 20;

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

impl<'a> Fde<'a> {
    /// For a section that is in no file, so that its addresses mean nothing but as offsets.
    pub fn first_in(eh_frame: &'a [u8]) -> Option<Self> {
        let (section, bases) =
            (EhFrame::new(eh_frame, LittleEndian), BaseAddresses::default().set_eh_frame(1 << 40));
        let mut entries = section.entries(&bases);
        let entry = std::iter::from_fn(|| entries.next().ok()?).find_map(|it| match it {
            CieOrFde::Fde(partial) => partial.parse(EhFrame::cie_from_offset).ok(),
            CieOrFde::Cie(_) => None,
        })?;
        let addresses = entry.initial_address()..entry.end_address();
        Some(Self { addresses, entry, section: FrameSection::Eh(section), bases })
    }

    /// Returns false if the entry shows that the function has a frame on the stack at `address`.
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
    /// The entries that a scan of the sections found, sorted by address.
    Scanned(Vec<Located>),
}

#[derive(Clone, Copy, Debug)]
struct Located {
    address: u64,
    offset: usize,
    in_debug_frame: bool,
}

impl Image {
    /// Returns the entries in address order, from the last that starts at or before `address`.
    /// Damaged ones are left out, and the walk ends after more than any block needs.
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
        let numbers = (low.saturating_sub(1)..index.len()).take(MAX_FUNCTIONS_WALKED);
        let (mut highest, mut bytes) = (0, 0);
        let fdes = numbers.filter_map(move |n| {
            let fde = index.parse(self, index.get(self, n).filter(|it| it.address >= highest)?)?;
            highest = fde.addresses.start;
            Some(fde)
        });
        fdes.take_while(move |Fde { entry, .. }| {
            bytes += entry.entry_len() + entry.cie().entry_len();
            bytes <= MAX_BYTES_WALKED
        })
    }

    pub fn fde_around(&self, address: u64) -> Option<Fde<'_>> {
        self.fdes_from(address).next().filter(|fde| fde.addresses.contains(&address))
    }

    pub fn may_have_no_frame_at(&self, address: u64) -> bool {
        self.fde_around(address).is_none_or(|it| it.may_have_no_frame_at(address))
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
                let bytes = image.bytes(region);
                match image.frame_section(region, is_debug) {
                    FrameSection::Eh(it) => scan(&it, bytes, &bases, is_debug, &mut found),
                    FrameSection::Debug(it) => scan(&it, bytes, &bases, is_debug, &mut found),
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
        let bytes = image.bytes(region.as_ref()?);
        let entry = match section {
            FrameSection::Eh(section) => {
                section.fde_from_offset(&bases, located.offset.into(), short_cie(bytes))
            }
            FrameSection::Debug(section) => {
                section.fde_from_offset(&bases, located.offset.into(), short_cie(bytes))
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

/// Gets the CIEs of the section that has these bytes, looking at their lengths first.
fn short_cie<'a, S: UnwindSection<Reader<'a>>>(
    bytes: &[u8],
) -> impl Fn(&S, &BaseAddresses, S::Offset) -> gimli::Result<CommonInformationEntry<Reader<'a>>> {
    move |section, bases, offset| {
        let rest = bytes.get(UnwindOffset::into(offset)..).unwrap_or_default();
        let (length, _) = Reader::new(rest, LittleEndian).read_initial_length()?;
        if length > MAX_CIE_BYTES {
            return Err(gimli::Error::UnsupportedOffset);
        }
        section.cie_from_offset(bases, offset)
    }
}

fn scan<'a, S: UnwindSection<Reader<'a>>>(
    section: &S,
    bytes: &[u8],
    bases: &BaseAddresses,
    in_debug_frame: bool,
    found: &mut Vec<Located>,
) {
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        // The linker leaves the entries of discarded functions at address 0.
        if let CieOrFde::Fde(partial) = entry
            && let Ok(fde) = partial.parse(short_cie(bytes))
            && fde.initial_address() != 0
        {
            let (address, offset) = (fde.initial_address(), fde.offset());
            found.push(Located { address, offset, in_debug_frame });
        }
    }
}
