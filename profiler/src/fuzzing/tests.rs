//! Each target on its seeds with a few bytes changed. Remotery's codec has such a test of its own.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;

use super::*;
use crate::testing::seeded;

fn survives_mutation(target: &Target) {
    let seeds = (target.seeds)();
    for (number, seed) in seeds.iter().enumerate() {
        assert!((target.run)(seed), "seed {number} is refused");
    }
    // Digits are among the few changes that leave JSON well formed.
    let byte =
        prop_oneof![any::<u8>(), prop::sample::select(&[0, 1, 0x7f, 0x80, 0xff]), b'0'..=b'9'];
    let changes = prop::collection::vec((any::<Index>(), byte, 1..9_usize), 1..3);
    let accepted = std::cell::Cell::new(0);
    let try_one = |(mut input, changes): (Vec<u8>, Vec<(Index, u8, usize)>)| {
        for (at, byte, count) in changes {
            let at = at.index(input.len());
            // Half are single bytes, and the rest up to a word.
            let count = if count % 2 == 1 { 1 } else { count };
            input[at..].iter_mut().take(count).for_each(|it| *it = byte);
        }
        accepted.update(|count| count + u32::from((target.run)(&input)));
        Ok(())
    };
    TestRunner::new(seeded()).run(&(prop::sample::select(seeds), changes), try_one).unwrap();
    assert!(accepted.get() >= 8, "only {} mutants got past the first checks", accepted.get());
}

macro_rules! mutation_tests {
    ($($name:ident: $target:ident),* $(,)?) => {$(
        #[test]
        fn $name() {
            survives_mutation(&$target);
        }
    )*};
}

mutation_tests! {
    a_damaged_recording_is_refused_or_shown: RECORDING,
    damaged_folded_stacks_are_refused_or_shown: FOLDED,
    damaged_perf_script_text_is_refused_or_shown: PERF_SCRIPT,
    damaged_perf_data_is_refused_or_shown: PERF_DATA,
    damaged_json_is_refused_or_shown: JSON,
    a_damaged_pprof_is_refused_or_shown: PPROF,
    a_damaged_rbin_is_refused_or_shown: RBIN,
    scribbled_rings_are_played_to_their_ends: MARKS,
    a_damaged_program_gives_rows_in_order: UNWIND,
    damaged_symbol_tables_name_what_they_can: SYMBOLS,
    damaged_notes_name_only_real_registers: USDT,
    a_damaged_perf_map_is_the_same_in_pieces: PERF_MAP,
    a_damaged_jitdump_is_followed_as_far_as_it_goes: JITDUMP,
    a_damaged_symbol_has_a_name_that_fits: NAMES,
    any_memory_is_walked_to_an_end: WALKERS,
}
