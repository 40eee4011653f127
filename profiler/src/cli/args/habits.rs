//! Parses the command line with allowance for the habits that people bring from perf and the shell.
//! What they type either works, or gets one line that says what to type instead.

use std::ffi::OsString;
use std::path::Path;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, Error, FromArgMatches};

use super::Cli;
use super::capture::DEFAULT_RECORDING;

/// `words` begins with the program's own name.
pub fn parse(mut words: Vec<OsString>) -> Result<Cli, Error> {
    let definition = Cli::command();
    let name = words.iter().skip(1).find(|word| *word != "-v" && *word != "--verbose");
    let subcommand = name.and_then(|name| definition.find_subcommand(name));
    let has_target = subcommand.is_some_and(|it| it.get_groups().any(|it| it.get_id() == TARGET));
    if has_target {
        words = with_pids_joined(words);
    }
    let matches = definition.try_get_matches_from(words).map_err(|error| {
        let advice = advice_for(&error).filter(|_| has_target);
        advice.map_or(error, |advice| Error::raw(ErrorKind::UnknownArgument, advice))
    })?;
    if matches.subcommand().is_some_and(|(_, options)| lacks_default_recording(options)) {
        let example = if Path::new("perf.data").exists() { ", such as perf.data" } else { "" };
        let message =
            format!("there is no {DEFAULT_RECORDING} here: name a FILE{example}, or record first");
        return Err(Error::raw(ErrorKind::MissingRequiredArgument, message));
    }
    Cli::from_arg_matches(&matches)
}

/// The group of options that choose what is sampled.
const TARGET: &str = "TargetArgs";

/// `pidof` prints pids with spaces between them and `pgrep` with line breaks. Quoted or not, they
/// become one list with commas.
fn with_pids_joined(words: Vec<OsString>) -> Vec<OsString> {
    let is_pids = |word: &str| word.split([',', ' ', '\t', '\n']).all(is_digits);
    let (mut words, mut joined) = (words.into_iter().peekable(), Vec::new());
    while let Some(word) = words.next_if(|word| word != "--") {
        let Some((flag, attached)) = word.to_str().and_then(pid_option) else {
            joined.push(word);
            continue;
        };
        let mut list = attached.to_owned();
        while let Some(more) = words.next_if(|word| word.to_str().is_some_and(is_pids)) {
            list = format!("{list} {}", more.display());
        }
        if list.is_empty() || !is_pids(&list) {
            joined.push(word);
            continue;
        }
        let pids = list.split(|it: char| !it.is_ascii_digit()).filter(|it| !it.is_empty());
        let pids = Vec::from_iter(pids);
        joined.extend([flag.into(), pids.join(",").into()]);
    }
    joined.into_iter().chain(words).collect()
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|it| it.is_ascii_digit())
}

/// The flag, and the part of its value that is in the same word.
fn pid_option(word: &str) -> Option<(&str, &str)> {
    ["--pid", "-p", "-gp"].into_iter().find_map(|flag| {
        let rest = word.strip_prefix(flag)?;
        Some((flag, rest.strip_prefix('=').unwrap_or(rest)))
    })
}

fn advice_for(error: &Error) -> Option<String> {
    let text = |kind| match error.get(kind) {
        Some(ContextValue::String(text)) => Some(text.as_str()),
        _ => None,
    };
    let word = text(ContextKind::InvalidArg)?;
    if word.starts_with("--pid ") && text(ContextKind::InvalidValue) == Some("") {
        return Some("-p was given no pid; to wait for a process by its name, use --name".into());
    } else if error.kind() != ErrorKind::UnknownArgument {
        return None;
    }
    let instead = match word {
        "-e" => {
            "leave it out to sample time, or use --event page-faults, context-switches, cycles, \
             instructions or cache-misses"
        }
        "-c" => "use -F HZ, or --event NAME --event-period COUNT",
        "-t" | "--tid" => "record its process with -p TID, then use `rprof report --thread TID`",
        "-C" | "--cpu" => "every CPU is sampled, so use -a, or narrow by -p, --name or --cgroup",
        "-G" => "use --cgroup PATH",
        _ if word.starts_with('-') || word.is_empty() => return None,
        _ if is_digits(word) => {
            return Some(format!("unexpected argument '{word}': for a process, use -p {word}"));
        }
        _ => {
            return Some(format!(
                "unexpected argument '{word}': to run it, add `--` before it, as in `-- {word}`"
            ));
        }
    };
    Some(format!("there is no option {word}: {instead}"))
}

/// It is bad usage, as a missing FILE was before there was a default.
fn lacks_default_recording(options: &ArgMatches) -> bool {
    options.ids().any(|id| id == "file")
        && options.value_source("file") == Some(ValueSource::DefaultValue)
        && !Path::new(DEFAULT_RECORDING).exists()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::args::{Command, TargetArgs};

    fn target(words: &[&str]) -> Result<TargetArgs, String> {
        let words = ["rprof", "record"].iter().chain(words).map(OsString::from).collect();
        match parse(words).map_err(|error| error.to_string())?.command {
            Command::Record(args) => Ok(args.target),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn pids_come_in_any_list_that_a_shell_makes() {
        for words in [
            &["-p", "1,2,3"][..],
            &["-p", "1", "2", "3", "-d", "4"],
            &["-p", "1 2 3"],
            &["--pid", "1\n2\n3\n"],
            &["--pid=1", "2", "3"],
            &["-p1 2", "-p", "3"],
            &["-gp", "1", "2,3", "--", "sleep", "4"],
        ] {
            let pids = Vec::from_iter(target(words).unwrap().pids.iter().map(|it| it.0));
            assert_eq!(pids, [1, 2, 3], "{words:?}");
        }
    }

    #[test]
    fn a_commands_own_options_are_left_alone() {
        let command = ["ps", "-p", "1", "2 3"];
        assert_eq!(target(&[&["--"], &command[..]].concat()).unwrap().command, command);
    }
}
