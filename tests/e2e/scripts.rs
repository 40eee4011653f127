//! The frames of Ruby, PHP and Perl, with no flags, in every release that rprof is tested on.

use std::collections::BTreeSet;

use crate::support::call_graph::{is_whole_and_named, own_functions};
use crate::support::{Agent, Folded, Running, Stack, Workspace, program_source, tool};

#[derive(Clone, Copy, PartialEq)]
enum Language {
    Ruby,
    Php,
    Perl,
}

use Language::{Perl, Php, Ruby};

/// A workspace with a language's `call_graph` in it, and the command that runs that.
struct Script {
    work: Workspace,
    language: Language,
    interpreter: String,
}

const PHP_JIT: &str = "-d opcache.enable_cli=1 -d opcache.jit_buffer_size=16M -d opcache.jit=";

impl Script {
    fn new(language: Language, interpreter: &str) -> Self {
        let script = Self { work: Workspace::new(), language, interpreter: interpreter.into() };
        std::fs::copy(program_source(script.file()), script.work.path(script.file())).unwrap();
        // PHP's opcache, and so its JIT, leaves alone a file that is less than two seconds old.
        script.work.shell(&format!("touch -d '1 minute ago' {}", script.file()));
        script
    }

    fn debians() -> [Self; 3] {
        [(Ruby, "ruby"), (Php, "php"), (Perl, "perl")]
            .map(|it| Self::new(it.0, &format!("/usr/bin/{}", it.1)))
    }

    fn choose<T: Copy>(&self, each: [T; 3]) -> T {
        each[self.language as usize]
    }

    fn file(&self) -> &'static str {
        self.choose(["call_graph.rb", "call_graph.php", "call_graph.pl"])
    }

    fn method(&self, name: &str) -> String {
        format!("{}{name}", self.choose(["Graph::Work#", "Graph\\Work::", "Graph::Work::"]))
    }

    /// `scene` has its milliseconds after it.
    fn line(&self, flags: &str, scene: &str) -> String {
        println!("{} {flags} {scene}", self.interpreter);
        format!("{} {flags} {} {scene}", self.interpreter, self.file())
    }

    fn start(&self, flags: &str, scene: &str) -> Running {
        Running::ready(
            &mut self.work.command(&Vec::from_iter(self.line(flags, scene).split_whitespace())),
        )
    }

    /// Until the script exits.
    fn record(&self, flags: &str, scene: &str, options: &str) -> Folded {
        let program = self.start(flags, scene);
        let options = format!("-p {} -o a.rprof {options}", program.pid());
        let rprof = self.work.start_recording(&Vec::from_iter(options.split_whitespace()));
        program.finish().succeeded();
        self.work.recorded(rprof.finish(), 0.0).folded
    }

    fn jits(&self) -> Vec<String> {
        match self.language {
            Ruby if self
                .work
                .shell(&format!("{} --yjit -v", self.interpreter))
                .stdout
                .contains("+YJIT") =>
            {
                vec!["--yjit".into()]
            }
            Php => vec![
                "-d opcache.enable_cli=1".into(),
                format!("{PHP_JIT}tracing"),
                format!("{PHP_JIT}function"),
            ],
            _ => Vec::new(),
        }
    }

    fn modes(&self) -> Vec<String> {
        [vec![String::new()], self.jits()].concat()
    }
}

fn is_named(stack: &Stack) -> bool {
    !["[Ruby code]", "[PHP code]", "[Perl code]"].iter().any(|it| stack.has_part(it))
}

/// A script's frames, outermost first, without their suffix.
fn script_frames(stack: &Stack) -> Vec<&str> {
    stack
        .frames
        .iter()
        .filter_map(|it| it.strip_suffix("_[j]"))
        .filter(|it| !it.starts_with('['))
        .collect()
}

