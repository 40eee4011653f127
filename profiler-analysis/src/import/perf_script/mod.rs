//! The text that `perf script` prints: a header line for each sample, then its frames.

mod frames;
mod syntax;

use std::collections::BTreeMap;

use regex::Captures;

use self::frames::{FrameLine, Frames};
pub use self::syntax::{is_header, is_side_band, is_timed_header};
use super::builder::{Builder, check_depth};
use super::lines::Lines;
use super::strays::{Strays, quoted};
use super::{Limit, LineError, Loaded, Options, Problem, perf_events};
use crate::model::{Cost, Measure, Nanos, Pid, Sample, TrackId, Waker};

/// A sample whose frames are still coming.
struct Pending {
    track: TrackId,
    time: Option<Nanos>,
    period: u64,
    cpu: u16,
    /// Innermost first.
    frames: Vec<FrameLine>,
    /// Without call chains, the header ends in the one frame.
    header_frame: Option<FrameLine>,
}

struct Reader {
    builder: Builder,
    frames: Frames,
    /// Different events count different things, so only one is read.
    event: Option<String>,
    samples_by_event: BTreeMap<String, u64>,
    pending: Option<Pending>,
    /// Headers have times, so a line without one is a message that only looks like a header.
    is_timed: bool,
    /// The last header was of a record that is no sample, and may go on over indented lines.
    is_in_side_band: bool,
    has_periods: bool,
}

pub fn read(mut lines: Lines, options: &Options) -> Result<Loaded, Problem> {
    let mut reader = Reader {
        builder: Builder::new("perf script", options),
        frames: Frames::default(),
        event: options.event.clone(),
        samples_by_event: BTreeMap::new(),
        pending: None,
        is_timed: lines.first().any(is_timed_header),
        is_in_side_band: false,
        has_periods: false,
    };
    let mut strays = Strays::default();
    while let Some(line) = lines.next()? {
        let outcome = reader.line(line);
        strays.count(&lines, outcome)?;
    }
    reader.end_sample().map_err(|cause| lines.problem(cause))?;
    let Reader { mut builder, event, samples_by_event, has_periods, .. } = reader;
    strays.finish(&mut builder.profile.info)?;

    let event = event.ok_or(Problem::NoStacks)?;
    let counts = Vec::from_iter(samples_by_event.iter().map(|(name, count)| (&**name, *count)));
    if !samples_by_event.contains_key(&event) {
        return Err(perf_events::no_such_event(&event, &counts));
    }
    builder.set_time_ranges();
    perf_events::set_measures(&mut builder.profile, &event, has_periods, options);
    Ok(Loaded::new(builder.finish(options), perf_events::choice_notice(&event, &counts)))
}

impl Reader {
    fn line(&mut self, whole: &str) -> Result<(), LineError> {
        if syntax::is_source_code(whole) {
            return Ok(());
        } else if let Some(record) = syntax::side_band(whole) {
            let lost = record.strip_prefix("LOST lost ").and_then(|count| count.parse().ok());
            self.end_sample()?;
            self.builder.add_lost(lost.unwrap_or(0));
            self.is_in_side_band = true;
            return Ok(());
        }
        let line = syntax::without_trailing_fields(whole);
        let is_indented = line.starts_with([' ', '\t']);
        let fields =
            if line.starts_with('\t') && line.ends_with(')') { None } else { syntax::header(line) };
        if let Some(fields) = fields.filter(|it| !self.is_timed || it.name("time").is_some()) {
            self.end_sample()?;
            self.is_in_side_band = false;
            return Ok(self.begin_sample(&fields)?);
        } else if line.is_empty() || self.is_in_side_band && is_indented {
            return Ok(());
        }
        // A message can begin with a word such as `Add`, which is a hexadecimal number too.
        if (is_indented || line.ends_with(')'))
            && let Some(frame) = self.frames.read(line, &mut self.builder)?
        {
            if let Some(sample) = &mut self.pending {
                sample.frames.push(frame);
                check_depth(sample.frames.len() - 1)?;
            }
            return Ok(());
        } else if syntax::is_source_line(line) {
            let above = self.pending.as_mut().and_then(|sample| sample.frames.last_mut());
            above
                .filter(|_| line.ends_with(" (inlined)"))
                .into_iter()
                .for_each(FrameLine::mark_inlined);
            return Ok(());
        } else if syntax::has_time(line) {
            // The frames of a header that is damaged must not join the sample before it.
            self.end_sample()?;
        }
        Err(LineError::NotPerfScript(quoted(line)))
    }

    fn begin_sample(&mut self, fields: &Captures) -> Result<(), Limit> {
        let text = |name| fields.name(name).map(|found| found.as_str());
        let number = |name| text(name)?.parse::<u64>().ok();
        let event = text("event").unwrap_or(perf_events::UNNAMED);
        if let Some(asked) = &mut self.event
            && self.builder.profile.tracks.is_empty()
            && perf_events::is_called(event, asked)
        {
            *asked = event.into();
        }
        *self.samples_by_event.entry(event.into()).or_default() += 1;
        if self.event.get_or_insert_with(|| event.into()) != event {
            return Ok(());
        }
        let period = number("period");
        self.has_periods |= period.is_some();

        let tid = Pid(number("tid").unwrap_or(0) as u32);
        let pid = number("pid").map_or(tid, |pid| Pid(pid as u32));
        let header_frame = text("rest").map(|rest| self.frames.read(rest, &mut self.builder));
        self.pending = Some(Pending {
            header_frame: header_frame.transpose()?.flatten(),
            track: self.builder.track(pid, tid, &fields["name"], &fields["name"])?,
            time: text("time").and_then(syntax::nanos),
            period: period.unwrap_or(0),
            cpu: number("cpu").unwrap_or(0) as u16,
            frames: Vec::new(),
        });
        Ok(())
    }

    fn end_sample(&mut self) -> Result<(), Limit> {
        let Some(Pending { track, time, period, cpu, mut frames, header_frame }) =
            self.pending.take()
        else {
            return Ok(());
        };
        frames.extend(header_frame.filter(|_| frames.is_empty()));
        let stack = self.frames.stack(&frames, &mut self.builder)?;
        if let Some(time) = time {
            self.builder.add_sample(Sample {
                time,
                weight: period,
                track,
                stack,
                marks: None,
                cpu,
            });
            return Ok(());
        }
        let is_time = self.event.as_deref().is_some_and(perf_events::is_clock);
        let measure = if is_time { Measure::Cpu } else { Measure::Foreign };
        let cost = Cost::of([(Measure::Samples, 1), (measure, period)]);
        self.builder.add_total((track, None, stack), Waker::Unknown, cost)
    }
}
