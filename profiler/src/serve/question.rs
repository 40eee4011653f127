//! What the page asks for, read from a URL.

use std::str::FromStr;

use clap::{ArgAction, ValueEnum};

use crate::model::{Measure, Nanos};
use crate::output::page::chart::ChartRequest;
use crate::output::page::events::EventRequest;
use crate::output::page::source::SourceRequest;
use crate::output::page::table::TableRequest;
use crate::output::page::timeline::TimelineRequest;
use crate::output::page::{Detail, TreeKind, TreeShape};
use crate::output::report::View;
use crate::query::filter::Picks;
use crate::query::{Action, Filters, Frames, Group, Targets, Transform};

const MAX_BUCKETS: usize = 2000;
const MAX_PIXELS: u64 = 4000;
const FLAME_RESOLUTION: u64 = 1500;
const LABEL_RESOLUTION: u64 = 100;

pub enum Question {
    Status,
    /// Its range is filled in from `times`.
    Timeline {
        times: Times,
        request: TimelineRequest,
    },
    Tree {
        selection: Selection,
        shape: TreeShape,
        baseline: Option<Baseline>,
        detail: Detail,
    },
    Table {
        selection: Selection,
        request: TableRequest,
    },
    Source {
        selection: Selection,
        request: SourceRequest,
    },
    Chart {
        selection: Selection,
        request: ChartRequest,
    },
    Events {
        selection: Selection,
        request: EventRequest,
    },
    Block {
        selection: Selection,
        tid: u32,
        at: Nanos,
        slack: Nanos,
    },
    Histogram {
        selection: Selection,
        mark: String,
    },
    FrameTimes {
        selection: Selection,
        name: Option<String>,
        width: u64,
    },
    /// Keeps a range for a page, or with no times lets go of it.
    Hold {
        page: String,
        times: Times,
    },
    Save {
        selection: Selection,
    },
}

/// What a tree is compared with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Baseline {
    /// That of `view --baseline`.
    File,
    Range(Times),
}

/// From the start of the run. What is not given is as early, or as late, as there is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Times {
    pub from: Option<Nanos>,
    pub to: Option<Nanos>,
    /// In place of `from`: this long before `to`.
    pub last: Option<Nanos>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    pub times: Times,
    pub picks: Picks,
    /// The other filters, as the command line would give them.
    pub options: Vec<String>,
    pub frames: Option<Frames>,
    pub hides_idle: bool,
    pub folds_recursion: bool,
    pub transforms: Vec<Transform>,
}

impl Selection {
    /// All but the times.
    pub fn filters(&self) -> Result<Filters, String> {
        let cause = |error: clap::Error| {
            error.to_string().lines().next().unwrap_or_default().replace("error: ", "")
        };
        Ok(Filters { picks: self.picks.clone(), ..Filters::parse(&self.options).map_err(cause)? })
    }
}

struct Parameters(Vec<(String, String)>);

impl Question {
    /// `None` if there is no such route.
    pub fn parse(route: &str, query: &str) -> Result<Option<Self>, String> {
        let given = Parameters(form_urlencoded::parse(query.as_bytes()).into_owned().collect());
        let (by, weight) =
            (given.choice("by", Group::Function)?, given.choice("weight", Measure::Cpu)?);
        let (function, search) = (given.text("function"), given.text("search").unwrap_or_default());
        Ok(Some(match route {
            "status" => Self::Status,
            "timeline" => Self::Timeline { times: given.times()?, request: given.timeline()? },
            "source" => Self::Source {
                selection: given.selection()?,
                request: SourceRequest {
                    function: function.ok_or("source needs a function")?,
                    weight,
                    with_instructions: given.text("asm").is_some(),
                },
            },
            "chart" => Self::Chart {
                selection: given.selection()?,
                request: ChartRequest { tid: given.number("thread")?, width: given.width()? },
            },
            "events" => Self::Events {
                selection: given.selection()?,
                request: EventRequest {
                    thrown: given.text("thrown"),
                    tid: given.number("thread")?,
                    process: given.text("of"),
                    kind: given.text("kind"),
                    functions: given.all("in").map(Into::into).collect(),
                },
            },
            "block" => Self::Block {
                selection: given.selection()?,
                tid: given.number("thread")?.ok_or("block needs a thread")?,
                at: given.time("at")?.ok_or("block needs a time")?,
                slack: given.time("slack")?.unwrap_or_default(),
            },
            "histogram" => Self::Histogram {
                selection: given.selection()?,
                mark: given.text("name").ok_or("histogram needs a name")?,
            },
            "frame-times" => Self::FrameTimes {
                selection: given.selection()?,
                name: given.text("name"),
                width: given.width()?,
            },
            "hold" => {
                Self::Hold { page: given.text("page").unwrap_or_default(), times: given.times()? }
            }
            "tree" | "inverted" | "callers" | "callees" => {
                let kind = match route {
                    "tree" => TreeKind::TopDown,
                    "inverted" => TreeKind::Inverted,
                    "callers" => TreeKind::Callers(function.ok_or("callers needs a function")?),
                    _ => TreeKind::Callees(function.ok_or("callees needs a function")?),
                };
                let baseline = match (given.time("baselineFrom")?, given.time("baselineTo")?) {
                    (None, None) => given.text("baselineFile").map(|_| Baseline::File),
                    (from, to) => Some(Baseline::Range(Times { from, to, last: None })),
                };
                let baseline =
                    baseline.filter(|_| matches!(kind, TreeKind::TopDown | TreeKind::Inverted));
                let paths = |key| given.all(key).filter_map(|it| u64::from_str_radix(it, 16).ok());
                let (zoom, open) = (paths("zoom").next(), paths("open").collect());
                Self::Tree {
                    selection: given.selection()?,
                    shape: TreeShape { kind, by, threads: given.text("threads").is_some() },
                    baseline,
                    detail: Detail {
                        weight,
                        zoom,
                        resolution: FLAME_RESOLUTION,
                        label_resolution: LABEL_RESOLUTION,
                        open,
                        search,
                    },
                }
            }
            "save" => Self::Save { selection: given.selection()? },
            _ => {
                let Ok(view) = View::from_str(route, false) else { return Ok(None) };
                let order = given.text("sort").map(|key| (key, given.text("ascending").is_some()));
                let request = TableRequest { view, by, weight, function, order, search };
                Self::Table { selection: given.selection()?, request }
            }
        }))
    }
}

