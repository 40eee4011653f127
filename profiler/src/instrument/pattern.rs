//! What a person means by `FN` or `LIBRARY:FN`.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use regex::Regex;

/// Words of a demangled name that its mangled form abbreviates.
const ABBREVIATED: &str = "operator allocator basic_string basic_istream basic_ostream \
    basic_iostream char_traits unsigned signed short long double float bool void const volatile \
    anonymous namespace lambda closure constant vtable virtual override thunk offset delete impl \
    wchar_t usize isize u128 i128 shim reify unnamed decltype nullptr wrapper function";

/// A pattern in which `*` stands for any text and `?` for any character. Spaces do not count.
#[derive(Clone, Debug)]
pub struct Glob {
    text: String,
    regex: Option<Regex>,
}

fn without_spaces(text: &str) -> String {
    text.split_whitespace().collect()
}

impl Glob {
    pub fn new(text: &str) -> Self {
        let text = without_spaces(text);
        let expression = regex::escape(&text).replace(r"\*", ".*").replace(r"\?", ".");
        let regex = text.contains(['*', '?']).then(|| Regex::new(&format!("^{expression}$")).ok());
        Self { text, regex: regex.flatten() }
    }

    pub fn is_literally(&self, name: &str) -> bool {
        name.chars().filter(|it| !it.is_whitespace()).eq(self.text.chars())
    }

    pub fn matches(&self, name: &str) -> bool {
        self.is_literally(name)
            || self.regex.as_ref().is_some_and(|it| it.is_match(&without_spaces(name)))
    }
}

#[derive(Clone, Debug)]
pub struct FunctionPattern {
    pub library: Option<String>,
    /// The function's name or glob, as it was given.
    pub name: String,
    glob: Glob,
    /// A word that every matching symbol holds, so that the others need not be demangled.
    clue: String,
}

impl FromStr for FunctionPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let has_library = |(library, name): &(&str, &str)| {
            !name.starts_with(':') && (library.contains('/') || !library.contains(['(', '[', '<']))
        };
        let (library, name) = match text.trim().split_once(':').filter(has_library) {
            Some((library, name)) => (Some(library), name.trim()),
            None => (None, text.trim()),
        };
        if name.is_empty() || library == Some("") {
            return Err("expected a function's name or a glob, or LIBRARY:FN".into());
        }
        let words = name.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        let is_verbatim = |word: &&str| {
            word.len() >= 4 && !ABBREVIATED.contains(word) && !word.starts_with(char::is_numeric)
        };
        let clue = words.filter(is_verbatim).max_by_key(|word| word.len());
        Ok(Self {
            library: library.map(Into::into),
            name: name.into(),
            glob: Glob::new(name),
            clue: clue.filter(|_| name.is_ascii()).unwrap_or_default().into(),
        })
    }
}

impl fmt::Display for FunctionPattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.library.iter().try_for_each(|library| write!(out, "{library}:"))?;
        out.write_str(&self.name)
    }
}

impl FunctionPattern {
    pub fn with_absolute_path(&self) -> Self {
        let path = self.library.as_ref().filter(|it| it.contains('/'));
        let path =
            path.and_then(|it| std::path::absolute(it).ok()?.into_os_string().into_string().ok());
        Self { library: path.or(self.library.clone()), ..self.clone() }
    }

    pub fn is_glob(&self) -> bool {
        self.glob.regex.is_some()
    }

    pub fn may_match(&self, symbol: &[u8]) -> bool {
        memchr::memmem::find(symbol, self.clue.as_bytes()).is_some()
    }

    pub fn is_literally(&self, name: &str) -> bool {
        self.glob.is_literally(name)
    }

    pub fn matches_symbol(&self, symbol: &str) -> bool {
        self.is_literally(symbol) || self.name.starts_with("_Z") && self.glob.matches(symbol)
    }

    /// Whether a name matches. Parameters and type arguments count only where the pattern has some.
    pub fn matches(&self, demangled: &str) -> bool {
        let is_match = |name: &str| {
            self.glob.matches(name) || self.glob.matches(&without_type_arguments(name))
        };
        is_match(without_parameters(demangled))
            || self.name.contains('(') && {
                let end = demangled.rfind(')').map_or(demangled.len(), |at| at + 1);
                is_match(demangled) || is_match(&demangled[..end])
            }
    }

    /// Whether the pattern covers a file. `libssl`, `ssl` and `libssl.so.3` all name
    /// `libssl.so.3.0`.
    pub fn is_for(&self, path: &Path) -> bool {
        let Some(library) = &self.library else { return true };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let starts = |name: &str| {
            name.strip_prefix(library).is_some_and(|rest| rest.starts_with(['.', '-']))
        };
        path == Path::new(library)
            || Glob::new(library).matches(&name)
            || starts(&name)
            || name.strip_prefix("lib").is_some_and(starts)
    }
}

