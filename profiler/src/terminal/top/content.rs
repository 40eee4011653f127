//! What a page shows, as text that no longer needs the profile.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::flame::Flame;
use super::navigation::{HELP, Page, PageKind, Scope};
use super::table::Table;
use crate::model::{Cost, Measure, Pid};
use crate::order::SortRows;
use crate::output::report::{self, Column, Request, Rows, Style, View};
use crate::output::{advice, summary};
use crate::query::{Group, Query, QueryError};
use crate::text::{cut_to_width, printable, shortened};

const MOST_ROWS: usize = 200;
const TARGET_CHARS: usize = 28;
const PROCESSES_IN_A_LINE: usize = 5;

/// What a row, or a frame of the flame graph, stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Function(String),
    Process(String),
    Thread(u32),
}

pub enum Body {
    /// In place of a table.
    Notice(String),
    Table(Table),
    Overview {
        processes: Table,
        functions: Table,
        is_on_processes: bool,
    },
    Flame(Flame),
}

pub struct Content {
    page: Page,
    pub title: String,
    pub totals: String,
    /// What was lost or cut, and what is hidden.
    pub notes: Vec<String>,
    pub body: Body,
    /// The hottest, for `--once`.
    processes: String,
}

impl Default for Content {
    fn default() -> Self {
        Self::failed("Waiting for the first samples".into())
    }
}

impl Content {
    pub fn failed(why: String) -> Self {
        let (page, title, totals, notes, processes) = Default::default();
        Self { page, title, totals, notes, processes, body: Body::Notice(why) }
    }

    pub fn of(query: &mut Query, page: &Page, search: &str, width: u16) -> Self {
        let heading = summary::heading(query);
        let subject = match &page.scope {
            Scope::Everything => shortened(&query.profile.info.target, TARGET_CHARS),
            Scope::Process(name) => name.clone(),
            Scope::Thread(tid) => format!("thread {tid}"),
        };
        let title = match &page.kind {
            PageKind::Overview => subject,
            PageKind::Callers(name) => format!("callers of {name}, in {subject}"),
            PageKind::Callees(name) => format!("callees of {name}, in {subject}"),
            PageKind::Threads => format!("threads of {subject}"),
            PageKind::Waits => format!("waits of {subject}"),
            PageKind::Help => "keys".into(),
            PageKind::Flame(_) => format!("flame graph of {subject}"),
        };
        let mut notes = if heading.is_flawed { heading.troubles } else { Vec::new() };
        if let Some(heap) = heading.heap {
            let has_blocks = query.whole()[Measure::AllocBytes] > 0;
            query.measures.main =
                if has_blocks { Measure::LiveBytes } else { Measure::MappedBytes };
            let deed = if has_blocks { "allocated" } else { "mapped" };
            notes.extend([
                heap,
                format!("Shares are of what was {deed} in these seconds, and is still held"),
            ]);
        }
        if page.kind == PageKind::Overview {
            notes.extend(advice::own_code(query, query.measures.main));
        }
        // The options come first, because the end of a line may be cut off.
        notes.extend(
            query.hidden().map(|(what, how)| format!("To see what is hidden: {how} ({what})")),
        );
        let loads = if page.kind == PageKind::Overview { loads(query) } else { Vec::new() };
        let describe = |it: &Load| format!("{} {:.0}%", it.name, it.percent);
        let processes =
            Vec::from_iter(loads.iter().take(PROCESSES_IN_A_LINE).map(describe)).join(", ");
        let body = body(query, &page.kind, loads, search, width).unwrap_or_else(|error| {
            Body::Notice(match error {
                QueryError::NoOffCpu(_) => {
                    "Waits are followed only with `rprof top --off-cpu`".into()
                }
                QueryError::NoSuchFunction { .. } => "It has not run in these seconds".into(),
                other => other.to_string(),
            })
        });
        Self { page: page.clone(), title, totals: heading.totals, notes, body, processes }
    }

    /// The overview as plain text.
    pub fn lines(&self, rows: usize, width: usize) -> Vec<String> {
        let mut lines = vec![self.totals.clone()];
        lines
            .extend((!self.processes.is_empty()).then(|| format!("Processes: {}", self.processes)));
        if let Body::Overview { functions, .. } = &self.body
            && !functions.rows.is_empty()
        {
            lines.extend([String::new(), functions.heading.clone()]);
            lines.extend(functions.rows.iter().take(rows).map(|row| row.text.clone()));
        }
        let fit = |line: String| cut_to_width(&printable(&line), width);
        let notes = self.notes.iter().map(|it| printable(it).into());
        lines.into_iter().map(fit).chain(notes).collect()
    }

    /// Keeps the selection on the same thing as the rows change places.
    pub fn take_selection_from(&mut self, earlier: &Self) {
        match (&mut self.body, &earlier.body) {
            _ if self.page != earlier.page => {}
            (Body::Table(new), Body::Table(old)) => new.take_selection_from(old),
            (Body::Flame(new), Body::Flame(old)) => new.take_selection_from(old),
            (
                Body::Overview { processes, functions, is_on_processes },
                Body::Overview {
                    processes: old_processes,
                    functions: old_functions,
                    is_on_processes: was,
                },
            ) => {
                processes.take_selection_from(old_processes);
                functions.take_selection_from(old_functions);
                *is_on_processes = *was;
            }
            _ => {}
        }
    }

