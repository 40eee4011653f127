//! `rprof report`, `export` and `diff`: the commands that read profiles.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};
use tracing::warn;

use super::args::{DiffArgs, ExportArgs, InputArgs, ReportArgs};
use super::outputs::{announce, prepare, print, width_of, wrapped};
use super::{USAGE_ERROR, memory};
use crate::binary::symbols::DebugSources;
use crate::import::{self, Loaded};
use crate::model::{Measure, Profile, Samples};
use crate::output::report::{self, Request, View};
use crate::output::{self, Format, Shape, advice};
use crate::query::diff::{Diff, Scale, match_processes};
use crate::query::{
    Filters, Frames, Group, Query, QueryError, SUMMED_WITH_WAITS, Show, check_weight,
};
use crate::resolve::naming::name_unnamed;
use crate::saving::{Output, partial_path};
use crate::{perf_data, text};

/// Apart from 1 for an error and 2 for bad usage.
const REGRESSION: u8 = 3;
const TABLE_ROWS: usize = 30;
const LEADING_WAITS: usize = 5;
const TREE_ROWS: usize = 200;

pub fn report(args: &ReportArgs) -> Result<ExitCode> {
    match (args.view, &args.function) {
        (View::Callers, None) => bail!("--view callers needs --function NAME"),
        (View::Callees, None) => bail!("--view callees needs --function NAME"),
        (View::Flat | View::Callers | View::Callees | View::Lines, _) | (_, None) => {}
        _ => bail!(
            "--function goes with --view flat, callers, callees or lines; --focus narrows any view"
        ),
    }
    memory::refuse_what_does_not_fit(&[&args.file]);
    let samples = timed_or_summed(args.view.needs_times());
    let profile = open(&args.file, &args.input, args.layout.weight, samples)?.profile;
    let mut query = Query::new(&profile);
    let is_table = !args.json && !args.csv;
    let frames = &args.layout.frames;
    query.show(if is_table { frames.for_people() } else { frames.for_programs() });
    // Whoever asks about a function wants it shown, scaffolding or not.
    if let Some(name) = args.function.as_deref().filter(|name| query.hides_function(name)) {
        query.show(Show { frames: frames.show.unwrap_or(Frames::All), ..query.showing().clone() });
        if query.showing().frames != Frames::Auto && query.hides_function(name) {
            warn!("{name} is hidden by --show, --hide or --no-inlines");
        }
    }
    let usual = if matches!(args.view, View::Tree | View::Callers | View::Callees) {
        TREE_ROWS
    } else {
        TABLE_ROWS
    };
    let limit = row_limit(args.top, if is_table { usual } else { usize::MAX });
    let request = Request {
        view: args.view,
        by: args.layout.by,
        function: args.function.as_deref(),
        threads: args.layout.threads,
        weight: args.layout.weight,
        sort: args.sort,
        hide_small: is_table && args.top.is_none(),
        is_table,
        limit,
    };
    let mut heading = Vec::new();
    output::summary::write_heading(&query, &mut heading)?;
    if args.view.has_stacks() {
        query.hidden_note().iter().try_for_each(|note| writeln!(heading, "{note}"))?;
    }
    write_basis(&query, args, &mut heading)?;
    let width = width_of(io::stdout());
    let mut footing = Vec::new();
    if is_table
        && args.view == View::Flat
        && args.function.is_none()
        && args.layout.by == Group::Function
    {
        write_leads(&mut query, args, width, &mut heading)?;
        footing.extend(advice::missing_symbols(&mut query));
    }
    let mut rows = report::rows(&mut query, &request).map_err(|error| match error {
        QueryError::NoSuchFunction { .. } if request.by != Group::Function => {
            anyhow!("{error}; with --by, --function takes the name of a group")
        }
        error => error.into(),
    })?;
    let matched = report::matched_in_words(request.function.unwrap_or_default(), &rows.matched);
    match matched {
        Some(matched) if is_table => writeln!(heading, "{}", text::printable(&matched))?,
        Some(matched) if rows.matched.len() > 1 => warn!("{matched}"),
        _ => {}
    }
    print(|out| {
        if args.json {
            return rows.take(limit).write_json(&[], out);
        } else if args.csv {
            return rows.take(limit).write_csv(out);
        }
        wrapped(width, out, |out| {
            out.write_all(&heading)?;
            writeln!(out)?;
            if !rows.has_any() {
                writeln!(out, "No rows: the selection has nothing for this view")?;
            }
            if let more @ 1.. = rows.write_table(limit, width, out)? {
                writeln!(out, "and {} more; --top 0 shows all", text::grouped(more as u64))?;
            }
            footing.iter().try_for_each(|advice| writeln!(out, "\n{advice}"))
        })
    })?;
    Ok(ExitCode::SUCCESS)
}

