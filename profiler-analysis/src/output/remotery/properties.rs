//! Counters as a tree of properties, with a snapshot for each window.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use rprof_remotery::viewer::{MAX_PROPERTIES, MAX_VALUE, NAME_BYTES};
use rprof_remotery::{Message, Property, PropertyType};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Window;
use super::outbox::Outbox;
use crate::model::{Nanos, Owner, Profile, Reading, Series};
use crate::query::{NodeId, Tree};

const MAX_PATH: usize = 16;
/// The cores of a large machine would leave no room for anything else.
const MAX_CORES: u32 = 16;
const FORGOTTEN_AFTER: Nanos = Nanos::from_millis(600_000);

pub struct Properties {
    /// A name, and whether it has a value.
    tree: Tree<(u32, bool), u8>,
    levels: FxHashMap<NodeId, Level>,
    /// By a hash of its series' names, as ids differ from one window to the next.
    earlier: FxHashMap<u64, Reading>,
    cpus: NodeId,
    frame: u32,
}

#[derive(Clone, Copy, Default)]
struct Level {
    value: f64,
    previous: f64,
    change_frame: u32,
}

impl Properties {
    pub fn new(outbox: &mut Outbox) -> Self {
        let mut tree = Tree::default();
        let cpus = tree.child(None, (outbox.name("CPUs in use", NAME_BYTES).unwrap_or(0), true));
        Self { tree, levels: FxHashMap::default(), earlier: FxHashMap::default(), cpus, frame: 0 }
    }

    pub fn write(&mut self, profile: &Profile, window: &Window, outbox: &mut Outbox) {
        let busy: f64 = window.samples.iter().map(|sample| sample.weight as f64).sum();
        self.set(self.cpus, (busy / window.length.0.max(1) as f64).min(MAX_VALUE));
        let mut latest = BTreeMap::new();
        for &reading in &window.readings {
            let series = profile.series[reading.series];
            let value = self.level_of(*reading, &series, profile);
            latest.extend(value.map(|value| (reading.series, value)));
        }
        self.earlier.retain(|_, it| window.start - it.time < FORGOTTEN_AFTER);
        for (series, value) in latest {
            let series = profile.series[series];
            let (group, name) = (&*profile.strings[series.group], &profile.strings[series.name]);
            let mut path = Vec::from_iter([group].into_iter().chain(name.splitn(MAX_PATH, '/')));
            let (own, unit) = (path.pop().unwrap_or_default(), profile.unit_of_level(&series));
            let label = if unit.is_empty() { own.into() } else { format!("{own} ({unit})") };
            path.push(&label);
            self.read(&path, value, outbox);
        }

        let record = |name, depth, kind, level: Level| Property {
            name,
            depth,
            kind,
            value: level.value,
            previous_value: level.previous,
            change_frame: level.change_frame,
        };
        let mut properties = vec![record(0, 0, PropertyType::Group, Level::default())];
        properties.extend(self.tree.depth_first(|node| node).into_iter().map(|(node, depth)| {
            let (name, has_value) = self.tree.key(node);
            let kind = if has_value { PropertyType::F64 } else { PropertyType::Group };
            record(name, depth as u8 + 1, kind, self.levels.get(&node).copied().unwrap_or_default())
        }));
        outbox.send(Message::Properties { frame: self.frame, properties });
        self.frame += 1;
    }

    /// A total shows as its growth a second.
    fn level_of(&mut self, reading: Reading, series: &Series, profile: &Profile) -> Option<f64> {
        let [group, name] = [series.group, series.name].map(|it| &*profile.strings[it]);
        let core = group.strip_prefix("CPU ").and_then(|it| it.parse::<u32>().ok());
        match series.owner {
            Owner::Program => Some(reading.value),
            Owner::Cpu if core >= Some(MAX_CORES) => None,
            _ => {
                let key = FxBuildHasher.hash_one((group, name, series.pid));
                reading.level_since(&self.earlier.insert(key, reading)?, series)
            }
        }
    }

    /// The viewer garbles negative and huge numbers, so the name says how the value was changed.
    fn read(&mut self, path: &[&str], value: f64, outbox: &mut Outbox) -> Option<()> {
        let (name, groups) = path.split_last()?;
        if self.tree.nodes().count() + path.len() >= MAX_PROPERTIES {
            return None;
        }
        let mut parent = None;
        for group in groups {
            parent = Some(self.tree.child(parent, (outbox.own_name(group)?, false)));
        }
        let (sign, size) = (if value < 0.0 { " (minus)" } else { "" }, value.abs());
        let (scale, size) = if size > MAX_VALUE { (" (x 1e10)", size / 1e10) } else { ("", size) };
        let label = outbox.own_name(&format!("{name}{sign}{scale}"))?;
        for stale in ["", " (minus)", " (x 1e10)", " (minus) (x 1e10)"] {
            let stale = outbox.known(&format!("{name}{stale}")).filter(|&it| it != label);
            if let Some(node) = stale.and_then(|it| self.tree.find(parent, (it, true))) {
                self.set(node, 0.0);
            }
        }
        let node = self.tree.child(parent, (label, true));
        (size <= MAX_VALUE).then(|| self.set(node, size))
    }

    fn set(&mut self, node: NodeId, value: f64) {
        let level = self.levels.entry(node).or_default();
        if level.value != value {
            *level = Level { value, previous: level.value, change_frame: self.frame };
        }
    }
}
