//! Reads a thread's whole name from its `java.lang.Thread`. The kernel keeps only 15 bytes.

use rustc_hash::FxHashMap;

use super::methods::Layout;
use super::numbers::Numbers;
use super::tables::Tables;
use crate::resolve::runtimes::target::Target;

const MAX_THREADS: u64 = 1 << 16;
const MAX_FLAGS: u64 = 5000;
const MAX_FIELD_BYTES: u64 = 1 << 16;
const MAX_NAME_BYTES: u32 = 512;

/// How a field refers to an object.
#[derive(Clone, Copy)]
enum References {
    Narrow {
        base: u64,
        shift: u32,
    },
    Wide,
    /// Generational ZGC keeps its marks in the low bits.
    Coloured,
}

pub struct Threads {
    list: u64,
    /// In that list: its length and its items.
    items: [u64; 2],
    /// From a `JavaThread` to its id in the kernel.
    id: [u64; 2],
    object: u64,
    /// Before Java 16 that field holds the object itself.
    has_handle: bool,
    references: References,
    /// `Thread.name`, `String.value` and `String.coder`.
    fields: [u64; 3],
    /// In an array: its length, and its first element.
    array: [u64; 2],
    /// Each `JavaThread`, by its id, when the list was last read.
    by_id: FxHashMap<u32, u64>,
}

/// Whether each of these `-XX` flags is on.
fn flags<const N: usize>(names: [&str; N], tables: &Tables, target: &Target) -> Option<[bool; N]> {
    let get = |names| tables.get(names).ok();
    let (first, count) =
        (target.word(get("JVMFlag::flags")?, 0)?, target.word(get("JVMFlag::numFlags")?, 0)?);
    let (bytes, name, value) = (get("JVMFlag")?, get("JVMFlag::_name")?, get("JVMFlag::_addr")?);
    let mut values = [false; N];
    for flag in (0..count.min(MAX_FLAGS)).map(|at| first.wrapping_add(at.wrapping_mul(bytes))) {
        let name = target.c_string(flag, name).unwrap_or_default();
        if let Some(at) = names.iter().position(|it| *it == name) {
            values[at] = target.get::<u8>(target.word(flag, value)?, 0)? != 0;
        }
    }
    Some(values)
}

/// The offset of a field in the objects of the class that the variable at `class` points to.
fn field_offset(
    class: u64,
    name: &str,
    tables: &Tables,
    layout: &Layout,
    target: &Target,
) -> Option<u64> {
    let (class, get) = (target.pointer(class, 0)?, |names| tables.get(names).ok());
    let pool = target.pointer(class, get("InstanceKlass::_constants")?)?;
    let is_it = |index: u32| layout.constant(pool, index as u16, target).as_deref() == Some(name);
    let array =
        target.pointer(class, get("InstanceKlass::_fieldinfo_stream InstanceKlass::_fields")?)?;
    let (length, items) = (target.get::<u32>(array, 0)?.into(), array.checked_add(4)?);
    if get("InstanceKlass::_fields").is_some() {
        let shorts = target.list::<u16>(items, length, MAX_FIELD_BYTES)?;
        let [.., low, high] = shorts.as_chunks::<6>().0.iter().find(|it| is_it(it[1].into()))?;
        return Some((u64::from(*high) << 16 | u64::from(*low)) >> 2);
    }
    let bytes = target.list(items, length, MAX_FIELD_BYTES)?;
    let mut numbers = Numbers::new(&bytes, layout.release);
    let (count, _injected) = (numbers.unsigned()?, numbers.unsigned()?);
    for _ in 0..count {
        let [name, _signature, offset, _access, flags] = [(); 5].map(|()| numbers.unsigned());
        if is_it(name?) {
            return offset.map(u64::from);
        }
        // An initial value, a generic signature and a group against contention each add a number.
        (0..(flags? & 0b10101).count_ones()).try_for_each(|_| numbers.unsigned().map(drop))?;
    }
    None
}

