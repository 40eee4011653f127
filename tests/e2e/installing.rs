//! Each way to install rprof, outside the checkout.

use crate::support::{Finished, Workspace, program_source, svg_frames, tool};

fn with_programs() -> Workspace {
    let work = Workspace::new();
    work.compile("chain", &[]);
    work
}

#[track_caller]
fn assert_flame_graph(work: &Workspace, file: &str) {
    let frames = format!("{:?}", svg_frames(&work.read(file)));
    assert!(["outer", "inner", "burn"].iter().all(|it| frames.contains(it)), "{frames}");
}

/// Builds a program against each library, as `pkg-config` says to, and uses the rest.
fn uses_all_parts() -> String {
    let [marked, game] = ["marked.c", "remotery_user.c"].map(program_source);
    format!(
        "rprof record -- ./chain 300 < /dev/null
         gcc '{}' $(pkg-config --cflags --libs rprof-marks) -o marked
         gcc '{}' $(pkg-config --cflags --libs remotery) -o game; ldd -r game > linked
         rprof record --cuda -o marks.rprof -- ./marked 20 < /dev/null
         man rprof-record > manual\n",
        marked.display(),
        game.display()
    )
}

#[track_caller]
fn assert_all_parts_worked(work: &Workspace) {
    assert_flame_graph(work, "flamegraph.svg");
    assert!(work.report("marks.rprof --view marks").row("request").number("calls") > 0.0);
    let linked = work.read("linked");
    assert!(linked.contains("libremotery.so => /") && !linked.contains("undefined"), "{linked}");
    assert!(work.read("manual").contains("--off-cpu"));
}

/// On a copy of the machine's directories, which is gone afterwards.
fn with_package_installed(work: &Workspace, script: &str) -> Finished {
    let install = format!(
        "mkdir layers; mount -t tmpfs none layers; mount -t tmpfs none /run
         for it in etc usr var; do
             mkdir layers/$it layers/$it.work
             mount -t overlay -o lowerdir=/$it,upperdir=layers/$it,workdir=layers/$it.work none /$it
         done
         rm -rf /var/lib/rprof; export PATH=/usr/sbin:/usr/bin
         dpkg --path-include='*' --install '{}'/rprof_*.deb\n{script}",
        tool("RPROF_TEST_DIST")
    );
    Finished::run(&mut work.command(&["unshare", "--mount", "sh", "-ec", &install])).succeeded()
}

#[test]
fn the_debian_package_works_and_can_be_purged() {
    let work = with_programs();
    let rest = "systemd-analyze verify rprof-agent.service > verdict 2>&1
        bash -c '. /usr/share/bash-completion/completions/rprof; COMP_WORDS=(rprof ag) COMP_CWORD=1
                 _rprof rprof ag rprof; echo $COMPREPLY' > completed
        dpkg --verify rprof; dpkg --purge rprof; test ! -e /usr/bin/rprof -a ! -e /etc/default/rprof-agent";
    with_package_installed(&work, &(uses_all_parts() + rest));
    assert_all_parts_worked(&work);
    assert_eq!([work.read("verdict"), work.read("completed")], ["", "agent\n"]);
}

#[test]
fn the_tarball_works_under_any_prefix() {
    let work = with_programs();
    work.shell(&format!(
        "mkdir prefix; tar -xf '{}'/rprof-*.tar.gz -C prefix --strip-components=1
         export PATH=$PWD/prefix/bin:$PATH PKG_CONFIG_PATH=prefix/lib/pkgconfig LD_LIBRARY_PATH=$PWD/prefix/lib\n{}",
        tool("RPROF_TEST_DIST"),
        uses_all_parts()
    ));
    assert_all_parts_worked(&work);
}

#[test]
fn what_cargo_installed_from_git_records() {
    let work = with_programs();
    work.shell(&format!("'{}' record -- ./chain 300", tool("RPROF_TEST_INSTALLED")));
    assert_flame_graph(&work, "flamegraph.svg");
}
