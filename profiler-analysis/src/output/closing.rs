//! What a person reads when a recording ends.

use std::cmp::Reverse;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::memory::{self, Growth};
use super::report::{self, Rows, Style};
use super::{advice, summary};
use crate::model::{Measure, ProbeKind, Span, WaitKind, span_flag};
use crate::order::SortRows;
use crate::query::{Frames, FunctionId, Group, Query, Share, abbreviated_apart};
use crate::text::{bytes, cut_in_middle, grouped, percent, printable};

const TOP_FUNCTIONS: usize = 10;
/// Of each list, when there is one of the user's functions and one of the rest.
const TOP_OF_EACH: usize = 6;
const TOP_OF_MEMORY: usize = 5;
const TOP_WAITS: usize = 5;
const TOP_MARKS: usize = 5;
const MAX_NAME_CHARS: usize = 80;
const MAX_PLACE_CHARS: usize = 28;
const HEADING: &str = "  Self   Total  Function";

/// `width` is that of the terminal, if there is one.
pub fn write(query: &mut Query, width: Option<usize>, out: &mut dyn Write) -> io::Result<()> {
    let summary = query.summary();
    let has_span = |is_wanted: fn(&Span) -> bool| query.profile.spans().any(is_wanted);
    let has_marks =
        has_span(|it| it.kind.is_mark() && !it.has(span_flag::PROBED | span_flag::THROW));
    let has_kernels = has_span(|it| it.kind.is_launched());
    let has_throws = has_span(|it| it.has(span_flag::THROW));
    let has_probes = query.profile.probe_hits().any(|it| it.kind != ProbeKind::Support);
    let is_empty =
        summary.cost.is_zero() && !(has_marks || has_kernels || has_throws || has_probes);
    if is_empty && summary.lost == 0 && query.measures.has(Measure::Cpu) {
        return writeln!(out, "{}", advice::for_no_samples(query));
    }
    summary::write_heading(query, out)?;
    query.sample_bias_note().iter().try_for_each(|note| writeln!(out, "  {note}"))?;
    let has_waits = query.measures.has(Measure::Wait) && summary.cost.get(Measure::OffCpu) > 0;
    let do_waits_lead = query.is_held_up();
    if query.measures.has_recorded_heap() {
        write_memory(query, width, out)?;
    }
    if !do_waits_lead {
        write_functions(query, width, out)?;
    }
    if has_waits {
        writeln!(out)?;
        write_waits(query, TOP_WAITS, width, out)?;
    }
    if do_waits_lead {
        write_functions(query, width, out)?;
    }

    let mut table = |rows: Rows, limit| {
        writeln!(out)?;
        match rows.write_table(limit, width, out)? {
            0 => Ok(()),
            more => writeln!(out, "and {} more", grouped(more as u64)),
        }
    };
    if has_marks {
        table(report::marks(query), TOP_MARKS)?;
    }
    if has_kernels {
        table(report::kernels(query), TOP_MARKS)?;
    }
    if has_probes {
        table(report::probes(query), TOP_FUNCTIONS)?;
    }
    if has_throws {
        table(report::exceptions(query), TOP_FUNCTIONS)?;
    }
    writeln!(out)?;
    query.hidden_note().iter().try_for_each(|note| writeln!(out, "{note}"))
}

