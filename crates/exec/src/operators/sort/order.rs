//! Orders records by their keys, eight bytes at a time.

use std::ops::Range;

use mapjoin_scan::{Cell, Fields, prefetch};
use mapjoin_types::{Error, Result};

/// A record, and the part of its key that is being sorted by.
#[derive(Clone, Copy)]
pub(super) struct Item {
    word: u64,
    pub start: u32,
    pub len: u32,
}

#[inline(always)]
fn word(key: Cell, depth: usize) -> u64 {
    key.get(depth, key.len())
        .map_or(0, |rest| (rest.head() as u64).swap_bytes())
}

impl Item {
    #[inline]
    pub fn new(record: Range<usize>, key: Cell) -> Self {
        Self {
            word: word(key, 0),
            start: record.start as u32,
            len: record.len() as u32,
        }
    }

    #[inline]
    pub fn key<'a>(&self, records: Cell<'a>) -> Cell<'a> {
        Fields::new(records, self.start as usize).field()
    }
}

/// Moves some items on to the words at `depth`, and starts loading the records of those that follow.
#[inline(always)]
fn read_words(records: Cell, items: &mut [Item], range: Range<usize>, depth: usize) {
    const AHEAD: usize = 24;
    for position in range {
        if let Some(later) = items.get(position + AHEAD) {
            prefetch(records.bytes(), later.start as usize);
        }
        items[position].word = word(items[position].key(records), depth);
    }
}

/// Stable. No key may be the start of a longer one.
pub(super) fn sort(records: Cell, items: &mut [Item]) -> Result<()> {
    if u32::try_from(records.len()).is_err() {
        return Err(Error::data("these rows are too long to be sorted"));
    }
    let mut unsorted = vec![(0..items.len(), 0)];
    while let Some((range, depth)) = unsorted.pop() {
        let start = range.start;
        let items = &mut items[range];
        if items.len() < 256 {
            items.sort_by_key(|item| item.word);
        } else if !items.is_sorted_by_key(|item| item.word) {
            radsort::sort_by_key(items, |item| item.word);
        }
        let mut first = 0;
        while first < items.len() {
            let is_tied = |item: &&Item| item.word == items[first].word;
            let tied = first..first + items[first..].iter().take_while(is_tied).count();
            first = tied.end;
            if tied.len() > 1 && items[tied.start].key(records).len() > depth + 8 {
                read_words(records, items, tied.clone(), depth + 8);
                unsorted.push((start + tied.start..start + tied.end, depth + 8));
            }
        }
    }
    Ok(())
}
