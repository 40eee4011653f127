//! Draws jumps as arrows in a margin.

use crate::order::SortRows;

/// Further jumps get no arrow. Their instructions still say where they go.
const MOST_LANES: usize = 6;

/// The margin of each of `rows` rows. A jump is from one row to another; short ones lie innermost.
pub fn margins(rows: usize, mut jumps: Vec<(usize, usize)>) -> Vec<String> {
    jumps.sort_rows_by_key(|&(from, to)| from.abs_diff(to));
    // Each row has its arrow's tip, and then the lanes from the innermost.
    let (mut cells, mut width) = (vec![[' '; MOST_LANES + 1]; rows], 0);
    for (from, to) in jumps.into_iter().filter(|(from, to)| from != to) {
        let (top, bottom) = (from.min(to), from.max(to));
        let is_free = |&lane: &usize| cells[top..=bottom].iter().all(|it| " ─".contains(it[lane]));
        let Some(lane) = (1..=MOST_LANES).find(is_free) else { continue };
        cells[top..bottom].iter_mut().for_each(|it| it[lane] = '│');
        for (row, corner) in [(top, '┌'), (bottom, '└')] {
            cells[row][..lane].iter_mut().filter(|it| **it == ' ').for_each(|it| *it = '─');
            cells[row][lane] = corner;
        }
        (cells[to][0], width) = ('>', width.max(lane + 1));
    }
    cells.iter().map(|it| it[..width].iter().rev().collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inner_loop_lies_inside_the_jump_over_it() {
        assert_eq!(margins(6, vec![(0, 4), (3, 1)]), ["┌──", "│┌>", "││ ", "│└─", "└─>", "   "]);
    }
}
