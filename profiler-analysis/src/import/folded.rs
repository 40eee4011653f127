//! Folded stacks: `outermost;...;innermost COUNT`.
//!
//! Nothing says whether the first frame is a process, so it is read as any other.

use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::lines::Lines;
use super::strays::{Strays, quoted};
use super::{Limit, LineError, Loaded, Options, Problem};
use crate::model::{
    CodeKind, Cost, ForeignMeasure, FrameId, Measure, Pid, Profile, StackId, Unit, Waker,
};

const MILLION: u64 = 1_000_000;

/// Which number of a line is its count. A differential file has two.
#[derive(Clone, Copy, PartialEq)]
enum Column {
    Only,
    Before,
    After,
}

pub fn read(mut lines: Lines, options: &Options) -> Result<Loaded, Problem> {
    let (column, notice) = choose_column(&lines, options)?;
    let mut reader = Reader {
        builder: Builder::new("folded", options),
        frames: FxHashMap::default(),
        last_stack: String::new(),
        last_path: Vec::new(),
    };
    let (track, mut strays) = (reader.builder.track(Pid(0), Pid(0), "", "")?, Strays::default());
    while let Some(line) = lines.next()? {
        let line = line.trim_start();
        let added = split(line, column).and_then(|(stack, cost)| {
            let stack = reader.stack(stack)?;
            Ok(reader.builder.add_total((track, None, stack), Waker::Unknown, cost)?)
        });
        match added {
            // Skipping a stack that has lost its count would make the profile wrong.
            Err(cause @ LineError::NotFolded(_)) if has_frames(line) => {
                return Err(lines.problem(cause));
            }
            outcome => strays.count(&lines, outcome)?,
        }
    }
    strays.finish(&mut reader.builder.profile.info)?;
    join_fractions(&mut reader.builder.profile)?;
    Ok(Loaded::new(reader.builder.finish(options), notice))
}

/// In a sentence, a space follows a semicolon.
fn has_frames(line: &str) -> bool {
    line.split(';').skip(1).any(|frame| !frame.starts_with(' '))
}

pub fn is_surely_stack(line: &str) -> bool {
    has_frames(line) && split_count(line).is_ok()
}

fn choose_column(lines: &Lines, options: &Options) -> Result<(Column, Option<String>), Problem> {
    let stacks = lines.first().filter_map(|line| split_count(line.trim_start()).ok());
    let with_two = Vec::from_iter(stacks.map(|(stack, _)| split_count(stack).is_ok()));
    let (all, with_two) = (with_two.len(), with_two.iter().filter(|&&it| it).count());
    let has_two = all > 0 && with_two == all;
    let notice = "each line has two counts, and the second was read; `--event before` reads the \
                  first, and `rprof diff FILE` compares them";
    Ok(match (options.event.as_deref(), has_two) {
        (None, true) => (Column::After, Some(notice.into())),
        (Some("before"), true) => (Column::Before, None),
        (Some("after"), true) => (Column::After, None),
        (Some(asked @ ("before" | "after")), false) => {
            let present = "one count on a line".into();
            return Err(Problem::NoSuchEvent { asked: asked.into(), present });
        }
        (None, false) if with_two > all / 2 => {
            let notice = "most lines end in two numbers and some do not, so only the last was read \
                          as a count; if this is a differential file, it is damaged";
            (Column::Only, Some(notice.into()))
        }
        _ => (Column::Only, None),
    })
}

fn split(line: &str, column: Column) -> Result<(&str, Cost), LineError> {
    let (rest, last) = split_count(line)?;
    if column == Column::Only {
        return Ok((rest, last));
    }
    let (stack, first) = split_count(rest).map_err(|_| LineError::OneCountOfTwo)?;
    Ok((stack, if column == Column::Before { first } else { last }))
}

fn split_count(line: &str) -> Result<(&str, Cost), LineError> {
    let (stack, count) = line.rsplit_once([' ', '\t']).unwrap_or((line, ""));
    match parse_count(count) {
        Some(cost) if !is_message(stack) => Ok((stack.trim_end_matches([' ', '\t']), cost)),
        None if has_frames(line) && count.starts_with(|c: char| c.is_ascii_digit() || c == '-') => {
            Err(LineError::BadCount(quoted(count)))
        }
        _ => Err(LineError::NotFolded(quoted(line))),
    }
}

