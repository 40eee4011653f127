//! Remotery's live stream.

use std::collections::BTreeMap;

use rprof_remotery::Message;

use crate::support::{Running, Server, Stream, Workspace, assert_near, wait_until};

/// Seconds by row, of the records that have this name.
fn seconds_in(stream: &Stream, messages: &[Message], name: &str) -> BTreeMap<String, f64> {
    let mut rows = BTreeMap::new();
    for message in messages {
        let Message::Tree { thread, samples, .. } = message else { continue };
        for sample in samples.iter().filter(|it| stream.names[&it.name] == name) {
            *rows.entry(String::from_utf8(thread.clone()).unwrap()).or_default() +=
                sample.length / 1e6;
        }
    }
    rows
}

#[test]
fn a_viewer_gets_each_threads_stacks_the_processors_and_a_property() {
    let work = Workspace::new();
    work.compile("split", &[]);
    let waiting = Running::start(&mut work.command(&["cat"]));
    let program = Running::ready(&mut work.command(&["./split", "4000"]));
    let pids = format!("{},{}", waiting.pid(), program.pid());
    let server = Server::start(&mut work.rprof(&["live", "-p", &pids, "--listen", "0"]));
    let mut stream = server.stream().unwrap();
    stream.until_logged("Type help");
    let truth = program.finish().succeeded();
    let now = || server.ask("status")["to"].as_f64().unwrap();
    let done = now();
    wait_until("the last slice is out", || now() > done + 500.0);
    stream.say("CONIstatus");
    let messages = stream.until_logged("0 lost");

    for name in ["sixty", "thirty"] {
        let rows = seconds_in(&stream, &messages, name);
        assert_near(rows.values().sum(), truth.seconds(name), 0.15, name);
        assert!(rows.keys().any(|row| row.starts_with(&format!("{name} ("))), "{rows:?}");
    }
    assert_near(
        seconds_in(&stream, &messages, "on CPU").values().sum(),
        truth.seconds("cpu_ns"),
        0.05,
        "all",
    );
    let on_processor = |message: &Message| {
        matches!(message, Message::Processors { processors, .. }
            if processors.iter().flatten().any(|it| stream.names[&it.thread_name] == "sixty"))
    };
    let is_busy = |it: &Message| matches!(it, Message::Properties { properties, .. } if properties[1].value > 0.5);
    assert!(messages.iter().any(on_processor) && messages.iter().any(is_busy));
    assert!(messages.contains(&Message::Ping));

    let hash = *stream.names.iter().find(|(_, name)| *name == "sixty").unwrap().0;
    stream.say(&format!("GSMP{hash}"));
    stream.until(|_, it| *it == Message::Name { hash, text: b"sixty".into() });
}

#[test]
fn the_whole_machine_is_safe_for_the_stock_viewer_and_the_console_narrows_it() {
    let work = Workspace::new();
    work.compile("hostile_names", &[]);
    work.compile("chain", &[]);
    let mut programs =
        ["./hostile_names", "./chain"].map(|it| Running::ready(&mut work.command(&[it, "60000"])));
    programs.iter_mut().for_each(Running::release);
    let server = Server::start(&mut work.rprof(&["live", "--listen", "0"]));
    work.check_remotery(&format!("{} 3 --viewer-safe --console 'é <b>'", server.stream_url()));

    let mut stream = server.stream().unwrap();
    let is_row = |it: &Message, start: &[u8]| matches!(it, Message::Tree { thread, .. } if thread.starts_with(start));
    stream.until(|_, it| is_row(it, b"&#60;b&#62;&#38;"));
    stream.say("CONIonly chian");
    stream.until_logged("No process called chian");
    stream.until(|_, it| is_row(it, b"chain ("));
    stream.say("CONIonly chain");
    stream.until_logged("Showing only");
    stream.say("CONItop");
    let messages = stream.until_logged("% burn");
    assert!(
        messages.iter().any(|it| is_row(it, b"chain ("))
            && !messages.iter().any(|it| is_row(it, b"&#60;"))
    );
}

#[test]
fn viewers_and_their_messages_are_capped_and_one_that_never_reads_holds_up_nobody() {
    let work = Workspace::new();
    let server = Server::start(&mut work.rprof(&["live", "--listen", "0"]));
    let mut streams: Vec<Stream> = std::iter::from_fn(|| server.stream()).take(100).collect();
    assert_eq!(streams.len(), 32);
    let mut rude = streams.pop().unwrap();
    rude.say(&"CONI".repeat(2000));
    wait_until("it is dropped", || rude.next().is_none());
    wait_until("its seat is free", || server.stream().is_some());

    // Each line comes back as an answer, and these fill the socket's buffers.
    let deaf = streams[0].socket.get_ref().try_clone().unwrap();
    deaf.set_write_timeout(Some(std::time::Duration::from_secs(1))).unwrap();
    let line = format!("CONI{}", "x".repeat(4000));
    wait_until("it is stuck", || {
        (0..1000).any(|_| streams[0].socket.send(line.as_str().into()).is_err())
    });
    streams[1].say("CONIstatus");
    streams[1].until_logged(" 0 lost");
    streams[1].until(|_, it| matches!(it, Message::Properties { .. }));
}

#[test]
fn a_file_is_streamed_whole() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    work.shell("$RPROF record -o a.rprof -- ./chain 500");
    let server = Server::start(&mut work.rprof(&["view", "a.rprof", "--listen", "0"]));
    work.check_remotery(&format!("{} 1 --viewer-safe", server.stream_url()));
    let mut stream = server.stream().unwrap();
    let messages = stream.until(|_, it| *it == Message::Ping);
    let recorded = work.report("a.rprof").row("inner").seconds("total_cpu_ns");
    assert_near(seconds_in(&stream, &messages, "inner").values().sum(), recorded, 1e-6, "inner");
}
