//! The source files of the functions that have one name in one module.
//!
//! A frame gives the file of its line, which for a macro or a generated parser is not the file of
//! its function. So two files make two functions only if each is a script or is compiled by itself.

use super::Language;
use super::places::same_file;
use crate::model::{CodeKind, Profile, StringId, Symbol};

/// The endings of the files that a compiler is given, as opposed to those that they include.
const TRANSLATION_UNITS: [&str; 6] = [".c", ".cc", ".cpp", ".cxx", ".c++", ".C"];
/// Each new frame is compared with the files so far. Further ones join the last function.
const MAX_FILES: usize = 1000;

#[derive(Default)]
pub struct Sources {
    /// One for each function. A function's number is its file's position.
    defining: Vec<StringId>,
    /// The others, each with its number of frames. Their lines go to the first function.
    included: Vec<(StringId, u32)>,
    pub aliases: Option<StringId>,
}

pub fn defines_functions(path: &str) -> bool {
    TRANSLATION_UNITS.iter().any(|it| path.ends_with(it))
        || Language::of_file(path).is_some_and(Language::is_managed)
}

impl Sources {
    /// Returns the number of the function that the symbol is in.
    pub fn add(&mut self, profile: &Profile, symbol: Symbol, kind: CodeKind) -> u32 {
        self.aliases = self.aliases.or(symbol.aliases);
        let Some(file) = symbol.file else { return 0 };
        let path = &*profile.strings[file];
        if kind != CodeKind::Jit && !defines_functions(path) {
            match self.included.iter().position(|(known, _)| *known == file) {
                Some(at) => self.included[at].1 += 1,
                None if self.included.len() < MAX_FILES => self.included.push((file, 1)),
                None => {}
            }
            return 0;
        }
        let is_it = |&known: &StringId| known == file || same_file(&profile.strings[known], path);
        let number = self.defining.iter().position(is_it).unwrap_or_else(|| {
            self.defining.extend((self.defining.len() < MAX_FILES).then_some(file));
            self.defining.len() - 1
        });
        number as u32
    }

    pub fn file(&self, number: u32) -> Option<StringId> {
        let commonest = || self.included.iter().rev().max_by_key(|it| it.1).map(|it| it.0);
        self.defining.get(number as usize).copied().or_else(commonest)
    }
}
