//! Append-only tables that hold each distinct value once.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;
use std::ops::Index;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

pub trait Id: Copy {
    fn from_index(index: usize) -> Self;
    fn index(self) -> usize;
}

/// Declares a four-byte index type whose `Option` is four bytes too.
macro_rules! id_type {
    ($(#[$meta:meta])* $name:ident) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(std::num::NonZeroU32);

        impl $crate::model::Id for $name {
            fn from_index(index: usize) -> Self {
                Self(std::num::NonZeroU32::MIN.saturating_add(index as u32))
            }

            fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }
    };
}
pub(crate) use id_type;

id_type!(StringId);

/// Adds a number to a hash that is the same on every machine. The finaliser is SplitMix64's.
pub fn mix(hash: u64, number: u64) -> u64 {
    let hash = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ number;
    let hash = (hash ^ hash >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (hash ^ hash >> 27).wrapping_mul(0x94d0_49bb_1331_11eb)
}

#[derive(Clone, Debug)]
pub struct Table<I, T> {
    values: Vec<T>,
    /// Of the first values. Those that were pushed come in when the next value is interned.
    indices: HashTable<u32>,
    /// Of the strings that were interned.
    text_bytes: usize,
    id: PhantomData<I>,
}

impl<I, T> Default for Table<I, T> {
    fn default() -> Self {
        Self { values: Vec::new(), indices: HashTable::new(), text_bytes: 0, id: PhantomData }
    }
}

impl<I, T: PartialEq> PartialEq for Table<I, T> {
    fn eq(&self, other: &Self) -> bool {
        self.values == other.values
    }
}

impl<I: Id, T: Hash + Eq> Table<I, T> {
    pub fn intern(&mut self, value: T) -> I {
        if self.indices.len() < self.values.len() {
            self.index_pushed();
        }
        let hash = FxBuildHasher.hash_one(&value);
        self.find(hash, &value).unwrap_or_else(|| self.append(hash, value))
    }

    pub fn get(&self, value: &T) -> Option<I> {
        self.find(FxBuildHasher.hash_one(value), value)
    }

    /// Adds a value that should be new, without the time and room that it takes to make sure.
    pub fn push(&mut self, value: T) {
        self.values.push(value);
    }

    #[cold]
    fn index_pushed(&mut self) {
        let hash = |&i: &u32| FxBuildHasher.hash_one(&self.values[i as usize]);
        self.indices.reserve(self.values.len() - self.indices.len(), hash);
        for index in self.indices.len() as u32..self.values.len() as u32 {
            self.indices.insert_unique(hash(&index), index, hash);
        }
    }

    /// `None` if the value is there already.
    pub fn insert_new(&mut self, value: T) -> Option<I> {
        let known = self.len();
        Some(self.intern(value)).filter(|id| id.index() == known)
    }

    fn find<Q: Eq + ?Sized>(&self, hash: u64, value: &Q) -> Option<I>
    where
        T: Borrow<Q>,
    {
        let is_it = |index: usize| self.values[index].borrow() == value;
        let indexed = self.indices.find(hash, |&i| is_it(i as usize)).map(|&i| i as usize);
        let pushed = || (self.indices.len()..self.values.len()).find(|&i| is_it(i));
        indexed.or_else(pushed).map(I::from_index)
    }

    fn append(&mut self, hash: u64, value: T) -> I {
        let index = self.values.len();
        if self.indices.len() < index {
            self.index_pushed();
        }
        self.values.push(value);
        let rehash = |&i: &u32| FxBuildHasher.hash_one(&self.values[i as usize]);
        self.indices.insert_unique(hash, index as u32, rehash);
        I::from_index(index)
    }

    /// Growing moves every entry, which is most of the cost of filling a large table.
    pub fn reserve(&mut self, more: usize) {
        self.values.reserve(more);
        self.indices.reserve(more, |&i| FxBuildHasher.hash_one(&self.values[i as usize]));
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// The values from position `first` on.
    pub fn tail(&self, first: usize) -> &[T] {
        &self.values[first..]
    }

    pub fn iter(&self) -> impl Iterator<Item = (I, &T)> {
        self.values.iter().enumerate().map(|(index, value)| (I::from_index(index), value))
    }
}

impl<I: Id> Table<I, Box<str>> {
    pub fn intern_str(&mut self, text: &str) -> I {
        let hash = FxBuildHasher.hash_one(text);
        self.find(hash, text).unwrap_or_else(|| {
            self.text_bytes += text.len();
            self.append(hash, text.into())
        })
    }

    pub fn text_bytes(&self) -> usize {
        self.text_bytes
    }
}

impl<I: Id, T> Index<I> for Table<I, T> {
    type Output = T;
    fn index(&self, id: I) -> &T {
        &self.values[id.index()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pushed_values_are_found_and_never_added_again() {
        let mut table = Table::<StringId, Box<str>>::default();
        table.intern_str("a");
        table.push("b".into());
        assert_eq!(table.get(&"b".into()).map(Id::index), Some(1));
        assert_eq!(["c", "b", "a"].map(|it| table.intern_str(it).index()), [2, 1, 0]);
        table.push("d".into());
        assert_eq!(["d", "e", "c"].map(|it| table.intern(it.into()).index()), [3, 4, 2]);
    }
}
