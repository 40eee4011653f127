//! A thread's open ranges. NVTX has a stack for each domain, and marks have one for all.

use rprof_marks::TagValue;

use super::Handle;

/// Deeper ranges are only counted, so that a program that never pops does not grow without end.
const MOST_KEPT: usize = 4096;

struct Range {
    domain: Handle,
    /// In its domain's stack, from 0.
    level: i32,
    /// `None` if marks were off.
    name: Option<Vec<u8>>,
}

pub struct Pushed {
    ranges: Vec<Range>,
    deeper: i32,
}

impl Pushed {
    pub const fn new() -> Self {
        Self { ranges: Vec::new(), deeper: 0 }
    }

    fn innermost(&self, domain: Handle) -> Option<usize> {
        self.ranges.iter().rposition(|it| it.domain == domain)
    }

    /// Notes a range that has begun, and returns its level.
    pub fn push(&mut self, domain: Handle, name: Option<Vec<u8>>) -> i32 {
        let level = self.innermost(domain).map_or(0, |at| self.ranges[at].level + 1);
        if self.ranges.len() < MOST_KEPT {
            self.ranges.push(Range { domain, level, name });
            return level;
        }
        self.deeper = self.deeper.saturating_add(1);
        level.saturating_add(self.deeper - 1)
    }

    /// Ends the domain's innermost range. Those of other domains inside it end too, and begin again.
    pub fn pop(&mut self, domain: Handle) -> Option<i32> {
        if self.deeper > 0 {
            self.deeper -= 1;
            rprof_marks::end();
            return Some(self.deeper.saturating_add(MOST_KEPT as i32));
        }
        let at = self.innermost(domain)?;
        (at..self.ranges.len()).for_each(|_| rprof_marks::end());
        let ended = self.ranges.remove(at);
        for Range { domain, name, .. } in &self.ranges[at..] {
            rprof_marks::begin(name.as_deref().unwrap_or(b"(unknown)"));
            domain.iter().for_each(|it| rprof_marks::tag("domain", TagValue::Text(it)));
        }
        Some(ended.level)
    }
}
