//! Tells what kind of thing a blocked thread waits for, from the names of its frames alone.
//!
//! The kernel's frames say which subsystem put it to sleep. All of user space's locks and queues
//! end in the same futex, so for those the program's frames decide.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use crate::model::WaitKind::{self, *};
use crate::model::{CodeKind, Frame, FrameId, Profile, StackId, WAITING_FOR_GVL};

/// Each kind with the patterns of its functions' names. A `*` at either end stands for any text.
type Signs = &'static [(WaitKind, &'static str)];

/// These decide wherever they are in the stack: a fault may wait for a disk, and a file system for
/// a lock while it syncs.
const KERNEL_CAUSES: Signs = &[
    (PageFault, "handle_mm_fault do_user_addr_fault *exc_page_fault do_page_fault do_mem_abort"),
    (
        Disk,
        "io_schedule* folio_wait_* wait_on_page_* __folio_lock* __lock_page* __wait_on_buffer \
         submit_bio* blk_io_schedule blk_mq_* rq_qos_wait jbd2_* *_sys_fsync *_sys_fdatasync \
         vfs_fsync* ksys_sync sync_filesystem balance_dirty_pages* wb_wait_for_completion \
         *iomap_dio_rw xlog_wait* xfs_log_force* filemap_read do_io_getevents",
    ),
];

/// The innermost frame that is one of these decides. The stack of a thread that is already asleep
/// lacks the scheduler's own functions, such as `do_nanosleep`, so their callers are here too.
const KERNEL_WAITS: Signs = &[
    (
        Lock,
        "*mutex_lock* rwsem_down_* down_read* down_write* percpu_rwsem_wait futex_lock_pi \
         locks_lock_* *_sys_flock fcntl_setlk",
    ),
    (Futex, "futex_wait* __futex_wait do_futex *_sys_futex"),
    (Pipe, "pipe_read pipe_write anon_pipe_* fifo_pipe_* pipe_wait* fifo_open"),
    (
        Network,
        "sk_wait_data sk_stream_wait_* __skb_wait_for_more_packets sock_* inet_* __inet_* tcp_* \
         udp_* unix_* netlink_*",
    ),
    (Poll, "ep_poll do_epoll_* do_sys_poll do_poll do_select core_sys_select io_cqring_wait"),
    (Child, "do_wait kernel_wait4 kernel_waitid wait_for_vfork_done *_sys_vfork"),
    (Timer, "do_nanosleep hrtimer_nanosleep* *_sys_clock_nanosleep timerfd_read* msleep*"),
    (Terminal, "n_tty_* tty_read"),
    (Signal, "*sigsuspend do_sigtimedwait *_sys_pause signalfd_* do_signal_stop ptrace_stop"),
    (Condition, "eventfd_read do_semtimedop __do_semtimedop do_msgrcv do_mq_timedreceive"),
];

/// What runtimes build out of [`PRIMITIVES`]. Python's `Condition.wait` sleeps on a lock, and the
/// JVM's monitors on a condition variable, so these are asked first.
const BUILT_ON_PRIMITIVES: Signs = &[
    (Child, "*_wait_for_tstate_lock Thread.join ThreadHandle_join"),
    (Condition, "Condition.wait _queue_SimpleQueue_get* [_queue.*"),
    (Lock, "ObjectMonitor::enter* ObjectMonitor::EnterI* *ReentrantLock.lock* *Mutex::LockSlow*"),
    (Lock, "PyThread_acquire_lock* *PyMutex_Lock*"),
];

/// Ruby's methods all sleep on a condition variable, or on its main thread in `ppoll`.
const RUBY_METHODS: Signs = &[
    (Timer, "Kernel#sleep Kernel.sleep"),
    (Child, "Thread#join Thread#value"),
    (
        Condition,
        "Thread::Queue#* Thread::SizedQueue#* Thread::ConditionVariable#wait Thread::Mutex#sleep",
    ),
    (Lock, "Thread::Mutex#* Monitor#*"),
];

