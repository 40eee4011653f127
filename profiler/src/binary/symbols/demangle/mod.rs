//! Turns a symbol into the name that a recording stores.
//!
//! A name is printed in full if it fits, and with parts of its brackets elided if not. One that is
//! too large to print at all, or that `cpp_demangle` cannot read, is outlined from the symbol.

mod cursor;
mod elide;
mod itanium;
mod rust_v0;

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, Symbol};

use self::elide::GAP;
use self::itanium::PLACEHOLDER;

/// Printing stops here, because each few bytes of a symbol can double its name's length.
const MAX_PRINTED_BYTES: usize = 32 << 10;
/// The most that is kept of the suffix that a compiler gives a function that it copies or splits.
const MAX_SUFFIX_BYTES: usize = 128;

pub fn is_mangled(raw: &str) -> bool {
    raw.starts_with("_Z") || raw.starts_with("_R")
}

/// Rust names lose their hashes, and C++ names their return types.
pub fn demangle(raw: &str) -> String {
    // A static symbol table keeps the version, as in `memcpy@@GLIBC_2.14`.
    let raw = raw.split_once('@').map_or(raw, |(name, _)| if name.is_empty() { raw } else { name });
    // glibc's debug information names functions by their internal aliases.
    let raw = raw.strip_prefix("__GI_").unwrap_or(raw);
    // Both parsers also accept ordinary C names: `f` would become `float`.
    let demangled = is_mangled(raw).then(|| rust(raw).or_else(|| cpp_function(raw)));
    demangled.flatten().unwrap_or_else(|| shortened(raw))
}

/// Demangles the name in a `type_info`, which starts with `*` if the type is local to its file.
pub fn demangle_type(raw: &str) -> String {
    let (raw, options) = (raw.trim_start_matches('*'), DemangleOptions::new());
    cpp(raw, print_cpp(raw, &options), &options).unwrap_or_else(|| shortened(raw))
}

fn shortened(name: &str) -> String {
    fitted(name).unwrap_or_else(|| elide::cut_in_the_middle(name))
}

fn fitted(name: &str) -> Option<String> {
    if elide::fits(name) { Some(name.into()) } else { elide::elided(name) }
}

fn rust(raw: &str) -> Option<String> {
    let parsed = rustc_demangle::try_demangle(raw).ok()?;
    let name = print(|out| write!(out, "{parsed:#}"));
    let outline = || rust_v0::outline(raw).map(|(outline, hash)| with_hash(&outline, hash));
    let short = name.as_deref().and_then(fitted).or_else(outline);
    short.or_else(|| name.as_deref().map(shortened))
}

fn cpp_function(raw: &str) -> Option<String> {
    let options = DemangleOptions::new().no_return_type();
    let name = print_cpp(raw, &options);
    if name.as_deref().is_some_and(elide::fits) {
        return name;
    }
    // The suffix is set aside, so that a function's clones are all shortened in the same way.
    let Some(dot) = raw.find('.') else { return cpp(raw, name, &options) };
    let (stem, suffix) = raw.split_at(dot);
    let suffix = &suffix[..suffix.floor_char_boundary(MAX_SUFFIX_BYTES)];
    let clone = print_cpp(&format!("_Z1fv{suffix}"), &options);
    let clone = clone.as_deref().and_then(|it| it.strip_prefix("f()")).unwrap_or(suffix);
    let whole = || name.as_deref().map(shortened);
    cpp(stem, print_cpp(stem, &options), &options).map(|it| it + clone).or_else(whole)
}

/// `name` is what `cpp_demangle` made of `symbol` as it stands.
fn cpp(symbol: &str, name: Option<String>, options: &DemangleOptions) -> Option<String> {
    let rewritten = || {
        let rewritten = itanium::rewrite(symbol)?;
        let respelled = rewritten.respelled.and_then(|it| fitted(&print_cpp(&it, options)?));
        respelled.or_else(|| {
            let outline = print_cpp(&rewritten.outline, options)?.replace(PLACEHOLDER, GAP);
            Some(with_hash(&outline.replace(&format!("{GAP}, {GAP}"), GAP), rewritten.hash))
        })
    };
    let short = name.as_deref().and_then(fitted).or_else(rewritten);
    short.or_else(|| name.as_deref().map(shortened))
}

/// The hash goes in the first gap, which stays when a view drops the parameters.
fn with_hash(outline: &str, hash: u32) -> String {
    shortened(&outline.replacen(GAP, &elide::gap_with(hash), 1))
}

fn print_cpp(symbol: &str, options: &DemangleOptions) -> Option<String> {
    let parsed = Symbol::new(symbol).ok()?;
    print(|out| parsed.structured_demangle(out, options))
}