/// What a table's figures are, where its heading would suggest something else.
fn write_basis(query: &Query, args: &ReportArgs, out: &mut dyn Write) -> io::Result<()> {
    let (measures, asked) = (&query.measures, args.layout.weight);
    let weight = match args.view {
        View::Tree | View::Callers | View::Callees => measures.weight_of_tree(asked),
        View::Flat | View::Lines => measures.weight(asked),
        View::Threads if measures.has(Measure::Runnable) => {
            return writeln!(
                out,
                "Each thread's CPU time is the kernel's exact count; the total above comes from samples"
            );
        }
        _ => return Ok(()),
    };
    if weight != query.profile.info.measures.main {
        writeln!(out, "Percentages are of {}", measures.title(weight))?;
    }
    Ok(())
}

/// What the list of functions alone would leave a reader to find out.
fn write_leads(
    query: &mut Query,
    args: &ReportArgs,
    width: Option<usize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (weight, is_unfiltered) = (args.layout.weight, args.input.filters.is_empty());
    if query.is_held_up() && weight.is_none() {
        writeln!(out)?;
        return output::closing::write_waits(query, LEADING_WAITS, width, out);
    } else if query.whole().is_zero() && query.profile.info.frequency > 0 && is_unfiltered {
        return writeln!(out, "{}", advice::for_no_samples(query));
    }
    let own = advice::own_code(query, query.measures.weight(weight));
    own.iter().try_for_each(|own| writeln!(out, "{own}"))
}

