//! What `--show` and its companions hide, and what they must not change.

use proptest::prelude::*;
use regex::Regex;

use super::*;
use crate::testing::{any_profile, seeded};

fn stacks(profile: &Profile, show: Show) -> String {
    let (mut query, mut text) = (Query::new(profile), Vec::new());
    query.show(show);
    Format::Folded.write(&mut query, SHAPE, &mut text).unwrap();
    String::from_utf8(text).unwrap().replace("_[j]", "")
}

fn showing(frames: Frames) -> Show {
    Show { frames, ..Show::default() }
}

/// How `auto` and `own` show one stack.
fn both(frames: &[&str]) -> [String; 2] {
    let profile = sampled(&[(&format!("p;{}", frames.join(";")), 1)]);
    [Frames::Auto, Frames::Own]
        .map(|it| stacks(&profile, showing(it)).replace(" 1\n", "").replacen("p;", "", 1))
}

const START: &str =
    "_start@/bin/app;__libc_start_main@/lib/libc.so.6;__libc_start_call_main@/lib/libc.so.6";

#[test]
fn a_python_stack_has_its_own_frames_and_the_native_leaf() {
    let native = |names: &str| {
        Vec::from_iter(names.split(' ').map(|it| format!("{it}@/usr/bin/python3.11"))).join(";")
    };
    let [start, between, last] = [
        "Py_BytesMain _PyRun_SimpleFileObject _PyEval_EvalFrameDefault",
        "[python3.11+0x10] builtin_sum _PyEval_EvalFrameDefault",
        "_PyObject_MakeTpCall",
    ]
    .map(native);
    let site = "/v/lib/python3.11/site-packages/numpy";
    let path = format!("{START};{start};<module a.py>@/job/a.py;{between};fit@/job/a.py");
    let library = format!("norm@{site}/linalg.py;{last};dot@{site}/core.so;malloc@/lib/libc.so.6");
    assert_eq!(
        both(&[&path, &library]),
        ["<module a.py>;fit;norm;dot;malloc", "<module a.py>;fit"]
    );
    assert_eq!(
        both(&[&path, &native("PyObject_Call list_sort [python3.11+0x20]")])[0],
        "<module a.py>;fit;list_sort"
    );
    let collected =
        format!("{};close@/job/a.py", native("PyList_New gc_collect_main slot_tp_finalize"));
    assert_eq!(both(&[&path, &collected])[0], "<module a.py>;fit;gc_collect_main;close");
}

#[test]
fn an_async_runtime_is_hidden_above_a_task_and_shown_where_it_does_the_work() {
    let runtime = "clone3@/lib/libc.so.6;start_thread@/lib/libc.so.6;core::ops::function::FnOnce::call_once{{vtable.shim}}@app;\
        tokio::runtime::scheduler::multi_thread::worker::run@app";
    let task = "tokio::runtime::task::harness::poll@app;shop::serve::{{closure}}@app;serde_json::ser::to_vec@app";
    assert_eq!(
        both(&[runtime, task]),
        ["shop::serve::{{closure}};serde_json::ser::to_vec", "shop::serve::{{closure}}"]
    );
    let parked = both(&[runtime, "syscall@/lib/libc.so.6"]);
    assert_eq!(parked, ["tokio::runtime::scheduler::multi_thread::worker::run;syscall", "syscall"]);
}

#[test]
fn only_the_standard_librarys_inlined_code_and_the_kernels_entry_are_hidden() {
    let profile = read(
        "app;main;core::iter::fold_[i];app::step_[i];core::intrinsics::likely_[i] 1
         app;main;std::sort;write;entry_SYSCALL_64_after_hwframe_[k];do_syscall_64_[k];vfs_write_[k] 2",
    );
    assert_eq!(
        stacks(&profile, showing(Frames::Auto)),
        "app;main;app::step_[i] 1\napp;main;std::sort;write;vfs_write_[k] 2\n"
    );
    assert!(
        stacks(&profile, Show { no_inlines: true, ..Show::default() }).starts_with("app;main 1\n")
    );
    let mut query = Query::new(&profile);
    query.show(ShowOptions::default().for_people());
    let note = "Hidden: system-call entry and inlined library frames. See them with --show all";
    assert_eq!(query.hidden_note().as_deref(), Some(note));
    query.show(ShowOptions::default().for_programs());
    assert_eq!(query.hidden_note(), None);
}

#[test]
fn a_hidden_frames_cost_is_on_the_line_that_called_it() {
    let profile = sampled(&[("app;main@app@main.c:7;qsort@/lib/libc.so.6@qsort.c:99", 3)]);
    let mut query = Query::new(&profile);
    query.show(showing(Frames::Own));
    for name in [None, Some("main")] {
        let lines = query.lines(name).unwrap().rows;
        assert_eq!(
            Vec::from_iter(lines.iter().map(|(line, share)| (line.number, share.own.samples()))),
            [(7, 3)]
        );
    }
}

#[test]
fn recursion_folds_whether_it_is_direct_or_a_cycle() {
    let profile = read("main;a;a;a;b 1\nmain;x;y;x;y;x;y;z 2\nmain;x;y;x 4\n");
    assert_eq!(
        stacks(&profile, Show { fold_recursion: true, ..Show::default() }),
        "main;a;b 1\nmain;x;y;x 4\nmain;x;y;z 2\n"
    );
}

