//! Spans that outlive a call, and may move between threads.

use std::borrow::Cow;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::pin;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::is_on;
use crate::runtime::process;
use crate::runtime::thread::emit;
use crate::tags::{TagValue, write_tag};
use crate::wire::record::{Op, Record, tag_for};

pub(crate) fn write_task(op: Op, id: u64, name: &str) {
    emit(&Record::new(op, name.as_bytes()).with_operands([id]));
}

/// Timed from its creation until it is dropped. Samples count for it only while it is entered.
#[derive(Debug)]
pub struct AsyncSpan {
    name: Cow<'static, str>,
    /// 0 until it is first recorded.
    id: AtomicU64,
}

impl AsyncSpan {
    #[inline]
    pub fn new(name: impl Into<Cow<'static, str>>) -> Self {
        let span = Self { name: name.into(), id: AtomicU64::new(0) };
        span.write(Op::TaskBegin);
        span
    }

    #[inline]
    pub fn tag<'a>(&self, key: impl AsRef<[u8]>, value: impl Into<TagValue<'a>>) {
        if is_on() {
            write_tag(tag_for::TASK, self.id(), key.as_ref(), value.into());
        }
    }

    /// This thread works for the span until the result is dropped.
    #[inline]
    pub fn enter(&self) -> Entered<'_> {
        Entered { span: self.write(Op::TaskEnter).then_some(self), stays_on_thread: PhantomData }
    }

    /// For C, which has forgotten what [`AsyncSpan::enter`] returned.
    #[doc(hidden)]
    pub fn exit(&self) {
        self.write(Op::TaskExit);
    }

    /// Runs `future`, inside the span at each poll, and then closes the span.
    pub async fn run<F: Future>(self, future: F) -> F::Output {
        let mut future = pin!(future);
        poll_fn(|context| {
            let _entered = self.enter();
            future.as_mut().poll(context)
        })
        .await
    }

    #[inline(always)]
    fn write(&self, op: Op) -> bool {
        let is_on = is_on();
        if is_on {
            write_task(op, self.id(), &self.name);
        }
        is_on
    }

    fn id(&self) -> u64 {
        if self.id.load(Relaxed) == 0 {
            let _ = self.id.compare_exchange(0, process::new_id(), Relaxed, Relaxed);
        }
        self.id.load(Relaxed)
    }
}

impl Drop for AsyncSpan {
    #[inline]
    fn drop(&mut self) {
        self.write(Op::TaskEnd);
    }
}

#[must_use = "the thread leaves the span when this is dropped"]
#[derive(Debug)]
pub struct Entered<'a> {
    span: Option<&'a AsyncSpan>,
    stays_on_thread: PhantomData<*const ()>,
}

impl Drop for Entered<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(span) = self.span {
            span.write(Op::TaskExit);
        }
    }
}
