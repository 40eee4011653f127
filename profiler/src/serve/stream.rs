//! One Remotery viewer's connection. A slow one misses slices, and holds up nobody.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::ws::{self, WebSocket};
use futures_util::SinkExt;
use rprof_remotery::viewer::log_line;
use rprof_remotery::{Message, ViewerRequest};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::oneshot;
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::Shared;
use super::query_worker::Job;
use crate::ctl::Command;
use crate::output::remotery::Live;

const HEARTBEAT: Duration = Duration::from_secs(1);
/// A viewer that takes nothing for this long gives up its seat.
const PATIENCE: Duration = Duration::from_secs(60);

/// Returns when the connection ends.
pub async fn serve(shared: &Shared, mut socket: WebSocket) -> Option<()> {
    let mut slices = shared.slices.subscribe();
    let mut file_status = None;
    if shared.is_file {
        let (reply, trace) = oneshot::channel();
        shared.jobs.send(Job::Trace(reply)).ok()?;
        let trace = trace.await.ok()?;
        send(&mut socket, trace.messages.iter().cloned()).await?;
        file_status = Some(trace.status.clone());
    }
    let (mut live, mut heartbeat) = (Live::default(), interval(HEARTBEAT));
    heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let messages = tokio::select! {
            _ = heartbeat.tick() => vec![Message::Ping],
            slice = slices.recv() => match slice {
                Ok(slice) => {
                    let advance = move || (live.advance(&slice), live);
                    let messages;
                    (messages, live) = tokio::task::spawn_blocking(advance).await.ok()?;
                    messages
                }
                Err(RecvError::Lagged(_)) => {
                    slices = slices.resubscribe();
                    vec![log_line("rprof: this viewer fell behind, so it has a gap")]
                }
                Err(RecvError::Closed) => return None,
            },
            received = socket.recv() => match ViewerRequest::parse(&received?.ok()?.into_data()) {
                Some(ViewerRequest::Name(hash)) => live.name(hash),
                Some(ViewerRequest::Console(line)) => {
                    let answer = match &file_status {
                        Some(status) => vec![status.clone()],
                        None => obey(shared, &mut live, line.trim()).await,
                    };
                    [format!("> {line}")].iter().chain(&answer).map(|it| log_line(it)).collect()
                }
                None => Vec::new(),
            },
        };
        send(&mut socket, messages.into_iter().map(|message| message.encode().into())).await?;
    }
}

async fn obey(shared: &Shared, live: &mut Live, line: &str) -> Vec<String> {
    let counters = async || match shared.obey(line).await {
        Ok(reply) => reply.lines(),
        Err(error) => vec![error.to_string()],
    };
    match line.split_whitespace().next() {
        Some("disable") => {
            Some(counters().await).filter(|it| !it.is_empty()).unwrap_or(vec!["Disabled".into()])
        }
        Some(verb) if Command::VERBS.contains(&verb) => counters().await,
        _ if line == "status" && shared.control.is_some() => {
            [live.obey(line), counters().await].concat()
        }
        _ => live.obey(line),
    }
}

async fn send(socket: &mut WebSocket, messages: impl Iterator<Item = Bytes>) -> Option<()> {
    for message in messages {
        timeout(PATIENCE, socket.feed(ws::Message::Binary(message))).await.ok()?.ok()?;
    }
    timeout(PATIENCE, socket.flush()).await.ok()?.ok()
}
