//! Where a process's command line comes from.
//!
//! The eBPF engine sends it at each exec. Otherwise `/proc` is asked when the process is first
//! sampled, and believed only if the process has not gone on to another program since.

use std::cell::OnceCell;
use std::sync::Arc;

use super::host::Host;
use crate::model::Pid;

#[derive(Debug)]
pub struct CommandLine {
    settled: OnceCell<Option<Arc<str>>>,
    /// The parent's command line, in a child that has not called exec. The child may give itself a
    /// title, as the workers of PostgreSQL and nginx do.
    inherited: Option<Option<Arc<str>>>,
}

impl CommandLine {
    pub fn known(text: Option<&str>) -> Self {
        Self { settled: OnceCell::from(text.map(Arc::from)), inherited: None }
    }

    pub fn after_exec() -> Self {
        Self { settled: OnceCell::new(), inherited: None }
    }

    pub fn for_child(&self) -> Self {
        let own = self.settled.get().or(self.inherited.as_ref()).cloned().flatten();
        Self { settled: OnceCell::new(), inherited: Some(own) }
    }

    /// Returns the command line, and looks it up the first time. `name` is the process's name.
    pub fn text(&self, host: &dyn Host, pid: Pid, name: &str) -> Option<&str> {
        let is_same_program = || match self.inherited {
            Some(_) => host.has_not_executed(pid),
            None => host.name(pid).is_some_and(|now| now == name),
        };
        let look_up = || {
            let read = host.command_line(pid).filter(|_| is_same_program());
            read.map(Arc::from).or_else(|| self.inherited.clone().flatten())
        };
        self.settled.get_or_init(look_up).as_deref()
    }
}
