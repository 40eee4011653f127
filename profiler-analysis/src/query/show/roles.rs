//! What `--show auto` takes for scaffolding.

use std::sync::LazyLock;

use regex::RegexSet;

use super::ownership::Owner;
use crate::model::CodeKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Hidden(Reason),
    /// A runtime's frame. It is hidden where it only leads to the program's code, and shown where
    /// the stack ends in the runtime's own work.
    Machinery(Reason),
    /// It is shown, and says nothing about the machinery above it, as `malloc` or the kernel.
    Support,
    Program,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    StartUp,
    Interpreter,
    Trampoline,
    SystemCallEntry,
    Scheduler,
    InlinedStandard,
    NotOwn,
    Pattern,
    Inlined,
    Recursion,
}

impl Reason {
    /// What it hides, and the option that brings that back.
    pub fn words(self) -> (&'static str, &'static str) {
        let all = "--show all";
        match self {
            Self::StartUp => ("start-up", all),
            Self::Interpreter => ("interpreter", all),
            Self::Trampoline => ("trampoline", all),
            Self::SystemCallEntry => ("system-call entry", all),
            Self::Scheduler => ("scheduler", all),
            Self::InlinedStandard => ("inlined library", all),
            Self::NotOwn => ("library and kernel", all),
            Self::Pattern => ("matching", "no --hide"),
            Self::Inlined => ("inlined", "no --no-inlines"),
            Self::Recursion => ("recursive", "no --fold-recursion"),
        }
    }
}

/// The first that matches a name decides. They apply only to code that is not the user's.
const RULES: [(Role, &str); 19] = [
    // The collector explains cost, wherever it is.
    (
        Role::Support,
        r"^(_?PyGC_Collect|_Py_RunGC|gc_collect|collect(_generations|_with_callback)?$)",
    ),
    (
        Role::Hidden(Reason::StartUp),
        r"^(_?_?libc_start_|libc_start_main|start_thread$|(__)?clone3?$|thread_start$|execute_native_thread_routine)",
    ),
    (
        Role::Hidden(Reason::StartUp),
        r"^(ret_from_fork|kthread$|runtime\.(goexit|main)$|Py_(Bytes|Run)Main$|pymain_(main|run_))",
    ),
    (
        Role::Hidden(Reason::StartUp),
        r"^<?std::(rt::lang_start|sys::backtrace::__rust_begin_short|thread::(_State_impl|_Invoker|Builder|lifecycle)|sys::.*::thread_start)",
    ),
    (
        Role::Hidden(Reason::StartUp),
        r"^(Thread\.)?_bootstrap(_inner)?$|^Thread\.run$|^_run_(module_as_main|code)$",
    ),
    (
        Role::Hidden(Reason::Trampoline),
        r"^<?std::(panicking::(try|catch_unwind)|panic::catch_unwind|thread::local::LocalKey)|^__rust_try$",
    ),
    (
        Role::Hidden(Reason::Trampoline),
        r"core::ops::function::(Fn|FnMut|FnOnce)\b.*::call(_mut|_once)?\b|^<core::pin::Pin<.*::poll$|^<core::future::.*::poll$",
    ),
    (
        Role::Hidden(Reason::Trampoline),
        r"^std::(__invoke|invoke|_Function_handler<|function<.*>::operator\(\)|__1::__function::|_Bind)",
    ),
    (
        Role::Hidden(Reason::SystemCallEntry),
        r"^(entry_SYSCALL_64|do_syscall_(64|x64)|x64_sys_call|el0t_64_sync|el0_svc|do_el0_svc|invoke_syscall|_+(internal_)?syscall_cancel)",
    ),
    (
        Role::Hidden(Reason::StartUp),
        r"^(thread_native_entry|Thread::call_run|JavaThread::(run|thread_main_inner)|java\.lang\.(Virtual)?Thread\.run(With)?)\(",
    ),
    (
        Role::Hidden(Reason::Trampoline),
        r"\$\$Lambda|^java\.lang\.invoke\.(LambdaForm\$|\w+\$Holder\.)|^jdk\.internal\.(reflect\.\w*Accessor|vm\.Continuation\.)",
    ),
    (
        Role::Hidden(Reason::Interpreter),
        r"^Builtins_(\w*(Trampoline|Handler|IC$|IC_|_Baseline|_WithFeedback)|JS|CEntry_|Baseline|Interpreter|Call|Construct|RecordWrite|Fast(New|Create)|Create\w*Literal)",
    ),
    // Every wait ends in these.
    (
        Role::Hidden(Reason::Scheduler),
        r"^(__schedule|schedule|schedule_(hr)?timeout(_range(_clock)?)?|schedule_preempt_disabled)$",
    ),
    (
        Role::Hidden(Reason::Interpreter),
        r"^_?PyEval_(Eval|Vector)|^_?PyObject_(_?Call|FastCall|MakeTpCall|Vectorcall)|[vV]ectorcall|^_PyVectorcall|^__Pyx_CyFunction_Call|^(cfunction_call|do_call_core|type_call|call_function|slot_tp_(call|init|new))$",
    ),
    (
        Role::Machinery(Reason::Trampoline),
        r"^<?tokio::(runtime|task|loom|coop|util|macros|future)::",
    ),
    (
        Role::Machinery(Reason::Trampoline),
        r"^<?(futures_(util|executor|task)|async_(executor|task|std::task)|tracing::instrument|rayon_core)::",
    ),
    (
        Role::Machinery(Reason::Trampoline),
        r"^(BaseEventLoop\.)?(run_forever|run_until_complete|_run_once)$|^(Handle\._run|Runner\.run)$",
    ),
    // The layers through which a server polls its way to a handler.
    (Role::Machinery(Reason::Trampoline), r"(^<?| as )(hyper|axum|tower|tonic|actix)(_\w+)?::"),
    (Role::Machinery(Reason::Trampoline), r"^(_call_with_frames_removed|_WorkItem\.run)$"),
];

