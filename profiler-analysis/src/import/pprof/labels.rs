//! The labels of pprof's samples, as threads, marks and wakers.

use rustc_hash::FxHashMap;

use super::strings::Strings;
use crate::import::PprofError;
use crate::import::builder::{Builder, check_depth};
use crate::model::{ContainerNames, MarkId, MarkNode, Pid, TrackId, Waker};
use crate::pprof_schema::{Label, Sample, label};

/// What has been made of each string, since every sample repeats them.
pub struct Labels<'a> {
    strings: &'a Strings,
    marks: FxHashMap<i64, Option<MarkId>>,
    wakers: FxHashMap<i64, Waker>,
}

impl<'a> Labels<'a> {
    pub fn new(strings: &'a Strings) -> Self {
        Self { strings, marks: FxHashMap::default(), wakers: FxHashMap::default() }
    }

    fn find<'s>(&self, sample: &'s Sample, key: &str) -> Option<&'s Label> {
        sample.label.iter().find(|it| self.strings.get(it.key).is_ok_and(|it| it == key))
    }

    /// The index of its text, which is that of the empty string if there is no such label.
    fn text(&self, sample: &Sample, key: &str) -> i64 {
        self.find(sample, key).map_or(0, |it| it.text)
    }

    pub fn track(&self, sample: &Sample, builder: &mut Builder) -> Result<TrackId, PprofError> {
        let id = |key| Pid(self.find(sample, key).map_or(0, |it| it.number as u32));
        let mut name = |key| self.strings.id(self.text(sample, key), builder);
        let (names, container) =
            ([name(label::PROCESS)?, name(label::THREAD)?], name(label::CONTAINER)?);
        let [whole_id, own, pod, namespace] = ContainerNames::KEYS.map(name);
        let given = |id| Some(id).filter(|&it| !builder.profile.strings[it].is_empty());
        let more = ContainerNames::from_array([whole_id?, own?, pod?, namespace?].map(given));
        Ok(builder.track_named(id(label::PID), id(label::TID), names, given(container), more))
    }

    pub fn marks(
        &mut self,
        sample: &Sample,
        builder: &mut Builder,
    ) -> Result<Option<MarkId>, PprofError> {
        let index = self.text(sample, label::MARKS);
        if let Some(&known) = self.marks.get(&index) {
            return Ok(known);
        }
        let mut outer = None;
        for (depth, name) in self.strings.get(index)?.split_terminator(';').enumerate() {
            check_depth(depth)?;
            let name = builder.symbol(name)?.name;
            outer = Some(builder.profile.marks.intern(MarkNode { outer, name }));
        }
        Ok(*self.marks.entry(index).or_insert(outer))
    }

    /// A thread is written as `NAME (TID)`. It gets a track that says no more than that.
    pub fn waker(&mut self, sample: &Sample, builder: &mut Builder) -> Result<Waker, PprofError> {
        let index = self.text(sample, label::WAKER);
        if let Some(&known) = self.wakers.get(&index) {
            return Ok(known);
        }
        let waker = match self.strings.get(index)? {
            "" => Waker::Unknown,
            Waker::INTERRUPT_NAME => Waker::Interrupt,
            text => {
                let parts = text.strip_suffix(')').and_then(|it| it.rsplit_once(" ("));
                let parts = parts.and_then(|(name, tid)| Some((name, tid.parse().ok()?)));
                let (name, tid) = parts.unwrap_or((text, 0));
                Waker::Thread(builder.track(Pid(0), Pid(tid), "", name)?)
            }
        };
        Ok(*self.wakers.entry(index).or_insert(waker))
    }
}
