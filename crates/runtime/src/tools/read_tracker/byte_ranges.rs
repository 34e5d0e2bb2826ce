//! A set of byte offsets in a text, which can follow a change to that text.

use std::ops::Range;

/// Sorted, nonempty ranges that neither overlap nor touch.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ByteRanges(Vec<Range<usize>>);

impl ByteRanges {
    pub fn insert(&mut self, range: Range<usize>) {
        if range.is_empty() {
            return;
        }
        let start_index = self.0.partition_point(|other| other.end < range.start);
        let end_index = self.0.partition_point(|other| other.start <= range.end);
        let merged = self.0[start_index..end_index]
            .iter()
            .fold(range, |merged, other| merged.start.min(other.start)..merged.end.max(other.end));
        self.0.splice(start_index..end_index, [merged]);
    }

    /// Returns the ranges as `(start, end)` pairs.
    pub fn to_pairs(&self) -> Vec<(usize, usize)> {
        self.0.iter().map(|range| (range.start, range.end)).collect()
    }

    pub fn insert_pairs(&mut self, pairs: &[(usize, usize)]) {
        pairs.iter().for_each(|&(start, end)| self.insert(start..end));
    }

    /// Returns the parts of `0..length` that are not in the set.
    pub fn find_gaps(&self, length: usize) -> Vec<Range<usize>> {
        let starts = [0].into_iter().chain(self.0.iter().map(|range| range.end));
        let ends = self.0.iter().map(|range| range.start.min(length)).chain([length]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty()).collect()
    }

    pub fn contains_range(&self, range: &Range<usize>) -> bool {
        range.is_empty() || self.0.iter().any(|other| other.start <= range.start && range.end <= other.end)
    }

    /// Converts the offsets to those after `replacement`. Its new bytes are in the set if `includes_new_bytes`.
    pub fn apply_replacement(&mut self, replacement: &Replacement, includes_new_bytes: bool) {
        let Replacement { old, new } = replacement;
        let shift = |offset: usize| (offset.max(old.end) - old.end).saturating_add(new.end);
        for range in std::mem::take(&mut self.0) {
            self.insert(range.start..range.end.min(old.start));
            self.insert(shift(range.start)..shift(range.end));
        }
        if includes_new_bytes {
            self.insert(new.clone());
        }
    }
}

/// The smallest range outside which two texts are equal, in the offsets of each.
pub struct Replacement {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

impl Replacement {
    pub fn from_texts(old: &[u8], new: &[u8]) -> Self {
        let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
        let reversed_pairs = old[start..].iter().rev().zip(new[start..].iter().rev());
        let suffix_length = reversed_pairs.take_while(|(old, new)| old == new).count();
        Self { old: start..old.len() - suffix_length, new: start..new.len() - suffix_length }
    }
}
