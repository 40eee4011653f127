//! Gets records out of a program. Nothing here allocates or takes a lock once it has started.

mod clock;
mod handshake;
mod probe;
pub mod process;
pub mod switch;
pub mod system;
pub mod thread;
