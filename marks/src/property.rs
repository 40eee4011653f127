//! Numbers that a program keeps up to date, and has recorded all at once.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::runtime::switch::may_be_on;
use crate::runtime::thread::emit;
use crate::wire::record::{MAX_TEXT_BYTES, Op, Record, cut};

/// A list in the order of first use. Reading it takes no lock.
static FIRST: OnceLock<&'static Untyped> = OnceLock::new();

#[derive(Debug)]
pub struct Group {
    name: &'static str,
    outer: Option<&'static Group>,
}

impl Group {
    pub const fn new(name: &'static str) -> Self {
        Self { name, outer: None }
    }

    pub const fn in_group(self, outer: &'static Group) -> Self {
        Self { outer: Some(outer), ..self }
    }

    fn write_path(&self, path: &mut &mut [u8]) {
        let append = |path: &mut &mut [u8], text: &str| {
            let _ = std::io::Write::write(path, cut(text.as_bytes(), path.len()));
        };
        if let Some(outer) = self.outer {
            outer.write_path(path);
            append(path, "/");
        }
        append(path, self.name);
    }
}

/// `bool`, `i32`, `u32`, `f32`, `i64`, `u64` or `f64`.
pub trait PropertyValue: Copy + Sync + sealed::Bits + 'static {}

mod sealed {
    pub trait Bits {
        fn into_word(self) -> u64;
        fn from_word(word: u64) -> Self;
        fn plus(self, other: Self) -> Self;
        fn to_f64(self) -> f64;
    }
}

macro_rules! values {
    ($($type:ty: $into:expr, $from:expr, $plus:expr, $f64:expr;)*) => {$(
        impl PropertyValue for $type {}
        impl sealed::Bits for $type {
            fn into_word(self) -> u64 { $into(self) }
            fn from_word(word: u64) -> Self { $from(word) }
            fn plus(self, other: Self) -> Self { $plus(self, other) }
            fn to_f64(self) -> f64 { $f64(self) }
        }
    )*};
}
values! {
    bool: u64::from, |word| word != 0, |a, b| a | b, f64::from;
    i32: |it| it as u64, |word| word as i32, i32::wrapping_add, f64::from;
    u32: u64::from, |word| word as u32, u32::wrapping_add, f64::from;
    f32: |it: f32| it.to_bits().into(), |word| f32::from_bits(word as u32), |a, b| a + b, f64::from;
    i64: i64::cast_unsigned, u64::cast_signed, i64::wrapping_add, |it| it as f64;
    u64: u64::from, u64::from, u64::wrapping_add, |it| it as f64;
    f64: f64::to_bits, f64::from_bits, |a, b| a + b, f64::from;
}

/// A value is kept as its difference in bits from the default, so that 0 is every default.
#[derive(Debug)]
struct Untyped {
    place: Group,
    resets_each_frame: bool,
    difference: AtomicU64,
    /// Set on first use.
    listing: OnceLock<Listing>,
    is_listed: AtomicBool,
    next: OnceLock<&'static Untyped>,
}

#[derive(Debug)]
struct Listing {
    default: u64,
    to_f64: fn(u64) -> f64,
}

/// It appears in snapshots once it has been set or added to. Any thread may change it.
///
/// ```
/// use rprof_marks::{Group, Property};
///
/// static RENDER: Group = Group::new("render");
/// static DRAWS: Property<u32> = Property::new("draws", 0).in_group(&RENDER).reset_each_frame();
///
/// DRAWS.add(3);
/// rprof_marks::snapshot_properties();
/// rprof_marks::reset_frame_properties();
/// assert_eq!(DRAWS.get(), 0);
/// ```
#[derive(Debug)]
pub struct Property<T> {
    untyped: Untyped,
    default: T,
}

impl<T: PropertyValue> Property<T> {
    pub const fn new(name: &'static str, default: T) -> Self {
        let untyped = Untyped {
            place: Group::new(name),
            resets_each_frame: false,
            difference: AtomicU64::new(0),
            listing: OnceLock::new(),
            is_listed: AtomicBool::new(false),
            next: OnceLock::new(),
        };
        Self { untyped, default }
    }

    pub const fn in_group(mut self, group: &'static Group) -> Self {
        self.untyped.place.outer = Some(group);
        self
    }

    /// [`reset_frame_properties`] puts it back to its default.
    pub const fn reset_each_frame(mut self) -> Self {
        self.untyped.resets_each_frame = true;
        self
    }

    pub fn get(&self) -> T {
        T::from_word(self.untyped.difference.load(Relaxed) ^ self.default.into_word())
    }

    pub fn set(&'static self, value: T) {
        self.untyped.difference.store(value.into_word() ^ self.default.into_word(), Relaxed);
        self.list();
    }

    /// Integers wrap, and `bool`s are joined by "or".
    pub fn add(&'static self, amount: T) {
        let default = self.default.into_word();
        let sum = |old| Some(T::from_word(old ^ default).plus(amount).into_word() ^ default);
        let _ = self.untyped.difference.fetch_update(Relaxed, Relaxed, sum);
        self.list();
    }

    pub fn reset(&'static self) {
        self.set(self.default);
    }

    fn list(&'static self) {
        let untyped = &self.untyped;
        if untyped.is_listed.load(Relaxed) || untyped.is_listed.swap(true, Relaxed) {
            return;
        }
        let to_f64 = |word| T::from_word(word).to_f64();
        let _ = untyped.listing.set(Listing { default: self.default.into_word(), to_f64 });
        let mut link = &FIRST;
        while let taken = link.get_or_init(|| untyped)
            && !std::ptr::eq(*taken, untyped)
        {
            link = &taken.next;
        }
    }
}

fn listed() -> impl Iterator<Item = &'static Untyped> {
    std::iter::successors(FIRST.get().copied(), |property| property.next.get().copied())
}

/// Records the value of every property that has been used.
pub fn snapshot_properties() {
    if !crate::is_on() {
        return;
    }
    let mut path = [0; MAX_TEXT_BYTES];
    for property in listed() {
        let Some(Listing { default, to_f64 }) = property.listing.get() else { continue };
        let mut rest = &mut path[..];
        property.place.write_path(&mut rest);
        let length = MAX_TEXT_BYTES - rest.len();
        reading(&path[..length], to_f64(property.difference.load(Relaxed) ^ default));
    }
}

/// Puts the properties that reset each frame back to their defaults. Call it after a snapshot.
pub fn reset_frame_properties() {
    for property in listed().filter(|property| property.resets_each_frame) {
        property.difference.store(0, Relaxed);
    }
}

/// Records one value. `path` is the names of its groups and then its own, joined by `/`.
#[inline]
pub fn reading(path: impl AsRef<[u8]>, value: f64) {
    if may_be_on() {
        emit(&Record::new(Op::Reading, path.as_ref()).with_operands([value.to_bits()]));
    }
}
