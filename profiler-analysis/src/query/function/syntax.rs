//! Takes a demangled name apart, whichever language it is from.

/// The positions of the characters that are outside all brackets, openers included.
fn outside_brackets(text: &str) -> impl Iterator<Item = usize> {
    let mut depth = 0_u32;
    text.bytes().enumerate().filter_map(move |(at, byte)| {
        let was_outside = depth == 0;
        match byte {
            b'<' | b'(' | b'[' | b'{' => depth += 1,
            b'>' if text[..at].ends_with('-') => {}
            b'>' | b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        was_outside.then_some(at)
    })
}

pub fn find_outside(text: &str, wanted: &str) -> impl Iterator<Item = usize> {
    outside_brackets(text).filter(move |&at| text.as_bytes()[at..].starts_with(wanted.as_bytes()))
}

/// What Ruby puts before a method's name for code inside it, as `block in `.
pub fn rubys_prefix(name: &str) -> &str {
    let has_one = ["block ", "rescue in ", "ensure in "].iter().any(|it| name.starts_with(it));
    &name[..name.rfind(" in ").filter(|_| has_one).map_or(0, |at| at + " in ".len())]
}

/// Without parameters, closures, Rust's type arguments, and GCC's suffixes.
pub fn plain_name(name: &str) -> &str {
    const CLONES: [&str; 6] = [".cold", ".isra", ".part.", ".constprop", ".lto_priv", ".llvm."];
    // `(anonymous namespace)::f` and Go's `pkg.(*T).M` open no parameter list.
    let parameters =
        find_outside(name, "(").filter(|&at| at > 0 && !name[..at].ends_with([':', '.']));
    // An inlined lambda has no more of a name than this.
    let parameters = parameters.filter(|&at| &name[..at] != "operator");
    // Ruby's `block (2 levels) in`, and PHP's `{closure:12}` and `class@anonymous`, are names.
    let parameters = parameters.filter(|&at| at >= rubys_prefix(name).len());
    let ends = ["::{", "@"].into_iter().flat_map(|end| find_outside(name, end));
    let ends = ends
        .filter(|&at| !["::{closure:", "@anonymous"].iter().any(|it| name[at..].starts_with(it)));
    let clones = CLONES.into_iter().flat_map(|clone| find_outside(name, clone));
    let go_closures = [".func", ".gowrap", ".deferwrap"].into_iter().flat_map(|mark| {
        find_outside(name, mark)
            .filter(move |at| name[at + mark.len()..].starts_with(char::is_numeric))
    });
    let name = &name
        [..parameters.chain(ends).chain(clones).chain(go_closures).min().unwrap_or(name.len())];
    let arguments = find_outside(name, "::<").last().filter(|&at| {
        find_outside(&name[at + 2..], "::").next().is_none() && !name[at..].starts_with("::<impl ")
    });
    name[..arguments.unwrap_or(name.len())].trim_end()
}

/// With `…` for the type arguments and parameters that are inside `depth` other lists.
pub fn with_arguments_to_depth(name: &str, depth: usize) -> String {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    // For each open bracket, whether it holds arguments.
    let (mut shown, mut open, mut lists) = (String::new(), Vec::<bool>::new(), 0);
    let mut operator_end = 0;
    for (at, c) in name.char_indices() {
        let (before, rest) = name.split_at(at);
        if before.ends_with("operator") {
            operator_end = at + operator_length(rest);
        }
        let was_shown = lists <= depth;
        match c {
            _ if at < operator_end => {}
            '<' | '(' => {
                let is_turbofish =
                    before.ends_with("::") && c == '<' && !rest.starts_with("<impl ");
                let follows_name = before.ends_with(is_word)
                    || before.ends_with('>')
                    || at > 0 && at == operator_end;
                lists += usize::from(*open.push_mut(follows_name || is_turbofish));
            }
            '>' if before.ends_with('-') => {}
            '>' | ')' => lists -= usize::from(open.pop().unwrap_or(false)),
            _ => {}
        }
        if was_shown || lists <= depth {
            shown.push(c);
        }
        if was_shown && lists > depth && !rest.starts_with("()") {
            shown.push('…');
        }
    }
    shown
}

/// Of the punctuation that follows the word `operator`.
fn operator_length(text: &str) -> usize {
    const WITH_BRACKETS: [&str; 12] =
        ["()", "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "<", ">"];
    let others = || text.bytes().take_while(|it| b"+-*/%^&|~!=,[]".contains(it)).count();
    WITH_BRACKETS.iter().find(|it| text.starts_with(**it)).map_or_else(others, |it| it.len())
}

pub fn without_arguments(name: &str) -> String {
    with_arguments_to_depth(name, 0).replace("::<…>", "").replace("<…>", "")
}

/// A function's own name, after that of its class or module, and with no type arguments.
pub fn short_name(name: &str) -> String {
    if let prefix @ 1.. = rubys_prefix(name).len() {
        return format!("{}{}", &name[..prefix], short_name(&name[prefix..]));
    }
    let name = plain_name(name);
    let (Some(class), Some(at)) = (class_of_plain(name), find_outside(name, "::").last()) else {
        return name.into();
    };
    let own = &name[find_outside(name, "::operator").next().unwrap_or(at) + 2..];
    let class = class.trim_start_matches(['&', '*']).trim_start_matches("mut ");
    let class = &class[..find_outside(class, "<").next().unwrap_or(class.len())];
    let class = class.trim_end_matches(':');
    let own = if own.starts_with("operator") || own.contains("#<") {
        own
    } else {
        own.split('<').next().unwrap_or(own)
    };
    match &class[find_outside(class, "::").last().map_or(0, |at| at + 2)..] {
        "" => own.into(),
        class => format!("{class}::{own}"),
    }
}

pub fn class_of(name: &str) -> Option<&str> {
    class_of_plain(plain_name(name))
}

fn class_of_plain(name: &str) -> Option<&str> {
    // An operator's own name is full of brackets.
    let end = find_outside(name, "::operator").next().or_else(|| find_outside(name, "::").last());
    let class = &name[..end.or_else(|| find_outside(name, ".").last())?];
    // Rust's `<Type as Trait>` and `<Type>`.
    let class = class
        .strip_prefix('<')
        .and_then(|rest| rest.strip_suffix('>'))
        .map_or(class, |inner| &inner[..find_outside(inner, " as ").next().unwrap_or(inner.len())]);
    // The JVM's `Ljava/lang/String;`.
    let class = class.strip_suffix(';').and_then(|rest| rest.strip_prefix('L')).unwrap_or(class);
    Some(class).filter(|class| !class.is_empty())
}

/// `file` is the function's source, if that is known.
pub fn package_of<'a>(name: &'a str, file: Option<&'a str>) -> Option<&'a str> {
    match outside_brackets(name).nth(1).filter(|_| name.starts_with('<')) {
        Some(end) if name[end..].starts_with("::") => crate_of_impl(&name[1..end - 1], file),
        _ => outermost_scope(name),
    }
}

/// Of a Rust method under `<Type as Trait>` or `<Type>`. An `impl` is in the crate of its type or
/// of its trait, and types such as `u64`, `[T]` and `T` have none.
fn crate_of_impl<'a>(inner: &'a str, file: Option<&'a str>) -> Option<&'a str> {
    const STANDARD: [&str; 3] = ["core", "alloc", "std"];
    let crate_of = |path: &'a str| {
        let path = path.trim_start_matches(['&', '*']);
        let path =
            ["mut ", "const ", "dyn "].iter().fold(path, |it, word| it.trim_start_matches(word));
        path.split_once("::")
            .map(|it| it.0)
            .filter(|it| it.chars().all(|c| c.is_alphanumeric() || c == '_'))
    };
    let at = find_outside(inner, " as ").last();
    let [of_type, of_trait] = [
        crate_of(&inner[..at.unwrap_or(inner.len())]),
        at.and_then(|at| crate_of(&inner[at + 4..])),
    ];
    let of_file =
        file.and_then(|it| it.split_once("/library/")?.1.split_once("/src/")).map(|it| it.0);
    let own = [of_type, of_trait].into_iter().flatten().find(|it| !STANDARD.contains(it));
    own.or(of_file.filter(|it| STANDARD.contains(it))).or(of_type).or(of_trait).or(Some("core"))
}

fn outermost_scope(name: &str) -> Option<&str> {
    let class = class_of(name)?
        .trim_start_matches(['&', '*', '<'])
        .trim_start_matches("mut ")
        .trim_start_matches("dyn ");
    let dotted = || find_outside(class, ".").last().filter(|&at| !class[at..].contains('/'));
    // Go's `net/http.Get` has a package and no class; the JVM's `java/io/File::exists` has both.
    // So has async-profiler's `java/io/File.exists`, where only the capital tells.
    let is_class = |at: usize| class[at + 1..].starts_with(|c: char| c.is_ascii_uppercase());
    let slashed = || class.rfind('/').filter(|&at| name.contains("::") || is_class(at));
    let end = find_outside(class, "::").next().or_else(dotted).or_else(slashed);
    Some(&class[..end.or(find_outside(class, "<").next()).unwrap_or(class.len())])
        .filter(|it| !it.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scripts_short_name_keeps_what_tells_it_from_its_neighbours() {
        for (name, short) in [
            ("block (2 levels) in A::B::C#each", "block (2 levels) in B::C#each"),
            ("A::B::C#<<", "B::C#<<"),
            ("App\\Cart::{closure:12}", "App\\Cart::{closure:12}"),
            ("class@anonymous::run", "class@anonymous::run"),
        ] {
            assert_eq!(short_name(name), short);
        }
    }

    #[test]
    fn finds_the_class_and_package_in_each_language() {
        let cases = [
            ("shop::Cart<a::B>::add(c::D const&) const", "shop::Cart<a::B>", "shop"),
            ("shop::Price::operator<(shop::Price)", "shop::Price", "shop"),
            (
                "(anonymous namespace)::Pool::take()",
                "(anonymous namespace)::Pool",
                "(anonymous namespace)",
            ),
            ("<alloc::vec::Vec<T> as core::ops::Drop>::drop", "alloc::vec::Vec<T>", "alloc"),
            ("<&mut db::Row>::get::<fn(a::B) -> u8>", "&mut db::Row", "db"),
            ("db::Table::scan::{{closure}}", "db::Table", "db"),
            ("App::main", "App", "App"),
            ("java.util.HashMap.get", "java.util.HashMap", "java.util"),
            ("Ljava/io/File;::exists", "java/io/File", "java/io"),
            ("java/io/File.exists", "java/io/File", "java/io"),
            ("net/http.(*Server).Serve.func1.2", "net/http.(*Server)", "net/http"),
            ("github.com/a/b.Run", "github.com/a/b", "github.com/a/b"),
        ];
        for (name, class, package) in cases {
            assert_eq!(
                (class_of(name), package_of(name, None)),
                (Some(class), Some(package)),
                "{name}"
            );
        }
    }

    #[test]
    fn a_rust_method_of_a_primitive_type_is_in_a_crate() {
        for (name, file, package) in [
            ("<u64 as core::fmt::Display>::fmt", None, "core"),
            ("<char>::is_alphabetic", None, "core"),
            ("<[u8]>::to_vec", Some("/rustc/0a/library/alloc/src/slice.rs"), "alloc"),
            ("<&T as serde::Serialize>::serialize::<a::B>", None, "serde"),
            ("<alloc::vec::Vec<u8> as bytes::BufMut>::put", None, "bytes"),
            ("<(a::B, u8) as core::hash::Hash>::hash", None, "core"),
            ("<*const db::Row as core::fmt::Debug>::fmt", None, "db"),
            ("<<a::B as c::D>::E as f::G>::h", None, "f"),
            ("core::num::<impl u64>::pow", None, "core"),
        ] {
            assert_eq!(package_of(name, file), Some(package), "{name}");
        }
    }

    #[test]
    fn a_short_name_keeps_the_class_and_the_function() {
        let cases = [
            (
                "llvm::PassManager<llvm::Function, a::B<c> >::run(llvm::Function&)",
                "PassManager::run",
            ),
            ("<alloc::vec::Vec<T> as core::ops::Drop>::drop", "Vec::drop"),
            ("std::sys::backtrace::begin::<a::b<c>, ()>", "backtrace::begin"),
            ("shop::Price::operator<(shop::Price)", "Price::operator<(shop::Price)"),
            ("std::sort<a::B*>(a::B*)", "std::sort"),
            ("net/http.(*Server).Serve", "net/http.(*Server).Serve"),
            ("parse.cold", "parse"),
            ("operator()", "operator()"),
        ];
        assert_eq!(cases.map(|(name, _)| short_name(name)), cases.map(|(_, short)| short));
    }

    #[test]
    fn c_functions_have_neither() {
        for name in ["main", "sort.isra.0", "parse.cold", "labs@plt", "[libc.so.6+0x1a40]", "é(é"]
        {
            assert_eq!((class_of(name), package_of(name, None)), (None, None), "{name}");
        }
    }
}
