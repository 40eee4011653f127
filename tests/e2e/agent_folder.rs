//! The agent's folder of recordings, and what it spares itself.

use std::fs;

use rustix::process::Signal;

use crate::support::{Agent, Folded, Running, Server, Workspace, assert_near, wait_until};

fn with_programs() -> Workspace {
    let work = Workspace::new();
    work.compile("chain", &[]);
    work.shell("cp chain early; cp chain late");
    work
}

/// Their sizes, oldest first.
fn recordings(work: &Workspace) -> Vec<u64> {
    let sizes = work.shell("stat -c %s kept/2*.rprof").stdout;
    sizes.lines().map(|it| it.parse().unwrap()).collect()
}

fn cpu_seconds(work: &Workspace, options: &str, process: &str) -> f64 {
    let rows = work.report(&format!("kept --view threads {options}")).rows;
    rows.iter().filter(|it| it.0["process"] == process).map(|it| it.seconds("cpu_ns")).sum()
}

#[test]
fn it_says_what_happened_at_a_time_of_day_across_a_kill_and_while_it_grows() {
    let work = with_programs();
    let clock = || work.shell("date +%T.%3N").stdout.trim().to_owned();
    let (first, start) = (Agent::start(&mut work.agent("--dir kept")), clock());
    let early = work.shell("./early 800").seconds("cpu_ns");
    let between = clock();
    work.shell("sleep 1.2");
    first.rprof.signal(Signal::KILL);
    first.rprof.finish();

    let second = Agent::start(&mut work.agent("--dir kept"));
    let late = work.shell("./late 1200; sleep 1.2").seconds("cpu_ns");
    let (before, after) = (format!("--from {start} --to {between}"), format!("--from {between}"));
    assert_near(cpu_seconds(&work, &before, "early"), early, 0.05, "early");
    assert_near(cpu_seconds(&work, &after, "late"), late, 0.05, "late");
    assert_eq!(
        [cpu_seconds(&work, &before, "late"), cpu_seconds(&work, &after, "early")],
        [0.0; 2]
    );
    let outcome = second.stop();
    assert_eq!(outcome.count("written"), outcome.count("samples"));

    let run = work.shell("$RPROF export kept --process early --process late -o a.folded");
    assert!(!run.stderr.contains("cut short"), "{}", run.stderr);
    Folded::read(&work.path("a.folded"))
        .assert_share(0.98, |it| it.has_chain(&["main", "outer", "inner", "burn"]));
    let tree =
        Server::start(&mut work.rprof(&["view", "kept", "--listen", "0"])).ask("tree").to_string();
    assert!(tree.contains("\"early\"") && tree.contains("\"late\""));
    work.shell("touch -d '2 days' kept/*");
    assert_near(cpu_seconds(&work, &before, "early"), early, 0.05, "early, in a later copy");
    let refused = work.shell("! $RPROF report kept --from '2001-01-01 14:02' --to 14:05").stderr;
    assert!(refused.contains("nothing for that time; its recordings are from 2"), "{refused}");
}

#[test]
fn the_oldest_go_beyond_its_size_or_its_age_and_other_files_stay() {
    for cap in ["--max-size 8K", "--max-age 1s"] {
        let work = with_programs();
        work.shell(
            "mkdir kept; echo mine > kept/notes.rprof; touch -d 2001-01-01 kept/notes.rprof",
        );
        let agent = Agent::start(&mut work.agent(&format!("--dir kept {cap}")));
        work.shell("./early 500");
        wait_until("the oldest have gone", || {
            work.shell("./late 400");
            cpu_seconds(&work, "", "early") == 0.0 && cpu_seconds(&work, "", "late") > 0.0
        });
        agent.stop();
        let sizes = recordings(&work);
        let is_within = sizes.len() == 1 || sizes.iter().sum::<u64>() <= 8192 + 256;
        assert!(if cap.contains("size") { is_within } else { sizes.len() <= 5 }, "{sizes:?}");
        assert_eq!(work.read("kept/notes.rprof"), "mine\n");
    }
}

