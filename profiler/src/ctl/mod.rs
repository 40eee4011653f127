//! Switches and reads the counters of a running `rprof record` or `rprof live`.
//!
//! The rules are JRockit's. Enabling a counter again, or disabling it, resets it to zero, and
//! reading one that is disabled is an error. Counts and timings are independent.
//!
//! ```no_run
//! use rprof::ctl::{Client, Counter};
//!
//! let rprof = Client::find()?;
//! let parse = Counter::Time("libxml2:xmlParse*".into());
//! rprof.enable(&parse)?;
//! std::thread::sleep(std::time::Duration::from_secs(10));
//! let total = rprof.get(&parse)?.total();
//! println!("{} calls took {:?}", total.calls, total.net());
//! rprof.disable(&parse)?;
//! # Ok::<(), rprof::ctl::Error>(())
//! ```

mod client;
mod command;
mod error;
mod reply;
pub(crate) mod socket;

use std::sync::Arc;

pub use self::client::Client;
pub(crate) use self::command::Command;
pub use self::command::Counter;
pub use self::error::{Error, ErrorKind};
pub(crate) use self::reply::Reply;
pub use self::reply::{Figures, Reading};

/// Carries out a command in the run, from any thread.
pub(crate) type Executor = Arc<dyn Fn(Command) -> Result<Reply, Error> + Send + Sync>;
