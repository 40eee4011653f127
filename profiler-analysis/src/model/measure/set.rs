//! The measures that one profile has.

use std::borrow::Cow;

use super::{Measure, Unit};
use crate::model::{Cost, Nanos, Sample};
use crate::text::printable;

/// An imported quantity that is none of rprof's own, such as cycles.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForeignMeasure {
    pub name: String,
    pub unit: Unit,
    /// It was estimated from the profile's samples.
    pub is_sampled: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Measures {
    /// A bit for each.
    present: u64,
    /// What tables are ordered by, unless `--weight` says otherwise.
    pub main: Measure,
    /// What the samples were taken on, such as `page-faults`. It is empty for a clock.
    pub event: String,
    /// What [`Measure::Foreign`] stands for.
    pub foreign: Option<ForeignMeasure>,
    /// The mean number of bytes between a heap profile's samples, or 0.
    pub bytes_per_sample: u64,
}

impl Default for Measures {
    fn default() -> Self {
        Self::only(Measure::Samples)
    }
}

impl Measures {
    pub fn only(main: Measure) -> Self {
        let present = 1 << main as u32;
        Self { present, main, event: String::new(), foreign: None, bytes_per_sample: 0 }
    }

    /// Those of samples on a clock, or on `event` if that is not empty.
    pub fn recorded(event: String, has_off_cpu: bool) -> Self {
        let mut measures = Self { event, ..Self::default() };
        if measures.event.is_empty() {
            measures.add_main(Measure::Cpu);
        }
        let scheduled = Measure::OFF_CPU.into_iter().chain([Measure::Runnable]);
        scheduled.filter(|_| has_off_cpu).for_each(|it| measures.add(it));
        measures
    }

    /// With those of the heap too, unless `interval` is 0.
    pub fn with_heap(mut self, interval: u64) -> Self {
        self.bytes_per_sample = interval;
        Measure::HEAP.into_iter().filter(|_| interval > 0).for_each(|it| self.add(it));
        self
    }

    /// Whether rprof recorded the heap. An import has only some of its measures.
    pub fn has_recorded_heap(&self) -> bool {
        self.has(Measure::PeakBytes)
    }

    pub fn add(&mut self, measure: Measure) {
        self.present |= 1 << measure as u32;
    }

    pub fn remove(&mut self, measure: Measure) {
        self.present &= !(1 << measure as u32);
    }

    pub fn add_main(&mut self, measure: Measure) {
        self.add(measure);
        self.main = measure;
    }

    pub fn has(&self, measure: Measure) -> bool {
        self.present >> measure as u32 & 1 == 1
    }

    pub fn all(&self) -> impl Iterator<Item = Measure> {
        Measure::ALL.iter().copied().filter(|&it| self.has(it))
    }

    /// The weights that the viewer offers.
    pub fn menu(&self) -> impl Iterator<Item = Measure> {
        self.all().filter(|&it| it == self.main || it.definition().is_in_menu)
    }

    /// `None` for what was not measured.
    pub fn amount(&self, measure: Measure, cost: Cost) -> Option<u64> {
        self.has(measure).then(|| cost.get(measure))
    }

    /// The weight of a table. `cpu` has always meant whatever a file without CPU time counts.
    pub fn weight(&self, asked: Option<Measure>) -> Measure {
        asked.filter(|&it| it != Measure::Cpu || self.has(it)).unwrap_or(self.main)
    }

    /// The weight of a tree or a flame graph, which by default shows blocked time too.
    pub fn weight_of_tree(&self, asked: Option<Measure>) -> Measure {
        self.weight(asked.or(self.has(Measure::Wait).then_some(Measure::Wall)))
    }

    /// The measure that each sample's weight is an amount of.
    pub fn of_sample_weights(&self) -> Measure {
        if self.has(Measure::Cpu) { Measure::Cpu } else { Measure::Foreign }
    }

    /// The cost of a number of samples, with the sum of their weights.
    pub fn cost_of_samples(&self, (count, weight): (u64, u64)) -> Cost {
        Cost::of([(Measure::Samples, count), (self.of_sample_weights(), weight)])
    }

    /// 0 if it is not known.
    pub fn cpu_time(&self, sample: &Sample) -> Nanos {
        Nanos(if self.has(Measure::Cpu) { sample.weight } else { 0 })
    }

    /// Whether the count of samples says how much there was to go by. Some imports have an amount
    /// of something else in its place.
    pub fn has_real_samples(&self) -> bool {
        self.has(Measure::Samples) && self.foreign.as_ref().is_none_or(|it| it.is_sampled)
    }

    pub fn unit(&self, measure: Measure) -> Unit {
        let foreign = self.foreign.as_ref().filter(|_| measure == Measure::Foreign);
        foreign.map_or(measure.definition().unit, |it| it.unit)
    }

    pub fn title(&self, measure: Measure) -> Cow<'_, str> {
        match (measure, &self.foreign) {
            (Measure::Foreign, Some(foreign)) => printable(&foreign.name),
            (Measure::Samples, _) if !self.event.is_empty() => {
                format!("samples of {}", printable(&self.event)).into()
            }
            _ => measure.definition().title.into(),
        }
    }

    /// As in `1,250 samples` or `54.3 MB of live memory`.
    pub fn in_words(&self, measure: Measure, amount: u64) -> String {
        let unit = self.unit(measure);
        let link = if matches!(unit, Unit::Count | Unit::Millionths) { "" } else { " of" };
        format!("{}{link} {}", unit.text(amount), self.title(measure))
    }

    /// How much one stack's amount varies between runs by the luck of sampling.
    pub fn variance(&self, measure: Measure, cost: Cost) -> f64 {
        let all = measure.definition().parts.iter().chain([&measure]);
        all.map(|it| (it.definition().variance)(cost, self)).sum()
    }
}
