//! Shortens a long name by leaving out what is inside its brackets.
//!
//! What tells one method from another comes after the template arguments of its class, so a name
//! cannot be cut at its end. The most deeply nested arguments go first, and parameters last. A hash
//! of what was there keeps different instances apart.

use std::ops::Range;

/// Names are shortened to this length, because templates can demangle to megabytes.
pub const MAX_NAME_CHARS: usize = 1024;
/// Stands for what is left out.
pub const GAP: &str = "…";
/// The length of a hash in a name: `#` and eight digits.
const HASH_CHARS: usize = 9;
/// Brackets this short, such as `<char>` and `(anonymous namespace)`, are not worth eliding.
const SHORT_BYTES: usize = 20;
/// The operators that hold a bracket. Each comes before those that it starts with.
const OPERATORS: [&str; 13] =
    ["<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "()", "[]", "<", ">"];

pub fn fits(name: &str) -> bool {
    name.len() <= MAX_NAME_CHARS || name.chars().nth(MAX_NAME_CHARS).is_none()
}

/// A gap that says which text it stands for.
pub fn gap_with(hash: u32) -> String {
    format!("{GAP}#{hash:08x}")
}

/// Shortens `name`. Returns `None` if its brackets do not pair up, or if it is too long even
/// without their contents.
pub fn elided(name: &str) -> Option<String> {
    let brackets = brackets(name)?;
    let deepest = brackets.iter().map(|it| it.depth).max()?;
    let depths = Vec::from_iter(1..=deepest + 1);
    [false, true].into_iter().find_map(|elides_parameters| {
        let gaps_from = |depth| gaps(&brackets, depth, elides_parameters);
        let fitting = depths.partition_point(|&it| length(name, &gaps_from(it)) <= MAX_NAME_CHARS);
        Some(written(name, &gaps_from(*depths[..fitting].last()?)))
    })
}

/// The last resort, which keeps both ends of a name.
pub fn cut_in_the_middle(name: &str) -> String {
    let kept = (MAX_NAME_CHARS - HASH_CHARS - 2) / 2;
    let head_end = name.char_indices().nth(kept).map_or(0, |(at, _)| at);
    let tail_start = name.char_indices().nth_back(kept - 1).map_or(0, |(at, _)| at);
    let gap = gap_with(crc32fast::hash(name.as_bytes()));
    format!("{}{gap}{GAP}{}", &name[..head_end], &name[tail_start..])
}

/// A list of template arguments or of parameters.
struct Bracket {
    inside: Range<usize>,
    is_parameters: bool,
    /// How many lists of template arguments its contents are in.
    depth: usize,
}

struct Gap {
    range: Range<usize>,
    /// The contents of the outermost bracket around it, if it is the last gap there. A hash of
    /// those, and not of the whole name, lets the methods of one class agree on its name.
    hashed: Option<Range<usize>>,
}

/// Finds the brackets that are worth eliding, in the order in which they open.
fn brackets(name: &str) -> Option<Vec<Bracket>> {
    let (bytes, mut at, mut depth) = (name.as_bytes(), 0, 0);
    // What closes each open bracket, and its place in `found` if it may be elided.
    let (mut open, mut found) = (Vec::<(u8, Option<usize>)>::new(), Vec::<Bracket>::new());
    while let Some(&byte) = bytes.get(at) {
        let (start, awaited) = (at, open.last().map(|it| it.0));
        at += 1;
        if !b"<>()[]{}-".contains(&byte) {
            continue;
        }
        let (before, rest) = name.split_at(start);
        if let Some(operator) = operator_at(before, rest) {
            at = start + operator.len();
            continue;
        }
        let mut list = |is_parameters, depth| {
            found.push(Bracket { inside: at..at, is_parameters, depth });
            Some(found.len() - 1)
        };
        match byte {
            b'<' if opens_rust_scope(before, rest) => open.push((b'>', None)),
            b'<' => {
                depth += 1;
                open.push((b'>', list(false, depth)));
            }
            b'(' => open.push((b')', list(true, depth))),
            b'[' => open.push((b']', None)),
            b'{' => open.push((b'}', None)),
            _ if Some(byte) == awaited => {
                if let Some(index) = open.pop()?.1 {
                    found[index].inside.end = start;
                    depth -= usize::from(byte == b'>');
                }
            }
            // This is a comparison in parentheses, or a minus.
            b'>' | b'-' => {}
            _ => return None,
        }
    }
    found.retain(|it| it.inside.len() > SHORT_BYTES);
    open.is_empty().then_some(found)
}

/// The operator that `rest` starts with, as in `operator<<`, `(a)<(b)` and `fn() -> u8`.
fn operator_at(before: &str, rest: &str) -> Option<&'static str> {
    let operator = OPERATORS.into_iter().find(|it| rest.starts_with(it))?;
    let follows_keyword = |text: &str| {
        let is_in_word = |it: char| it.is_alphanumeric() || it == '_';
        text.strip_suffix("operator").is_some_and(|it| !it.ends_with(is_in_word))
    };
    let is_between_operands = before.ends_with(')')
        && !before.strip_suffix("()").is_some_and(follows_keyword)
        && rest[operator.len()..].starts_with('(');
    // `f<void (int)>(int)` has a `>` between parentheses too.
    let is_infix = is_between_operands && !matches!(operator, ">" | "()" | "[]");
    (follows_keyword(before) || is_infix || operator.starts_with("->")).then_some(operator)
}

