//! Properties that live in a C program's own static variables.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use marks::interop::Text;

const BOOL: u32 = 1;
const S32: u32 = 2;
const U32: u32 = 3;
const F32: u32 = 4;
const S64: u32 = 5;
const U64: u32 = 6;
const RESET_EACH_FRAME: u32 = 1;
const MAX_GROUPS: usize = 32;

/// A list in the order of first use.
static FIRST: AtomicPtr<Property> = AtomicPtr::new(std::ptr::null_mut());

#[repr(C)]
struct Property {
    name: Text,
    group: Option<&'static Property>,
    kind: u32,
    flags: u32,
    initial: f64,
    /// The value's bits, exclusive-or those of `initial`, so that C can start it at 0.
    difference: AtomicU64,
    next: AtomicPtr<Property>,
    is_listed: AtomicU32,
}

/// Integers of every width fit in one, and wrap to their own when stored.
#[derive(Clone, Copy)]
enum Number {
    Whole(i128),
    Real(f64),
}

impl Number {
    fn whole(self) -> i128 {
        match self {
            Self::Whole(it) => it,
            Self::Real(it) => it as i128,
        }
    }

    fn real(self) -> f64 {
        match self {
            Self::Whole(it) => it as f64,
            Self::Real(it) => it,
        }
    }
}

impl Property {
    fn bits(&self, number: Number) -> u64 {
        match self.kind {
            BOOL => (number.real() != 0.0).into(),
            S32 => i64::from(number.whole() as i32) as u64,
            U32 => (number.whole() as u32).into(),
            S64 | U64 => number.whole() as u64,
            F32 => f64::from(number.real() as f32).to_bits(),
            _ => number.real().to_bits(),
        }
    }

    fn value(&self, difference: u64) -> Number {
        let bits = difference ^ self.bits(Number::Real(self.initial));
        match self.kind {
            BOOL | U32 | U64 => Number::Whole(bits.into()),
            S32 | S64 => Number::Whole(bits.cast_signed().into()),
            _ => Number::Real(f64::from_bits(bits)),
        }
    }

    fn update(&'static self, change: impl Fn(Number) -> Number) {
        let initial = self.bits(Number::Real(self.initial));
        let changed = |old| Some(self.bits(change(self.value(old))) ^ initial);
        let _ = self.difference.fetch_update(Relaxed, Relaxed, changed);
        if self.is_listed.load(Relaxed) == 0 && self.is_listed.swap(1, Relaxed) == 0 {
            let (own, mut link) = (std::ptr::from_ref(self).cast_mut(), &FIRST);
            while link.compare_exchange(std::ptr::null_mut(), own, AcqRel, Acquire).is_err() {
                link = follow(link).map_or(link, |taken| &taken.next);
            }
        }
    }

    fn add(&'static self, amount: Number) {
        self.update(|old| match old {
            Number::Whole(old) => Number::Whole(old.wrapping_add(amount.whole())),
            Number::Real(old) => Number::Real(old + amount.real()),
        });
    }
}

fn follow(link: &AtomicPtr<Property>) -> Option<&'static Property> {
    // SAFETY: only `update` stores to a link, and it stores a `&'static Property`.
    unsafe { link.load(Acquire).as_ref() }
}

fn listed() -> impl Iterator<Item = &'static Property> {
    std::iter::successors(follow(&FIRST), |property| follow(&property.next))
}

#[unsafe(no_mangle)]
extern "C" fn rprof_set(property: &'static Property, value: f64) {
    property.update(|_| Number::Real(value));
}

#[unsafe(no_mangle)]
extern "C" fn rprof_set_int(property: &'static Property, value: i64) {
    property.update(|_| Number::Whole(value.into()));
}

#[unsafe(no_mangle)]
extern "C" fn rprof_add(property: &'static Property, amount: f64) {
    property.add(Number::Real(amount));
}

#[unsafe(no_mangle)]
extern "C" fn rprof_add_int(property: &'static Property, amount: i64) {
    property.add(Number::Whole(amount.into()));
}

#[unsafe(no_mangle)]
extern "C" fn rprof_get(property: &Property) -> f64 {
    property.value(property.difference.load(Relaxed)).real()
}

#[unsafe(no_mangle)]
extern "C" fn rprof_get_int(property: &Property) -> i64 {
    property.value(property.difference.load(Relaxed)).whole() as i64
}

#[unsafe(no_mangle)]
extern "C" fn rprof_snapshot_properties() {
    for property in listed().take_while(|_| marks::is_on()) {
        let outward = std::iter::successors(Some(property), |it| it.group).take(MAX_GROUPS);
        let mut names: Vec<&[u8]> = outward.map(|it| it.name.bytes()).collect();
        names.reverse();
        marks::reading(names.join(&b'/'), rprof_get(property));
    }
}

#[unsafe(no_mangle)]
extern "C" fn rprof_reset_frame_properties() {
    for property in listed().filter(|property| property.flags & RESET_EACH_FRAME != 0) {
        property.difference.store(0, Relaxed);
    }
}