/// A warning can end in a number too.
fn is_message(text: &str) -> bool {
    const STARTS: [&str; 4] = ["warning", "warn", "error", "note"];
    let first = text.split_once([' ', ';']).map_or(text, |(word, _)| word);
    let word = first.strip_suffix(':').or_else(|| first.strip_prefix('[')?.strip_suffix(']'));
    word.is_some_and(|word| STARTS.iter().any(|it| word.eq_ignore_ascii_case(it)))
        && !has_frames(text)
}

/// The whole part is samples. The fraction, in millionths, waits for [`join_fractions`].
fn parse_count(text: &str) -> Option<Cost> {
    if let Ok(whole) = text.trim_end_matches(".0").parse() {
        return Some(Cost::of([(Measure::Samples, whole)]));
    }
    let is_number = text.starts_with(|c: char| c.is_ascii_digit() || c == '.');
    let count: f64 = text.parse().ok().filter(|&it| is_number && it < u64::MAX as f64)?;
    let fraction = (count.fract() * MILLION as f64).round() as u64;
    Some(Cost::of([(Measure::Samples, count as u64), (Measure::Foreign, fraction)]))
}

/// Counts with fractions become a measure of their own, so that shares are exact. Each stack's
/// samples are the whole part, as inferno has it.
fn join_fractions(profile: &mut Profile) -> Result<(), Limit> {
    if profile.totals().all(|total| total.cost[Measure::Foreign] == 0) {
        return Ok(());
    }
    let mut sum = 0_i64;
    for total in profile.chunks.iter_mut().flat_map(|chunk| &mut chunk.totals) {
        let cost = &mut total.cost;
        let exact = cost.samples().saturating_mul(MILLION).saturating_add(cost[Measure::Foreign]);
        (cost[Measure::Samples], cost[Measure::Foreign]) = (exact / MILLION, exact);
        sum = sum.checked_add_unsigned(exact).ok_or(Limit::Sum)?;
    }
    let measures = &mut profile.info.measures;
    measures.foreign =
        Some(ForeignMeasure { name: "counts".into(), unit: Unit::Millionths, is_sampled: false });
    measures.add_main(Measure::Foreign);
    Ok(())
}

struct Reader {
    builder: Builder,
    frames: FxHashMap<Box<str>, FrameId>,
    /// Lines are usually sorted, so most of a stack is the previous line's.
    last_stack: String,
    /// For each of its frames, where it ends in the text and the stack up to there.
    last_path: Vec<(usize, StackId)>,
}

impl Reader {
    fn stack(&mut self, text: &str) -> Result<Option<StackId>, Limit> {
        let shared = common_prefix(text.as_bytes(), self.last_stack.as_bytes());
        self.last_path.truncate(self.last_path.partition_point(|&(end, _)| end < shared));
        text.clone_into(&mut self.last_stack);

        let mut start = self.last_path.last().map_or(0, |(end, _)| end + 1);
        for name in text[start..].split(';') {
            start += name.len() + 1;
            // DTrace and others leave an empty frame where a stack has no kernel or user part.
            if !name.trim_ascii().is_empty() {
                let (caller, frame) = (self.innermost(), self.frame(name.trim_ascii())?);
                let stack = self.builder.push(caller, frame, self.last_path.len())?;
                self.last_path.push((start - 1, stack));
            }
        }
        Ok(self.innermost())
    }

    fn innermost(&self) -> Option<StackId> {
        self.last_path.last().map(|&(_, stack)| stack)
    }

    fn frame(&mut self, text: &str) -> Result<FrameId, Limit> {
        if let Some(&known) = self.frames.get(text) {
            return Ok(known);
        }
        let marked = |kind: CodeKind| Some((text.strip_suffix(kind.suffix())?, kind));
        let (name, kind) =
            CodeKind::ALL.into_iter().rev().find_map(marked).unwrap_or((text, CodeKind::Native));
        let symbol = self.builder.symbol(name)?;
        Ok(*self.frames.entry(text.into()).or_insert(self.builder.frame(symbol, kind, None)))
    }
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let blocks = a.as_chunks::<32>().0.iter().zip(b.as_chunks::<32>().0);
    let start = 32 * blocks.take_while(|(a, b)| a == b).count();
    start + a[start..].iter().zip(&b[start..]).take_while(|(a, b)| a == b).count()
}
