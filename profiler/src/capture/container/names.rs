//! What a container is called, from the files that its runtime leaves on the machine. No daemon is
//! asked, so this needs no credentials and cannot hang on one.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use serde_json::Value;

use crate::capture::now;
use crate::model::{ContainerNames, Nanos};
use crate::system::root::open_regular;

/// In a container that shares the machine's pids, the machine's files are below the second.
const ROOTS: [&str; 2] = ["/", "/proc/1/root"];
/// A build starts hundreds of processes a second, and they share one answer for this long.
const REMEMBERED_FOR: Nanos = Nanos::from_millis(250);
const MAX_FILE_BYTES: u64 = 16 << 20;
/// No runtime allows more, and a rootless container's files are its user's to write.
const MAX_NAME_BYTES: usize = 255;
/// The kubelet takes this many digits for an id, where a long name has left room for no more.
const FEWEST_DIGITS: usize = 6;

type Names = ContainerNames<String>;

/// `cgroup` is the path in which the id was found.
pub fn of(id: &str, cgroup: &str) -> Names {
    static RECENT: Mutex<BTreeMap<String, (Nanos, Names)>> = Mutex::new(BTreeMap::new());
    let (mut recent, time) = (RECENT.lock().unwrap_or_else(PoisonError::into_inner), now());
    recent.retain(|_, (read_at, _)| time - *read_at < REMEMBERED_FOR);
    let read = || {
        let found = ROOTS.iter().find_map(|root| below(root.as_ref(), id, cgroup));
        (time, Names { id: Some(id.into()), ..found.unwrap_or_default() })
    };
    recent.entry(id.into()).or_insert_with(read).1.clone()
}

fn below(root: &Path, id: &str, cgroup: &str) -> Option<Names> {
    let uid = pod_uid(cgroup);
    let in_pod = kubelet_link(root, id).or_else(|| pod_folder(root, uid.as_ref()?));
    if in_pod.is_some() || uid.is_some() {
        return in_pod;
    }
    let data = data_home(cgroup).map(|it| inside(root, &it));
    let name = docker(root, data.as_deref(), id).or_else(|| podman(root, data.as_deref(), id));
    Some(Names { name: Some(name.filter(|it| it.len() <= MAX_NAME_BYTES)?), ..Names::default() })
}

