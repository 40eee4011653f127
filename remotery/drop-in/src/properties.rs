//! `rmtProperty`: a global variable of the program, which this library links into a tree.

use std::cell::Cell;
use std::ffi::c_char;
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use rprof_remotery::{Message, PropertyType, mix};

use crate::{Error, Text, instance, lock, names, settings};

const RESET_EACH_FRAME: u32 = 1;
const MAX_DEPTH: u8 = 127;

/// Atomics stand for what the program may write meanwhile, or this library through a shared pointer.
#[repr(C)]
pub struct Property {
    is_registered: AtomicU32,
    kind: u32,
    flags: u32,
    value: AtomicU64,
    last_frame_value: AtomicU64,
    previous_value: AtomicU64,
    change_frame: AtomicU32,
    name: Text,
    description: Text,
    default_value: u64,
    parent: Link,
    first_child: Link,
    last_child: Link,
    next_sibling: Link,
    name_hash: AtomicU32,
    unique_id: AtomicU32,
}

const _: () = assert!(size_of::<Property>() == 112);

// SAFETY: its two strings are never written.
unsafe impl Sync for Property {}

#[repr(transparent)]
struct Link(AtomicPtr<Property>);

impl Link {
    const fn none() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    fn get(&self) -> Option<&'static Property> {
        // SAFETY: properties are global variables.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    fn set(&self, property: &'static Property) {
        self.0.store(std::ptr::from_ref(property).cast_mut(), Release);
    }
}

/// It outlasts an instance, because properties register only once.
static ROOT: Property = Property {
    is_registered: AtomicU32::new(1),
    kind: 0,
    flags: 0,
    value: AtomicU64::new(0),
    last_frame_value: AtomicU64::new(0),
    previous_value: AtomicU64::new(0),
    change_frame: AtomicU32::new(0),
    name: Text::of(c"Root Property"),
    description: Text::of(c""),
    default_value: 0,
    parent: Link::none(),
    first_child: Link::none(),
    last_child: Link::none(),
    next_sibling: Link::none(),
    name_hash: AtomicU32::new(0),
    unique_id: AtomicU32::new(0),
};
static FRAME: AtomicU32 = AtomicU32::new(0);
static TREE_LOCK: Mutex<()> = Mutex::new(());

thread_local! {
    static HOLDS_LOCK: Cell<bool> = const { Cell::new(false) };
}

/// A snapshot callback runs under the lock, and may itself touch a property.
fn exclusively<T>(action: impl FnOnce() -> T) -> T {
    let guard = (!HOLDS_LOCK.replace(true)).then(|| lock(&TREE_LOCK));
    let result = action();
    HOLDS_LOCK.set(guard.is_none());
    result
}

impl Property {
    fn kind(&self) -> PropertyType {
        PropertyType::ALL.get(self.kind as usize).copied().unwrap_or(PropertyType::Group)
    }

    /// The upper half of a 32-bit value is whatever was there.
    fn read(&self, value: &AtomicU64) -> u64 {
        use PropertyType::{F64, S64, U64};
        let bits = value.load(Relaxed);
        if matches!(self.kind(), S64 | U64 | F64) { bits } else { (bits as u32).into() }
    }

    fn number(&self, value: &AtomicU64) -> f64 {
        let bits = self.read(value);
        match self.kind() {
            PropertyType::Group => 0.0,
            PropertyType::Bool | PropertyType::U32 | PropertyType::U64 => bits as f64,
            PropertyType::S32 => (bits as i32).into(),
            PropertyType::S64 => bits.cast_signed() as f64,
            PropertyType::F32 => f32::from_bits(bits as u32).into(),
            PropertyType::F64 => f64::from_bits(bits),
        }
    }

    fn register(&'static self) {
        if self.is_registered.swap(1, Relaxed) != 0 {
            return;
        }
        let (parent, hash) =
            (self.parent.get().unwrap_or(&ROOT), names::register(self.name.bytes()));
        parent.register();
        self.parent.set(parent);
        self.name_hash.store(hash, Relaxed);
        self.unique_id.store(mix(parent.unique_id.load(Relaxed), hash), Relaxed);
        parent.last_child.get().map_or(&parent.first_child, |elder| &elder.next_sibling).set(self);
        parent.last_child.set(self);
    }

