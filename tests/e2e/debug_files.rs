//! Names for stripped programs: from directories, from a debuginfod server, and afterwards.

use std::net::TcpListener;

use crate::support::{Folded, Running, Workspace};

/// Not position-independent, so that an address is not its offset.
fn with_stripped_chain() -> Workspace {
    let work = Workspace::new();
    work.compile("chain", &["-g", "-no-pie"]);
    work.shell(
        "id=$(readelf -n chain | sed -n 's/.*Build ID: //p'); mkdir -p kept/v1 served/buildid/$id empty
         objcopy --only-keep-debug chain kept/v1/symbols; strip chain; cp chain kept/chain
         cp kept/v1/symbols served/buildid/$id/debuginfo",
    );
    work
}

fn is_named(work: &Workspace, command: &str) -> bool {
    work.shell(&format!("export DEBUGINFOD_CACHE_PATH=$PWD/cache; {command}"));
    let folded = Folded::read(&work.path("a.folded"));
    folded.assert_share(0.9, |it| it.is_whole());
    2 * folded.count(|it| it.has_chain(&["main", "outer", "inner", "burn"])) > folded.total()
}

/// Returns its URL too.
pub fn serve(work: &Workspace, directory: &str) -> (Running, String) {
    let script =
        format!("exec python3 -u -m http.server -b 127.0.0.1 -d {directory} 0 2>> requests");
    let mut server = Running::start(&mut work.script(&script));
    let url = server.read_line().split(['(', ')']).nth(1).unwrap().to_owned();
    (server, url)
}

#[test]
fn a_directory_names_a_recording_as_it_is_made_or_later() {
    let work = with_stripped_chain();
    assert!(is_named(&work, "$RPROF record --debug-dir kept -o a.folded -- ./chain 300"));
    assert!(!is_named(&work, "$RPROF record -o a.rprof -o a.folded -- ./chain 300; rm chain"));
    assert!(is_named(
        &work,
        "$RPROF export a.rprof --debug-dir empty --debug-dir kept -o a.folded b.rprof"
    ));
    let line = &work.report("b.rprof --view lines").rows[0];
    assert!(line.0["file"].as_str().unwrap().ends_with("workload.h"));

    work.compile_as("chain.c", "empty/another-build", &["-g", "-O1", "-no-pie"]);
    assert!(!is_named(&work, "$RPROF export a.rprof --debug-dir empty -o a.folded"));
    let refused = work.shell("! $RPROF report a.rprof --debug-dir absent").stderr;
    assert!(refused.contains("absent") && refused.contains("No such file"), "{refused}");
}

/// DWARF has no scopes in the names of local functions, so these come from the symbol table.
#[test]
fn local_functions_keep_their_scopes_when_they_are_named_later() {
    let work = Workspace::new();
    let run = "[[gnu::noipa]] static void run() { for (volatile int n = 0; n < 5e7; n = n + 1); }";
    work.write(
        "n.cc",
        format!(
            "namespace a {{ {run} }} namespace b {{ {run} }} int main() {{ a::run(); b::run(); }}"
        ),
    );
    work.shell(
        "g++ -O1 -g n.cc -o n; mkdir whole symbols; objcopy --only-keep-debug n whole/n
         objcopy --strip-debug whole/n symbols/n; strip n; $RPROF record -F 4999 -o a.rprof -- ./n",
    );
    for directory in ["whole", "symbols"] {
        let report = work.report(&format!("a.rprof --debug-dir {directory} --sort self"));
        let mut names = report.names()[..2].to_vec();
        names.sort_unstable();
        assert_eq!(names, ["a::run()", "b::run()"], "{directory}");
    }
}

#[test]
fn debuginfod_is_asked_once_and_only_when_it_is_set() {
    let work = with_stripped_chain();
    let ((_lacking, first), (_server, second)) = (serve(&work, "empty"), serve(&work, "served"));
    let record = "$RPROF record -o a.rprof -o a.folded -- ./chain 300";
    let requests = || work.read("requests").matches("GET /buildid/").count();
    assert!(!is_named(&work, record) && requests() == 0);
    work.shell("mv a.rprof unnamed.rprof");

    let both = format!("export DEBUGINFOD_URLS='{first} {second}'");
    assert!(is_named(&work, &format!("{both}; {record}")) && requests() == 2);
    assert!(is_named(&work, &format!("{both}; {record}")) && requests() == 2);
    assert!(is_named(&work, "$RPROF export a.rprof -o a.folded"));
    let later = "$RPROF export unnamed.rprof -o a.folded";
    assert!(is_named(&work, &format!("rm -r cache; {both}; {later}")) && requests() == 4);

    let missing = format!("rm -r cache; export DEBUGINFOD_URLS={first}; {later}; {later}");
    assert!(!is_named(&work, &missing) && requests() == 5);
}

