//! The text that `perf script` prints: a header line for each sample, then its frames.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use rustc_hash::FxHashMap;

use super::builder::{Builder, check_depth};
use super::lines::Lines;
use super::{Loaded, Options, Problem};
use crate::model::{CodeKind, Cost, FrameId, Nanos, Pid, Profile, Sample, TrackId};
use crate::text::{grouped, shortened};

const UNNAMED_EVENT: &str = "samples";
/// Starts the lines that `--show-mmap-events` and the like add.
pub const SIDE_BAND: &str = " PERF_RECORD_";

/// A name may hold spaces and numbers, so it is whatever is left before the fields that follow.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?x) ^\s* (?<name>\S.*?) \s+ (?:(?<pid>-?[0-9]+)/)? (?<tid>-?[0-9]+) \s+
          (?:\[(?<cpu>-?[0-9]+)\]\s+)? (?:[KUHGgMESp]{1,3}\s+)?
          (?:(?<time>[0-9]+\.[0-9]+):(?:\s+|$))? (?:(?<period>[0-9]+)(?:\s+|$))?
          (?:(?<event>[A-Za-z][-A-Za-z0-9_:./=,]*):(?:\s+(?<rest>.*))?)? $",
    )
    .expect("a valid pattern")
});

fn header(line: &str) -> Option<Captures<'_>> {
    // The test for a colon keeps most frames, and all folded lines, away from the slow one.
    let has_field_end = line.ends_with(':') || line.contains(": ") || line.contains(":\t");
    let fields = has_field_end.then(|| HEADER.captures(line))??;
    // Without a tid, the name would swallow the time, and the period would pass for the tid.
    let is_time = |word: &str| word.strip_suffix(':').and_then(nanos).is_some();
    let is_sound = !fields["name"].split(' ').any(is_time);
    (is_sound && (fields.name("time").is_some() || fields.name("event").is_some()))
        .then_some(fields)
}

pub fn is_header(line: &str) -> bool {
    // `f;step 2 done: x 7` is a folded line.
    header(line)
        .is_some_and(|fields| fields.name("time").is_some() || !fields["name"].contains(';'))
}

/// A sample whose frames are still coming.
struct Pending {
    track: TrackId,
    time: Option<Nanos>,
    weight: Nanos,
    cpu: u16,
    /// Innermost first.
    frames: Vec<FrameId>,
    /// Without call chains, the header ends in the one frame.
    header_frame: Option<FrameId>,
}

struct Reader {
    builder: Builder,
    /// Different events count different things, so only one is read.
    event: Option<String>,
    samples_by_event: BTreeMap<String, u64>,
    pending: Option<Pending>,
    /// By the text after the address.
    frames: FxHashMap<Box<str>, FrameId>,
}

pub fn read(mut lines: Lines, options: &Options) -> Result<Loaded, Problem> {
    let mut reader = Reader {
        builder: Builder::new("perf script", options),
        event: options.event.clone(),
        samples_by_event: BTreeMap::new(),
        pending: None,
        frames: FxHashMap::default(),
    };
    while let Some(line) = lines.next()? {
        reader.line(line).map_err(|cause| lines.problem(cause))?;
    }
    reader.end_sample().map_err(|cause| lines.problem(cause))?;

    let (event, counts) = (reader.event.unwrap_or_default(), reader.samples_by_event);
    let others = counts.iter().filter(|(name, _)| **name != event);
    let others: Vec<String> = others.map(|(name, n)| format!("{name} ({})", grouped(*n))).collect();
    let others = others.join(", ");
    if !counts.contains_key(&event) {
        return Err(Problem::Whole(format!("it has no event `{event}`, only {others}")));
    }
    let notice =
        format!("read the samples of {event}, and not those of {others}; choose with --event");
    let mut profile = reader.builder.profile;
    set_time_ranges(&mut profile);
    if !is_clock(&event) && event != UNNAMED_EVENT {
        profile.info.event = event.split_once(":p").map_or(&*event, |(name, _)| name).into();
    }
    Ok(Loaded::whole(profile, (!others.is_empty()).then_some(notice)))
}

/// Only the period of a clock is a time.
fn is_clock(event: &str) -> bool {
    event.starts_with("cpu-clock") || event.starts_with("task-clock")
}

impl Reader {
    fn line(&mut self, line: &str) -> Result<(), String> {
        let is_indented_frame = line.starts_with('\t') && line.ends_with(')');
        if !is_indented_frame && let Some((_, record)) = line.split_once(SIDE_BAND) {
            let lost = record.strip_prefix("LOST lost ").and_then(|count| count.parse().ok());
            self.builder.add_lost(lost.unwrap_or(0));
            return Ok(());
        }
        if !is_indented_frame && let Some(fields) = header(line) {
            self.end_sample()?;
            return self.begin_sample(&fields);
        }
        match self.frame(line)? {
            Some(frame) => self.pending.as_mut().map_or(Ok(()), |sample| {
                sample.frames.push(frame);
                check_depth(sample.frames.len() - 1)
            }),
            None if is_source_line(line) => Ok(()),
            None => Err(format!(
                "`{}` is neither the header of a perf script sample nor a frame",
                shortened(line.trim_start(), 60)
            )),
        }
    }

