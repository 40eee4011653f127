//! Finds where a function begins and ends in its source, by its name and its indentation. That
//! needs no debug information, and serves every language.

use std::ops::RangeInclusive;

/// How far a function is taken to reach beyond its sampled lines.
const REACH: usize = 300;
/// Shown around the sampled lines of what is no function's body, such as a macro.
pub const CONTEXT: usize = 3;

/// The numbers of the lines of the function called `name`, which has samples in `sampled`.
pub fn extent(
    text: &[String],
    name: &str,
    sampled: RangeInclusive<usize>,
) -> RangeInclusive<usize> {
    let (first, last) = (*sampled.start(), *sampled.end());
    let around = first.saturating_sub(CONTEXT).max(1)..=(last + CONTEXT).min(text.len()).max(last);
    let line = |number: usize| text.get(number - 1).map_or("", String::as_str);
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let Some(word) = name.rsplit(|c| !is_word(c)).find(|it| !it.is_empty()) else { return around };
    let is_head = |&number: &usize| {
        let head = line(number);
        let is_call = head.trim_end().ends_with(';') && !head.contains('{');
        head.split(|c| !is_word(c)).any(|it| it == word)
            && !is_call
            && (number == first
                || indentation(head) < indentation(line(first))
                || opens_body(line(first)))
    };
    let candidates = (first.saturating_sub(REACH).max(1)..=first).rev().filter(is_head);
    // A recursive call has the name too, and is indented further than the head.
    let mut candidates = candidates.peekable();
    let Some(mut head) = candidates.next() else { return around };
    while let Some(outer) = candidates.next_if(|&it| is_around(text, it, head)) {
        head = outer;
    }
    let is_outside = |&number: &usize| {
        let text = line(number);
        !is_blank(text) && !opens_body(text) && indentation(text) <= indentation(line(head))
    };
    let end = (last.max(head + 1)..=text.len().min(last + REACH)).find(is_outside);
    let end = match end {
        Some(end)
            if line(end).trim_start().starts_with(['}', ')']) || line(end).trim() == "end" =>
        {
            end
        }
        Some(end) => end - 1,
        None => text.len().min(last + REACH),
    };
    head..=(last..=end).rfind(|&it| !line(it).trim().is_empty()).unwrap_or(last)
}

/// Whether all from `outer` down to `inner` is indented under `outer`.
fn is_around(text: &[String], outer: usize, inner: usize) -> bool {
    let mut inside =
        text[outer..inner.min(text.len())].iter().filter(|it| !is_blank(it) && !opens_body(it));
    inside.all(|it| indentation(it) > indentation(&text[outer - 1]))
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// Labels and preprocessor lines stand at the margin, inside a function too.
fn is_blank(line: &str) -> bool {
    let line = line.trim();
    let is_label = line.strip_suffix(':').is_some_and(|it| !it.contains(' '));
    line.is_empty() || line.starts_with('#') && !line.starts_with("#[") || is_label
}

/// The rest of a head that takes several lines.
fn opens_body(line: &str) -> bool {
    let line = line.trim();
    line == "{" || line == "where" || line.starts_with(')') && line.ends_with(['{', ':'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_reaches_from_its_head_to_its_end() {
        let c = "int fib(int);\n\nint\nfib(int n)\n{\n  if (n < 2)\n    return n;\nagain:\n  return fib(n - 1) +\n    fib(n - 2);\n}\nint other;";
        let python =
            "class A:\n  def run(self):\n    a()\n\n    b()\n\n  def other(self):\n    run()";
        let rust = "impl A {\n    fn run(\n        a: u8,\n    ) -> u8 {\n        a\n    }\n}";
        for (text, name, sampled, expected) in [
            (c, "fib", 10..=10, 4..=11),
            (c, "fib", 5..=6, 4..=11),
            (python, "A.run", 3..=3, 2..=5),
            (rust, "A::run", 5..=5, 2..=6),
            (python, "<lambda>", 5..=5, 2..=8),
            (python, "gone", 20..=21, 17..=21),
        ] {
            let lines = Vec::from_iter(text.lines().map(String::from));
            assert_eq!(extent(&lines, name, sampled), expected, "{name}");
        }
    }
}
