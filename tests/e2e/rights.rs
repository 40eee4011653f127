//! Running under the real sudo, as an unprivileged user. The sudoers file that allows it is
//! mounted in a private namespace, so the machine's own is never touched.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::support::{Finished, Folded, NOBODY, Workspace};

fn workspace() -> Workspace {
    let work = Workspace::new();
    work.compile("chain", &[]);
    work.shell(
        "cp $RPROF rprof; mkdir home private; chown nobody home; chmod 700 private
         echo 'nobody ALL=(ALL) NOPASSWD: ALL' > sudoers; chmod 440 sudoers",
    );
    work
}

fn as_nobody(work: &Workspace, script: &str) -> Finished {
    let enter = "mount --bind sudoers /etc/sudoers; cd home
                 exec setpriv --reuid=65534 --regid=65534 --init-groups sh -c \"$0\"";
    Finished::run(&mut work.command(&["unshare", "--mount", "sh", "-ec", enter, script]))
}

#[track_caller]
fn assert_recorded_for_nobody(work: &Workspace) {
    let output = work.path("home/out.folded");
    assert_eq!(fs::metadata(&output).map(|it| (it.uid(), it.gid())).unwrap(), (NOBODY, NOBODY));
    Folded::read(&output).assert_share(0.95, |stack| stack.has_chain(&["main", "outer"]));
}

#[test]
fn under_sudo_the_command_and_the_outputs_are_the_callers() {
    let work = workspace();
    let script =
        "sudo ../rprof record -o out.folded -- sh -c 'id -u; id -G; echo $USER; ../chain 500'";
    let run = as_nobody(&work, script).succeeded();
    assert!(run.stdout.starts_with("65534\n65534\nnobody\n"), "{}", run.stdout);
    assert_recorded_for_nobody(&work);
}

#[test]
fn under_sudo_an_output_needs_the_callers_own_right_to_write() {
    let work = workspace();
    work.shell("echo precious > private/a.svg; ln -s ../private/a.svg home/link.svg");
    for output in ["../private/a.svg", "link.svg", "../new.svg"] {
        let run = as_nobody(&work, &format!("sudo ../rprof record -o {output} -- echo ran"));
        assert_eq!((run.code, run.stdout.as_str()), (Some(1), ""));
        assert!(
            run.stderr.contains(&format!("cannot write {output}: Permission denied")),
            "{}",
            run.stderr
        );
    }
    assert_eq!(work.read("private/a.svg"), "precious\n");
}

#[test]
fn the_sudo_flag_leaves_the_command_its_environment_input_and_status() {
    let work = workspace();
    let script = "echo typed | LD_LIBRARY_PATH=/kept ../rprof record --sudo -o out.folded -- \
                  sh -c 'id -u; echo $LD_LIBRARY_PATH; cat; ../chain 500; exit 7'";
    let run = as_nobody(&work, script);
    assert_eq!(run.code, Some(7), "{}", run.stderr);
    assert!(run.stdout.starts_with("65534\n/kept\ntyped\n"), "{}", run.stdout);
    assert_recorded_for_nobody(&work);
}

#[test]
fn the_sudo_flag_attaches_to_a_pid_too() {
    let work = workspace();
    as_nobody(&work, "../chain 2000 & ../rprof record --sudo -o out.folded -p $!").succeeded();
    assert_recorded_for_nobody(&work);
}

#[test]
fn without_privilege_record_and_doctor_name_the_fix() {
    let work = workspace();
    let record = as_nobody(&work, "../rprof record --off-cpu -- echo ran");
    assert_eq!(
        (record.code, record.stdout.as_str(), record.stderr.lines().count()),
        (Some(1), "", 1)
    );
    assert!(record.stderr.contains("sudo"), "{}", record.stderr);

    let doctor = as_nobody(&work, "../rprof doctor");
    assert!(doctor.stdout.contains("can record here with the perf engine"), "{}", doctor.stdout);
    assert!(doctor.stdout.contains("FAIL  privilege") && doctor.stdout.contains("fix: run `sudo"));
    assert!(!as_nobody(&work, "sudo ../rprof doctor").succeeded().stdout.contains("FAIL"));
}

#[test]
fn a_debug_file_that_the_targets_owner_cannot_read_stays_secret() {
    let work = workspace();
    work.shell(
        "objcopy --only-keep-debug chain private/chain.dbg; strip chain
         objcopy --add-gnu-debuglink=private/chain.dbg chain; ln -s private/chain.dbg chain.dbg",
    );
    let named = |work: &Workspace| {
        as_nobody(work, "sudo ../rprof record -o out.folded -- ../chain 300").succeeded();
        work.read("home/out.folded").contains("outer;inner")
    };
    assert!(!named(&work));
    work.shell("chmod 755 private");
    assert!(named(&work));
}

#[test]
fn a_command_that_sudo_hides_is_found_with_the_option_that_is_suggested() {
    let work = workspace();
    let in_path = "PATH=$PATH:$PWD/..;";
    let hidden =
        as_nobody(&work, &format!("{in_path} sudo env PATH=/bin ../rprof record -- chain"));
    assert!(hidden.code == Some(127) && hidden.stderr.contains("add --sudo"), "{}", hidden.stderr);
    as_nobody(&work, &format!("{in_path} ../rprof record --sudo -- chain 10")).succeeded();
}