#[test]
fn callees_are_merged_from_every_caller() {
    let profile = read("main;a;f;g 1\nmain;b;f;g 2\nmain;f;h;f 4\nmain;g 8\n");
    let rows = rows(&profile, &Request { function: Some("f"), ..request(View::Callees) });
    let rows =
        Vec::from_iter(rows.iter().map(|it| {
            format!("{} {} {}", it["depth"], it["name"].as_str().unwrap(), it["samples"])
        }));
    assert_eq!(rows, ["0 f 7", "1 h 4", "2 f 4", "1 g 3"]);
}

#[test]
fn the_flat_view_sorts_by_either_cost() {
    let first = |sort| {
        rows(&read("main;f 3\nmain 1"), &Request { sort, ..request(View::Flat) })[0]["name"].take()
    };
    assert_eq!([None, Some(report::Sort::Total)].map(first), ["f", "main"]);
}

/// Each thread is blocked for a second in one function, and has so many samples.
fn blocked(threads: &[(&str, u64)]) -> Profile {
    let stacks = Vec::from_iter(threads.iter().map(|(name, _)| format!("app;{name}@app")));
    let mut profile =
        sampled(&Vec::from_iter(stacks.iter().zip(threads).map(|(stack, it)| (&**stack, it.1))));
    profile.info.measures = Measures::recorded(String::new(), true);
    for (at, (name, _)) in threads.iter().enumerate() {
        let frame = add_frame(&mut profile, &format!("{name}@app"));
        let (track, stack) = (TrackId::from_index(at), profile.intern_stack([frame]));
        let (start, length, kind, waker) =
            (Nanos(0), millis(1000), BlockKind::Wait, Waker::Unknown);
        let block = Block {
            start,
            length,
            track,
            stack,
            marks: None,
            kind,
            waker,
            cause: Default::default(),
            is_estimate: false,
        };
        profile.chunks[0].blocks.push(block);
    }
    profile
}

#[test]
fn idle_threads_are_left_out_for_people_unless_they_are_stuck_or_all_there_is() {
    let view = |profile: &Profile, show| {
        let mut query = Query::new(profile);
        query.show(show);
        (
            query.whole().time(Measure::Wait).seconds(),
            query.threads().len(),
            query.hidden_note(),
            query.measures.main,
        )
    };
    let usual = ShowOptions::default();
    let profile = blocked(&[("serve", 100), ("park", 0), ("park", 1), ("pthread_mutex_lock", 0)]);
    let note = Some("Hidden: 2 idle threads (2.00 s). See them with --idle".into());
    assert_eq!(view(&profile, usual.for_people()), (2.0, 2, note, Measure::Cpu));
    for show in [usual.for_programs(), ShowOptions { idle: true, ..usual.clone() }.for_people()] {
        assert_eq!(view(&profile, show), (4.0, 4, None, Measure::Cpu));
    }
    assert_eq!(
        view(&blocked(&[("park", 0), ("park", 0)]), usual.for_people()),
        (2.0, 2, None, Measure::Wall)
    );
}

#[test]
fn a_range_inside_a_wait_that_someone_ended_does_not_make_its_thread_idle() {
    let mut profile = blocked(&[("serve", 100), ("park", 0), ("park", 0)]);
    profile.info.skipped = millis(1);
    profile.chunks[0].blocks[1].waker = Waker::Thread(TrackId::from_index(0));
    let mut query = Query::new(&profile);
    query.show(ShowOptions::default().for_people());
    assert_eq!([1, 2].map(|it| query.is_left_out_as_idle(TrackId::from_index(it))), [false, true]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn hiding_changes_no_total_and_empties_no_stack(profile in any_profile(), frames in 0..3_usize, hide in 0..3_usize, flags: [bool; 2]) {
        let hide = Vec::from_iter([None, Some("step|stride"), Some(".")][hide].map(|it| Regex::new(it).unwrap()));
        let frames = [Frames::Auto, Frames::Own, Frames::All][frames];
        let show = Show { frames, hide, no_inlines: flags[0], fold_recursion: flags[1], ..Show::default() };
        let mut query = Query::new(&profile);
        let whole = query.whole();
        query.show(show.clone());
        prop_assert_eq!(query.flat(Group::Function).iter().map(|it| it.1.own).sum::<Cost>(), whole);
        prop_assert_eq!(query.lines(None).unwrap().rows.iter().map(|it| it.1.own).sum::<Cost>(), whole);
        for stack in Vec::from_iter(query.costs.iter().filter_map(|it| it.stack)) {
            prop_assert!(!query.functions_of(Some(stack)).is_empty());
        }
        // pprof is shown the same frames.
        let mut file = Vec::new();
        Format::Pprof.write(&mut query, SHAPE, &mut file).unwrap();
        let depths = |query: &mut Query| {
            let mut depths = BTreeMap::<usize, Cost>::new();
            for entry in query.costs.clone().into_iter().filter(|it| !it.cost.is_zero()) {
                *depths.entry(query.functions_of(entry.stack).len()).or_default() += entry.cost;
            }
            depths
        };
        prop_assert_eq!(depths(&mut Query::new(&read(file))), depths(&mut query));
    }

    #[test]
    fn folding_recursion_changes_no_functions_row(profile in any_profile()) {
        let mut query = Query::new(&profile);
        let before = BTreeMap::from_iter(query.flat(Group::Function));
        query.show(Show { fold_recursion: true, ..Show::default() });
        prop_assert_eq!(BTreeMap::from_iter(query.flat(Group::Function)), before);
    }
}
