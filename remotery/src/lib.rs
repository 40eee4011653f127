//! The messages that Remotery sends to its viewer, and the `.rbin` file that holds them.
//!
//! Every number is little-endian, and times are microseconds as `f64`.

#![doc(hidden)]

mod decode;
mod encode;
mod file;
mod message;
mod names;
pub mod viewer;

pub use decode::DecodeError;
pub use file::{FileError, MAGIC, Reader};
pub use message::{Message, Observation, Property, PropertyType, Sample, ViewerRequest};
pub use names::{colour, mix, name_hash};
