//! The socket of a running rprof. A connection gets a line of JSON about the run, sends a command
//! as a line, and gets a line of JSON back.

use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use rustix::net::sockopt::socket_peercred;
use rustix::process::geteuid;
use serde_json::json;

use super::{Executor, Reply};
use crate::capture::machine;
use crate::model::Pid;
use crate::system::credentials::Credentials;

const ROOTS_DIRECTORY: &str = "/run/rprof";
const MAX_COMMAND_BYTES: u64 = 8192;
const PATIENCE: Duration = Duration::from_secs(5);

/// Root's, and then this user's own if there is one.
pub fn directories() -> impl Iterator<Item = PathBuf> {
    let own = std::env::var_os("XDG_RUNTIME_DIR").map(|it| Path::new(&it).join("rprof"));
    [ROOTS_DIRECTORY.into()].into_iter().chain(own)
}

pub fn sockets_in(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "sock"))
}

/// Root, or `user`.
pub fn peer_is_trusted(stream: &UnixStream, user: u32) -> bool {
    socket_peercred(stream).is_ok_and(|peer| [0, user].contains(&peer.uid.as_raw()))
}

/// Its file goes when it is dropped.
pub struct Socket {
    path: PathBuf,
    /// The processes that were named or launched, by which a client can choose this rprof.
    pub targets: Arc<OnceLock<Vec<Pid>>>,
}

impl Socket {
    pub fn listen(description: String, execute: Executor) -> io::Result<Self> {
        let directory = directories().nth(usize::from(!geteuid().is_root()));
        let directory = directory.ok_or_else(|| io::Error::other("XDG_RUNTIME_DIR is not set"))?;
        if !directory.exists() {
            fs::create_dir_all(&directory)?;
            fs::set_permissions(&directory, Permissions::from_mode(0o755))?;
        }
        let is_stale = |path: &PathBuf| {
            UnixStream::connect(path).is_err_and(|it| it.kind() == io::ErrorKind::ConnectionRefused)
        };
        sockets_in(&directory).filter(is_stale).for_each(|path| _ = fs::remove_file(path));

        // It gets its name only once it listens and has its rights.
        let (pid, namespace) = (std::process::id(), machine::own_pid_namespace());
        let name = if namespace == 0 { pid.to_string() } else { format!("{pid}-{namespace}") };
        let [unready, path] = ["new", "sock"].map(|it| directory.join(format!("{name}.{it}")));
        let _ = fs::remove_file(&unready);
        let listener = UnixListener::bind(&unready)?;
        let user = Credentials::of_sudo_caller().map_or(geteuid().as_raw(), |caller| caller.uid);
        fs::set_permissions(&unready, Permissions::from_mode(0o600))?;
        chown(&unready, Some(user), None)?;
        fs::rename(&unready, &path)?;

        let socket = Self { path, targets: Arc::default() };
        let targets = Arc::clone(&socket.targets);
        thread::spawn(move || {
            for stream in listener.incoming() {
                let Some(stream) = stream.ok().filter(|it| peer_is_trusted(it, user)) else {
                    thread::sleep(Duration::from_millis(10));
                    continue;
                };
                let pids = Vec::from_iter(targets.get().into_iter().flatten().map(|it| it.0));
                let hello = json!({"pid": pid, "target": description, "targets": pids});
                let execute = Arc::clone(&execute);
                let _ = thread::Builder::new().spawn(move || answer(&stream, &hello, &execute));
            }
        });
        Ok(socket)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn answer(
    mut stream: &UnixStream,
    hello: &serde_json::Value,
    execute: &Executor,
) -> io::Result<()> {
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    stream.write_all(format!("{hello}\n").as_bytes())?;
    let mut line = String::new();
    if BufReader::new(stream.take(MAX_COMMAND_BYTES)).read_line(&mut line)? == 0 {
        return Ok(());
    }
    stream.write_all(format!("{}\n", Reply::to_json(&line.parse().and_then(&**execute))).as_bytes())
}
