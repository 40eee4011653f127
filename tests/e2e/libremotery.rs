//! A program written for Remotery, linked with the drop-in library.

use std::fs::File;
use std::net::TcpListener;

use rprof_remotery::{Message, Reader};

use crate::support::{Finished, NOBODY, Running, Stream, Workspace, program_source, repository};

fn free_port() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string()
}

fn user(library: &str) -> Workspace {
    let work = Workspace::new();
    work.compile_with_library("remotery_user.c", "user", library);
    work
}

#[test]
fn callbacks_and_the_trace_file_get_trees_as_the_flags_shape_them() {
    const SO_FAR: &str =
        "tree <main>: frame*1(update*3()draw*1()draw*1()draw*1()descend*4()load*1()";
    for library in ["libremotery.a", "libremotery.so"] {
        let work = user(library);
        let run = work.shell(&format!("./user {}", free_port()));
        let count = |line: &str| run.stdout.lines().filter(|it| *it == line).count();
        for line in [
            &format!("{SO_FAR})")[..],
            &format!("{SO_FAR}shadows*1()sky*1())"),
            "Root Property:0(Game:0(Draws:3(6)Debt:5())Speed:4())",
            "allocations 1",
        ] {
            assert_eq!(count(line), 2, "{line} in {}", run.stdout);
        }
        assert!(run.stdout.starts_with("before 32\n") && run.stdout.ends_with("allocations 0\n"));
        assert_eq!(run.stderr.matches("no GPU timing").count(), 1);

        let traces =
            Vec::from_iter(work.files().into_iter().filter(|it| it.starts_with("remotery-log-")));
        assert_eq!(traces.len(), 2);
        for trace in traces {
            work.check_remotery(&trace);
            assert!(work.report(&trace).row("update").number("samples") >= 6000.0);
            let mut reader = Reader::new(File::open(work.path(&trace)).unwrap()).unwrap();
            let (mut lines, mut values, mut recursion) = (Vec::new(), Vec::new(), 0);
            while let Some(message) = reader.next_message().unwrap() {
                match message {
                    Message::Log(line) => lines.push(String::from_utf8(line).unwrap()),
                    Message::Properties { properties, .. } => {
                        values.extend(properties.iter().map(|it| it.value))
                    }
                    Message::Tree { samples, .. } => recursion = samples[5].recursion,
                    _ => {}
                }
            }
            assert_eq!(
                (lines.join("|"), values, recursion),
                ("one||two".into(), vec![0.0, 0.0, 6.0, -42.0, 2.5], 3)
            );
        }
    }
}

#[test]
fn without_root_or_rprof_it_serves_a_viewer_and_takes_console_input() {
    use std::os::unix::process::CommandExt;
    let (work, port) = (user("libremotery.a"), free_port());
    let mut program = Running::start(work.command(&["./user", &port, "serve"]).uid(NOBODY));
    assert_eq!([program.read_line(), program.read_line()], ["before 32\n", "allocations 1\n"]);
    let second = Finished::run(&mut work.command(&["./user", &port]));
    assert!(
        second.stdout.contains(&format!("error 5: cannot listen on port {port}")),
        "{}",
        second.stdout
    );

    let (host, url) = (format!("127.0.0.1:{port}"), format!("ws://127.0.0.1:{port}/rmt"));
    let _silent = std::net::TcpStream::connect(&host).unwrap();
    work.check_remotery(&format!("{url} 1"));
    let mut stream = Stream::connect(&host, &url).unwrap();
    stream.until(|_, it| matches!(it, Message::Tree { thread, is_partial: true, .. } if thread == b"&#60;main&#62;"));
    stream.until(|_, it| *it == Message::Ping);
    stream.say("CONIquit");
    stream.until_logged("quit");
    assert!(program.finish().succeeded().stderr.contains("cannot write a trace in ."));
}

#[test]
fn a_tree_that_is_larger_than_the_queue_or_made_at_exit_arrives_in_order() {
    let work = Workspace::new();
    work.compile_with_library("remotery_late.c", "late", "libremotery.a");
    assert_eq!(work.shell(&format!("./late {}", free_port())).stdout, "1 30000 2 ");
}

#[test]
fn under_rprof_its_samples_are_marks() {
    for (library, options) in [
        ("libremotery.so", "--marks-via ring"),
        ("libremotery.so", "--marks-via uprobe"),
        // This option is for the stock library, and must not count these twice.
        ("libremotery.so", "--remotery --marks-via ring"),
        ("libremotery.a", "--remotery --marks-via uprobe"),
    ] {
        let work = user(library);
        work.shell(&format!("$RPROF record {options} -o a.rprof -- ./user {}", free_port()));
        let marks = work.report("a.rprof --view marks");
        assert_eq!(
            ["update", "descend", "sky"].map(|it| marks.row(it).number("calls")),
            [6.0, 8.0, 2.0]
        );
        assert_eq!(marks.sum("repaired"), 0.0);
        assert_eq!(work.report("a.rprof --view counters").row("Game/Debt").number("last"), -42.0);
    }
}

#[test]
fn the_header_serves_cpp_and_a_build_with_remotery_off() {
    let work = Workspace::new();
    std::fs::copy(program_source("remotery_user.c"), work.path("user.cpp")).unwrap();
    let scoped = "#include <Remotery.h>\nvoid scoped() { rmt_ScopedCPUSample(a, 0); rmt_ScopedD3D11Sample(b); }";
    work.write("user.cpp", work.read("user.cpp") + scoped);
    work.compile_with_library(work.path("user.cpp").to_str().unwrap(), "user", "libremotery.a");
    assert!(work.shell(&format!("./user {}", free_port())).stdout.contains("Draws:3(6)"));
    let include = format!("-I{}", repository("remotery/include").display());
    work.compile_as("remotery_user.c", "off", &[&include, "-DRMT_ENABLED=0"]);
    assert!(work.shell("./off 0").stdout.starts_with("before 0\n"));
}
