//! Remotery's trace file, kept within what its stock viewer can show.
//!
//! Time is cut into windows. In each, a busy thread's samples make one tree, laid out like a flame
//! graph. The viewer has room for few names, so the costliest functions get them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use rprof_remotery::viewer::{self, HISTORY, MAX_DEPTH, MAX_RECORDS, Names};
use rprof_remotery::{self as remotery, Message, Observation, Property, PropertyType};
use rustc_hash::FxHashMap;

use crate::model::{Id, Nanos, Profile, Sample, TrackId};
use crate::query::{FunctionId, Group, Query, Tree, plain_name};

const SHORTEST_WINDOW: Nanos = Nanos::from_millis(100);
/// The other threads share rows called `other`.
const OWN_ROWS: usize = 24;

/// Nanoseconds by the hashes of names.
type NameTree = Tree<u32, u64>;

pub fn write(query: &mut Query, out: &mut dyn Write) -> io::Result<()> {
    let profile = query.profile;
    if !profile.has_timestamps() || !profile.info.has_cpu_time {
        return Err(io::Error::other("a Remotery trace needs timed samples of CPU time"));
    }
    out.write_all(remotery::MAGIC)?;
    let mut writer = Writer::new(query, out)?;
    let mut samples: Vec<&Sample> = profile.samples().collect();
    samples.sort_by_key(|sample| sample.time);

    let window = SHORTEST_WINDOW.0.max(profile.duration().0.div_ceil(HISTORY));
    let number = |sample: &Sample| (sample.time - profile.info.start).0 / window;
    for (frame, samples) in (0..).zip(samples.chunk_by(|a, b| number(a) == number(b))) {
        writer.trees(query, number(samples[0]) * window, window, samples)?;
        writer.cpu_property(frame, window, samples)?;
    }
    writer.processors(profile, &samples)
}

struct Writer<'a> {
    out: &'a mut dyn Write,
    names: Names,
    functions: FxHashMap<FunctionId, u32>,
    /// The threads that have rows of their own.
    threads: FxHashMap<TrackId, u32>,
    root: u32,
    other: u32,
    cores: u32,
    cores_in_use: f64,
    /// A tree must not start before the last one of its row has ended.
    row_ends: FxHashMap<Vec<u8>, u64>,
}

impl<'a> Writer<'a> {
    fn new(query: &mut Query, out: &'a mut dyn Write) -> io::Result<Self> {
        let (functions, threads, row_ends) = Default::default();
        let mut writer = Self {
            out,
            names: Names::default(),
            functions,
            threads,
            root: 0,
            other: 0,
            cores: 0,
            cores_in_use: 0.0,
            row_ends,
        };
        let title = writer.names.admit_root("rprof");
        title.iter().try_for_each(|message| writer.send(message))?;
        writer.root = writer.name("on CPU")?.unwrap_or_default();
        writer.other = writer.name("other")?.unwrap_or_default();
        writer.cores = writer.name("CPUs in use")?.unwrap_or_default();

        let mut busiest = BTreeMap::<TrackId, u64>::new();
        query.costs.iter().for_each(|it| *busiest.entry(it.track).or_default() += it.cost.samples);
        let mut busiest = Vec::from_iter(busiest);
        busiest.sort_by_key(|&(_, samples)| Reverse(samples));
        for (track, _) in busiest.into_iter().take(OWN_ROWS) {
            let hash = writer.name(&query.thread_name(track, false))?;
            writer.threads.extend(hash.map(|hash| (track, hash)));
        }

        // Callers have large totals, so by totals alone few of the hot leaves would have names.
        let mut rows = query.flat(Group::Function);
        rows.sort_by_key(|&(id, it)| {
            (Reverse(it.total.samples.saturating_add(it.own.samples.saturating_mul(16))), id)
        });
        for (function, _) in rows.into_iter().filter(|(_, share)| share.total.samples > 0) {
            let hash = writer.name(plain_name(query.functions.name(function)))?;
            writer.functions.extend(hash.map(|hash| (function, hash)));
        }
        Ok(writer)
    }

    fn send(&mut self, message: &Message) -> io::Result<()> {
        self.out.write_all(&message.encode())
    }

    fn name(&mut self, text: &str) -> io::Result<Option<u32>> {
        let Some((hash, definition)) = self.names.admit(text) else { return Ok(None) };
        definition.iter().try_for_each(|message| self.send(message))?;
        Ok(Some(hash))
    }

