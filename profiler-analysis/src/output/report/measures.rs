//! The columns that every view of costs derives from a profile's measures.

use serde_json::Value;

use super::{Column, Style};
use crate::model::{Cost, Field, Measure, Measures};

/// Every measure has its columns in JSON and CSV, which are null where it was not measured.
pub fn column(measures: &Measures, measure: Measure, field: Field, weight: Measure) -> Column {
    let is_meaningless = measure == Measure::Samples && !measures.has_real_samples();
    let is_of_other_kind = Measure::HEAP.contains(&weight) && !Measure::HEAP.contains(&measure);
    let is_shown =
        measure == weight || field.is_always_shown && !is_meaningless && !is_of_other_kind;
    Column::new(
        field.key,
        field.heading,
        if is_shown { Style::of(measures.unit(measure)) } else { Style::Hidden },
    )
}

pub fn value(measures: &Measures, measure: Measure, cost: Cost) -> Value {
    measures.amount(measure, cost).map_or(Value::Null, |it| measures.unit(measure).json(it))
}

/// Those of a thread or of a whole profile.
pub fn overall_columns(measures: &Measures) -> impl Iterator<Item = Column> {
    Measure::ALL.iter().map(|&it| column(measures, it, it.definition().overall, measures.main))
}

pub fn overall_values(measures: &Measures, cost: Cost) -> impl Iterator<Item = Value> {
    Measure::ALL.iter().map(move |&it| value(measures, it, cost))
}
