//! What a compiled method says of itself: which methods, inlined or not, each of its places is in.

use profiler_common::walkers::hotspot::Blob;

use super::numbers::Numbers;
use super::tables::Tables;
use crate::resolve::runtimes::target::Target;

const MAX_TABLE_BYTES: u64 = 4 << 20;
/// No compiler inlines this deep, so a longer chain is a scribble.
const MAX_SCOPES: usize = 256;

/// How a table is found from a blob: by a pointer in one field, an offset in another, or both.
#[derive(Clone, Copy)]
struct Place {
    pointer: Option<u64>,
    offset: Option<u64>,
}

pub struct Layout {
    blob: u64,
    name: u64,
    method: u64,
    compile_id: u64,
    /// The start and the end of each table.
    places: [Place; 2],
    scopes: [Place; 2],
    methods: Place,
    /// The size of an entry of the table of places, and its two fields that matter.
    entry: [u64; 3],
}

impl Layout {
    pub fn new(tables: &Tables) -> Result<Self, &'static str> {
        let get = |names| tables.get(names);
        let apart = get("nmethod::_immutable_data").ok();
        let inside = |names| get(names).map(|it| Place { pointer: apart, offset: Some(it) });
        let (places, scopes, methods);
        if apart.is_some() {
            let first_scope = inside("nmethod::_scopes_data_offset")?;
            places = [inside("nmethod::_scopes_pcs_offset")?, first_scope];
            scopes = [first_scope, inside("nmethod::_immutable_data_size")?];
            let (pointer, offset) =
                (get("CodeBlob::_mutable_data")?, get("CodeBlob::_relocation_size")?);
            methods = Place { pointer: Some(pointer), offset: Some(offset) };
        } else {
            let first_place = inside("nmethod::_scopes_pcs_offset")?;
            let pointer = get("CompiledMethod::_scopes_data_begin nmethod::_scopes_data_begin")?;
            places = [first_place, inside("nmethod::_dependencies_offset")?];
            scopes = [Place { pointer: Some(pointer), offset: None }, first_place];
            methods = inside("nmethod::_metadata_offset")?;
        }
        Ok(Self {
            blob: get("HeapBlock")?,
            name: get("CodeBlob::_name")?,
            method: get("nmethod::_method CompiledMethod::_method")?,
            compile_id: get("nmethod::_compile_id")?,
            places,
            scopes,
            methods,
            entry: [
                get("PcDesc")?,
                get("PcDesc::_pc_offset")?,
                get("PcDesc::_scope_decode_offset")?,
            ],
        })
    }

    pub fn name_of_stub(&self, block: u64, target: &Target) -> Option<String> {
        target.c_string(block.checked_add(self.blob)?, self.name)
    }

    /// `None` if the method has been freed.
    pub fn read(&self, blob: Blob, release: u32, target: &Target) -> Option<Compiled> {
        let start = blob.block.checked_add(self.blob)?;
        let find = |Place { pointer, offset }| {
            let base = pointer.map_or(Some(start), |it| target.word(start, it))?;
            base.checked_add(offset.map_or(Some(0), |it| target.get::<u32>(start, it))?.into())
        };
        let table = |[from, to]: [Place; 2]| {
            target.list::<u8>(find(from)?, find(to)?.checked_sub(find(from)?)?, MAX_TABLE_BYTES)
        };
        let number = |entry: &[u8], at: u64| {
            Some(i32::from_le_bytes(*entry.get(at as usize..)?.first_chunk()?))
        };
        let [entry_bytes, offset, scope] = self.entry;
        let (entries, scopes) = (table(self.places)?, table(self.scopes)?.into());
        let places = entries.chunks_exact(entry_bytes.max(1) as usize).filter_map(|it| {
            Some((number(it, offset)?.try_into().ok()?, number(it, scope)?.try_into().ok()?))
        });
        let (method, methods) = (target.pointer(start, self.method)?, find(self.methods)?);
        let mut compiled = Compiled {
            blob,
            method,
            places: places.collect(),
            scopes,
            methods: Box::default(),
            release,
        };
        // Nothing says how long the table of methods is, in every release.
        let scopes = compiled.places.iter().flat_map(|it| compiled.chain(it.1));
        let count = scopes.map(|it| it.0).max().unwrap_or(0);
        compiled.methods = target.list(methods, count.into(), MAX_TABLE_BYTES / 8)?.into();
        (target.get_now(start.checked_add(self.compile_id)?) == Some(blob.compile_id))
            .then_some(compiled)
    }
}

pub struct Compiled {
    pub blob: Blob,
    method: u64,
    /// Sorted. Each has an offset in the code, which is after its instruction, and its scope's in `scopes`.
    places: Box<[(u32, u32)]>,
    scopes: Box<[u8]>,
    methods: Box<[u64]>,
    release: u32,
}

impl Compiled {
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + size_of_val(&*self.places)
            + self.scopes.len()
            + size_of_val(&*self.methods)
    }

    /// Innermost first: a method's number, from 1, and one more than the index of its bytecode.
    fn chain(&self, mut scope: u32) -> impl Iterator<Item = (u32, u32)> {
        let next = move || {
            let bytes = self.scopes.get(scope as usize..).filter(|_| scope != 0)?;
            let mut numbers = Numbers::new(bytes, self.release);
            scope = numbers.unsigned()?;
            Some((numbers.unsigned()?, numbers.unsigned()?))
        };
        std::iter::from_fn(next).take(MAX_SCOPES)
    }

    /// The first place that is after `address`.
    fn place_after(&self, address: u64) -> Option<(u32, u32)> {
        let offset = address.checked_sub(self.blob.code_start)?;
        self.places.get(self.places.partition_point(|it| u64::from(it.0) <= offset)).copied()
    }

    /// Whether the JVM itself expects to find a frame that returns there.
    pub fn is_return_address(&self, address: u64) -> bool {
        let place = self.place_after(address.wrapping_sub(1));
        place.is_some_and(|it| self.blob.code_start + u64::from(it.0) == address)
    }

    /// A wrapper of a native method has none.
    pub fn has_places(&self) -> bool {
        self.places.iter().any(|it| it.1 != 0)
    }

    /// Outermost first: each `Method` that `address` is in, and the index of its bytecode.
    pub fn scopes_at(&self, address: u64) -> Vec<(u64, Option<u32>)> {
        if address < self.blob.frame_complete && self.has_places() {
            return vec![(self.method, Some(0))];
        }
        let scope = |(number, index): (u32, u32)| {
            Some((
                *self.methods.get((number as usize).checked_sub(1)?)?,
                Some(index.saturating_sub(1)),
            ))
        };
        let chain = self.chain(self.place_after(address).map_or(0, |it| it.1));
        let mut scopes: Vec<_> = chain.map(scope).collect::<Option<_>>().unwrap_or_default();
        scopes.reverse();
        match scopes.first() {
            Some(outermost) if outermost.0 == self.method => scopes,
            _ => vec![(self.method, None)],
        }
    }
}
