//! Makes marks of `tracing`'s spans and events.

use std::fmt::{Debug, Write};

use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::tags::{TagValue, write_tag};
use crate::task::write_task;
use crate::wire::record::{Op, tag_for};
use crate::{is_on, log};

/// Each span becomes an async span with its fields as tags, and each event a line of the log.
///
/// ```
/// use tracing_subscriber::layer::SubscriberExt;
///
/// let subscriber = tracing_subscriber::registry().with(rprof_marks::layer());
/// ```
pub fn layer() -> MarksLayer {
    MarksLayer(())
}

#[derive(Clone, Copy, Debug)]
pub struct MarksLayer(());

fn write<S: Subscriber + for<'a> LookupSpan<'a>>(op: Op, id: &Id, context: &Context<S>) {
    if is_on()
        && let Some(metadata) = context.metadata(id)
    {
        write_task(op, id.into_u64(), metadata.name());
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for MarksLayer {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, _: Context<S>) {
        if is_on() {
            write_task(Op::TaskBegin, id.into_u64(), attributes.metadata().name());
            attributes.record(&mut Tags(id));
        }
    }

    fn on_record(&self, id: &Id, values: &Record, _: Context<S>) {
        if is_on() {
            values.record(&mut Tags(id));
        }
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        if is_on() {
            let mut line = format!("{} {}:", event.metadata().level(), event.metadata().target());
            event.record(&mut |field: &Field, value: &dyn Debug| {
                let _ = match field.name() {
                    "message" => write!(line, " {value:?}"),
                    name => write!(line, " {name}={value:?}"),
                };
            });
            log(line);
        }
    }

    fn on_enter(&self, id: &Id, context: Context<S>) {
        write(Op::TaskEnter, id, &context);
    }

    fn on_exit(&self, id: &Id, context: Context<S>) {
        write(Op::TaskExit, id, &context);
    }

    fn on_close(&self, id: Id, context: Context<S>) {
        write(Op::TaskEnd, &id, &context);
    }
}

struct Tags<'a>(&'a Id);

impl Tags<'_> {
    fn add(&self, field: &Field, value: TagValue) {
        write_tag(tag_for::TASK, self.0.into_u64(), field.name().as_bytes(), value);
    }
}

impl Visit for Tags<'_> {
    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        match i64::try_from(value) {
            Ok(value) => self.record_i64(field, value),
            Err(_) => self.record_debug(field, &value),
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, value.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
