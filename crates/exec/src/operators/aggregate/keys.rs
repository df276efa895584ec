//! The keys of groups, from columns to bytes and back.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use mapjoin_scan::{Bump, Cell};
use mapjoin_types::{Result, Vector, key_codec};

/// A key has a part for each key column, which is NULL if that is not in its grouping set. Where
/// there are several sets, the last part is the set's number.
pub(super) struct GroupKeys<'r> {
    /// For each set, whether it has each column.
    sets: &'r [Vec<bool>],
    /// For each column, whether any of it has come as text. It then leaves as text too, since `1.5`
    /// may not mean there what it means to us.
    has_text: Vec<AtomicBool>,
}

impl<'r> GroupKeys<'r> {
    pub fn new(sets: &'r [Vec<bool>]) -> Self {
        let has_text = sets[0].iter().map(|_| false.into()).collect();
        Self { sets, has_text }
    }

    pub fn column_count(&self) -> usize {
        self.has_text.len()
    }

    pub fn set_count(&self) -> usize {
        self.sets.len()
    }

    pub fn is_empty_set(&self, set: usize) -> bool {
        !self.sets[set].contains(&true)
    }

    /// Those of all key columns that a set has.
    pub fn columns_in<T: Clone>(&self, set: usize, columns: &[T]) -> Vec<T> {
        let marked = columns.iter().zip(&self.sets[set]);
        marked
            .filter(|(_, is_in_set)| **is_in_set)
            .map(|(column, _)| column.clone())
            .collect()
    }

    /// Must see all key columns of every batch.
    pub fn note_forms(&self, columns: &[Vector]) {
        for (column, has_text) in columns.iter().zip(&self.has_text) {
            if !has_text.load(Relaxed) && !key_codec::is_typed(column) {
                has_text.store(true, Relaxed);
            }
        }
    }

    /// For keys whose columns this process has not seen.
    pub fn note_unknown_forms(&self) {
        for has_text in &self.has_text {
            has_text.store(true, Relaxed);
        }
    }

    /// `columns` are those of the set.
    pub fn encode<'a>(
        &self,
        set: usize,
        columns: &[Vector<'a>],
        rows: usize,
        scratch: &'a Bump,
    ) -> Result<&'a [Cell<'a>]> {
        let repeat = |cell| &*scratch.alloc_slice_fill_copy(rows, cell);
        let mut columns = columns.iter();
        let mut parts = Vec::new();
        for &is_in_set in &self.sets[set] {
            parts.push(match is_in_set.then(|| columns.next()).flatten() {
                Some(column) => key_codec::encode(column, scratch)?,
                None => repeat(Cell::null()),
            });
        }
        if self.set_count() > 1 {
            parts.push(repeat(Cell::copied(set.to_string().as_bytes(), scratch)));
        }
        Ok(key_codec::join(&parts, rows, scratch))
    }

    fn parts<'a>(&self, position: usize, keys: &[Cell<'a>], scratch: &'a Bump) -> &'a [Cell<'a>] {
        let part_count = self.column_count() + usize::from(self.set_count() > 1);
        let part = |&key| key_codec::part(key, position, part_count);
        scratch.alloc_slice_fill_iter(keys.iter().map(part))
    }

    pub fn decode<'a>(
        &self,
        column: usize,
        keys: &[Cell<'a>],
        scratch: &'a Bump,
    ) -> Result<Vector<'a>> {
        let parts = self.parts(column, keys, scratch);
        if self.has_text[column].load(Relaxed) {
            key_codec::decode_text(parts, scratch).map(Vector::Cells)
        } else {
            key_codec::decode_typed(parts, scratch)
        }
    }

    pub fn set_numbers<'a>(&self, keys: &[Cell<'a>], scratch: &'a Bump) -> Vector<'a> {
        if self.set_count() == 1 {
            return Vector::constant_cell(Cell::copied(b"0", scratch), keys.len(), scratch);
        }
        Vector::Cells(self.parts(self.column_count(), keys, scratch))
    }
}
