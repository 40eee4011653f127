//! Decides whether an allocator is to be probed. Every call then pays for a breakpoint, so the probes
//! are tried for a moment first.

use std::time::Duration;

use rustc_hash::FxHashMap;
use tracing::info;

use super::plan::{HeapProbes, ProbeSpec, heap};
use super::prober::Prober;
use super::symbols::Symbols;
use crate::capture::probes::NewHits;
use crate::ctl::{Error, ErrorKind};
use crate::text::grouped;

const TRIAL: Duration = Duration::from_millis(200);
const MOST_PERCENT: f64 = 25.0;

/// Returns false for a command that the preloaded library is enough for.
pub fn is_to_be_probed(probes: HeapProbes, prober: &mut Prober) -> Result<bool, Error> {
    if probes.is_launched {
        let program = prober.launched_program();
        let escapes =
            program.as_ref().and_then(Symbols::of).is_some_and(|it| heap::escapes_preloading(&it));
        escapes.then(|| info!("The command is static or has an allocator of its own, so it is probed, at microseconds a call"));
        return Ok(escapes);
    }
    let hits = prober.try_out(ProbeSpec::Heap(HeapProbes { is_trial: true, ..probes }), TRIAL)?;
    let (rate, percent) = forecast(&hits);
    let cost = format!(
        "target calls its allocator {} times a second, so probes slow its busiest thread by about {percent:.0}%",
        grouped(rate as u64)
    );
    if percent > MOST_PERCENT && !probes.is_forced {
        let advice = format!(
            "the limit is {MOST_PERCENT}%. Launch it under rprof, which costs far less, or add --heap-force"
        );
        return Err(Error::new(
            ErrorKind::TooMany,
            format!("cannot record the heap: the {cost}; {advice}"),
        ));
    }
    info!("The {cost}. Blocks from before now are not seen");
    Ok(true)
}

/// The calls a second that there would be without probes, and the worst slowdown of a thread.
fn forecast(hits: &[NewHits]) -> (f64, f64) {
    let mut by_thread = FxHashMap::<u32, (f64, f64)>::default();
    for it in hits {
        let (calls, share) = by_thread.entry(it.task.tid).or_default();
        *calls += it.calls as f64 / TRIAL.as_secs_f64();
        *share += it.cost.seconds() / TRIAL.as_secs_f64();
    }
    by_thread.into_values().fold((0.0, 0.0), |(rate, worst), (calls, share)| {
        let own = (1.0 - share).max(0.01);
        (rate + calls / own, f64::max(worst, 100.0 * (1.0 - own) / own))
    })
}
