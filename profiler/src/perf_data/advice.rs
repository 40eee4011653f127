//! What to record with, when the way that perf was run has cost callers.

use perf_event::SampleFlag;

use super::attributes::RecordedEvent;
use crate::model::{Frame, Id, Profile, Truncation};

const CURE: &str = "`perf record --call-graph dwarf` or `rprof record` finds the callers";
/// Fewer gaps than this are usual even where every function keeps a frame pointer.
const NOTABLE_PERCENT: usize = 5;

pub fn on_stacks(event: &RecordedEvent, profile: &mut Profile) -> Option<String> {
    if event.has(SampleFlag::STACK_USER) {
        return None;
    } else if !event.has(SampleFlag::CALLCHAIN) {
        return Some(format!(
            "it has no stacks, so no total includes what a function calls; {CURE}"
        ));
    }
    let gaps = [
        profile.guess_frame(),
        profile.frames.intern(Frame::Truncated(Truncation::NoFramePointer)),
    ];
    // A caller's number is below its callees'.
    let mut has_gap = Vec::new();
    for (_, node) in profile.stacks.iter() {
        has_gap
            .push(gaps.contains(&node.frame) || node.caller.is_some_and(|it| has_gap[it.index()]));
    }
    let flawed = profile.samples().filter(|it| it.stack.is_some_and(|id| has_gap[id.index()]));
    let percent = 100 * flawed.count() / profile.samples().count().max(1);
    (percent >= NOTABLE_PERCENT).then(|| {
        format!("{percent}% of its call chains pass through code that has no frame pointer, so totals are too low; {CURE}")
    })
}
