//! Lets the threads that keep up with the kernel run ahead of a busy machine. The sooner a missing
//! rule is installed, the fewer stacks the kernel has to copy, so this costs the target less.

#![expect(unsafe_code, reason = "no safe crate sets a thread's scheduling policy")]

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, setpriority_process};
use rustix::thread::gettid;
use rustix::time::{ClockId, clock_gettime};

use super::{machine, now};
use crate::model::Nanos;

const NICENESS: i32 = -15;
/// More runnable threads than this on each CPU are a crowd. At nice -15 a thread weighs as 28.
const CROWD_ON_A_CPU: usize = 32;
/// Real time is kept for this long after a crowd, because crowds come in waves.
const HOLD: Nanos = Nanos::from_millis(2000);
/// rprof earns real time at half a CPU, and can save this much.
const MOST_CREDIT: Nanos = Nanos::from_millis(1000);

/// The priority of the threads that keep up with the kernel. They are real-time only among
/// thousands of runnable threads, where no niceness is enough: a real-time thread that wakes
/// displaces the target even if another CPU is idle.
#[derive(Clone)]
pub struct Priority(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    threads: Vec<Pid>,
    is_real_time: bool,
}

/// Says when to be real-time. Anyone can make a crowd, so it is rationed.
#[derive(Default)]
struct Ration {
    crowded_until: Nanos,
    credit: Nanos,
    /// The clock at the last look. `used` is rprof's CPU time at that look.
    time: Nanos,
    used: Nanos,
}

impl Ration {
    fn grants(&mut self, time: Nanos, used: Nanos, is_crowded: bool) -> bool {
        let earned =
            (self.credit + Nanos((time - self.time).0 / 2)).min(MOST_CREDIT + (used - self.used));
        self.credit = earned - (used - self.used);
        (self.time, self.used) = (time, used);
        if is_crowded {
            self.crowded_until = time + HOLD;
        }
        time < self.crowded_until && self.credit > Nanos(0)
    }
}

/// The thread keeps its raised priority until this is dropped.
pub struct Preferred(Priority, Pid);

impl Priority {
    /// A thread of its own watches for crowds, and is always real-time: one that had to wait among
    /// them would see them seconds late. It ends with the last clone.
    pub fn start(interval: Duration) -> Self {
        let crowd = CROWD_ON_A_CPU * machine::cpus("online").map_or(1, |it| it.len());
        let state = Arc::<Mutex<State>>::default();
        let watched = Arc::downgrade(&state);
        thread::spawn(move || {
            set_real_time(gettid(), true);
            let mut ration = Ration::default();
            while let Some(state) = watched.upgrade() {
                let used = clock_gettime(ClockId::ProcessCPUTime);
                let used = Duration::try_from(used).unwrap_or_default().into();
                Self(state).switch(ration.grants(now(), used, machine::runnable_threads() > crowd));
                thread::sleep(interval);
            }
        });
        Self(state)
    }

    pub fn may_be_real_time() -> bool {
        crate::system::join(thread::spawn(|| set_real_time(gettid(), true)))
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
        if state.is_real_time {
            set_real_time(gettid(), true);
        }
        Preferred(self.clone(), gettid())
    }

    fn switch(&self, is_real_time: bool) {
        let mut state = self.state();
        if std::mem::replace(&mut state.is_real_time, is_real_time) != is_real_time {
            state.threads.iter().for_each(|&thread| _ = set_real_time(thread, is_real_time));
        }
    }
}

impl Drop for Preferred {
    fn drop(&mut self) {
        self.0.state().threads.retain(|&thread| thread != self.1);
    }
}

/// Switches a thread to or from the lowest real-time priority, which the threads that it starts do
/// not inherit. Returns false if that is refused.
fn set_real_time(thread: Pid, is_on: bool) -> bool {
    let policy = if is_on { libc::SCHED_RR } else { libc::SCHED_OTHER };
    let priority = libc::sched_param { sched_priority: is_on.into() };
    // SAFETY: the call only reads the parameter.
    unsafe {
        libc::sched_setscheduler(
            thread.as_raw_nonzero().get(),
            policy | libc::SCHED_RESET_ON_FORK,
            &priority,
        ) == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counts how many of 1,000 steps of 10 ms are real-time, if rprof uses all of each such step.
    fn steps_granted(is_crowded: impl Fn(u64) -> bool) -> u64 {
        let (mut ration, mut granted) = (Ration::default(), 0);
        for step in 0..1000 {
            let [time, used] = [1000 + step, granted].map(|it| Nanos::from_millis(10 * it));
            granted += u64::from(ration.grants(time, used, is_crowded(step)));
        }
        granted
    }

    #[test]
    fn real_time_ends_after_the_crowd_and_takes_about_half_a_cpu() {
        assert_eq!(steps_granted(|_| false), 0);
        assert_eq!(steps_granted(|step| step == 0), 200);
        assert!((500..=610).contains(&steps_granted(|_| true)));
    }
}
