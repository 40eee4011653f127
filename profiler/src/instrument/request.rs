//! One spec, with the probes that it has in each file.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::members::{Code, FileId};
use super::plan::{self, Plan, ProbeSpec};
use super::planting::Planting;
use super::symbols::Symbols;
use super::vulkan;
use crate::ctl::{Error, ErrorKind};

pub struct Request {
    pub spec: ProbeSpec,
    /// The file that the spec's `LIBRARY` names, if that is known.
    pub library: Option<FileId>,
    pub plantings: Vec<Planting>,
    pub matches: usize,
    /// The names of the functions or USDT probes that the request has probes for.
    pub names: BTreeSet<Arc<str>>,
    pub examined: FxHashSet<FileId>,
    pub vulkan: vulkan::Search,
}

impl Request {
    pub fn new(spec: ProbeSpec, library: Option<FileId>) -> Self {
        let (plantings, matches, names, examined, vulkan) = Default::default();
        Self { spec, library, plantings, matches, names, examined, vulkan }
    }

    pub fn planting_in(&mut self, code: &Code) -> &mut Planting {
        match self.plantings.iter().position(|it| it.code.id == code.id) {
            Some(at) => &mut self.plantings[at],
            None => self.plantings.push_mut(Planting::new(code.clone(), false)),
        }
    }

    pub fn names_file(&self, code: &Code) -> bool {
        if let ProbeSpec::Heap(probes) = self.spec {
            let name = code.file.path.file_name().unwrap_or_default().to_string_lossy();
            return !(probes.is_launched && name.contains(".so"));
        }
        self.library.is_some_and(|it| it.is_same_file(code.id))
            || !matches!(self.spec, ProbeSpec::Cuda(Some(_)))
                && self.spec.pattern().is_none_or(|it| it.is_for(&code.file.path))
    }

    /// A damaged file must cost only its own probes, even if it makes a parser panic.
    pub fn plan_for(&self, code: &Code, limit: usize) -> Plan {
        let is_named = self.names_file(code);
        let attempt = || Some(plan::plan(&self.spec, &Symbols::of(&code.file)?, is_named, limit));
        let is_needed = is_named || matches!(self.spec, ProbeSpec::Time(..));
        let plan =
            is_needed.then(|| std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt)).ok());
        plan.flatten().flatten().unwrap_or_default()
    }

    pub fn refusal(&self, kind: ErrorKind, cause: impl std::fmt::Display) -> Error {
        Error::new(kind, format!("cannot {}: {cause}", self.spec))
    }

    pub fn unsupported(&self, cause: impl std::fmt::Display) -> Error {
        self.refusal(ErrorKind::NotSupported, format_args!("not supported here: {cause}"))
    }
}
