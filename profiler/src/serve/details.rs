//! The full files behind the overview of a large folder. They are read when a range is short enough.

use std::ops::Range;
use std::path::PathBuf;

use serde_json::Value;

use crate::import::Archive;
use crate::model::{Nanos, OVERVIEW_PERIOD, Profile};
use crate::output::page;
use crate::query::Functions;

/// The keys of a status that say what can be asked for.
const ABILITIES: [&str; 3] = ["hasOffCpu", "weights", "tables"];

pub struct Details {
    archive: Archive,
    /// Does to each profile what was done to the overview.
    narrow: Box<dyn Fn(&mut Profile) + Send>,
    /// The status of the newest file.
    usual: Value,
    /// The files that were last read, with their sizes then.
    files: Vec<(PathBuf, u64)>,
    profile: Profile,
    functions: Functions,
}

impl Details {
    pub fn new(archive: Archive, narrow: Box<dyn Fn(&mut Profile) + Send>) -> Self {
        let usual = page::status(&archive.newest(), Nanos(0), &[]);
        let (files, profile, functions) = Default::default();
        Self { archive, narrow, usual, files, profile, functions }
    }

    /// A profile that has all of `range`, or `None` if that is too long.
    pub fn of(&mut self, range: &Range<Nanos>) -> Option<(&mut Profile, &mut Functions)> {
        let members = self.archive.files_of(range)?;
        let wanted = Vec::from_iter(members.iter().map(|it| (it.path.clone(), it.metadata.len())));
        if !wanted.iter().all(|it| self.files.contains(it)) {
            (self.profile, self.functions) = Default::default();
            (self.profile, self.files) = (self.archive.read(&members), wanted);
            (self.narrow)(&mut self.profile);
        }
        Some((&mut self.profile, &mut self.functions))
    }

    /// Offers in the overview's status what only the full files have.
    pub fn add_abilities(&self, status: &mut Value) {
        ABILITIES.iter().for_each(|key| status[key] = self.usual[key].clone());
    }

    /// What to say of a range for which there is only the overview.
    pub fn caveat(&self, range: &Range<Nanos>) -> Option<String> {
        let minutes = (self.archive.longest_in_full().seconds() / 60.0).max(5.0);
        let period = OVERVIEW_PERIOD.seconds();
        self.archive.files_of(range).is_none().then(|| {
            format!(
                "Estimated from one sample in each {period} s: select under about {minutes:.0} minutes to \
                 see everything"
            )
        })
    }

    /// Of the files that were last read.
    pub fn flaws(&self) -> impl Iterator<Item = String> {
        self.profile.info.flaws.iter().cloned()
    }
}