/// The first wait paths. What the blamed thread was doing is too long for a narrow column, so
/// that is said of the first alone.
pub fn write_waits(
    query: &mut Query,
    limit: usize,
    width: Option<usize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    advice::run_queue(query).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    let Ok(waits) = report::wait_paths(query) else { return Ok(()) };
    let (mut columns, rows, _) = waits.into_parts();
    let rows = Vec::from_iter(rows.take(limit));
    let of_first = |key| rows.first()?[columns.iter().position(|it| it.key == key)?].as_str();
    let blame = of_first("blamed").zip(of_first("blamed_path")).filter(|it| !it.1.is_empty());
    let blame = blame.map(|(thread, path)| format!("The first waits for {thread}, in {path}"));
    let is_stuck = of_first("kind") == Some(WaitKind::Lock.name()) && of_first("blamed").is_none();
    let blame = blame.or(is_stuck.then(|| {
        "No thread was seen to release the first; `rprof stacks` names a mutex's holder".into()
    }));
    let time = columns.iter().position(|it| it.key == "wait_ns");
    let is_by_time = rows.is_sorted_by_key(|row| Reverse(time.and_then(|at| row[at].as_u64())));
    columns.iter_mut().filter(|it| it.key == "blamed_path").for_each(|it| it.style = Style::Hidden);
    Rows::new(columns, rows.into_iter()).write_table(limit, width, out)?;
    if !is_by_time {
        writeln!(out, "Waits that seem to hold up work come before longer ones that do not.")?;
    }
    blame.iter().try_for_each(|blame| writeln!(out, "{}", printable(blame)))
}

struct Row {
    function: FunctionId,
    own: u64,
    total: u64,
    /// Its hottest line, or else its module.
    place: Option<String>,
}

/// The user's own functions, and then the others in which much of the time ends.
fn write_functions(query: &mut Query, width: Option<usize>, out: &mut dyn Write) -> io::Result<()> {
    let measure = query.counted_for(query.measures.main);
    let (whole, shares) =
        (query.whole().get(measure), FxHashMap::from_iter(query.flat(Group::Function)));
    let has_own_list = query.showing().frames != Frames::All;
    let mut own = if has_own_list { query.own_code(measure) } else { Vec::new() };
    own.retain(|it| it.amount >= whole / 200);
    // A database that is recorded beside a service must not crowd out the service's source.
    let with_source = own.iter().filter(|it| it.line.number > 0).take(TOP_OF_EACH / 2);
    let with_source = Vec::from_iter(with_source.map(|it| it.function));
    own.sort_rows_by_key(|it| !with_source.contains(&it.function));
    let query_now = &*query;
    let row = |function, share: &Share| Row {
        function,
        own: share.own.get(measure),
        total: share.total.get(measure),
        place: module_of(query_now, function),
    };
    let mut own = Vec::from_iter(own.iter().take(TOP_FUNCTIONS).filter_map(|it| {
        let usual = row(it.function, shares.get(&it.function)?);
        Some(Row {
            own: it.amount,
            place: it.line.place(query_now.profile).or(usual.place),
            ..usual
        })
    }));

    let mut others = Vec::from_iter(shares.iter().filter(|(_, share)| share.own.get(measure) > 0));
    others.sort_rows_by_key(|&(&id, share)| {
        (Reverse(share.own.get(measure)), query.functions.name(id), id)
    });
    // Beside the user's own, a function must have 1% to be worth a line.
    let others =
        others.into_iter().take_while(|it| own.is_empty() || it.1.own.get(measure) > whole / 100);
    let others = others.filter(|it| own.is_empty() || !query.is_own(*it.0));
    let mut others = Vec::from_iter(others.take(TOP_FUNCTIONS).map(|(&id, share)| row(id, share)));
    let has_both = !own.is_empty() && !others.is_empty();
    if has_both {
        own.truncate(TOP_OF_EACH);
        others.truncate(TOP_OF_EACH);
    }
    own.sort_rows_by_key(|it| Reverse(it.own));

    let lists = [
        (" of yours, with the time that it spends elsewhere", &own),
        (" elsewhere: in a library, the kernel or nameless code", &others),
    ];
    if query.is_hung() && !shares.is_empty() {
        write!(out, "\nIt hardly ran, so functions go by wall time.")?;
    }
    for (whose, rows) in lists.into_iter().filter(|it| !it.1.is_empty()) {
        let whose = if has_both {
            whose
        } else if query.measures.has_recorded_heap() {
            ", by its time"
        } else {
            ""
        };
        writeln!(out, "\n{HEADING}{whose}")?;
        let figures = |row: &Row| {
            [row.own, row.total].map(|it| format!("{:>6}", percent(it, whole))).join("  ")
        };
        write_rows(query, rows, figures, width, out)?;
    }
    let kernel_time = advice::kernel_time(query);
    kernel_time
        .into_iter()
        .chain(advice::missing_symbols(query))
        .try_for_each(|it| writeln!(out, "{it}"))
}

