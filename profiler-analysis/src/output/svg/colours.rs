//! What a frame's colour says.

use std::fmt;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::model::{CodeKind, GPU_FRAME, WAITING_FOR_CPU};
use crate::query::FunctionKind;

#[derive(Clone, Copy)]
pub struct Colour(u8, u8, u8);

impl fmt::Display for Colour {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "rgb({},{},{})", self.0, self.1, self.2)
    }
}

/// The entries of a legend, in its order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hue {
    Managed,
    Native,
    Inlined,
    Kernel,
    Gpu,
    Queued,
    Mark,
    Cut,
    Label,
    More,
    Less,
    Same,
}

impl Hue {
    pub fn of(kind: FunctionKind, name: &str) -> Self {
        match kind {
            _ if name.starts_with(GPU_FRAME) => Self::Gpu,
            _ if name == WAITING_FOR_CPU => Self::Queued,
            FunctionKind::Code(CodeKind::Jit) => Self::Managed,
            FunctionKind::Code(CodeKind::Native) => Self::Native,
            FunctionKind::Code(CodeKind::Inlined) => Self::Inlined,
            FunctionKind::Code(CodeKind::Kernel) => Self::Kernel,
            FunctionKind::Mark => Self::Mark,
            FunctionKind::Truncation => Self::Cut,
            FunctionKind::Container
            | FunctionKind::Process
            | FunctionKind::Thread
            | FunctionKind::Waker => Self::Label,
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Managed => "managed",
            Self::Native => "native",
            Self::Inlined => "inlined",
            Self::Kernel => "kernel",
            Self::Gpu => "GPU",
            Self::Queued => "run queue",
            Self::Mark => "mark",
            Self::Cut => "cut stack",
            Self::Label => "not code",
            Self::More => "more of its own",
            Self::Less => "less, or a callee has gone",
            Self::Same => "unchanged",
        }
    }

    /// `shade` is below [`SHADES`].
    pub fn colour(self, shade: u8) -> Colour {
        let pale = 226 - 2 * shade;
        match self {
            Self::Managed => Colour(110 + shade / 2, 190 + shade / 2, 110),
            Self::Native => Colour(236 + shade / 4, 125 + shade, 60 + shade / 3),
            Self::Inlined => Colour(252, 200 + shade / 2, 140 + shade / 2),
            Self::Kernel => Colour(100 + shade / 2, 160 + shade / 2, 235),
            Self::Gpu => Colour(90 + shade / 2, 195 + shade / 3, 180),
            Self::Queued => Colour(240, 120, 130),
            Self::Mark => Colour(190 + shade / 3, 150 + shade / 2, 235),
            Self::Cut => Colour(160, 160, 160),
            Self::Label => Colour(214, 214, 210),
            Self::More => Colour(255, pale, pale),
            Self::Less => Colour(pale, pale, 255),
            Self::Same => Colour(232, 232, 228),
        }
    }
}

pub const SHADES: u8 = 64;

/// It depends on the name alone, so a function looks the same in every graph.
pub fn shade_of(name: &str) -> u8 {
    (FxBuildHasher.hash_one(name) >> 32) as u8 % SHADES
}
