//! What the release's agent left in its spool is sent by today's.

use std::fs;

use serde_json::json;

use super::with_recordings;
use crate::support::{Agent, Store, received, wait_until};

/// Each request's file, and the id that is inside it.
const REQUESTS: [(&str, &str); 4] = [
    ("000000000004-59.push", "3c168ecd-015c-4f05-94b3-c65bcfcab667"),
    ("000000000010-97.push", "38054114-9dc0-471f-ad91-44f82845bfbd"),
    ("000000000025-3.push", "6618a81a-a73f-4106-aebf-5fefe7defae0"),
    ("000000000029-154.push", "66da7aa0-fd52-4700-9ee9-49d3c53f775a"),
];

#[test]
fn each_request_arrives_once_as_it_was_and_is_counted() {
    let work = with_recordings();
    let paths = REQUESTS.map(|(file, _)| work.path("spool").join(file));
    let bodies = paths.each_ref().map(|path| fs::read(path).unwrap());
    let store = Store::start(&work, "http");
    let agent = Agent::start(&mut store.agent(&work, ""));
    wait_until("they have left the spool", || !paths.iter().any(|path| path.exists()));
    let outcome = agent.stop();
    assert_eq!(
        outcome.count("sent") + outcome.count("spooled"),
        outcome.count("samples") + 59 + 97 + 3 + 154
    );

    let all = received(&work, 200);
    let labels = json!({
        "__name__": "process_cpu", "__delta__": "false",
        "host": "shop", "process": "chain", "service_name": "chain",
    });
    for ((_, id), body) in REQUESTS.into_iter().zip(bodies) {
        let copies = all.iter().filter(|it| it["id"] == id).map(|it| &it["labels"]);
        assert_eq!(Vec::from_iter(copies), [&labels], "{id}");
        let profile = fs::read(work.path(&format!("{id}.pb.gz"))).unwrap();
        assert!(body.windows(profile.len()).any(|it| it == profile), "{id}");
    }
}