/// Who holds most, who allocated most, and who mapped most if that is where the memory went.
fn write_memory(query: &mut Query, width: Option<usize>, out: &mut dyn Write) -> io::Result<()> {
    let (growth, whole) = (Growth::of(query), query.whole());
    growth.iter().try_for_each(|it| writeln!(out, "{}", it.in_words()))?;
    let is_elsewhere =
        growth.is_some_and(|it| it.is_elsewhere()) || whole[Measure::AllocBytes] == 0;
    if is_elsewhere {
        memory::own_allocators(query).try_for_each(|it| writeln!(out, "{it}"))?;
    }
    let [live, peak, allocated] =
        [Measure::LiveBytes, Measure::PeakBytes, Measure::AllocBytes].map(|it| whole[it]);
    let lists = [
        (Measure::LiveBytes, "Live", "holds it", live > peak / 20),
        (Measure::PeakBytes, "Peak", "held it", peak / 2 > live),
        (Measure::MappedBytes, "Mapped", "mapped it", is_elsewhere),
        (Measure::AllocBytes, "Allocated", "allocated it", allocated / 2 > live.max(peak)),
    ];
    for (measure, heading, deed, _) in lists.into_iter().filter(|it| it.3 && whole[it.0] > 0) {
        let sites = query.allocation_sites(measure);
        let rows =
            sites.iter().take(TOP_OF_MEMORY).filter(|it| it.amount > whole[measure] / 200).map(
                |it| Row {
                    function: it.function,
                    own: it.amount,
                    total: whole[measure],
                    place: it.line.place(query.profile).or_else(|| module_of(query, it.function)),
                },
            );
        writeln!(
            out,
            "\n{heading:>9}   Share  Function that {deed} (report --weight {})",
            measure.name()
        )?;
        let figures =
            |row: &Row| format!("{:>9}  {:>6}", bytes(row.own), percent(row.own, row.total));
        write_rows(query, &Vec::from_iter(rows), figures, width, out)?;
    }
    Ok(())
}

fn write_rows(
    query: &Query,
    rows: &[Row],
    figures: impl Fn(&Row) -> String,
    width: Option<usize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let places = rows.iter().map(|row| {
        let place = row.place.as_deref().map(|it| cut_in_middle(&printable(it), MAX_PLACE_CHARS));
        place.map(|it| format!("  ({it})")).unwrap_or_default()
    });
    let places = Vec::from_iter(places);
    let taken = rows.first().map_or(0, |it| figures(it).len() + 2)
        + places.iter().map(|it| it.chars().count()).max().unwrap_or(0);
    let room =
        width.map_or(MAX_NAME_CHARS, |width| width.saturating_sub(taken).clamp(20, MAX_NAME_CHARS));
    // A place that is given beside it need not be in its name too, unless two would read alike.
    let reading = |row: &Row| (query.functions.name(row.function), row.place.clone());
    let name = |row: &Row| match rows.iter().filter(|it| reading(it) == reading(row)).count() {
        1 if row.place.is_some() => printable(query.functions.name(row.function)).into_owned(),
        _ => printable(&query.unique_label(row.function)).into_owned(),
    };
    let labels = Vec::from_iter(rows.iter().map(name));
    for ((row, name), place) in rows.iter().zip(abbreviated_apart(&labels, room)).zip(places) {
        writeln!(out, "{}  {name}{place}", figures(row))?;
    }
    Ok(())
}

/// Unless it has no other name than that.
fn module_of(query: &Query, function: FunctionId) -> Option<String> {
    let module = query.module_name(function)?;
    (!query.functions.is_unnamed(query.profile, function)).then(|| module.into())
}
