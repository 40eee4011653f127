//! Code that changes places, with events and without.

use super::scripted::{DELAY, Library, Process, Script, anonymous_at};
use crate::capture::EventKind;
use crate::model::{Nanos, Pid};

const PID: Pid = Pid(7);
const OTHER: Pid = Pid(8);
const HERE: u64 = 0x100_0000;
const THERE: u64 = 0x200_0000;
const ANONYMOUS: &str = "[truncated: no unwind info];[anonymous code]";

/// The libraries `old` and `new`, and a process that has been sampled in `old`.
fn running_old() -> (Library, Library, Script) {
    let (old, new, mut script) = (Library::with("old"), Library::with("new"), Script::new());
    script.attach(PID, Process { maps: vec![old.code_at(HERE)], ..Process::default() });
    script.sample(PID, HERE, 1);
    (old, new, script)
}

#[test]
fn while_events_add_up_proc_is_not_read() {
    let (_old, new, mut script) = running_old();
    script.mapped(PID, &new.code_at(THERE));
    script.event(EventKind::Forked { parent: PID, pid: OTHER, tid: OTHER });
    script.sample(OTHER, THERE, 2);
    script.event(EventKind::Executed { pid: OTHER, name: "next".into() });
    script.mapped(OTHER, &new.code_at(HERE));
    [OTHER, PID].into_iter().zip([1, 2]).for_each(|(pid, count)| script.sample(pid, HERE, count));
    assert_eq!(script.machine().looks, 0);
    assert_eq!(script.stacks(), ["old", "new", "new", "old"]);
}

#[test]
fn code_that_is_moved_over_other_code_has_its_own_name_from_the_first_sample() {
    let (_old, new, mut script) = running_old();
    script.mapped(PID, &new.code_at(THERE));
    script.set_maps(PID, &[new.code_at(HERE)]);
    script.sample(PID, HERE, 1);
    assert_eq!(script.stacks(), ["old", "new"]);
}

#[test]
fn code_that_is_moved_to_where_other_code_once_was_never_has_that_name() {
    let (_old, new, mut script) = running_old();
    script.mapped(PID, &new.code_at(THERE));
    script.set_maps(PID, &[new.code_at(THERE)]);
    script.sample(PID, THERE, 1);
    script.time += DELAY;
    script.set_maps(PID, &[new.code_at(HERE)]);
    (0..2).for_each(|_| script.sample(PID, HERE, 1));
    assert_eq!(script.stacks(), ["old", "new", "[truncated: address outside known code]", "new"]);
}

#[test]
fn code_that_changes_places_is_noticed_at_once_after_a_quiet_time_and_soon_otherwise() {
    for (is_busy, misnamed) in [(false, 0), (true, 398)] {
        let (old, new, mut script) = running_old();
        script.mapped(PID, &new.code_at(THERE));
        script.set_maps(PID, &[old.code_at(HERE), new.code_at(THERE)]);
        for round in 0..600 {
            if round == 100 {
                script.set_maps(PID, &[new.code_at(HERE), old.code_at(THERE)]);
            }
            script.map_changes += u32::from(is_busy || round == 100);
            script.sample(PID, HERE, 2);
        }
        assert_eq!(script.machine().looks, 1);
        let stacks = script.stacks();
        assert_eq!(stacks.iter().position(|it| it == "new"), Some(101 + misnamed));
        assert_eq!(stacks[600], "new");
    }
}

#[test]
fn code_that_another_process_maps_into_a_shared_address_space_has_its_own_name() {
    for is_followed in [true, false] {
        let (_old, new, mut script) = running_old();
        if is_followed {
            script.event(EventKind::Forked { parent: PID, pid: OTHER, tid: OTHER });
        }
        script.set_maps(PID, &[new.code_at(HERE)]);
        script.mapped(OTHER, &new.code_at(HERE));
        script.sample(PID, HERE, 1);
        assert_eq!(script.stacks(), ["old", "new"]);
    }
}

#[test]
fn a_child_with_memory_of_its_own_renames_nothing_in_its_parent() {
    let (_old, new, mut script) = running_old();
    script.event(EventKind::Forked { parent: PID, pid: OTHER, tid: OTHER });
    script.mapped(OTHER, &new.code_at(HERE));
    script.sample(PID, HERE, 1);
    assert_eq!(script.stacks(), ["old", "old"]);
}

#[test]
fn what_proc_shows_before_its_event_names_no_earlier_sample() {
    let (_old, new, mut script) = running_old();
    script.set_maps(PID, &[new.code_at(HERE)]);
    script.sample(PID, HERE, 2);
    script.mapped(PID, &new.code_at(HERE));
    script.sample(PID, HERE, 1);
    assert_eq!(script.stacks(), ["old", "[truncated: mappings changed]", "new"]);
}

#[test]
fn looks_that_find_nothing_grow_rare() {
    let (_old, _, mut script) = running_old();
    for count in 2..1002 {
        script.time += Nanos::from_millis(9);
        script.sample(PID, HERE, count);
    }
    // Seven until the pause is a second, and then one a second.
    assert_eq!(script.machine().looks, 16);
    assert!(script.stacks().iter().all(|it| it == "old"));
}

#[test]
fn anonymous_code_is_named_as_a_files_only_if_it_has_the_files_bytes() {
    let library = Library::with("copied");
    for (change, expected) in [(0, "copied"), (1, ANONYMOUS)] {
        let (mut script, mut bytes) = (Script::new(), library.bytes.clone());
        bytes[library.function as usize + 15] ^= change;
        let maps = vec![library.headers_before(HERE), anonymous_at(HERE)];
        script.attach(
            PID,
            Process { maps, memory: (HERE - Library::TEXT, bytes), ..Process::default() },
        );
        script.sample(PID, HERE, 1);
        assert_eq!(script.stacks(), [expected]);
    }
}

#[test]
fn text_keeps_its_names_when_a_copy_is_mapped_over_it() {
    let (old, _, mut script) = running_old();
    let (maps, memory) =
        (vec![old.headers_before(HERE), anonymous_at(HERE)], (HERE - Library::TEXT, old.bytes));
    script.machine().processes.insert(PID, Process { maps, memory, ..Process::default() });
    script.mapped(PID, &anonymous_at(HERE));
    script.sample(PID, HERE, 1);
    assert_eq!(script.stacks(), ["old", "old"]);
}
