//! Reads from `/proc` what happened before the recording began.
//!
//! Names and paths there are bytes, which the `procfs` crate refuses unless they are UTF-8.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;
use std::{fs, io};

use rustc_hash::FxHashSet;

use super::CodeMapping;
use crate::model::{FileOffset, Pid};
use crate::system::status::Status;
use crate::text;

#[derive(Debug)]
pub struct ProcessSnapshot {
    pub pid: Pid,
    pub name: String,
    /// The live threads, of which there is always at least one.
    pub threads: Vec<Pid>,
    pub mappings: Vec<CodeMapping>,
}

pub fn all_pids() -> Vec<Pid> {
    numbered_entries("/proc")
}

/// Lists a process's threads, leaving out a main thread that has exited before the others.
pub fn live_threads(pid: Pid) -> Vec<Pid> {
    let mut threads = numbered_entries(&format!("/proc/{pid}/task"));
    threads.retain(|&tid| tid != pid || stat(pid).is_some_and(|stat| !stat.exited));
    threads
}

/// `roots` and their descendants. `found` is called for each before its children are looked for,
/// so that a fork hook can take over from there.
pub fn with_descendants(roots: &[Pid], mut found: impl FnMut(Pid)) -> Vec<Pid> {
    let own = Pid(std::process::id());
    let mut family = FxHashSet::default();
    let mut newest = roots.to_vec();
    while !newest.is_empty() {
        newest.iter().copied().for_each(&mut found);
        family.extend(newest);
        newest = all_pids();
        newest.retain(|&pid| {
            pid != own
                && !family.contains(&pid)
                && stat(pid).is_some_and(|stat| family.contains(&stat.parent))
        });
    }
    family.into_iter().collect()
}

/// Returns the pid of the process that a thread belongs to.
pub fn process_of_thread(tid: Pid) -> Option<Pid> {
    Status::of(tid)?.field("Tgid")?.parse().ok().map(Pid)
}

/// Returns a thread's id in its own pid namespace, and how many namespaces number it, from rprof's
/// down. That count is 1 for a thread in rprof's own.
pub fn innermost_number(tid: Pid) -> Option<(u32, usize)> {
    let status = Status::of(tid)?;
    let numbers = status.field("NSpid")?.split_whitespace();
    Some((numbers.clone().next_back()?.parse().ok()?, numbers.count()))
}

/// The nanoseconds by which a time namespace puts `CLOCK_MONOTONIC` ahead for a process.
pub fn clock_shift(process: &str) -> i64 {
    let offsets = fs::read_to_string(format!("/proc/{process}/timens_offsets")).unwrap_or_default();
    let numbers = offsets.split_whitespace().skip(1).map(|word| word.parse().unwrap_or(0));
    let parts =
        numbers.zip([1_000_000_000, 1]).map(|(number, unit)| i64::wrapping_mul(number, unit));
    parts.fold(0, i64::wrapping_add)
}

pub fn name(pid: Pid) -> Option<String> {
    stat(pid).map(|stat| stat.name)
}

/// Returns a thread's name, and whether it is a kernel thread.
pub fn thread_name(tid: Pid) -> Option<(String, bool)> {
    const PF_KTHREAD: u64 = 0x0020_0000;
    stat(tid).map(|stat| (stat.name, stat.flags & PF_KTHREAD != 0))
}

/// Whether the process still runs the program that it was forked from.
pub fn has_not_executed(pid: Pid) -> bool {
    const PF_FORKNOEXEC: u64 = 0x40;
    stat(pid).is_some_and(|stat| stat.flags & PF_FORKNOEXEC != 0)
}

/// How long ago the process started.
pub fn age(pid: Pid) -> Option<Duration> {
    let started = stat(pid)?.start_ticks as f64 / rustix::param::clock_ticks_per_second() as f64;
    let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    Some(Duration::try_from(uptime).ok()?.saturating_sub(Duration::from_secs_f64(started)))
}

pub fn process(pid: Pid) -> io::Result<ProcessSnapshot> {
    let threads = live_threads(pid);
    // The process's own `maps` is empty once its main thread has exited.
    let maps = threads
        .iter()
        .map(|tid| fs::read(format!("/proc/{tid}/maps")))
        .find(|read| !read.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound))
        .ok_or(io::ErrorKind::NotFound)??;
    let mappings = maps.split(|&byte| byte == b'\n').filter_map(code_mapping).collect();
    Ok(ProcessSnapshot { pid, name: name(pid).unwrap_or_default(), threads, mappings })
}

fn numbered_entries(directory: &str) -> Vec<Pid> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid)).collect()
}

struct Stat {
    name: String,
    exited: bool,
    parent: Pid,
    flags: u64,
    start_ticks: u64,
}

fn stat(pid: Pid) -> Option<Stat> {
    let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let open = line.iter().position(|&byte| byte == b'(')?;
    let close = line.iter().rposition(|&byte| byte == b')')?;
    let mut fields = str::from_utf8(&line[close + 1..]).ok()?.split_whitespace();
    Some(Stat {
        name: text::from_bytes(line.get(open + 1..close)?),
        exited: matches!(fields.next()?, "Z" | "X"),
        parent: Pid(fields.next()?.parse().ok()?),
        flags: fields.nth(4)?.parse().ok()?,
        start_ticks: fields.nth(12)?.parse().ok()?,
    })
}

fn code_mapping(line: &[u8]) -> Option<CodeMapping> {
    any_mapping(line).and_then(|(mapping, is_code)| is_code.then_some(mapping))
}

/// Where in which file `address` is, by the text of a process's `maps`.
pub fn locate(maps: &[u8], address: u64) -> Option<(FileOffset, CodeMapping)> {
    let mut mappings = maps.split(|&byte| byte == b'\n').filter_map(any_mapping);
    let (mapping, _) = mappings.find(|(it, _)| (it.start..it.end).contains(&address))?;
    Some((FileOffset(address - mapping.start + mapping.file_offset), mapping))
}

/// Parses a line of `maps`, and says whether the mapping is executable.
pub fn any_mapping(line: &[u8]) -> Option<(CodeMapping, bool)> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut field = || str::from_utf8(fields.next()?).ok();
    let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
    let (start, end) = field()?.split_once('-')?;
    let is_code = field()?.contains('x');
    let file_offset = hex(field()?)?;
    let (major, minor) = field()?.split_once(':')?;
    let inode = field()?.parse().ok()?;
    let mapping = CodeMapping {
        start: hex(start)?,
        end: hex(end)?,
        file_offset,
        device: rustix::fs::makedev(hex(major)? as u32, hex(minor)? as u32),
        inode,
        path: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
    };
    Some((mapping, is_code))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_may_hold_spaces_and_any_bytes() {
        let line = b"7f00-7f80 r-xp 00002000 fe:01 42      /opt/my \xff lib.so (deleted)";
        let mapping = code_mapping(line).unwrap();
        assert_eq!((mapping.start, mapping.end, mapping.file_offset), (0x7f00, 0x7f80, 0x2000));
        assert_eq!(mapping.path.as_os_str().as_bytes(), b"/opt/my \xff lib.so (deleted)");
        assert!(code_mapping(b"7f00-7f80 rw-p 00000000 00:00 0 ").is_none());
    }
}
