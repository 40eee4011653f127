use crate::message::{IDLE, Message, Observation};
use crate::names::mix;

struct Bytes(Vec<u8>);

impl Bytes {
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn word(&mut self, word: u32) -> &mut Self {
        self.raw(&word.to_le_bytes())
    }

    fn float(&mut self, number: f64) -> &mut Self {
        self.raw(&number.to_le_bytes())
    }

    fn string(&mut self, text: &[u8]) -> &mut Self {
        self.word(text.len() as u32).raw(text)
    }

    fn pad(&mut self) {
        self.0.resize(self.0.len().next_multiple_of(4), 0);
    }
}

impl Message {
    /// One WebSocket message, or one entry of a file.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Bytes(vec![0; 8]);
        let id = match self {
            Self::Ping => b"PING",
            Self::Log(line) => {
                out.string(line);
                b"LOGM"
            }
            Self::Name { hash, text } => {
                out.word(*hash).string(text);
                b"SSMP"
            }
            Self::Tree { thread, is_partial, samples } => {
                out.string(thread).word(samples.len() as u32).word((*is_partial).into()).pad();
                let id = |parent, name, position| mix(mix(parent, name), position);
                let links = link(samples.iter().map(|it| (it.name, it.depth)), id);
                for (it, (id, children)) in samples.iter().zip(links) {
                    out.word(it.name).word(id).raw(&it.colour).raw(&[it.depth]);
                    out.float(it.start)
                        .float(it.length)
                        .float(it.own_length)
                        .float(it.gpu_issue_time);
                    out.word(it.calls).word(it.recursion).word(children);
                }
                b"SMPL"
            }
            Self::Properties { frame, properties } => {
                out.word(properties.len() as u32).word(*frame);
                let id = |parent, name, _| if name == 0 { 0 } else { mix(parent, name) };
                let links = link(properties.iter().map(|it| (it.name, it.depth)), id);
                for (it, (id, children)) in properties.iter().zip(links) {
                    out.word(it.name).word(id).raw(&[0, 0, 0, it.depth]).word(it.kind as u32);
                    out.float(it.value)
                        .float(it.previous_value)
                        .word(it.change_frame)
                        .word(children);
                }
                b"PSNP"
            }
            Self::Processors { index, processors } => {
                out.word(processors.len() as u32).float(*index);
                for seen in processors {
                    let it =
                        seen.unwrap_or(Observation { thread_id: IDLE, thread_name: 0, time: 0.0 });
                    out.word(it.thread_id).word(it.thread_name).float(it.time);
                }
                b"PRTH"
            }
        };
        out.pad();
        let length = out.0.len() as u32;
        out.0[..4].copy_from_slice(id);
        out.0[4..8].copy_from_slice(&length.to_le_bytes());
        out.0
    }
}

/// Each record's unique id and number of children, from its name and depth. `id` is given the
/// parent's id, the name and the record's position among its siblings.
fn link(
    records: impl Iterator<Item = (u32, u8)>,
    id: impl Fn(u32, u32, u32) -> u32,
) -> Vec<(u32, u32)> {
    let mut links: Vec<(u32, u32)> = Vec::new();
    let mut ancestors: Vec<usize> = Vec::new();
    for (name, depth) in records {
        ancestors.truncate(depth.into());
        let (parent_id, position) = ancestors.last().map_or((0, 0), |&parent| {
            links[parent].1 += 1;
            (links[parent].0, links[parent].1 - 1)
        });
        ancestors.push(links.len());
        links.push((id(parent_id, name, position), 0));
    }
    links
}
