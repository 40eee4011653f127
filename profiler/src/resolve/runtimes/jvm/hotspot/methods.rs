//! A method's name, file and lines, from the address of its `Method`.
//!
//! Those are read after the sample, by when the class may have been unloaded and its memory given to
//! another. So the kernel notes with each sample how many classes the JVM has unloaded, its *epoch*,
//! and what is read counts only for the epochs in which it is known to have been there.

use std::ops::RangeInclusive;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::numbers::Numbers;
use super::tables::Tables;
use crate::resolve::runtimes::target::Target;
use crate::text;

const MAX_METHODS: usize = 1 << 15;
const MAX_LINE_BYTES: u64 = 1 << 18;
const HAS_LINES: u16 = 1;

#[derive(Debug, PartialEq, Eq)]
pub struct Method {
    /// As `java.util.HashMap.get(java.lang.Object)`, which is how the JVM's own perf map has it.
    pub name: String,
    /// As `java/util/HashMap.java`.
    pub file: Option<String>,
    /// The address of its bytecode, and how long that is.
    bytecode: (u64, u16),
    lines: Vec<(u32, u32)>,
}

impl Method {
    /// The index of the bytecode whose address has these low bits.
    pub fn index_of(&self, low_bits: u32) -> Option<u32> {
        Some(low_bits.wrapping_sub(self.bytecode.0 as u32))
            .filter(|&it| it < self.bytecode.1.into())
    }

    pub fn is_native(&self) -> bool {
        self.bytecode.1 == 0
    }

    /// 0 if it is not known.
    pub fn line_at(&self, index: u32) -> u32 {
        self.lines.iter().filter(|it| it.0 <= index).max_by_key(|it| it.0).map_or(0, |it| it.1)
    }
}

/// Offsets of fields, and sizes of what has a tail.
pub struct Layout {
    pub release: u32,
    constant_part: u64,
    constants: u64,
    flags: u64,
    words: u64,
    code_bytes: u64,
    name: u64,
    signature: u64,
    bytecode: u64,
    holder: u64,
    entries: u64,
    /// In the constant pool, or else in the class.
    file: Result<u64, u64>,
    class_name: u64,
    symbol_length: u64,
    symbol_bytes: u64,
}

impl Layout {
    pub fn new(tables: &Tables, release: u32) -> Result<Self, &'static str> {
        let get = |names| tables.get(names);
        Ok(Self {
            release,
            constant_part: get("Method::_constMethod")?,
            constants: get("ConstMethod::_constants")?,
            flags: get("ConstMethod::_flags ConstMethod::_flags._flags")?,
            words: get("ConstMethod::_constMethod_size")?,
            code_bytes: get("ConstMethod::_code_size")?,
            name: get("ConstMethod::_name_index")?,
            signature: get("ConstMethod::_signature_index")?,
            bytecode: get("ConstMethod")?,
            holder: get("ConstantPool::_pool_holder")?,
            entries: get("ConstantPool")?,
            file: match get("ConstantPool::_source_file_name_index") {
                Ok(in_pool) => Ok(in_pool),
                Err(_) => Err(get("InstanceKlass::_source_file_name_index")?),
            },
            class_name: get("Klass::_name")?,
            symbol_length: get("Symbol::_length")?,
            symbol_bytes: get("Symbol::_body Symbol::_body[0]")?,
        })
    }

    fn symbol(&self, symbol: u64, target: &Target) -> Option<String> {
        let length = target.get::<u16>(symbol, self.symbol_length).filter(|&it| it > 0)?;
        let bytes =
            target.list::<u8>(symbol.checked_add(self.symbol_bytes)?, length.into(), u64::MAX)?;
        // The JVM's form of UTF-8 has no zero bytes.
        (!bytes.contains(&0)).then(|| text::from_bytes(&bytes))
    }

    /// The name at an index of a constant pool.
    pub fn constant(&self, pool: u64, index: u16, target: &Target) -> Option<String> {
        // Before Java 12 the lowest bit is a mark.
        let entry = target.pointer(pool.checked_add(self.entries)?, 8 * u64::from(index))? & !1;
        self.symbol(entry, target)
    }

    fn read(&self, method: u64, target: &Target) -> Option<Method> {
        let part = target.pointer(method, self.constant_part)?;
        let pool = target.pointer(part, self.constants)?;
        let holder = target.pointer(pool, self.holder)?;
        let text = |base, offset| self.constant(pool, target.get(base, offset)?, target);
        let class = self.symbol(target.pointer(holder, self.class_name)?, target)?;
        let (name, parameters) =
            (text(part, self.name)?, parameters(&text(part, self.signature)?)?);
        let file = self.file.map_or_else(|it| text(holder, it), |it| text(pool, it));
        let package = class.rfind('/').map_or("", |at| &class[..=at]);

        let bytecode =
            (part.checked_add(self.bytecode)?, target.get::<u16>(part, self.code_bytes)?);
        let mut lines = Vec::new();
        if target.get::<u16>(part, self.flags)? & HAS_LINES != 0 {
            let start = bytecode.0.checked_add(bytecode.1.into())?;
            let end = part.checked_add(8 * u64::from(target.get::<u32>(part, self.words)?))?;
            let bytes =
                target.list(start, end.checked_sub(start)?.min(MAX_LINE_BYTES), u64::MAX)?;
            lines = Numbers::new(&bytes, self.release).lines();
        }
        Some(Method {
            name: format!("{}.{name}({parameters})", class_name(&class)),
            file: file.map(|it| format!("{package}{it}")),
            bytecode,
            lines,
        })
    }
}

