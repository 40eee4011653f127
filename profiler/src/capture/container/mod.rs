//! Which container or systemd unit a process is in, by the path of its cgroup.

mod names;

use std::fs;

use crate::model::{ContainerNames, Pid};
use crate::text;

/// A container's id is cut to this many digits, much as `docker ps` and `crictl ps` show it.
const SHORT_ID: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Container {
    /// The start of the container's id, or else the systemd unit's name.
    pub label: String,
    pub names: ContainerNames<String>,
}

impl Container {
    /// Whether its runtime may yet say what it is called. The kubelet does so after the start.
    pub fn lacks_name(&self) -> bool {
        self.names.id.is_some() && self.names.name.is_none()
    }
}

/// It is `None` if the process is gone, and `Some(None)` if it is in no container or unit.
pub fn container_of(pid: Pid) -> Option<Option<Container>> {
    let lines = text::from_bytes(&fs::read(format!("/proc/{pid}/cgroup")).ok()?);
    // The line for cgroup version 2 comes last, and is tried first. Where both versions are mounted
    // it may only have the runtime's own unit, so a container's id in any line is better.
    let paths = lines.rsplit('\n').filter_map(|line| line.splitn(3, ':').nth(2));
    let mut paths = paths.map(|it| it.strip_suffix(" (deleted)").unwrap_or(it));
    let with_id =
        paths.clone().find_map(|path| Some((path, path.rsplit('/').find_map(runtime_id)?)));
    Some(match with_id {
        Some((path, id)) => {
            Some(Container { label: id[..SHORT_ID].into(), names: names::of(id, path) })
        }
        None => paths.find_map(label).map(|label| Container { label, names: Default::default() }),
    })
}

/// The name of a container that has no id, or else of a systemd unit.
fn label(path: &str) -> Option<String> {
    let names = path.rsplit('/');
    let container = names.clone().find_map(|name| {
        let nspawn = || name.strip_prefix("systemd-nspawn@")?.strip_suffix(".service");
        let machine = || name.strip_prefix("machine-")?.strip_suffix(".scope");
        name.strip_prefix("lxc.payload.").or_else(machine).or_else(nspawn)
    });
    let unit = || names.clone().find(|name| name.ends_with(".service") || name.ends_with(".scope"));
    let old_lxc = || path.strip_prefix("/lxc/")?.split('/').next();
    container.or_else(old_lxc).or_else(unit).map(|name| name.replace(r"\x2d", "-"))
}

/// Docker, containerd, CRI-O and Podman all put 64 hexadecimal digits in a name.
fn runtime_id(name: &str) -> Option<&str> {
    let id = name.strip_suffix(".scope").unwrap_or(name).rsplit(['-', ':']).next()?;
    let is_id = id.len() == 64 && id.bytes().all(|it| it.is_ascii_hexdigit());
    // conmon is a container's monitor, which runs outside it.
    (is_id && !name.contains("conmon")).then_some(id)
}

#[cfg(test)]
mod tests {
    use super::{label, runtime_id};

    #[test]
    fn knows_each_runtimes_paths() {
        let id = "0123456789abcdef".repeat(4);
        for path in [
            format!("/docker/{id}"),
            format!("/system.slice/docker-{id}.scope/init.scope"),
            format!("/../../kubepods/burstable/pod5e1f-22/{id}"),
            format!("/kubepods.slice/kubepods-pod5e.slice/cri-containerd-{id}.scope"),
            format!("/system.slice/containerd.service/kubepods-pod5e.slice:cri-containerd:{id}"),
            format!("/user.slice/user@1000.service/libpod-{id}.scope/container"),
        ] {
            assert_eq!(path.rsplit('/').find_map(runtime_id), Some(&*id), "{path}");
        }
        for (path, expected) in [
            ("/lxc.payload.web/system.slice/nginx.service", Some("web")),
            (r"/machine.slice/machine-my\x2dbox.scope/payload", Some("my-box")),
            (
                "/user.slice/user@1000.service/app.slice/syncthing.service/a",
                Some("syncthing.service"),
            ),
            ("/machine.slice/systemd-nspawn@box.service/payload/cron.service", Some("box")),
            ("/lxc/101/ns/system.slice/cron.service", Some("101")),
            ("/", None),
        ] {
            assert_eq!(label(path).as_deref(), expected);
        }
    }
}