/// Returns what `write` writes, or `None` if it fails or writes too much.
fn print(write: impl FnOnce(&mut Bounded) -> fmt::Result) -> Option<String> {
    let mut out = Bounded(String::new());
    write(&mut out).ok().map(|()| out.0)
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_PRINTED_BYTES {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::{demangle, demangle_type};

    pub fn without_hashes(name: &str) -> String {
        regex::Regex::new("…#[0-9a-f]{8}").unwrap().replace_all(name, "…#").into()
    }

    /// Template arguments that follow `1pIiiE` in a class's, each a pair of the one before.
    fn doubling() -> String {
        let digits = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars();
        digits.map(|last| format!("S0_IS{last}_S{last}_E")).collect()
    }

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
    fn a_name_that_doubles_with_each_argument_is_not_written_out() {
        let digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars();
        let pairs: String = digits.map(|last| format!("S_IS{last}_S{last}_E")).collect();
        let name = demangle(&format!("_Z1f1pIiiE{pairs}"));
        assert_eq!(without_hashes(&name), "f(…#)");
    }

    #[test]
    fn a_method_survives_a_class_that_doubles_with_each_argument() {
        let name = |method: &str| demangle(&format!("_ZN1BI1pIiiE{}E{method}", doubling()));
        for (method, expected) in [
            ("5parseEv", "B<…#>::parse()"),
            ("5parseEv.isra.0.cold", "B<…#>::parse() [clone .isra.0] [clone .cold]"),
            ("3getIiEEvS1_", "B<…#>::get<…>(…)"),
            ("lsEi", "B<…#>::operator<<(…)"),
            ("ptEv", "B<…#>::operator->()"),
            ("cvbEv", "B<…#>::operator bool()"),
            ("D2Ev", "B<…#>::~B()"),
        ] {
            assert_eq!(without_hashes(&name(method)), expected);
        }
        assert_ne!(name("3addEi"), name("3addEd"));
        assert_eq!(name("C2Ev"), name("C4Ev"));
        assert_eq!(name("3addEi.llvm.42"), name("3addEi") + " [clone .llvm.42]");
        let lambda = demangle(&format!("_ZZN1BI1pIiiE{}E3runEvENKUliE0_clEi", doubling()));
        assert_eq!(without_hashes(&lambda), "B<…#>::run()::{lambda(…)#2}::operator()(…) const");
        let thrown = demangle_type(&format!("*N1BI1pIiiE{}E5ErrorE", doubling()));
        assert_eq!(without_hashes(&thrown), "B<…#>::Error");
    }

    #[test]
    fn a_long_name_keeps_its_method_and_is_the_same_in_its_clones() {
        let arguments = "N4shop4ItemE".repeat(100);
        let name = |last, end| demangle(&format!("_ZN1BI3mapI{arguments}{last}EiE5parseEv{end}"));
        assert_eq!(without_hashes(&name("i", "")), "B<map<…#>, int>::parse()");
        assert_ne!(name("i", ""), name("c", ""));
        assert_eq!(name("i", ".cold"), name("i", "") + " [clone .cold]");
        let thrown = demangle_type(&format!("N1BI{arguments}E5ErrorE"));
        assert_eq!(without_hashes(&thrown), "B<…#>::Error");
    }

    /// Mangles `<shop::Cart<…> as shop::Priced>::total`. Each argument is a pair of the one before.
    fn doubling_rust(crate_hash: &str, leaf: char) -> String {
        let reference = |at: usize| {
            let digits = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
            let [high, low] = [(at - 1) / 62, (at - 1) % 62].map(|it| char::from(digits[it]));
            format!("B{high}{low}_")
        };
        let mut symbol = format!("NvXCs{crate_hash}_4shopINt{}4Cart", reference(3));
        let mut previous = symbol.len();
        symbol += &format!("T{leaf}{leaf}E");
        for _ in 0..40 {
            let half = reference(std::mem::replace(&mut previous, symbol.len()));
            symbol += &format!("T{half}{half}E");
        }
        format!("_R{symbol}ENt{}6Priced5total", reference(3))
    }

    #[test]
    fn a_rust_name_that_doubles_keeps_its_method_and_its_hash_across_builds() {
        let name = demangle(&doubling_rust("1234", 'h'));
        assert_eq!(without_hashes(&name), "<shop::Cart<…#> as shop::Priced>::total");
        assert_eq!(name, demangle(&doubling_rust("abcdefg", 'h')));
        assert_ne!(name, demangle(&doubling_rust("1234", 'm')));
    }

    #[test]
    fn reads_the_forms_that_only_gcc_writes() {
        for (symbol, name) in [
            (
                "_ZSt9__fill_a1IPddEN9__gnu_cxx11__enable_ifIXsrSt11__is_scalarIT0_E7__valueEvE6__typeET_S8_RKS4_",
                "std::__fill_a1<double*, double>(double*, double*, double const&)",
            ),
            ("_Z1fIiEv1BIXsr1AIT_E1vEEPS3_", "f<int>(B<A<int>::v>, A<int>*)"),
            ("_Z1fIiEv1BIXsrN1n1AIT_EE1vEEPS4_", "f<int>(B<n::A<int>::v>, n::A<int>*)"),
            ("_ZN4shop4CartC5Ev", "shop::Cart::Cart()"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }

    #[test]
    fn a_name_nested_too_deeply_for_the_crate_is_outlined() {
        let nested = |depth| format!("_ZN1BI{}i{}E3runEv", "1AI".repeat(depth), "E".repeat(depth));
        assert_eq!(without_hashes(&demangle(&nested(100))), "B<…#>::run()");
        let raw = demangle(&nested(100_000));
        assert!(raw.starts_with("_ZN1BI") && raw.ends_with("3runEv") && raw.len() < 1100, "{raw}");
    }

    proptest! {
        #[test]
        fn damaged_symbols_get_short_names(
            start in "_ZN?|_RNv|",
            parts in vec("[A-Za-z_.é<>()]|[0-3]|sr|1a|I1aE|S_|B_|operator", 0..40),
            copies in 1..100_usize,
        ) {
            let raw = start + &parts.concat().repeat(copies);
            prop_assert!(demangle(&raw).chars().count() < 2000);
            prop_assert!(demangle_type(&raw).chars().count() <= 1024);
        }
    }

    #[test]
    fn leaves_c_names_alone() {
        assert_eq!(["f", "Ss", "memcpy@@GLIBC_2.14"].map(demangle), ["f", "Ss", "memcpy"]);
    }
}