    fn trees(
        &mut self,
        query: &mut Query,
        start: u64,
        window: u64,
        samples: &[&Sample],
    ) -> io::Result<()> {
        let mut own = BTreeMap::<TrackId, NameTree>::new();
        let (mut shared, mut shared_time) = (Vec::<NameTree>::new(), 0_u64);
        for sample in samples {
            let tree = if self.threads.contains_key(&sample.track) {
                own.entry(sample.track).or_default()
            } else {
                // A row holds no more than a window's worth.
                let row = ((shared_time / window) as usize).min(shared.len());
                shared_time = shared_time.saturating_add(sample.weight.0);
                shared.resize_with(shared.len().max(row + 1), NameTree::default);
                &mut shared[row]
            };
            tree.add_path(self.path(query, sample).into_iter(), sample.weight.0);
        }
        let own = own.into_iter().map(|(id, tree)| {
            let track = query.profile.track(id);
            (viewer::row_name(&query.profile.strings[track.thread_name], track.tid), tree)
        });
        let shared = (1..)
            .zip(shared)
            .map(|(row, tree)| (viewer::row_name("other", format!("row {row}")), tree));
        for (thread, tree) in own.chain(shared) {
            let end = self.row_ends.entry(thread.clone()).or_default();
            let samples = lay_out(&tree, start.max(*end), end);
            self.send(&Message::Tree { thread, is_partial: false, samples })?;
        }
        Ok(())
    }

    /// Outermost first. A run of frames without names is one `other`.
    fn path(&self, query: &mut Query, sample: &Sample) -> Vec<u32> {
        let (profile, mut path) = (query.profile, Vec::new());
        for stack in profile.stack_and_callers(sample.stack) {
            for function in query
                .functions
                .at_frame(profile, profile.stacks[stack].frame)
                .to_vec()
                .into_iter()
                .rev()
            {
                path.push(
                    self.functions
                        .get(&query.functions.not_inlined(function))
                        .map_or(self.other, |hash| *hash),
                );
            }
        }
        path.push(self.root);
        path.dedup_by(|a, b| a == b && *a == self.other);
        path.reverse();
        // The middle of a stack that is too deep says least.
        let half = usize::from(MAX_DEPTH) / 2;
        if path.len() > 2 * half + 1 {
            path.splice(half..path.len() - half, [self.other]);
        }
        path
    }

    fn cpu_property(&mut self, frame: u32, window: u64, samples: &[&Sample]) -> io::Result<()> {
        let value =
            samples.iter().map(|sample| sample.weight.0 as f64).sum::<f64>() / window as f64;
        let root = Property {
            name: 0,
            depth: 0,
            kind: PropertyType::Group,
            value: 0.0,
            previous_value: 0.0,
            change_frame: 0,
        };
        let (name, previous_value) = (self.cores, std::mem::replace(&mut self.cores_in_use, value));
        let cores = Property {
            name,
            depth: 1,
            kind: PropertyType::F64,
            value,
            previous_value,
            change_frame: frame,
        };
        self.send(&Message::Properties { frame, properties: vec![root, cores] })
    }

    /// The last thread that was seen on each CPU in each step. A step with none ends the bars.
    fn processors(&mut self, profile: &Profile, samples: &[&Sample]) -> io::Result<()> {
        let Some(cpus) = samples.iter().map(|sample| usize::from(sample.cpu) + 1).max() else {
            return Ok(());
        };
        // Ticks are not exactly a period apart, so a step of one would often be empty.
        let step = samples[0]
            .weight
            .0
            .saturating_mul(2)
            .max(profile.duration().0.div_ceil(HISTORY))
            .max(1);
        let since_start = |sample: &Sample| (sample.time - profile.info.start).0;
        for samples in samples.chunk_by(|a, b| since_start(a) / step == since_start(b) / step) {
            let mut processors = vec![None; cpus];
            for sample in samples {
                processors[usize::from(sample.cpu)] = Some(Observation {
                    thread_id: profile.track(sample.track).tid.0,
                    thread_name: self.threads.get(&sample.track).map_or(self.other, |hash| *hash),
                    time: micros(since_start(sample)),
                });
            }
            self.send(&Message::Processors {
                index: (since_start(samples[0]) / step) as f64,
                processors,
            })?;
        }
        Ok(())
    }
}

fn micros(nanos: u64) -> f64 {
    nanos as f64 / 1000.0
}

/// The narrowest nodes become part of their parents until the rest fit. Sets `end`.
fn lay_out(tree: &NameTree, start: u64, end: &mut u64) -> Vec<remotery::Sample> {
    let totals = tree.totals();
    // Of equals, parents come first, so what is kept is still a tree.
    let mut ranked: Vec<_> = tree.nodes().collect();
    ranked.sort_by_key(|node| Reverse(totals[node.index()]));
    ranked.truncate(MAX_RECORDS);
    ranked.sort();
    let tree = tree.map(|node, _| ranked.binary_search(&node).is_ok().then(|| tree.key(node)));

    // Own time goes first, because the viewer takes a tree to end where its last record does.
    let totals = tree.totals();
    *end = start;
    let place = |(node, depth): (_, u32)| {
        let (name, at) = (tree.key(node), *end);
        *end = end.saturating_add(tree.own(node));
        remotery::Sample {
            name,
            colour: remotery::colour(name),
            depth: depth as u8,
            start: micros(at),
            length: micros(totals[node.index()]),
            own_length: micros(tree.own(node)),
            // The format has no way to say that calls were not counted.
            calls: 1,
            ..Default::default()
        }
    };
    tree.depth_first(|node| tree.key(node)).into_iter().map(place).collect()
}