const PRIMITIVES: Signs = &[
    (
        Lock,
        "*pthread_mutex_lock* *pthread_mutex_timedlock* *pthread_mutex_clocklock* \
         *pthread_rwlock_* __lll_lock_wait* *::lock_contended *::read_contended *::write_contended \
         *::lock_slow *::lock_exclusive_slow *::lock_shared_slow runtime.lock2",
    ),
    (Child, "*pthread_join* *pthread_clockjoin* *pthread_timedjoin*"),
    (
        Condition,
        "*pthread_cond_* *pthread_barrier_wait* sem_wait* sem_timedwait* sem_clockwait* \
         __new_sem_wait* *Condvar::wait* *Condvar>::wait* *::park *::park_timeout \
         *_M_futex_wait_until* gomp_*barrier_wait* runtime.notesleep runtime.notetsleep*",
    ),
];

/// These poll one socket, to give a read or a write a timeout.
const SOCKET_CALLS: Signs = &[(
    Network,
    "sock_call* SocketIO.readinto SSLSocket.* socket.accept create_connection pqSocketCheck \
     PQgetResult *NioSocketImpl.*",
)];

/// For a stack whose kernel frames are missing or have no names.
const SYSTEM_CALLS: Signs = &[
    (Disk, "fsync fdatasync sync syncfs msync"),
    (Network, "accept accept4 connect recv recvfrom recvmsg send sendto sendmsg"),
    (Poll, "poll ppoll select pselect epoll_wait epoll_pwait*"),
    (Child, "wait4 waitpid waitid"),
    (Timer, "nanosleep clock_nanosleep"),
    (Lock, "flock"),
];

/// Python's functions that take or give up the GIL, and are exported even if it is stripped.
const GIL_CALLERS: &str = "PyEval_RestoreThread PyEval_SaveThread PyEval_AcquireThread \
                           PyEval_ReleaseThread PyGILState_Ensure PyGILState_Release";

/// Frames farther from the kernel than this are not part of the wait.
const USER_DEPTH: usize = 16;

fn is_any(patterns: &str, name: &str) -> bool {
    patterns.split_ascii_whitespace().any(|pattern| {
        let text = pattern.trim_matches('*');
        match (pattern.starts_with('*'), pattern.ends_with('*')) {
            (true, true) => name.contains(text),
            (true, false) => name.ends_with(text),
            (false, true) => name.starts_with(text),
            (false, false) => name == text,
        }
    })
}

/// The first kind that any frame shows.
fn anywhere(signs: Signs, names: &[&str]) -> Option<WaitKind> {
    let is_shown = |patterns| names.iter().any(|name| is_any(patterns, name));
    signs.iter().find(|(_, patterns)| is_shown(patterns)).map(|&(kind, _)| kind)
}

fn innermost(signs: Signs, names: &[&str]) -> Option<WaitKind> {
    names.iter().find_map(|name| anywhere(signs, &[name]))
}

/// On Linux, CPython uses a condition variable for the GIL and for nothing else: its other locks
/// are semaphores. So the interpreter's own call of one is the GIL, even from a nameless function.
fn is_gil(user: &[&str]) -> bool {
    if user.contains(&WAITING_FOR_GVL) {
        return true;
    }
    let is_pthread = |name: &&str| is_any("*pthread_cond_* *pthread_mutex_*", name);
    let Some(call) = user.iter().rposition(is_pthread) else { return false };
    match user[call + 1..] {
        [caller, ..] if is_any("[python* [libpython*", caller) || is_any(GIL_CALLERS, caller) => {
            true
        }
        [caller, outer, ..] if caller.starts_with('[') && is_any(GIL_CALLERS, outer) => true,
        ref callers => callers.iter().take(3).any(|name| is_any("take_gil* drop_gil*", name)),
    }
}

