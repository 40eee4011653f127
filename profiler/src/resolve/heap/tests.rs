use proptest::prelude::*;

use super::*;
use crate::model::{HeapSum, Id, TrackId};
use crate::testing::seeded;

const PAGE: u64 = 1 << 16;

fn record(op: u32, time: u64, address: u64, size: u64) -> HeapRecord {
    HeapRecord { op, time, address, size, ..HeapRecord::default() }
}

fn site(number: usize) -> Context {
    (TrackId::from_index(number), None, None)
}

fn end_chunk(heap: &mut Heap, profile: &mut Profile) {
    profile.chunks.push(Chunk { heap: heap.take_changes(), ..Chunk::default() });
}

fn by_site(sum: HeapSum, profile: &Profile) -> [u64; 3] {
    let amounts = FxHashMap::from_iter(sum.amounts(profile));
    std::array::from_fn(|number| amounts.get(&site(number)).copied().unwrap_or(0))
}

fn extreme() -> impl Strategy<Value = u64> {
    prop_oneof![0..4_u64, (0..8_u64).prop_map(|it| it * PAGE), u64::MAX - 2..=u64::MAX]
}

proptest! {
    #![proptest_config(seeded())]

    /// A target can report what it likes by the library's system call.
    #[test]
    fn any_reports_leave_no_more_live_than_was_allocated(
        calls in prop::collection::vec((1..=op::PROTECT, extreme(), extreme(), extreme()), 0..300),
        interval in prop::sample::select(&[1, 1 << 19]),
    ) {
        let (mut heap, mut profile) = (Heap::new(interval), Profile::default());
        for (time, (op, address, size, old_address)) in (1..).zip(calls) {
            let record = HeapRecord { old_address, old_size: size / 2, ..record(op, time, address, size) };
            heap.apply(&record, record.allocates().then(|| site(time as usize % 3)));
        }
        end_chunk(&mut heap, &mut profile);
        let [live, allocated] = [HeapSum::LIVE, HeapSum::ALLOCATED].map(|it| by_site(it, &profile));
        prop_assert!(live.iter().zip(allocated).all(|(&live, allocated)| live <= allocated));
    }

    #[test]
    fn summing_in_slices_keeps_the_totals_the_peak_and_each_free_with_its_allocation(
        calls in prop::collection::vec((0..60_u64, 0..3_usize, 0..900_u64, 0..5), 0..1500),
    ) {
        let (mut heap, mut profile) = (Heap::new(1), Profile::default());
        let (mut held, mut allocated, mut peak) = ([None::<(usize, u64)>; 60], [0; 3], 0);
        for (number, &(address, at, size, kind)) in (1..).zip(&calls) {
            let time = 1000 * number;
            heap.apply(&record(op::FREE, time, address, 0), None);
            match kind {
                0 => heap.apply(&record(op::KEPT, time + 5, address, 0), None),
                1 => held[address as usize] = None,
                _ => {
                    heap.apply(&record(op::COUNTED, time + 5, address, size), Some(site(at)));
                    held[address as usize] = Some((at, size));
                    allocated[at] += size;
                }
            }
            peak = held.iter().flatten().map(|it| it.1).sum::<u64>().max(peak);
            if number % 600 == 0 {
                end_chunk(&mut heap, &mut profile);
            }
        }
        end_chunk(&mut heap, &mut profile);
        let live = std::array::from_fn(|at| held.iter().flatten().filter(|it| it.0 == at).map(|it| it.1).sum());
        prop_assert_eq!([HeapSum::ALLOCATED, HeapSum::LIVE].map(|it| by_site(it, &profile)), [allocated, live]);
        prop_assert_eq!(by_site(HeapSum::held_at(profile.time_of_heap_peak()), &profile).iter().sum::<u64>(), peak);
        let mut cohorts = FxHashMap::<_, i128>::default();
        for change in profile.heap_changes() {
            let left = cohorts.entry((change.context(), change.born)).or_default();
            *left += change.growth();
            prop_assert!(*left >= 0);
        }
    }

    #[test]
    fn each_page_belongs_to_its_last_mapping(
        calls in prop::collection::vec((0..20_u64, 1..9_u64, prop::option::of(0..3_usize)), 0..30),
    ) {
        let (mut heap, mut profile, mut pages) = (Heap::new(1), Profile::default(), [None; 30]);
        for (time, &(first, count, at)) in (0..).zip(&calls) {
            let op = if at.is_some() { op::MAP } else { op::UNMAP };
            heap.apply(&record(op, time, first * PAGE, count * PAGE), at.map(site));
            pages[first as usize..][..count as usize].fill(at);
        }
        end_chunk(&mut heap, &mut profile);
        let truth = std::array::from_fn(|at| PAGE * pages.iter().filter(|it| **it == Some(at)).count() as u64);
        prop_assert_eq!(by_site(HeapSum { of_mappings: true, ..HeapSum::LIVE }, &profile), truth);
        prop_assert_eq!(by_site(HeapSum::ALLOCATED, &profile), [0; 3]);
    }
}

#[test]
fn thinning_favours_no_size_and_leaves_nothing_of_a_site_that_frees_all() {
    let (mut heap, mut profile) = (Heap::new(1), Profile::default());
    heap.blocks.limit = 10_000;
    let size = |address: u64| if address.is_multiple_of(4) { 100 } else { 900 };
    for address in 0..40_000 {
        heap.apply(
            &record(op::COUNTED, address, address, size(address)),
            Some(site(address as usize % 2)),
        );
        heap.blocks.thin_if_full();
    }
    assert!(heap.blocks.values_mut().count() <= 10_000);
    for address in (0..40_000).filter(|&it| size(it) == 900) {
        heap.apply(&record(op::FREE, 50_000, address, 0), None);
    }
    end_chunk(&mut heap, &mut profile);
    let [small, freed, _] = by_site(HeapSum::LIVE, &profile);
    assert!((800_000..1_200_000).contains(&small) && freed == 0, "{small} {freed}");
}
