//! What functions are called where they are shown.
//!
//! A function goes by its name. Where another has the same, its file or module is added, as in
//! `load (config.py)`.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

use super::places::{components, distinct_endings, file_name};
use super::{FunctionId, FunctionKind, Functions, short_name};
use crate::model::{CodeKind, Id, Profile, StackId, StackTotal, StringId};
use crate::query::Query;
use crate::text::hex;

/// Every program has its own copies of what these declare.
const STANDARD_SCOPES: [&str; 5] = ["std::", "core::", "alloc::", "__gnu_cxx::", "__rustc::"];

#[derive(Clone, Debug, Default)]
pub struct Label {
    /// Replaces the function's own name, when another profile knows it by an alias.
    pub name: Option<String>,
    pub place: Option<String>,
    /// Its namesake is another function in the same process, so that without its place a graph
    /// would take the two for one.
    pub needs_place: bool,
}

#[derive(Default)]
pub struct Labels {
    /// The functions that the query's costs are in, none of them as inlined.
    pub used: Vec<FunctionId>,
    /// Only for those that do not just go by their names.
    special: FxHashMap<FunctionId, Label>,
}

/// Folded stacks tell these apart by their suffixes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Family {
    Native,
    Kernel,
    Managed,
}

impl Functions {
    pub(super) fn family(&self, profile: &Profile, id: FunctionId) -> Family {
        match self.get(id).kind {
            FunctionKind::Code(CodeKind::Kernel) => Family::Kernel,
            FunctionKind::Code(CodeKind::Jit) => Family::Managed,
            _ if self.language(profile, id).is_some_and(|it| it.is_managed()) => Family::Managed,
            _ => Family::Native,
        }
    }

    /// The dynamic loader has its own `_start`, and its own copy of a part of libc.
    pub fn is_loaders(&self, profile: &Profile, id: FunctionId) -> bool {
        self.module(profile, id).is_some_and(|it| file_name(it).starts_with("ld-"))
    }

    /// Where its code comes from: namesakes of one origin are copies of one function. `None` for
    /// what is the same everywhere, or has no place.
    pub(super) fn origin<'a>(&self, profile: &'a Profile, id: FunctionId) -> Option<&'a str> {
        let (name, module) = (self.name(id), self.module(profile, id).map(file_name));
        let is_standard =
            STANDARD_SCOPES.iter().any(|it| name.trim_start_matches('<').starts_with(it));
        let is_common = is_standard || self.is_loaders(profile, id) || name.ends_with("@plt");
        self.file(profile, id).or(module).filter(|_| !is_common)
    }

    /// For each of some namesakes, the least that tells it from the others.
    pub(super) fn places(profile_of: &[(&Self, &Profile, FunctionId)]) -> Vec<Option<String>> {
        let modules = Vec::from_iter(profile_of.iter().map(|&(all, profile, id)| {
            let is_kernels = all.family(profile, id) == Family::Kernel;
            all.module(profile, id).or(is_kernels.then_some("kernel"))
        }));
        let files =
            Vec::from_iter(profile_of.iter().map(|&(all, profile, id)| all.file(profile, id)));
        let endings = distinct_endings(&modules).into_iter().zip(distinct_endings(&files));
        let mut places = Vec::from_iter(endings.map(|(module, file)| module.or(file)));
        for (at, &(all, profile, id)) in profile_of.iter().enumerate() {
            let Some(module) = all.get(id).module.filter(|_| places[at].is_none()) else {
                continue;
            };
            // Two builds at one path, or one of several files in each of several modules.
            let module = &profile.modules[module];
            let build = hex(module
                .build_id
                .first_chunk::<3>()
                .map_or(&module.fingerprint.to_le_bytes()[..3], |it| it));
            let file = files[at].map(|it| format!("{} in ", file_name(it))).unwrap_or_default();
            places[at] = Some(format!("{file}{}, build {build}", module.file_name()));
        }
        places
    }
}

impl Labels {
    pub fn new(profile: &Profile, functions: &mut Functions, costs: &[StackTotal]) -> Self {
        let used = used_functions(profile, functions, costs);

        let mut by_name = used.clone();
        by_name.sort_unstable_by_key(|&id| functions.get(id).name);
        let (mut special, mut rivals) = (FxHashMap::default(), FxHashSet::default());
        for namesakes in by_name.chunk_by(|&a, &b| functions.get(a).name == functions.get(b).name) {
            if namesakes.len() > 1 {
                let all = Vec::from_iter(namesakes.iter().map(|&id| (&*functions, profile, id)));
                let labels = Functions::places(&all)
                    .into_iter()
                    .map(|place| Label { place, ..Label::default() });
                special.extend(namesakes.iter().copied().zip(labels));
                rivals.extend(conflicting(profile, functions, namesakes));
            }
        }
        if !rivals.is_empty() {
            for id in conflicts_within_processes(profile, functions, costs, &rivals) {
                special.entry(id).and_modify(|label: &mut Label| label.needs_place = true);
            }
        }
        Self { used, special }
    }

