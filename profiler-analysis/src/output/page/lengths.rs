//! How long the calls of a mark or the frames took: as a histogram, and over time.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::since_origin;
use crate::model::{Nanos, Profile, Span, SpanKind};
use crate::text::printable;

const BINS: usize = 60;
/// A frame stands out if it took this many times the median.
const SLOW_FACTOR: u64 = 2;

/// Bins of equal ratios, from the shortest call to the longest. Each has its lower edge, and not its upper.
pub fn histogram(profile: &Profile, mark: &str) -> Value {
    let is_named = profile.fold_marks(false, |_, name| printable(name) == mark);
    let is_call = |it: &&Span| {
        let is_timed = !matches!(it.kind, SpanKind::Poll | SpanKind::Instant);
        is_named[crate::model::Id::index(it.mark)] && is_timed && it.has_true_length()
    };
    let mut lengths = Vec::from_iter(profile.spans().filter(is_call).map(|it| it.net().0));
    lengths.sort_unstable();
    let (Some(&least), Some(&most)) = (lengths.first(), lengths.last()) else {
        return json!({"edges": [], "counts": []});
    };
    let (low, high) = (least.max(1) as f64, most as f64 + 1.0);
    let inner = (1..BINS).map(|bin| (low * (high / low).powf(bin as f64 / BINS as f64)) as u64);
    let mut edges = Vec::from_iter([least].into_iter().chain(inner).chain([most + 1]));
    edges.dedup();
    let below = |edge| lengths.partition_point(|&it| it < edge);
    let counts = Vec::from_iter(edges.windows(2).map(|it| below(it[1]) - below(it[0])));
    json!({"edges": edges, "counts": counts, "median": lengths[(lengths.len() - 1) / 2]})
}

/// The frames of one name, by default the commonest. Of those that share a pixel, the slowest is sent.
pub fn frame_times(profile: &Profile, name: Option<&str>, width: u64) -> Value {
    let mut by_name = FxHashMap::<_, Vec<&Span>>::default();
    for frame in profile.spans().filter(|it| it.kind == SpanKind::Frame && it.has_true_length()) {
        by_name.entry(profile.mark_name(frame.mark)).or_default().push(frame);
    }
    let rank = |it: &(&str, Vec<_>)| {
        (Some(&*printable(it.0)) == name, it.1.len(), Reverse(it.0.to_owned()))
    };
    let Some((name, mut frames)) = by_name.into_iter().max_by_key(rank) else { return Value::Null };
    frames.sort_by_key(|it| it.length);
    let median = frames[(frames.len() - 1) / 2].length;
    let is_slow = |it: &Span| it.length > Nanos(median.0.saturating_mul(SLOW_FACTOR));
    let (count, slow) = (frames.len(), frames.iter().filter(|it| is_slow(it)).count());
    frames.sort_by_key(|it| it.start);
    let pixel = |it: &Span| it.start.0 / (profile.duration().0 / width.max(1)).max(1);
    let slowest = frames
        .chunk_by(|a, b| pixel(a) == pixel(b))
        .filter_map(|it| it.iter().max_by_key(|it| it.length));
    let bar = |it: &&Span| {
        let [from, to] = [it.start, it.end()].map(|it| since_origin(profile, it));
        json!({"from": from, "to": to, "isSlow": is_slow(it), "id": profile.span_id(it), "tid": profile.track(it.track).tid.0})
    };
    json!({
        "name": printable(name),
        "from": since_origin(profile, profile.info.start),
        "to": super::millis(profile.elapsed()),
        "count": count,
        "slow": slow,
        "median": median.0,
        "bars": Vec::from_iter(slowest.map(bar)),
    })
}
