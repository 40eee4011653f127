//! A guest's kernel and files: Debian's packages for its processor, rprof, and the test programs.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use super::cases::{Breadth, Case, INIT_PRELUDE};
use crate::shell::{Run, cache_dir, cargo, target_dir, workspace};
use crate::tools;

const USERLAND: [&str; 8] = [
    "busybox-static",
    "libc6",
    "libexpat1",
    "libgcc-s1",
    "liblzma5",
    "libpython3.11-minimal",
    "python3.11-minimal",
    "zlib1g",
];
const PROGRAMS: [&str; 15] = [
    "heap",
    "chain",
    "contended",
    "exits",
    "generated_code",
    "large_frame",
    "marked",
    "parked",
    "rare_wait",
    "recursion",
    "signal",
    "static_probes",
    "system_calls",
    "vdso",
    "without_admin",
];

#[derive(Clone, Copy, PartialEq)]
pub struct Processor {
    pub name: &'static str,
    debian: &'static str,
    pub emulator_package: &'static str,
}

pub const X86_64: Processor =
    Processor { name: "x86_64", debian: "amd64", emulator_package: "qemu-system-x86" };
pub const AARCH64: Processor =
    Processor { name: "aarch64", debian: "arm64", emulator_package: "qemu-system-arm" };

impl Processor {
    pub fn of_host() -> Self {
        if cfg!(target_arch = "aarch64") { AARCH64 } else { X86_64 }
    }

    fn tool(self, name: &str) -> String {
        format!("{}-linux-gnu-{name}", self.name)
    }

    /// Builds rprof and the marks library for another processor, and returns their directory.
    pub fn cross_compile(self) -> Result<PathBuf> {
        let (triple, dashed) =
            (format!("{}-unknown-linux-gnu", self.name), self.name.replace('_', "-"));
        tools::install_debian_packages(&[
            &format!("g++-{dashed}-linux-gnu"),
            &format!("libc6-dev-{}-cross", self.debian),
        ])?;
        // The standard library is built too, because not every toolchain can add a target.
        cargo()
            .args(["build", "--release", "--locked", "-Zbuild-std", "--target", &triple])
            .args(["--package", "rprof", "--package", "rprof-marks-c", "--package", "rprof-heap"])
            .arg(format!("--config=target.{triple}.linker='{}'", self.tool("gcc")))
            .env("RUSTC_BOOTSTRAP", "1")
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", tools::rust_library_sources()?)
            .run()?;
        Ok(target_dir().join(triple).join("release"))
    }

    /// With lists of its own, so that the machine's are left alone.
    fn apt(self, program: &str) -> Result<Command> {
        let state = cache_dir()?.join(format!("apt-{}", self.debian));
        let apt = |program: &str| {
            let mut apt = Command::new(program);
            apt.args(
                ["Architecture", "Architectures"].map(|it| format!("-oAPT::{it}={}", self.debian)),
            );
            apt.args(
                ["State::Lists", "Cache"].map(|it| format!("-oDir::{it}={}", state.display())),
            );
            apt.args(["-oDir::State::status=/dev/null", "-oAPT::Sandbox::User=root", "-qq"]);
            apt
        };
        if fs::create_dir_all(cache_dir()?).and_then(|()| fs::create_dir(&state)).is_ok() {
            fs::create_dir(state.join("partial"))?;
            // One unreachable third-party source fails the update, yet leaves Debian's lists usable.
            apt("apt-get").arg("update").status().context("cannot start apt-get")?;
        }
        Ok(apt(program))
    }

    /// Returns a directory in the cache that has `only` that part of the packages.
    fn unpacked(
        self,
        name: &str,
        only: &str,
        packages: impl FnOnce() -> Result<Vec<String>>,
    ) -> Result<PathBuf> {
        let directory = cache_dir()?.join(format!("{name}-{}", self.debian));
        if !directory.exists() {
            let packages = packages()?;
            let mut download = self.apt("apt-get")?;
            let work = tempfile::tempdir_in(cache_dir()?)?;
            download.arg("download").args(packages).current_dir(&work).run()?;
            let unpack =
                "for deb in *.deb; do dpkg-deb --fsys-tarfile $deb | tar x $0; rm $deb; done";
            Command::new("sh").args(["-ec", unpack, only]).current_dir(&work).run()?;
            fs::rename(work.keep(), &directory)?;
        }
        Ok(directory)
    }

