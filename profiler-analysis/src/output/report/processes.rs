//! The view of processes, with their command lines.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;

use super::{Column, Request, Rows, Style, containers, measures};
use crate::model::Measure;
use crate::order::SortRows;
use crate::query::Query;

/// A table shows a command line of up to this length as it is.
const SHORT_COMMAND_CHARS: usize = 40;

pub fn processes<'q>(query: &'q Query, request: &Request) -> Rows<'q> {
    let (profile, weight) = (query.profile, query.measures.weight(request.weight));
    let mut rows = query.processes();
    rows.sort_rows_by_key(|row| Reverse((row.cost.get(weight), row.cost.samples())));
    let commands = rows.iter().map(|row| profile.track(row.track)).filter_map(|track| {
        Some((&*profile.strings[track.process_name], &*profile.strings[track.command?]))
    });
    let namesakes = request.is_table.then(|| Namesakes::of(commands));

    let mut columns = vec![
        Column::new("pid", "PID", Style::Id),
        Column::new("name", "Process", Style::Text),
        Column::new("command", "Command", Style::Name),
        containers::COLUMN,
    ];
    columns.extend(measures::overall_columns(&query.measures));
    columns.extend(containers::name_columns());
    // The command line needs the room.
    let is_spare = |it: &&mut Column| it.key == "samples" && query.measures.has(Measure::Cpu);
    columns.iter_mut().filter(is_spare).for_each(|it| it.style = Style::Hidden);
    let rows = rows.into_iter().map(move |row| {
        let track = profile.track(row.track);
        let name = &*profile.strings[track.process_name];
        let command = track.command.map(|it| &*profile.strings[it]).map(|whole| {
            namesakes.as_ref().map_or_else(|| whole.to_owned(), |it| it.shorten(name, whole))
        });
        let mut values = vec![
            json!((track.pid.0 != 0).then_some(track.pid.0)),
            json!(name),
            json!(command),
            containers::value(query, track),
        ];
        values.extend(measures::overall_values(&query.measures, row.cost));
        values.extend(containers::name_values(query, track));
        values
    });
    Rows::new(columns, rows).led_by("pid name command container cpu_ns")
}

/// What the command lines of each process name have in common. A compiler's are hundreds of
/// characters long, and differ in a word or two.
#[derive(Default)]
struct Namesakes<'a> {
    /// By name: how many different command lines it has.
    lines: FxHashMap<&'a str, usize>,
    /// By name and word: how many of those have the word.
    lines_with: FxHashMap<(&'a str, &'a str), usize>,
}

impl<'a> Namesakes<'a> {
    fn of(names_and_commands: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let mut counts = Self::default();
        for (name, command) in FxHashSet::from_iter(names_and_commands) {
            *counts.lines.entry(name).or_default() += 1;
            for word in FxHashSet::from_iter(command.split(' ')) {
                *counts.lines_with.entry((name, word)).or_default() += 1;
            }
        }
        counts
    }

    /// Leaves out the program's directory, repeated words, and those that most namesakes have too.
    fn shorten(&self, name: &'a str, command: &'a str) -> String {
        if command.chars().count() <= SHORT_COMMAND_CHARS {
            return command.into();
        }
        let (mut words, lines) = (command.split(' '), self.lines[name]);
        let mut kept = Vec::from_iter(words.next().and_then(|it| it.rsplit('/').next()));
        let mut seen = FxHashSet::default();
        for word in words {
            let is_common = 2 * self.lines_with[&(name, word)] > lines;
            if lines == 1 || !is_common && seen.insert(word) {
                kept.push(word);
            } else if kept.last() != Some(&"…") {
                kept.push("…");
            }
        }
        kept.join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_command_line_keeps_what_tells_it_from_its_namesakes() {
        let compile = |file| format!("/usr/lib/gcc/12/cc1 -quiet {file} -O2 -dumpbase {file} -g");
        let (one, other) = (compile("a.c"), compile("b.c"));
        let (alone, short) = ("/usr/bin/ld -o program one.o two.o three.o -lm", "./cc1 -quiet");
        let all = [("cc1", &*one), ("cc1", &one), ("cc1", &other), ("cc1", short), ("ld", alone)];
        let namesakes = Namesakes::of(all.into_iter());
        assert_eq!(namesakes.shorten("cc1", &one), "cc1 … a.c …");
        assert_eq!(namesakes.shorten("cc1", short), short);
        assert_eq!(namesakes.shorten("ld", alone), "ld -o program one.o two.o three.o -lm");
    }
}
