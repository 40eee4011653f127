//! Holds the modules to the direction in which data flows.

#![cfg(test)]

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// What each module may import, of those above it. `cli` may import any. The modules that are not
/// listed are tools, such as `text`: any may import them, and they import only `text`.
const LAYERS: [(&str, &[&str]); 20] = [
    ("model", &[]),
    ("recording", &["model"]),
    ("import", &["model", "recording"]),
    ("query", &["model"]),
    ("output", &["model", "recording", "query"]),
    ("system", &["model"]),
    ("binary", &["model", "system"]),
    ("annotate", &["model", "query", "output", "system", "binary"]),
    ("saving", &["model", "recording", "query", "output", "system"]),
    ("capture", &["model", "system"]),
    ("counters", &["model", "system", "capture"]),
    ("ctl", &["model", "system", "capture"]),
    ("resolve", &["model", "system", "binary", "capture"]),
    ("perf_data", &["model", "import", "system", "binary", "capture", "resolve"]),
    ("instrument", &["model", "system", "binary", "capture", "ctl", "resolve"]),
    (
        "recorder",
        &[
            "model",
            "query",
            "system",
            "binary",
            "capture",
            "counters",
            "ctl",
            "resolve",
            "instrument",
        ],
    ),
    ("serve", &["model", "recording", "import", "query", "output", "system", "annotate", "ctl"]),
    ("agent", &["model", "recording", "query", "output", "system", "capture"]),
    ("terminal", &["model", "query", "output", "system", "binary", "capture", "resolve", "serve"]),
    ("cli", &[]),
];
const ANALYSIS: &str = "../profiler-analysis/src";

fn files_below(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

/// The top-level module, path and code of each file, without comments or tests.
fn sources(directory: &str) -> Vec<(String, PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(directory);
    let is_test = |path: &Path| {
        ["tests.rs", "testing.rs", "saved.rs"].iter().any(|it| path.ends_with(it))
            || path.strip_prefix(&root).unwrap().iter().any(|it| it == "fuzzing" || it == "tests")
    };
    let mut files = files_below(&root);
    files.retain(|path| path.extension().is_some_and(|it| it == "rs") && !is_test(path));
    let read = |path: PathBuf| {
        let module = path.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap();
        let text = fs::read_to_string(&path).unwrap();
        let lines = text.lines().take_while(|line| *line != "mod tests {");
        let code = Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with("//")));
        (module.trim_end_matches(".rs").to_owned(), path, code.join("\n"))
    };
    files.into_iter().map(read).collect()
}

#[test]
fn no_module_imports_one_that_comes_after_it() {
    let sources = [sources("../profiler/src"), sources(ANALYSIS)].concat();
    let paths = Regex::new(r"\bcrate::(\w+|\{[^;]*)").unwrap();
    let is_module = |name: &str| sources.iter().any(|(module, ..)| module == name);
    let imports_of = |name: &str| LAYERS.iter().find(|it| it.0 == name).map(|it| it.1);
    for (at, (module, imports)) in LAYERS.iter().enumerate() {
        assert!(is_module(module), "there is no module {module}");
        let is_above = |name: &&str| LAYERS[..at].iter().any(|it| it.0 == *name);
        assert!(imports.iter().all(is_above), "{module} could be in a cycle");
    }
    for (module, path, code) in sources.iter().filter(|it| it.0 != "cli") {
        let is_allowed = |name: &str| {
            name == "text"
                || imports_of(module)
                    .is_some_and(|it| it.contains(&name) || imports_of(name).is_none())
        };
        for found in paths.captures_iter(code) {
            let names = found[1].split(|it: char| !it.is_alphanumeric() && it != '_');
            for name in names.filter(|name| is_module(name) && name != module) {
                assert!(is_allowed(name), "{} imports {name}", path.display());
            }
        }
    }
}

/// Its manifest keeps the crates for Linux out; this looks for what `std` would let in.
#[test]
fn the_analysis_crate_knows_nothing_of_linux() {
    let of_linux = Regex::new(r#"\bstd::os::|target_os|"/(proc|sys)\b"#).unwrap();
    for (_, path, code) in sources(ANALYSIS) {
        assert_eq!(of_linux.find(&code).map(|it| it.as_str()), None, "in {}", path.display());
    }
}

/// Otherwise a saved capture would be replayed against the machine that replays it.
#[test]
fn the_resolver_asks_the_machine_only_through_its_host() {
    let asks = Regex::new(
        r#""/proc|(^|[^.:\w])now\(\)|SystemTime::now|Root::of\(|\b(snapshot|machine)::[a-z_]+\("#,
    )
    .unwrap();
    for (module, path, code) in sources("../profiler/src/resolve") {
        let found = asks
            .find(&code)
            .map(|it| it.as_str())
            .filter(|_| module != "host" && module != "marks");
        assert_eq!(found, None, "in {}", path.display());
    }
}

#[test]
fn the_kernel_programs_import_in_no_circle() {
    let (sources, paths) =
        (sources("../profiler-ebpf/src"), Regex::new(r"\buse crate::(\w+|\{[^;]*)").unwrap());
    let mut left = Vec::from_iter(sources.iter().map(|it| it.0.as_str()));
    let imports = |module: &str, other: &str| {
        let found =
            sources.iter().filter(|it| it.0 == module).flat_map(|it| paths.captures_iter(&it.2));
        found.into_iter().any(|it| it[1].split(['{', '}', ',', ' ']).any(|name| name == other))
    };
    assert!(imports("sample", "walkers"));
    // Whatever is in no circle comes, sooner or later, to import nothing that is left.
    while let Some(at) =
        left.iter().position(|&it| !left.iter().any(|&other| other != it && imports(it, other)))
    {
        left.remove(at);
    }
    assert_eq!(left, [""; 0]);
}