impl Parameters {
    fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    fn text(&self, key: &'static str) -> Option<String> {
        self.all(key).find(|it| !it.is_empty()).map(Into::into)
    }

    fn number<T: FromStr>(&self, key: &'static str) -> Result<Option<T>, String> {
        self.text(key)
            .map(|it| it.parse().map_err(|_| format!("{key} is not a number")))
            .transpose()
    }

    fn choice<T: ValueEnum>(&self, key: &'static str, usual: T) -> Result<T, String> {
        let parse =
            |it: String| T::from_str(&it, false).map_err(|_| format!("no such {key}: {it}"));
        self.text(key).map_or(Ok(usual), parse)
    }

    fn time(&self, key: &'static str) -> Result<Option<Nanos>, String> {
        // Over a century, and far from overflowing when added to a clock.
        let nanos = |millis: f64| Nanos(((millis * 1e6).round() as u64).min(1 << 62));
        Ok(self.number(key)?.map(nanos))
    }

    fn times(&self) -> Result<Times, String> {
        Ok(Times { from: self.time("from")?, to: self.time("to")?, last: self.time("last")? })
    }

    fn width(&self) -> Result<u64, String> {
        Ok(self.number("width")?.unwrap_or(1000).clamp(1, MAX_PIXELS))
    }

    fn tids(&self, key: &'static str) -> Result<Vec<u32>, String> {
        self.all(key).map(|it| it.parse().map_err(|_| format!("{key} is not a number"))).collect()
    }

    fn timeline(&self) -> Result<TimelineRequest, String> {
        let list = |key| Vec::from_iter(self.all(key).map(String::from));
        Ok(TimelineRequest {
            range: Default::default(),
            buckets: self.number("buckets")?.unwrap_or(500).clamp(1, MAX_BUCKETS),
            unfolded: Some(list("unfold")),
            all_counters: self.text("counters").is_some(),
            kept_processes: list("keepProcess"),
            kept_tids: self.tids("keepThread")?,
            kept_counters: list("keepCounter"),
            search: self.text("search").unwrap_or_default(),
        })
    }

    /// Each is `ACTION:GROUP:NAME`.
    fn transforms(&self) -> Result<Vec<Transform>, String> {
        let parse = |text: &str| {
            let (action, rest) = text.split_once(':')?;
            let (by, name) = rest.split_once(':')?;
            let (action, by) =
                (Action::from_str(action, false).ok()?, Group::from_str(by, false).ok()?);
            Some(Transform { action, by, name: name.into() })
        };
        if self.all("transform").count() > Targets::MOST {
            return Err(format!("There is room for only {} transforms.", Targets::MOST));
        }
        self.all("transform")
            .map(|it| parse(it).ok_or(format!("no such transform: {it}")))
            .collect()
    }

    fn selection(&self) -> Result<Selection, String> {
        let processes = self.all("process").map(Into::into).collect();
        let picks = Picks { processes, tids: self.tids("tid")?, stacks: None };
        self.number::<f64>("slowest")?;
        Ok(Selection {
            times: self.times()?,
            picks,
            options: self.filter_options(),
            frames: self.text("show").map(|_| self.choice("show", Frames::All)).transpose()?,
            hides_idle: self.text("hideIdle").is_some(),
            folds_recursion: self.text("foldRecursion").is_some(),
            transforms: self.transforms()?,
        })
    }

    /// Every filter's option is a parameter, as `gpuIdle` is `--gpu-idle`.
    fn filter_options(&self) -> Vec<String> {
        // The page has its own meanings for the first three. The others say nothing without a mark.
        let is_skipped = |name: &str| {
            ["from", "to", "process"].contains(&name)
                || ["tag", "slowest", "min-length", "max-length"].contains(&name)
                    && self.text("mark").is_none()
        };
        let mut options = Vec::new();
        for option in Filters::command().get_arguments() {
            let Some(name) = option.get_long().filter(|&it| !is_skipped(it)) else { continue };
            let key = camel_case(name);
            let values = self.all(&key).filter(|it| !it.is_empty());
            options.extend(match option.get_action() {
                ArgAction::Append => Vec::from_iter(values.map(|it| format!("--{name}={it}"))),
                ArgAction::Set => Vec::from_iter(values.take(1).map(|it| format!("--{name}={it}"))),
                _ => Vec::from_iter(values.take(1).map(|_| format!("--{name}"))),
            });
        }
        options
    }
}

fn camel_case(name: &str) -> String {
    let capital = |word: &str| word[..1].to_uppercase() + &word[1..];
    name.split('-')
        .enumerate()
        .map(|(at, word)| if at == 0 { word.into() } else { capital(word) })
        .collect()
}
