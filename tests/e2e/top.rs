//! `rprof top`, in a real pseudo-terminal.

use rustix::process::Signal;

use crate::support::{Finished, Running, Workspace, assert_near};

const ESCAPE: &str = "\x1b";
const DOWN: &str = "\x1b[B";
const CTRL_C: &str = "\x03";

fn kitchen(work: &Workspace) -> Running {
    work.compile("kitchen", &[]);
    let mut program = Running::ready(&mut work.command(&["./kitchen", "120000"]));
    program.release();
    program
}

/// The line that ends in this name.
fn row<'a>(screen: &'a str, name: &str) -> Option<&'a str> {
    screen.lines().skip(1).find(|line| line.ends_with(&format!(" {name}")))
}

#[track_caller]
fn first_percent(screen: &str, name: &str) -> f64 {
    let row = row(screen, name).unwrap_or_else(|| panic!("no {name} in:\n{screen}"));
    row.split_whitespace().find_map(|it| it.strip_suffix('%')?.parse().ok()).unwrap()
}

/// By the line of totals.
fn samples(screen: &str) -> u64 {
    let before = screen.split_once(" samples").and_then(|it| it.0.split_whitespace().next_back());
    before.and_then(|it| it.replace(',', "").parse().ok()).unwrap_or(0)
}

#[test]
fn each_key_leads_to_its_page_and_a_pause_is_what_is_saved() {
    let work = Workspace::new();
    let program = kitchen(&work);
    let mut top = work.rprof_in_terminal(&["top", "--off-cpu", "-p", &program.pid()]);
    top.await_screen(|it| samples(it) > 500 && row(it, "stir").is_some());
    let first = top.press("p").await_texts(&["[paused]"]);
    assert_near(first_percent(&first, "chop"), 75.0, 0.15, &first);
    assert_eq!(first_percent(&first, "kitchen"), 100.0);
    assert!(row(&first, "kitchen").unwrap().contains(&program.pid()), "{first}");

    let callers = top.press("c").await_texts(&["callers of chop", "make_dish", "cook"]);
    assert!(!callers.contains("stir"), "{callers}");
    let callees = top.press(DOWN).press("e").await_texts(&["callees of make_dish"]);
    assert_eq!(first_percent(&callees, "stir"), first_percent(&first, "stir"), "{callees}");
    top.press(ESCAPE).await_texts(&["callers of chop"]);
    top.press(ESCAPE).await_screen(|it| it == first);

    top.press("/STI").await_screen(|it| row(it, "stir").is_some() && !it.contains("chop"));
    top.press("\rc").await_texts(&["callers of stir"]);
    top.press("w").await_texts(&["waits of kitchen", "await_dish"]);
    top.press("?").await_texts(&["Ctrl-C"]);
    top.press("t").await_texts(&["threads of kitchen", "cook", r"waiter\u{1b}[2J"]);
    top.press("\r").await_screen(|it| it.contains("]: thread ") && row(it, "chop").is_some());

    let flame = top.press("f").await_texts(&["flame graph of thread", "|make_dish"]);
    let leaves = flame.lines().find(|it| it.contains("|chop")).unwrap();
    let width = leaves.find("|stir").unwrap() - leaves.find("|chop").unwrap();
    assert_near(width as f64, 0.8 * first_percent(&first, "chop"), 0.1, &flame);
    top.press("jjj\r").await_screen(|it| it.contains("|chop") && !it.contains("|stir"));

    let said = top.press("s").await_texts(&["Wrote top-"]);
    let file = said.lines().find_map(|it| it.strip_prefix("Wrote ")).unwrap();
    let saved = work.report(&format!("{file} --view summary"));
    assert_eq!(saved.rows[0].number("samples"), samples(&first) as f64);
    top.press("p").await_screen(|it| !it.contains("[paused]") && samples(it) > samples(&first));
    assert_eq!(top.press("q").await_exit(), Some(0));
    assert!(top.is_as_it_was());
}

