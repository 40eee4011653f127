//! Remotery's trace file.

use rprof_remotery::{Message, Reader};

use crate::support::{Workspace, assert_near};

fn messages(work: &Workspace, file: &str) -> Vec<Message> {
    let mut reader = Reader::new(std::fs::File::open(work.path(file)).unwrap()).unwrap();
    std::iter::from_fn(|| reader.next_message().unwrap()).collect()
}

#[test]
fn a_trace_has_each_threads_time_and_reads_back() {
    let work = Workspace::new();
    work.compile("split", &[]);
    work.shell("$RPROF record -o a.rprof -o a.rbin -- ./split 2000");
    work.check_remotery("--viewer-safe a.rbin");
    let (recorded, read_back) = (work.report("a.rprof"), work.report("a.rbin"));
    for name in ["sixty", "thirty", "ten"] {
        let micros = recorded.row(name).number("total_cpu_ns") / 1000.0;
        assert_near(read_back.row(name).number("samples"), micros, 0.001, name);
        assert!(
            work.report("a.rbin --view threads")
                .names()
                .iter()
                .any(|row| row.starts_with(&format!("{name} (")))
        );
    }
    assert!(messages(&work, "a.rbin").iter().any(|it| matches!(it, Message::Processors { .. })));
    assert!(work.shell("head -c -3 a.rbin | $RPROF report -").stderr.contains("cut short"));
}

#[test]
fn a_busy_machine_stays_within_the_stock_viewers_limits_and_loses_no_time() {
    let work = Workspace::new();
    let sample = |n: u32| {
        let depth = if n.is_multiple_of(500) { 300 } else { 12 };
        let frames =
            (0..depth).map(|at| format!("\t10 ns::Type<é>::f{}() (/app)\n", (n / 7 * at) % 5000));
        let header = format!(
            "<b>{0}& {1} [{2:03}] 100.{3:06}: 1000000 cpu-clock:\n",
            n % 2,
            n % 60 + 1,
            n % 8,
            n * 125
        );
        header + &frames.collect::<String>()
    };
    work.write("busy.txt", (0..8000).map(sample).collect::<String>());
    work.shell("$RPROF export busy.txt -o a.rbin");
    work.check_remotery("--viewer-safe a.rbin");

    let (mut name_bytes, mut micros) = (0, 0.0);
    for message in messages(&work, "a.rbin") {
        match message {
            Message::Name { text, .. } => name_bytes += text.len() + 1,
            Message::Tree { thread, samples, .. } => {
                assert!(
                    !thread.contains(&b'<')
                        && samples.len() <= 585
                        && samples.iter().all(|it| it.depth <= 127)
                );
                micros += samples[0].length;
            }
            _ => {}
        }
    }
    assert!((8000..8192).contains(&name_bytes), "{name_bytes}");
    assert_eq!(micros, 8e6);
}
