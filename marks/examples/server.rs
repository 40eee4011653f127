//! A pool that serves requests, of which a few are slow.
//!
//! ```sh
//! cargo build --release -p rprof-marks --example server
//! rprof record --sudo -- target/release/examples/server
//! rprof report profile.rprof --view spans
//! rprof report profile.rprof --mark request --slowest 1
//! ```

use std::hint::black_box;
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use rprof_marks::{Link, Property, link_in, link_out, span, tag};

static QUEUED: Property<i32> = Property::new("queued requests", 0);

fn main() {
    let (requests, queue) = mpsc::channel::<(u64, Link)>();
    let queue = Mutex::new(queue);
    let next = || queue.lock().ok()?.recv().ok();
    thread::scope(|scope| {
        for worker in 0..2 {
            scope.spawn(move || {
                rprof_marks::set_thread_name(format!("worker {worker}"));
                while let Some((id, link)) = next() {
                    QUEUED.add(-1);
                    serve(id, link);
                }
            });
        }
        for id in 0..1000 {
            thread::sleep(Duration::from_millis(3));
            span!("accept");
            QUEUED.add(1);
            let _ = requests.send((id, link_out()));
            rprof_marks::snapshot_properties();
        }
        drop(requests);
    });
}

fn serve(id: u64, link: Link) {
    span!("request");
    link_in(link);
    tag("id", id);
    let words = parse(id);
    black_box(if id.is_multiple_of(100) { find_duplicates(&words) } else { sorted(words).len() });
}

fn parse(id: u64) -> Vec<String> {
    span!("parse");
    (0..6000).map(|index| format!("{:x}", (id + index) * 2_654_435_761 % 1_000_003)).collect()
}

fn sorted(mut words: Vec<String>) -> Vec<String> {
    span!("sort");
    words.sort();
    words
}

#[inline(never)]
fn find_duplicates(words: &[String]) -> usize {
    (0..words.len()).filter(|&at| words[..at].contains(&words[at])).count()
}
