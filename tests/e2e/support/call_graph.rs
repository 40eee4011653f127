//! Checks on the programs whose names give their call graph: `a_b_c` is called only by `a_b`, and
//! `main` calls those of one letter.

use super::{Folded, Stack};

/// The program's own functions, outermost first, without their classes, parameters and files.
pub fn own_functions(stack: &Stack) -> Vec<&str> {
    let names = stack.frames.iter().filter_map(|frame| {
        let name = frame.strip_suffix("_[j]")?.split(['(', ' ']).next()?;
        // Ruby, PHP and Perl have the class or package first.
        let is_qualified = name.starts_with("Graph") || name == "Object#main";
        let name =
            name.rsplit(['#', '.', ':', '\\']).next().filter(|_| is_qualified).unwrap_or(name);
        let is_scripts = name == "main" || name.split('_').next()?.len() == 1;
        let is_javas = name.starts_with("graph.") && !name.contains("$$Lambda");
        name.rsplit('.')
            .next()
            .filter(|_| is_scripts && name.starts_with(char::is_lowercase) || is_javas)
    });
    names.collect()
}

pub fn is_whole_and_named(stack: &Stack) -> bool {
    // While a process gives back its memory, it has no user stack left.
    (stack.is_whole() || stack.has("exit_mmap_[k]") && !stack.has_part("[truncated"))
        && !["has gone]", "[anonymous", "may be missing"].iter().any(|it| stack.has_part(it))
}

impl Folded {
    #[track_caller]
    pub fn assert_no_impossible_caller(&self) {
        let is_possible = |pair: &[&str]| match (pair[1].len(), pair[1].rsplit_once('_')) {
            (_, Some((caller, _))) => pair[0] == caller,
            (1, None) => pair[0] == "main" || pair == ["r", "r"],
            _ => true,
        };
        // A frame says where callers may be missing, or stands for one whose name was dropped.
        let is_gap = |it: &String| it == "[callers may be missing]" || it.contains("has gone]");
        let is_sound = |frames: &[String]| {
            own_functions(&Stack { frames: frames.to_vec(), count: 1 }).windows(2).all(is_possible)
        };
        self.assert_share(1.0, |it| it.frames.split(is_gap).all(is_sound));
    }

    /// The stacks that have one of the program's own functions.
    pub fn only_in(&self, function: &str) -> Self {
        let stacks = self.stacks.iter().filter(|it| own_functions(it).contains(&function));
        Self::parse(&String::from_iter(
            stacks.map(|it| format!("{} {}\n", it.frames.join(";"), it.count)),
        ))
    }
}
