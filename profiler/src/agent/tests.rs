//! A folder that has been written for hours.

use std::fs;
use std::path::Path;
use std::time::Duration;

use super::Folder;
use crate::import::{self, Archive};
use crate::model::{Chunk, Nanos, Period, Profile, Sample, Samples};
use crate::recording::{self, folder};

const INTERVAL: Nanos = Nanos::from_millis(10_000);
const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

/// Writes slices as an agent would, each with the next `each` samples of `source`.
fn fill(path: &Path, max_bytes: u64, source: &Profile, each: usize, slices: u64) {
    let mut folder = Folder::open(path, max_bytes, WEEK, None).unwrap();
    let samples = Vec::from_iter(source.samples().copied());
    let parts =
        samples.chunks_exact(each).map(|it| Chunk { samples: it.into(), ..Chunk::default() });
    let parts = Vec::from_iter(parts.map(|it| source.excerpt(vec![it], &[])));
    for (number, mut slice) in (0..slices).zip(parts.iter().cycle().cloned()) {
        let start = Nanos(number * INTERVAL.0);
        (slice.info.start, slice.info.unix_start) = (start, Nanos(1 << 60) + start);
        let chunk = &mut slice.chunks[0];
        (chunk.start, chunk.end) = (start, start + INTERVAL);
        for (at, sample) in (0..).zip(&mut chunk.samples) {
            let time = start + INTERVAL.part(Nanos(at), Nanos(each as u64));
            *sample = Sample { time, weight: 1_000_000_000 / 19, ..*sample };
        }
        folder.add(slice);
    }
    assert!(folder.finish().ends_with(" 0 dropped"));
}

fn made_up() -> Profile {
    let lines =
        (0..400).map(|it| format!("app {it} 1.{it:06}: 1000 cpu-clock:\n\t10 f{it} (/app)\n\n"));
    import::read(Box::new(String::from_iter(lines).as_bytes()), &Default::default())
        .unwrap()
        .profile
}

fn bytes(path: &Path) -> u64 {
    folder::members(path).unwrap().iter().map(|it| it.metadata.len()).sum()
}

#[test]
fn the_overview_counts_towards_the_size_and_goes_with_its_files() {
    let scratch = tempfile::tempdir().unwrap();
    let (path, overview) = (scratch.path(), scratch.path().join(folder::OVERVIEW));
    fill(path, 200_000, &made_up(), 20, 1500);
    let all = bytes(path) + bytes(&overview);
    assert!((150_000..=200_100).contains(&all), "{all}");
    let oldest = folder::members(path).unwrap()[0].start;
    let overviews = folder::members(&overview).unwrap();
    assert!(oldest > Nanos(1 << 60) && overviews[0].start <= oldest && overviews[1].start > oldest);
}

#[test]
fn an_overview_has_all_the_cpu_time_whether_or_not_the_agent_wrote_all_of_it() {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path();
    fill(path, 1 << 30, &made_up(), 20, 1000);
    let cpu = |profile: &Profile| profile.samples().map(|it| it.weight).sum::<u64>();
    let whole = import::load_folder(path, Period::default(), Samples::Timed, |_, _| true);
    let whole = whole.unwrap().0.profile;
    assert!(Archive::open(path, Period::default()).is_none());
    // A reader stops at a file's last record, so this only makes it count as large.
    let pad =
        |it: &folder::Member| fs::File::options().write(true).open(&it.path)?.set_len(4 << 20);
    folder::members(path).unwrap().iter().try_for_each(pad).unwrap();

    let written = folder::members(&path.join(folder::OVERVIEW)).unwrap();
    assert_eq!(written.len(), 3);
    for (removed, files_to_thin) in [(None, 0), (Some(1), 12), (Some(0), 24), (Some(2), 34)] {
        removed.inspect(|&at| fs::remove_file(&written[at].path).unwrap());
        let archive = Archive::open(path, Period::default()).unwrap();
        let overview = archive.overview(|it| assert_eq!(it, files_to_thin << 22)).unwrap().profile;
        assert_eq!((overview.samples().count(), cpu(&overview)), (1000, cpu(&whole)));
        assert!(
            overview.chunks.iter().map(|it| it.start).eq(whole.chunks.iter().map(|it| it.start))
        );

        let minutes = |count: u64| Nanos::from_millis(60_000 * count);
        assert!(archive.files_of(&(minutes(0)..minutes(30))).is_none());
        let part = archive.read(&archive.files_of(&(minutes(61)..minutes(66))).unwrap());
        assert_eq!((part.chunks[0].start, part.samples().count()), (minutes(60), 1200));
    }
}

/// `cargo xtask bench folder` names a real recording, and has a week of it written beside that.
#[test]
fn a_folder_never_outgrows_its_size() {
    let scratch = tempfile::tempdir().unwrap();
    let (source, path, max_bytes, each, slices) = match std::env::var_os("RPROF_BENCH_WEEK") {
        Some(file) => {
            let source = recording::read(&mut &*fs::read(&file).unwrap()).unwrap().0;
            (source, Path::new(&file).with_file_name("week"), 1 << 30, 520, 60_480)
        }
        None => (made_up(), scratch.path().into(), 20_000, 100, 100),
    };
    fill(&path, max_bytes, &source, each, slices);
    assert!(bytes(&path) + bytes(&path.join(folder::OVERVIEW)) <= max_bytes + 100);
}
