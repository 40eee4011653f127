//! The container that a process runs in, by the names that its operator knows.

use super::{Profile, StringId, Track};

/// `T` is a text, or its id in a profile. What does not apply or is not known is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ContainerNames<T = StringId> {
    /// All 64 digits of the id.
    pub id: Option<T>,
    /// Its name in Docker or Podman, or within its pod.
    pub name: Option<T>,
    pub pod: Option<T>,
    /// The pod's Kubernetes namespace.
    pub namespace: Option<T>,
}

impl<T> Default for ContainerNames<T> {
    fn default() -> Self {
        Self::from_array([None, None, None, None])
    }
}

impl ContainerNames {
    /// What JSON and pprof call each, in the order of [`Self::to_array`].
    pub const KEYS: [&str; 4] = ["container_id", "container_name", "pod", "namespace"];
}

impl<T> ContainerNames<T> {
    pub fn from_array([id, name, pod, namespace]: [Option<T>; 4]) -> Self {
        Self { id, name, pod, namespace }
    }

    pub fn to_array(&self) -> [Option<&T>; 4] {
        [&self.id, &self.name, &self.pod, &self.namespace].map(Option::as_ref)
    }

    pub fn map<'a, U>(&'a self, mut convert: impl FnMut(&'a T) -> U) -> ContainerNames<U> {
        ContainerNames::from_array(self.to_array().map(|it| it.map(&mut convert)))
    }
}

impl ContainerNames<&str> {
    /// As `namespace/pod/name`, or whichever of those are known.
    pub fn path(&self) -> Option<String> {
        let known = Vec::from_iter([self.namespace, self.pod, self.name].into_iter().flatten());
        (!known.is_empty()).then(|| known.join("/"))
    }
}

impl Profile {
    pub fn container_names(&self, track: &Track) -> ContainerNames<&str> {
        track.container_names.map(|&it| &*self.strings[it])
    }

    /// The container or systemd unit for people, as in `shop/cart-7d9/server (5ca1ab1e0123)`.
    pub fn container_title(&self, track: &Track) -> Option<String> {
        let label = &self.strings[track.container?];
        let path = self.container_names(track).path();
        Some(path.map_or_else(|| label.to_string(), |path| format!("{path} ({label})")))
    }
}