impl Threads {
    /// `None` until the JVM has loaded its first classes.
    pub fn new(tables: &Tables, layout: &Layout, target: &Target) -> Option<Self> {
        let get = |names| tables.get(names).ok();
        let thread = get(
            "vmClasses::_klasses[static_cast<int>(vmClassID::Thread_klass_knum)] SystemDictionary::_well_known_klasses[SystemDictionary::Thread_klass_knum]",
        )?;
        let string = get(
            "vmClasses::_klasses[static_cast<int>(vmClassID::String_klass_knum)] SystemDictionary::_well_known_klasses[SystemDictionary::String_klass_knum]",
        )?;
        let field = |class, name| field_offset(class, name, tables, layout, target);
        let fields = [field(thread, "name")?, field(string, "value")?, field(string, "coder")?];
        let names = [
            "UseCompressedOops",
            "UseCompressedClassPointers",
            "UseCompactObjectHeaders",
            "UseZGC",
            "ZGenerational",
        ];
        let [is_narrow, has_narrow_class, is_compact, is_zgc, is_generational] =
            flags(names, tables, target)?;
        let references = if is_narrow {
            let base = get(
                "CompressedOops::_base CompressedOops::_narrow_oop._base Universe::_narrow_oop._base",
            )?;
            let shift = get(
                "CompressedOops::_shift CompressedOops::_narrow_oop._shift Universe::_narrow_oop._shift",
            )?;
            References::Narrow { base: target.word(base, 0)?, shift: target.get(shift, 0)? }
        } else if is_zgc && (is_generational || layout.release >= 24) {
            References::Coloured
        } else {
            References::Wide
        };
        let array = match (is_compact, has_narrow_class) {
            (true, _) => [8, 12],
            (false, true) => [12, 16],
            (false, false) => [16, if layout.release >= 23 { 20 } else { 24 }],
        };
        Some(Self {
            list: get("ThreadsSMRSupport::_java_thread_list")?,
            items: [get("ThreadsList::_length")?, get("ThreadsList::_threads")?],
            id: [get("JavaThread::_osthread Thread::_osthread")?, get("OSThread::_thread_id")?],
            object: get("JavaThread::_threadObj")?,
            has_handle: layout.release >= 16,
            references,
            fields,
            array,
            by_id: FxHashMap::default(),
        })
    }

    fn id_of(&self, thread: u64, target: &Target) -> Option<u32> {
        target.get_now(
            target.get_now::<u64>(thread.checked_add(self.id[0])?)?.checked_add(self.id[1])?,
        )
    }

    /// Reads the JVM's list of threads again, and returns how many there are.
    pub fn list(&mut self, target: &Target) -> Option<u64> {
        let list = target.pointer(self.list, 0)?;
        let count = target.get::<u32>(list, self.items[0])?.into();
        self.by_id.clear();
        for thread in target.list::<u64>(target.word(list, self.items[1])?, count, MAX_THREADS)? {
            self.by_id.extend(self.id_of(thread, target).map(|id| (id, thread)));
        }
        Some(count)
    }

    fn follow(&self, address: u64, is_root: bool, target: &Target) -> Option<u64> {
        match self.references {
            References::Narrow { base, shift } if !is_root => {
                base.checked_add(u64::from(target.get_now::<u32>(address)?).checked_shl(shift)?)
            }
            References::Coloured => {
                // One of these four bits is set, and the address begins just above it.
                let marked = target.get_now::<u64>(address)?;
                marked.checked_shr((marked & 0xf000).trailing_zeros() + 1)
            }
            _ => target.get_now(address),
        }
    }

    /// `id` is the thread's in the JVM's own pid namespace.
    pub fn name(&self, id: u32, target: &Target) -> Option<String> {
        let thread = *self.by_id.get(&id).filter(|&&it| self.id_of(it, target) == Some(id))?;
        let read = || {
            let root = thread.checked_add(self.object)?;
            let root = if self.has_handle { target.get_now(root)? } else { root };
            let field = |object: u64, at: usize| object.checked_add(self.fields[at]);
            let string = self.follow(field(self.follow(root, true, target)?, 0)?, false, target)?;
            let array = self.follow(field(string, 1)?, false, target)?;
            let length =
                target.get_now::<u32>(array.checked_add(self.array[0])?)?.min(MAX_NAME_BYTES);
            let bytes =
                target.list::<u8>(array.checked_add(self.array[1])?, length.into(), u64::MAX)?;
            match target.get_now::<u8>(field(string, 2)?)? {
                0 => Some(String::from_iter(bytes.into_iter().map(char::from))),
                1 => Some(String::from_utf16_lossy(&Vec::from_iter(
                    bytes.as_chunks().0.iter().map(|it| u16::from_le_bytes(*it)),
                ))),
                _ => None,
            }
        };
        // The collector may be moving these objects.
        read().filter(|name| {
            !name.is_empty() && !name.contains('\0') && read().as_ref() == Some(name)
        })
    }
}
