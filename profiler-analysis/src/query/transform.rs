//! What the viewer's menu does to one function or group: focus on it, hide it, or drop its stacks.

use rustc_hash::FxHashSet;

use super::function::Scopes;
use super::{Call, CallId, FunctionId, Functions, Group, Query};
use crate::model::{Id, StackId};
use crate::text::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Action {
    /// Keeps the stacks that have it, from its outermost call on. A later focus is looked for below it.
    Focus,
    Hide,
    Drop,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transform {
    pub action: Action,
    pub by: Group,
    /// As the page shows it.
    pub name: String,
}

/// The functions that some transforms are about, none of them as inlined.
#[derive(Default)]
pub struct Targets {
    focuses: Vec<Focus>,
    dropped: FxHashSet<FunctionId>,
    pub hidden: FxHashSet<FunctionId>,
    /// By stack, whether the transforms of groups keep it. Empty without any.
    kept_by_groups: Vec<bool>,
}

struct Focus {
    members: FxHashSet<FunctionId>,
    /// Those at which a stack then starts: of a group, the ones that are no scaffolding.
    roots: FxHashSet<FunctionId>,
}

impl Targets {
    /// So that a count of focuses fits in a byte.
    pub const MOST: usize = 100;

    /// `query` must show its stacks as they are before any transform.
    pub fn of(query: &mut Query, transforms: &[Transform]) -> Self {
        let mut targets = Self::default();
        for Transform { action, by, name } in transforms.iter().take(Self::MOST) {
            let members = FxHashSet::from_iter(query.members(name, *by));
            let mut roots = members.clone();
            // Nearly every stack starts in libc, whose row has only the frames that are shown.
            if *by != Group::Function && *action != Action::Hide {
                roots.retain(|&id| !query.shown.stacks.hides(query.profile, &query.functions, id));
                let has = query.stacks_that_show(&members);
                targets.kept_by_groups.resize(has.len(), true);
                for (is_kept, has) in targets.kept_by_groups.iter_mut().zip(has) {
                    *is_kept &= has == (*action == Action::Focus);
                }
            }
            match action {
                Action::Focus => targets.focuses.push(Focus { members, roots }),
                Action::Hide => targets.hidden.extend(members),
                Action::Drop if *by == Group::Function => targets.dropped.extend(members),
                Action::Drop => {}
            }
        }
        targets
    }

    pub fn has_focus(&self) -> bool {
        !self.focuses.is_empty()
    }

    /// Whether a stack that has passed so many focuses passes the next one at this function.
    pub fn is_next_focus(&self, passed: u8, functions: &Functions, id: FunctionId) -> bool {
        let next = self.focuses.get(usize::from(passed));
        next.is_some_and(|it| functions.as_called(id).is_some_and(|id| it.roots.contains(&id)))
    }

    /// By stack, whether it is kept. `None` if they all are.
    pub fn kept_stacks(&self, query: &mut Query) -> Option<Vec<bool>> {
        if self.focuses.is_empty() && self.dropped.is_empty() && self.kept_by_groups.is_empty() {
            return None;
        }
        let (profile, functions) = (query.profile, &mut query.functions);
        let is_target = |id: &FunctionId| {
            self.dropped.contains(id) || self.focuses.iter().any(|it| it.members.contains(id))
        };
        let targets_by_frame = Vec::from_iter(profile.frames.iter().map(|(frame, _)| {
            let all = functions.at_frame(profile, frame).to_vec();
            Vec::from_iter(
                all.into_iter().filter_map(|id| functions.as_called(id)).filter(is_target),
            )
        }));
        let passed = profile.fold_stacks(Some(0), |passed, frame| {
            targets_by_frame[frame.index()].iter().try_fold(passed?, |passed, &id| {
                let is_next = self
                    .focuses
                    .get(usize::from(passed))
                    .is_some_and(|it| it.members.contains(&id));
                (!self.dropped.contains(&id)).then_some(passed + u8::from(is_next))
            })
        });
        let is_kept = |(at, passed)| {
            passed == Some(self.focuses.len() as u8) && self.kept_by_groups.get(at) != Some(&false)
        };
        Some(passed.into_iter().enumerate().map(is_kept).collect())
    }
}

impl Query<'_> {
    /// By stack, whether one of `functions` is among its shown frames.
    fn stacks_that_show(&mut self, functions: &FxHashSet<FunctionId>) -> Vec<bool> {
        let (mut by_call, count) = (Vec::<bool>::new(), self.profile.stacks.len());
        let shows = |at| {
            let Some(innermost) = self.innermost_call(Some(StackId::from_index(at))) else {
                return false;
            };
            // A caller's number is below its callees'.
            for id in (by_call.len()..=innermost.index()).map(CallId::from_index) {
                let Call { caller, function, .. } = self.call(id);
                let is_member =
                    self.functions.as_called(function).is_some_and(|it| functions.contains(&it));
                by_call.push(is_member || caller.is_some_and(|it| by_call[it.index()]));
            }
            by_call[innermost.index()]
        };
        (0..count).map(shows).collect()
    }

    /// The function that has exactly this label, or those of the group that has.
    pub fn members(&mut self, name: &str, by: Group) -> Vec<FunctionId> {
        let mut used = self.labels.used.clone();
        if by == Group::Function {
            used.retain(|&id| self.has_label(id, name));
            // One that threw, or woke a thread, may have no cost.
            if used.is_empty() {
                let Self { profile, functions, .. } = self;
                profile
                    .frames
                    .iter()
                    .for_each(|(frame, _)| used.extend(functions.at_frame(profile, frame)));
                used.iter_mut().for_each(|id| *id = functions.not_inlined(*id));
                used.retain(|&id| self.has_label(id, name));
            }
        } else {
            let scopes = Scopes::new(self);
            used.retain(|&id| {
                let group = self.group_of(&scopes, id, by);
                printable(self.functions.name(group)) == name
            });
        }
        used
    }
}
