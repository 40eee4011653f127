//! Stack unwinding: find the [`Rule`] for an address in the [`Tables`], then [`step`].

mod cursor;
mod rule;
mod step;
mod tables;

pub use cursor::{Cursor, perf_registers, register};
pub use rule::{Rule, rule_flag, rule_kind};
pub use step::{Outcome, StackMemory, step};
pub use tables::{
    BLOCK_BYTES, MAPPING_WORDS, MAX_MAPPINGS, MAX_SEGMENTS, RULE_COUNT, Row, SEGMENT_WORDS,
    Segment, TableMapping, Tables, directory,
};
