//! Names of pods and containers, from cgroups and folders that are made as each runtime makes them.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Agent, Cgroup, Finished, Store, Workspace, received, repository};

const UID: &str = "0b5e1f22-7c1d-4a58-9d0e-3f6a1c2b4d5e";

struct Node {
    work: Workspace,
    cgroup: Cgroup,
}

/// Each program runs in a container whose id is its digit, repeated.
const PROGRAMS: [&str; 7] =
    ["in_containerd", "in_crio", "in_sandbox", "in_docker", "in_podman", "in_unknown", "in_late"];

fn id(program: &str) -> String {
    (PROGRAMS.iter().position(|it| *it == program).unwrap() + 1).to_string().repeat(64)
}

fn cgroup_of(program: &str) -> String {
    let slice = format!(
        "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{}.slice",
        UID.replace('-', "_")
    );
    let id = id(program);
    match program {
        "in_containerd" | "in_sandbox" | "in_late" => format!("{slice}/cri-containerd-{id}.scope"),
        "in_crio" => format!("kubepods/besteffort/pod{}/crio-{id}", UID.replace('0', "1")),
        "in_podman" => format!("machine.slice/libpod-{id}.scope/container"),
        _ => format!("system.slice/docker-{id}.scope"),
    }
}

impl Node {
    fn new() -> Self {
        let work = Workspace::new();
        work.compile("chain", &[]);
        let [containerd, crio, docker, podman] =
            ["in_containerd", "in_crio", "in_docker", "in_podman"].map(id);
        let (config, list) = (
            json!({"ID": docker, "Name": "/cache"}),
            json!([{"id": podman, "names": ["<b>queue"]}]),
        );
        work.shell(&format!(
            "mkdir -p log/containers log/pods/shop_cart-7d9f_{UID}/server lib/docker/containers/{docker} \
                 lib/containers/storage/overlay-containers
             ln -s /var/log/pods/shop_cart-7d9f_{UID}/server/0.log log/containers/cart-7d9f_shop_server-{containerd}.log
             ln -s /gone log/containers/coredns-5d78_kube-system_coredns-{crio}.log
             echo '{config}' > lib/docker/containers/{docker}/config.v2.json
             echo '{list}' > lib/containers/storage/overlay-containers/containers.json"
        ));
        Self { cgroup: work.cgroup(), work }
    }

    /// rprof sees the folders as the machine's.
    fn rprof(&self, arguments: &str) -> Command {
        let script = format!(
            "mount --bind log /var/log; mount --bind lib /var/lib; exec $RPROF {arguments}"
        );
        self.work.command(&["unshare", "--mount", "sh", "-ec", &script])
    }

    /// They outlast an agent's interval, so that each is still there to be asked about.
    fn script(&self, programs: &[&str]) -> String {
        let run = |program: &&str| {
            let place = self.cgroup.path.join(cgroup_of(program)).display().to_string();
            format!(
                "mkdir -p {place}; cp chain {program}; sh -c 'echo $$ > {place}/cgroup.procs; sleep 0.1 | ./{program} 150; sleep 1.2' &\n"
            )
        };
        String::from_iter(programs.iter().map(run)) + "wait"
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let path = self.cgroup.path.display();
        Finished::run(
            &mut self.work.script(&format!("find {path}/*/ -depth -type d ! -name below -delete")),
        );
    }
}

