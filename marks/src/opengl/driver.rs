//! The few functions of OpenGL that timestamps need.
//!
//! No call here can raise an error, because the error flag is the program's: nothing is asked of a
//! context until its version or its extensions say that it knows the question.

use std::ffi::c_char;
use std::str::from_utf8;

use super::handle::Handle;
use crate::interop::bytes;

const VERSION: u32 = 0x1F02;
const EXTENSIONS: u32 = 0x1F03;
const NUM_EXTENSIONS: u32 = 0x821D;
const TIMESTAMP: u32 = 0x8E28;
const QUERY_COUNTER_BITS: u32 = 0x8864;
const QUERY_RESULT: u32 = 0x8866;
const QUERY_RESULT_AVAILABLE: u32 = 0x8867;
const QUERY_BUFFER: u32 = 0x9192;
const QUERY_BUFFER_BINDING: u32 = 0x9193;
const QUERY_RESULT_NO_WAIT: u32 = 0x9194;

/// Its context must be current when any method is called.
pub struct Driver {
    /// How many bits of a timestamp count.
    pub bits: u32,
    generate: unsafe extern "C" fn(i32, *mut u32),
    delete: unsafe extern "C" fn(i32, *const u32),
    is_query: extern "C" fn(u32) -> u8,
    query_counter: extern "C" fn(u32, u32),
    get_result: extern "C" fn(u32, u32, &mut u64),
    get_integer: extern "C" fn(u32, &mut i32),
    get_integer64: extern "C" fn(u32, &mut u64),
    finish: extern "C" fn(),
    /// Only where results can go to a buffer, which is also where they can be read without waiting.
    bind_buffer: Option<extern "C" fn(u32, u32)>,
}

/// Whether it is OpenGL ES, and its major and minor numbers.
fn parse_version(text: &str) -> Option<(bool, [u32; 2])> {
    let mut numbers = text.split(|it: char| !it.is_ascii_digit()).filter_map(|it| it.parse().ok());
    Some((text.starts_with("OpenGL ES"), [numbers.next()?, numbers.next()?]))
}

impl Driver {
    pub fn of(handle: &Handle) -> Result<Self, &'static str> {
        const NO_TIMER: &str = "the context has no timestamp queries";
        // SAFETY: the types are those of `glcorearb.h`, and the driver's strings are static.
        unsafe {
            let get_text: extern "C" fn(u32) -> *const c_char = handle.function("glGetString")?;
            let get_integer: extern "C" fn(u32, &mut i32) = handle.function("glGetIntegerv")?;
            let version = from_utf8(bytes(get_text(VERSION))).ok().and_then(parse_version);
            let (is_es, version) = version.ok_or(NO_TIMER)?;
            let extensions = if version < [3, 0] {
                Vec::from_iter(bytes(get_text(EXTENSIONS)).split(|&it| it == b' '))
            } else {
                let get: extern "C" fn(u32, i32) -> *const c_char =
                    handle.function("glGetStringi")?;
                let mut count = 0;
                get_integer(NUM_EXTENSIONS, &mut count);
                Vec::from_iter((0..count).map(|at| bytes(get(EXTENSIONS, at))))
            };
            let has = |since, name: &[u8]| !is_es && version >= since || extensions.contains(&name);
            let suffix = match is_es {
                true if extensions.contains(&&b"GL_EXT_disjoint_timer_query"[..]) => "EXT",
                false if has([3, 3], b"GL_ARB_timer_query") => "",
                _ => return Err(NO_TIMER),
            };
            let name = |name| format!("{name}{suffix}");
            let get_query: extern "C" fn(u32, u32, &mut u32) =
                handle.function(&name("glGetQueryiv"))?;
            let mut bits = 0;
            get_query(TIMESTAMP, QUERY_COUNTER_BITS, &mut bits);
            let has_buffers = has([4, 4], b"GL_ARB_query_buffer_object");
            let get_integer64 =
                if version < [3, 0] { name("glGetInteger64v") } else { "glGetInteger64v".into() };
            Ok(Self {
                bits: Some(bits).filter(|&it| it > 0).ok_or(NO_TIMER)?,
                generate: handle.function(&name("glGenQueries"))?,
                delete: handle.function(&name("glDeleteQueries"))?,
                is_query: handle.function(&name("glIsQuery"))?,
                query_counter: handle.function(&name("glQueryCounter"))?,
                get_result: handle.function(&name("glGetQueryObjectui64v"))?,
                get_integer,
                get_integer64: handle.function(&get_integer64)?,
                finish: handle.function("glFinish")?,
                bind_buffer: has_buffers.then(|| handle.function("glBindBuffer")).transpose()?,
            })
        }
    }

    pub fn generate<const N: usize>(&self) -> [u32; N] {
        let mut names = [0; N];
        // SAFETY: there is room for that many.
        unsafe { (self.generate)(N as i32, names.as_mut_ptr()) };
        names
    }

    pub fn delete(&self, names: &[u32]) {
        // SAFETY: there are that many.
        unsafe { (self.delete)(names.len() as i32, names.as_ptr()) };
    }

    pub fn is_query(&self, name: u32) -> bool {
        (self.is_query)(name) != 0
    }

    pub fn write_timestamp(&self, name: u32) {
        (self.query_counter)(name, TIMESTAMP);
    }

    /// The GPU's clock. It does not wait for earlier commands to run.
    pub fn time(&self) -> u64 {
        let mut time = 0;
        (self.get_integer64)(TIMESTAMP, &mut time);
        time
    }

    pub fn finish(&self) {
        (self.finish)();
    }

    /// Calls of [`Self::result`] belong in here, or they would write into the program's query buffer.
    pub fn reading(&self, read: impl FnOnce()) {
        let mut own = 0;
        self.bind_buffer.inspect(|_| (self.get_integer)(QUERY_BUFFER_BINDING, &mut own));
        let bind = self.bind_buffer.filter(|_| own != 0);
        bind.inspect(|bind| bind(QUERY_BUFFER, 0));
        read();
        bind.inspect(|bind| bind(QUERY_BUFFER, own.cast_unsigned()));
    }

    /// `None` while the GPU has not got there.
    pub fn result(&self, name: u32) -> Option<u64> {
        const UNTOUCHED: u64 = u64::MAX;
        let get = |what| {
            let mut value = UNTOUCHED;
            (self.get_result)(name, what, &mut value);
            Some(value).filter(|&it| it != UNTOUCHED)
        };
        match self.bind_buffer {
            Some(_) => get(QUERY_RESULT_NO_WAIT),
            None => {
                get(QUERY_RESULT_AVAILABLE).filter(|&it| it != 0).and_then(|_| get(QUERY_RESULT))
            }
        }
    }
}
