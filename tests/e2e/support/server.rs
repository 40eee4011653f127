use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::{Duration, Instant};

use rprof_remotery::Message;
use rustc_hash::FxHashMap;
use serde_json::Value;
use tungstenite::WebSocket;

use super::Running;

/// An rprof that serves.
pub struct Server {
    pub rprof: Running,
    pub host: String,
    /// From the first `/`, and ending in one.
    pub root: String,
}

/// A Remotery viewer, which fails if a hash comes before its name.
pub struct Stream {
    pub socket: WebSocket<TcpStream>,
    pub names: FxHashMap<u32, String>,
}

impl Server {
    pub fn start(command: &mut Command) -> Self {
        let mut rprof = Running::start(command);
        let location = rprof.await_message("Open http://");
        let (host, root) = location.split_at(location.find('/').unwrap());
        Self { rprof, host: host.into(), root: root.into() }
    }

    /// The status and the body. `headers` are whole lines.
    pub fn request(&self, path: &str, headers: &str) -> (u16, Vec<u8>) {
        self.send(&format!("GET {path}"), headers, "")
    }

    pub fn post(&self, path: &str, headers: &str, body: &str) -> (u16, Vec<u8>) {
        self.send(
            &format!("POST {path}"),
            &format!("{headers}Content-Length: {}\r\n", body.len()),
            body,
        )
    }

    fn send(&self, start: &str, headers: &str, body: &str) -> (u16, Vec<u8>) {
        let mut socket = TcpStream::connect(&self.host).unwrap();
        let host = if headers.contains("Host:") {
            String::new()
        } else {
            format!("Host: {}\r\n", self.host)
        };
        let request = format!("{start} HTTP/1.1\r\n{host}{headers}Connection: close\r\n\r\n{body}");
        socket.write_all(request.as_bytes()).unwrap();
        let mut response = Vec::new();
        socket.read_to_end(&mut response).unwrap();
        let body = response.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4;
        (str::from_utf8(&response[9..12]).unwrap().parse().unwrap(), response.split_off(body))
    }

    #[track_caller]
    pub fn get(&self, route: &str) -> Vec<u8> {
        let (status, body) = self.request(&format!("{}{route}", self.root), "");
        assert_eq!(status, 200, "{}", String::from_utf8_lossy(&body));
        body
    }

    #[track_caller]
    pub fn ask(&self, question: &str) -> Value {
        serde_json::from_slice(&self.get(&format!("api/{question}"))).unwrap()
    }

    pub fn stream_url(&self) -> String {
        format!("ws://{}{}rmt", self.host, self.root)
    }

    pub fn stream(&self) -> Option<Stream> {
        Stream::connect(&self.host, &self.stream_url())
    }
}

impl Stream {
    pub fn connect(host: &str, url: &str) -> Option<Self> {
        let socket = TcpStream::connect(host).ok()?;
        socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        Some(Self { socket: tungstenite::client(url, socket).ok()?.0, names: FxHashMap::default() })
    }

    pub fn say(&mut self, text: &str) {
        self.socket.send(text.into()).unwrap();
    }

    /// `None` once the server has hung up.
    pub fn next(&mut self) -> Option<Message> {
        let bytes = self.socket.read().ok().filter(|it| it.is_binary())?.into_data();
        let message = Message::decode(*bytes.first_chunk().unwrap(), &bytes[8..]).unwrap().unwrap();
        match &message {
            Message::Name { hash, text } => {
                _ = self.names.insert(*hash, String::from_utf8(text.clone()).unwrap())
            }
            Message::Tree { samples, .. } => {
                assert!(samples.iter().all(|it| self.names.contains_key(&it.name)))
            }
            _ => {}
        }
        Some(message)
    }

    /// All messages up to the first that is wanted, and that one.
    #[track_caller]
    pub fn until(&mut self, mut is_wanted: impl FnMut(&Self, &Message) -> bool) -> Vec<Message> {
        let (mut messages, deadline) = (Vec::new(), Instant::now() + Duration::from_secs(30));
        while !messages.last().is_some_and(|last| is_wanted(self, last)) {
            assert!(Instant::now() < deadline, "timed out waiting for a message");
            messages.push(self.next().unwrap());
        }
        messages
    }

    #[track_caller]
    pub fn until_logged(&mut self, text: &str) -> Vec<Message> {
        self.until(|_, it| matches!(it, Message::Log(line) if String::from_utf8_lossy(line).contains(text)))
    }
}
