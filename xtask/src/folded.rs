/// The samples of the folded stacks that `wanted` accepts.
pub fn count(folded: &str, wanted: impl Fn(&str) -> bool) -> u64 {
    let stacks = folded.lines().filter_map(|line| line.trim_end().rsplit_once(' '));
    stacks
        .filter(|(stack, _)| wanted(stack))
        .filter_map(|(_, count)| count.parse::<u64>().ok())
        .sum()
}

pub fn share(folded: &str, wanted: impl Fn(&str) -> bool) -> f64 {
    count(folded, wanted) as f64 / count(folded, |_| true).max(1) as f64
}
