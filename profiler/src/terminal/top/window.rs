//! The last seconds of the run, and a copy of them that stands still while the screen is paused.

use super::navigation::Scope;
use crate::model::{Moment, Nanos, Profile};
use crate::query::{Filters, Query, Show};
use crate::serve::{self, History};

pub struct Window {
    live: History,
    paused: Option<History>,
    show: Show,
}

impl Window {
    pub fn new(length: Nanos, show: Show) -> Self {
        Self { live: History::live(length), paused: None, show }
    }

    pub fn append(&mut self, slice: Profile) {
        self.live.append(slice);
    }

    pub fn is_paused(&self) -> bool {
        self.paused.is_some()
    }

    pub fn toggle_pause(&mut self) {
        if self.paused.take().is_none() {
            let mut copy = History::of_file(self.live.profile.clone(), Vec::new());
            copy.first = self.live.first;
            self.paused = Some(copy);
        }
    }

    pub fn look<T>(
        &mut self,
        scope: &Scope,
        look: impl FnOnce(&mut Query) -> T,
    ) -> Result<T, String> {
        let History { profile, functions, first, .. } =
            self.paused.as_mut().unwrap_or(&mut self.live);
        let mut filters = Filters::default();
        filters.range.from = (*first > Nanos(0)).then_some(Moment::AfterStart((*first).into()));
        match scope {
            Scope::Everything => {}
            Scope::Process(name) => filters.processes.processes.push(name.clone()),
            Scope::Thread(tid) => filters.picks.tids.push(*tid),
        }
        let seen = filters.peek(profile, |profile| {
            let mut query = Query::with_functions(profile, std::mem::take(functions));
            query.show(self.show.clone());
            let seen = look(&mut query);
            *functions = query.functions;
            seen
        });
        seen.map_err(|error| error.to_string())
    }

    /// Of every process and with every frame, whatever the screen shows.
    pub fn recording(&mut self) -> Result<Vec<u8>, String> {
        let save = |query: &mut Query| match query.profile.chunks.is_empty() {
            true => Err("nothing has been recorded yet".into()),
            false => serve::save(query.profile).map_err(|error| error.to_string()),
        };
        self.look(&Scope::Everything, save)?
    }
}
