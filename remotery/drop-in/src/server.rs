//! The background thread, which takes the queue to the handlers, the trace file and the viewers.

use std::collections::HashSet;
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::net::TcpListener;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rprof_remotery::{MAGIC, Message, viewer};

use crate::inspect::SampleTree;
use crate::instance::{self, QUEUE};
use crate::viewers::Viewers;
use crate::{lock, names, queue, settings, warn};

const HEARTBEAT: Duration = Duration::from_secs(1);

/// Sends each name before the first message that uses it.
#[derive(Default)]
pub struct Introductions(HashSet<u32>);

impl Introductions {
    pub fn needed_for(&mut self, message: &Message) -> Vec<Message> {
        let hashes: Vec<u32> = match message {
            Message::Tree { samples, .. } => samples.iter().map(|it| it.name).collect(),
            Message::Properties { properties, .. } => properties.iter().map(|it| it.name).collect(),
            _ => Vec::new(),
        };
        hashes.into_iter().filter(|&hash| self.0.insert(hash)).filter_map(name_message).collect()
    }
}

pub fn name_message(hash: u32) -> Option<Message> {
    let text = if hash == 0 { c"Root Property" } else { names::text_of(hash)? };
    Some(Message::Name { hash, text: text.to_bytes().into() })
}

/// `None` if no file is wanted, or with a warning if it cannot be made.
pub fn create_trace(directory: &[u8]) -> Option<File> {
    if directory.is_empty() {
        return None;
    }
    // SAFETY: `tm` holds integers and a pointer that may be null, and both pointers are to locals.
    let at = unsafe {
        let (now, mut at) = (libc::time(std::ptr::null_mut()), std::mem::zeroed::<libc::tm>());
        libc::gmtime_r(&now, &mut at);
        at
    };
    let fields = [at.tm_year + 1900, at.tm_mon + 1, at.tm_mday, at.tm_hour, at.tm_min, at.tm_sec];
    let stem = format!("remotery-log-{}", fields.map(|it| it.to_string()).join("-"));
    let directory = Path::new(OsStr::from_bytes(directory));
    // A second instance within the same second must not replace the first one's trace.
    let names = (1..100)
        .map(|copy| if copy == 1 { format!("{stem}.rbin") } else { format!("{stem}-{copy}.rbin") });
    let mut attempts = names.map(|name| File::create_new(directory.join(name)));
    let created = attempts
        .find(|it| !it.as_ref().is_err_and(|it| it.kind() == std::io::ErrorKind::AlreadyExists))?;
    let begun = created.and_then(|mut file| file.write_all(MAGIC).map(|()| file));
    begun
        .inspect_err(|cause| {
            warn(&format!("cannot write a trace in {}: {cause}", directory.display()))
        })
        .ok()
}

struct Server {
    viewers: Viewers,
    trace: Option<(BufWriter<File>, Introductions)>,
}

pub fn run(listener: TcpListener, file: Option<File>) {
    let trace = file.map(|file| (BufWriter::new(file), Introductions::default()));
    let (mut server, mut last_ping) =
        (Server { viewers: Viewers::new(listener), trace }, Instant::now());
    let origin = instance::origin();
    loop {
        let (settings, is_last) =
            (settings::current(), origin == 0 || instance::origin() != origin);
        server.viewers.receive().iter().for_each(|line| server.obey(line));
        let most = if is_last { u32::MAX } else { settings.messages_per_update.max(1) };
        let is_beat = is_last || last_ping.elapsed() >= HEARTBEAT;
        let (taken, dropped) = lock(&QUEUE).as_mut().map_or((Vec::new(), 0), |queue| {
            (queue.take(most), if is_beat { std::mem::take(&mut queue.dropped) } else { 0 })
        });
        for (&id, body) in
            queue::messages(&taken).filter_map(|it| Some((it.first_chunk()?, it.get(8..)?)))
        {
            Message::decode(id, body).ok().flatten().into_iter().for_each(|it| server.deliver(it));
        }
        if dropped > 0 {
            server
                .deliver(viewer::log_line(&format!("{dropped} messages did not fit in the queue")));
        }
        if is_beat {
            server.viewers.send(&Message::Ping);
            last_ping = Instant::now();
        }
        server.write_trace(|file, _| file.flush());
        server.viewers.flush();
        if is_last {
            return;
        }
        std::thread::park_timeout(Duration::from_millis(settings.millis_between_updates.into()));
    }
}

impl Server {
    fn obey(&mut self, line: &str) {
        ["Console message received...", line]
            .into_iter()
            .for_each(|it| self.deliver(Message::Log(it.into())));
        let settings = settings::current();
        if let (Some(handler), Ok(line)) = (settings.input_handler, CString::new(line)) {
            handler(line.as_ptr(), settings.input_context);
        }
    }

    fn deliver(&mut self, mut message: Message) {
        if let Message::Tree { thread, samples, .. } = &mut message {
            let settings = settings::current();
            if let Some(handler) = settings.tree_handler {
                handler(settings.tree_context, &SampleTree::new(thread, samples));
            }
            *thread = viewer::escaped(&String::from_utf8_lossy(thread)).into();
        }
        self.viewers.send(&message);
        self.write_trace(|file, introductions| {
            let names = introductions.needed_for(&message);
            names.iter().chain([&message]).try_for_each(|it| file.write_all(&it.encode()))
        });
    }

    fn write_trace(
        &mut self,
        write: impl FnOnce(&mut BufWriter<File>, &mut Introductions) -> std::io::Result<()>,
    ) {
        if let Some(Err(cause)) =
            self.trace.as_mut().map(|(file, introductions)| write(file, introductions))
        {
            warn(&format!("the trace ends here: {cause}"));
            self.trace = None;
        }
    }
}
