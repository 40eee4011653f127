//! Shows a profile that was accepted, since a bad id or number in it panics only later.
//!
//! All the views together would take too long for each input, so its first two bytes choose.

use std::io::sink;

use clap::ValueEnum;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use crate::model::Profile;
use crate::output::report::{self, Request, View};
use crate::output::{Format, Shape, diff, summary};
use crate::query::diff::{Diff, Scale};
use crate::query::{Group, Query, ShowOptions};
use crate::testing::{any_profile, filters, seeded};

/// The reports, the formats and a diff.
fn count() -> usize {
    View::value_variants().len() + Format::ALL.len() + 1
}

/// Profiles that between them have every kind of event.
pub fn examples() -> Vec<Profile> {
    let mut runner = TestRunner::new(seeded());
    (0..3).filter_map(|_| Some(any_profile().new_tree(&mut runner).ok()?.current())).collect()
}

/// An input for each view and for each file, taking both in turn.
pub fn seeds(files: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    let seed = |at: usize| [&[at as u8, 0][..], &files[at % files.len()]].concat();
    (0..count().max(files.len())).map(seed).collect()
}

/// Returns whether the rest of the input opened.
pub fn open_and_show(input: &[u8], open: impl FnOnce(&[u8]) -> Option<Profile>) -> bool {
    let [view, options, file @ ..] = input else { return false };
    open(file).map(|profile| show(profile, *view, *options)).is_some()
}

const FILTERS: [&str; 8] = [
    "",
    "--from 1us --to 9ms",
    "--pid 1 --no-kernel",
    "--process app",
    "--mark request",
    "--mark request --slowest 50",
    "--gpu-idle",
    "--drop step --from 2ms",
];

/// A view may refuse a profile, so errors are no findings.
pub fn show(mut profile: Profile, view: u8, options: u8) {
    if filters(FILTERS[usize::from(options & 7)]).apply(&mut profile).is_err() {
        return;
    } else if options & 7 != 0 {
        profile = profile.compacted();
    }
    let (views, groups) = (View::value_variants(), Group::value_variants());
    let by = groups[usize::from(options >> 3 & 7) % groups.len()];
    let (threads, reverse) = (options & 64 != 0, options & 128 != 0);
    let (mut query, number) = (Query::new(&profile), usize::from(view) % count());
    let show = ShowOptions { fold_recursion: threads, ..ShowOptions::default() };
    query.show(if reverse { show.for_people() } else { show.for_programs() });
    if let Some(&view) = views.get(number) {
        let function = matches!(view, View::Callers | View::Callees).then_some("a::A::run");
        let request = Request {
            view,
            by,
            function,
            threads,
            weight: None,
            sort: None,
            hide_small: reverse,
            is_table: true,
            limit: 30,
        };
        let _ = summary::write_heading(&query, &mut sink());
        let _ = report::rows(&mut query, &request)
            .map(|rows| rows.write_table(30, Some(80), &mut sink()));
    } else if let Some(format) = Format::ALL.get(number - views.len()) {
        let _ = format.write(&mut query, Shape { threads, reverse, by, weight: None }, &mut sink());
    } else {
        let mut both = [query, Query::new(&profile)];
        let scale = Scale::of(&both, Some(profile.measures().weight_of_tree(None)), None);
        let _ = scale.map(|it| {
            diff::write_tables(&Diff::of(&mut both, it, by), None, None, Some(20), &mut sink())
        });
    }
}
