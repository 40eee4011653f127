//! What the page asks for, read from a URL.

use std::str::FromStr;

use clap::{ArgAction, ValueEnum};

use crate::model::{Measure, Nanos};
use crate::output::page::table::TableRequest;
use crate::output::page::{Detail, TreeKind, TreeShape};
use crate::output::report::View;
use crate::query::filter::Picks;
use crate::query::{Filters, Frames, Group};

const MAX_BUCKETS: usize = 2000;
const FLAME_RESOLUTION: u64 = 1500;
const LABEL_RESOLUTION: u64 = 100;

pub enum Question {
    Status,
    Timeline { times: Times, buckets: usize, unfolded: Vec<String>, all_counters: bool },
    Tree { selection: Selection, shape: TreeShape, detail: Detail },
    Table { selection: Selection, request: TableRequest },
    Save { selection: Selection },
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
            "timeline" => Self::Timeline {
                times: given.times()?,
                buckets: given.number("buckets")?.unwrap_or(500).clamp(1, MAX_BUCKETS),
                unfolded: given.all("unfold").map(Into::into).collect(),
                all_counters: given.text("counters").is_some(),
            },
            "tree" | "inverted" | "callers" => {
                let kind = match route {
                    "tree" => TreeKind::TopDown,
                    "inverted" => TreeKind::Inverted,
                    _ => TreeKind::Callers(function.ok_or("callers needs a function")?),
                };
                let paths = |key| given.all(key).filter_map(|it| u64::from_str_radix(it, 16).ok());
                let (zoom, open) = (paths("zoom").next(), paths("open").collect());
                Self::Tree {
                    selection: given.selection()?,
                    shape: TreeShape { kind, by, threads: given.text("threads").is_some() },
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

    fn times(&self) -> Result<Times, String> {
        // Over a century, and far from overflowing when added to a clock.
        let nanos = |millis: f64| Nanos(((millis * 1e6).round() as u64).min(1 << 62));
        let time = |key| self.number(key).map(|millis| millis.map(nanos));
        Ok(Times { from: time("from")?, to: time("to")?, last: time("last")? })
    }

    fn selection(&self) -> Result<Selection, String> {
        let tids = self.all("tid").map(|it| it.parse().map_err(|_| "tid is not a number"));
        let picks = Picks {
            processes: self.all("process").map(Into::into).collect(),
            tids: tids.collect::<Result<_, _>>()?,
        };
        self.number::<f64>("slowest")?;
        Ok(Selection {
            times: self.times()?,
            picks,
            options: self.filter_options(),
            frames: self.text("show").map(|_| self.choice("show", Frames::All)).transpose()?,
            hides_idle: self.text("hideIdle").is_some(),
        })
    }

    /// Every filter's option is a parameter, as `gpuIdle` is `--gpu-idle`.
    fn filter_options(&self) -> Vec<String> {
        // The page has its own meanings for the first three. The others say nothing without a mark.
        let is_skipped = |name: &str| {
            ["from", "to", "process"].contains(&name)
                || ["tag", "slowest"].contains(&name) && self.text("mark").is_none()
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
