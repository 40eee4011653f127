//! Programs that other people built.

use crate::support::{Finished, Folded, Running, Workspace, program_source, wait_until};

/// Attaches to a program that is already at work, for about three seconds of its CPU time.
fn record_at_work(command: &[&str]) -> Folded {
    let work = Workspace::new();
    let program = Running::start(&mut work.command(command));
    wait_until("it is at work", || program.cpu_seconds() > 0.1);
    let rprof = work.start_recording(&["-p", &program.pid()]);
    let before = program.cpu_seconds();
    wait_until("it has worked", || program.cpu_seconds() - before > 3.0);
    rprof.signal(rustix::process::Signal::INT);
    let cpu_seconds = program.cpu_seconds() - before;
    work.recorded(rprof.finish(), cpu_seconds).checked()
}

#[test]
fn unwinds_debians_sqlite3() {
    let query = "with recursive n(x) as (select 1 union all select x + 1 from n) \
                 select count(distinct hex(x * x % 100003)) from n";
    let folded = record_at_work(&["/usr/bin/sqlite3", ":memory:", query]);
    folded.assert_chain(&["sqlite3_step", "sqlite3VdbeExec"]);
}

#[test]
fn unwinds_debians_python3() {
    let script = "import json\nwhile True: json.loads(json.dumps({'a': list(range(50))}))";
    let folded = record_at_work(&["/usr/bin/python3", "-c", script]);
    folded.assert_chain(&["PyEval_EvalCode", "_PyEval_EvalFrameDefault"]);
}

#[test]
fn unwinds_the_assembly_in_debians_openssl() {
    let cases: [(&[&str], &str); 4] = [
        (&["rsa2048"], "BN_mod_exp_mont"),
        (&["ecdhp256"], "ECDH_compute_key"),
        (&["-bytes", "16384", "-evp", "aes-256-gcm"], "EVP_"),
        (&["-bytes", "16384", "sha512"], "EVP_Digest"),
    ];
    for (algorithm, entry) in cases {
        let folded =
            record_at_work(&[&["/usr/bin/openssl", "speed", "-seconds", "60"], algorithm].concat());
        folded.assert_share(0.99, |stack| stack.is_whole());
        folded.assert_share(0.9, |stack| stack.has_part(entry));
    }
}

#[test]
fn unwinds_and_demangles_a_rust_release_build() {
    let work = Workspace::new();
    let rustc = std::env::var("RPROF_TEST_RUSTC").unwrap_or("rustc".into());
    for (flag, chain) in [
        ("-Cdebuginfo=0", &["ledger::main", "ledger::Ledger<T>::settle", "ledger::burn"][..]),
        ("-Cdebuginfo=2", &["ledger::Ledger<T>::settle", "ledger::add_up_[i]", "ledger::burn"]),
        (
            "-Cdebuginfo=line-tables-only",
            &["ledger::Ledger<T>::settle", "add_up_[i]", "ledger::burn"],
        ),
    ] {
        let mut build = work.command(&[&rustc, "--edition=2024", "-O", flag]);
        Finished::run(build.arg(program_source("ledger.rs"))).succeeded();
        work.record_attached(&["./ledger", "1000"]).checked().assert_chain(chain);
    }
}
