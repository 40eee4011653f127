//! The names in a folder of rotated recordings: each file's is the time at which it begins.

use std::path::{Path, PathBuf};
use std::{fs, io};

use chrono::{DateTime, NaiveDateTime};

use crate::model::Nanos;
use crate::order::SortRows;

const NAME: &str = "%Y-%m-%dT%H-%M-%S%.3fZ.rprof";
/// The folder, inside an agent's, that has the same time as [`crate::model::Profile::overview`]s.
pub const OVERVIEW: &str = ".overview";

pub struct Member {
    pub path: PathBuf,
    /// From the Unix epoch.
    pub start: Nanos,
    pub metadata: fs::Metadata,
}

pub fn name_for(unix_start: Nanos) -> String {
    DateTime::from_timestamp_nanos(unix_start.0 as i64).format(NAME).to_string()
}

/// Oldest first. Files with other names are none of rprof's business.
pub fn members(folder: &Path) -> io::Result<Vec<Member>> {
    let member = |entry: fs::DirEntry| {
        let time = NaiveDateTime::parse_from_str(entry.file_name().to_str()?, NAME).ok()?;
        let start = Nanos(time.and_utc().timestamp_nanos_opt()?.try_into().ok()?);
        Some(Member {
            path: entry.path(),
            start,
            metadata: fs::metadata(entry.path()).ok().filter(|it| it.is_file())?,
        })
    };
    let mut members = Vec::from_iter(fs::read_dir(folder)?.flatten().filter_map(member));
    members.sort_rows_by_key(|it| it.start);
    Ok(members)
}