fn of_kernel(names: &[&str]) -> Option<WaitKind> {
    // The compiler's copies of a function end in `.isra.0` and the like.
    let names = Vec::from_iter(names.iter().filter_map(|name| name.split('.').next()));
    anywhere(KERNEL_CAUSES, &names).or_else(|| innermost(KERNEL_WAITS, &names))
}

/// Both lists of function names are innermost first. Code without a symbol goes by
/// [`crate::model::Module::name_for_offset`].
pub fn wait_kind(kernel: &[&str], user: &[&str]) -> WaitKind {
    let user = &user[..user.len().min(USER_DEPTH)];
    // Only the innermost method counts, since `synchronize` is in the stack for all of its block.
    let method = user.iter().find(|it| it.contains('#') || it.starts_with("Kernel."));
    let of_ruby = || anywhere(RUBY_METHODS, &[method?]);
    let of_futex = || {
        let gil = is_gil(user).then_some(Gil).or_else(of_ruby);
        gil.or_else(|| anywhere(BUILT_ON_PRIMITIVES, user)).or_else(|| innermost(PRIMITIVES, user))
    };
    match of_kernel(kernel) {
        Some(Futex) => of_futex().unwrap_or(Futex),
        Some(Poll) => anywhere(SOCKET_CALLS, user).or_else(of_ruby).unwrap_or(Poll),
        Some(kind) => kind,
        None if kernel.iter().any(|name| !name.starts_with('[')) => Other,
        None => {
            innermost(SYSTEM_CALLS, &user[..user.len().min(3)]).or_else(of_futex).unwrap_or(Other)
        }
    }
}

/// The names of a stack's kernel frames, and of its first user frames.
fn names_of(profile: &Profile, stack: Option<StackId>) -> (Vec<&str>, Vec<Cow<'_, str>>) {
    let (mut kernel, mut user) = (Vec::new(), Vec::<Cow<str>>::new());
    for frame in profile.stack_and_callers(stack).map(|id| profile.stacks[id].frame) {
        let names = profile.symbols(frame).iter().rev().map(|it| &*profile.strings[it.name]);
        match profile.frames[frame] {
            _ if user.len() >= USER_DEPTH => break,
            Frame::Kernel { .. } => kernel.extend(names),
            Frame::Named { symbol, kind: CodeKind::Kernel, .. } => {
                kernel.push(&profile.strings[symbol.name]);
            }
            Frame::Named { symbol, .. } => {
                // Before 3.11, Python's names lack their classes.
                let name = &*profile.strings[symbol.name];
                let is_threading = |file| profile.strings[file].ends_with("/threading.py");
                let is_condition = name == "wait" && symbol.file.is_some_and(is_threading);
                user.push(Cow::from(if is_condition { "Condition.wait" } else { name }));
            }
            Frame::Native { module, offset } if names.len() == 0 => {
                user.push(profile.modules[module].name_for_offset(offset).into());
            }
            Frame::Native { .. } | Frame::Generated { .. } => user.extend(names.map(Cow::from)),
            Frame::Truncated(_) => {}
        }
    }
    (kernel, user)
}

/// As [`wait_kind`], for a stack of a profile.
pub fn wait_kind_of_stack(profile: &Profile, stack: Option<StackId>) -> WaitKind {
    let (kernel, user) = names_of(profile, stack);
    wait_kind(&kernel, &Vec::from_iter(user.iter().map(|name| &**name)))
}

/// Whether a thread that waits for the GIL here had it just before, and was made to give it up.
pub fn has_yielded_gil(profile: &Profile, stack: Option<StackId>) -> bool {
    const RETURNING: &str = "PyEval_RestoreThread PyEval_AcquireThread PyGILState_Ensure";
    !names_of(profile, stack).1.iter().any(|name| is_any(RETURNING, name))
}

/// Remembers the kinds of a profile's stacks, which share a few paths through the kernel.
pub struct WaitKinds<'a> {
    profile: &'a Profile,
    by_stack: FxHashMap<Option<StackId>, WaitKind>,
    by_kernel_frames: FxHashMap<Vec<FrameId>, Option<WaitKind>>,
}

