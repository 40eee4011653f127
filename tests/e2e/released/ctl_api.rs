//! `rprof::ctl` as it was released, with `rprof ctl` and the socket below them both.

use std::fmt::{Debug, Display};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::str::FromStr;
use std::time::Duration;

use rprof::ctl::{Client, Counter, Error, ErrorKind, Figures, Reading};
use serde_json::{Value, json};

use super::json_keys::{assert_keys, printed_json};
use crate::support::{Running, Server, Workspace};

/// These hold once they compile.
const _: () = {
    const fn is_shared<T: Clone + Debug + Send + Sync + 'static>() {}
    const fn is_text<T: Eq + Display + FromStr<Err = Error>>() {}
    const fn is_error<T: std::error::Error + From<io::Error>>() {}
    const fn is_plain<T: Copy + Eq>() {}
    const fn is_comparable<T: Eq>() {}
    is_shared::<(Client, Counter, Error, ErrorKind, Figures, Reading)>();
    is_text::<Counter>();
    is_error::<Error>();
    is_plain::<(ErrorKind, Figures)>();
    is_comparable::<Reading>();

    let _: fn() -> Result<Client, Error> = Client::find;
    let _: fn(u32) -> Result<Client, Error> = Client::for_pid;
    let _: fn(&Client) -> u32 = Client::pid;
    let _: fn(&Client) -> &str = Client::target;
    let _: fn(&Client, &Counter) -> Result<Vec<String>, Error> = Client::enable;
    let _: fn(&Client, &Counter) -> Result<(), Error> = Client::disable;
    let _: fn(&Client, &Counter) -> Result<Reading, Error> = Client::get;
    let _: fn(&Client, &Counter) -> Result<bool, Error> = Client::is_enabled;
    let _: fn(&Client) -> Result<Vec<Reading>, Error> = Client::status;
    let _: fn(&Error) -> ErrorKind = Error::kind;
    let _: fn(&Reading) -> Figures = Reading::total;
    let _: fn(&Figures) -> Duration = Figures::net;
    let _: fn() -> Figures = Figures::default;
    let _: fn(Reading) -> Counter = |it| it.counter;
    let _: fn(Reading) -> Vec<(String, Figures)> = |it| it.rows;
    let _: fn(Figures) -> ([u64; 4], [Duration; 2]) =
        |it| ([it.calls, it.timed, it.throws, it.rethrows], [it.gross, it.injected]);
    // A program may match on it with no wildcard, so even a new variant would break one.
    let _: fn(Counter) -> (Option<String>, bool) = |it| match it {
        Counter::Count(function) | Counter::Time(function) => (Some(function), false),
        Counter::Exceptions { of, subclasses } => (of, subclasses),
    };
    use ErrorKind::*;
    let _ = [Disabled, NoSuchFunction, Inlined, Stripped, NotSupported, TooMany];
    let _ = [BadCommand, NotRunning, Ambiguous, Io];
};

const COUNTERS: [&str; 3] =
    ["count shop::check", "time shop::ship", "exceptions std::exception --subclasses"];

/// An rprof that has watched `throwing` from start to end, with [`COUNTERS`] enabled.
struct Watched {
    server: Server,
    client: Client,
    /// A second target, which keeps the run going.
    idle: Running,
    work: Workspace,
}

fn watched() -> Watched {
    let work = Workspace::new();
    work.compile_as("throwing.cpp", "throwing", &["-g"]);
    let [program, idle] = [(); 2].map(|()| Running::ready(&mut work.command(&["./throwing", "0"])));
    let targets = [program.pid(), idle.pid()].join(",");
    let server = Server::start(&mut work.rprof(&["live", "--listen", "0", "-p", &targets]));
    let client = Client::for_pid(idle.pid().parse().unwrap()).unwrap();
    COUNTERS.iter().for_each(|it| _ = client.enable(&it.parse().unwrap()).unwrap());
    program.finish().succeeded();
    Watched { server, client, idle, work }
}