#[test]
fn a_large_folder_is_served_as_an_overview_and_a_short_range_of_it_in_full() {
    let work = with_programs();
    for program in ["early", "late", "late"] {
        let agent = Agent::start(&mut work.agent("--dir kept --off-cpu"));
        work.shell(&format!("./{program} 500; sleep 0.5"));
        agent.stop();
    }
    let view = || Server::start(&mut work.rprof(&["view", "kept", "--listen", "0"]));
    let (short, total) = ("from=0&to=900", |server: &Server, times: &str| {
        let threads = server.ask(&format!("timeline?{times}"))["processes"].take();
        threads.as_array().unwrap().iter().map(|it| it["cpuMs"].as_f64().unwrap()).sum::<f64>()
    });
    let questions = ["flat?weight=wall&", "wait-paths?", "tree?"].map(|it| format!("{it}{short}"));
    let small = view();
    let (cpu, answers) = (total(&small, ""), questions.each_ref().map(|it| small.ask(it)));
    let reports = || {
        let ask =
            |view| format!("$RPROF report kept --view {view} --json --from 300ms --to 2900ms");
        ["threads", "summary"].map(|view| work.shell(&ask(view)).stdout)
    };
    let exact = reports();
    assert!(work.shell("$RPROF report kept --view marks").stdout.contains("\nNo rows: "));
    // A reader stops at a file's last record, so this only makes it count as large.
    work.shell("truncate -s 70M kept/2*.rprof");
    assert_eq!(reports(), exact);

    for has_overview in [true, false] {
        let large = view();
        let status = large.ask("status");
        for question in ["tree", "flat"] {
            let basis = large.ask(question)["basis"].take();
            assert!(basis["troubles"][0].as_str().unwrap().starts_with("Estimated"), "{basis}");
        }
        assert_eq!(status["tables"], small.ask("status")["tables"]);
        assert_near(total(&large, ""), cpu, 0.01, "all the CPU time");
        assert!(large.ask("tree").to_string().contains("\"late\""));
        assert_eq!(questions.each_ref().map(|it| large.ask(it)), answers);
        for question in ["wait-paths", "tree?weight=wall", "save"] {
            let said = large.request(&format!("{}api/{question}", large.root), "").1;
            assert!(String::from_utf8(said).unwrap().contains("Select a shorter"), "{question}");
        }
        assert_eq!(work.path("kept/.overview").exists(), has_overview);
        work.shell("rm -rf kept/.overview");
    }
}

#[test]
fn a_full_disk_drops_and_counts_samples_until_there_is_room() {
    let work = with_programs();
    let script =
        "mkdir kept; mount -t tmpfs -o size=1M none kept; head -c 1M /dev/zero > kept/filler
                  exec $RPROF agent -F 499 --interval 400ms --dir kept";
    let mut agent = Agent::start(&mut work.command(&["unshare", "--mount", "sh", "-ec", script]));
    work.shell("./early 500");
    assert!(agent.rprof.await_message("rprof: cannot write").contains("No space left"));
    let inside = format!("/proc/{}/cwd/kept", agent.rprof.pid());
    work.shell(&format!("rm {inside}/filler; ./late 600; sleep 1; cp -a {inside}/. kept"));
    let outcome = agent.stop();
    assert!(outcome.count("dropped") > 0 && outcome.stderr.contains("writing to kept again"));
    assert_eq!(outcome.count("written") + outcome.count("dropped"), outcome.count("samples"));
    assert_near(cpu_seconds(&work, "", "late"), 0.6, 0.05, "late");
}

#[test]
fn only_the_files_of_sampled_processes_are_opened() {
    let work = with_programs();
    work.shell("for n in $(seq 50); do cp /bin/sleep idle$n; done");
    let agent = Agent::start(&mut work.rprof(&["agent", "--dir", "kept"]));
    let _programs = Running::start(
        &mut work.script("for it in idle*; do ./$it 60 & done; ./early 60000 < /dev/null"),
    );
    let opened = |name: &str| {
        let links = fs::read_dir(format!("/proc/{}/fd", agent.rprof.pid())).unwrap().flatten();
        let files = links.filter_map(|it| fs::read_link(it.path()).ok());
        files
            .filter(|it| it.to_string_lossy().starts_with(work.path(name).to_str().unwrap()))
            .count()
    };
    wait_until("the busy one is open", || opened("early") > 0);
    assert!(opened("idle") < 10, "{}", opened("idle"));
}

#[test]
fn the_file_of_a_program_that_has_exited_is_closed() {
    let work = with_programs();
    let agent = Agent::start(&mut work.agent("--dir kept"));
    let holds = || {
        let script = format!("cd /proc/{}; ls -l fd; cat maps", agent.rprof.pid());
        work.shell(&format!("({script}) 2>&1 || true")).stdout.contains("/early")
    };
    let program = Running::start(&mut work.script("exec ./early 60000 < /dev/null"));
    wait_until("it is open", holds);
    drop(program);
    wait_until("it is closed", || !holds());
}

#[test]
fn a_folder_that_is_removed_is_made_again() {
    let work = with_programs();
    let agent = Agent::start(&mut work.agent("--dir kept"));
    work.shell("./early 600; sleep 1; rm -r kept");
    let late = work.shell("./late 1000").seconds("cpu_ns");
    assert!(agent.stop().stderr.contains("kept was removed, and has been made again"));
    assert_near(cpu_seconds(&work, "", "late"), late, 0.05, "late");
    assert_eq!(work.shell("stat -c %a kept").stdout, "700\n");
}
