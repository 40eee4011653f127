//! `rprof report`, `export` and `diff`: the commands that read profiles.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use super::args::{DiffArgs, ExportArgs, InputArgs, ReportArgs};
use super::complain;
use super::outputs::{announce, prepare, print};
use crate::import::{self, Loaded};
use crate::model::{LossKind, Profile};
use crate::output::report::{self, Request, View};
use crate::output::{self, Format, Shape};
use crate::query::diff::{Diff, Scale, match_processes};
use crate::query::{Group, Query, Weight};
use crate::resolve::symbols::name_unnamed;
use crate::saving::{Output, partial_path};
use crate::text;

/// Apart from 1 for an error and 2 for bad usage.
const REGRESSION: u8 = 3;
const TABLE_ROWS: usize = 30;
const TREE_ROWS: usize = 200;
const DIFF_ROWS: usize = 15;

pub fn report(args: &ReportArgs) -> Result<ExitCode> {
    match (args.view, &args.function) {
        (View::Callers, None) => bail!("--view callers needs --function NAME"),
        (View::Flat | View::Callers | View::Lines, _) | (_, None) => {}
        _ => bail!("--function goes with --view flat, callers or lines; --focus narrows any view"),
    }
    let profile = open(&args.file, &args.input, args.layout.weight)?.profile;
    let mut query = Query::new(&profile);
    let is_table = !args.json && !args.csv;
    let usual =
        if matches!(args.view, View::Tree | View::Callers) { TREE_ROWS } else { TABLE_ROWS };
    let limit = row_limit(args.top, if is_table { usual } else { usize::MAX });
    let request = Request {
        view: args.view,
        by: args.layout.by,
        function: args.function.as_deref(),
        threads: args.layout.threads,
        weight: args.layout.weight,
        hide_small: is_table && args.top.is_none(),
        is_table,
        limit,
    };
    let mut heading = Vec::new();
    output::summary::write_heading(&query, &mut heading)?;
    let rows = report::rows(&mut query, &request)?;
    print(|out| {
        if args.json {
            return rows.take(limit).write_json(&[], out);
        } else if args.csv {
            return rows.take(limit).write_csv(out);
        }
        out.write_all(&heading)?;
        writeln!(out)?;
        match rows.write_table(limit, out)? {
            0 => Ok(()),
            more => writeln!(out, "and {} more; --top 0 shows all", text::grouped(more as u64)),
        }
    })?;
    Ok(ExitCode::SUCCESS)
}

