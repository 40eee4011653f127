//! The filters. Each is a file with its options, and what it keeps of a profile.

mod patterns;
pub mod values;

use std::ffi::OsString;

use clap::{Args, Command, FromArgMatches};

pub use self::containers::Containers;
pub use self::picks::Picks;
use super::QueryError;
use super::selection::{Cut, Selection};
use crate::model::{Period, Profile};

trait Filter {
    /// Whether any of its options was given. Otherwise it is not asked to narrow anything.
    fn is_set(&self) -> bool;

    /// `profile` is the whole one, whatever other filters have left out of `selection`.
    fn narrow(&self, profile: &Profile, selection: &mut Selection) -> Result<(), QueryError>;
}

macro_rules! filters {
    ($($file:ident => $options:ident,)*) => {
        $(mod $file;)*

        #[derive(Clone, Debug, Default, Args)]
        #[command(next_help_heading = "Filters")]
        pub struct Filters {
            $(#[command(flatten)] pub $file: $file::$options,)*
        }

        impl Filters {
            fn given(&self) -> impl Iterator<Item = &dyn Filter> {
                [$(&self.$file as &dyn Filter,)*].into_iter().filter(|it| it.is_set())
            }
        }
    };
}

// `--slowest` chooses among the spans in the tracks and the range, so those come before it.
filters! {
    processes => Processes,
    containers => Containers,
    threads => Threads,
    picks => Picks,
    range => TimeRange,
    focus => Focus,
    drop => Exclusion,
    mark => InsideMark,
    span => OneSpan,
    gpu_idle => WhileGpuIdle,
    no_kernel => NoKernel,
}

impl Filters {
    /// The options alone, as a command.
    pub fn command() -> Command {
        Self::augment_args(Command::new("filters").no_binary_name(true).disable_help_flag(true))
    }

    pub fn parse(
        options: impl IntoIterator<Item = impl Into<OsString> + Clone>,
    ) -> Result<Self, clap::Error> {
        Self::from_arg_matches(&Self::command().try_get_matches_from(options)?)
    }

    pub fn is_empty(&self) -> bool {
        self.given().next().is_none()
    }

    /// Whether any of them goes by when a sample was taken.
    pub fn need_times(&self) -> bool {
        let Self { picks, range, mark, span, gpu_idle, .. } = self;
        [picks as &dyn Filter, range, mark, span, gpu_idle].iter().any(|it| it.is_set())
    }

    /// Takes `--from` and `--to` out of them.
    pub fn take_period(&mut self) -> Period {
        Period { from: self.range.from.take(), to: self.range.to.take() }
    }

    pub fn set_period(&mut self, period: Period) {
        (self.range.from, self.range.to) = (period.from, period.to);
    }

    /// `None` if everything is kept.
    fn cut(&self, profile: &Profile) -> Result<Option<Cut>, QueryError> {
        if self.is_empty() {
            return Ok(None);
        }
        let mut selection = Selection::everything(profile);
        self.given().try_for_each(|filter| filter.narrow(profile, &mut selection))?;
        Ok(Some(Cut::new(profile, selection)))
    }

    pub fn apply(&self, profile: &mut Profile) -> Result<(), QueryError> {
        let Some(mut cut) = self.cut(profile)? else { return Ok(()) };
        for (index, chunk) in profile.chunks.iter_mut().enumerate() {
            *chunk = cut.chunk(index, chunk);
        }
        (profile.info, profile.open_spans) = cut.finish();
        Ok(())
    }

    /// Shows `look` the narrowed profile, and then puts back what was left out.
    pub fn peek<T>(
        &self,
        profile: &mut Profile,
        look: impl FnOnce(&Profile) -> T,
    ) -> Result<T, QueryError> {
        let Some(mut cut) = self.cut(profile)? else { return Ok(look(profile)) };
        let mut chunks =
            Vec::from_iter(profile.chunks.iter().enumerate().map(|(at, it)| cut.chunk(at, it)));
        let (mut info, mut open_spans) = cut.finish();
        let mut swap = |profile: &mut Profile| {
            std::mem::swap(&mut profile.chunks, &mut chunks);
            std::mem::swap(&mut profile.info, &mut info);
            std::mem::swap(&mut profile.open_spans, &mut open_spans);
        };
        swap(profile);
        let seen = look(profile);
        swap(profile);
        Ok(seen)
    }
}