fn calls_are_right(script: &Script) {
    let classes: [&[&str]; 3] = [
        &[
            "Graph::Mixin#m_n",
            "Graph::Work.m_n_o",
            "Graph::Work::Late#l_k",
            "block in Graph::Work#c",
            "Graph::Work#c_d",
            "Enumerable#sort_by",
        ],
        &[
            "Graph\\Work::m_n",
            "Graph\\Work::{closure:20}",
            "Graph\\Work::g_h_i_j",
            "usort",
            "<top call_graph.php>",
        ],
        &[
            "Graph::Work::c_f",
            "Graph::Work::__ANON__[17]",
            "List::Util::first",
            "Graph::Work::o_p_q",
            "<top call_graph.pl>",
        ],
    ];
    for flags in script.modes() {
        let folded = script.record(&flags, "mixed 700", "-F 4999");
        folded.assert_share(0.98, |it| is_whole_and_named(it) && is_named(it));
        folded.assert_share(0.97, |it| !it.has_part("callers missing"));
        folded.assert_no_impossible_caller();
        let seen = BTreeSet::from_iter(folded.stacks.iter().flat_map(script_frames));
        // A JIT inlines the smallest.
        let wanted = script.choose(classes).iter().skip(if flags.is_empty() { 0 } else { 3 });
        wanted.for_each(|it| assert!(seen.contains(it), "{it}: {seen:?}"));
        let is_jit = flags.contains("jit");
        assert_eq!(folded.count(|it| it.has("[JIT code]_[j]")) > folded.total() / 20, is_jit);

        // The native frames of a call from C are between its caller and its callee.
        let (outer, inner) = script.choose([
            ("Array#initialize_[j]", "block in Graph::Work#g_h_[j]"),
            ("usort_[j]", "Graph\\Work::{closure:20}_[j]"),
            ("List::Util::first_[j]", "Graph::Work::__ANON__[17]_[j]"),
        ]);
        folded.assert_share(1.0, |it| {
            !it.has_chain(&[outer, inner]) || it.has_part("callers missing")
        });
        folded.assert_share(1.0, |it| !it.has(inner) || it.has(outer) || it.has("array_map_[j]"));
        if script.language == Ruby {
            let collecting = folded.count(|it| it.has("[garbage collection]_[j]"));
            assert!(
                (folded.total() / 50..folded.total() / 2).contains(&collecting),
                "{collecting}"
            );
        }
    }
}

fn shares_lines_and_groups(script: &Script) {
    let text = script.work.read(script.file());
    let line = text.lines().position(|it| it.contains(" s_sixty")).unwrap() + 1;
    for flags in script.modes() {
        let folded = script.record(&flags, "s 900", "-F 4999").only_in("s");
        for (function, percent) in [("s_sixty", 60.0), ("s_thirty", 30.0), ("s_ten", 10.0)] {
            let share = 100.0 * folded.only_in(function).total() as f64 / folded.total() as f64;
            assert!((share - percent).abs() < 2.0, "{function}: {share}");
        }
        let lines = script
            .work
            .report(&format!("a.rprof --view lines --function '{}'", script.method("s_sixty")));
        let places = Vec::from_iter(
            lines.rows.iter().map(|it| (it.0["file"].as_str().unwrap(), it.number("line"))),
        );
        assert!(
            matches!(places[..], [(file, it)] if file.ends_with(script.file()) && it == line as f64),
            "{places:?}"
        );

        // The first screen has the script's functions, and none of the interpreter's.
        let shown = script.work.report("a.rprof --show auto --sort self");
        assert_eq!(
            shown.names()[..3],
            ["s_sixty", "s_thirty", "s_ten"].map(|it| script.method(it))
        );
        assert_eq!(shown.rows[0].0["language"], script.choose(["ruby", "php", "perl"]));
    }
    let class = script.choose(["Graph::Work", "Graph\\Work", "Graph::Work"]);
    for (group, first) in [("class", class), ("package", "Graph")] {
        assert_eq!(
            script.work.report(&format!("a.rprof --by {group} --show auto --sort self")).names()[0],
            first
        );
    }
    let source = script.work.shell("$RPROF annotate a.rprof --function s_ten").stdout;
    assert!(source.lines().any(|it| it.contains("100.0%") && it.contains(" s_ten")), "{source}");
}

fn deep_recursion_through_c(script: &Script) {
    let callback = script.choose(["Array#each_[j]", "array_map_[j]", "List::Util::first_[j]"]);
    for flags in script.modes().iter().take(3) {
        script.record(flags, "500 400", "-F 499").only_in("r_s").assert_share(0.98, |it| {
            let count = |name: &str| it.frames.iter().filter(|it| *it == name).count();
            is_whole_and_named(it)
                && [count(&(script.method("r") + "_[j]")), count(callback)] == [501, 500]
        });
    }
    let too_deep = script.record("", "1500 100", "-F 499").only_in("r_s");
    too_deep.assert_share(1.0, |it| it.frames[1].starts_with("[truncated"));
}

