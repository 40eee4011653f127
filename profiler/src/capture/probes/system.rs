//! The `bpf` commands that aya does not offer.

#![expect(unsafe_code, reason = "raw system calls")]

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use aya_obj::Function;
use aya_obj::generated::bpf_attach_type::{BPF_PERF_EVENT, BPF_TRACE_UPROBE_MULTI};
use aya_obj::generated::{BPF_F_SLEEPABLE, bpf_attr, bpf_cmd, bpf_prog_info, bpf_prog_type};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

const MULTI_RETURN: u32 = 1;

fn blank() -> bpf_attr {
    // SAFETY: it holds only integers.
    unsafe { std::mem::zeroed() }
}

/// Every address in `attributes` must be valid for what the command does with it.
unsafe fn bpf(command: bpf_cmd, attributes: &mut bpf_attr) -> io::Result<i32> {
    let (attributes, size) = (&raw mut *attributes, size_of::<bpf_attr>());
    // SAFETY: the caller's promise.
    match unsafe { libc::syscall(libc::SYS_bpf, command as i32, attributes, size) } {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result as i32),
    }
}

/// As [`bpf`], for a command that returns a descriptor.
unsafe fn create(command: bpf_cmd, attributes: &mut bpf_attr) -> io::Result<OwnedFd> {
    // SAFETY: the caller's promise; and nothing else owns a new descriptor.
    unsafe { bpf(command, attributes).map(|new| OwnedFd::from_raw_fd(new)) }
}

pub fn load_btf(bytes: &[u8]) -> io::Result<OwnedFd> {
    let mut attributes = blank();
    attributes.__bindgen_anon_7.btf = bytes.as_ptr() as u64;
    attributes.__bindgen_anon_7.btf_size = bytes.len() as u32;
    // SAFETY: the kernel reads that many bytes.
    unsafe { create(bpf_cmd::BPF_BTF_LOAD, &mut attributes) }
}

/// Loads a uprobe program that may sleep. The verifier writes to `log` unless that is empty.
pub fn load_program(
    function: &Function,
    license: &CStr,
    btf: BorrowedFd,
    is_multi: bool,
    log: &mut [u8],
) -> io::Result<OwnedFd> {
    let (mut attributes, functions) = (blank(), function.func_info.func_info_bytes());
    // SAFETY: every member of the union is zeros.
    let load = unsafe { &mut attributes.__bindgen_anon_3 };
    load.prog_type = bpf_prog_type::BPF_PROG_TYPE_KPROBE as u32;
    load.prog_flags = BPF_F_SLEEPABLE;
    load.expected_attach_type = if is_multi { BPF_TRACE_UPROBE_MULTI as u32 } else { 0 };
    load.prog_name[..15].iter_mut().zip(function.name.bytes()).for_each(|(to, it)| *to = it as _);
    load.insns = function.instructions.as_ptr() as u64;
    load.insn_cnt = function.instructions.len() as u32;
    load.license = license.as_ptr() as u64;
    load.prog_btf_fd = btf.as_raw_fd() as u32;
    load.func_info = functions.as_ptr() as u64;
    load.func_info_cnt = function.func_info.len() as u32;
    load.func_info_rec_size = function.func_info_rec_size as u32;
    if !log.is_empty() {
        (load.log_level, load.log_buf, load.log_size) = (1, log.as_mut_ptr() as _, log.len() as _);
    }
    // SAFETY: each address is of a live buffer, and comes with its length.
    unsafe { create(bpf_cmd::BPF_PROG_LOAD, &mut attributes) }
}

pub fn verified_instructions(program: BorrowedFd) -> io::Result<u32> {
    // SAFETY: it holds only integers.
    let (mut attributes, mut info) = (blank(), unsafe { std::mem::zeroed::<bpf_prog_info>() });
    attributes.info.bpf_fd = program.as_raw_fd() as u32;
    attributes.info.info = &raw mut info as u64;
    attributes.info.info_len = size_of::<bpf_prog_info>() as u32;
    // SAFETY: the kernel writes at most that many bytes, and the addresses in them are null.
    unsafe { bpf(bpf_cmd::BPF_OBJ_GET_INFO_BY_FD, &mut attributes) }.map(|_| info.verified_insns)
}

