//! Whose code a function is: the user's, a library's, or that of the language and the system.

use rustc_hash::FxHashSet;

use crate::model::{BUILT_IN_MODULE, CodeKind, JIT_CODE, ModuleId, NATIVE_GAP, Profile};
use crate::query::function::scripts::{self, Origin};
use crate::query::{FunctionId, FunctionKind, Functions};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    User,
    Library,
    /// The standard library of a language.
    Standard,
    /// The native code of an interpreter or a virtual machine, and its stubs.
    Interpreter,
    /// That of Ruby, PHP or Perl, whose built-in functions have frames of their own.
    ScriptEngine,
    /// The kernel, and the C library.
    System,
}

const SYSTEM_MODULES: [&str; 17] = [
    "libc.so",
    "libc-2.",
    "libm.so",
    "libm-2.",
    "ld-",
    "libpthread",
    "libdl",
    "libgcc_s",
    "libunwind",
    "vdso",
    "[vdso]",
    "libstdc++",
    "libjemalloc",
    "libtcmalloc",
    "libmimalloc",
    "librprof_heap",
    "librprof_cuda",
];
const STANDARD_SCOPES: [&str; 10] = [
    "std::",
    "core::",
    "alloc::",
    "hashbrown::",
    "__gnu_cxx::",
    "__rustc::",
    "__rust_",
    "__rdl_",
    "java/",
    "jdk",
];
/// Parts of the paths of sources.
const STANDARD_FILES: [&str; 8] = [
    "/usr/include/",
    "/include/c++/",
    "/lib/gcc/",
    "/rust/deps/",
    "/rustlib/src/",
    "<frozen ",
    "node:",
    "/lib/clang/",
];
const JDK_PACKAGES: [&str; 5] = ["java.", "javax.", "jdk.", "sun.", "com.sun."];
const VIRTUAL_MACHINES: [&str; 8] =
    ["libjvm", "libjli", "node", "nodejs", "libnode", "beam.smp", "libcoreclr", "libclrjit"];
const PYTHON_LIBRARY: [&str; 2] = ["/lib/python3.", "/lib64/python3."];
const INSTALLED: [&str; 8] = [
    "/gems/",
    "/site-packages/",
    "/dist-packages/",
    "/registry/src/",
    "/git/checkouts/",
    "/pkg/mod/",
    "/node_modules/",
    "/vendor/",
];
const LIBRARY_FOLDERS: [&str; 9] = [
    "/lib/",
    "/lib64/",
    "/usr/lib/",
    "/usr/lib64/",
    "/usr/local/lib/",
    "/usr/local/lib64/",
    "/usr/local/nvidia/",
    "/usr/local/cuda",
    "/opt/rocm",
];
/// Without debug information a Rust function has no file to go by, only its crate's name.
const COMMON_CRATES: [&str; 24] = [
    "tokio",
    "mio",
    "hyper",
    "http",
    "h2",
    "axum",
    "tower",
    "actix",
    "futures",
    "serde",
    "bytes",
    "parking_lot",
    "rayon",
    "crossbeam",
    "regex",
    "rustls",
    "tracing",
    "memchr",
    "smallvec",
    "indexmap",
    "rand",
    "httparse",
    "matchit",
    "socket2",
];

/// What the profile as a whole tells about where its runtimes are installed.
#[derive(Default)]
pub struct Installations {
    interpreters: FxHashSet<ModuleId>,
    /// The `lib` folders of Python's and Node's installations, which in conda hold every other library too.
    library_folders: Vec<String>,
    go_roots: Vec<String>,
    java_homes: Vec<String>,
    /// Python runs a file of the user's, so code from a string is generated code.
    has_script: bool,
}

impl Installations {
    pub fn new(profile: &Profile, functions: &Functions, used: &[FunctionId]) -> Self {
        let mut found = Self::default();
        for &id in used {
            let name = functions.name(id);
            if name == "_PyEval_EvalFrameDefault" {
                found.interpreters.extend(functions.get(id).module);
                let path = functions.module(profile, id).unwrap_or_default();
                let prefix = path.rsplit_once("/bin/").or(path.rsplit_once("/lib/"));
                found.library_folders.extend(prefix.map(|(prefix, _)| format!("{prefix}/lib/")));
            } else if name.starts_with("<module ") {
                let path = functions.module(profile, id).unwrap_or_default();
                found.has_script |= !path.starts_with('<') && !path.contains("/lib/python3.");
            } else if name == "runtime.goexit" || name == "runtime.main" {
                let root = functions.file(profile, id).and_then(|it| it.rsplit_once("/runtime/"));
                found.go_roots.extend(root.map(|(root, _)| format!("{root}/")));
            }
        }
        let folders =
            profile.modules.iter().filter_map(|(_, it)| it.path.rsplit_once("libnode.so"));
        found
            .library_folders
            .extend(folders.map(|it| it.0.to_owned()).filter(|it| it.ends_with("/lib/")));
        let homes = profile
            .modules
            .iter()
            .filter_map(|(_, it)| it.path.rsplit_once("lib/"))
            .filter(|it| it.1.ends_with("/libjvm.so"));
        found
            .java_homes
            .extend(homes.map(|it| it.0.to_owned()).filter(|it| it.len() > "/usr/".len()));
        found
    }

