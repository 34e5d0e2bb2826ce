//! A packed list of byte strings that is read without parsing or copying.
//!
//! The layout is the row count, the offsets of the row boundaries, then the row data. Integers are
//! little-endian `u32`s.

use std::{array, cmp::Ordering};

#[derive(Clone, Copy)]
pub struct PackedRows<'a> {
    offsets: &'a [[u8; 4]],
    data: &'a [u8],
}

pub fn decode_u32(bytes: [u8; 4]) -> usize {
    u32::from_le_bytes(bytes) as usize
}

pub fn pack_rows(rows: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let (mut packed, mut end) = ([rows.len() as u32, 0].map(u32::to_le_bytes).concat(), 0);
    for row in rows {
        end += row.as_ref().len() as u32;
        packed.extend(end.to_le_bytes());
    }
    rows.iter().for_each(|row| packed.extend_from_slice(row.as_ref()));
    packed
}

impl<'a> PackedRows<'a> {
    /// `packed` must be the output of [`pack_rows`].
    pub fn new(packed: &'a [u8]) -> Self {
        let integers = packed.as_chunks().0;
        let header_len = decode_u32(integers[0]) + 2;
        Self { offsets: &integers[1..header_len], data: &packed[header_len * 4..] }
    }

    pub fn get(self, index: usize) -> &'a [u8] {
        &self.data[decode_u32(self.offsets[index])..decode_u32(self.offsets[index + 1])]
    }

    pub fn get_str(self, index: usize) -> &'a str {
        str::from_utf8(self.get(index)).expect("packed from text")
    }

    pub fn first_rows<const N: usize>(self) -> [&'a [u8]; N] {
        array::from_fn(|index| self.get(index))
    }

    /// Returns the index of the row that equals `key`. The rows must be sorted.
    pub fn binary_search(self, key: &str) -> Option<usize> {
        let (mut low, mut high) = (0, self.offsets.len() - 1);
        while low < high {
            let middle = low.midpoint(high);
            match self.get(middle).cmp(key.as_bytes()) {
                Ordering::Less => low = middle + 1,
                Ordering::Equal => return Some(middle),
                Ordering::Greater => high = middle,
            }
        }
        None
    }
}
