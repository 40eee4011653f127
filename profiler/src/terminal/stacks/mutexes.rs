//! Finds who holds the pthread mutex that a thread waits for, and the cycles among such threads.
//!
//! The kernel knows only the address that a thread sleeps on. glibc keeps the owner's id beside that
//! word, but so could anything keep a number there. So the call, the memory and the stack must all
//! say that it is a mutex, and the id must be that of a living thread of the same process.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use profiler_common::records::ThreadStatus;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Thread;
use crate::capture::snapshot;
use crate::model::{Frame, Pid, Profile, StackId};

/// The value of a plain mutex's word while threads wait for it.
const CONTENDED: u32 = 2;
/// The word of a robust or priority-inheriting mutex holds its owner in these bits.
const TID_BITS: u32 = libc::FUTEX_TID_MASK;
/// Bits of a mutex's kind.
const ROBUST: u32 = 16;
const PRIORITY_INHERITING: u32 = 32;

/// How glibc's `pthread_mutex_t` starts on 64-bit processors.
#[derive(zerocopy::FromBytes)]
#[repr(C)]
struct GlibcMutex {
    word: u32,
    _recursions: u32,
    /// As the owner's own pid namespace numbers it.
    owner: u32,
    _users: u32,
    kind: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MutexWait {
    pub address: u64,
    pub owner: Owner,
    /// The word that the thread sleeps on repeats the owner's id, which is proof enough.
    is_owner_in_word: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    Thread(Pid),
    /// The mutex names a thread that the process does not have: it ended, or was left in a fork.
    Gone,
    /// Other processes can hold it, and their ids may be of other pid namespaces.
    Unknown,
}

impl MutexWait {
    /// Whether the thread sleeps directly in `pthread_mutex_lock`, or in a helper of it.
    pub fn is_confirmed_by(&self, profile: &Profile, stack: Option<StackId>) -> bool {
        let frames = profile.stack_and_callers(stack).map(|id| profile.stacks[id].frame);
        let user = frames.filter(|&id| !matches!(profile.frames[id], Frame::Kernel { .. }));
        let mut names = user.take(2).flat_map(|id| profile.symbols(id)).map(|it| it.name);
        let is_locking = |name: &str| {
            let name = name.trim_start_matches("__GI_").trim_start_matches('_');
            ["pthread_mutex_lock", "pthread_mutex_cond_lock"].iter().any(|it| name.starts_with(it))
        };
        self.is_owner_in_word || names.any(|name| is_locking(&profile.strings[name]))
    }
}

#[derive(Default)]
pub struct Reader {
    ids: FxHashMap<Pid, Ids>,
}

/// Those of a process's threads.
struct Ids {
    threads: Vec<Pid>,
    /// By the id that the process itself has for each.
    by_own_id: OnceCell<FxHashMap<u32, Pid>>,
}

impl Reader {
    /// `None` unless the thread sleeps, with no time limit, on what looks like a held mutex.
    pub fn read(&mut self, pid: Pid, tid: Pid, status: &ThreadStatus) -> Option<MutexWait> {
        let [address, operation, expected, timeout] = status.arguments;
        if status.system_call != libc::SYS_futex || timeout != 0 {
            return None;
        }
        let mut bytes = [0; size_of::<GlibcMutex>()];
        File::open(format!("/proc/{tid}/mem")).ok()?.read_exact_at(&mut bytes, address).ok()?;
        let GlibcMutex { word, owner, kind, .. } = zerocopy::transmute!(bytes);
        let is_owner_in_word = word & TID_BITS == owner && word & libc::FUTEX_WAITERS != 0;
        let is_mutex = match operation as i32 & !libc::FUTEX_PRIVATE_FLAG {
            libc::FUTEX_LOCK_PI => kind & PRIORITY_INHERITING != 0 && is_owner_in_word,
            libc::FUTEX_WAIT if kind & ROBUST != 0 => is_owner_in_word,
            libc::FUTEX_WAIT => (word, expected as u32) == (CONTENDED, CONTENDED),
            _ => false,
        };
        if !is_mutex || owner == 0 {
            return None;
        }
        let is_private = operation as i32 & libc::FUTEX_PRIVATE_FLAG != 0;
        let owner = if is_private || is_in_private_mapping(tid, address) {
            self.thread_of(pid, owner).map_or(Owner::Gone, Owner::Thread)
        } else {
            Owner::Unknown
        };
        Some(MutexWait { address, owner, is_owner_in_word })
    }

    fn thread_of(&mut self, pid: Pid, own_id: u32) -> Option<Pid> {
        let Ids { threads, by_own_id } = self.ids.entry(pid).or_insert_with(|| Ids {
            threads: snapshot::live_threads(pid),
            by_own_id: OnceCell::new(),
        });
        let own_id_of = |tid| snapshot::innermost_number(tid).map(|it| it.0);
        // Outside a container the two are the same, which saves asking every thread.
        if threads.contains(&Pid(own_id)) && own_id_of(Pid(own_id)) == Some(own_id) {
            return Some(Pid(own_id));
        }
        let read = || threads.iter().filter_map(|&tid| Some((own_id_of(tid)?, tid))).collect();
        by_own_id.get_or_init(read).get(&own_id).copied()
    }
}

fn is_in_private_mapping(tid: Pid, address: u64) -> bool {
    let maps = fs::read(format!("/proc/{tid}/maps")).unwrap_or_default();
    maps.split(|&byte| byte == b'\n').any(|line| {
        let rights = line.split(|&byte| byte == b' ').nth(1).unwrap_or_default();
        rights.ends_with(b"p")
            && snapshot::any_mapping(line)
                .is_some_and(|(it, _)| (it.start..it.end).contains(&address))
    })
}

/// In each cycle, every thread waits for a mutex that the next one holds.
pub fn deadlocks(threads: &[Thread]) -> Vec<Vec<&Thread>> {
    let by_tid = BTreeMap::from_iter(threads.iter().map(|it| (it.tid, it)));
    let owner = |thread: &&Thread| match thread.mutex?.owner {
        Owner::Thread(tid) => by_tid.get(&tid).copied(),
        _ => None,
    };
    let (mut seen, mut cycles) = (FxHashSet::default(), Vec::new());
    for start in threads {
        let chain = std::iter::successors(Some(start), owner);
        let path = Vec::from_iter(chain.take_while(|it| seen.insert(it.tid)));
        let next = path.last().and_then(owner);
        if let Some(at) = next.and_then(|next| path.iter().position(|it| it.tid == next.tid)) {
            cycles.push(path[at..].to_vec());
        }
    }
    cycles
}
