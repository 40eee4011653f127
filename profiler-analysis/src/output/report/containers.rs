//! The columns that say which container a thread or a process is in.

use serde_json::{Value, json};

use super::{Column, Style};
use crate::model::{ContainerNames, Track};
use crate::query::Query;

pub const COLUMN: Column = Column::new("container", "Container", Style::Text);

/// People get the names in this one column, and programs get the id.
pub fn value(query: &Query, track: &Track) -> Value {
    match query.showing().is_for_people {
        true => json!(query.profile.container_title(track)),
        false => json!(track.container.map(|it| &query.profile.strings[it])),
    }
}

/// These come last, so that the older columns of a CSV keep their places.
pub fn name_columns() -> [Column; 4] {
    ContainerNames::KEYS.map(|key| Column::new(key, "", Style::Hidden))
}

pub fn name_values(query: &Query, track: &Track) -> [Value; 4] {
    query.profile.container_names(track).to_array().map(|it| json!(it))
}
