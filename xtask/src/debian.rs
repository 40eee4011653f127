//! Debian's packages for any processor or release, unpacked in the cache and never installed.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::shell::{Run, cache_dir};
use crate::tools::Unavailable;

/// Debian 11, which has glibc 2.31 and Linux 5.10.
pub const OLDEST_RELEASE: &str = "bullseye";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

#[derive(Clone, Copy)]
pub struct Archive {
    /// As Debian calls it, such as `amd64`.
    pub processor: &'static str,
    /// `None` stands for this machine's own sources.
    pub release: Option<&'static str>,
}

/// The one in `DEBIAN_MIRROR`, or else the one that this machine uses.
fn mirror() -> Result<String> {
    let own = || {
        let mut apt = Command::new("apt-get");
        let list = apt
            .args(["indextargets", "--no-release-info", "--format", "$(REPO_URI)"])
            .read()
            .ok()?;
        list.lines().find(|it| it.ends_with("/debian/")).map(String::from)
    };
    let advice = "this machine has no mirror of Debian: name one in DEBIAN_MIRROR, and install debian-archive-keyring";
    let found = env::var("DEBIAN_MIRROR")
        .ok()
        .or_else(own)
        .filter(|_| fs::exists(KEYRING).unwrap_or(false));
    Ok(found.ok_or(Unavailable(advice.into()))?)
}

impl Archive {
    fn suffix(self) -> String {
        self.release.map_or(self.processor.into(), |it| format!("{it}-{}", self.processor))
    }

    /// With lists of its own, so that the machine's are left alone.
    fn apt(self, program: &str) -> Result<Command> {
        let state = cache_dir()?.join(format!("apt-{}", self.suffix()));
        let (sources, updated) = (
            cache_dir()?.join(format!("apt-{}.list", self.suffix())),
            state.with_extension("updated"),
        );
        let apt = |program: &str| {
            let mut apt = Command::new(program);
            apt.args(
                ["Architecture", "Architectures"]
                    .map(|it| format!("-oAPT::{it}={}", self.processor)),
            );
            apt.args(
                ["State::Lists", "Cache"].map(|it| format!("-oDir::{it}={}", state.display())),
            );
            apt.args(["-oDir::State::status=/dev/null", "-oAPT::Sandbox::User=root", "-qq"]);
            if self.release.is_some() {
                apt.arg(format!("-oDir::Etc::SourceList={}", sources.display()))
                    .arg("-oDir::Etc::SourceParts=-");
            }
            apt
        };
        if !updated.exists() {
            fs::create_dir_all(state.join("partial"))?;
            if let Some(release) = self.release {
                let options = format!("signed-by={KEYRING} check-valid-until=no");
                fs::write(&sources, format!("deb [{options}] {} {release} main\n", mirror()?))?;
                let failure = || {
                    format!("the mirror has no {release}: name Debian's archive in DEBIAN_MIRROR")
                };
                apt("apt-get").args(["update", "--error-on=any"]).run().with_context(failure)?;
            } else {
                // One unreachable third-party source fails the update, yet leaves Debian's lists usable.
                apt("apt-get").arg("update").status().context("cannot start apt-get")?;
            }
            fs::write(updated, "")?;
        }
        Ok(apt(program))
    }

    /// Returns a directory in the cache that has `only` that part of the packages.
    pub fn unpacked(
        self,
        name: &str,
        only: &str,
        packages: impl FnOnce() -> Result<Vec<String>>,
    ) -> Result<PathBuf> {
        let directory = cache_dir()?.join(format!("{name}-{}", self.suffix()));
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

    pub fn with_dependencies(self, packages: &[&str]) -> Result<Vec<String>> {
        let mut apt = self.apt("apt-get")?;
        let plan =
            apt.args(["install", "--simulate", "--no-install-recommends"]).args(packages).read()?;
        Ok(plan
            .lines()
            .filter_map(|it| it.strip_prefix("Inst ")?.split(' ').next().map(Into::into))
            .collect())
    }

    /// The newest build of a series. Each has a package that depends on that.
    pub fn kernel(self, series: &str) -> Result<PathBuf> {
        let directory = self.unpacked(&format!("linux-{series}"), "./boot", || {
            let infix = if series == "6.12" { "6.12-" } else { "" };
            let meta_package = format!("linux-image-{infix}cloud-{}", self.processor);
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
}
