//! NVTX's ranges and marks, as rprof's.

mod pushed;

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{c_char, c_void};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use libc::wchar_t;
use rprof_marks::{AsyncSpan, TagValue, is_on};

use self::pushed::Pushed;
use crate::{bytes, guarded, lock};

const CALLBACK_TABLE: u32 = 1;
const CORE: u32 = 1;
const DOMAINS: u32 = 5;
/// Ranges past this many, begun and never ended, are not recorded.
const MAX_RANGES: usize = 1 << 20;

/// A domain, or a registered string. It lives as long as the process.
type Handle = Option<&'static Vec<u8>>;
type Slot = *mut *const c_void;

#[repr(C)]
struct CallbackTable {
    size: usize,
    slots_of: unsafe extern "C" fn(u32, &mut *mut Slot, &mut u32) -> i32,
}

/// `nvtxEventAttributes_t`.
#[repr(C)]
struct Attributes {
    version_and_size: [u16; 2],
    category_and_colour: [u32; 3],
    payload_type: i32,
    reserved: i32,
    payload: u64,
    message_type: i32,
    message: *const c_void,
}

static TEXTS: Mutex<BTreeSet<&'static Vec<u8>>> = Mutex::new(BTreeSet::new());
static RANGES: Mutex<BTreeMap<u64, AsyncSpan>> = Mutex::new(BTreeMap::new());
static LAST_RANGE: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static PUSHED: RefCell<Pushed> = const { RefCell::new(Pushed::new()) };
}

/// The three ways in which NVTX passes a text.
trait Message: Copy {
    /// The pointer must be null, or as NVTX's interface asks.
    unsafe fn text<'a>(self) -> Cow<'a, [u8]>;

    /// As [`Message::text`].
    unsafe fn payload(self) -> Option<Payload> {
        None
    }
}

enum Payload {
    Integer(i64),
    Text(String),
}

impl Message for *const c_char {
    unsafe fn text<'a>(self) -> Cow<'a, [u8]> {
        // SAFETY: the caller's promise.
        unsafe { bytes(self) }.into()
    }
}

impl Message for *const wchar_t {
    unsafe fn text<'a>(self) -> Cow<'a, [u8]> {
        // SAFETY: the caller's promise.
        let units = (0..).map_while(|at| unsafe { (!self.is_null()).then(|| *self.add(at)) });
        let characters = units
            .take_while(|&it| it != 0)
            .map(|it| char::from_u32(it as u32).unwrap_or('\u{fffd}'));
        String::from_iter(characters).into_bytes().into()
    }
}

impl Message for *const Attributes {
    unsafe fn text<'a>(self) -> Cow<'a, [u8]> {
        // SAFETY: the caller's promise; the type says what the message is.
        unsafe {
            match self.as_ref().map(|it| (it.message_type, it.message)) {
                Some((1, text)) => text.cast::<c_char>().text(),
                Some((2, text)) => text.cast::<wchar_t>().text(),
                Some((3, handle)) => {
                    handle.cast::<Vec<u8>>().as_ref().map_or(&[][..], |it| it).into()
                }
                _ => Cow::default(),
            }
        }
    }

    unsafe fn payload(self) -> Option<Payload> {
        // SAFETY: the caller's promise.
        let &Attributes { payload_type, payload, .. } = unsafe { self.as_ref() }?;
        Some(match payload_type {
            1 | 2 => Payload::Integer(payload.cast_signed()),
            3 => Payload::Text(f64::from_bits(payload).to_string()),
            4 => Payload::Integer((payload as u32).into()),
            5 => Payload::Integer((payload as i32).into()),
            6 => Payload::Text(f32::from_bits(payload as u32).to_string()),
            _ => return None,
        })
    }
}

/// Gives `record` the name and the tags, if marks are on.
fn with_event<M: Message>(
    domain: Handle,
    message: M,
    record: impl FnOnce(&[u8], &[(&str, TagValue)]),
) {
    guarded(|| {
        if is_on() {
            // SAFETY: NVTX passes on what the program gave it.
            let (name, payload) = unsafe { (message.text(), message.payload()) };
            let payload = payload.as_ref().map(|payload| match payload {
                Payload::Integer(number) => ("payload", TagValue::Integer(*number)),
                Payload::Text(text) => ("payload", text.into()),
            });
            let domain = domain.map(|name| ("domain", TagValue::Text(name)));
            record(&name, &Vec::from_iter(payload.into_iter().chain(domain)));
        }
    });
}

extern "C" fn mark_in<M: Message>(domain: Handle, message: M) {
    with_event(domain, message, |name, tags| match tags.first() {
        Some(&(key, value)) => rprof_marks::tagged_instant(name, key, value),
        None => rprof_marks::instant(name),
    });
}