pub fn export(args: &ExportArgs) -> Result<ExitCode> {
    let outputs = prepare(&args.outputs, Format::ALL, args.graph.format)?;
    memory::refuse_what_does_not_fit(&[&args.file]);
    let samples = timed_or_summed(outputs.iter().any(|it| it.format.has_times()));
    let (mut profile, shape) = (
        open(&args.file, &args.input, args.graph.layout.weight, samples)?.profile,
        args.graph.shape(),
    );
    note_unused_layout(&outputs, shape);
    if !args.input.filters.is_empty() {
        let is_input = |it: &&Output| {
            it.path
                .canonicalize()
                .is_ok_and(|it| args.file.canonicalize().is_ok_and(|file| file == it))
        };
        if let Some(output) = outputs.iter().find(is_input).filter(|_| !profile.has_activity()) {
            bail!("will not replace {} with an empty selection of itself", output.path.display());
        }
        profile = profile.compacted();
    }
    if args.no_command_lines {
        let title = args.file.file_name().unwrap_or_default().to_string_lossy();
        profile = profile.without_command_lines(title.into());
    }
    let mut query = Query::new(&profile);
    let weight = query.measures.weight(shape.weight);
    let is_uneven = weight == query.measures.of_sample_weights()
        && query.measures.has_real_samples()
        && query.counted_for(weight) == weight;
    if is_uneven && outputs.iter().any(|it| it.format == Format::Folded) {
        let unit = if weight == Measure::Cpu {
            "microseconds".into()
        } else {
            query.measures.title(weight)
        };
        warn!(
            "the samples differ in weight, so the folded stacks count {unit}; `--weight samples` counts samples"
        );
    }
    let results = outputs
        .iter()
        .map(|output| (output, output.write(&mut query, shape, &args.graph.layout.frames)));
    Ok(if announce(results) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub fn diff(args: &DiffArgs) -> Result<ExitCode> {
    let outputs = prepare(&args.outputs, output::diff::FORMATS, args.graph.format)?;
    if args.json && outputs.iter().any(Output::is_standard_output) {
        bail!("cannot write both --json and -o - to standard output");
    }
    let (shape, input) = (args.graph.shape(), &args.input);
    memory::refuse_what_does_not_fit(&Vec::from_iter(
        [&*args.before].into_iter().chain(args.after.as_deref()),
    ));
    let [mut before, after] = match &args.after {
        Some(after) => {
            let open = |path| open(path, input, shape.weight, SUMMED_WITH_WAITS);
            [open(&args.before)?, open(after)?]
        }
        None if !is_differential(&args.before) => {
            warn!(
                "diff needs two profiles, or one file (not a pipe) of folded stacks with two counts on each line"
            );
            return Ok(USAGE_ERROR.into());
        }
        None => {
            if args.fail_above.is_some() {
                warn!(
                    "the noise floor takes these counts for samples. `rprof diff -o` writes \
                     microseconds or bytes, so gate on the two profiles that it was given"
                );
            }
            let column = |name: &str| {
                open_event(&args.before, input, shape.weight, SUMMED_WITH_WAITS, Some(name.into()))
            };
            [column("before")?, column("after")?]
        }
    };
    match_processes(&mut before.profile, &after.profile);
    let mut queries = [&before.profile, &after.profile].map(Query::new);
    let per_second = (args.per_second || args.absolute).then_some(args.per_second);
    let scale = Scale::of(&queries, shape.weight, per_second)?;
    let rates = queries.each_ref().map(|query| query.profile.info.frequency);
    if scale.measure == Measure::Samples && shape.weight.is_none() && rates[0] != rates[1] {
        warn!("comparing counts of samples, as one profile has no times; -F gives its rate");
    }

    // The verdict must not hang on how it is shown, so idle threads stay.
    // Folded stacks lack the files by which scaffolding is known, so less of theirs would be hidden.
    let [is_folded, other] = queries.each_ref().map(|it| it.profile.info.engine == "folded");
    let asked = args.graph.layout.frames.show.or((is_folded != other).then_some(Frames::All));
    let show = |queries: &mut [Query; 2], show: Show| {
        let frames = asked.unwrap_or(show.frames);
        let show = Show { frames, hides_idle: false, is_for_people: false, ..show };
        queries.iter_mut().for_each(|query| query.show(show.clone()));
    };
    let frames = &args.graph.layout.frames;
    show(&mut queries, if args.json { frames.for_programs() } else { frames.for_people() });
    let diff = Diff::of(&mut queries, scale, shape.by);
    let note = queries[1].hidden_note();
    if let Some(flaw) = args.fail_above.and_then(|_| diff.flaw(&queries)) {
        bail!("cannot judge --fail-above: one of the profiles {flaw}");
    }
    let advice = output::diff::advice(&diff, &queries).filter(|_| shape.weight.is_none());
    if !outputs.iter().any(Output::is_standard_output) {
        let width = width_of(io::stdout());
        print(|out| match args.json {
            true => output::diff::write_json(&diff, out),
            false => wrapped(width, out, |out| {
                output::diff::write_tables(&diff, note.as_deref(), args.top, width, out)?;
                advice.iter().try_for_each(|advice| writeln!(out, "\n{advice}"))
            }),
        })?;
    }
    let mut write = |it: &Output| {
        show(&mut queries, it.format.show(frames));
        it.replace_with(|out| output::diff::write_graph(it.format, &mut queries, &diff, shape, out))
    };
    if !announce(outputs.iter().map(|it| (it, write(it)))) {
        return Ok(ExitCode::FAILURE);
    }
    let Some(limit) = args.fail_above.filter(|&limit| diff.grew_by_more_than(limit)) else {
        return Ok(ExitCode::SUCCESS);
    };
    warn!("grew by more than {limit}%: {}", output::diff::verdict(&diff));
    Ok(REGRESSION.into())
}

fn is_differential(path: &Path) -> bool {
    let options = import::Options { event: Some("before".into()), frequency: None };
    path.is_file()
        && import::load(path, &options).is_ok_and(|it| it.profile.info.engine == "folded")
}

fn note_unused_layout(outputs: &[Output], shape: Shape) {
    let is_asked =
        shape.reverse || shape.threads || shape.weight.is_some() || shape.by != Group::Function;
    if is_asked && !outputs.iter().any(|it| matches!(it.format, Format::Svg | Format::Folded)) {
        warn!("--by, --reverse, --threads and --weight shape only .svg and .folded");
    }
}

fn row_limit(top: Option<usize>, usual: usize) -> usize {
    top.map_or(usual, |top| if top == 0 { usize::MAX } else { top })
}

fn timed_or_summed(needs_times: bool) -> Samples {
    if needs_times { Samples::Timed } else { SUMMED_WITH_WAITS }
}

pub fn open(
    path: &Path,
    input: &InputArgs,
    weight: Option<Measure>,
    samples: Samples,
) -> Result<Loaded> {
    open_event(path, input, weight, samples, input.event.clone())
}

fn open_event(
    path: &Path,
    input: &InputArgs,
    weight: Option<Measure>,
    samples: Samples,
    event: Option<String>,
) -> Result<Loaded> {
    let (options, mut filters) =
        (import::Options { event, frequency: input.frequency }, input.filters.clone());
    let names = input.names.sources();
    let samples = |filters: &Filters| if filters.need_times() { Samples::Timed } else { samples };
    let loaded = if is_agents_folder(path) {
        let period = filters.take_period();
        let cut = |part: &mut Profile, period| {
            let mut range = Filters::default();
            range.set_period(period);
            range.apply(part).is_ok()
        };
        let (loaded, period) = import::load_folder(path, period, samples(&filters), cut)?;
        filters.set_period(period);
        loaded
    } else {
        perf_data::load(path, &options, samples(&filters), &names)?
    };
    narrow(path, loaded, &filters, weight, &names)
}

pub fn is_agents_folder(path: &Path) -> bool {
    path.is_dir() && !perf_data::is_directory(path)
}

/// Names and filters what has been read from `path`, and says what is wrong with it.
pub fn narrow(
    path: &Path,
    mut loaded: Loaded,
    filters: &Filters,
    weight: Option<Measure>,
    names: &DebugSources,
) -> Result<Loaded> {
    crate::system::allocator::return_free_memory();
    let Loaded { profile, notices } = &mut loaded;
    name_unnamed(profile, names);
    let partial = partial_path(path, 1);
    if partial.exists() {
        notices.push(format!("an unfinished recording is in {}", partial.display()));
    }
    check_weight(&profile.measures(), weight)
        .and_then(|()| filters.apply(profile))
        .context(path.display().to_string())?;
    if !profile.has_activity() && !filters.is_empty() {
        let has_tags = !filters.mark.tags.is_empty();
        let list = if has_tags { "spans` lists the tags" } else { "threads` lists the threads" };
        notices.push(format!("nothing matches the filters; `--view {list}"));
    }
    for notice in profile.info.flaws.iter().chain(&*notices) {
        warn!("{}: {notice}", path.display());
    }
    Ok(loaded)
}
