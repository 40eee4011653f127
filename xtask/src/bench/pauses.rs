//! The time that one sample takes from its target.

use anyhow::{Result, ensure};

use super::Bench;
use super::table::{Goal, Table, median};
use crate::shell::compile_program;

/// Ten periods at 997 Hz. Ticks at 1,000 Hz or a fraction of it drift 30 µs from the samples in that.
const BEAT_NANOS: u64 = 10 * (1_000_000_000 / 997);
const JITTER_NANOS: u64 = 10_000;
/// Of the 2,991 in three seconds.
const FEWEST_SAMPLES: usize = 1000;

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    // `perf -g` needs frame pointers to have 30 frames to walk. rprof does not use them.
    compile_program("pauses", &["-fno-omit-frame-pointer"], bench.scratch.path())?;
    let pause_under = |profiler| microseconds_a_sample(bench, profiler, "pauses 3000");
    let (mut own, mut perf) = (Vec::new(), Vec::new());
    for _ in 0..bench.runs {
        own.push(pause_under("\"$RPROF\" record -o out.folded --")?);
        perf.push(pause_under("perf record -o perf.data -N -g -e cpu-clock -F 997 --")?);
    }
    table.add("Pause for a sample of 30 frames", "µs", &own, &perf, Goal::WithinTimesPeer(1.1));
    Ok(())
}

/// The median of the pauses that are samples, among those that a program prints.
pub fn microseconds_a_sample(bench: &Bench, profiler: &str, program: &str) -> Result<f64> {
    let pause = |line: &str| {
        let (start, length) = line.strip_prefix("pause ")?.split_once(' ')?;
        start.parse().ok().zip(length.parse().ok())
    };
    let pauses = Vec::from_iter(bench.printed_by(profiler, program)?.lines().filter_map(pause));
    // rprof's clock on the program's CPU is up to 0.1% slower than perf's.
    let found = [0, 5000].map(|longer| on_the_beat(&pauses, BEAT_NANOS + longer));
    let samples = found.into_iter().max_by_key(Vec::len).unwrap_or_default();
    let counts = (samples.len(), pauses.len());
    ensure!(counts.0 >= FEWEST_SAMPLES, "too few pauses keep the beat of {profiler}: {counts:?}");
    Ok(median(&samples) / 1000.0)
}

/// The lengths of the pauses that have another a beat before and a beat after. The ticks of the
/// kernel and of a hypervisor can be as many as the samples.
fn on_the_beat(pauses: &[(u64, f64)], beat: u64) -> Vec<f64> {
    let has_one_at = |time: u64| {
        let next = pauses.get(pauses.partition_point(|it| it.0 + JITTER_NANOS < time));
        next.is_some_and(|it| it.0 <= time + JITTER_NANOS)
    };
    let keeps_beat = |&&(start, _): &&(u64, f64)| {
        start.checked_sub(beat).is_some_and(has_one_at) && has_one_at(start + beat)
    };
    pauses.iter().filter(keeps_beat).map(|it| it.1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_not_taken_for_samples() {
        let every = |period: u64, length| (1..3000).map(move |it| (it * period, length));
        let mut pauses = Vec::from_iter(every(1_003_009, 20.0).chain(every(1_000_000, 5.0)));
        pauses.sort_by_key(|it| it.0);
        let found = on_the_beat(&pauses, BEAT_NANOS);
        let samples = found.iter().filter(|&&it| it == 20.0).count();
        assert!(samples >= 2979 && found.len() - samples < 100, "{samples} of {}", found.len());
    }
}
