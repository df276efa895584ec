//! A lookup that is held column by column, each in its own type. Its entries are row numbers, and a
//! batch sees each column as a dictionary.

use mapjoin_hash::{Entry, Found, JoinTable};
use mapjoin_plan::Duplicates;
use mapjoin_scan::{Buffer, Bump};
use mapjoin_types::Result;

use super::Column;

use crate::keys::{KeyShape, Keys, StoredKeys};
use crate::matchers::{self, BuildKeys, Matcher};

/// The batches of keys in a segment, which is what one task reads.
const SEGMENT_BATCHES: usize = 8;

pub(crate) struct ColumnLookup {
    keys: Vec<StoredKeys>,
    pub columns: Vec<Column>,
    index: KeyIndex,
    /// The first row of each segment, and then the number of rows.
    segment_starts: Vec<usize>,
}

/// What a key's first row stands for, where it is not the only one that counts.
enum RepeatedKeys {
    /// The rows of the key whose first row is `n` are `rows[starts[n]..starts[n + 1]]`.
    All { starts: Vec<u32>, rows: Vec<Entry> },
    /// By first row, the last.
    Last(Vec<u32>),
}

impl RepeatedKeys {
    /// `first_rows` has, for each row, the first with its key.
    fn new(duplicates: Duplicates, first_rows: &[Found]) -> Self {
        let keyed_rows = (0u32..)
            .zip(first_rows)
            .filter(|(_, first)| **first != JoinTable::MISS);
        let keyed_rows = keyed_rows.map(|(row, &first)| (row, first as usize));
        if duplicates == Duplicates::Last {
            let mut last_rows = vec![0; first_rows.len()];
            keyed_rows.for_each(|(row, first)| last_rows[first] = row);
            return Self::Last(last_rows);
        }
        // A counting sort, which keeps each key's rows in their order.
        let mut starts = vec![0; first_rows.len() + 1];
        keyed_rows.clone().for_each(|(_, first)| starts[first] += 1);
        let mut total = 0;
        for start in &mut starts {
            let count = *start;
            *start = total;
            total += count;
        }
        let mut next = starts.clone();
        let mut rows = vec![0; total as usize];
        for (row, first) in keyed_rows {
            rows[next[first] as usize] = row.into();
            next[first] += 1;
        }
        Self::All { starts, rows }
    }

    fn memory(&self) -> usize {
        match self {
            Self::All { starts, rows } => size_of_val(&starts[..]) + size_of_val(&rows[..]),
            Self::Last(last_rows) => size_of_val(&last_rows[..]),
        }
    }
}

/// A matcher, and the rows of its repeated keys.
pub(crate) struct KeyIndex {
    matcher: Box<dyn Matcher>,
    repeated: Option<RepeatedKeys>,
}

impl KeyIndex {
    /// About the most that it takes for each row while it is built, besides a copy of the key.
    pub const BYTES_PER_ROW: usize = mapjoin_hash::WordTable::BYTES_PER_ROW + 24;

    pub fn new(input: BuildKeys, duplicates: Duplicates) -> Result<Self> {
        let matcher = matchers::build(input)?;
        if matcher.repeats() == 0 || duplicates == Duplicates::First {
            return Ok(Self {
                matcher,
                repeated: None,
            });
        }
        let mut first_rows = Vec::with_capacity(input.batches.iter().map(StoredKeys::len).sum());
        let mut scratch = Bump::new();
        for batch in input.batches {
            scratch.reset();
            let start = first_rows.len();
            first_rows.resize(start + batch.len(), JoinTable::MISS);
            matcher.first_rows(&batch.keys(input.shape, &scratch), &mut first_rows[start..])?;
        }
        let repeated = Some(RepeatedKeys::new(duplicates, &first_rows));
        Ok(Self { matcher, repeated })
    }
}

impl ColumnLookup {
    pub fn new(keys: Vec<StoredKeys>, index: KeyIndex, columns: Vec<Column>) -> Self {
        let mut segment_starts = vec![0];
        let mut rows = 0;
        for batches in keys.chunks(SEGMENT_BATCHES) {
            rows += batches.iter().map(StoredKeys::len).sum::<usize>();
            segment_starts.push(rows);
        }
        Self {
            keys,
            columns,
            index,
            segment_starts,
        }
    }

    pub fn repeats(&self) -> usize {
        self.index.matcher.repeats()
    }

    pub fn keys(&self) -> &[StoredKeys] {
        &self.keys
    }

    pub fn memory(&self) -> usize {
        let key_bytes: usize = self.keys.iter().map(StoredKeys::memory).sum();
        let repeated_bytes = self.index.repeated.as_ref().map_or(0, RepeatedKeys::memory);
        let column_bytes: usize = self.columns.iter().map(Column::memory).sum();
        key_bytes + column_bytes + self.index.matcher.memory() + repeated_bytes
    }

    pub fn probe(&self, keys: &Keys, found: &mut [Found]) -> Result<()> {
        self.index.matcher.first_rows(keys, found)?;
        if let Some(RepeatedKeys::Last(last_rows)) = &self.index.repeated {
            for found in found.iter_mut().filter(|found| **found != JoinTable::MISS) {
                *found = last_rows[*found as usize].into();
            }
        }
        Ok(())
    }

    pub fn has_several(&self) -> bool {
        matches!(self.index.repeated, Some(RepeatedKeys::All { .. }))
    }

    /// The rows that a probe has found, in their order.
    #[inline]
    pub fn entries<'a>(&'a self, found: &'a Found) -> &'a [Entry] {
        match &self.index.repeated {
            _ if *found == JoinTable::MISS => &[],
            Some(RepeatedKeys::All { starts, rows }) => {
                let first = *found as usize;
                &rows[starts[first] as usize..starts[first + 1] as usize]
            }
            _ => std::slice::from_ref(found),
        }
    }

    /// The rows of each segment.
    pub fn segments(&self) -> impl ExactSizeIterator<Item = std::ops::Range<usize>> {
        self.segment_starts.windows(2).map(|ends| ends[0]..ends[1])
    }

    /// Writes each of a segment's keys as a field.
    pub fn write_keys(&self, segment: usize, shape: KeyShape, out: &mut Buffer) -> Result<()> {
        let mut scratch = Bump::new();
        for batch in self
            .keys
            .chunks(SEGMENT_BATCHES)
            .nth(segment)
            .unwrap_or_default()
        {
            scratch.reset();
            out.push_fields(batch.keys(shape, &scratch).encoded()?);
        }
        Ok(())
    }
}
