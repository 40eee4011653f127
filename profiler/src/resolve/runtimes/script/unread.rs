//! Reads the names that the kernel could not, because the process had not touched their pages.
//!
//! Those are constants in the interpreter's file, or PHP's shared cache, so they have not changed
//! since. Reading one maps its page, and the kernel then needs no help.

use std::sync::Arc;

use profiler_common::walkers::script::{Text, unread};
use profiler_common::walkers::word;

use crate::capture::Code;
use crate::resolve::host::TargetMemory;
use crate::resolve::runtimes::exports::Exports;

type Word = (u64, Option<Arc<Code>>);

pub fn is_unread(word: &Word) -> bool {
    word.0 & word::ANCHOR != 0 && word.0 & unread::FLAG != 0
}

/// Where a text may be. The file serves once the process has gone.
pub struct Sources<'a> {
    pub memory: Option<Box<dyn TargetMemory>>,
    pub file: Option<Exports<'a>>,
    /// How far the file's addresses are moved in the process.
    pub shift: u64,
}

impl Sources<'_> {
    fn read(&self, Text { address, bytes }: Text) -> Option<Box<[u8]>> {
        let mut copy = vec![0; bytes as usize];
        let read = self.memory.as_ref().map_or(0, |it| it.read(address, &mut copy));
        let start = address.wrapping_sub(self.shift);
        let found = if read == 0 {
            self.file?.0.code(&(start..start.checked_add(bytes)?))
        } else {
            &copy[..read]
        };
        found.split(|&it| it == 0).next().filter(|it| !it.is_empty()).map(Into::into)
    }

    /// Returns the words without such anchors. A frame that had one has no identity any more.
    pub fn complete(&self, words: &[Word]) -> Vec<Word> {
        let mut completed = Vec::<Word>::new();
        for word in words {
            match completed.last_mut().filter(|_| is_unread(word)) {
                None => completed.push(word.clone()),
                Some((frame, code)) => {
                    let (part, text) = Text::of_unread(word.0);
                    *frame &= word::NO_POSITION;
                    *code = code.take().zip(self.read(text)).map(|(mut code, text)| {
                        Arc::make_mut(&mut code).parts[part] = text;
                        code
                    });
                }
            }
        }
        completed
    }
}
