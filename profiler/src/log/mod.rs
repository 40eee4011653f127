//! Writes what any part of rprof reports through `tracing` to standard error, a line for each event.
//!
//! `info!` is progress, and stands alone. Warnings and errors begin with `rprof:`, so that they can be
//! told from a launched command's. `debug!` explains a decision, and is shown only under `-v`.

mod said_once;

use std::{fmt, io};

use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

pub use self::said_once::SaidOnce;
use crate::text;

pub fn start(is_verbose: bool) {
    let level = if is_verbose { Level::DEBUG } else { Level::INFO };
    let own_events = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    tracing_subscriber::registry().with(Lines).with(own_events).init();
}

struct Lines;

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let prefix = match *event.metadata().level() {
            Level::ERROR | Level::WARN => "rprof: ",
            Level::INFO => "",
            _ => "rprof: debug: ",
        };
        event.record(&mut |_: &Field, message: &dyn fmt::Debug| {
            let line = format!("{prefix}{}\n", text::printable(&format!("{message:?}")));
            // Unlike with `eprintln!`, a closed terminal does not cost the outputs.
            let _ = io::Write::write_all(&mut io::stderr(), line.as_bytes());
        });
    }
}
