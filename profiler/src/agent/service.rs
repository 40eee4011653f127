//! What stores call a process.

use crate::model::{ContainerNames, Profile, Track};

/// It leaves out the pid, which would make a series of each run.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Service<'a> {
    /// The systemd service, or else the process.
    pub name: &'a str,
    /// The start of the container's id, or its name if it has no id. It is empty outside one.
    pub container: &'a str,
    pub names: ContainerNames<&'a str>,
    pub process: &'a str,
}

impl<'a> Service<'a> {
    pub fn of(profile: &'a Profile, track: &Track) -> Self {
        let (process, place) = (
            &*profile.strings[track.process_name],
            track.container.map_or("", |it| &profile.strings[it]),
        );
        // The kernel's threads have a CPU's number in their names, as in `[kworker/3:1]`.
        let is_kernels = process.starts_with('[') && process.ends_with(']');
        let process = if is_kernels {
            process.trim_matches(['[', ']']).split('/').next().unwrap_or_default()
        } else {
            process
        };
        let usual = [if is_kernels { "kernel" } else { process }, "unnamed"]
            .into_iter()
            .find(|it| !it.is_empty());
        // An instance, or a unit of `systemd-run`, may have a new name each time.
        let unit = place.strip_suffix(".service").and_then(|it| it.split('@').next());
        let name = unit
            .filter(|it| !it.is_empty() && !it.starts_with("run-"))
            .or(usual)
            .unwrap_or_default();
        let is_unit = place.ends_with(".service") || place.ends_with(".scope");
        let container = if is_unit { "" } else { place };
        Self { name, container, names: profile.container_names(track), process }
    }
}
