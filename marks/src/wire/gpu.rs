//! What a GPU has done. It travels as an instant whose flags are a [`WorkKind`].

use std::borrow::Cow;

use super::record::{MAX_TEXT_BYTES, Op, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum WorkKind {
    Kernel = 1,
    /// One of those that share the launch of a graph.
    GraphKernel,
    /// Or a fill.
    Copy,
    /// A span of CUDA. The name is its path, with a NUL after each span around it. The stream is
    /// the thread that began it.
    EventSpan,
    /// The amount is how many. During its times, if it has any, the GPU may have been busy with them.
    Lost,
    /// The process is exiting, and has reported all that it will.
    Farewell,
    /// As [`Self::EventSpan`]. The device numbers the context, and the correlation the span's tree.
    OpenGlSpan,
    /// The same for a queue.
    VulkanSpan,
    /// The thread that writes this has begun the tree with this device and correlation.
    Issued,
}

impl WorkKind {
    const ALL: [Self; 9] = {
        use WorkKind::*;
        [Kernel, GraphKernel, Copy, EventSpan, Lost, Farewell, OpenGlSpan, VulkanSpan, Issued]
    };

    pub fn is_span(self) -> bool {
        matches!(self, Self::EventSpan | Self::OpenGlSpan | Self::VulkanSpan)
    }

    /// The interface that work of this kind comes through.
    pub fn api(self) -> &'static str {
        match self {
            Self::OpenGlSpan => "OpenGL",
            Self::VulkanSpan => "Vulkan",
            _ => "CUDA",
        }
    }
}

const FIXED_BYTES: usize = 12;
pub const MAX_NAME_BYTES: usize = 2 * MAX_TEXT_BYTES - FIXED_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GpuRecord<'a> {
    pub kind: WorkKind,
    /// The start and the end, on `CLOCK_MONOTONIC`.
    pub times: [u64; 2],
    pub correlation: u32,
    pub device: u32,
    pub stream: u32,
    /// The bytes of a copy, or how many records were lost.
    pub amount: u64,
    /// A mangled name can be longer than one text.
    name: [&'a [u8]; 2],
}

impl<'a> GpuRecord<'a> {
    pub fn new(kind: WorkKind, name: &'a [u8], times: [u64; 2]) -> Self {
        let (head, tail) = name.split_at(name.len().min(MAX_TEXT_BYTES));
        let name = [head, &tail[..tail.len().min(MAX_TEXT_BYTES - FIXED_BYTES)]];
        Self { kind, times, correlation: 0, device: 0, stream: 0, amount: 0, name }
    }

    pub fn lost(count: u64) -> Self {
        Self { amount: count, ..Self::new(WorkKind::Lost, &[], [0; 2]) }
    }

    pub fn name(&self) -> Cow<'a, [u8]> {
        if self.name[1].is_empty() { self.name[0].into() } else { self.name.concat().into() }
    }

    /// Does nothing while marks are off.
    pub fn write(&self) {
        if crate::is_on() {
            self.with_record(crate::runtime::thread::emit);
        }
    }

    fn with_record(&self, take: impl FnOnce(&Record)) {
        let mut fixed = [0; FIXED_BYTES];
        fixed[..4].copy_from_slice(&self.device.to_le_bytes());
        fixed[4..].copy_from_slice(&self.amount.to_le_bytes());
        let value: Cow<[u8]> = match self.name[1] {
            [] => fixed[..].into(),
            tail => [&fixed, tail].concat().into(),
        };
        let ids = u64::from(self.stream) << 32 | u64::from(self.correlation);
        let record = Record::new(Op::Instant, self.name[0]).with_flags(self.kind as u8);
        take(&record.with_value(&value).with_operands([self.times[0], self.times[1], ids]));
    }

    /// `None` for any other record.
    pub fn read(record: &Record<'a>) -> Option<Self> {
        let is_it = |kind: &WorkKind| record.op == Op::Instant && *kind as u8 == record.flags;
        let kind = WorkKind::ALL.into_iter().find(is_it)?;
        let ([start, end, ids], (device, rest)) =
            (record.operands, record.value.split_first_chunk()?);
        let (amount, tail) = rest.split_first_chunk()?;
        Some(Self {
            kind,
            times: [start, end],
            correlation: ids as u32,
            device: u32::from_le_bytes(*device),
            stream: (ids >> 32) as u32,
            amount: u64::from_le_bytes(*amount),
            name: [record.name, tail],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_of_two_thousand_bytes_comes_back() {
        let name = b"_Z6kernel".repeat(222);
        let blank = GpuRecord::new(WorkKind::Copy, &name, [5, 9]);
        let sent = GpuRecord { correlation: 1, device: 2, stream: 3, amount: 4, ..blank };
        sent.with_record(|record| assert_eq!(GpuRecord::read(record), Some(sent)));
        assert_eq!(sent.name(), name);
    }
}
