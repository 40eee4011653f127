//! WebSocket connections, none of which can hold up the thread.

use std::io::ErrorKind;
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use rprof_remotery::{Message, ViewerRequest};
use tungstenite::handshake::server::NoCallback;
use tungstenite::handshake::{HandshakeError, MidHandshake};
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{ServerHandshake, WebSocket};

use crate::server::{Introductions, name_message};

const MAX_VIEWERS: usize = 8;
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(5);
const MAX_REQUEST_BYTES: usize = 4096;
const REQUESTS_PER_ROUND: usize = 1000;
/// A viewer that is this far behind is disconnected. It connects again by itself.
const MAX_BACKLOG_BYTES: usize = 32 << 20;

type Handshake = ServerHandshake<TcpStream, NoCallback>;

pub struct Viewers {
    listener: TcpListener,
    arriving: Vec<(MidHandshake<Handshake>, Instant)>,
    connected: Vec<(WebSocket<TcpStream>, Introductions)>,
}

fn is_alive<T>(result: tungstenite::Result<T>) -> bool {
    match result {
        Err(tungstenite::Error::Io(cause)) => {
            matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
        }
        other => other.is_ok(),
    }
}

fn write(socket: &mut WebSocket<TcpStream>, message: &Message) -> bool {
    is_alive(socket.write(tungstenite::Message::binary(message.encode())))
}

impl Viewers {
    pub fn new(listener: TcpListener) -> Self {
        Self { listener, arriving: Vec::new(), connected: Vec::new() }
    }

    fn admit(&mut self) {
        let resumed =
            self.arriving.drain(..).map(|(handshake, since)| (handshake.handshake(), since));
        let mut attempts: Vec<_> = resumed.collect();
        if attempts.len() + self.connected.len() < MAX_VIEWERS
            && let Ok((socket, _)) = self.listener.accept()
            && socket.set_nonblocking(true).and_then(|()| socket.set_nodelay(true)).is_ok()
        {
            let config = WebSocketConfig::default()
                .max_message_size(Some(MAX_REQUEST_BYTES))
                .max_frame_size(Some(MAX_REQUEST_BYTES))
                .max_write_buffer_size(MAX_BACKLOG_BYTES);
            attempts.push((tungstenite::accept_with_config(socket, Some(config)), Instant::now()));
        }
        for attempt in attempts {
            match attempt {
                (Ok(socket), _) => self.connected.push((socket, Introductions::default())),
                (Err(HandshakeError::Interrupted(handshake)), since)
                    if since.elapsed() < HANDSHAKE_LIMIT =>
                {
                    self.arriving.push((handshake, since));
                }
                _ => {}
            }
        }
    }

    /// Returns the lines that were typed into consoles.
    pub fn receive(&mut self) -> Vec<String> {
        self.admit();
        let mut lines = Vec::new();
        self.connected.retain_mut(|(socket, _)| {
            for _ in 0..REQUESTS_PER_ROUND {
                match socket.read().map(|it| ViewerRequest::parse(&it.into_data())) {
                    Ok(Some(ViewerRequest::Name(hash))) => {
                        _ = name_message(hash).map(|it| write(socket, &it))
                    }
                    Ok(Some(ViewerRequest::Console(line))) => lines.push(line),
                    Ok(None) => {}
                    failed => return is_alive(failed),
                }
            }
            true
        });
        lines
    }

    pub fn send(&mut self, message: &Message) {
        self.connected.retain_mut(|(socket, introductions)| {
            introductions.needed_for(message).iter().chain([message]).all(|it| write(socket, it))
        });
    }

    pub fn flush(&mut self) {
        self.connected.retain_mut(|(socket, _)| is_alive(socket.flush()));
    }
}
