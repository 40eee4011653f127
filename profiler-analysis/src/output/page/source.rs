//! The Source panel: a function's lines, and its instructions.

use serde_json::{Value, json};

use crate::model::Measure;
use crate::output::listing::{self, Files, Listing, Row, shown_text};
use crate::query::{Query, QueryError};
use crate::text::printable;

/// Beyond this many, only the rows that have a cost are sent.
const MAX_ROWS: usize = 10_000;

pub struct SourceRequest {
    pub function: String,
    pub weight: Measure,
    pub with_instructions: bool,
}

pub fn describe(
    query: &mut Query,
    request: &SourceRequest,
    files: &mut dyn Files,
) -> Result<Value, QueryError> {
    let weight = query.measures.weight(Some(request.weight));
    let listings =
        listing::listings(query, &request.function, weight, request.with_instructions, files)?;
    let row = |it: &Row| {
        json!({
            "file": it.file.as_deref().map(printable),
            "line": it.line,
            "text": it.text.as_deref().map(shown_text),
            "own": it.share.own.get(weight),
            "total": it.share.total.get(weight),
            "address": it.address.map(|it| format!("{it:x}")),
            "target": it.target.map(|it| format!("{it:x}")),
            "margin": it.margin,
        })
    };
    let listing = |Listing { function, share, mut rows, mut notes }| {
        if rows.len() > MAX_ROWS {
            rows.retain(|it| it.share.total.get(weight) > 0);
            notes.push("it is long, so only rows with a cost are here; `rprof annotate --all` has them all".into());
        }
        json!({
            "name": printable(&query.unique_label(function)),
            "total": share.total.get(weight),
            "notes": Vec::from_iter(notes.iter().map(|it| printable(it))),
            "rows": Vec::from_iter(rows.iter().map(row)),
        })
    };
    let listings = Vec::from_iter(listings.into_iter().map(listing));
    Ok(json!({
        "unit": query.measures.unit(weight).name(),
        "whole": query.whole().get(weight),
        "listings": listings,
        "basis": super::basis(query, true),
    }))
}