/// Copies with even numbers are called from `even`, and take the memory of earlier ones.
fn replaced_code(script: &Script) {
    script.record("", "replace 700", "-F 4999");
    let rows = script.work.report("a.rprof --view tree --show own").rows;
    script.work.shell("$RPROF export a.rprof -o a.folded");
    let folded = Folded::read(&script.work.path("a.folded"));
    let number = |text: &str| text.split_once("copy")?.1.get(..4)?.parse::<u32>().ok();
    let number_in = |stack: &Stack| script_frames(stack).into_iter().rev().find_map(number);
    folded.assert_share(1.0, |it| {
        number_in(it).is_none_or(|number| {
            !it.has(&(script.method(["odd", "even"][number as usize % 2]) + "_[j]"))
        })
    });
    let copies = BTreeSet::from_iter(folded.stacks.iter().filter_map(number_in));
    assert!(copies.len() >= 20, "{copies:?}");
    for row in
        rows.iter().filter_map(|it| Some((number(it.0["name"].as_str()?)?, it.0["file"].as_str()?)))
    {
        assert_eq!(Some(row.0), number(row.1));
    }
    let name = |copy: &u32| {
        script
            .choose(["copy@", "<top copy@.php>", "Graph::Work::copy@"])
            .replace('@', &copy.to_string())
    };
    let has_run = |(_, name): &(_, String)| folded.count(|it| it.has(&format!("{name}_[j]"))) > 0;
    let named = Vec::from_iter(copies.iter().map(|it| (it, name(it))).filter(has_run));
    for (copy, name) in &named[..8] {
        let lines = script.work.report(&format!("a.rprof --view lines --function '{name}'")).rows;
        let mut lines = lines.iter().map(|it| it.number("line"));
        // A file's first line is its place until it has started.
        assert!(
            lines.all(|it| it == f64::from(**copy) || it == 1.0 && script.language == Php),
            "{name}"
        );
    }
}

/// Each lives for a few milliseconds, so most of its samples are among its first.
fn forked_workers(script: &Script) {
    let folded = script.record("", "f 400", "");
    assert!(folded.only_in("f_g").total() > folded.total() / 4);
    folded.assert_share(0.99, |it| !it.has_part("not read"));
    let is_whole =
        |it: &Stack| it.is_whole() && is_named(it) && own_functions(it) == ["main", "f", "f_g"];
    folded.only_in("f_g").assert_share(0.95, is_whole);
}

/// A fiber's stack, or a thread's in Perl, starts at its own block.
fn fibers_and_threads(script: &Script) {
    for flags in script.modes().iter().take(3) {
        let folded = script.record(flags, "b 300", "");
        assert!(folded.only_in("b_c").total() > folded.total() * 3 / 4);
        folded.only_in("b_c").assert_share(0.98, |it| !it.has_part("[truncated") && is_named(it));
        folded
            .only_in("b_c")
            .assert_share(1.0, |it| own_functions(it) == ["b_c"] && !it.has_part("<top"));
    }
}

fn waits(script: &Script) {
    let folded = script.record("", "w 300", "--off-cpu --weight off-cpu");
    assert!(folded.only_in("w_x").total() > 0);
    folded.only_in("w_x").assert_share(0.99, |it| it.is_whole() && it.has_part("_[k]"));
    // A thread that was blocked before the recording began is read from user space.
    folded.assert_share(0.9, |it| it.has_part("main_[j]") || !it.has("__libc_start_call_main"));
    if script.language != Ruby {
        return;
    }
    script.record("", "h 1", "--off-cpu");
    let waits = script.work.report("a.rprof --view wait-paths");
    let seconds = |kind: &str, part: &str| {
        let rows =
            waits.rows.iter().filter(|it| it.0["kind"] == kind && it.0.to_string().contains(part));
        rows.map(|it| it.seconds("wait_ns")).sum::<f64>()
    };
    let (for_lock, joining) =
        (seconds("GIL", "Graph::Work#h_i"), seconds("child", "Graph::Work#h"));
    assert!(
        for_lock > 0.4 * joining && joining > 0.1,
        "{:?}",
        Vec::from_iter(waits.rows.iter().map(|it| &it.0))
    );

    script.record("", "k 1", "--off-cpu");
    let waits = script.work.report("a.rprof --view waits");
    let is_wanted = |row: &str| row.contains("Graph::Work#k_w") && row.contains("\"lock\"");
    let rows = Vec::from_iter(waits.rows.iter().filter(|it| is_wanted(&it.0.to_string())));
    let on_holder = rows.iter().filter(|it| it.0["blamed"] == "holder");
    assert!(on_holder.map(|it| it.seconds("wait_ns")).sum::<f64>() > 0.2);
    rows.iter().for_each(|it| assert!(it.0["blamed"] == "holder" || it.0["blamed"].is_null()));

    // The threads that only queue behind a busy holder cannot have released anybody.
    script.record("", "q 1", "--off-cpu");
    let waits = script.work.report("a.rprof --view wait-paths");
    let first = waits.rows.iter().find(|it| it.0["kind"] == "lock").unwrap();
    assert!(first.0["blamed"].is_string(), "{}", first.0);

    // `IO.open` leaves no native frame, and is still below that of the C method which calls it.
    let opening = script.record("", "p 200", "").only_in("w_y");
    assert!(opening.total() > 20);
    opening.assert_share(1.0, |it| {
        let place = |part| it.frames.iter().position(|it| it.contains(part));
        place("pathname.so").is_none_or(|native| Some(native) < place("IO.open"))
    });
}

