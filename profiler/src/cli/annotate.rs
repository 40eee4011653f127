//! `rprof annotate`.

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use tracing::warn;

use super::args::AnnotateArgs;
use super::outputs::{print, width_of};
use super::{analyse, memory};
use crate::annotate::LocalFiles;
use crate::model::Measure;
use crate::output::listing;
use crate::query::SUMMED_WITH_WAITS;
use crate::query::{Frames, Query, Show};
use crate::text::printable;

/// A function that is blocked for this many times its CPU time is listed by wall time.
const MOSTLY_BLOCKED: u64 = 10;

pub fn run(args: &AnnotateArgs) -> Result<ExitCode> {
    memory::refuse_what_does_not_fit(&[&args.file]);
    let profile = analyse::open(&args.file, &args.input, args.weight, SUMMED_WITH_WAITS)?.profile;
    let mut query = Query::new(&profile);
    query.show(if args.json { args.frames.for_programs() } else { args.frames.for_people() });
    // Whoever asks about a function wants it shown, scaffolding or not.
    if query.hides_function(&args.function) {
        query.show(Show {
            frames: args.frames.show.unwrap_or(Frames::All),
            ..query.showing().clone()
        });
    }
    let search = args.sources.search(&args.input.names);
    let mut weight = query.measures.weight(args.weight);
    if args.weight.is_none() && query.measures.has(Measure::OffCpu) {
        let cost = query.annotations(&args.function, weight)?[0].share.total;
        if cost.get(Measure::Cpu) < cost.get(Measure::OffCpu) / MOSTLY_BLOCKED {
            weight = Measure::Wall;
        }
    }
    let mut files = LocalFiles::new(&search, &profile.info);
    let listings = listing::listings(&mut query, &args.function, weight, args.asm, &mut files)?;
    let width = width_of(io::stdout());
    print(|out| {
        if args.json {
            let notes = Vec::from_iter(listings.iter().flat_map(|it| it.notes.clone()));
            notes.iter().for_each(|note| warn!("{}", printable(note)));
            return listing::rows(&query, listings).write_json(&[("notes", json!(notes))], out);
        }
        listings.iter().enumerate().try_for_each(|(at, listing)| {
            write!(out, "{}", if at > 0 { "\n" } else { "" })?;
            listing::write_text(&query, listing, weight, args.all, width, out)
        })
    })?;
    Ok(ExitCode::SUCCESS)
}