    pub fn owner(&self, profile: &Profile, functions: &Functions, id: FunctionId) -> Owner {
        let (function, name) = (functions.get(id), functions.name(id));
        let (file, path) =
            (functions.file(profile, id), functions.module(profile, id).unwrap_or_default());
        let module = path.rsplit('/').next().unwrap_or_default();
        let is_in = |parts: &[&str]| {
            parts.iter().any(|part| file.is_some_and(|it| it.contains(part)) || path.contains(part))
        };
        if let Some(language) = functions.language(profile, id).filter(|&it| scripts::is_script(it))
        {
            return match scripts::origin(
                language,
                name,
                if path.is_empty() { file.unwrap_or(path) } else { path },
            ) {
                Origin::Standard => Owner::Standard,
                Origin::Package(_) => Owner::Library,
                Origin::Own if scripts::is_launcher(name, path) => Owner::Library,
                Origin::Own => Owner::User,
            };
        } else if is_script_engine(module) || [JIT_CODE, NATIVE_GAP].contains(&name) {
            return Owner::ScriptEngine;
        }
        let is_script = file == Some(path);
        // A program can have Python linked into it, and then only names tell the two apart.
        let is_interpreters = function.module.is_some_and(|it| self.interpreters.contains(&it))
            && (["python", "libpython"].iter().any(|it| module.starts_with(it))
                || name.trim_start_matches('_').starts_with("Py"));
        let is_virtual_machines = VIRTUAL_MACHINES
            .contains(&module.split_once(".so").map_or(module, |it| it.0))
            || ["[JVM stub", "[V8 stub]"].iter().any(|it| name.starts_with(it));
        let is_in_folder = || {
            let folders =
                LIBRARY_FOLDERS.into_iter().chain(self.library_folders.iter().map(String::as_str));
            module.contains(".so") && folders.into_iter().any(|it| path.starts_with(it))
        };
        // pip makes one for each of a package's commands, as `bin/gunicorn`.
        let is_launcher =
            || name.starts_with("<module ") && !module.contains('.') && path.contains("/bin/");
        if function.kind == FunctionKind::Code(CodeKind::Kernel)
            || is_of_system(module)
            || name.ends_with("@plt")
        {
            Owner::System
        } else if is_interpreters || path.contains("/lib-dynload/") || is_virtual_machines {
            Owner::Interpreter
        } else if path == BUILT_IN_MODULE
            || self.is_standard(name, file)
            || self.java_homes.iter().any(|it| path.starts_with(it))
        {
            Owner::Standard
        } else if is_in(&INSTALLED)
            || is_in_folder()
            || is_launcher()
            || file.is_none() && is_of_common_crate(name)
        {
            Owner::Library
        } else if is_in(&PYTHON_LIBRARY)
            || is_script
                && path.starts_with('<')
                && (self.has_script || !["<string>", "<stdin>"].contains(&path))
        {
            Owner::Standard
        } else {
            Owner::User
        }
    }

    fn is_standard(&self, name: &str, file: Option<&str>) -> bool {
        // The JVM makes a class for each lambda, which only passes the call on.
        if JDK_PACKAGES.iter().any(|it| name.starts_with(it)) || name.contains("$$Lambda") {
            return true;
        }
        let Some(file) = file else {
            let scope = name.trim_start_matches(['<', '&', '*']).trim_start_matches("mut ");
            // `<u64 as core::fmt::Display>::fmt`, but not `<shop::Cart as core::fmt::Display>::fmt`.
            let of_trait =
                scope.split_once(" as ").filter(|(own, _)| !own.contains("::")).map(|it| it.1);
            let is_primitives = name.starts_with('<')
                && scope.split_once(">::").is_some_and(|(own, _)| !own.contains("::"));
            return is_primitives
                || name.starts_with("runtime.")
                || STANDARD_SCOPES.iter().any(|it| of_trait.unwrap_or(scope).starts_with(it));
        };
        STANDARD_FILES.iter().any(|it| file.contains(it))
            || file.contains("/library/") && file.starts_with("/rustc/")
            || file.starts_with("library/")
            || self.go_roots.iter().any(|it| file.starts_with(it))
            || ["std::", "core::", "alloc::", "runtime."].iter().any(|it| name.starts_with(it))
    }
}

/// `module` is a file's name, as `libruby-3.1.so.3.1.2` or `php-fpm8.2`.
fn is_script_engine(module: &str) -> bool {
    let name = module.split(".so").next().unwrap_or(module);
    let name = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.' || it == '-');
    ["ruby", "libruby", "php", "php-fpm", "php-cgi", "libphp", "opcache", "perl", "libperl"]
        .contains(&name)
}

/// `module` is a file's name.
pub fn is_of_system(module: &str) -> bool {
    SYSTEM_MODULES.iter().any(|it| module.starts_with(it))
}

fn is_of_common_crate(name: &str) -> bool {
    let scope = name.trim_start_matches(['<', '&']);
    let scope =
        scope.split_once(" as ").filter(|(own, _)| !own.contains("::")).map_or(scope, |it| it.1);
    scope.split_once("::").is_some_and(|(own, _)| {
        COMMON_CRATES.iter().any(|it| {
            own.strip_prefix(it).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
        })
    })
}
