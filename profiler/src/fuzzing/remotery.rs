//! Remotery's messages, whose codec must read back whatever it has accepted.

use rprof_remotery::{
    MAGIC, Message, Observation, Property, PropertyType, Reader, Sample, ViewerRequest,
};

use super::Target;

pub const REMOTERY: Target = Target { run, seeds: || vec![trace()] };

fn run(input: &[u8]) -> bool {
    let _ = ViewerRequest::parse(input);
    let Ok(mut reader) = Reader::new(input) else { return false };
    let mut has_any = false;
    while let Ok(Some(message)) = reader.next_message() {
        // As bytes, because a NaN differs from itself.
        let sent = message.encode();
        let file = [MAGIC, &*sent].concat();
        let again = Reader::new(&*file).and_then(|mut it| it.next_message()).ok().flatten();
        assert_eq!(again.map(|it| it.encode()), Some(sent));
        has_any = true;
    }
    has_any
}

/// With a message of each kind.
pub fn trace() -> Vec<u8> {
    let sample = |depth| Sample { name: 9, depth, own_length: 5.0, ..Sample::default() };
    let tree = |is_partial| Message::Tree {
        thread: b"app".into(),
        is_partial,
        samples: [0, 1, 2, 1].map(sample).into(),
    };
    let property = |(depth, kind)| Property {
        name: 9,
        depth,
        kind,
        value: 1.0,
        previous_value: 2.0,
        change_frame: 3,
    };
    let properties = [(0, PropertyType::Group), (1, PropertyType::F64)].map(property).into();
    let seen = Observation { thread_id: 1, thread_name: 9, time: 6.0 };
    let messages = [
        Message::Name { hash: 9, text: b"a::A::run".into() },
        tree(false),
        Message::Ping,
        Message::Log(b"line".into()),
        Message::Properties { frame: 4, properties },
        Message::Processors { index: 5.0, processors: vec![None, Some(seen)] },
        tree(true),
    ];
    MAGIC.iter().copied().chain(messages.iter().flat_map(Message::encode)).collect()
}