#[test]
fn it_follows_a_resize_and_ctrl_c_gives_the_terminal_back() {
    let work = Workspace::new();
    let mut program = kitchen(&work);
    let mut top = work.rprof_in_terminal(&["top", "-p", &program.pid()]);
    top.await_screen(|it| row(it, "chop").is_some());
    assert!(!top.is_as_it_was());
    top.press("w").await_texts(&["--off-cpu"]);
    top.press("f").await_texts(&["|stir"]);
    for (columns, rows) in [(160, 50), (1, 1), (3, 4), (40, 12)] {
        top.resize(columns, rows).await_screen(|screen| {
            let stir_at = screen.lines().find_map(|it| it.find("|stir"));
            let is_to_scale = stir_at.is_some_and(|it| it > usize::from(columns) / 2);
            columns < 40 || is_to_scale && screen.lines().last().unwrap().starts_with("c:callers")
        });
    }
    assert_eq!(top.press("/").press(CTRL_C).await_exit(), Some(0));
    assert!(top.is_as_it_was() && program.is_alive());
}

#[test]
fn a_signal_a_hangup_and_the_time_limit_each_end_it() {
    let work = Workspace::new();
    let program = kitchen(&work);
    let start = |duration| {
        let mut top = work.rprof_in_terminal(&["top", "-p", &program.pid(), "-d", duration]);
        top.await_texts(&["c:callers"]);
        top
    };
    for (duration, signal) in [("1h", Some(Signal::TERM)), ("1h", Some(Signal::QUIT)), ("1", None)]
    {
        let mut top = start(duration);
        signal.into_iter().for_each(|it| top.signal(it));
        assert_eq!(top.await_exit(), Some(0), "{signal:?}");
        assert!(top.is_as_it_was(), "{signal:?}");
    }
    let mut top = start("1h");
    top.hang_up();
    assert!(matches!(top.await_exit(), Some(0 | 1)));
}

#[test]
fn a_commands_last_seconds_stay_and_its_output_and_status_come_through() {
    let work = Workspace::new();
    work.compile("kitchen", &[]);
    let mut top = work.rprof_in_terminal(&["top", "--", "sh", "-c", "./kitchen 300; exit 7"]);
    top.await_screen(|it| it.contains("[ended]") && row(it, "chop").is_some());
    assert_eq!(top.press("q").await_exit(), Some(7));
    assert!(top.is_as_it_was() && top.text().starts_with("ready\ncpu_ns "), "{}", top.text());

    let mut top = work.rprof_in_terminal(&["top", "-p", "4194303"]);
    assert_eq!(top.await_exit(), Some(1));
    assert!(top.is_as_it_was() && top.text().contains("no such process"), "{}", top.text());
}

#[test]
fn once_prints_one_plain_table_and_so_does_a_pipe() {
    let work = Workspace::new();
    let program = kitchen(&work);
    // A sample in the loader would otherwise add rows enough to scroll the heading away.
    let mut top = work.rprof_in_terminal(&[
        "top",
        "--once",
        "--show=own",
        "-d",
        "0.3",
        "--",
        "./kitchen",
        "1",
    ]);
    top.await_texts(&["ready", " samples"]);
    assert_eq!(top.press("\x04").await_exit(), Some(0));
    assert!(top.is_as_it_was());

    let arguments = ["top", "-d", "1", "-p", &program.pid(), "--hide", "^stir$"];
    let table = Finished::run(&mut work.rprof(&arguments)).succeeded().stdout;
    assert!(table.contains("Processes: kitchen 100%") && !table.contains('\x1b'), "{table}");
    assert_near(first_percent(&table, "chop"), 75.0, 0.15, &table);
    assert_near(first_percent(&table, "make_dish"), 25.0, 0.4, &table);
    assert!(row(&table, "stir").is_none() && table.contains("--hide"), "{table}");
}
