//! Says when a virtual machine's host took so much CPU time that the samples overstate it.

use super::Query;
use crate::model::{CPU_USE, NOTABLY_STOLEN, Owner, STOLEN_TIME, Series};

impl Query<'_> {
    /// The sampling clock goes on while a CPU is stolen, and the kernel's count of CPU time does not.
    pub fn stolen_time_note(&self) -> Option<String> {
        let profile = self.profile;
        let is = |series: &Series, owner: Owner, name: &str| {
            series.owner == owner && *profile.strings[series.name] == *name
        };
        profile.series.iter().find(|(_, it)| is(it, Owner::Process, STOLEN_TIME))?;
        let (mut stolen, mut busy) = (0.0, 0.0);
        for piece in super::counters::pieces(profile) {
            let series = &profile.series[piece.series];
            let amount = piece.level * (piece.times.end - piece.times.start).seconds();
            if is(series, Owner::Process, STOLEN_TIME) {
                stolen += amount;
            } else if is(series, Owner::Cpu, CPU_USE) {
                busy += amount / 100.0;
            }
        }
        (stolen > NOTABLY_STOLEN * busy).then(|| {
            let percent = 100.0 * stolen / (stolen + busy);
            format!("the host took {percent:.0}% of the busy CPUs' time, so CPU times here can be that much too high")
        })
    }
}