/// Attaches many uprobes through one link. Each row is an offset, that of a semaphore or 0, and a
/// cookie. Pid 0 is every process.
pub fn link_uprobes(
    program: BorrowedFd,
    path: &CStr,
    rows: &[[u64; 3]],
    pid: u32,
    are_returns: bool,
) -> io::Result<OwnedFd> {
    let columns = [0, 1, 2].map(|at| Vec::from_iter(rows.iter().map(|row| row[at])));
    let mut attributes = blank();
    attributes.link_create.__bindgen_anon_1.prog_fd = program.as_raw_fd() as u32;
    attributes.link_create.attach_type = BPF_TRACE_UPROBE_MULTI as u32;
    // SAFETY: every member of the union is zeros.
    let multi = unsafe { &mut attributes.link_create.__bindgen_anon_3.uprobe_multi };
    [multi.offsets, multi.ref_ctr_offsets, multi.cookies] =
        columns.each_ref().map(|column| column.as_ptr() as u64);
    (multi.path, multi.cnt, multi.pid) = (path.as_ptr() as u64, rows.len() as u32, pid);
    multi.flags = if are_returns { MULTI_RETURN } else { 0 };
    // SAFETY: the kernel reads the string, and that many words of each column.
    unsafe { create(bpf_cmd::BPF_LINK_CREATE, &mut attributes) }
}

/// Attaches `program` to a perf event. The link keeps the event open.
pub fn link_event(program: BorrowedFd, event: &impl AsRawFd, cookie: u64) -> io::Result<OwnedFd> {
    let mut attributes = blank();
    attributes.link_create.__bindgen_anon_1.prog_fd = program.as_raw_fd() as u32;
    attributes.link_create.__bindgen_anon_2.target_fd = event.as_raw_fd() as u32;
    attributes.link_create.attach_type = BPF_PERF_EVENT as u32;
    attributes.link_create.__bindgen_anon_3.perf_event.bpf_cookie = cookie;
    // SAFETY: it holds no address.
    unsafe { create(bpf_cmd::BPF_LINK_CREATE, &mut attributes) }
}

/// Every entry of a hash map.
///
/// # Safety
///
/// `K` and `V` must have the sizes of the map's keys and values.
pub unsafe fn entries<K, V>(map: BorrowedFd) -> io::Result<Vec<(K, V)>>
where
    K: FromBytes + IntoBytes + Copy,
    V: FromBytes + IntoBytes + Copy,
{
    const BATCH: usize = 1024;
    let (mut keys, mut values) = (vec![K::new_zeroed(); BATCH], vec![V::new_zeroed(); BATCH]);
    let (mut entries, mut position) = (Vec::new(), u64::new_zeroed());
    loop {
        let mut attributes = blank();
        // SAFETY: every member of the union is zeros.
        let batch = unsafe { &mut attributes.batch };
        (batch.map_fd, batch.count) = (map.as_raw_fd() as u32, BATCH as u32);
        (batch.keys, batch.values) = (keys.as_mut_ptr() as u64, values.as_mut_ptr() as u64);
        (batch.in_batch, batch.out_batch) = (&raw mut position as u64, &raw mut position as u64);
        // SAFETY: both buffers have room for the count, by the caller's promise.
        let (result, count) = unsafe {
            (bpf(bpf_cmd::BPF_MAP_LOOKUP_BATCH, &mut attributes), attributes.batch.count)
        };
        let read = keys.iter().copied().zip(values.iter().copied()).take(count as usize);
        match result {
            Ok(_) => entries.extend(read),
            Err(end) if end.kind() == io::ErrorKind::NotFound => {
                entries.extend(read);
                return Ok(entries);
            }
            Err(error) => return Err(error),
        }
    }
}
