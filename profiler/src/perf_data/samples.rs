//! One of perf's samples, as the resolver takes it.

use perf_event::data::{Registers, Sample, SampleRegsAbi};
use profiler_common::records::{SampleHeader, kind, rest};
use profiler_common::threads::TaskName;
use profiler_common::unwind::{Outcome, perf_registers};

use super::attributes::RecordedEvent;
use crate::capture::{FIRST_CONTEXT, RawSample, StackCopy};

const KERNEL_CONTEXT: u64 = -128_i64 as u64;
const USER_CONTEXT: u64 = -512_i64 as u64;
/// The low bits of a record's `misc` say what was running.
const MODE: u16 = 7;
const IN_KERNEL: u16 = 1;
const IN_USER: u16 = 2;

/// The addresses that follow a context's mark.
fn part_of(chain: &[u64], context: u64) -> Vec<u64> {
    let rest = chain.iter().skip_while(|&&it| it != context).skip(1);
    rest.take_while(|&&it| it < FIRST_CONTEXT).copied().collect()
}

/// Those that rprof's own engine asks for. The file may have others, and may lack some.
fn usual_registers(registers: &Registers) -> Vec<u64> {
    let wanted = (0..64).map(|number| 1_u64 << number).filter(|bit| perf_registers() & bit != 0);
    let value = |bit: u64| registers.regs.get((registers.mask & (bit - 1)).count_ones() as usize);
    wanted.map(|bit| *value(bit).filter(|_| registers.mask & bit != 0).unwrap_or(&0)).collect()
}

pub struct Setting<'a> {
    pub event: &'a RecordedEvent,
    pub task: TaskName,
    pub time: u64,
    pub misc: u16,
    /// The file is from this kind of processor, whose registers the unwinder knows.
    pub is_native: bool,
}

pub fn convert(sample: &Sample, setting: &Setting) -> RawSample {
    let chain = sample.callchain().unwrap_or_default();
    let [mut addresses, mut user] = [KERNEL_CONTEXT, USER_CONTEXT].map(|it| part_of(chain, it));
    let has_user_chain = !user.is_empty();
    let is_at_limit = addresses.len() + user.len() >= setting.event.longest_chain();
    // A precise event's own address is better than that of the interrupt, with which a chain starts.
    let innermost = match setting.misc & MODE {
        IN_KERNEL => Some(&mut addresses),
        IN_USER => Some(&mut user),
        _ => None,
    };
    if let Some((innermost, address)) = innermost.zip(sample.ip()) {
        innermost.splice(..innermost.len().min(1), [address]);
    }
    let is_in_kernel = setting.misc & MODE == IN_KERNEL;
    let mut header = SampleHeader {
        kind: kind::SAMPLE,
        cpu: sample.cpu().unwrap_or(0),
        time: setting.time,
        task: setting.task,
        kernel_frames: addresses.len() as u16,
        ..SampleHeader::default()
    };
    let mut stack = StackCopy::default();
    let copy = sample.regs_user().zip(sample.stack_user()).filter(|(registers, bytes)| {
        // A process that is exiting, or is between two programs, has no stack.
        setting.is_native
            && registers.abi == SampleRegsAbi::ABI_64
            && !(is_in_kernel && bytes.is_empty())
    });
    if let Some((registers, bytes)) = copy {
        header.cursor.load_perf_registers(&usual_registers(registers), is_in_kernel);
        (header.rest, header.outcome) = (rest::RATIONED, Outcome::RuleNotInstalled as u32);
        user = vec![header.cursor.address()];
        stack.push(header.cursor.stack_pointer(), bytes);
    } else {
        let outcome = match () {
            () if !has_user_chain || !setting.is_native => Outcome::Whole,
            () if is_at_limit => Outcome::TooDeep,
            () => Outcome::NoUnwindInfo,
        };
        (header.rest, header.outcome) = (rest::NOWHERE, outcome as u32);
        // A return address is just past its call.
        let calls = user.iter_mut().skip(1);
        calls.for_each(|it| *it = it.wrapping_sub(1));
    }
    if setting.task.flags == 0 && setting.task.pid != 0 {
        header.user_frames = user.len() as u16;
        addresses.extend(user);
    }
    RawSample { header, addresses, stack, side_walk: Default::default(), managed: Vec::new() }
}
