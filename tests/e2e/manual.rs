//! The commands of the README and the tutorial, as they are written, run by an ordinary user who has
//! installed the tarball. They run in namespaces of their own, so they find no other server or process.

use crate::support::{Finished, Workspace, built, repository, tool};

/// What the pages take for granted: a project, a server, and a few programs to be recorded.
const PREPARE: &str = r#"
mkdir -p prefix toolchain bin home/src home/old home/new home/tests/programs home/target/release/examples
tar -xf "$DIST"/rprof-*.tar.gz -C prefix --strip-components=1
printf 'Defaults secure_path="%s"\nnobody ALL=(ALL) NOPASSWD: ALL\n' "$PWD/bin:/usr/bin" > sudoers
chmod 440 sudoers; ln -s /usr/bin/python3 bin/python
cat > bin/rprof <<END
#!/bin/bash
case \$1 in
top | live | view | agent) exec script -qec "stty cols 100 rows 30
    exec timeout --foreground --preserve-status -s INT 2 $PWD/prefix/bin/rprof \$*" /dev/null < <(sleep 3) ;;
*) exec $PWD/prefix/bin/rprof "\$@" ;;
esac
END
chmod +x bin/rprof; cd home
cp "$EXAMPLES"/server "$EXAMPLES"/tokio_service target/release/examples; cp "$SCRIPT" tests/programs
printf '[package]\nname = "app"\nedition = "2024"\n' > Cargo.toml
{ echo 'fn main() {}'; seq 3000 | sed 's/.*/pub fn f&() -> String { format!("{:?}", [&; 3]) }/'; } > src/main.rs
printf 'def parse():\n    return sum(range(20_000_000))\nparse()\n' > fit.py
cat > server.c <<END
#include <stdlib.h>
__attribute__((noipa)) void *parse(void) { for (volatile int n = 0; n < 1000000; n++); return malloc(99999); }
int main(int count, char **arguments) { for (int n = 0; n < 500 || count > 1; n++) free(parse()); }
END
gcc -g -O1 server.c -o server; cp server old/app; cp server new/app
perf record -q -g -o perf.data ./server
"$RPROF" record -o before.rprof -- ./server; cp before.rprof after.rprof; chown -R nobody .
"#;

const ENTER: &str = r#"
mount --bind sudoers /etc/sudoers; mount --bind "${RUSTC%/bin/rustc}" toolchain
mount -t tmpfs none /run; install -d -o nobody /run/postgresql; ip link set lo up
export HOME=$PWD/home PATH=$PWD/bin:$PWD/toolchain/bin:/usr/bin:$(echo /usr/lib/postgresql/*/bin); cd home
exec setpriv --reuid=65534 --regid=65534 --init-groups env -i HOME="$HOME" PATH="$PATH" TERM=xterm bash -exc '
    { initdb data; pg_ctl -D data -l log start; createdb; } > /dev/null
    ./server forever & PID=$!
    source ../commands'
"#;

/// Those that build rprof itself are left out: the test suite has been started by them.
fn commands_of(page: &str) -> String {
    let text = std::fs::read_to_string(repository(page)).unwrap();
    let blocks = text.split("```sh\n").skip(1).map(|it| it.split_once("```").unwrap().0);
    let builds_rprof = |it: &str| it.starts_with("cargo xtask") || it.contains("-p rprof-marks");
    let lines = blocks.flat_map(str::lines).filter(|it| !builds_rprof(it));
    lines.map(|it| it.replace("-p PID", "-p $PID") + "\n").collect()
}

/// Returns all that they print. Each must succeed.
fn follow(page: &str, before: &str) -> String {
    let work = Workspace::new();
    let mut prepare = work.script(PREPARE);
    prepare.env("DIST", tool("RPROF_TEST_DIST")).env("EXAMPLES", built("examples"));
    Finished::run(prepare.env("SCRIPT", repository("tests/programs/heap_arrays.py"))).succeeded();
    work.write("commands", format!("{before}\n{}", commands_of(page)));
    let namespaces = ["unshare", "--mount", "--net", "--pid", "--fork", "--mount-proc"];
    let mut enter = work.command(&[&namespaces[..], &["sh", "-ec", ENTER]].concat());
    let run = Finished::run(enter.env("RUSTC", tool("RPROF_TEST_RUSTC"))).succeeded();
    assert_eq!(work.shell("find home ! -user nobody").stdout, "", "files that are not the user's");
    run.stdout + &run.stderr
}

#[test]
fn the_readmes_commands_work() {
    let said = follow("README.md", "");
    for part in ["parse  (server.c:2)", "Heap: ", "Open http://", "return sum(range"] {
        assert!(said.contains(part), "{part} is not in {said}");
    }
}

#[test]
fn the_tutorials_commands_show_what_it_says() {
    let said = follow("docs/tutorial.md", "kill $PID");
    let parts =
        ["aeMain", "epoll_wait", "LockAcquireExtended", "rustc_", "  id=", "find_duplicates"];
    for part in parts.into_iter().chain(["(heap_arrays.py:9)", "diff.svg"]) {
        assert!(said.contains(part), "{part} is not in {said}");
    }
}