fn inside(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

fn entries(directory: &Path) -> impl Iterator<Item = String> + use<> {
    let all = fs::read_dir(directory).into_iter().flatten().flatten();
    all.filter_map(|it| it.file_name().into_string().ok())
}

fn json(path: &Path) -> Option<Value> {
    let mut bytes = Vec::new();
    open_regular(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    serde_json::from_slice(&bytes).ok()
}

/// A pod's cgroup is `podUID`, or under systemd `kubepods-…-podUID.slice` with `_` for `-`.
fn pod_uid(cgroup: &str) -> Option<String> {
    cgroup.split(['/', ':']).find_map(|name| {
        let of_systemd = || Some(name.strip_suffix(".slice")?.rsplit_once("-pod")?.1);
        let uid = name.strip_prefix("pod").or_else(of_systemd)?.replace('_', "-");
        (uid.len() >= 32 && uid.bytes().all(|it| it.is_ascii_hexdigit() || it == b'-'))
            .then_some(uid)
    })
}

/// The kubelet links each container's log as `POD_NAMESPACE_CONTAINER-ID.log`.
fn kubelet_link(root: &Path, id: &str) -> Option<Names> {
    entries(&root.join("var/log/containers")).find_map(|link| {
        let (names, digits) = link.strip_suffix(".log")?.rsplit_once('-')?;
        let is_it = digits.len() >= FEWEST_DIGITS && id.starts_with(digits);
        let mut parts = is_it.then(|| names.splitn(3, '_').map(String::from))?;
        Some(Names {
            pod: parts.next(),
            namespace: parts.next(),
            name: Some(parts.next()?),
            id: None,
        })
    })
}

/// A pod's logs are in `NAMESPACE_POD_UID`, from before it starts. Its sandbox has no link.
fn pod_folder(root: &Path, uid: &str) -> Option<Names> {
    entries(&root.join("var/log/pods")).find_map(|folder| {
        let (namespace, pod) = folder.strip_suffix(uid)?.strip_suffix('_')?.split_once('_')?;
        Some(Names { namespace: Some(namespace.into()), pod: Some(pod.into()), ..Names::default() })
    })
}

/// Where the user keeps data, if the container is rootless.
fn data_home(cgroup: &str) -> Option<PathBuf> {
    let uid = cgroup.split('/').find_map(|it| it.strip_prefix("user-")?.strip_suffix(".slice"))?;
    let user = nix::unistd::User::from_uid(uid.parse::<u32>().ok()?.into()).ok()??;
    Some(user.dir.join(".local/share"))
}

fn docker(root: &Path, data_home: Option<&Path>, id: &str) -> Option<String> {
    let settings = json(&root.join("etc/docker/daemon.json")).unwrap_or_default();
    let usual = ["/var/lib/docker", "/var/snap/docker/common/var-lib-docker"];
    let places = settings["data-root"].as_str().into_iter().chain(usual);
    let places = places.map(|it| inside(root, it.as_ref()));
    places.chain(data_home.map(|it| it.join("docker"))).find_map(|place| {
        let config = json(&place.join("containers").join(id).join("config.v2.json"))?;
        Some(config["Name"].as_str()?.trim_start_matches('/').into())
    })
}

/// Its storage has a folder `DRIVER-containers`, and lists apart those that `--rm` will remove.
fn podman(root: &Path, data_home: Option<&Path>, id: &str) -> Option<String> {
    let usual = ["var/lib", "run"].map(|it| root.join(it));
    let stores = usual.iter().map(PathBuf::as_path).chain(data_home);
    let folders = stores.map(|it| it.join("containers/storage")).flat_map(|store| {
        entries(&store).filter(|it| it.ends_with("-containers")).map(move |it| store.join(it))
    });
    let lists = ["containers.json", "volatile-containers.json"];
    folders.flat_map(|folder| lists.map(|it| folder.join(it))).find_map(|list| {
        let list = json(&list)?;
        Some(list.as_array()?.iter().find(|it| it["id"] == id)?["names"][0].as_str()?.into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const UID: &str = "0b5e1f22-7c1d-4a58-9d0e-3f6a1c2b4d5e";

    #[test]
    fn a_pods_uid_is_found_under_either_cgroup_driver() {
        let escaped = UID.replace('-', "_");
        for path in [
            format!("/kubepods/burstable/pod{UID}/ab"),
            format!("/../../pod{UID}/ab"),
            format!(
                "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod{escaped}.slice/crio-ab.scope"
            ),
            format!(
                "/system.slice/containerd.service/kubepods-pod{escaped}.slice:cri-containerd:ab"
            ),
        ] {
            assert_eq!(pod_uid(&path).as_deref(), Some(UID), "{path}");
        }
        assert_eq!(pod_uid(&format!("/machine.slice/libpod-{}.scope", "ab".repeat(32))), None);
    }

    #[test]
    fn a_link_that_was_cut_to_255_bytes_still_names_its_container() {
        let (root, id, pod) = (tempfile::tempdir().unwrap(), "5ca1ab1e".repeat(8), "p".repeat(220));
        let links = root.path().join("var/log/containers");
        fs::create_dir_all(&links).unwrap();
        fs::write(links.join(format!("{:.251}.log", format!("{pod}_shop_side-car-{id}"))), "")
            .unwrap();
        let found = below(root.path(), &id, "/").unwrap();
        assert_eq!(found.map(String::as_str).path(), Some(format!("shop/{pod}/side-car")));
        assert_eq!(below(root.path(), &"5ca1ab1f".repeat(8), "/"), None);
    }
}
