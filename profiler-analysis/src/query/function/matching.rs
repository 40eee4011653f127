//! Finds each function of one profile in another, although addresses, folders and even the names
//! of modules change between builds.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::labels::{Family, Label};
use super::places::{common_ending, components, file_name};
use super::sources::defines_functions;
use super::{FunctionId, Functions};
use crate::query::Query;

/// One function's copies in one profile.
struct Copies<'a> {
    origin: Option<&'a str>,
    family: Family,
    ids: Vec<FunctionId>,
}

/// One function, before and after.
type Pair<'a> = [Option<Copies<'a>>; 2];

/// Gives the same unique label to the functions that are the same in both.
pub fn match_functions(queries: &mut [Query; 2]) {
    let mut labels = [FxHashMap::default(), FxHashMap::default()];
    let files = queries.each_ref().map(|query| {
        let files =
            query.labels.used.iter().filter_map(|&id| query.functions.file(query.profile, id));
        FxHashSet::from_iter(files.map(file_name))
    });
    for (name, ids) in by_name(queries) {
        let copies = [0, 1].map(|side| copies(&queries[side], &ids[side]));
        let pairs = pair_up(copies, &files);
        // The later build's path is the one that people have at hand.
        let shown = Vec::from_iter(pairs.iter().filter_map(|pair| {
            let side = usize::from(pair[1].is_some());
            Some((&queries[side].functions, queries[side].profile, pair[side].as_ref()?.ids[0]))
        }));
        let places = if pairs.len() > 1 { Functions::places(&shown) } else { vec![None] };
        for (pair, place) in pairs.iter().zip(places) {
            let members = || {
                (0..2).flat_map(|side| {
                    pair[side].iter().flat_map(move |it| it.ids.iter().map(move |&id| (side, id)))
                })
            };
            let needed = |(side, id): (usize, _)| {
                queries[side]
                    .labels
                    .of(&queries[side].functions, id)
                    .is_some_and(|it| it.needs_place)
            };
            // One that is in a single profile would be taken for its namesake in the other.
            let is_alone =
                |pair: &Pair, side: usize| pair[side].is_some() && pair[1 - side].is_none();
            let has_rival = (0..2)
                .any(|side| is_alone(pair, side) && pairs.iter().any(|it| is_alone(it, 1 - side)));
            let needs_place = members().any(needed) || has_rival;
            for (side, id) in members() {
                let name = (queries[side].functions.name(id) != name).then(|| name.to_owned());
                if name.is_some() || place.is_some() {
                    labels[side].insert(id, Label { name, place: place.clone(), needs_place });
                }
            }
        }
    }
    queries.iter_mut().zip(labels).for_each(|(query, labels)| query.labels.replace(labels));
}

/// A name that one profile has only as an alias goes under that function's name. Folded stacks have
/// places in their names, so a function that they have under its label goes under that.
fn by_name(queries: &[Query; 2]) -> BTreeMap<String, [Vec<FunctionId>; 2]> {
    let names = queries.each_ref().map(|query| {
        FxHashSet::from_iter(query.labels.used.iter().map(|&id| query.functions.name(id)))
    });
    let by_alias = queries.each_ref().map(|query| {
        let of = |&id| query.functions.aliases(query.profile, id).map(move |it| (it, id));
        FxHashMap::from_iter(query.labels.used.iter().flat_map(of))
    });
    let mut all = BTreeMap::<String, [Vec<FunctionId>; 2]>::new();
    for (side, query) in queries.iter().enumerate() {
        for &id in &query.labels.used {
            let (own, label, other) = (query.functions.name(id), query.label(id), 1 - side);
            let has_aliases = query.functions.aliases(query.profile, id).next().is_some();
            // perf prints glibc's internal names.
            let name = match by_alias[other].get(own.trim_start_matches("__GI_")) {
                _ if names[other].contains(&*label) => &*label,
                Some(&twin) if !has_aliases => queries[other].functions.name(twin),
                _ => own,
            };
            all.entry(name.into()).or_default()[side].push(id);
        }
    }
    all
}

fn copies<'a>(query: &Query<'a>, namesakes: &[FunctionId]) -> Vec<Copies<'a>> {
    let (functions, profile) = (&query.functions, query.profile);
    let mut all = BTreeMap::<(Family, Vec<&str>), Copies>::new();
    for &id in namesakes {
        let (family, origin) = (functions.family(profile, id), functions.origin(profile, id));
        let key = (family, components(origin.unwrap_or_default()).collect());
        all.entry(key).or_insert(Copies { origin, family, ids: Vec::new() }).ids.push(id);
    }
    // What has no origin joins the only function that it can be a copy of.
    let mut all = Vec::from_iter(all.into_values());
    for family in all.chunk_by_mut(|a, b| a.family == b.family) {
        if let [Copies { origin: None, ids, .. }, only] = family {
            only.ids.append(ids);
        }
    }
    all.retain(|it| !it.ids.is_empty());
    all
}

/// `files` has the names of all the source files in each profile.
fn pair_up<'a>(sides: [Vec<Copies<'a>>; 2], files: &[FxHashSet<&str>; 2]) -> Vec<Pair<'a>> {
    let mut by_file = FxHashMap::<(Family, Option<&str>), Vec<usize>>::default();
    for (at, it) in sides[1].iter().enumerate() {
        by_file.entry((it.family, it.origin.map(file_name))).or_default().push(at);
    }
    let mut candidates = Vec::new();
    for (before, old) in sides[0].iter().enumerate() {
        for &after in by_file.get(&(old.family, old.origin.map(file_name))).into_iter().flatten() {
            let paths = old.origin.zip(sides[1][after].origin);
            candidates.push((Reverse(paths.map(|(a, b)| common_ending(a, b))), before, after));
        }
    }
    candidates.sort_unstable();
    let mut left = sides.map(|side| Vec::from_iter(side.into_iter().map(Some)));
    let mut pairs: Vec<Pair> = Vec::new();
    for (_, before, after) in candidates {
        if left[0][before].is_some() && left[1][after].is_some() {
            pairs.push([left[0][before].take(), left[1][after].take()]);
        }
    }

    for family in [Family::Native, Family::Kernel, Family::Managed] {
        let [before, after] = left.each_mut().map(|side| {
            Vec::from_iter(side.iter_mut().filter_map(|it| it.take_if(|it| it.family == family)))
        });
        // A file that both profiles have was not renamed.
        let stays = |it: &Copies, other: usize| {
            it.origin
                .is_some_and(|it| defines_functions(it) && files[other].contains(file_name(it)))
        };
        let is_renamed = match (&before[..], &after[..]) {
            ([old], [new]) => !stays(old, 1) && !stays(new, 0),
            _ => false,
        };
        // An import without files or modules has all namesakes as one.
        let is_placeless = |side: &[Copies]| matches!(side, [Copies { origin: None, .. }]);
        if is_renamed || is_placeless(&before) || is_placeless(&after) {
            pairs.push([before, after].map(|side| side.into_iter().reduce(joined)));
        } else {
            pairs.extend(before.into_iter().map(|it| [Some(it), None]));
            pairs.extend(after.into_iter().map(|it| [None, Some(it)]));
        }
    }
    pairs
}

fn joined<'a>(mut one: Copies<'a>, other: Copies<'a>) -> Copies<'a> {
    one.ids.extend(other.ids);
    one
}
