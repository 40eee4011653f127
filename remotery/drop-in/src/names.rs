//! The text behind each hash. It outlasts an instance, because call sites keep their hashes.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, CString, c_int};
use std::sync::Mutex;

use rprof_remotery::name_hash;

use crate::{Text, lock};

const LONGEST: usize = 256;
/// A program that makes up more than this many gets one name for the rest.
const MAX_NAMES: usize = 1 << 18;

static ALL: Mutex<BTreeMap<u32, &'static CStr>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// Spares a thread the lock for the names that it has met.
    static MET: RefCell<HashMap<u32, &'static CStr>> = RefCell::default();
}

pub fn register(name: &[u8]) -> u32 {
    // The empty name hashes to 0, which is reserved.
    let name = if name.is_empty() { b"(unnamed)" } else { &name[..name.len().min(LONGEST)] };
    let hash = name_hash(name);
    if text_of(hash).is_some() {
        return hash;
    }
    let mut all = lock(&ALL);
    let name = if all.len() < MAX_NAMES { name } else { b"(too many names)" };
    let keep = || &*Box::leak(CString::new(name).unwrap_or_default().into_boxed_c_str());
    all.entry(name_hash(name)).or_insert_with(keep);
    name_hash(name)
}

pub fn text_of(hash: u32) -> Option<&'static CStr> {
    MET.try_with(|met| met.borrow().get(&hash).copied()).ok().flatten().or_else(|| {
        let text = *lock(&ALL).get(&hash)?;
        let _ = MET.try_with(|met| met.borrow_mut().insert(hash, text));
        Some(text)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _rmt_HashString32(text: Text, length: c_int, seed: u32) -> u32 {
    let mut bytes: &[u8] = match usize::try_from(length) {
        // SAFETY: the caller gives the length of its text.
        Ok(length) if !text.as_ptr().is_null() => unsafe {
            std::slice::from_raw_parts(text.as_ptr().cast(), length)
        },
        _ => &[],
    };
    murmur3::murmur3_32(&mut bytes, seed).unwrap_or_default()
}
