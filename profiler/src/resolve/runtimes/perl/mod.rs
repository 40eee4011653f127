//! Perl's frames: where each version keeps them, their names, and which native frames run them.

mod xs;

use iced_x86::{Mnemonic, Register};
use profiler_common::walkers;
use profiler_common::walkers::perl::{Interpreter, PerlFrames};
use profiler_common::walkers::script::detail;
use profiler_common::walkers::thread_local::{ThreadLocal, model};

use self::xs::Modules;
use super::exports::{Exports, Parts};
use super::script::{Function, Language, Native, Placed, frame_of};
use crate::model::Profile;

/// `PL_curcop` is this far before `PL_curstackinfo` in an interpreter.
const STATEMENT_TO_STACK: u64 = 16;
const JUMP_BUFFER_BYTES: u64 = 200;

pub struct Perl {
    interpreter: Interpreter,
    loops: Parts,
    /// These compile, run and end the main program, and so stand for the loop of its top level.
    phases: Parts,
    /// The exported functions that call a loop for a sub.
    callers: Parts,
}

impl Language for Perl {
    type Frames = PerlFrames;
    type Libraries = Modules;
    const NAME: &str = "Perl";
    const WALKER: u32 = walkers::PERL;
    const FILE_NAMES: &[&str] = &["perl", "libperl"];
    const EXPORT: &str = "Perl_runops_standard";

    fn version(file: Exports) -> Option<String> {
        let [major, minor, patch] =
            ["PL_revision", "PL_version", "PL_subversion"].map(|it| byte(file, it));
        Some(format!("{}.{}.{}", major?, minor?, patch?))
    }

    fn read(file: Exports) -> Result<Self, &'static str> {
        // An odd number is a development release.
        let minor = byte(file, "PL_version").filter(|it| (32..=44).contains(it) && it % 2 == 0);
        let minor = minor.filter(|_| byte(file, "PL_revision") == Some(5));
        let minor = minor.ok_or("rprof reads the releases of 5.32 to 5.44")?;
        let interpreter = Interpreter {
            context_bytes: 104,
            has_extras_in_body: (minor >= 36).into(),
            ..variables(file).ok_or("rprof cannot find its way in this build of Perl")?
        };
        Ok(Self {
            interpreter,
            loops: file.parts_of(&["Perl_runops_standard", "Perl_runops_debug"]),
            phases: file.parts_of(&["perl_parse", "perl_run", "perl_destruct"]),
            callers: file.parts_of(&["Perl_call_sv", "Perl_eval_sv", "Perl_amagic_call"]),
        })
    }

    fn interpreter(&self, shift: u64) -> Interpreter {
        let mut moved = self.interpreter;
        moved.current.address = moved.current.address.wrapping_add(shift);
        if moved.has_threads == 0 {
            (moved.statement, moved.stack) =
                (moved.statement.wrapping_add(shift), moved.stack.wrapping_add(shift));
        }
        moved
    }

    fn is_loop(&self, native: &Native, depth: usize) -> bool {
        let is_in =
            |parts: &Parts, depth| native.offset_at(depth).is_some_and(|it| parts.contain(it));
        // To catch an exception, Perl goes on with the same sub in a new loop. The function that does
        // so has no name in a stripped file, but its frame has a `jmp_buf`, unlike `sort`'s.
        let catches = || match native.stack.frames.get(depth + 1..depth + 3) {
            Some([caller, outer]) => {
                outer.stack_pointer.saturating_sub(caller.stack_pointer) >= JUMP_BUFFER_BYTES
                    && native.offset_at(depth + 1).is_some()
                    && !is_in(&self.callers, depth + 1)
            }
            _ => false,
        };
        is_in(&self.phases, depth)
            || is_in(&self.loops, depth) && !is_in(&self.phases, depth + 1) && !catches()
    }

    /// A thread, or a program with Perl inside it, only calls subs.
    fn has_idle_top(&self, native: &Native) -> bool {
        let mut offsets =
            (0..native.stack.frames.len()).rev().filter_map(|it| native.offset_at(it));
        !offsets.any(|it| self.phases.contain(it))
    }

    fn name(function: &Function) -> String {
        let package = if function.scope.is_empty() { "__ANON__" } else { &function.scope };
        match &*function.name {
            "" => function.top_level(),
            "__ANON__" if function.is(detail::IS_CLOSURE) => {
                format!("{package}::__ANON__[{}]", function.first_line())
            }
            name => format!("{package}::{name}"),
        }
    }

    /// An XS sub has no context, and only its native frame shows it.
    fn refine(
        &self,
        native: &Native,
        _: u64,
        placed: &mut Vec<Placed>,
        modules: &mut Modules,
        profile: &mut Profile,
    ) {
        for (depth, frame) in native.stack.frames.iter().enumerate() {
            let is_called =
                native.offset_at(depth).is_none() && native.offset_at(depth + 1).is_some();
            if let Some(file) = frame.file.as_ref().filter(|_| is_called)
                && let Some(name) = modules.sub_at(file, frame.offset)
            {
                let frame = frame_of::<Self>(name, &file.module().path, None, profile);
                Placed { replaces: true, ..Placed::after(Some(depth), frame) }.insert(placed);
            }
        }
    }
}

fn byte(file: Exports, name: &str) -> Option<u8> {
    file.bytes(file.address(name)?).map(|[it]| it)
}

/// Without threads they are globals. With them they are in each thread's interpreter, at places that
/// depend on how it was configured.
fn variables(file: Exports) -> Option<Interpreter> {
    if let Some((statement, stack)) = file.address("PL_curcop").zip(file.address("PL_curstackinfo"))
    {
        return Some(Interpreter { statement, stack, ..Interpreter::default() });
    }
    // This function grows the current stack, and so reads `PL_curstackinfo` first.
    let mut code = file.instructions(file.address("Perl_cxinc")?);
    let first =
        code.find(|it| it.mnemonic() == Mnemonic::Mov && it.memory_base() == Register::RDI)?;
    let stack = first.memory_displacement64();
    let model = if file.0.needs_versions { model::GLIBC_KEY } else { model::MUSL_KEY };
    Some(Interpreter {
        current: ThreadLocal { address: file.address("PL_thr_key")?, offset: 0, model },
        statement: stack.checked_sub(STATEMENT_TO_STACK)?,
        stack,
        has_threads: 1,
        ..Interpreter::default()
    })
}