    fn begin_sample(&mut self, fields: &Captures) -> Result<(), String> {
        let text = |name| fields.name(name).map(|found| found.as_str());
        let number = |name| text(name)?.parse::<u64>().ok();
        let event = text("event").unwrap_or(UNNAMED_EVENT);
        // `cycles` means `cycles:ppp` too.
        if let Some(asked) = &mut self.event
            && self.builder.profile.tracks.is_empty()
            && event.split_once(':').is_some_and(|(name, _)| name == asked)
        {
            *asked = event.into();
        }
        *self.samples_by_event.entry(event.into()).or_default() += 1;
        if self.event.get_or_insert_with(|| event.into()) != event {
            return Ok(());
        }
        let period = number("period").filter(|_| is_clock(event)).map(Nanos);
        self.builder.profile.info.has_cpu_time |= period.is_some();

        let tid = Pid(number("tid").unwrap_or(0) as u32);
        let pid = number("pid").map_or(tid, |pid| Pid(pid as u32));
        let rest = text("rest");
        self.pending = Some(Pending {
            track: self.builder.track(pid, tid, &fields["name"], &fields["name"])?,
            time: text("time").and_then(nanos),
            weight: period.unwrap_or_else(|| self.builder.time_of(1)),
            cpu: number("cpu").unwrap_or(0) as u16,
            frames: Vec::new(),
            header_frame: rest.map(|rest| self.frame(rest)).transpose()?.flatten(),
        });
        Ok(())
    }

    fn end_sample(&mut self) -> Result<(), String> {
        let Some(Pending { track, time, weight, cpu, mut frames, header_frame }) =
            self.pending.take()
        else {
            return Ok(());
        };
        frames.extend(header_frame.filter(|_| frames.is_empty()));
        let stack = self.builder.stack(frames.into_iter().rev())?;
        match time {
            Some(time) => {
                self.builder.add_sample(Sample { time, weight, track, stack, marks: None, cpu })
            }
            None => self.builder.add_total(
                track,
                stack,
                Cost { samples: 1, cpu: weight, ..Cost::default() },
            )?,
        }
        Ok(())
    }

    /// `ADDRESS NAME[+0xOFFSET] (MODULE)`, or `None` if the line is something else.
    fn frame(&mut self, line: &str) -> Result<Option<FrameId>, String> {
        let line = line.trim_start();
        let (address, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        let Ok(address) = u64::from_str_radix(address, 16) else { return Ok(None) };
        let rest = rest.trim_start();
        if let Some(&known) = self.frames.get(rest) {
            return Ok(Some(known));
        }

        let (name, path) = split_module(rest);
        let is_offset = |digits: &str| digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        let name =
            name.rsplit_once("+0x").filter(|(_, hex)| is_offset(hex)).map_or(name, |it| it.0);
        let file = path.rsplit('/').next().unwrap_or_default();
        let kind = match file {
            "inlined" => CodeKind::Inlined,
            _ if file.starts_with("[kernel")
                || file.starts_with("vmlinu")
                || file.contains(".ko") =>
            {
                CodeKind::Kernel
            }
            _ if file.starts_with("perf-") && file.ends_with(".map")
                || file.starts_with("jitted-") =>
            {
                CodeKind::Jit
            }
            "" | "[unknown]" => CodeKind::Native,
            _ if (address as i64) < 0 => CodeKind::Kernel,
            _ => CodeKind::Native,
        };
        let has_module = kind == CodeKind::Native && !matches!(file, "" | "[unknown]");
        let symbol = match name {
            "" | "[unknown]" if has_module => {
                self.builder.symbol(&format!("[{}]", file.trim_matches(['[', ']'])))?
            }
            "" => self.builder.symbol("[unknown]")?,
            _ => self.builder.symbol(name)?,
        };
        let module = has_module.then(|| self.builder.module(path)).transpose()?;
        Ok(Some(
            *self.frames.entry(rest.into()).or_insert(self.builder.frame(symbol, kind, module)),
        ))
    }
}

/// Both a name and a path may hold parentheses, as in `f(int) (/a.so (deleted))`.
fn split_module(text: &str) -> (&str, &str) {
    let mut depth = 0;
    let opening = text.bytes().rposition(|byte| {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        depth == 0
    });
    match opening.filter(|_| text.ends_with(')')).map(|at| text.split_at(at)) {
        Some((name, path)) if name.is_empty() || name.ends_with([' ', '\t']) => {
            (name.trim_end(), path[1..path.len() - 1].trim_end_matches(" (deleted)"))
        }
        _ => (text, ""),
    }
}

/// What `-F +srcline` adds under a frame: `  file.c:12` or `  libc.so.6[1a40]`.
fn is_source_line(line: &str) -> bool {
    let line = line.trim_end_matches(" (inlined)");
    let has_number = line.rsplit_once(':').is_some_and(|(_, number)| number.parse::<u32>().is_ok());
    line.starts_with("  ") && (has_number || line.ends_with(']'))
}

fn nanos(seconds: &str) -> Option<Nanos> {
    let (whole, fraction) = seconds.split_once('.')?;
    format!("{whole}{fraction:0<9.9}").parse().ok().map(Nanos)
}

fn set_time_ranges(profile: &mut Profile) {
    profile.info.start = profile.samples().map(|sample| sample.time).min().unwrap_or_default();
    let mut end = profile.info.start;
    for chunk in &mut profile.chunks {
        chunk.start = end;
        end = chunk.samples.iter().map(|sample| sample.time).fold(end, Nanos::max);
        chunk.end = end;
    }
}
