/// Strings are bytes: the protocol declares no encoding.
#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    Ping,
    Log(Vec<u8>),
    /// The text behind a hash, for samples, properties and processors alike.
    Name {
        hash: u32,
        text: Vec<u8>,
    },
    /// The thread's name is the identity of its row. A partial tree is replaced by the next one.
    Tree {
        thread: Vec<u8>,
        is_partial: bool,
        samples: Vec<Sample>,
    },
    /// Every property, under a root of hash 0.
    Properties {
        frame: u32,
        properties: Vec<Property>,
    },
    /// Who is on each processor. The viewer joins messages with consecutive indices into bars.
    Processors {
        index: f64,
        processors: Vec<Option<Observation>>,
    },
}

/// What a viewer sends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ViewerRequest {
    Name(u32),
    Console(String),
}

impl ViewerRequest {
    /// `None` for anything else, which a server ignores.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (id, argument) = bytes.split_first_chunk()?;
        let argument = String::from_utf8_lossy(argument);
        match id {
            b"GSMP" => argument.trim().parse().ok().map(Self::Name),
            b"CONI" => Some(Self::Console(argument.into_owned())),
            _ => None,
        }
    }
}

/// A node of a tree, which lists them in depth-first order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    pub name: u32,
    pub colour: [u8; 3],
    pub depth: u8,
    pub start: f64,
    pub length: f64,
    pub own_length: f64,
    pub gpu_issue_time: f64,
    pub calls: u32,
    pub recursion: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PropertyType {
    Group,
    Bool,
    S32,
    U32,
    F32,
    S64,
    U64,
    F64,
}

impl PropertyType {
    /// By their numbers on the wire.
    pub const ALL: [Self; 8] =
        [Self::Group, Self::Bool, Self::S32, Self::U32, Self::F32, Self::S64, Self::U64, Self::F64];
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Property {
    pub name: u32,
    pub depth: u8,
    pub kind: PropertyType,
    pub value: f64,
    pub previous_value: f64,
    /// The frame in which it last changed.
    pub change_frame: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observation {
    pub thread_id: u32,
    pub thread_name: u32,
    pub time: f64,
}

/// The thread id of an idle processor.
pub(crate) const IDLE: u32 = u32::MAX;
