//! Folded stacks: `outermost;...;innermost COUNT`.
//!
//! Nothing says whether the first frame is a process, so it is read as any other.

use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::lines::Lines;
use super::{Loaded, Options, Problem};
use crate::model::{CodeKind, Cost, FrameId, Pid, StackId};
use crate::text::shortened;

pub fn read(mut lines: Lines, options: &Options) -> Result<Loaded, Problem> {
    let mut reader = Reader {
        builder: Builder::new("folded", options),
        frames: FxHashMap::default(),
        last_stack: String::new(),
        last_path: Vec::new(),
    };
    let track = reader.builder.track(Pid(0), Pid(0), "", "").map_err(Problem::Whole)?;
    let (mut count, mut with_two_counts) = (0, 0);
    while let Some(line) = lines.next()? {
        let added = split_count(line.trim_start()).and_then(|(stack, samples)| {
            count += 1;
            with_two_counts += u64::from(split_count(stack).is_ok());
            let cost = Cost { samples, cpu: reader.builder.time_of(samples), ..Cost::default() };
            let stack = reader.stack(stack)?;
            reader.builder.add_total(track, stack, cost)
        });
        added.map_err(|cause| lines.problem(cause))?;
    }
    let notice = "every line ends in two numbers; the last was read as the count and the other as \
                  part of a name, which is wrong if this is a differential file";
    Ok(Loaded::whole(reader.builder.profile, (with_two_counts == count).then(|| notice.into())))
}

fn split_count(line: &str) -> Result<(&str, u64), String> {
    let (stack, count) = line.rsplit_once([' ', '\t']).unwrap_or((line, ""));
    // Some tools write every count as a decimal.
    let whole = count.split_once('.').filter(|(_, part)| part.bytes().all(|digit| digit == b'0'));
    match whole.map_or(count, |(whole, _)| whole).parse() {
        Ok(samples) => Ok((stack.trim_end_matches([' ', '\t']), samples)),
        Err(_) if count.starts_with(|c: char| c.is_ascii_digit() || c == '-') => {
            Err(format!("the count `{}` is not a whole number below 2^64", shortened(count, 30)))
        }
        Err(_) => Err(format!(
            "`{}` is neither a folded stack, which ends in a count, nor a perf script sample \
             with its comm, tid and event",
            shortened(line, 60)
        )),
    }
}

struct Reader {
    builder: Builder,
    frames: FxHashMap<Box<str>, FrameId>,
    /// Lines are usually sorted, so most of a stack is the previous line's.
    last_stack: String,
    /// For each of its frames, where it ends in the text and the stack up to there.
    last_path: Vec<(usize, StackId)>,
}

impl Reader {
    fn stack(&mut self, text: &str) -> Result<Option<StackId>, String> {
        let shared = common_prefix(text.as_bytes(), self.last_stack.as_bytes());
        self.last_path.truncate(self.last_path.partition_point(|&(end, _)| end < shared));
        text.clone_into(&mut self.last_stack);

        let mut start = self.last_path.last().map_or(0, |(end, _)| end + 1);
        for name in text[start..].split(';') {
            start += name.len() + 1;
            // DTrace and others leave an empty frame where a stack has no kernel or user part.
            if !name.trim_ascii().is_empty() {
                let (caller, frame) = (self.innermost(), self.frame(name.trim_ascii())?);
                let stack = self.builder.push(caller, frame, self.last_path.len())?;
                self.last_path.push((start - 1, stack));
            }
        }
        Ok(self.innermost())
    }

    fn innermost(&self) -> Option<StackId> {
        self.last_path.last().map(|&(_, stack)| stack)
    }

    fn frame(&mut self, text: &str) -> Result<FrameId, String> {
        if let Some(&known) = self.frames.get(text) {
            return Ok(known);
        }
        let marked = |kind: CodeKind| Some((text.strip_suffix(kind.suffix())?, kind));
        let (name, kind) =
            CodeKind::ALL.into_iter().rev().find_map(marked).unwrap_or((text, CodeKind::Native));
        let symbol = self.builder.symbol(name)?;
        Ok(*self.frames.entry(text.into()).or_insert(self.builder.frame(symbol, kind, None)))
    }
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let blocks = a.as_chunks::<32>().0.iter().zip(b.as_chunks::<32>().0);
    let start = 32 * blocks.take_while(|(a, b)| a == b).count();
    start + a[start..].iter().zip(&b[start..]).take_while(|(a, b)| a == b).count()
}
