//! Polls counters. Each source has a thread that nothing waits for, so a stuck driver costs only
//! its own readings.

pub mod amd;
mod board;
mod events;
mod gpu;
mod nvidia;
mod system;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use self::board::Board;
use self::system::System;
use crate::capture::{Polled, Target};
use crate::model::Pid;

const SYSTEM_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub struct GpuSettings {
    pub interval: Duration,
    /// NVML takes 40 ms to measure it on each GPU.
    pub with_pcie: bool,
}

/// Polling ends when it is dropped.
pub struct Pollers {
    has_ended: Arc<AtomicBool>,
    system: Arc<Mutex<System>>,
}

/// Runs `round` at each interval, until the pollers end or it returns false.
fn repeat(interval: Duration, has_ended: &AtomicBool, mut round: impl FnMut() -> bool) {
    let mut next = Instant::now();
    while !has_ended.load(Ordering::Relaxed) && round() {
        next = (next + interval).max(Instant::now() + interval / 10);
        thread::sleep(next.saturating_duration_since(Instant::now()));
    }
}

impl Pollers {
    /// It may start a child process, which must not be taken for the command: call it before forks
    /// are followed.
    pub fn start(gpus: Option<GpuSettings>, readings: Sender<Polled>, say: fn(&str)) -> Self {
        let has_ended = Arc::<AtomicBool>::default();
        if let Some(settings) = gpus {
            let board = || Board::new(readings.clone(), settings.interval, say);
            let (nvidia, ended) = (board(), Arc::clone(&has_ended));
            thread::spawn(move || nvidia::poll(nvidia, settings, &ended));
            if let Some(mut cards) = amd::Cards::find(board()) {
                let ended = Arc::clone(&has_ended);
                thread::spawn(move || repeat(settings.interval, &ended, || cards.poll()));
            }
        }
        let system = System::new(Board::new(readings, SYSTEM_INTERVAL, say));
        Self { has_ended, system: Arc::new(Mutex::new(system)) }
    }

    fn with_system(&self, action: impl FnOnce(&mut System)) {
        action(&mut self.system.lock().unwrap_or_else(PoisonError::into_inner));
    }

    /// `members` are the processes that the target has now.
    pub fn watch(&self, target: &Target, members: &[Pid]) {
        self.with_system(|system| system.watch(target, members));
    }

    /// The first readings of the machine and the target are of this moment.
    pub fn begin(&self) {
        self.with_system(System::poll);
        let (system, ended) = (Arc::clone(&self.system), Arc::clone(&self.has_ended));
        thread::spawn(move || {
            thread::sleep(SYSTEM_INTERVAL);
            repeat(SYSTEM_INTERVAL, &ended, || system.lock().map(|mut it| it.poll()).is_ok());
        });
    }

    /// The child is about to exec the command.
    pub fn watch_launched(&self, pid: Pid) {
        self.with_system(|system| system.watch_launched(pid));
    }

    /// Never waits.
    pub fn set_members(&self, members: impl FnOnce() -> Vec<Pid>) {
        if let Ok(mut system) = self.system.try_lock() {
            system.members = members();
        }
    }

    /// Takes the last readings, unless `/proc` is being slow.
    pub fn end(&self) {
        self.has_ended.store(true, Ordering::Relaxed);
        self.system.try_lock().into_iter().for_each(|mut system| system.poll());
    }
}

impl Drop for Pollers {
    fn drop(&mut self) {
        self.has_ended.store(true, Ordering::Relaxed);
    }
}
