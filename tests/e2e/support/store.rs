//! The stand-ins for Pyroscope and for a receiver of OTLP, in `tests/doubles`.

use serde_json::Value;

use super::{Running, Workspace, repository, tool};

pub struct Store {
    receiver: Running,
    pub url: String,
}

impl Store {
    pub fn start(work: &Workspace, scheme: &str) -> Self {
        let script = repository("tests/doubles/pyroscope.js").display().to_string();
        let mut receiver =
            Running::start(work.node(&[&script]).args((scheme == "https").then_some("tls")));
        Self { url: format!("{scheme}://127.0.0.1:{}", receiver.read_line().trim()), receiver }
    }

    pub fn of_otlp(work: &Workspace) -> Self {
        let mut python = work.command(&["/usr/bin/python3"]);
        python
            .arg(repository("tests/doubles/otlp_receiver.py"))
            .env("PYTHONPATH", tool("RPROF_TEST_OTLP"));
        let mut receiver = Running::start(&mut python);
        Self { url: format!("http://127.0.0.1:{}", receiver.read_line().trim()), receiver }
    }

    pub fn answer(&mut self, status: &str) {
        assert_eq!(self.receiver.ask(status).trim(), status);
    }

    pub fn agent(&self, work: &Workspace, options: &str) -> std::process::Command {
        work.agent(&format!("--push {} --spool spool {options}", self.url))
    }
}

/// The requests that got this answer. None at all may have been malformed.
pub fn received(work: &Workspace, status: u16) -> Vec<Value> {
    let text = work.read("received.jsonl");
    let whole = text.split_inclusive('\n').filter(|it| it.ends_with('\n'));
    let all = Vec::from_iter(whole.map(|it| serde_json::from_str::<Value>(it).unwrap()));
    all.iter().for_each(|it| assert_eq!(it["problem"], Value::Null));
    all.into_iter().filter(|it| it["status"] == status).collect()
}