fn other_commands(script: &Script) {
    let mut program = script.start("", "30 60000");
    let stacks = script.work.shell(&format!("$RPROF stacks -p {}", program.pid())).stdout;
    assert!(stacks.contains("main") && stacks.contains(&format!("{}:", script.file())), "{stacks}");

    program.release();
    let top = script.work.shell(&format!("$RPROF top --once -d 0.3 -p {}", program.pid())).stdout;
    assert!(top.contains(&script.method("r_s")), "{top}");
    let agent = Agent::start(&mut script.work.agent("--dir kept"));
    script.work.shell("sleep 1.5");
    agent.stop();
    script.work.shell(&format!("$RPROF export kept --pid {} -o agent.folded", program.pid()));
    let in_agent = Folded::read(&script.work.path("agent.folded"));
    in_agent.assert_share(1.0, |it| {
        own_functions(it).contains(&"r") || it.has_part("not read") || it.has_part("main")
    });
    assert!(in_agent.only_in("r_s").total() > in_agent.total() / 3);

    let perf = script
        .work
        .shell(&format!("$RPROF record --engine perf -p {} -d 0.2 -o perf.folded", program.pid()));
    assert!(perf.stderr.contains("its own need the eBPF engine"), "{}", perf.stderr);
    drop(program);

    let record = "USE_ZEND_ALLOC=0 $RPROF record --heap -o heap.rprof";
    script.work.shell(&format!("{record} -- {} < /dev/null", script.line("", "a 200")));
    let own = script.work.report("heap.rprof --weight alloc --show own --sort self");
    assert_eq!(own.names()[0], script.method("a_b"));
}

#[test]
fn no_caller_is_impossible_with_or_without_a_jit() {
    Script::debians().iter().for_each(calls_are_right);
}

#[test]
fn shares_are_right_and_have_lines_source_and_classes() {
    Script::debians().iter().for_each(shares_lines_and_groups);
}

#[test]
fn recursion_500_deep_through_c_is_whole() {
    Script::debians().iter().for_each(deep_recursion_through_c);
}

#[test]
fn code_never_has_the_name_of_what_had_its_memory() {
    Script::debians().iter().for_each(replaced_code);
}

#[test]
fn a_forked_worker_is_named_from_its_first_sample() {
    Script::debians().iter().for_each(forked_workers);
}

#[test]
fn fibers_and_threads_have_stacks_of_their_own() {
    Script::debians().iter().for_each(fibers_and_threads);
}

#[test]
fn waits_have_their_frames_and_rubys_lock_its_name() {
    Script::debians().iter().for_each(waits);
}

#[test]
fn stacks_top_the_agent_and_the_heap_read_them_too() {
    Script::debians().iter().for_each(other_commands);
}

#[test]
fn a_regular_expressions_machine_code_costs_only_native_frames() {
    let folded = Script::new(Php, "/usr/bin/php").record("", "p 300", "");
    folded.assert_share(0.98, |it| !it.has_part("[truncated"));
    let matching = folded.count(|it| {
        it.has("[JIT code]_[j]") && script_frames(it).ends_with(&["Graph\\Work::p_q", "preg_match"])
    });
    assert!(matching > folded.total() / 2, "{matching}");
}

