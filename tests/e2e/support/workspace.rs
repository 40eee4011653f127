use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Finished, Folded, HZ, Running, assert_near};

pub const NOBODY: u32 = 65534;

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// A library or an example, which `cargo xtask test` builds beside the binary.
pub fn built(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_BIN_EXE_rprof")).with_file_name(name);
    assert!(path.exists(), "{name} is not built: use `cargo xtask test`");
    path
}

pub fn program_source(name: &str) -> PathBuf {
    repository("tests/programs").join(name)
}

/// A test's own directory, in which every command runs.
pub struct Workspace {
    directory: tempfile::TempDir,
}

impl Workspace {
    pub fn new() -> Self {
        assert!(
            rustix::process::geteuid().is_root(),
            "this test needs root: use `cargo xtask test`"
        );
        let directory = tempfile::tempdir().unwrap();
        fs::set_permissions(directory.path(), Permissions::from_mode(0o755)).unwrap();
        Self { directory }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(self.directory.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let program = words[0].strip_prefix("./").map_or(words[0].into(), |name| self.path(name));
        let mut command = Command::new(program);
        command.args(&words[1..]).current_dir(self.directory.path());
        command
            .env_remove("LD_LIBRARY_PATH")
            .env_remove("DEBUGINFOD_URLS")
            .env_remove("COLUMNS")
            .env_remove("SUDO_UID")
            .env_remove("SUDO_GID")
            .env("RPROF", env!("CARGO_BIN_EXE_rprof"));
        command
    }

    /// sudo replaces `PATH`, so the one with the right Node comes in a variable of its own.
    pub fn node(&self, arguments: &[&str]) -> Command {
        let mut node = self.command(&[&["node"], arguments].concat());
        node.envs(std::env::var_os("RPROF_TEST_PATH").map(|path| ("PATH", path)));
        node
    }

    /// Runs an independent checker of Remotery's format, which a fresh clone does not have.
    pub fn check_remotery(&self, arguments: &str) {
        let checker = repository("../shared/tools/remotery_check.py");
        if checker.exists() {
            self.shell(&format!("python3 '{}' {arguments}", checker.display()));
        }
    }

    /// `$RPROF` is the binary.
    pub fn script(&self, script: &str) -> Command {
        self.command(&["sh", "-ec", script])
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> Finished {
        Finished::run(&mut self.script(script)).succeeded()
    }

    pub fn rprof(&self, arguments: &[&str]) -> Command {
        self.command(&[&[env!("CARGO_BIN_EXE_rprof")], arguments].concat())
    }

    /// A new cgroup, with one called `below` in it.
    pub fn cgroup(&self) -> Cgroup {
        let mount = self.shell("findmnt -nt cgroup2 -o TARGET | head -n 1").stdout;
        Cgroup::below(mount.trim())
    }

    /// The same in the hierarchy that has the CPU controller, limited to so much of each 100 ms.
    pub fn cgroup_with_quota(&self, millis: u32) -> Cgroup {
        let version_1 = self.shell("findmnt -nt cgroup -O cpu -o TARGET | head -n 1").stdout;
        let (group, file) = match version_1.trim() {
            "" => (self.cgroup(), "cpu.max"),
            mount => (Cgroup::below(mount), "cpu.cfs_quota_us"),
        };
        fs::write(group.path.join(file), format!("{millis}000")).expect("the CPU controller is on");
        group
    }

    /// Builds a test program as programs are shipped: optimised and without frame pointers.
    pub fn compile_as(&self, source: &str, output: &str, flags: &[&str]) {
        let compiler = if source.ends_with(".cpp") { "g++" } else { "gcc" };
        let mut command =
            self.command(&[compiler, "-O2", "-fomit-frame-pointer", "-pthread", "-o", output]);
        Finished::run(command.arg(program_source(source)).args(flags)).succeeded();
    }

    /// With warnings as errors, so that the headers stay clean.
    pub fn compile_with_library(&self, source: &str, output: &str, library: &str) {
        self.compile_with_flags(source, output, library, &[]);
    }

    pub fn compile_with_flags(&self, source: &str, output: &str, library: &str, flags: &[&str]) {
        // A copy, because another user may not be able to reach the original.
        let copy = self.path(library);
        fs::copy(built(library), &copy).unwrap();
        let [marks, remotery] =
            ["marks", "remotery"].map(|it| format!("-I{}/include", repository(it).display()));
        self.compile_as(
            source,
            output,
            &[&["-Wall", "-Werror", &marks, &remotery, copy.to_str().unwrap()], flags].concat(),
        );
    }

    pub fn compile(&self, name: &str, flags: &[&str]) {
        self.compile_as(&format!("{name}.c"), name, flags);
    }

    /// Starts `rprof record -o out.folded`, and waits until it samples.
    pub fn start_recording(&self, options: &[&str]) -> Running {
        Running::recording(self.rprof(&["record", "-o", "out.folded"]).args(options))
    }

    pub fn recorded(&self, rprof: Finished, cpu_seconds: f64) -> Recording {
        let rprof = rprof.succeeded();
        Recording {
            folded: Folded::read(&self.path("out.folded")),
            stderr: rprof.stderr,
            cpu_seconds,
            stolen_seconds: rprof.stolen_seconds,
        }
    }

    pub fn record_launched(&self, command: &[&str]) -> Recording {
        let rprof = Finished::run(self.rprof(&["record", "-o", "out.folded", "--"]).args(command));
        let rprof = rprof.succeeded();
        let cpu_seconds = rprof.seconds("cpu_ns");
        self.recorded(rprof, cpu_seconds)
    }

    /// Records a test program that has said that it is ready, until it exits.
    pub fn record_running(&self, program: Running, options: &[&str]) -> Recording {
        let rprof = self.start_recording(&[&["-p", &program.pid()], options].concat());
        let cpu_seconds = program.finish().succeeded().seconds("cpu_ns");
        self.recorded(rprof.finish(), cpu_seconds)
    }

    pub fn record_attached(&self, command: &[&str]) -> Recording {
        self.record_running(Running::ready(&mut self.command(command)), &[])
    }

    /// Records the program as a launched command and as a running process, and checks that the
    /// samples of each add up to its CPU time.
    pub fn record_both_ways(&self, command: &[&str]) -> [Folded; 2] {
        [self.record_launched(command), self.record_attached(command)].map(Recording::checked)
    }
}

/// Removed on drop, so it must outlive its processes.
pub struct Cgroup {
    pub path: PathBuf,
}

impl Cgroup {
    fn below(mount: &str) -> Self {
        let path = tempfile::Builder::new().prefix("rprof-test").tempdir_in(mount).unwrap().keep();
        fs::create_dir(path.join("below")).unwrap();
        Self { path }
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(self.path.join("below"));
        let _ = fs::remove_dir(&self.path);
    }
}

pub struct Recording {
    pub folded: Folded,
    pub stderr: String,
    /// As the kernel accounts it.
    pub cpu_seconds: f64,
    stolen_seconds: f64,
}

impl Recording {
    pub fn lost(&self) -> u64 {
        let line = self.stderr.lines().find_map(|line| line.strip_suffix(" lost")).unwrap();
        line.rsplit(' ').next().unwrap().replace(',', "").parse().unwrap()
    }

    #[track_caller]
    pub fn checked(self) -> Folded {
        let samples = (self.folded.total() + self.lost()) as f64;
        // The sampling clock runs on through stolen time, which the kernel charges to nobody.
        let (least, most) = (self.cpu_seconds, self.cpu_seconds + self.stolen_seconds);
        assert_near(
            samples,
            samples.clamp(least * HZ, most * HZ),
            0.05,
            "samples against CPU time",
        );
        self.folded
    }
}
