use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

use crate::text;

/// Longer names are cut. Templates can demangle to megabytes.
const MAX_NAME_CHARS: usize = 1024;

pub fn is_mangled(raw: &str) -> bool {
    raw.starts_with("_Z") || raw.starts_with("_R")
}

/// Rust names lose their hashes, and C++ names their return types.
pub fn demangle(raw: &str) -> String {
    // A static symbol table keeps the version, as in `memcpy@@GLIBC_2.14`.
    let raw = raw.split_once('@').map_or(raw, |(name, _)| if name.is_empty() { raw } else { name });
    // glibc's debug information names functions by their internal aliases.
    let raw = raw.strip_prefix("__GI_").unwrap_or(raw);
    let rust = || rustc_demangle::try_demangle(raw).ok().map(|name| format!("{name:#}"));
    let cpp = || demangle_cpp(raw, &DemangleOptions::new().no_return_type());
    // Both parsers also accept ordinary C names: `f` would become `float`.
    let demangled = if is_mangled(raw) { rust().or_else(cpp) } else { None };
    text::shortened(demangled.as_deref().unwrap_or(raw), MAX_NAME_CHARS)
}

/// The name in a `type_info`, which starts with `*` if the type is local to its file.
pub fn demangle_type(raw: &str) -> String {
    let raw = raw.trim_start_matches('*');
    let demangled = demangle_cpp(raw, &DemangleOptions::new());
    text::shortened(demangled.as_deref().unwrap_or(raw), MAX_NAME_CHARS)
}

/// Stops once the name is sure to be cut: each few bytes of `raw` can double its length.
fn demangle_cpp(raw: &str, options: &DemangleOptions) -> Option<String> {
    let mut name = Bounded(String::new());
    let outcome = Symbol::new(raw).ok()?.structured_demangle(&mut name, options);
    (outcome.is_ok() || name.is_full()).then_some(name.0)
}

struct Bounded(String);

impl Bounded {
    fn is_full(&self) -> bool {
        self.0.len() > MAX_NAME_CHARS * char::MAX_LEN_UTF8
    }
}

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.is_full() { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn demangles_both_rust_schemes_without_hashes() {
        assert_eq!(
            demangle("_ZN4shop4cart5total17h0123456789abcdefE.llvm.42"),
            "shop::cart::total"
        );
        assert_eq!(demangle("_RNvNtCs1234_4shop4cart5total"), "shop::cart::total");
    }

    #[test]
    fn keeps_cpp_overloads_apart() {
        assert_eq!(demangle("_ZN4shop4Cart3addEi"), "shop::Cart::add(int)");
        assert_eq!(demangle("_ZN4shop4Cart3addEd"), "shop::Cart::add(double)");
    }

    #[test]
    fn a_name_that_doubles_with_each_argument_is_cut_as_it_is_written() {
        let digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars();
        let pairs: String = digits.map(|last| format!("S_IS{last}_S{last}_E")).collect();
        let name = demangle(&format!("_Z1f1pIiiE{pairs}"));
        assert!(name.starts_with("f(p<int, int>, p<p<int, int>, p<int, int> >, "), "{name}");
        assert_eq!((name.chars().count(), name.chars().last()), (1025, Some('…')));
    }

    #[test]
    fn leaves_c_names_alone() {
        assert_eq!(["f", "Ss", "memcpy@@GLIBC_2.14"].map(demangle), ["f", "Ss", "memcpy"]);
    }
}