impl<'a> WaitKinds<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self { profile, by_stack: FxHashMap::default(), by_kernel_frames: FxHashMap::default() }
    }

    pub fn of(&mut self, stack: Option<StackId>) -> WaitKind {
        let profile = self.profile;
        *self.by_stack.entry(stack).or_insert_with(|| {
            let frames = profile.stack_and_callers(stack).map(|id| profile.stacks[id].frame);
            let kernel = frames.take_while(|&it| {
                matches!(
                    profile.frames[it],
                    Frame::Kernel { .. } | Frame::Named { kind: CodeKind::Kernel, .. }
                )
            });
            let known = self.by_kernel_frames.entry(kernel.collect());
            let known = *known.or_insert_with(|| of_kernel(&names_of(profile, stack).0));
            let is_settled = |it: &WaitKind| !matches!(it, Futex | Poll);
            known.filter(is_settled).unwrap_or_else(|| wait_kind_of_stack(profile, stack))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FUTEX: &str = "__schedule schedule futex_wait_queue futex_wait do_futex";

    fn kind(kernel: &str, user: &str) -> WaitKind {
        let [kernel, user] = [kernel, user].map(|it| Vec::from_iter(it.split_whitespace()));
        wait_kind(&kernel, &user)
    }

    #[test]
    fn a_fault_that_reads_a_disk_is_a_fault_and_a_sync_that_takes_a_lock_is_the_disk() {
        assert_eq!(kind("io_schedule filemap_fault handle_mm_fault", "main"), PageFault);
        assert_eq!(kind("schedule __mutex_lock.constprop.0 __x64_sys_fsync", "fsync"), Disk);
        assert_eq!(kind("schedule __mutex_lock.constprop.0 pipe_read", "read"), Lock);
    }

    #[test]
    fn a_programs_function_is_not_taken_for_the_kernels() {
        assert_eq!(kind("schedule vhost_task_fn", "ioctl pipe_read do_wait connect"), Other);
        assert_eq!(kind("", "fsync save main"), Disk);
    }

    #[test]
    fn a_poll_for_a_sockets_timeout_is_the_network() {
        assert_eq!(kind("schedule do_sys_poll", "poll [python3+0x1] SocketIO.readinto"), Network);
        assert_eq!(kind("schedule ep_poll", "epoll_wait [python3+0x1] EpollSelector.select"), Poll);
    }

    #[test]
    fn the_programs_frames_say_what_a_futex_is() {
        for (user, expected) in [
            ("[libc.so.6+0x85f16] pthread_mutex_lock main", Lock),
            ("[libc.so.6+0x85f16] pthread_cond_wait main", Condition),
            ("syscall std::sys::sync::mutex::futex::Mutex::lock_contended main", Lock),
            ("syscall std::thread::park main", Condition),
            ("pthread_cond_wait PlatformEvent::park ObjectMonitor::enter", Lock),
            ("sem_wait PyThread_acquire_lock_timed [python3+0x1] Condition.wait", Condition),
            ("sem_wait PyThread_acquire_lock_timed [_queue.cpython-311.so+0x1] _worker", Condition),
            ("syscall main", Futex),
        ] {
            assert_eq!(kind(FUTEX, user), expected, "{user}");
        }
    }

    #[test]
    fn only_the_interpreters_own_condition_variable_is_the_gil() {
        for (user, expected) in [
            ("pthread_cond_timedwait PyCOND_TIMEDWAIT take_gil f", Gil),
            ("pthread_cond_timedwait [python3.11+0xf92c0] f", Gil),
            ("pthread_cond_timedwait [uwsgi+0xf92c0] PyEval_RestoreThread f", Gil),
            ("pthread_cond_wait [libtorch.so+0x10] [python3.11+0x10] f", Condition),
            ("sem_wait PyThread_acquire_lock_timed [python3.11+0x10] f", Lock),
        ] {
            assert_eq!(kind(FUTEX, user), expected, "{user}");
        }
    }
}
