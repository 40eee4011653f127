//! A debuginfod client, which shares the cache and the variables of elfutils' own.

use std::fs::{self, File};
use std::hash::BuildHasher;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::time::Instant;
use std::{env, io};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rustc_hash::FxBuildHasher;
use tracing::warn;

use super::sources::has_build_id;
use crate::model::Nanos;
use crate::system::credentials::{Credentials, act_as};
use crate::system::http;
use crate::system::root::open_regular;
use crate::text;

/// For this long, an empty file in the cache says that no server had it, and a failed server rests.
const MISS_LIFETIME: Duration = Duration::from_secs(600);
const USUAL_TIMEOUT_SECONDS: u64 = 90;
const USUAL_MAX_BYTES: u64 = 8 << 30;
/// A longer build id is not fetched: any file can claim one too long for a folder's name.
const MAX_BUILD_ID_BYTES: usize = 64;

pub struct Debuginfod {
    /// Each server's URL, with the time until which it is left alone after a failure.
    servers: Vec<(String, AtomicU64)>,
    cache: PathBuf,
    /// Under sudo, the cache and the requests are the caller's.
    user: Option<Credentials>,
}

/// One of the files that a server has of a build.
#[derive(Clone, Copy)]
pub enum Artifact<'a> {
    DebugInfo,
    Executable,
    /// By the absolute path that it had in the build, without `..`.
    Source(&'a str),
}

impl Artifact<'_> {
    fn route(self) -> String {
        const ESCAPED: &AsciiSet =
            &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
        match self {
            Self::DebugInfo => "debuginfo".into(),
            Self::Executable => "executable".into(),
            Self::Source(path) => format!("source{}", utf8_percent_encode(path, ESCAPED)),
        }
    }

    fn may_be(self, file: &File, build_id: &[u8]) -> bool {
        match self {
            Self::Source(_) => file.metadata().is_ok_and(|it| it.len() > 0),
            _ => has_build_id(file, build_id),
        }
    }
}

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok()?.trim().parse().ok().filter(|&it| it > 0)
}

fn now() -> Nanos {
    static FIRST_USE: LazyLock<Instant> = LazyLock::new(Instant::now);
    FIRST_USE.elapsed().into()
}

fn leave_alone(until: &AtomicU64) {
    until.store((now() + MISS_LIFETIME.into()).0, Ordering::Relaxed);
}

impl Debuginfod {
    pub fn from_environment() -> Option<Self> {
        let urls = env::var("DEBUGINFOD_URLS").ok()?;
        // `ima:` words are policies on signatures.
        let urls = urls.split_whitespace().filter(|it| !it.starts_with("ima:"));
        let servers = Vec::from_iter(urls.map(|it| (it.trim_end_matches('/').into(), 0.into())));
        let user = Credentials::of_sudo_caller();
        let variable = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let home = || user.as_ref().and_then(|it| Some(it.account()?.dir)).or_else(env::home_dir);
        let caches = || variable("XDG_CACHE_HOME").or_else(|| Some(home()?.join(".cache")));
        let cache = variable("DEBUGINFOD_CACHE_PATH")
            .or_else(|| Some(caches()?.join("debuginfod_client")))?;
        (!servers.is_empty()).then_some(Self { servers, cache, user })
    }

    fn path(&self, build_id: &[u8], artifact: Artifact) -> PathBuf {
        let name = match artifact {
            Artifact::Source(path) => format!("source-{:016x}", FxBuildHasher.hash_one(path)),
            _ => artifact.route(),
        };
        self.cache.join(text::hex(build_id)).join(name)
    }

    pub fn cached(&self, build_id: &[u8], artifact: Artifact) -> Option<File> {
        let open = || Ok(open_regular(&self.path(build_id, artifact)));
        act_as(self.user.as_ref(), open).ok()?.filter(|file| artifact.may_be(file, build_id))
    }

    /// From the cache, or else from a server.
    pub fn get(&self, build_id: &[u8], artifact: Artifact) -> Option<File> {
        let cached = || self.cached(build_id, artifact);
        cached().or_else(|| self.fetch(build_id, artifact).then(cached)?)
    }

    /// Downloads a file of a build, and returns whether it is in the cache now.
    pub fn fetch(&self, build_id: &[u8], artifact: Artifact) -> bool {
        let fetched = act_as(self.user.as_ref(), || self.ask_servers(build_id, artifact));
        fetched.unwrap_or_else(|cause| {
            warn!("cannot use debuginfod's cache, {}: {cause}", self.cache.display());
            self.servers.iter().for_each(|(_, until)| leave_alone(until));
            false
        })
    }

    fn ask_servers(&self, build_id: &[u8], artifact: Artifact) -> io::Result<bool> {
        let path = self.path(build_id, artifact);
        let is_fresh = |it: fs::Metadata| {
            it.len() == 0
                && it.modified().is_ok_and(|it| it.elapsed().is_ok_and(|age| age < MISS_LIFETIME))
        };
        let working =
            || self.servers.iter().filter(|(_, until)| until.load(Ordering::Relaxed) <= now().0);
        if build_id.len() > MAX_BUILD_ID_BYTES
            || path.metadata().is_ok_and(is_fresh)
            || working().next().is_none()
        {
            return Ok(false);
        }
        let directory = path.parent().unwrap_or(&self.cache);
        fs::create_dir_all(directory)?;
        for (server, until) in working() {
            // The file has no name until it is whole, so an interrupted download leaves nothing.
            let mut file = tempfile::tempfile_in(directory)?;
            let url = format!("{server}/buildid/{}/{}", text::hex(build_id), artifact.route());
            let problem = match download(&url, &mut file) {
                Ok(false) => continue,
                // This is not cached as a miss, because a higher limit may let the file through.
                Err(ureq::Error::BodyExceedsLimit(_)) => return Ok(false),
                Ok(true)
                    if file.metadata()?.len() == 0 && matches!(artifact, Artifact::Source(_)) =>
                {
                    continue;
                }
                Ok(true) if artifact.may_be(&file, build_id) => {
                    let mut named = tempfile::NamedTempFile::new_in(directory)?;
                    io::Seek::rewind(&mut file).and_then(|()| io::copy(&mut file, &mut named))?;
                    return Ok(named.persist(path).map(|_| true)?);
                }
                Ok(true) => "it sent a file with another build id".into(),
                Err(cause) => cause.to_string(),
            };
            leave_alone(until);
            warn!("giving up on debuginfod at {}: {problem}", http::without_credentials(server));
        }
        if working().count() == self.servers.len() {
            File::create(path)?;
        }
        Ok(false)
    }
}

/// Downloads `url`, and returns whether the server has the file.
fn download(url: &str, into: &mut File) -> Result<bool, ureq::Error> {
    let patience =
        Duration::from_secs(setting("DEBUGINFOD_TIMEOUT").unwrap_or(USUAL_TIMEOUT_SECONDS));
    let most = setting("DEBUGINFOD_MAXSIZE").unwrap_or(USUAL_MAX_BYTES);
    let client = http::client(patience).timeout_recv_body(Some(20 * patience)).build().new_agent();
    let body = match client.get(url).call() {
        Err(ureq::Error::StatusCode(404)) => return Ok(false),
        response => response?.into_body(),
    };
    if body.content_length().is_some_and(|bytes| bytes > most) {
        return Err(ureq::Error::BodyExceedsLimit(most));
    }
    io::copy(&mut body.into_with_config().limit(most).reader(), into)?;
    Ok(true)
}
