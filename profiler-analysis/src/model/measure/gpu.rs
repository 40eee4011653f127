//! What a GPU spent on kernels, copies and spans. It is no part of any other time.

use super::definition::exact;
use super::{Amounts, Definition, Field, Kind, Unit};
use crate::model::Profile;

pub const DEFINITION: Definition = Definition {
    name: "gpu",
    title: "GPU time",
    help: "Time of kernels, copies and GPU spans, under the code that launched them",
    unit: Unit::Nanoseconds,
    kind: Kind::Sum,
    parts: &[],
    is_in_menu: true,
    pprof_types: &["gpu"],
    overall: Field::shown("gpu_ns", "GPU"),
    own: Field::as_weight("self_gpu_ns", "Self GPU"),
    total: Field::shown("gpu_ns", "GPU"),
    needs: "the times of kernels or GPU spans: record with --cuda -- COMMAND, or see docs/graphics.md for OpenGL and Vulkan",
    variance: exact,
    from_events: Some(work_on_gpus),
};

fn work_on_gpus(profile: &Profile) -> Amounts<'_> {
    // Most profiles have no streams, and need no search of their spans.
    let has_streams = profile.tracks.iter().any(|it| it.tid.is_stream());
    let spans = profile.spans().take_while(move |_| has_streams).filter(|it| it.kind.is_on_gpu());
    Box::new(spans.map(|span| {
        let context = (span.track, profile.marks[span.mark].outer, span.stack);
        (context, profile.info.part_in_range(span).0)
    }))
}