    /// The newest build of a series. Debian 12 has one package for each that depends on it.
    pub fn kernel(self, series: &str) -> Result<PathBuf> {
        let directory = self.unpacked(&format!("linux-{series}"), "./boot", || {
            let infix = if series == "6.1" { String::new() } else { format!("{series}-") };
            let meta_package = format!("linux-image-{infix}cloud-{}", self.debian);
            let depends = self.apt("apt-cache")?.args(["depends", &meta_package]).read()?;
            let package = depends
                .split_whitespace()
                .find(|it| it.starts_with(&format!("linux-image-{series}.")));
            Ok(vec![package.with_context(|| format!("apt has no Linux {series}"))?.into()])
        })?;
        let mut files = fs::read_dir(directory.join("boot"))?.flatten();
        let image = files.find(|it| it.file_name().to_string_lossy().starts_with("vmlinuz"));
        Ok(image.context("the kernel's package has no image")?.path())
    }

    /// `built` has rprof and the marks library.
    pub fn build_initramfs(self, built: &Path, work: &Path, breadth: Breadth) -> Result<PathBuf> {
        let userland = self.unpacked("userland", ".", || Ok(USERLAND.map(Into::into).into()))?;
        let (root, bin, sources) =
            (work.join("root"), work.join("root/bin"), workspace().join("tests/programs"));
        Command::new("cp").arg("-a").args([&userland, &root]).run()?;
        for file in ["rprof", "librprof_heap.so"] {
            fs::copy(built.join(file), bin.join(file))?;
        }
        fs::copy(sources.join("layers.py"), bin.join("layers.py"))?;

        let compile = |compiler: &str, source: &str, flags: &[&str]| {
            let mut command = Command::new(self.tool(compiler));
            command
                .args(["-O2", "-pthread", "-fomit-frame-pointer", "-o"])
                .arg(bin.join(source).with_extension(""));
            // Signed return addresses, and `sys/sdt.h`, which is the same for all.
            command.args((self == AARCH64).then_some("-mbranch-protection=standard"));
            command.arg(format!("-idirafter/usr/include/{}-linux-gnu", Self::of_host().name));
            command.arg(format!("-I{}", workspace().join("marks/include").display()));
            command.arg(sources.join(source)).arg(built.join("librprof_marks.a")).args(flags).run()
        };
        PROGRAMS.iter().try_for_each(|name| compile("gcc", &format!("{name}.c"), &[]))?;
        compile("g++", "throwing.cpp", &["-static"])?;
        let copy = "cp \"$0\"/mixed*go* .; echo 'module mixed' > go.mod; \"$1\" build -ldflags='-s -w' -o root/bin .";
        let mut go = Command::new("sh");
        go.args(["-ec", copy]).args([&sources, &tools::go()?]).current_dir(work);
        go.env("GOARCH", self.debian).env("CGO_ENABLED", "1").env("CC", self.tool("gcc")).run()?;

        let mut init = INIT_PRELUDE.to_owned();
        for Case { name, script, .. } in breadth.cases() {
            init += &format!(
                "rm -f /out.folded; {script}\necho '<{name}>'; cat /out.folded; echo '</{name}>'\n"
            );
        }
        fs::write(root.join("init"), init + "poweroff -f\n")?;
        fs::set_permissions(root.join("init"), fs::Permissions::from_mode(0o755))?;
        let pack = "rm -r usr/share; find . | cpio --quiet --create --format=newc --owner=0:0 > ../initramfs";
        Command::new("sh").args(["-ec", pack]).current_dir(&root).run()?;
        Ok(work.join("initramfs"))
    }

    /// Returns what the machine printed.
    pub fn boot(self, kernel: &Path, initramfs: &Path) -> Result<String> {
        // The guest takes its second CPU offline. All that it might have need their buffers too.
        let (machine, console) = match self == AARCH64 {
            true => ("-M virt,gic-version=3 -cpu max,pauth-impdef=on,sve=off -smp 3", "ttyAMA0"),
            false => ("-cpu max -smp 3,maxcpus=255", "ttyS0"),
        };
        Command::new("timeout")
            .args(["--foreground", "600", &format!("qemu-system-{}", self.name)])
            .args(machine.split(' '))
            // With a thread for each CPU, one can run a breakpoint that another has patched away.
            .args(["-accel", "tcg,thread=single"])
            .args(["-m", "1G", "-nographic", "-nic", "none", "-no-reboot"])
            .args(["-append", &format!("console={console} quiet loglevel=1 panic=-1"), "-kernel"])
            .arg(kernel)
            .arg("-initrd")
            .arg(initramfs)
            .stdin(Stdio::null())
            .read()
    }
}
