//! Man pages and shell completions, from the definition that gives `--help`.

use std::fs;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use super::args::Cli;

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions"),
    (Shell::Fish, "fish/vendor_completions.d"),
    (Shell::Zsh, "zsh/vendor-completions"),
];

pub fn write(share: &Path) -> Result<ExitCode> {
    let directory = |name: &str| {
        let path = share.join(name);
        fs::create_dir_all(&path)
            .with_context(|| format!("cannot make {}", path.display()))
            .map(|()| path)
    };
    // Completions would offer the hidden commands.
    let all = Cli::command();
    let shown = all.get_subcommands().filter(|it| !it.is_hide_set()).cloned();
    let about = all.get_about().cloned().unwrap_or_default();
    let mut command = clap::Command::new("rprof")
        .version(env!("CARGO_PKG_VERSION"))
        .about(about)
        .subcommands(shown);
    clap_mangen::generate_to(command.clone(), directory("man/man1")?)?;
    for (shell, place) in COMPLETIONS {
        let place = directory(place)?;
        let written = clap_complete::generate_to(shell, &mut command, "rprof", &place)?;
        if shell == Shell::Bash {
            fs::rename(written, place.join("rprof"))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
