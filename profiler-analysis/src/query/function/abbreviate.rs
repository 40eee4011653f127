//! Fits long names into narrow places. Type arguments go first, and a function's own name last.

use rustc_hash::FxHashMap;

use super::syntax::{short_name, with_arguments_to_depth};
use crate::text::cut_in_middle;

const TAG_DIGITS: usize = 6;

pub fn abbreviated(name: &str, max_chars: usize) -> String {
    let fits = |text: &String| text.chars().count() <= max_chars;
    if name.chars().nth(max_chars).is_none() {
        return name.into();
    }
    let shallower = [2, 1, 0].into_iter().map(|depth| with_arguments_to_depth(name, depth));
    shallower.into_iter().find(fits).unwrap_or_else(|| cut_in_middle(&short_name(name), max_chars))
}

/// The same for several names. Those that would then read alike get a tag, as in
/// `vector<…>::push_back(…) #1a2b3c`, by which `--function` finds them.
pub fn abbreviated_apart(names: &[impl AsRef<str>], max_chars: usize) -> Vec<String> {
    let mut shown = Vec::from_iter(names.iter().map(|it| abbreviated(it.as_ref(), max_chars)));
    // By what is shown: the first name for it, and whether there is another.
    let mut firsts = FxHashMap::<&str, (&str, bool)>::default();
    for (short, name) in shown.iter().zip(names) {
        let (first, is_shared) = firsts.entry(short).or_insert((name.as_ref(), false));
        *is_shared |= *first != name.as_ref();
    }
    let are_shared = Vec::from_iter(shown.iter().map(|short| firsts[&**short].1));
    for ((short, name), is_shared) in shown.iter_mut().zip(names).zip(are_shared) {
        if is_shared && short != name.as_ref() {
            *short += &format!(" #{}", tag_of(name.as_ref()));
        }
    }
    shown
}

pub fn tag_of(name: &str) -> String {
    format!("{:08x}", crc32fast::hash(name.as_bytes()))[..TAG_DIGITS].into()
}

/// The tag at the end of an abbreviation, or on its own.
pub fn split_tag(text: &str) -> Option<&str> {
    text.rsplit_once('#').map(|(_, tag)| tag).filter(|tag| tag.len() == TAG_DIGITS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deepest_arguments_go_first_and_the_method_stays() {
        let name = "engine::Pipeline<std::map<int, std::vector<long> >, char>::parse(std::vector<int>) const";
        let expected = [
            "engine::Pipeline<std::map<int, std::vector<…> >, char>::parse(std::vector<int>) const",
            "engine::Pipeline<std::map<…>, char>::parse(std::vector<…>) const",
            "engine::Pipeline<…>::parse(…) const",
            "Pipeline::parse",
            "Pipe…parse",
        ];
        assert_eq!([85, 70, 40, 20, 10].map(|width| abbreviated(name, width)), expected);
    }

    #[test]
    fn operators_and_rusts_qualified_types_are_no_arguments() {
        for (name, expected) in [
            ("a::B<one, two, three>::operator<<(four<five>)", "a::B<…>::operator<<(…)"),
            ("a::B<one, two, three, four>::operator->() const", "a::B<…>::operator->() const"),
            ("(anonymous namespace)::f(one, two, three)", "(anonymous namespace)::f(…)"),
            ("<a::B<one, two> as c::D>::e::<fn(u8) -> u8>", "<a::B<…> as c::D>::e::<…>"),
        ] {
            assert_eq!(abbreviated(name, 30), expected);
        }
    }

    #[test]
    fn instances_that_would_read_alike_get_tags() {
        let names =
            ["v<unsigned long>::f()", "v<unsigned char>::f()", "v<unsigned long>::f()", "g"];
        let shown = abbreviated_apart(&names, 12);
        assert!(shown[0].starts_with("v<…>::f() #") && shown[0] != shown[1], "{shown:?}");
        assert_eq!([&shown[2], &shown[3]], [&shown[0], "g"]);
    }
}
