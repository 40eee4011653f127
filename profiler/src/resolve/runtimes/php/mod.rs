//! PHP's frames: where each version keeps them, and their names.

use profiler_common::unwind::{BLOCK_BYTES, Rule};
use profiler_common::walkers;
use profiler_common::walkers::php::{Interpreter, Layout, PhpFrames};
use profiler_common::walkers::script::detail;

use super::exports::{Exports, Parts};
use super::script::{Function, Language, Native};
use crate::binary::rules::block;

const V8_0: Layout = Layout { instruction_count: 68, instructions: 72, file: 144, first_line: 152 };
const V8_2: Layout = Layout { instruction_count: 80, instructions: 88, file: 152, first_line: 160 };
const V8_3: Layout = Layout { instruction_count: 76, instructions: 80, file: 144, first_line: 152 };
const V8_4: Layout =
    Layout { instruction_count: 96, instructions: 104, file: 168, first_line: 176 };

pub struct Php {
    interpreter: Interpreter,
    evaluation_loop: Parts,
    jit_rule: Option<Rule>,
}

impl Language for Php {
    type Frames = PhpFrames;
    type Libraries = ();
    const NAME: &str = "PHP";
    const WALKER: u32 = walkers::PHP;
    const FILE_NAMES: &[&str] = &["php", "libphp"];
    const EXPORT: &str = "zend_execute";

    /// No symbol has it before 8.3, but every build has the header that announces it.
    fn version(file: Exports) -> Option<String> {
        const HEADER: &str = "X-Powered-By: PHP/";
        file.0.segments().find_map(|segment| {
            let at = memchr::memmem::find(file.0.code(&segment.addresses()), HEADER.as_bytes())?;
            file.text(segment.address + (at + HEADER.len()) as u64).map(Into::into)
        })
    }

    fn read(file: Exports) -> Result<Self, &'static str> {
        const UNKNOWN: &str = "rprof reads the releases of 8.0 to 8.5";
        let version = Self::version(file).ok_or(UNKNOWN)?;
        let (current_frame, layout) = match Vec::from_iter(version.splitn(3, '.'))[..] {
            [.., patch]
                if ["0-dev", "0alpha", "0beta", "0RC"].iter().any(|it| patch.starts_with(it)) =>
            {
                return Err(UNKNOWN);
            }
            ["8", "0" | "1", _] => (488, V8_0),
            ["8", "2", _] => (488, V8_2),
            ["8", "3", _] => (488, V8_3),
            ["8", "4", _] => (488, V8_4),
            ["8", "5", _] => (512, V8_4),
            _ => return Err(UNKNOWN),
        };
        let globals = file
            .address("executor_globals")
            .ok_or("rprof does not read a thread-safe (ZTS) build")?;
        let evaluation_loop = file.address("execute_ex").ok_or(UNKNOWN)?;
        Ok(Self {
            interpreter: Interpreter { current_frame: globals.wrapping_add(current_frame), layout },
            evaluation_loop: file.parts(evaluation_loop),
            jit_rule: rule_in_body(file, evaluation_loop),
        })
    }

    fn interpreter(&self, shift: u64) -> Interpreter {
        let current_frame = self.interpreter.current_frame.wrapping_add(shift);
        Interpreter { current_frame, ..self.interpreter }
    }

    /// The loop jumps into the JIT's code, which goes on in the same native frame.
    fn jit_rule(&self) -> Option<Rule> {
        self.jit_rule
    }

    fn is_loop(&self, native: &Native, depth: usize) -> bool {
        let is_jit = native.is_generated(depth) && native.offset_at(depth + 1).is_some();
        is_jit || native.offset_at(depth).is_some_and(|it| self.evaluation_loop.contain(it))
    }

    fn name(function: &Function) -> String {
        let own = match &*function.name {
            "" => return function.top_level(),
            // `strlen(...)` makes a closure too, which keeps the function's name.
            name if function.is(detail::IS_CLOSURE) && name.contains("{closure") => {
                &format!("{{closure:{}}}", function.first_line())
            }
            name => name,
        };
        if function.scope.is_empty() { own.into() } else { format!("{}::{own}", function.scope) }
    }
}

/// The rule at the loop's first indirect jump, with which it starts on its first instruction.
fn rule_in_body(file: Exports, evaluation_loop: u64) -> Option<Rule> {
    let is_jump =
        |it: &iced_x86::Instruction| it.flow_control() == iced_x86::FlowControl::IndirectBranch;
    let offset = file.0.offset_of(file.instructions(evaluation_loop).find(is_jump)?.ip())?.0;
    let rows = block::compile(Some(file.0), offset / BLOCK_BYTES).rows;
    rows.iter().rfind(|it| u64::from(it.0) <= offset % BLOCK_BYTES).map(|it| it.1)
}
