//! pprof's table of strings.

use std::cell::Cell;

use crate::import::PprofError;
use crate::import::builder::Builder;
use crate::model::StringId;
use crate::text;

/// Each with its id once it has one, because a few bytes can refer to a long string.
pub struct Strings(Vec<(Box<str>, Cell<Option<StringId>>)>);

impl Strings {
    pub fn new(table: &[Vec<u8>]) -> Self {
        Self(table.iter().map(|it| (text::from_bytes(it).into(), Cell::default())).collect())
    }

    pub fn get(&self, index: i64) -> Result<&str, PprofError> {
        self.0
            .get(index as usize)
            .map(|it| &*it.0)
            .ok_or(PprofError::Undefined("string", index.into()))
    }

    pub fn id(&self, index: i64, builder: &mut Builder) -> Result<StringId, PprofError> {
        let (text, known) = (self.get(index)?, &self.0[index as usize].1);
        let id = known.get().map_or_else(|| builder.symbol(text).map(|it| it.name), Ok)?;
        known.set(Some(id));
        Ok(id)
    }
}