#[test]
fn an_interpreter_is_found_in_a_container_under_any_name() {
    let script = Script::new(Perl, "unshare --pid --fork --mount --mount-proc sh run");
    script.work.write(
        "run",
        "mkdir own; mount -t tmpfs none own; cp /usr/bin/perl own/tool; own/tool \"$@\"",
    );
    let folded = script.record("", "s 400", "");
    folded.assert_share(0.95, |it| it.is_whole() && own_functions(it).starts_with(&["main"]));
}

#[test]
fn an_unknown_version_has_native_frames_and_a_notice() {
    let work = Workspace::new();
    let changed = |from: &str, to: &str, file: &str, copy: &str| {
        work.shell(&format!("LC_ALL=C sed 's|{from}|{to}|g' {file} > {copy}; chmod +x {copy}"));
    };
    changed("PHP/8.2", "PHP/9.2", "/usr/bin/php", "php");
    changed(
        "ruby 3.1",
        "ruby 4.1",
        "/usr/lib/x86_64-linux-gnu/libruby-3.1.so.3.1",
        "libruby-3.1.so.3.1",
    );
    changed("PL_version", "PL_versioX", "/usr/bin/perl", "perl");
    for (command, notice) in [
        ("./php -n -r 'for ($n = 3e7; $n > 0; $n--);'", "rprof reads the releases of 8.0 to 8.5"),
        ("env LD_LIBRARY_PATH=. ruby -e '3_000_000.times {}'", "rprof reads 3.1 to 3.4 and 4.0"),
        ("./perl -e '$n++ while $n < 3e6'", "rprof reads the releases of 5.32 to 5.44"),
    ] {
        let said = work.shell(&format!("$RPROF record -o a.folded -- {command}")).stderr;
        assert!(said.contains(&format!("shows only native frames: {notice}")), "{said}");
        Folded::read(&work.path("a.folded")).assert_share(1.0, |it| !it.has_part("_[j]"));
    }
}

fn assert_real_work_is_named(work: &Workspace, package: &str, only: &str) {
    work.shell(&format!("$RPROF export a.rprof {only} -o a.folded"));
    let folded = Folded::read(&work.path("a.folded"));
    let share = |wanted: &dyn Fn(&Stack) -> bool| {
        100.0 * folded.count(wanted) as f64 / folded.total() as f64
    };
    let is_sound = |it: &Stack| !it.has_part("[truncated") && is_named(it);
    println!(
        "{package}: {:.1}% whole and named, {:.1}% with a gap",
        share(&is_sound),
        share(&|it| it.has_part("callers missing"))
    );
    folded.assert_share(0.98, is_sound);
    folded.assert_share(0.9, |it| !it.has_part("callers missing"));
    let packages = work.report(&format!("a.rprof {only} --by package --show auto --sort self"));
    assert!(packages.names().iter().take(5).any(|it| *it == package), "{:?}", packages.names());
}

fn rdoc(ruby: &str, flags: &str) {
    let work = Workspace::new();
    let run = "RDoc::RDoc.new.document([\"-q\", \"#{RbConfig::CONFIG[\"rubylibdir\"]}/net\"])";
    work.shell(&format!("$RPROF record -o a.rprof -- {ruby} {flags} -rrdoc/rdoc -e '{run}'"));
    assert_real_work_is_named(&work, "rdoc", "");
}

#[test]
fn rdoc_perldoc_and_exiftool_are_whole_and_named() {
    rdoc("/usr/bin/ruby", "");
    let work = Workspace::new();
    work.shell("$RPROF record -o a.rprof -- perldoc -otext -T -U perlapi > /dev/null");
    assert_real_work_is_named(&work, "Pod::Simple", "");
    let said =
        work.shell("$RPROF record -o b.rprof -- perldoc -otext -T -U perlre > /dev/null").stderr;
    assert!(said.contains("Pod::") && !said.contains("of yours"), "{said}");
    work.shell("$RPROF record -o a.rprof -- exiftool -listx -EXIF:All > /dev/null");
    assert_real_work_is_named(&work, "Image::ExifTool", "");
}