pub fn export(args: &ExportArgs) -> Result<ExitCode> {
    let outputs = prepare(&args.outputs, Format::ALL)?;
    let mut profile = open(&args.file, &args.input, args.graph.layout.weight)?.profile;
    note_unused_layout(&outputs, args.graph.shape());
    if args.input.is_filtered() {
        profile = profile.compacted();
    }
    let mut query = Query::new(&profile);
    let results =
        outputs.iter().map(|output| (output, output.write(&mut query, args.graph.shape())));
    Ok(if announce(results) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub fn diff(args: &DiffArgs) -> Result<ExitCode> {
    let outputs = prepare(&args.outputs, output::diff::FORMATS)?;
    let shape = args.graph.shape();
    let mut loaded = [
        open(&args.before, &args.input, shape.weight)?,
        open(&args.after, &args.input, shape.weight)?,
    ];
    let [before, after] = &mut loaded;
    match_processes(&mut before.profile, &after.profile);
    let profiles = loaded.each_ref().map(|it| &it.profile);
    let events =
        profiles.map(|it| if it.info.event.is_empty() { "samples" } else { &it.info.event });
    if events[0] != events[1] && !profiles.iter().all(|it| it.info.has_cpu_time) {
        bail!("cannot compare {} with {}; choose with --event", events[0], events[1]);
    }
    let mut queries = profiles.map(Query::new);
    let per_second = (args.per_second || args.absolute).then_some(args.per_second);
    let scale = Scale::of(&queries, shape.weight.unwrap_or(Weight::Cpu), per_second)
        .context("--per-second needs the length of both profiles")?;
    let rates = profiles.each_ref().map(|profile| profile.info.frequency);
    if !scale.is_time && rates[0] != rates[1] {
        complain("comparing counts of samples, as one profile has no times; -F gives its rate");
    }

    let diff = Diff::of(&mut queries, scale, shape.by);
    if let Some(flaw) = args.fail_above.and_then(|_| unfit_to_judge(&loaded, &diff)) {
        bail!("cannot judge --fail-above: one of the profiles {flaw}");
    }
    print(|out| match args.json {
        true => output::diff::write_json(&diff, out),
        false => output::diff::write_tables(&diff, row_limit(args.top, DIFF_ROWS), out),
    })?;
    let mut write = |it: &Output| {
        it.replace_with(|out| output::diff::write_graph(it.format, &mut queries, &diff, shape, out))
    };
    if !announce(outputs.iter().map(|it| (it, write(it)))) {
        return Ok(ExitCode::FAILURE);
    }
    let Some(limit) = args.fail_above.filter(|&limit| diff.grew_by_more_than(limit)) else {
        return Ok(ExitCode::SUCCESS);
    };
    complain(format_args!("grew by more than {limit}%: {}", output::diff::verdict(&diff)));
    Ok(REGRESSION.into())
}

/// A gate that passes because time is missing is worse than one that refuses.
fn unfit_to_judge(loaded: &[Loaded; 2], diff: &Diff) -> Option<&'static str> {
    let lost_too_many = |profile: &Profile| {
        profile.lost(LossKind::Samples) > profile.samples().count() as u64 / 100
    };
    if diff.totals.contains(&0.0) {
        Some("is empty")
    } else if diff.scale.seconds.is_none() && loaded.iter().any(|it| it.is_cut_short) {
        Some("is cut short")
    } else {
        loaded.iter().any(|it| lost_too_many(&it.profile)).then_some("lost over 1% of its samples")
    }
}

fn note_unused_layout(outputs: &[Output], shape: Shape) {
    let is_asked =
        shape.reverse || shape.threads || shape.weight.is_some() || shape.by != Group::Function;
    if is_asked && !outputs.iter().any(|it| matches!(it.format, Format::Svg | Format::Folded)) {
        complain("--by, --reverse, --threads and --weight shape only .svg and .folded");
    }
}

fn row_limit(top: Option<usize>, usual: usize) -> usize {
    top.map_or(usual, |top| if top == 0 { usize::MAX } else { top })
}

pub fn open(path: &Path, input: &InputArgs, weight: Option<Weight>) -> Result<Loaded> {
    let options = import::Options { event: input.event.clone(), frequency: input.frequency };
    let (mut loaded, period) = match path.is_dir() {
        true => import::load_folder(path, input.period())?,
        false => (import::load(path, &options)?, input.period()),
    };
    let Loaded { profile, notices, .. } = &mut loaded;
    name_unnamed(profile, &input.names.sources(), |text| complain(text));
    let partial = partial_path(path, 1);
    if partial.exists() {
        notices.push(format!("an unfinished recording is in {}", partial.display()));
    }
    let narrowed = weight.map_or(Ok(()), |weight| weight.check_in(profile));
    narrowed
        .and_then(|()| input.filter(period.offsets(profile)?).apply(profile))
        .context(path.display().to_string())?;
    let is_empty = profile.samples().next().is_none()
        && profile.blocks().next().is_none()
        && profile.spans().next().is_none()
        && profile.has_timestamps();
    if is_empty && input.is_filtered() {
        let list =
            if input.has_tags() { "spans` lists the tags" } else { "threads` lists the threads" };
        notices.push(format!("nothing matches the filters; `--view {list}"));
    }
    for notice in notices {
        complain(format_args!("{}: {notice}", path.display()));
    }
    Ok(loaded)
}
