//! rprof's exports, read by programs that other people wrote. `cargo xtask test` installs them.

use crate::support::{Finished, Folded, Workspace, assert_near, repository, tool};

fn recorded() -> Workspace {
    let work = Workspace::new();
    work.compile("work_and_sleep", &["-g"]);
    work.shell("$RPROF record --off-cpu -o a.rprof -o a.pb.gz -o a.folded -o a.trace.json -- ./work_and_sleep 2000");
    work
}

#[test]
fn go_tool_pprof_reads_the_same_figures() {
    let work = recorded();
    let flat = work.report("a.rprof");
    for (arguments, function, key) in [
        ("-unit=ns a.pb.gz", "main", "total_wall_ns"),
        ("-unit=ns -sample_index=cpu a.pb.gz", "work_for", "total_cpu_ns"),
        ("-unit=ns -sample_index=sleep -tagfocus=thread=work_and_sleep a.pb.gz", "nap", "sleep_ns"),
        ("-sample_index=samples a.pb.gz", "work", "samples"),
    ] {
        assert_eq!(work.pprof_total(arguments, function), flat.row(function).number(key), "{key}");
    }
}

#[test]
fn reads_a_profile_that_go_wrote_as_go_does() {
    let work = Workspace::new();
    work.write(
        "main.go",
        r#"package main
        import ("os"; "runtime/pprof"; "time")
        func spin() { for start := time.Now(); time.Since(start) < time.Second; {} }
        func main() { pprof.StartCPUProfile(os.Stdout); spin(); pprof.StopCPUProfile() }"#,
    );
    work.shell(&format!("CGO_ENABLED=0 '{}' run main.go > go.pb.gz", tool("RPROF_TEST_GO")));
    let ours = work.report("go.pb.gz").row("main.spin").number("total_cpu_ns");
    assert_eq!(ours, work.pprof_total("-unit=ns go.pb.gz", "main.spin"));
    assert!(ours > 0.0 && work.report("go.pb.gz --by package").names().contains(&"time"));
}

/// The total that speedscope's Sandwich table shows for a frame.
fn speedscope_total(work: &Workspace, file: &str, frame: &str) -> String {
    const READ_TABLE: &str = r#"
        const [browserPath, url, frame] = process.argv.slice(1);
        const quiet = ['--disable-quic', '--enable-unsafe-swiftshader'];
        require('playwright-core').chromium.launch({executablePath: browserPath, args: quiet})
            .then(async (browser) => {
                const page = await browser.newPage({viewport: {width: 1200, height: 3000}});
                await page.goto(url);
                const row = page.locator('tr', {has: page.getByText(frame, {exact: true})});
                console.log(await row.locator('td').first().innerText({timeout: 60000}));
                await browser.close();
            });"#;
    let modules = repository("node_modules").display().to_string();
    let load = format!("speedscope.loadFileFromBase64('{file}', '$(base64 -w0 {file})')");
    let browser = work.shell(&format!("echo \"{load}\" > load.js; command -v chromium")).stdout;
    let url = format!(
        "file://{modules}/speedscope/dist/release/index.html#localProfilePath={}&view=sandwich",
        work.path("load.js").display()
    );
    let mut node = work.node(&["-e", READ_TABLE, browser.trim(), &url, frame]);
    let cell = Finished::run(node.env("NODE_PATH", modules)).succeeded().stdout;
    cell.split_whitespace().next().unwrap().into()
}

#[test]
fn speedscope_reads_the_folded_stacks_and_the_trace() {
    let work = recorded();
    let samples = Folded::read(&work.path("a.folded")).count(|stack| stack.has("work_for_[i]"));
    assert_eq!(speedscope_total(&work, "a.folded", "work_for_[i]"), samples.to_string());

    let flat = work.report("a.rprof");
    let millis: f64 =
        speedscope_total(&work, "a.trace.json", "work_for").trim_end_matches("ms").parse().unwrap();
    let sampled = flat.row("work_for").seconds("total_cpu_ns");
    assert_near(millis / 1e3, sampled, 0.03, "work in the trace");
    let seconds: f64 =
        speedscope_total(&work, "a.trace.json", "[sleep]").trim_end_matches('s').parse().unwrap();
    assert_near(seconds, flat.row("nap").seconds("sleep_ns"), 0.01, "sleep in the trace");
}

#[test]
fn the_trace_names_its_threads_and_counts_cpu_use() {
    let work = recorded();
    let trace: serde_json::Value = serde_json::from_str(&work.read("a.trace.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    assert!(
        events
            .iter()
            .any(|it| it["name"] == "thread_name" && it["args"]["name"] == "work_and_sleep")
    );
    let cores = events
        .iter()
        .filter(|it| it["name"] == "CPU")
        .map(|it| it["args"]["cores"].as_f64().unwrap());
    let cpu = work.report("a.rprof --view summary").sum("cpu_ns") / 1e9;
    assert_near(cores.sum::<f64>() * 0.1, cpu, 1e-6, "the counter over time");
}
