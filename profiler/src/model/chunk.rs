use super::{Nanos, StackId, TrackId};

/// The events of a stretch of time. It refers to the profile's tables and to no other chunk.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Chunk {
    pub start: Nanos,
    pub end: Nanos,
    /// In time order for each track.
    pub samples: Vec<Sample>,
    pub losses: Vec<Loss>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub time: Nanos,
    /// The time that the sample stands for.
    pub weight: Nanos,
    pub track: TrackId,
    pub stack: Option<StackId>,
    pub cpu: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss {
    pub time: Nanos,
    pub kind: LossKind,
    pub count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossKind {
    /// Samples that were taken and did not fit in a buffer.
    Samples,
    /// Overflows of the buffer of mappings, forks and exits.
    TaskEvents,
    /// Times that the kernel paused the sampling clock to limit its cost.
    Throttles,
}
