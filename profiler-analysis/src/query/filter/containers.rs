//! Keeps or leaves out processes by their container, pod or namespace.

use regex::Regex;
use rustc_hash::FxHashSet;

use super::{Filter, QueryError, Selection};
use crate::model::{ContainerNames, Pid, Profile, Track};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Containers {
    /// Keep the processes of this container, by name or id, or of this systemd unit. These six
    /// options may be repeated, and take * and ?
    #[arg(long = "container", value_name = "NAME", value_parser = Glob::new)]
    containers: Vec<Glob>,

    /// Keep the processes of this Kubernetes pod, as POD or NAMESPACE/POD
    #[arg(long = "pod", value_name = "NAME", value_parser = Glob::new)]
    pods: Vec<Glob>,

    /// Keep the processes of this Kubernetes namespace
    #[arg(long = "namespace", value_name = "NAME", value_parser = Glob::new)]
    namespaces: Vec<Glob>,

    /// Leave out the processes of this container or systemd unit
    #[arg(long, value_name = "NAME", value_parser = Glob::new)]
    exclude_container: Vec<Glob>,

    /// Leave out the processes of this pod
    #[arg(long, value_name = "NAME", value_parser = Glob::new)]
    exclude_pod: Vec<Glob>,

    /// Leave out the processes of this namespace
    #[arg(long, value_name = "NAME", value_parser = Glob::new)]
    exclude_namespace: Vec<Glob>,
}

#[derive(Clone, Debug)]
struct Glob {
    text: String,
    pattern: Regex,
}

impl Glob {
    fn new(text: &str) -> Result<Self, regex::Error> {
        let pattern = regex::escape(text).replace(r"\*", "[^/]*").replace(r"\?", "[^/]");
        Ok(Self { text: text.into(), pattern: Regex::new(&format!("^{pattern}$"))? })
    }

    fn matches(&self, name: Option<&str>) -> bool {
        name.is_some_and(|it| self.pattern.is_match(it))
    }

    /// A unit may lack its ending, and an id may be longer or shorter than ours.
    fn names_container(&self, profile: &Profile, track: &Track) -> bool {
        let Some(label) = track.container.map(|it| &*profile.strings[it]) else { return false };
        let (names, wanted) = (profile.container_names(track), &*self.text);
        let is_hex = |text: &str| text.len() >= 3 && text.bytes().all(|it| it.is_ascii_hexdigit());
        let unit = label.strip_suffix(".service").or(label.strip_suffix(".scope"));
        let (path, title) = (names.path(), profile.container_title(track));
        let all = [Some(label), unit, names.name, path.as_deref(), title.as_deref()];
        all.into_iter().any(|it| self.matches(it))
            || is_hex(wanted)
                && is_hex(label)
                && (label.starts_with(wanted) || wanted.starts_with(label))
    }
}

impl Containers {
    fn keeps(&self, profile: &Profile, track: &Track) -> bool {
        let names = profile.container_names(track);
        let pod_path = ContainerNames { name: None, ..names }.path();
        let passes = |wanted: &[Glob], unwanted: &[Glob], is_it: &dyn Fn(&Glob) -> bool| {
            (wanted.is_empty() || wanted.iter().any(is_it)) && !unwanted.iter().any(is_it)
        };
        let is_pod = |it: &Glob| it.matches(names.pod) || it.matches(pod_path.as_deref());
        passes(&self.containers, &self.exclude_container, &|it| it.names_container(profile, track))
            && passes(&self.pods, &self.exclude_pod, &is_pod)
            && passes(&self.namespaces, &self.exclude_namespace, &|it| it.matches(names.namespace))
    }
}

impl Filter for Containers {
    fn is_set(&self) -> bool {
        let wanted = [&self.containers, &self.pods, &self.namespaces];
        let unwanted = [&self.exclude_container, &self.exclude_pod, &self.exclude_namespace];
        wanted.iter().chain(&unwanted).any(|it| !it.is_empty())
    }

    fn narrow(&self, profile: &Profile, selection: &mut Selection) -> Result<(), QueryError> {
        selection.keep_tracks(profile, |track| self.keeps(profile, track));
        let kept = profile.tracks.iter().filter(|it| self.keeps(profile, it));
        let pids = FxHashSet::from_iter(kept.map(|it| it.pid));
        selection.keep_series(profile, |series| series.pid == Pid(0) || pids.contains(&series.pid));
        Ok(())
    }
}