/// `<Type as Trait>::f` and `module::<impl Type>::f` name a scope, which has to stay.
fn opens_rust_scope(before: &str, rest: &str) -> bool {
    before.is_empty() || rest.starts_with("<impl ") || before.ends_with(['<', '&'])
}

/// Returns the gaps that elide the template arguments that are at least `depth` deep.
fn gaps(brackets: &[Bracket], depth: usize, elides_parameters: bool) -> Vec<Gap> {
    let (mut gaps, mut outermost) = (Vec::<Gap>::new(), 0..0);
    for bracket in brackets {
        if bracket.inside.start >= outermost.end {
            outermost = bracket.inside.clone();
        }
        let goes = match bracket.is_parameters {
            true => elides_parameters && bracket.depth == 0,
            false => bracket.depth >= depth,
        };
        if goes && gaps.last().is_none_or(|it| it.range.end <= bracket.inside.start) {
            if let Some(previous) = gaps.last_mut().filter(|it| it.range.start >= outermost.start) {
                previous.hashed = None;
            }
            gaps.push(Gap { range: bracket.inside.clone(), hashed: Some(outermost.clone()) });
        }
    }
    gaps
}

/// Returns the length in characters of what `written` would return.
fn length(name: &str, gaps: &[Gap]) -> usize {
    let (mut length, mut done) = (0, 0);
    for gap in gaps {
        length += name[done..gap.range.start].chars().count() + 1;
        length += if gap.hashed.is_some() { HASH_CHARS } else { 0 };
        done = gap.range.end;
    }
    length + name[done..].chars().count()
}

fn written(name: &str, gaps: &[Gap]) -> String {
    let (mut short, mut done) = (String::new(), 0);
    for gap in gaps {
        short += &name[done..gap.range.start];
        match gap.hashed.clone() {
            Some(hashed) => short += &gap_with(crc32fast::hash(name[hashed].as_bytes())),
            None => short += GAP,
        }
        done = gap.range.end;
    }
    short + &name[done..]
}

#[cfg(test)]
mod tests {
    use super::super::tests::without_hashes;
    use super::*;

    /// Puts a long list in place of each `@` in `template`, and shortens the result.
    fn short(template: &str) -> String {
        without_hashes(&elided(&template.replace('@', &["Item"; 300].join(", "))).unwrap())
    }

    #[test]
    fn the_deepest_arguments_go_first_and_parameters_last() {
        assert_eq!(
            short("a::B<map<@>, int, set<@> >::f(int)"),
            "a::B<map<…>, int, set<…#> >::f(int)"
        );
        assert_eq!(short("B<@>::f<char>(B<@>&, int) const"), "B<…#>::f<char>(B<…#>&, int) const");
        assert_eq!(
            short("(anonymous namespace)::B<a_name_of_more_than_twenty_bytes>::f(@)"),
            "(anonymous namespace)::B<a_name_of_more_than_twenty_bytes>::f(…#)"
        );
    }

    #[test]
    fn operators_and_lambdas_are_not_taken_for_brackets() {
        for operator in OPERATORS {
            let name = format!("B<@>::operator{operator}(int)");
            assert_eq!(short(&name), name.replace('@', "…#"));
        }
        for name in [
            "operator<< <@>(int)",
            "B::operator()<(Kind)1, C<@> >(int)",
            "my_operator<@>::f()",
            "B<(1)<(2), ((1)>(2)), (8)>>(1), C<@> >::f<void (int)>(int)",
            "f<@>()::{lambda(C<@>)#2}::operator()(int) const",
        ] {
            assert_eq!(short(name), name.replace('@', "…#"));
        }
    }

    #[test]
    fn a_rust_method_keeps_its_type_and_trait() {
        for name in [
            "<a::Map<b::C<@>> as b::Iterator>::fold::<fn(u8) -> u8, c::D<@>>::{closure#0}",
            "core::ptr::<impl a::Trait for b::Type<@>>::f",
            "<(@) as a::Trait>::f",
        ] {
            assert_eq!(short(name), name.replace('@', "…#"));
        }
    }

    #[test]
    fn methods_share_their_class_and_instances_do_not() {
        let name = |last: &str, method: &str| {
            elided(&format!("B<{}{last}>::{method}()", "Item, ".repeat(300))).unwrap()
        };
        assert_eq!(name("int", "parse").replace("parse", "emit"), name("int", "emit"));
        assert_ne!(name("int", "parse"), name("char", "parse"));
    }

    #[test]
    fn a_name_without_brackets_keeps_both_ends() {
        let name = |middle| cut_in_the_middle(&format!("a{0}{middle}{0}z", "é".repeat(1000)));
        assert!(fits(&name(1)) && name(1).starts_with("aé") && name(1).ends_with("éz"));
        assert_ne!(name(1), name(2));
    }
}