/// Each domain has a stack of its own, and NVTX returns the level in that.
extern "C" fn push_in<M: Message>(domain: Handle, message: M) -> i32 {
    let mut kept = None;
    with_event(domain, message, |name, tags| {
        rprof_marks::begin(name);
        tags.iter().for_each(|&(key, value)| rprof_marks::tag(key, value));
        kept = Some(name.to_vec());
    });
    let push = |pushed: &mut Pushed| pushed.push(domain, kept);
    guarded(|| PUSHED.with_borrow_mut(push)).unwrap_or(-1)
}

extern "C" fn pop_in(domain: Handle) -> i32 {
    guarded(|| PUSHED.with_borrow_mut(|it| it.pop(domain))).flatten().unwrap_or(-1)
}

extern "C" fn pop() -> i32 {
    pop_in(None)
}

extern "C" fn start_in<M: Message>(domain: Handle, message: M) -> u64 {
    let id = LAST_RANGE.fetch_add(1, Relaxed) + 1;
    with_event(domain, message, |name, tags| {
        let mut ranges = lock(&RANGES);
        if ranges.len() < MAX_RANGES {
            let span = AsyncSpan::new(String::from_utf8_lossy(name).into_owned());
            tags.iter().for_each(|&(key, value)| span.tag(key, value));
            ranges.insert(id, span);
        }
    });
    id
}

extern "C" fn end_in(_: Handle, id: u64) {
    guarded(|| lock(&RANGES).remove(&id));
}

extern "C" fn register_in<M: Message>(_: Handle, message: M) -> Handle {
    guarded(|| {
        // SAFETY: NVTX passes on what the program gave it.
        let (text, mut known) = (unsafe { message.text() }.into_owned(), lock(&TEXTS));
        let handle = known.get(&text).copied().unwrap_or_else(|| Box::leak(text.into()));
        known.insert(handle);
        handle
    })
}

extern "C" fn mark<M: Message>(message: M) {
    mark_in(None, message);
}

extern "C" fn push<M: Message>(message: M) -> i32 {
    push_in(None, message)
}

extern "C" fn start<M: Message>(message: M) -> u64 {
    start_in(None, message)
}

extern "C" fn end(id: u64) {
    end_in(None, id);
}

extern "C" fn create_domain<M: Message>(name: M) -> Handle {
    register_in(None, name)
}

/// A thread can name only itself.
extern "C" fn name_thread<M: Message>(tid: u32, name: M) {
    // SAFETY: the first takes no arguments; and NVTX passes on what the program gave it.
    guarded(|| unsafe {
        (libc::gettid() as u32 == tid).then(|| rprof_marks::set_thread_name(name.text()))
    });
}

/// NVTX calls it at its first use in each module of the program.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(
    table_of: unsafe extern "C" fn(u32) -> *const CallbackTable,
) -> i32 {
    type Full = *const Attributes;
    type Narrow = *const c_char;
    type Wide = *const wchar_t;
    macro_rules! slots {
        ($($slot:literal => $function:expr),*) => { &[$(($slot, $function as *const c_void)),*][..] };
    }
    let core = slots![
        1 => mark::<Full>, 2 => mark::<Narrow>, 3 => mark::<Wide>,
        4 => start::<Full>, 5 => start::<Narrow>, 6 => start::<Wide>, 7 => end,
        8 => push::<Full>, 9 => push::<Narrow>, 10 => push::<Wide>, 11 => pop,
        14 => name_thread::<Narrow>, 15 => name_thread::<Wide>
    ];
    let domains = slots![
        1 => mark_in::<Full>, 2 => start_in::<Full>, 3 => end_in, 4 => push_in::<Full>, 5 => pop_in,
        10 => register_in::<Narrow>, 11 => register_in::<Wide>,
        12 => create_domain::<Narrow>, 13 => create_domain::<Wide>
    ];
    // SAFETY: NVTX gives a table of pointers to its slots, with the number of the last.
    unsafe {
        let Some(table) = table_of(CALLBACK_TABLE).as_ref() else { return 0 };
        for (module, functions) in [(CORE, core), (DOMAINS, domains)] {
            let (mut slots, mut last) = (std::ptr::null_mut(), 0);
            if (table.slots_of)(module, &mut slots, &mut last) != 0 {
                for &(slot, function) in functions.iter().filter(|(slot, _)| *slot <= last as usize)
                {
                    (*slots.add(slot)).as_mut().into_iter().for_each(|place| *place = function);
                }
            }
        }
    }
    1
}
