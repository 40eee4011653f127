//! The files of `profiler-analysis/viewer`, embedded.

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../../viewer/", $name)))),*]
    };
}

pub const PAGE: &str = include_str!("../../../viewer/index.html");
pub const STYLE: &str = include_str!("../../../viewer/style.css");

/// Each module's name and source.
pub const MODULES: &[(&str, &str)] = files![
    "actions.js",
    "api.js",
    "call-tree.js",
    "canvas.js",
    "chart.js",
    "controls.js",
    "dom.js",
    "empty.js",
    "flame.js",
    "format.js",
    "inspector.js",
    "keys.js",
    "lengths.js",
    "listing.js",
    "main.js",
    "nodes.js",
    "notices.js",
    "offline.js",
    "panels.js",
    "probes.js",
    "row-actions.js",
    "run.js",
    "save.js",
    "search.js",
    "selection.js",
    "state.js",
    "table.js",
    "timeline-input.js",
    "timeline-paint.js",
    "timeline-view.js",
    "timeline.js",
    "tooltip.js",
];
