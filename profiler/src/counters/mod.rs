//! Polls counters. Each source has a thread that nothing waits for, so a stuck driver costs only
//! its own readings.

pub mod amd;
mod events;
mod gpu;
mod nvidia;
mod pace;
mod quotas;
mod reading_buffer;
mod stolen;
mod system;
mod tasks;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use self::reading_buffer::ReadingBuffer;
use self::system::System;
use crate::capture::{Polled, Target};
use crate::model::Pid;

const SYSTEM_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub struct GpuSettings {
    pub interval: Duration,
    /// Whether a reading that keeps NVIDIA's driver busy is taken less often than that.
    pub is_paced: bool,
    /// NVML takes 40 ms to measure it on each GPU.
    pub with_pcie: bool,
}

/// Polling ends when it is dropped.
pub struct Pollers {
    phase: Arc<Phase>,
    system: Arc<Mutex<System>>,
}

#[derive(Default)]
struct Phase {
    has_begun: OnceLock<()>,
    has_ended: AtomicBool,
}

impl Phase {
    /// Runs `round` at each interval of the recording, until it returns false.
    fn repeat(&self, interval: Duration, mut round: impl FnMut() -> bool) {
        self.has_begun.wait();
        let mut next = Instant::now();
        while !self.has_ended.load(Ordering::Relaxed) && round() {
            next = (next + interval).max(Instant::now() + interval / 10);
            thread::sleep(next.saturating_duration_since(Instant::now()));
        }
    }

    fn end(&self) {
        self.has_ended.store(true, Ordering::Relaxed);
        let _ = self.has_begun.set(());
    }
}

impl Pollers {
    /// It may start a child process, which must not be taken for the command: call it before forks
    /// are followed.
    pub fn start(gpus: Option<GpuSettings>, readings: Sender<Polled>) -> Self {
        let phase = Arc::<Phase>::default();
        if let Some(settings) = gpus {
            let buffer = || ReadingBuffer::new(readings.clone(), settings.interval);
            let (nvidia, own) = (buffer(), Arc::clone(&phase));
            thread::spawn(move || nvidia::poll(nvidia, settings, &own));
            if let Some(mut cards) = amd::Cards::find(buffer()) {
                let own = Arc::clone(&phase);
                thread::spawn(move || own.repeat(settings.interval, || cards.poll()));
            }
        }
        let system = System::new(ReadingBuffer::new(readings, SYSTEM_INTERVAL));
        Self { phase, system: Arc::new(Mutex::new(system)) }
    }

    fn with_system(&self, action: impl FnOnce(&mut System)) {
        action(&mut self.system.lock().unwrap_or_else(PoisonError::into_inner));
    }

    /// `members` are the processes that the target has now.
    pub fn watch(&self, target: &Target, members: &[Pid]) {
        self.with_system(|system| system.watch(target, members));
    }

    /// The first readings are of this moment, unless a driver is still starting.
    pub fn begin(&self) {
        let _ = self.phase.has_begun.set(());
        self.with_system(System::poll);
        let (system, phase) = (Arc::clone(&self.system), Arc::clone(&self.phase));
        thread::spawn(move || {
            thread::sleep(SYSTEM_INTERVAL);
            phase.repeat(SYSTEM_INTERVAL, || system.lock().map(|mut it| it.poll()).is_ok());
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
        self.phase.end();
        self.system.try_lock().into_iter().for_each(|mut system| system.poll());
    }
}

impl Drop for Pollers {
    fn drop(&mut self) {
        self.phase.end();
    }
}
