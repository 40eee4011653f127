//! `rprof probes` and `rprof ctl`.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use tracing::{info, warn};

use super::args::{CtlArgs, ProbesArgs};
use super::outputs::{print, width_of};
use crate::ctl::{Client, Command, Counter, Reply};
use crate::instrument::{FunctionPattern, listing};
use crate::model::Pid;
use crate::output::report::{Column, Rows, Style};
use crate::text::printable;

pub fn probes(args: &ProbesArgs) -> Result<ExitCode> {
    let pid =
        args.program.to_str().and_then(|it| it.parse().ok()).filter(|_| !args.program.exists());
    let files = match pid {
        Some(pid) => listing::files_of_process(Pid(pid))?,
        None => vec![listing::file_at(&args.program)?],
    };
    let columns = vec![
        Column::new("name", "Name", Style::Name),
        Column::new("kind", "Kind", Style::Text),
        Column::new("cost", "Cost", Style::Text),
        Column::new("arguments", "Arguments", Style::Count),
        Column::new("module", "Module", if pid.is_some() { Style::Path } else { Style::Hidden }),
        Column::new("address", "", Style::Hidden),
        Column::new("symbol", "", Style::Hidden),
        Column::new("refusal", "", Style::Hidden),
    ];
    let rows = listing::list(&files, &args.glob)?.into_iter().map(|it| {
        let cost = it
            .entry
            .map(|entry| entry.map_or("refused", |is_cheap| if is_cheap { "low" } else { "high" }));
        let (place, refusal) = (
            [json!(it.module), json!(it.address), json!(it.symbol)],
            it.entry.and_then(Result::err),
        );
        let facts = [json!(it.name), json!(it.kind), json!(cost), json!(it.arguments)];
        facts.into_iter().chain(place).chain([json!(refusal)]).collect()
    });
    let rows = Rows::new(columns, rows);
    print(|out| match (args.json, args.csv) {
        (true, _) => rows.write_json(&[], out),
        (_, true) => rows.write_csv(out),
        _ => rows.write_table(usize::MAX, width_of(std::io::stdout()), out).map(drop),
    })?;
    Ok(ExitCode::SUCCESS)
}

pub fn ctl(args: &CtlArgs) -> Result<ExitCode> {
    let flag = args.subclasses.then(|| "--subclasses".to_owned());
    let words = Vec::from_iter(args.words.iter().cloned().chain(flag));
    let mut command: Command = words.join(" ").parse()?;
    if let Command::Enable(counter) | Command::Disable(counter) | Command::Get(counter) =
        &mut command
    {
        make_path_absolute(counter);
    }
    let client = args.pid.map_or_else(Client::find, |pid| Client::for_pid(pid.0))?;
    let mut reply = client.execute(&command)?;
    std::mem::take(&mut reply.notes).iter().for_each(|it| warn!("{it}"));
    let lines = match (&command, &reply.readings[..]) {
        (Command::Get(_), [reading]) if args.json => vec![reading.to_json().to_string()],
        _ if args.json => vec![Reply::to_json(&Ok(reply)).to_string()],
        // A script gets the one number, and a person the rest.
        (Command::Get(counter), [reading]) => {
            reply.lines().iter().for_each(|line| info!("{line}"));
            vec![match counter {
                Counter::Count(_) => reading.total().calls.to_string(),
                Counter::Time(_) => format!("{:.3}", reading.total().net().as_secs_f64() * 1e3),
                Counter::Exceptions { .. } => reading.total().throws.to_string(),
            }]
        }
        (Command::Status, readings) => {
            let heading = format!("rprof (pid {}) is recording {}", client.pid(), client.target());
            let nothing = readings.is_empty().then(|| "No counter is enabled".into());
            [heading].into_iter().chain(nothing).chain(reply.lines()).collect()
        }
        _ => {
            reply.lines().iter().for_each(|line| info!("{line}"));
            Vec::new()
        }
    };
    print(|out| lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line))))?;
    Ok(ExitCode::SUCCESS)
}

/// The rprof that gets the command has another working directory.
fn make_path_absolute(counter: &mut Counter) {
    if let Counter::Count(text) | Counter::Time(text) = counter
        && let Ok(pattern) = text.parse::<FunctionPattern>()
    {
        *text = pattern.with_absolute_path().to_string();
    }
}