#[test]
fn a_server_that_stalls_or_sends_another_file_costs_only_the_names() {
    let work = with_stripped_chain();
    work.shell("cp /bin/true served/buildid/*/debuginfo");
    let ((_server, wrong), silent) =
        (serve(&work, "served"), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut rprof = work.rprof(&["record", "-o", "out.folded", "--", "./chain", "1000"]);
    let urls = format!("{wrong} http://me:secret@{}", silent.local_addr().unwrap());
    rprof
        .env("DEBUGINFOD_URLS", urls)
        .env("DEBUGINFOD_TIMEOUT", "2")
        .env("DEBUGINFOD_CACHE_PATH", work.path("cache"));
    let run = crate::support::Finished::run(&mut rprof);
    let cpu_seconds = run.seconds("cpu_ns");
    let recording = work.recorded(run, cpu_seconds);
    let stderr = recording.stderr.clone();
    assert!(
        stderr.contains("another build id")
            && stderr.contains("timeout")
            && !stderr.contains("secret"),
        "{stderr}"
    );
    recording.checked().assert_share(0.99, |it| it.is_whole());
    assert_eq!(work.shell("find cache -type f").stdout, "");
}

/// Makes `chain.dbg` from `good.dbg`, with one section that is not what it says.
const FORGE: &str = r#"
import lzma, os, struct, sys, zlib
elf = bytearray(open("good.dbg", "rb").read())
table, = struct.unpack_from("<Q", elf, 0x28)
count, names = struct.unpack_from("<HH", elf, 0x3c)
headers = [table + 64 * it for it in range(count)]
strings, = struct.unpack_from("<Q", elf, headers[names] + 24)
def header(name):
    return next(it for it in headers if elf.startswith(name + b"\0", strings + struct.unpack_from("<I", elf, it)[0]))
def replace(name, data, flags):
    elf.extend(bytes(-len(elf) % 8))
    struct.pack_into("<IQQQQ", elf, header(name) + 4, 1, flags, 0, len(elf), len(data))
    elf.extend(data)
kind, zeros, length = sys.argv[1], bytes(300 << 20), 0
if kind == "boastful":
    replace(b".debug_info", struct.pack("<IIQQ", 1, 0, 1 << 46, 1) + zlib.compress(b"x"), 0x800)
elif kind == "modest":
    replace(b".debug_info", struct.pack("<IIQQ", 1, 0, 100, 1) + zlib.compress(zeros, 1), 0x800)
elif kind == "nested":
    replace(b".gnu_debugdata", lzma.compress(zeros, preset=0), 0)
else:
    length = 1 << 40
    struct.pack_into("<QQ", elf, header(b".symtab") + 24, 1 << 20, 24 << 35)
open("chain.dbg", "wb").write(elf)
os.truncate("chain.dbg", max(length, len(elf)))
os.chown("chain.dbg", 65534, 65534)
"#;

#[test]
fn a_debug_file_that_unpacks_without_end_or_is_all_hole_costs_only_names() {
    let work = Workspace::new();
    work.compile("chain", &["-g"]);
    work.write("forge.py", FORGE);
    work.shell(
        "objcopy --only-keep-debug chain good.dbg; cp good.dbg chain.dbg; strip chain
         objcopy --add-gnu-debuglink=chain.dbg chain
         mkdir mini; objcopy --strip-all --add-section .gnu_debugdata=/dev/null good.dbg mini/good.dbg
         cp forge.py mini",
    );
    for (kind, has_names) in
        [("boastful", true), ("modest", true), ("nested", false), ("hollow", false)]
    {
        let directory = if kind == "nested" { "mini" } else { "." };
        work.shell(&format!(
            "cd {directory}; python3 forge.py {kind}; mv chain.dbg forged; mv forged {}",
            work.path("chain.dbg").display()
        ));
        let peak = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); \
                    print('peak', resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1000)";
        let run =
            work.shell(&format!("python3 -c \"{peak}\" $RPROF record -o a.folded -- ./chain 200"));
        let gigabytes = run.seconds("peak");
        assert!(gigabytes < 0.25, "{kind}: it has unpacked all 300 MB");
        let warnings = run.stderr.matches("is too large or damaged").count();
        assert!(kind == "hollow" || warnings == 1, "{kind}: {}", run.stderr);
        let folded = Folded::read(&work.path("a.folded"));
        folded.assert_share(0.9, |it| it.is_whole() && it.has("burn") == has_names);
    }
}