    fn walk(&'static self, depth: u8, visit: &mut impl FnMut(&'static Self, u8)) {
        visit(self, depth);
        let children = std::iter::successors(self.first_child.get(), |it| it.next_sibling.get());
        children.take_while(|_| depth < MAX_DEPTH).for_each(|child| child.walk(depth + 1, visit));
    }
}

pub unsafe extern "C" fn register(property: *mut Property) {
    // SAFETY: the caller passes a global variable.
    let property = unsafe { property.as_ref() };
    if let Some(property) = property.filter(|it| it.is_registered.load(Relaxed) == 0) {
        exclusively(|| property.register());
    }
}

pub extern "C" fn snapshot() -> Error {
    if ROOT.first_child.get().is_none() {
        return Error::None;
    }
    exclusively(|| {
        let (mut properties, mut path) = (Vec::new(), Vec::new());
        ROOT.walk(0, &mut |property, depth| {
            let value = property.number(&property.value);
            path.truncate(depth.into());
            path.push(property.name.bytes());
            if property.kind() != PropertyType::Group && rprof_marks::is_on() {
                rprof_marks::reading(path[1..].join(&b'/'), value);
            }
            properties.push(rprof_remotery::Property {
                name: property.name_hash.load(Relaxed),
                depth,
                // The viewer of 2022 drops a snapshot that has these, and F64 is encoded alike.
                kind: match property.kind() {
                    PropertyType::S64 | PropertyType::U64 => PropertyType::F64,
                    other => other,
                },
                value,
                previous_value: property.number(&property.previous_value),
                change_frame: property.change_frame.load(Relaxed),
            });
        });
        let settings = settings::current();
        if let Some(callback) = settings.snapshot_callback {
            callback(settings.snapshot_context, (&raw const ROOT).cast_mut());
        }
        match instance::send(&Message::Properties { frame: FRAME.load(Relaxed), properties }) {
            true => Error::None,
            false => Error::Unknown.because("the message queue is full"),
        }
    })
}

pub extern "C" fn reset_frame() {
    exclusively(|| {
        let frame = FRAME.fetch_add(1, Relaxed);
        ROOT.walk(0, &mut |it, _| {
            let (value, last) = (it.read(&it.value), it.read(&it.last_frame_value));
            if value != last {
                it.previous_value.store(last, Relaxed);
                it.change_frame.store(frame, Relaxed);
            }
            it.last_frame_value.store(value, Relaxed);
            if it.flags & RESET_EACH_FRAME != 0 {
                it.value.store(it.default_value, Relaxed);
            }
        });
    });
}

#[repr(C)]
struct PropertyIterator {
    property: Option<&'static Property>,
    initial: Option<&'static Property>,
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_PropertyIterateChildren(
    iterator: &mut std::mem::MaybeUninit<PropertyIterator>,
    parent: Option<&Property>,
) {
    iterator.write(PropertyIterator {
        property: None,
        initial: parent.and_then(|it| it.first_child.get()),
    });
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_PropertyIterateNext(iterator: &mut PropertyIterator) -> u32 {
    iterator.property = iterator.initial.take().or_else(|| iterator.property?.next_sibling.get());
    iterator.property.is_some().into()
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_PropertyGetType(property: &Property) -> u32 {
    property.kind
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_PropertyGetName(property: Option<&Property>) -> *const c_char {
    property.map_or(null(), |it| it.name.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_PropertyGetNameHash(property: &Property) -> u32 {
    property.name_hash.load(Relaxed)
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_PropertyGetDescription(property: Option<&Property>) -> *const c_char {
    property.map_or(null(), |it| it.description.as_ptr())
}

/// A union of integers and floats is returned in an integer register.
#[unsafe(no_mangle)]
extern "C" fn _rmt_PropertyGetValue(property: &Property) -> u64 {
    property.value.load(Relaxed)
}
