//! The results, as a Markdown table.

use std::fmt;

#[derive(Clone, Copy)]
pub enum Goal {
    AtMost(f64),
    AtLeast(f64),
    AtLeastTimesPeer(f64),
    WithinTimesPeer(f64),
    /// Whichever allows more.
    AtMostOrWithinTimesPeer(f64, f64),
}

#[derive(Default)]
pub struct Table {
    rows: Vec<(String, bool)>,
}

impl Table {
    /// `own` and `peer` are the readings of each run; `peer` may be empty.
    pub fn add(&mut self, measure: &str, unit: &str, own: &[f64], peer: &[f64], goal: Goal) {
        let (own, peer) = (median(own), median(peer));
        let (is_met, goal) = match goal {
            Goal::AtMost(limit) => (own <= limit, format!("≤ {limit} {unit}")),
            Goal::AtLeast(limit) => (own >= limit, format!("≥ {limit} {unit}")),
            Goal::AtLeastTimesPeer(times) => (own >= times * peer, format!("≥ {times} ×")),
            Goal::AtMostOrWithinTimesPeer(limit, times) => {
                (own <= limit.max(times * peer), format!("≤ {limit} {unit} or {times} ×"))
            }
            Goal::WithinTimesPeer(times) => (own <= times * peer, format!("≤ {times} ×")),
        };
        let compared = if peer.is_nan() {
            " |".into()
        } else {
            format!("{peer:.2} {unit} | {:.3}", own / peer)
        };
        let verdict = if is_met { "met" } else { "**missed**" };
        self.rows.push((
            format!("| {measure} | {own:.2} {unit} | {compared} | {goal} | {verdict} |"),
            is_met,
        ));
    }

    pub fn misses(&self) -> usize {
        self.rows.iter().filter(|(_, is_met)| !is_met).count()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            out,
            "| Measure | rprof | Peer | Ratio | Target | |\n| --- | --- | --- | --- | --- | --- |"
        )?;
        self.rows.iter().try_for_each(|(row, _)| writeln!(out, "{row}"))
    }
}

pub fn median(readings: &[f64]) -> f64 {
    let mut sorted = readings.to_vec();
    sorted.sort_by(f64::total_cmp);
    match sorted.len() {
        0 => f64::NAN,
        count => f64::midpoint(sorted[(count - 1) / 2], sorted[count / 2]),
    }
}
