//! A service that already uses `tracing`, and gets marks from one line.

use std::time::{Duration, Instant};

use tracing::{Instrument, info, info_span};
use tracing_subscriber::layer::SubscriberExt;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(rprof_marks::layer()),
    )?;

    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build()?;
    let mut requests = Vec::new();
    for id in 0..100 {
        requests.push(runtime.spawn(handle(id).instrument(info_span!("request", id))));
        std::thread::sleep(Duration::from_millis(4));
    }
    requests.into_iter().try_for_each(|request| runtime.block_on(request))?;
    Ok(())
}

async fn handle(id: u32) {
    info!(id, "asking the database");
    tokio::time::sleep(Duration::from_millis(50)).await;
    render();
    info!(id, "answered");
}

#[inline(never)]
fn render() {
    let began = Instant::now();
    while began.elapsed() < Duration::from_millis(3) {}
}
