//! Turns a sample's lines into frames, and finds the modules of those that perf calls inlined.
//!
//! perf prints `(inlined)` in place of the module. The function that the code is in follows, at the
//! same address. But perf says the same of any function whose name in DWARF is not its symbol's,
//! and then no line has the module.

use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::FxHashMap;

use super::syntax;
use crate::import::Limit;
use crate::import::builder::Builder;
use crate::model::{CodeKind, FrameId, ModuleId, StackId, Symbol};

#[derive(Clone, Copy)]
pub struct FrameLine {
    address: u64,
    symbol: Symbol,
    kind: CodeKind,
    module: Option<ModuleId>,
    /// Known if the line has a module.
    frame: Option<FrameId>,
}

impl FrameLine {
    /// With `-F +srcline`, the line under a frame is the one that says so.
    pub fn mark_inlined(&mut self) {
        (self.kind, self.frame) = (CodeKind::Inlined, None);
    }
}

#[derive(Default)]
pub struct Frames {
    /// By the text after the address.
    known: FxHashMap<Box<str>, FrameLine>,
    libc: Option<ModuleId>,
}

impl Frames {
    /// `None` if the line is something else.
    pub fn read(&mut self, line: &str, builder: &mut Builder) -> Result<Option<FrameLine>, Limit> {
        let Some((address, rest)) = syntax::frame(line) else { return Ok(None) };
        if let Some(&known) = self.known.get(rest) {
            return Ok(Some(FrameLine { address, ..known }));
        }
        let (name, path) = syntax::name_and_module(rest);
        let file = path.rsplit('/').next().unwrap_or_default();
        let kind = kind_of(file, address);
        let has_module = kind == CodeKind::Native && !matches!(file, "" | "[unknown]");
        let symbol = match name {
            "" | "[unknown]" if has_module => {
                builder.symbol(&format!("[{}]", file.trim_matches(['[', ']'])))?
            }
            "" => builder.symbol("[unknown]")?,
            _ => builder.symbol(name)?,
        };
        let module = has_module.then(|| builder.module(path)).transpose()?;
        if file.starts_with("libc.so") || file.starts_with("libc-2.") {
            self.libc = module;
        }
        let is_whole = kind != CodeKind::Inlined && !path.is_empty();
        let frame = is_whole.then(|| builder.frame(symbol, kind, module));
        let line = FrameLine { address, symbol, kind, module, frame };
        Ok(Some(*self.known.entry(rest.into()).or_insert(line)))
    }

    pub fn stack(
        &self,
        innermost_first: &[FrameLine],
        builder: &mut Builder,
    ) -> Result<Option<StackId>, Limit> {
        let (mut stack, mut caller) = (None, None::<FrameLine>);
        for (depth, mut line) in innermost_first.iter().rev().copied().enumerate() {
            if line.kind == CodeKind::Inlined {
                let host = caller.filter(|it| it.address == line.address);
                (line.kind, line.module) = match host {
                    _ if (line.address as i64) < 0 => (CodeKind::Kernel, None),
                    Some(host) => (CodeKind::Inlined, host.module),
                    None => (CodeKind::Native, self.likely_module(line, caller, builder)?),
                };
            }
            let frame =
                line.frame.unwrap_or_else(|| builder.frame(line.symbol, line.kind, line.module));
            (stack, caller) = (Some(builder.push(stack, frame, depth)?), Some(line));
        }
        Ok(stack)
    }

    /// A function with two names is either glibc's, which has an internal name for most, or a
    /// compiler's copy of a static function, which only its own module calls.
    fn likely_module(
        &self,
        line: FrameLine,
        caller: Option<FrameLine>,
        builder: &mut Builder,
    ) -> Result<Option<ModuleId>, Limit> {
        static OF_LIBM: LazyLock<Regex> = LazyLock::new(|| {
            let functions = "a?sin|a?cos|a?tan|sincos|exp|log|pow|sqrt|fmod|floor|ceil|round";
            Regex::new(&format!("^(__GI_)?_+(ieee754_|new_)?({functions})h?[0-9]*[fl]?(_|$)"))
                .expect("a valid pattern")
        });
        let (profile, callers) = (&builder.profile, caller.and_then(|it| it.module));
        let name = &profile.strings[line.symbol.name];
        let is_glibcs =
            ["__", "_IO_"].iter().any(|it| name.starts_with(it)) && !name.contains([':', '<', '(']);
        let has_own_copy = |it: ModuleId| profile.modules[it].file_name().starts_with("ld-");
        match self.libc.filter(|_| is_glibcs && !callers.is_some_and(has_own_copy)) {
            Some(libc) if OF_LIBM.is_match(name) => {
                let path = profile.modules[libc].path.replace("/libc", "/libm");
                builder.module(&path).map(Some)
            }
            libc => Ok(libc.or(callers)),
        }
    }
}

fn kind_of(file: &str, address: u64) -> CodeKind {
    match file {
        "inlined" => CodeKind::Inlined,
        _ if file.starts_with("[kernel") || file.starts_with("vmlinu") || file.contains(".ko") => {
            CodeKind::Kernel
        }
        _ if file.starts_with("perf-") && file.ends_with(".map") || file.starts_with("jitted-") => {
            CodeKind::Jit
        }
        "" | "[unknown]" => CodeKind::Native,
        _ if (address as i64) < 0 => CodeKind::Kernel,
        _ => CodeKind::Native,
    }
}