/// A hidden class, such as a lambda's, ends in its address, which differs from run to run.
fn class_name(internal: &str) -> String {
    internal.split_once("+0x").map_or(internal, |it| it.0).replace('/', ".")
}

/// From `(I[Ljava/lang/String;)V`, `int, java.lang.String[]`.
fn parameters(signature: &str) -> Option<String> {
    let (mut rest, mut all) = (signature.strip_prefix('(')?, Vec::new());
    while !rest.starts_with(')') {
        let element = rest.trim_start_matches('[');
        let (name, after) = match element.split_at_checked(1)? {
            ("L", class) => class.split_once(';').map(|(name, after)| (class_name(name), after))?,
            (letter, after) => {
                let names = ["byte", "char", "double", "float", "int", "long", "short", "boolean"];
                (names["BCDFIJSZ".find(letter)?].into(), after)
            }
        };
        all.push(name + &"[]".repeat(rest.len() - element.len()));
        rest = after;
    }
    Some(all.join(", "))
}

pub struct Methods {
    pub layout: Layout,
    known: FxHashMap<u64, (Arc<Method>, RangeInclusive<u32>)>,
}

impl Methods {
    pub fn new(layout: Layout) -> Self {
        Self { layout, known: FxHashMap::default() }
    }

    pub fn forget(&mut self) {
        self.known.clear();
    }

    /// The method that was at `address` in `epoch`. `read_epoch` reads the present epoch, and `settled` is
    /// what that was before `target` read any of the pages that it holds.
    pub fn get(
        &mut self,
        address: u64,
        epoch: u32,
        target: &Target,
        (settled, read_epoch): (u32, &dyn Fn() -> Option<u32>),
    ) -> Option<Arc<Method>> {
        let known = self.known.get(&address);
        if let Some((method, _)) = known.filter(|it| it.1.contains(&epoch)) {
            return Some(Arc::clone(method));
        }
        let found = self.layout.read(address, target)?;
        // While a class is being unloaded, what is read may be half of it and half of another.
        read_epoch().filter(|&it| it == settled)?;
        // What is there now may have been unloaded and not yet overwritten. So only a sample shows
        // that a method was alive in an epoch.
        let (method, first) = match known.filter(|it| *it.0 == found && *it.1.start() <= epoch) {
            Some((same, epochs)) => (Arc::clone(same), *epochs.start()),
            None if epoch == settled => (Arc::new(found), epoch),
            None => return None,
        };
        if self.known.len() >= MAX_METHODS {
            self.known.clear();
        }
        self.known.insert(address, (Arc::clone(&method), first..=epoch));
        Some(method)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_read_as_in_the_source_and_a_damaged_signature_is_refused() {
        assert_eq!(
            parameters("(J[[ZLa/B$C;[La/D;)La/E;").unwrap(),
            "long, boolean[][], a.B$C, a.D[]"
        );
        assert_eq!(parameters("()V").unwrap(), "");
        for damaged in ["", "(", "(La/B", "(V)V", "(é)V", "I"] {
            assert_eq!(parameters(damaged), None, "{damaged}");
        }
    }
}
