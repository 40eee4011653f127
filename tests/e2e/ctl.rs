//! Switching counters while a target runs: from the command line, the API, a console and HTTP.

use std::os::unix::fs::MetadataExt;

use rprof::ctl::{Client, Counter, ErrorKind};
use rustix::process::Signal;

use crate::support::{Finished, NOBODY, Running, Server, Workspace};

fn on_demand(work: &Workspace) -> Running {
    work.compile("on_demand", &[]);
    Running::ready(&mut work.command(&["./on_demand"]))
}

#[test]
fn enabling_again_or_disabling_resets_and_a_disabled_counter_has_no_value() {
    let work = Workspace::new();
    let mut program = on_demand(&work);
    let pid = program.pid();
    let rprof = Running::recording(&mut work.rprof(&["record", "-o", "a.rprof", "-p", &pid]));
    let ctl =
        |words: &str| Finished::run(&mut work.script(&format!("$RPROF ctl -p {pid} {words}")));
    let get =
        |what: &str| ctl(&format!("get {what}")).succeeded().stdout.trim().parse::<f64>().unwrap();

    program.ask("tick 1000");
    let early = ctl("get count tick");
    assert!(early.code == Some(1) && early.stderr.contains("`count tick` is disabled"));
    ctl("enable count tick").succeeded();
    program.ask("tick 50");
    assert_eq!(get("count tick"), 50.0);
    ctl("enable count tick").succeeded();
    program.ask("tick 7");
    assert_eq!(get("count tick"), 7.0);

    // Timing comes and goes without disturbing the count.
    assert_eq!(ctl("get time tick").code, Some(1));
    ctl("enable time '*_a_*'").succeeded();
    ctl("enable time tick").succeeded();
    program.ask("wait 20");
    program.ask("tick 100");
    assert!(get("time wait_a_moment") >= 20.0);
    ctl("disable time tick").succeeded();
    program.ask("tick 1");
    assert_eq!(get("count tick"), 108.0);
    assert!(ctl("status").stdout.contains("count tick: 108 calls\ntime *_a_*: "));

    ctl("disable count tick").succeeded();
    program.ask("tick 1000");
    assert_eq!(ctl("get count tick").code, Some(1));
    ctl("enable count tick").succeeded();
    assert_eq!(get("count tick"), 0.0);

    program.finish().succeeded();
    rprof.finish().succeeded();
    assert!(ctl("status").stderr.contains("no `rprof record` or `rprof live` is running"));
    assert_eq!(work.report("a.rprof --view probes").row("tick").number("calls"), 158.0);
}

#[test]
fn the_rust_api_counts_exceptions_of_a_type() {
    let work = Workspace::new();
    work.compile_as("throwing.cpp", "throwing", &[]);
    let program = Running::ready(&mut work.command(&["./throwing", "0"]));
    // The second target keeps the run going after the first.
    let idle = on_demand(&work);
    let targets = [program.pid(), idle.pid()].join(",");
    let server = Server::start(&mut work.rprof(&["live", "--listen", "0", "-p", &targets]));
    let rprof = Client::for_pid(server.rprof.pid().parse().unwrap()).unwrap();
    let late = |subclasses| Counter::Exceptions { of: Some("shop::Late".into()), subclasses };
    let all = Counter::Exceptions { of: None, subclasses: false };
    rprof.enable(&late(false)).unwrap();
    rprof.enable(&late(true)).unwrap();
    assert_eq!(rprof.get(&all).unwrap_err().kind(), ErrorKind::Disabled);
    let typo = rprof.enable(&Counter::Count("shop::pakc".into()));
    assert_eq!(typo.unwrap_err().kind(), ErrorKind::NoSuchFunction);
    program.finish().succeeded();

    assert_eq!([false, true].map(|it| rprof.get(&late(it)).unwrap().total().throws), [10, 20]);
    rprof.disable(&late(true)).unwrap();
    assert_eq!([false, true].map(|it| rprof.is_enabled(&late(it)).unwrap()), [true, false]);
    assert_eq!(rprof.status().unwrap().len(), 1);
}

#[test]
fn only_root_and_the_user_who_ran_sudo_can_open_the_socket() {
    let work = Workspace::new();
    let program = on_demand(&work);
    work.shell("mkdir home; chown nobody home; cp $RPROF rprof");
    let mut record = work.rprof(&["record", "-o", "home/a.rprof", "-p", &program.pid()]);
    let rprof = Running::recording(record.env("SUDO_UID", "65534").env("SUDO_GID", "65534"));
    let socket = format!("/run/rprof/{}.sock", rprof.pid());
    assert_eq!(
        std::fs::metadata(&socket).map(|it| (it.uid(), it.mode() & 0o777)).unwrap(),
        (NOBODY, 0o600)
    );
    let status_as = |user: u32| {
        let words = format!(
            "setpriv --reuid={user} --regid={user} --clear-groups ./rprof ctl status -p {}",
            rprof.pid()
        );
        Finished::run(&mut work.script(&words))
    };
    assert!(status_as(NOBODY).succeeded().stdout.contains("is recording on_demand"));
    assert!(status_as(1).stderr.contains("that this user may control"));
    rprof.signal(Signal::INT);
    rprof.finish();
    assert!(!std::fs::exists(&socket).unwrap());
}

#[test]
fn consoles_and_pages_need_the_token_to_change_anything() {
    let work = Workspace::new();
    let mut program = on_demand(&work);
    let live = ["live", "--listen", "0", "-p", &program.pid()];
    let open = Server::start(work.rprof(&live).arg("--no-token"));
    let mut console = open.stream().unwrap();
    console.say("CONIenable count tick");
    console.until_logged("--no-token is read-only");
    assert_eq!(open.post("/api/ctl", "", "enable count tick").0, 403);
    assert_eq!(Client::for_pid(open.rprof.pid().parse().unwrap()).unwrap().status().unwrap(), []);

    let guarded = Server::start(&mut work.rprof(&live));
    let route = format!("{}api/ctl", guarded.root);
    assert_eq!(guarded.post("/api/ctl", "", "status").0, 403);
    assert_eq!(guarded.post(&route, "Origin: null\r\n", "status").0, 403);
    let mut console = guarded.stream().unwrap();
    console.say("CONIenable count tick");
    console.until_logged("count tick: 0 calls");
    program.ask("tick 12");
    console.say("CONIget count tick");
    console.until_logged("count tick: 12 calls");
    assert_eq!(guarded.post(&route, "", "disable count tick").0, 200);
    console.say("CONIget count tick");
    console.until_logged("is disabled");
    let several = Client::for_pid(program.pid().parse().unwrap());
    assert_eq!(several.unwrap_err().kind(), ErrorKind::Ambiguous);
}
