//! Lets the threads that keep up with the kernel run ahead of a busy machine. The sooner a missing
//! rule is installed, the fewer stacks the kernel has to copy, so this costs the target less.

#![expect(unsafe_code, reason = "no safe crate sets a thread's scheduling policy")]

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, setpriority_process};
use rustix::thread::gettid;

use super::{machine, now};
use crate::model::Nanos;

const NICENESS: i32 = -15;
/// At that niceness a thread weighs as much as 28 others.
const CROWD_ON_A_CPU: usize = 32;
/// Crowds come in waves.
const HOLD: Nanos = Nanos::from_millis(2000);

/// Among thousands of runnable threads no niceness is enough, and only then are these real-time:
/// a real-time thread that wakes displaces the target even if another CPU is idle.
#[derive(Clone)]
pub struct Precedence(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    threads: Vec<Pid>,
    crowd: usize,
    real_time_until: Option<Nanos>,
}

/// The thread has precedence until this is dropped.
pub struct Preferred(Precedence, Pid);

impl Precedence {
    /// A thread of its own watches for crowds, and is always real-time: one that had to wait among
    /// them would see them seconds late. It ends with the last clone.
    pub fn start(interval: Duration) -> Self {
        let crowd = CROWD_ON_A_CPU * machine::cpus("online").map_or(1, |it| it.len());
        let state = Arc::new(Mutex::new(State { crowd, ..State::default() }));
        let watched = Arc::downgrade(&state);
        thread::spawn(move || {
            set_real_time(gettid(), true);
            while watched.upgrade().map(|state| Self(state).follow_load()).is_some() {
                thread::sleep(interval);
            }
        });
        Self(state)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn lower_niceness() {
        let _ = setpriority_process(Some(gettid()), NICENESS);
    }

    pub fn give_to_this_thread(&self) -> Preferred {
        Self::lower_niceness();
        let mut state = self.state();
        state.threads.push(gettid());
        if state.real_time_until.is_some() {
            set_real_time(gettid(), true);
        }
        Preferred(self.clone(), gettid())
    }

    fn follow_load(&self) {
        let (mut state, time) = (self.state(), now());
        let was_real_time = state.real_time_until.is_some();
        let is_crowded = machine::runnable_threads() > state.crowd;
        let until = if is_crowded { Some(time + HOLD) } else { state.real_time_until };
        state.real_time_until = until.filter(|&until| time < until);
        if state.real_time_until.is_some() != was_real_time {
            state.threads.iter().for_each(|&thread| set_real_time(thread, !was_real_time));
        }
    }
}

impl Drop for Preferred {
    fn drop(&mut self) {
        self.0.state().threads.retain(|&thread| thread != self.1);
    }
}

/// At the lowest priority, and not for the threads that it starts. A refusal changes nothing.
fn set_real_time(thread: Pid, is_on: bool) {
    let policy = if is_on { libc::SCHED_RR } else { libc::SCHED_OTHER };
    let priority = libc::sched_param { sched_priority: is_on.into() };
    // SAFETY: the call only reads the parameter.
    unsafe {
        libc::sched_setscheduler(
            thread.as_raw_nonzero().get(),
            policy | libc::SCHED_RESET_ON_FORK,
            &priority,
        )
    };
}