    /// That of the selection.
    pub fn subject(&self) -> Option<Subject> {
        match &self.body {
            Body::Notice(_) => None,
            Body::Table(table)
            | Body::Overview { processes: table, is_on_processes: true, .. }
            | Body::Overview { functions: table, .. } => table.subject().cloned(),
            Body::Flame(flame) => flame.selected_function().map(Subject::Function),
        }
    }

    pub fn flame_path(&self) -> Option<Vec<String>> {
        if let Body::Flame(flame) = &self.body { Some(flame.selected_path()) } else { None }
    }

    pub fn move_down(&mut self, rows: isize) {
        match &mut self.body {
            Body::Notice(_) => {}
            Body::Table(table)
            | Body::Overview { processes: table, is_on_processes: true, .. }
            | Body::Overview { functions: table, .. } => table.move_down(rows),
            Body::Flame(flame) => flame.move_down(rows),
        }
    }

    pub fn move_across(&mut self, is_rightwards: bool) {
        match &mut self.body {
            Body::Overview { is_on_processes, .. } => *is_on_processes ^= true,
            Body::Flame(flame) => flame.move_across(is_rightwards),
            Body::Notice(_) | Body::Table(_) => {}
        }
    }
}

fn body(
    query: &mut Query,
    kind: &PageKind,
    loads: Vec<Load>,
    search: &str,
    width: u16,
) -> Result<Body, QueryError> {
    const OF_FUNCTIONS: &str =
        "self_percent total_percent live_bytes mapped_bytes calls module depth name";
    let mut table = |view, function: Option<&String>, keys| {
        let request = Request {
            view,
            by: Group::Function,
            function: function.map(String::as_str),
            threads: false,
            weight: Some(query.measures.main),
            sort: None,
            hide_small: true,
            is_table: true,
            limit: if search.is_empty() { MOST_ROWS } else { usize::MAX },
        };
        report::rows(query, &request).map(|rows| Table::new(rows, keys, search, MOST_ROWS, width))
    };
    Ok(match kind {
        PageKind::Overview => Body::Overview {
            functions: table(View::Flat, None, OF_FUNCTIONS)?,
            processes: Table::new(
                process_rows(loads),
                "share cpu pids process",
                search,
                MOST_ROWS,
                width,
            ),
            is_on_processes: false,
        },
        PageKind::Callers(name) => {
            Body::Table(table(View::Callers, Some(name), "total_percent depth name")?)
        }
        PageKind::Callees(name) => {
            Body::Table(table(View::Callees, Some(name), "self_percent total_percent depth name")?)
        }
        PageKind::Threads => Body::Table(table(
            View::Threads,
            None,
            "tid samples cpu_ns runnable_ns wait_ns process name",
        )?),
        PageKind::Waits => {
            Body::Table(table(View::WaitPaths, None, "wait_ns kind threads process blamed path")?)
        }
        PageKind::Help => Body::Notice(HELP.into()),
        PageKind::Flame(zoom) => Body::Flame(Flame::new(query, zoom, width)),
    })
}

/// All the processes of one name, which keeps a build's many short ones in one row.
struct Load {
    name: String,
    pids: BTreeSet<Pid>,
    /// Of all that is shown.
    percent: f64,
    /// Of one CPU.
    cpu_percent: Option<f64>,
}

fn loads(query: &Query) -> Vec<Load> {
    let mut by_name = BTreeMap::<&str, (Cost, BTreeSet<Pid>)>::new();
    let (profile, weight) = (query.profile, query.measures.main);
    for entry in query.costs.iter().filter(|it| it.cost.get(weight) > 0) {
        let track = profile.track(entry.track);
        let (cost, pids) = by_name.entry(&profile.strings[track.process_name]).or_default();
        *cost += entry.cost;
        pids.extend(Some(track.pid).filter(|pid| pid.0 != 0));
    }
    let mut sums = Vec::from_iter(by_name);
    sums.sort_rows_by_key(|(_, (cost, _))| Reverse(cost.get(weight)));
    let (whole, duration) = (query.whole().get(weight), profile.duration().0);
    let percent = |part: u64, whole: u64| 100.0 * part as f64 / whole.max(1) as f64;
    let load = |(name, (cost, pids)): (&str, (Cost, _))| Load {
        name: name.into(),
        pids,
        percent: percent(cost.get(weight), whole),
        cpu_percent: query
            .measures
            .has(Measure::Cpu)
            .then(|| percent(cost.get(Measure::Cpu), duration)),
    };
    sums.into_iter().map(load).collect()
}

fn process_rows(loads: Vec<Load>) -> Rows<'static> {
    let columns = vec![
        Column::new("share", "Share", Style::Percent),
        Column::new("cpu", "CPU", Style::Percent),
        Column::new("pids", "PID", Style::Text),
        Column::new("process", "Process", Style::Name),
    ];
    let row = |Load { name, pids, percent, cpu_percent }| {
        let others = if pids.len() > 1 { format!(" +{}", pids.len() - 1) } else { String::new() };
        let pids = pids.first().map(|first| format!("{first}{others}"));
        vec![json!(percent), json!(cpu_percent), json!(pids), json!(name)]
    };
    Rows::new(columns, loads.into_iter().map(row))
}
