//! A guest's kernel and files: Debian's packages for its processor, rprof, and the test programs.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;

use super::cases::{Breadth, Case, INIT_PRELUDE};
use crate::debian::Archive;
use crate::shell::{Run, cargo, target_dir, workspace};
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

    pub fn archive(self, release: Option<&'static str>) -> Archive {
        Archive { processor: self.debian, release }
    }

    /// `built` has rprof and the marks library.
    pub fn build_initramfs(self, built: &Path, work: &Path, breadth: Breadth) -> Result<PathBuf> {
        let userland =
            self.archive(None).unpacked("userland", ".", || Ok(USERLAND.map(Into::into).into()))?;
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