#[test]
fn a_recording_has_each_runtimes_names_and_is_filtered_and_grouped_by_them() {
    let node = Node::new();
    let late = format!(
        "(sleep 0.9; ln -s /gone log/containers/cart-7d9f_shop_proxy-{}.log) &\n",
        id("in_late")
    );
    node.work.write("run", late + &node.script(&PROGRAMS));
    Finished::run(&mut node.rprof("record -o a.rprof -- sh run")).succeeded();

    let processes = node.work.report("a.rprof --view processes");
    for (program, names) in PROGRAMS.into_iter().zip([
        json!(["shop", "cart-7d9f", "server"]),
        json!(["kube-system", "coredns-5d78", "coredns"]),
        json!(["shop", "cart-7d9f", null]),
        json!([null, null, "cache"]),
        json!([null, null, "<b>queue"]),
        json!([null, null, null]),
        json!(["shop", "cart-7d9f", "proxy"]),
    ]) {
        let row = &processes.row(program).0;
        assert_eq!(
            json!([row["namespace"], row["pod"], row["container_name"]]),
            names,
            "{program}"
        );
        assert_eq!([&row["container_id"], &row["container"]], [&id(program), &id(program)[..12]]);
    }
    node.work.shell("$RPROF export a.rprof -o b.rprof -o a.pb.gz");
    for (filter, expected) in [
        ("--namespace shop", "in_containerd in_late in_sandbox"),
        ("--pod 'kube-*/core*'", "in_crio"),
        ("--container cache --container 1111", "in_containerd in_docker"),
        ("--pod 'cart-*' --exclude-container proxy", "in_containerd in_sandbox"),
        ("--exclude-namespace '*'", "in_docker in_podman in_unknown"),
    ] {
        for file in ["b.rprof", "a.pb.gz"] {
            let report = node.work.report(&format!("{file} --view processes {filter}"));
            let names =
                BTreeSet::from_iter(report.names().into_iter().filter(|it| it.starts_with("in_")));
            assert_eq!(Vec::from_iter(names).join(" "), expected, "{file} {filter}");
        }
    }
    for (group, name) in [("namespace", "shop"), ("pod", "shop/cart-7d9f")] {
        let own = node.work.report("a.rprof --view processes --namespace shop").sum("samples");
        assert_eq!(
            node.work.report(&format!("a.rprof --by {group}")).row(name).number("samples"),
            own
        );
    }
    let table = node.work.shell("$RPROF report a.rprof --by container").stdout;
    assert!(
        table.contains("shop/cart-7d9f/server (111111111111)") && table.contains("666666666666"),
        "{table}"
    );
}

#[test]
fn the_daemon_sets_agent_sends_the_names_and_nothing_of_what_it_leaves_out() {
    let (node, programs) = (Node::new(), ["in_containerd", "in_crio", "in_docker"]);
    let manifest =
        std::fs::read_to_string(repository("packaging/kubernetes/daemonset.yaml")).unwrap();
    let arguments = manifest.lines().find_map(|it| it.trim().strip_prefix("args: ")).unwrap();
    let arguments = serde_json::from_str::<Vec<String>>(arguments).unwrap().join(" ");
    let pushing = Workspace::new();
    let (otlp, pyroscope) = (Store::of_otlp(&node.work), Store::start(&pushing, "http"));
    let mut agent = node.rprof(&format!(
        "{arguments} -F 499 --interval 400ms --push {} --dir kept --exclude-namespace 'kube-*'",
        pyroscope.url
    ));
    let agent = Agent::start(agent.env("OTEL_EXPORTER_OTLP_ENDPOINT", &otlp.url));
    node.work.shell(&node.script(&programs));
    agent.stop();

    let resources =
        Vec::from_iter(crate::otlp::samples(&node.work).iter().map(|it| it["resource"].clone()));
    let series = Vec::from_iter(received(&pushing, 200).iter().map(|it| it["labels"].clone()));
    let values = |all: &[Value], program: &str, keys: [&str; 5]| {
        let own = all.iter().rfind(|it| it[keys[0]] == program)?;
        Some(Value::from_iter(keys[1..].iter().map(|&key| own[key].clone())))
    };
    let keys = [
        "process.executable.name",
        "k8s.namespace.name",
        "k8s.pod.name",
        "k8s.container.name",
        "container.id",
    ];
    let expected = json!(["shop", "cart-7d9f", "server", id("in_containerd")]);
    assert_eq!(programs.map(|it| values(&resources, it, keys))[..2], [Some(expected), None]);
    assert!(
        resources.iter().any(|it| it["container.name"] == "cache" && it["service.name"] == "cache")
    );
    let keys = ["process", "namespace", "pod", "container_name", "container"];
    let expected = json!(["shop", "cart-7d9f", "server", "111111111111"]);
    assert_eq!(programs.map(|it| values(&series, it, keys))[..2], [Some(expected), None]);
    let kept = node.work.report("kept --view processes");
    assert!(
        kept.row("in_containerd").0["pod"] == "cart-7d9f" && !kept.names().contains(&"in_crio")
    );
}