#[test]
fn the_client_switches_and_reads_each_kind_of_counter() {
    let Watched { server, client, idle, work } = watched();
    assert_eq!(client.pid().to_string(), server.rprof.pid());
    assert!(client.target().contains(&idle.pid()), "{}", client.target());
    let counters = [
        Counter::Count("shop::check".into()),
        Counter::Time("shop::ship".into()),
        Counter::Exceptions { of: Some("std::exception".into()), subclasses: true },
    ];
    assert_eq!(counters.each_ref().map(Counter::to_string), COUNTERS);
    let readings = counters.each_ref().map(|it| client.get(it).unwrap());
    assert_eq!(readings.each_ref().map(|it| &it.counter), counters.each_ref());
    let status = client.status().unwrap();
    assert!(status.len() == 3 && readings.iter().all(|it| status.contains(it)), "{status:?}");

    let [count, time, thrown] = readings.each_ref().map(Reading::total);
    assert_eq!(readings[0].rows, [("shop::check(int)".into(), count)]);
    assert_eq!([count.calls, time.calls, time.timed], [50; 3]);
    assert_eq!([thrown.throws, thrown.rethrows], [14, 8]);
    assert!(time.gross >= Duration::from_millis(10) && time.net() == time.gross - time.injected);

    let [enabled, disabled] = [&counters[1], &counters[0]];
    client.disable(disabled).unwrap();
    assert_eq!([enabled, disabled].map(|it| client.is_enabled(it).unwrap()), [true, false]);
    assert_eq!(client.get(disabled).unwrap_err().kind(), ErrorKind::Disabled);
    let refusal = |name: &str| client.enable(&Counter::Count(name.into())).unwrap_err().kind();
    assert_eq!(refusal("shop::absent"), ErrorKind::NoSuchFunction);
    assert_eq!(refusal("shop::discount"), ErrorKind::Inlined);
    assert_eq!("weigh it".parse::<Counter>().unwrap_err().kind(), ErrorKind::BadCommand);

    let _second = Server::start(&mut work.rprof(&["live", "--listen", "0", "-p", &idle.pid()]));
    assert_eq!(Client::find().unwrap_err().kind(), ErrorKind::Ambiguous);
    drop(server);
    assert_eq!(Client::for_pid(client.pid()).unwrap_err().kind(), ErrorKind::NotRunning);
    assert_eq!(client.status().unwrap_err().kind(), ErrorKind::Io);
}

#[test]
fn the_command_prints_the_same_keys_and_numbers() {
    let Watched { client, work, .. } = &watched();
    let ctl = format!("ctl -p {}", client.pid());
    let keys = [
        "name calls",
        "name calls timed total_wall_ns net_ns gross_ns injected_ns",
        "name throws rethrows",
    ];
    for (counter, keys) in COUNTERS.into_iter().zip(keys) {
        let json = printed_json(work, &format!("{ctl} get {counter}"));
        assert_keys(&json, &format!("{keys} text rows"), counter);
        assert_keys(&json["rows"][0], keys, counter);
    }
    let status = printed_json(work, &format!("{ctl} status"));
    assert_keys(&status, "notes rows[].name rows[].text rows[].rows[].name", "status");

    let number = |it| work.shell(&format!("$RPROF {ctl} get {it}")).stdout.trim().parse::<f64>();
    let [calls, millis, throws] = COUNTERS.map(|it| number(it).unwrap());
    let net = client.get(&COUNTERS[1].parse().unwrap()).unwrap().total().net();
    assert_eq!([calls, throws], [50.0, 14.0]);
    assert!((millis - net.as_secs_f64() * 1e3).abs() < 0.001, "{millis} is not {net:?}");
}

/// A program that was built with the release has its client inside, which speaks like this.
#[test]
fn the_socket_and_the_route_answer_the_same_lines() {
    let Watched { server, client, idle, .. } = &watched();
    let ask = |command: &str| -> [Value; 2] {
        let sockets = std::fs::read_dir("/run/rprof").unwrap().flatten().map(|it| it.path());
        // In a pid namespace its name also has that namespace's number.
        let is_its = |name: &str| name.split(['-', '.']).next() == Some(&server.rprof.pid());
        let mut sockets = sockets.filter(|it| it.extension().is_some_and(|it| it == "sock"));
        let path = sockets.find(|it| is_its(&it.file_name().unwrap().to_string_lossy())).unwrap();
        let mut socket = UnixStream::connect(path).unwrap();
        writeln!(socket, "{command}").unwrap();
        let mut lines = BufReader::new(socket).lines();
        [(); 2].map(|()| serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap())
    };
    let [hello, reply] = ask("get count shop::check");
    assert_eq!((&hello["pid"], &hello["target"]), (&json!(client.pid()), &json!(client.target())));
    assert!(hello["targets"].as_array().unwrap().contains(&idle.pid().parse().unwrap()));
    assert_keys(&reply, "notes rows[].name rows[].rows[].name", "a reply");
    assert_eq!(reply["rows"][0]["rows"][0]["calls"], 50);
    let (status, body) =
        server.post(&format!("{}api/ctl", server.root), "", "get count shop::check");
    assert_eq!((status, serde_json::from_slice::<Value>(&body).unwrap()), (200, reply));

    for (command, kind) in [
        ("get count main", "disabled"),
        ("enable count shop::absent", "no-such-function"),
        ("enable count shop::discount", "inlined"),
        ("weigh it", "bad-command"),
    ] {
        assert_keys(&ask(command)[1], &format!("error kind={kind}"), command);
    }
}
