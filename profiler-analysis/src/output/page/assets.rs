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
    "call-tree.js",
    "canvas.js",
    "controls.js",
    "dom.js",
    "flame.js",
    "format.js",
    "keys.js",
    "main.js",
    "nodes.js",
    "probes.js",
    "source.js",
    "state.js",
    "table.js",
    "timeline-input.js",
    "timeline-paint.js",
    "timeline.js",
    "tooltip.js",
];