/// Workers end after 30 requests, so new ones are forked throughout.
#[test]
fn a_site_under_fpm_and_nginx_is_whole_and_named() {
    let work = Workspace::new();
    std::fs::copy(program_source("site.php"), work.path("site.php")).unwrap();
    work.write(
        "text.md",
        "# A title\n\nSome *text* with a [link](to) and `code`.\n\n- One\n- Two\n\n".repeat(100),
    );
    let here = work.path("").display().to_string();
    work.write("fpm.conf", format!(
        "[global]\nerror_log={here}/fpm.log\n[site]\nlisten={here}/fpm\npm=static\npm.max_children=2\npm.max_requests=30\n"
    ));
    work.write("nginx.conf", format!(
        "daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; server {{
            listen unix:{here}/web; include /etc/nginx/fastcgi_params;
            location / {{ fastcgi_pass unix:{here}/fpm; }} fastcgi_param SCRIPT_FILENAME {here}/site.php; }} }}"
    ));
    let _nginx = Running::start(&mut work.command(&[
        "nginx",
        "-p",
        &here,
        "-c",
        "nginx.conf",
        "-e",
        "nginx.log",
    ]));
    for options in
        ["-d opcache.enable=0", "", "-d opcache.jit_buffer_size=16M -d opcache.jit=tracing"]
    {
        let fpm = Running::start(
            &mut work.script(&format!("exec php-fpm8.2 -F -R -y fpm.conf {options}")),
        );
        work.shell("curl -sf --retry 20 --retry-delay 0 --retry-all-errors --unix-socket web localhost | grep -q '<em>text</em>'");
        let rprof = work.start_recording(&["-p", &fpm.pid(), "-o", "a.rprof"]);
        work.shell("curl -sf --unix-socket web 'localhost/?[1-250]' > /dev/null");
        fpm.signal(rustix::process::Signal::TERM);
        fpm.finish();
        rprof.finish().succeeded();
        assert_real_work_is_named(&work, "Twig", "");
        assert_eq!(work.report("a.rprof --show own --sort self").names()[0], "page");
    }
}

mod other_versions {
    use super::*;

    fn check(script: &Script, name: &str) {
        calls_are_right(script);
        shares_lines_and_groups(script);
        deep_recursion_through_c(script);
        replaced_code(script);
        waits(script);
        // conda-forge's PHP cannot fork.
        if script.language != Php {
            forked_workers(script);
        }
        if name != "php-8.0" {
            fibers_and_threads(script);
        }
    }

    /// Checks conda-forge's builds, stripped as a distribution would, and any other that has been
    /// installed beside them.
    fn check_installed(language: Language, program: &str, at_least: &[&str]) -> Vec<Script> {
        let cache = tool("RPROF_TEST_RUNTIMES");
        let names = std::fs::read_dir(&cache).unwrap().map(|it| it.unwrap().file_name());
        let mut names = BTreeSet::from_iter(names.filter_map(|it| it.into_string().ok()));
        names.retain(|it| it.starts_with(&format!("{program}-")));
        names.extend(at_least.iter().map(|it| format!("{program}-{it}")));
        let check_one = |name: &String| {
            let mut interpreter = format!("{cache}/{name}/bin/{program}");
            if language == Php && name.as_str() < "php-8.5" {
                interpreter += " -d zend_extension=opcache";
            }
            let script = Script::new(language, &interpreter);
            check(&script, name);
            script
        };
        names.iter().map(check_one).collect()
    }

    #[test]
    fn ruby() {
        for script in check_installed(Ruby, "ruby", &["3.2", "3.3", "3.4", "4.0"]) {
            script.modes().iter().for_each(|flags| rdoc(&script.interpreter, flags));
        }
    }

    #[test]
    fn php() {
        check_installed(Php, "php", &["8.0", "8.1", "8.5"]);
    }

    #[test]
    fn perl() {
        check_installed(Perl, "perl", &["5.32", "5.44"]);
    }

    /// Each runs with Debian 13 for its root, as in a container.
    #[test]
    fn those_of_debian_13() {
        let enter = r#"root=$(echo "$1"/scripts-trixie-*); shift
            mount -t tmpfs none "$root/tmp"; mkdir -p "$root$PWD"; mount --bind . "$root$PWD"
            exec unshare --root "$root" --wd "$PWD" "$@""#;
        let cache = tool("RPROF_TEST_RUNTIMES");
        for (language, program) in
            [(Ruby, "ruby3.3"), (Php, "php8.4 -d zend_extension=opcache"), (Perl, "perl")]
        {
            let interpreter = format!("unshare --mount sh -e enter {cache} /usr/bin/{program}");
            let script = Script::new(language, &interpreter);
            script.work.write("enter", enter);
            check(&script, program);
        }
    }
}