/// What PHP and Perl do for a script with no frame to show for it. Even stripped builds export these.
const ENGINE_WORK: [&str; 8] = [
    "zend_gc_collect_cycles",
    "compile_file",
    "compile_string",
    "zend_optimize_script",
    "Perl_regexec_flags",
    "Perl_re_op_compile",
    "Perl_sortsv_flags",
    "Perl_yyparse",
];

/// `is_unnamed` says that it goes by its module and offset.
pub fn role(
    name: &str,
    file: Option<&str>,
    kind: CodeKind,
    owner: Owner,
    is_unnamed: bool,
) -> Role {
    static PATTERNS: LazyLock<RegexSet> =
        LazyLock::new(|| RegexSet::new(RULES.map(|it| it.1)).expect("valid patterns"));
    // An import may not say whose a function is, but these names are reserved.
    let is_reserved = name.starts_with('_') || ["start_thread", "clone", "clone3"].contains(&name);
    if name == "_start" {
        return Role::Hidden(Reason::StartUp);
    } else if kind == CodeKind::Inlined && owner == Owner::Standard {
        return Role::Hidden(Reason::InlinedStandard);
    } else if file == Some("<autogenerated>") {
        // Go's compiler writes these wrappers around methods.
        return Role::Hidden(Reason::Trampoline);
    } else if owner == Owner::ScriptEngine {
        let is_work = kind != CodeKind::Inlined && ENGINE_WORK.contains(&name);
        return if is_work {
            Role::Machinery(Reason::Interpreter)
        } else {
            Role::Hidden(Reason::Interpreter)
        };
    } else if file.is_some_and(|it| it.starts_with("<frozen importlib")) {
        return Role::Machinery(Reason::Interpreter);
    } else if (owner != Owner::User || is_reserved && kind != CodeKind::Jit)
        && PATTERNS.is_match(name)
        && let Some(rule) = PATTERNS.matches(name).iter().next()
    {
        return RULES[rule].0;
    }
    match owner {
        Owner::Interpreter if is_unnamed || kind == CodeKind::Inlined => {
            Role::Hidden(Reason::Interpreter)
        }
        Owner::Interpreter | Owner::ScriptEngine => Role::Machinery(Reason::Interpreter),
        Owner::Standard if kind == CodeKind::Jit => Role::Program,
        Owner::Standard | Owner::System => Role::Support,
        Owner::User | Owner::Library => Role::Program,
    }
}