    pub(super) fn of(&self, functions: &Functions, id: FunctionId) -> Option<&Label> {
        if self.special.is_empty() { None } else { self.special.get(&functions.as_called(id)?) }
    }

    pub(super) fn replace(&mut self, special: FxHashMap<FunctionId, Label>) {
        self.special = special;
    }
}

fn used_functions(
    profile: &Profile,
    functions: &mut Functions,
    costs: &[StackTotal],
) -> Vec<FunctionId> {
    let (mut stacks, mut frames) =
        (vec![false; profile.stacks.len()], vec![false; profile.frames.len()]);
    for entry in costs {
        let is_new = |id: &StackId| !std::mem::replace(&mut stacks[id.index()], true);
        for id in profile.stack_and_callers(entry.stack).take_while(is_new) {
            frames[profile.stacks[id].frame.index()] = true;
        }
    }
    let mut used = Vec::new();
    for (frame, _) in profile.frames.iter().filter(|(id, _)| frames[id.index()]) {
        used.extend_from_slice(functions.at_frame(profile, frame));
    }
    used.sort_unstable();
    used.dedup();
    used.iter_mut().for_each(|id| *id = functions.not_inlined(*id));
    used.sort_unstable();
    used.dedup();
    used
}

/// Those of some namesakes that have one of their family from another origin.
fn conflicting(
    profile: &Profile,
    functions: &Functions,
    namesakes: &[FunctionId],
) -> Vec<FunctionId> {
    let origin = |id| Some(Vec::from_iter(components(functions.origin(profile, id)?)));
    let mut origins = FxHashMap::<Family, FxHashSet<Vec<&str>>>::default();
    for &id in namesakes {
        origins.entry(functions.family(profile, id)).or_default().extend(origin(id));
    }
    let conflicts = |&id: &FunctionId| {
        functions.origin(profile, id).is_some() && origins[&functions.family(profile, id)].len() > 1
    };
    namesakes.iter().copied().filter(conflicts).collect()
}

/// Every program has a `main`, and the process above it says whose it is.
fn conflicts_within_processes(
    profile: &Profile,
    functions: &mut Functions,
    costs: &[StackTotal],
    rivals: &FxHashSet<FunctionId>,
) -> Vec<FunctionId> {
    let mut ends =
        Vec::from_iter(costs.iter().map(|it| (profile.track(it.track).process_name, it.stack)));
    ends.sort_unstable_by_key(|it| it.0);
    // By stack and by frame: the last process that was seen in it.
    let mut stacks: Vec<Option<StringId>> = vec![None; profile.stacks.len()];
    let mut frames: Vec<Option<StringId>> = vec![None; profile.frames.len()];
    let mut groups = FxHashMap::<(StringId, StringId), Vec<FunctionId>>::default();
    for (process, end) in ends {
        let is_new = |id: &StackId| stacks[id.index()].replace(process) != Some(process);
        let own =
            profile.stack_and_callers(end).take_while(is_new).map(|id| profile.stacks[id].frame);
        for frame in own.filter(|it| frames[it.index()].replace(process) != Some(process)) {
            for id in functions.at_frame(profile, frame).to_vec() {
                let id = functions.not_inlined(id);
                if rivals.contains(&id) {
                    groups.entry((process, functions.get(id).name)).or_default().push(id);
                }
            }
        }
    }
    groups.values().flat_map(|namesakes| conflicting(profile, functions, namesakes)).collect()
}

impl Query<'_> {
    /// For graphs and tables.
    pub fn label(&self, id: FunctionId) -> Cow<'_, str> {
        self.compose(id, false, Cow::Borrowed)
    }

    /// With only its class and its own name, for narrow places.
    pub fn short_label(&self, id: FunctionId) -> Cow<'_, str> {
        self.compose(id, false, |name| short_name(name).into())
    }

    /// It stands for this function alone, even in another process, and `--function` takes it.
    pub fn unique_label(&self, id: FunctionId) -> Cow<'_, str> {
        self.compose(id, true, Cow::Borrowed)
    }

    /// Its name, or the one that the other profile of a comparison has for it.
    pub fn matched_name(&self, id: FunctionId) -> &str {
        let label = self.labels.of(&self.functions, id);
        label.and_then(|it| it.name.as_deref()).unwrap_or(self.functions.name(id))
    }

    /// Without its directory.
    pub fn module_name(&self, id: FunctionId) -> Option<&str> {
        let is_kernels = self.functions.get(id).kind == FunctionKind::Code(CodeKind::Kernel);
        self.functions.module(self.profile, id).map(file_name).or(is_kernels.then_some("kernel"))
    }

    fn compose<'s>(
        &'s self,
        id: FunctionId,
        is_unique: bool,
        form: impl Fn(&'s str) -> Cow<'s, str>,
    ) -> Cow<'s, str> {
        let label = self.labels.of(&self.functions, id);
        let name = form(self.matched_name(id));
        match label.filter(|it| is_unique || it.needs_place).and_then(|it| it.place.as_ref()) {
            Some(place) => format!("{name} ({place})").into(),
            None => name,
        }
    }
}
