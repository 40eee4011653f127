//! pprof's sample types, as measures.

use super::strings::Strings;
use crate::import::{Options, PprofError};
use crate::model::{Cost, ForeignMeasure, Measure, Measures, Unit};
use crate::pprof_schema as schema;

struct SampleType<'a> {
    name: &'a str,
    unit_name: &'a str,
    /// With how many of it are in one of the file's. `None` for a unit that rprof does not know.
    unit: Option<(Unit, u64)>,
}

impl<'a> SampleType<'a> {
    fn new(source: &schema::ValueType, strings: &'a Strings) -> Result<Self, PprofError> {
        let (name, unit_name) = (strings.get(source.name)?, strings.get(source.unit)?);
        Ok(Self { name, unit_name, unit: Unit::parse(unit_name) })
    }

    fn is_in(&self, unit: Unit) -> bool {
        self.unit.is_some_and(|it| it.0 == unit)
    }

    fn factor(&self) -> u64 {
        self.unit.map_or(1, |it| it.1)
    }

    /// fgprof calls wall time just `time`, and says which in its period's type.
    fn measure(&self, period: Option<&Self>) -> Option<Measure> {
        let name = period.filter(|_| self.name == "time").map_or(self.name, |it| it.name);
        Measure::ALL.iter().copied().find(|it| {
            it.definition().pprof_types.contains(&name) && self.is_in(it.definition().unit)
        })
    }
}

/// Which of a sample's values is which.
pub struct Values {
    /// By position: the measure that it is read as, and the factor for its unit.
    columns: Vec<Option<(Measure, u64)>>,
    pub measures: Measures,
    /// Nanoseconds for each sample, or 0.
    pub period: u64,
    pub notice: Option<String>,
}

impl Values {
    pub fn new(
        source: &schema::Profile,
        strings: &Strings,
        options: &Options,
    ) -> Result<Self, PprofError> {
        let types = source.sample_type.iter().map(|it| SampleType::new(it, strings));
        let types = types.collect::<Result<Vec<_>, _>>()?;
        let period_type =
            source.period_type.as_ref().map(|it| SampleType::new(it, strings)).transpose()?;
        let period_in = |unit| {
            let factor =
                period_type.as_ref().filter(|it| it.is_in(unit)).map_or(0, SampleType::factor);
            (source.period.max(0) as u64).saturating_mul(factor)
        };
        let mut read_as: Vec<Option<Measure>> = Vec::new();
        for it in &types {
            read_as
                .push(it.measure(period_type.as_ref()).filter(|it| !read_as.contains(&Some(*it))));
        }

        let all = types.iter().map(|it| it.name).collect::<Vec<_>>().join(", ");
        let position = |wanted: &str| types.iter().position(|it| it.name == wanted);
        let cpu = read_as.iter().position(|&it| it == Some(Measure::Cpu));
        let chosen = match &options.event {
            Some(asked) => position(asked).ok_or_else(|| PprofError::NoSuchSampleType {
                asked: asked.clone(),
                present: all.clone(),
            })?,
            None => cpu
                .or(position(strings.get(source.default_sample_type)?))
                .or(types.len().checked_sub(1))
                .ok_or(PprofError::NoSampleTypes)?,
        };
        let mut measures = adopt_unknown_types(&types, &mut read_as, chosen);
        read_as.iter().flatten().for_each(|&it| measures.add(it));
        let has_blocks = measures.has(Measure::Sleep) || measures.has(Measure::Wait);
        Measure::OFF_CPU.into_iter().filter(|_| has_blocks).for_each(|it| measures.add(it));
        measures.bytes_per_sample = period_in(Unit::Bytes);
        let is_timed = measures.unit(measures.main) == Unit::Nanoseconds;
        let period = if is_timed { period_in(Unit::Nanoseconds) } else { 0 };
        if period > 0 {
            measures.add(Measure::Samples);
        }

        let has_unread = read_as.contains(&None) && options.event.is_none();
        let notice =
            format!("read {}, and not all of {all}; choose with --event", types[chosen].name);
        let columns = read_as.into_iter().zip(&types).map(|(it, of)| Some((it?, of.factor())));
        Ok(Self {
            columns: columns.collect(),
            measures,
            period,
            notice: has_unread.then_some(notice),
        })
    }

    pub fn cost(&self, values: &[i64]) -> Result<Cost, PprofError> {
        if values.len() != self.columns.len() {
            return Err(PprofError::ValueCount { values: values.len(), types: self.columns.len() });
        }
        let (mut cost, mut has_samples) = (Cost::default(), false);
        for (&value, (measure, factor)) in
            values.iter().zip(&self.columns).filter_map(|(value, it)| Some((value, (*it)?)))
        {
            let value = u64::try_from(value).map_err(|_| PprofError::NegativeValue)?;
            cost[measure] = value.saturating_mul(factor);
            has_samples |= measure == Measure::Samples;
        }
        // The file's wall time includes its CPU time, which a cost holds apart.
        for &measure in Measure::ALL {
            cost[measure] = cost[measure].saturating_sub(cost.get(measure) - cost[measure]);
        }
        if !has_samples && self.period > 0 {
            let time = cost.get(self.measures.main);
            cost[Measure::Samples] = time.saturating_add(self.period / 2) / self.period;
        }
        Ok(cost)
    }
}

/// Finds a place for the chosen type if rprof has no measure for it, and for a count that comes
/// first, as Go's `contentions` does. Returns the measures with the chosen one alone.
fn adopt_unknown_types(
    types: &[SampleType],
    read_as: &mut [Option<Measure>],
    chosen: usize,
) -> Measures {
    let (mut event, mut foreign) = (String::new(), None);
    for at in [chosen, 0] {
        let (it, has_samples) = (&types[at], read_as.contains(&Some(Measure::Samples)));
        if read_as[at].is_none() && it.is_in(Unit::Count) && !has_samples {
            (read_as[at], event) = (Some(Measure::Samples), it.name.into());
        } else if read_as[at].is_none() && at == chosen {
            let name = if it.unit.is_some() {
                it.name.into()
            } else {
                format!("{} ({})", it.name, it.unit_name)
            };
            let unit = it.unit.map_or(Unit::Count, |it| it.0);
            read_as[at] = Some(Measure::Foreign);
            event = if unit == Unit::Count { name.clone() } else { String::new() };
            foreign = Some(ForeignMeasure { name, unit, is_sampled: unit != Unit::Millionths });
        }
    }
    let mut measures = Measures::only(read_as[chosen].unwrap_or(Measure::Samples));
    (measures.event, measures.foreign) = (event, foreign);
    measures
}
