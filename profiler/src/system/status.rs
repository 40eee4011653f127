//! A thread's `/proc/TID/status`.

use std::fs;

use crate::model::Pid;

pub struct Status(String);

impl Status {
    pub fn of(tid: Pid) -> Option<Self> {
        Some(Self(String::from_utf8_lossy(&fs::read(format!("/proc/{tid}/status")).ok()?).into()))
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    }
}
