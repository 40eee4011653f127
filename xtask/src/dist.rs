//! The tarball and the Debian package.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::portable;
use crate::shell::{Run, build_mark_libraries, build_rprof, target_dir, workspace};
use crate::tools::Unavailable;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Each with its directory under the prefix.
const BUILT: [(&str, &str); 7] = [
    ("rprof", "bin"),
    ("librprof_marks.a", "lib"),
    ("librprof_marks.so", "lib"),
    ("libremotery.a", "lib"),
    ("libremotery.so", "lib"),
    ("librprof_cuda.so", "lib/rprof"),
    ("librprof_heap.so", "lib/rprof"),
];
const COPIED: [(&str, &str); 9] = [
    ("marks/include/rprof_marks.h", "include"),
    // Apart, so that it never stands in for a program's own copy.
    ("remotery/include/Remotery.h", "include/rprof"),
    ("packaging/rprof-agent.service", "lib/systemd/system"),
    ("packaging/kubernetes", "share/doc/rprof"),
    ("README.md", "share/doc/rprof"),
    ("docs", "share/doc/rprof"),
    ("LICENSE-APACHE", "share/doc/rprof"),
    ("LICENSE-MIT", "share/doc/rprof"),
    ("profiler-ebpf/LICENSE-GPL", "share/doc/rprof"),
];
/// Each name for pkg-config, with its description and its headers' directory.
const LIBRARIES: [(&str, &str, &str); 2] = [
    ("rprof-marks", "Marks for the rprof profiler", "include"),
    ("remotery", "rprof's drop-in for Remotery", "include/rprof"),
];

pub fn build_and_pack() -> Result<()> {
    let built = match portable::build() {
        Err(error) if error.is::<Unavailable>() => {
            eprintln!(
                "warning: the packages will need this machine's glibc or a later one, since {error}"
            );
            build_rprof()?;
            build_mark_libraries()?;
            target_dir().join("release")
        }
        built => built?,
    };
    let packages = fs::read_dir(pack(&built)?)?.flatten();
    packages.for_each(|it| println!("{}", it.path().display()));
    Ok(())
}

/// `built` has rprof and the libraries. Returns the directory that has both packages.
pub fn pack(built: &Path) -> Result<PathBuf> {
    let (work, output) = (tempfile::tempdir()?, target_dir().join("dist"));
    let _ = fs::remove_dir_all(&output);
    fs::create_dir_all(&output)?;
    let name = format!("rprof-{VERSION}-{}-linux", std::env::consts::ARCH);
    let prefix = work.path().join(&name);
    fill(built, &prefix)?;
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--sort=name", "-czf"]);
    tar.arg(output.join(format!("{name}.tar.gz"))).arg(name).current_dir(&work).run()?;
    debian_package(&prefix, work.path(), &output)?;
    Ok(output)
}

fn copy_into(source: &Path, directory: &Path) -> Result<()> {
    fs::create_dir_all(directory)?;
    Command::new("cp").arg("-r").args([source, directory]).run()
}

fn shell(script: &str, directory: &Path) -> Result<String> {
    Command::new("sh").args(["-ec", script]).current_dir(directory).read()
}

fn fill(built: &Path, prefix: &Path) -> Result<()> {
    for (base, files) in [(built, &BUILT[..]), (workspace(), &COPIED)] {
        files.iter().try_for_each(|(file, to)| copy_into(&base.join(file), &prefix.join(to)))?;
    }
    fs::create_dir(prefix.join("lib/pkgconfig"))?;
    for (name, description, headers) in LIBRARIES {
        let library = name.replace('-', "_");
        let text = format!(
            "prefix=${{pcfiledir}}/../..\n\nName: {name}\nDescription: {description}\n\
             Version: {VERSION}\nCflags: -I${{prefix}}/{headers}\n\
             Libs: -L${{prefix}}/lib -l{library}\nLibs.private: -lpthread -ldl -lm\n"
        );
        fs::write(prefix.join(format!("lib/pkgconfig/{name}.pc")), text)?;
    }
    let finish = "bin/rprof write-manuals share; gzip -9n share/man/man1/*; chmod -R a+rX,go-w .";
    shell(finish, prefix).map(drop)
}

fn debian_package(prefix: &Path, work: &Path, output: &Path) -> Result<()> {
    let (root, packaging) = (work.join("root"), workspace().join("packaging"));
    copy_into(&packaging.join("debian/."), &root.join("DEBIAN"))?;
    fs::create_dir_all(root.join("etc/default"))?;
    fs::copy(packaging.join("rprof-agent.default"), root.join("etc/default/rprof-agent"))?;
    fs::rename(prefix, root.join("usr"))?;

    // It insists on a source package's directory.
    let libraries = "mkdir debian; touch debian/control
        dpkg-shlibdeps -O --warnings=0 root/usr/bin/rprof $(find root -name '*.so')";
    let libraries = shell(libraries, work).context("cannot list dependencies; install dpkg-dev")?;
    let depends = libraries.trim_start_matches("shlibs:Depends=");
    let architecture = shell("dpkg --print-architecture", work)?;
    let kilobytes = shell("du -sk --apparent-size usr | cut -f1", &root)?;
    let control = format!(
        "Package: rprof\nVersion: {VERSION}\nArchitecture: {architecture}\n\
         Maintainer: The rprof project\nInstalled-Size: {kilobytes}\nDepends: {depends}\n\
         Recommends: ca-certificates\nSection: devel\nPriority: optional\n\
         Description: whole-system profiler that unwinds stacks in eBPF\n \
         It shows where threads ran and waited, in programs as they are shipped.\n"
    );
    fs::write(root.join("DEBIAN/control"), control)?;
    fs::write(root.join("DEBIAN/triggers"), "activate-noawait ldconfig\n")?;
    // The options may hold credentials.
    let finish = "find usr -type f -exec md5sum {} + > DEBIAN/md5sums
        chmod -R a+rX,go-w .; chmod 755 DEBIAN/p*; chmod 600 etc/default/*";
    shell(finish, &root)?;
    let mut build = Command::new("dpkg-deb");
    build.args(["--root-owner-group", "-Zgzip", "--build"]).args([&root, output]).read().map(drop)
}