pub fn without_parameters(name: &str) -> &str {
    let is_qualifier = |it: char| it.is_ascii_lowercase() || " &".contains(it);
    let Some(inside) = name.trim_end_matches(is_qualifier).strip_suffix(')') else { return name };
    let mut depth = 1;
    let opening = inside.rfind(|it| {
        depth += i32::from(it == ')') - i32::from(it == '(');
        depth == 0
    });
    &name[..opening.unwrap_or(name.len())]
}

/// Drops a name's type arguments, and C++'s `[abi:…]` and anonymous namespaces. Rust's
/// `<Type as Trait>::f` becomes `Type::f`.
pub fn without_type_arguments(name: &str) -> String {
    let name = &*name.replace("(anonymous namespace)::", "");
    let (mut plain, mut depth, mut rest) = (String::new(), 0_u32, name);
    let mut is_in_self_type = name.starts_with('<');
    rest = &rest[usize::from(is_in_self_type)..];
    while let Some(next) = rest.chars().next() {
        let is_operator = plain.trim_end_matches(['<', '>', '-', '=']).ends_with("operator");
        match next {
            '<' | '[' if depth > 0 => depth += 1,
            '>' if depth > 0 && name[..name.len() - rest.len()].ends_with('-') => {}
            '>' | ']' if depth > 0 => depth -= 1,
            _ if depth > 0 => {}
            '>' if is_in_self_type => is_in_self_type = false,
            ' ' if is_in_self_type && rest.starts_with(" as ") => {
                (depth, is_in_self_type) = (1, false)
            }
            '<' | '[' if !is_operator && !rest.starts_with("<impl ") => {
                plain.truncate(plain.trim_end_matches("::").len());
                depth = 1;
            }
            _ => plain.push(next),
        }
        rest = &rest[next.len_utf8()..];
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, name: &str) -> bool {
        pattern.parse::<FunctionPattern>().unwrap().matches(name)
    }

    #[test]
    fn a_plain_name_takes_every_overload_and_instance() {
        for (pattern, name) in [
            ("shop::Cart::add", "shop::Cart::add(int) const"),
            ("shop::Cart::add(int)", "shop::Cart::add(int) const"),
            ("shop::Cart::add(int,char)", "shop::Cart::add(int, char)"),
            ("Box::get", "Box<std::pair<int, int> >::get<char>(void (*)(int))"),
            ("Box<int>::get", "Box<int>::get()"),
            ("hidden", "(anonymous namespace)::hidden(int)"),
            ("label", "label[abi:cxx11](int)"),
            ("A::operator()", "A::operator()(int)"),
            ("A::operator<<", "A::operator<<(int)"),
            ("A::operator[]", "A<int>::operator[](int)"),
            ("app::sum", "app::sum::<u32>"),
            ("app::Cart::fmt", "<app::Cart<T> as core::fmt::Debug>::fmt"),
            ("app::Cart::new", "<app::Cart>::new"),
            ("main.(*T).Run", "main.(*T).Run"),
            ("main.sum", "main.sum[go.shape.int]"),
            ("a::B::parse", "a::B<map<…>, set<…#1a2b3c4d> >::parse(…#00ff00ff)"),
            ("shop::*", "shop::Cart::add(int)"),
        ] {
            assert!(matches(pattern, name), "{pattern} and {name}");
        }
    }

    #[test]
    fn it_takes_neither_closures_nor_mentions_in_parameters() {
        for (pattern, name) in [
            ("app::run", "app::run::{{closure}}"),
            ("run", "run()::{lambda()#1}::operator()() const"),
            ("main.run", "main.run.func1"),
            ("*Cart*", "pay(shop::Cart&)"),
            ("add(int)", "add(double)"),
            ("Box<int>::get", "Box<char>::get()"),
        ] {
            assert!(!matches(pattern, name), "{pattern} and {name}");
        }
    }

    #[test]
    fn one_colon_sets_off_a_library() {
        let library = |text: &str| text.parse::<FunctionPattern>().unwrap().library;
        assert_eq!(library("libc:malloc"), Some("libc".into()));
        assert_eq!(library("./a.so:ns::f"), Some("./a.so".into()));
        assert_eq!([library("ns::f"), library("f[abi:cxx11]()")], [None, None]);
        assert!(["", ":f", "libc:"].iter().all(|it| it.parse::<FunctionPattern>().is_err()));
        let is_libc =
            |text: &str| text.parse::<FunctionPattern>().unwrap().is_for("/lib/libc.so.6".as_ref());
        assert!(["c:f", "libc:f", "libc.so:f", "/lib/libc.so.6:f"].into_iter().all(is_libc));
        assert!(!is_libc("libcrypto:f") && !is_libc("li:f"));
    }
}
