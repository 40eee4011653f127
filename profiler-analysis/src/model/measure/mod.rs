//! What a profile measures: samples, kinds of time, bytes.
//!
//! Each measure is described in a file of its own. Columns, JSON keys, pprof's sample types,
//! `--weight` and the viewer's menu all derive from those descriptions and from the list below.

mod definition;
mod set;
mod unit;

use clap::ValueEnum;
use clap::builder::PossibleValue;

pub use self::definition::{Amounts, Context, Definition, Field, Kind};
pub use self::set::{ForeignMeasure, Measures};
pub use self::unit::Unit;

macro_rules! measures {
    ($($file:ident => $variant:ident,)*) => {
        $(mod $file;)*

        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Measure {
            $($variant,)*
        }

        impl Measure {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn definition(self) -> &'static Definition {
                match self {
                    $(Self::$variant => &$file::DEFINITION,)*
                }
            }
        }
    };
}

// In the order of columns, menus and pprof's sample types. Files store names, so it may change.
measures! {
    samples => Samples,
    cpu => Cpu,
    wall => Wall,
    off_cpu => OffCpu,
    sleep => Sleep,
    wait => Wait,
    runnable => Runnable,
    gpu => Gpu,
    alloc_objects => AllocObjects,
    alloc_bytes => AllocBytes,
    live_objects => LiveObjects,
    live_bytes => LiveBytes,
    peak_bytes => PeakBytes,
    leaked_bytes => LeakedBytes,
    mapped_bytes => MappedBytes,
    foreign => Foreign,
}

impl Measure {
    /// What every profile with blocked time has. Only some also have [`Self::Runnable`].
    pub const OFF_CPU: [Self; 4] = [Self::Wall, Self::OffCpu, Self::Sleep, Self::Wait];

    /// What a recording of the heap has.
    pub const HEAP: [Self; 7] = [
        Self::AllocObjects,
        Self::AllocBytes,
        Self::LiveObjects,
        Self::LiveBytes,
        Self::PeakBytes,
        Self::LeakedBytes,
        Self::MappedBytes,
    ];

    pub fn name(self) -> &'static str {
        self.definition().name
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|it| it.name() == name)
    }
}

impl ValueEnum for Measure {
    fn value_variants<'a>() -> &'a [Self] {
        Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name()).help(self.definition().help))
    }
}
