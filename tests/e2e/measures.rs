//! Profiles of things other than CPU time, as real tools write them.

use crate::support::{Finished, Workspace, tool};

const HEAP: &str = r#"package main
    import ("os"; "runtime"; "runtime/pprof"; "strconv")
    var kept [][]byte
    func hold(count int) { for i := 0; i < count; i++ { kept = append(kept, make([]byte, 1000)) } }
    func main() {
        count, _ := strconv.Atoi(os.Args[1])
        hold(count); runtime.GC(); runtime.GC(); pprof.WriteHeapProfile(os.Stdout)
    }"#;

/// Leaves `./heap COUNT`, which prints a profile of so many objects of 1,000 bytes.
pub fn build_heap_program(work: &Workspace) {
    work.write("heap.go", HEAP);
    work.shell(&format!("CGO_ENABLED=0 '{}' build -o heap heap.go", tool("RPROF_TEST_GO")));
}

#[test]
fn gos_heap_is_read_in_bytes_and_its_sampling_is_noise() {
    let work = Workspace::new();
    build_heap_program(&work);
    work.shell(
        "for run in $(seq 12); do ./heap 50000 > $run.pb.gz; done; ./heap 150000 > large.pb.gz",
    );
    work.shell("$RPROF export 1.pb.gz -o again.pb.gz");
    let hold = work.report("1.pb.gz").row("main.hold").clone();
    for (index, key) in [("inuse_space", "live_bytes"), ("alloc_space", "alloc_bytes")] {
        for file in ["1.pb.gz", "again.pb.gz"] {
            assert_eq!(
                work.pprof_total(&format!("-unit=B -sample_index={index} {file}"), "main.hold"),
                hold.number(key)
            );
        }
    }
    let table = work.shell("$RPROF report 1.pb.gz").stdout;
    assert!(table.contains(" MB of live memory\n") && !table.contains("samples"), "{table}");

    let status = |files: String| {
        Finished::run(&mut work.script(&format!("$RPROF diff {files} --fail-above 5"))).code
    };
    // One pair in 740 is over three deviations larger by chance.
    let failures =
        (1..12).filter(|run| status(format!("{run}.pb.gz {}.pb.gz", run + 1)) != Some(0));
    assert!(failures.count() <= 1);
    assert_eq!(status("1.pb.gz large.pb.gz".into()), Some(3));
}

#[test]
fn a_recording_of_page_faults_equals_its_own_export() {
    let work = Workspace::new();
    work.shell("$RPROF record --event page-faults -o a.rprof -o a.pb.gz -- /usr/bin/python3 -c 'b\"a\" * 50_000_000'");
    let table = work.shell("$RPROF diff a.rprof a.pb.gz --fail-above 0").stdout;
    assert!(
        table.contains("page-faults (1 in 31) after: +0.0%") && table.lines().count() == 1,
        "{table}"
    );
}

#[test]
fn perfs_own_shares_are_kept_when_its_periods_vary() {
    let work = Workspace::new();
    work.shell(
        "perf record -N -o perf.data -e page-faults -F 2000 /usr/bin/python3 -c 'b\"a\" * 300_000_000'
         perf script -i perf.data > script.txt",
    );
    let by_perf = work.shell("perf report -i perf.data --stdio --sort dso -F overhead,dso | grep -v '^#' | head -n 1").stdout;
    let (share, module) = by_perf.trim().split_once('%').unwrap();
    let module = module.trim().replace(".kallsyms", "");
    let ours = work.report("script.txt --by module").row(&module).number("self_percent");
    assert!((ours - share.parse::<f64>().unwrap()).abs() < 0.01, "{ours} and {by_perf}");
}
