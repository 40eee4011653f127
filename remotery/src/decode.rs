use crate::message::{IDLE, Message, Observation, Property, PropertyType, Sample};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("it is shorter than its contents")]
    Short,
    #[error("the depths of its records do not make a tree")]
    NotATree,
    #[error("it has a property of unknown type {0}")]
    PropertyType(u32),
}

type Result<T> = std::result::Result<T, DecodeError>;

struct Bytes<'a>(&'a [u8]);

impl Bytes<'_> {
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk().ok_or(DecodeError::Short)?;
        self.0 = rest;
        Ok(*first)
    }

    fn word(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    fn float(&mut self) -> Result<f64> {
        self.array().map(f64::from_le_bytes)
    }

    fn take(&mut self, count: usize) -> Result<Vec<u8>> {
        Ok(self.0.split_off(..count).ok_or(DecodeError::Short)?.to_vec())
    }

    fn string(&mut self) -> Result<Vec<u8>> {
        let length = self.word()?;
        self.take(length as usize)
    }

    fn list<T>(&mut self, count: u32, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..count).map(|_| item(self)).collect()
    }

    /// Unique ids and counts of children follow from the rest, so they are passed over.
    fn sample(&mut self) -> Result<Sample> {
        let (name, _id, [colour @ .., depth]) = (self.word()?, self.word()?, self.array::<4>()?);
        let (start, length, own_length, gpu_issue_time) =
            (self.float()?, self.float()?, self.float()?, self.float()?);
        let (calls, recursion, _children) = (self.word()?, self.word()?, self.word()?);
        Ok(Sample {
            name,
            colour,
            depth,
            start,
            length,
            own_length,
            gpu_issue_time,
            calls,
            recursion,
        })
    }

    fn property(&mut self) -> Result<Property> {
        let (name, _id, [.., depth], kind) =
            (self.word()?, self.word()?, self.array::<4>()?, self.word()?);
        let kind = *PropertyType::ALL.get(kind as usize).ok_or(DecodeError::PropertyType(kind))?;
        let (value, previous_value, change_frame, _children) =
            (self.float()?, self.float()?, self.word()?, self.word()?);
        Ok(Property { name, depth, kind, value, previous_value, change_frame })
    }

    fn observation(&mut self) -> Result<Option<Observation>> {
        let seen =
            Observation { thread_id: self.word()?, thread_name: self.word()?, time: self.float()? };
        Ok(Some(seen).filter(|seen| seen.thread_id != IDLE))
    }
}

impl Message {
    /// `body` is what follows the id and the length. An unknown id gives `None`, as the viewer
    /// skips it too.
    pub fn decode(id: [u8; 4], body: &[u8]) -> Result<Option<Self>> {
        let mut bytes = Bytes(body);
        Ok(Some(match &id {
            b"PING" => Self::Ping,
            b"LOGM" => Self::Log(bytes.string()?),
            b"SSMP" => Self::Name { hash: bytes.word()?, text: bytes.string()? },
            b"SMPL" => {
                let (thread, count, partial) = (bytes.string()?, bytes.word()?, bytes.word()?);
                bytes.take(thread.len().next_multiple_of(4) - thread.len())?;
                let samples = bytes.list(count, Bytes::sample)?;
                check_tree(samples.iter().map(|sample| sample.depth))?;
                Self::Tree { thread, is_partial: partial != 0, samples }
            }
            b"PSNP" => {
                let (count, frame) = (bytes.word()?, bytes.word()?);
                let properties = bytes.list(count, Bytes::property)?;
                check_tree(properties.iter().map(|property| property.depth))?;
                Self::Properties { frame, properties }
            }
            b"PRTH" => {
                let (count, index) = (bytes.word()?, bytes.float()?);
                Self::Processors { index, processors: bytes.list(count, Bytes::observation)? }
            }
            _ => return Ok(None),
        }))
    }
}

/// One root, and no record more than one level below the one before it.
fn check_tree(mut depths: impl Iterator<Item = u8>) -> Result<()> {
    let follows = |last: u8, depth: u8| (depth > 0 && depth - 1 <= last).then_some(depth);
    match depths.next() {
        None => Ok(()),
        Some(0) => depths.try_fold(0, follows).map(drop).ok_or(DecodeError::NotATree),
        Some(_) => Err(DecodeError::NotATree),
    }
}
