//! Opens what `perf record` wrote. Its records become the events that a capture would have given,
//! and the usual resolver unwinds and names them, with files found by build id for a machine.

mod advice;
mod attributes;
mod events;
mod files;
mod framing;
mod header;
mod kernel;
mod ordering;
mod samples;

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, mpsc};

use self::events::Player;
use self::files::{Origin, RecordedFiles};
use self::header::{Header, MAGIC};
use crate::binary::elf::map_file;
use crate::binary::symbols::DebugSources;
use crate::capture::bpf::StackMaps;
use crate::capture::marks::Carrier;
use crate::import::{self, ImportError, Loaded, Options, Problem, perf_events};
use crate::model::{Nanos, Profile, RunInfo, Samples};
use crate::resolve::{Family, Marks, Resolver, Run};
use crate::system::root::open_regular;

/// As [`import::load`], which cannot unwind or name code, and so leaves perf.data to this module.
pub fn load(
    path: &Path,
    options: &Options,
    samples: Samples,
    names: &DebugSources,
) -> Result<Loaded, ImportError> {
    import::load_with(&first_part(path), options, samples, |input| {
        let (files, origin) = match parts_on_disk(path) {
            Some(files) => {
                let origin = Origin::of(&files[0].metadata()?);
                (files, origin)
            }
            None => (
                vec![spool(input)?],
                path.metadata().ok().map(|it| Origin::of(&it)).unwrap_or_default(),
            ),
        };
        let maps = Vec::from_iter(files.iter().map_while(map_file));
        read(&Vec::from_iter(maps.iter().map(|it| &**it)), origin, options, names)
    })
}

/// `perf record --threads` and `--kcore` write a directory.
pub fn is_directory(path: &Path) -> bool {
    path.is_dir() && parts_on_disk(path).is_some()
}

fn first_part(path: &Path) -> std::path::PathBuf {
    if path.is_dir() { path.join("data") } else { path.into() }
}

/// The file with the header, and then those of a directory's threads that have any records.
fn parts_on_disk(path: &Path) -> Option<Vec<File>> {
    let (first, mut magic) = (open_regular(&first_part(path))?, [0; MAGIC.len()]);
    first.read_exact_at(&mut magic, 0).ok().filter(|()| magic == *MAGIC)?;
    let others = (0..).map_while(|number| open_regular(&path.join(format!("data.{number}"))));
    let others = others.filter(|it| it.metadata().is_ok_and(|it| it.len() > 0));
    Some([first].into_iter().chain(others).collect())
}

/// The build ids come last, so a pipe or a gzipped file is first copied to a temporary one.
fn spool(input: &mut dyn Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    match io::copy(input, &mut file) {
        Err(cause) if cause.kind() != io::ErrorKind::UnexpectedEof => Err(cause),
        _ => Ok(file),
    }
}

pub fn read(
    parts: &[&[u8]],
    origin: Origin,
    options: &Options,
    names: &DebugSources,
) -> Result<Loaded, Problem> {
    let header = Header::read(parts.first().copied().unwrap_or_default())?;
    let data = [&[header.data], &parts[1..]].concat();
    let events = &header.events.all;
    let is_asked =
        |name: &str| options.event.as_ref().is_none_or(|it| perf_events::is_called(name, it));
    let mut candidates = Vec::from_iter((0..events.len()).filter(|&it| is_asked(&events[it].name)));
    // Which events have samples is known only once all has been read.
    let mut outcome = play(&header, &data, candidates.first().copied(), origin, names)?;
    let first = candidates.first().copied();
    candidates.retain(|&it| outcome.counts[it] > 0);
    let counts = events.iter().zip(outcome.counts.clone()).filter(|it| it.1 > 0);
    let counts = Vec::from_iter(counts.map(|(event, count)| (&*event.name, count)));
    let Some(&chosen) = candidates.first() else {
        return Err(match &options.event {
            Some(asked) if !counts.is_empty() => perf_events::no_such_event(asked, &counts),
            _ if outcome.profile.info.is_cut_short => {
                Problem::OtherFormat("it is perf's data, cut short before its first sample")
            }
            _ => Problem::NoStacks,
        });
    };
    if first != Some(chosen) {
        outcome = play(&header, &data, Some(chosen), origin, names)?;
    }
    let (Outcome { mut profile, mut notices, .. }, event) = (outcome, &events[chosen]);
    notices.extend(
        perf_events::choice_notice(&event.name, &counts).filter(|_| options.event.is_none()),
    );
    notices.extend(advice::on_stacks(event, &mut profile));
    perf_events::set_measures(&mut profile, &event.name, true, &Options::default());
    profile.info.frequency = event.frequency();
    if let Some(lead) = header.wall_clock_lead {
        profile.info.unix_start = Nanos(profile.info.start.0.wrapping_add(lead));
    }
    Ok(Loaded { profile, notices })
}

struct Outcome {
    profile: Profile,
    /// The samples of each event.
    counts: Vec<u64>,
    notices: Vec<String>,
}

fn play(
    header: &Header,
    data: &[&[u8]],
    chosen: Option<usize>,
    origin: Origin,
    names: &DebugSources,
) -> Result<Outcome, Problem> {
    let files = Arc::new(RecordedFiles::new(header, origin, names.clone()));
    let run = Run {
        host: files.clone(),
        info: RunInfo { engine: "perf.data".into(), ..RunInfo::default() },
        family: Family::Everyone,
        period: Nanos(0),
        opens_files_lazily: true,
        chunks_are_final: false,
        command_lines: false,
        debug_sources: names.clone(),
    };
    let maps = StackMaps::without_kernel().map_err(io::Error::other)?;
    let marks = Marks::new(Carrier::Off, None, Box::new(|_| false));
    let resolver = Resolver::new(maps, marks, mpsc::channel().1, mpsc::channel().1, run);
    let mut player = Player::new(header, chosen, resolver, &files);
    let damage = ordering::each_in_time_order(&header.events, data, |it| player.play(it));
    let (mut profile, counts, mut notices) = player.finish();
    notices.extend(files.notices(&profile));
    profile.info.is_cut_short = header.is_cut_short || damage.is_cut_short;
    let seconds = profile.duration().seconds();
    let cut = format!("the file is cut short; its first {seconds:.1} s are intact");
    let flaws = profile.info.is_cut_short.then_some(cut).into_iter().chain(damage.flaw());
    profile.info.flaws.splice(..0, flaws);
    Ok(Outcome { profile, counts, notices })
}
