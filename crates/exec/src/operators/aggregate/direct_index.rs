//! Finds groups in an array, with no key built or hashed, while the key columns have few values.
//!
//! Each column numbers its values: words by their distance from a base, and others in the order of
//! their arrival, which for a dictionary takes one look at each entry. A row's numbers, side by
//! side, are its slot in the array.

use fearless_simd::{Level, dispatch};
use mapjoin_hash::{Hasher, TextNumbering};
use mapjoin_scan::{Bump, Cell};
use mapjoin_types::key_codec::Words;
use mapjoin_types::{Dictionary, Identity, Result, Vector, is_valid, unequal_to};

use super::range_of;
use crate::positions::look_up;

/// In a slot, or for an entry, that no row has come to yet.
pub(super) const UNKNOWN: u32 = u32::MAX;
/// Beyond this many values, numbering a column's text costs as much as finding its groups.
const MOST_TEXTS: usize = 4096;
/// Likewise for a dictionary, whose entries each take a place.
const MOST_ENTRIES: usize = 1 << 20;

/// A cache in front of one worker's table, for one grouping set.
pub(super) struct DirectIndex {
    hasher: Hasher,
    columns: Vec<Numbering>,
    most_bits: u32,
    /// Whether it numbers [`determinants`](super::determinants), since the keys had too many values.
    pub is_by_determinants: bool,
    /// By slot, a group or [`UNKNOWN`].
    pub groups: Vec<u32>,
}

enum Numbering {
    Unstarted,
    Range(Range),
    Arrival(Box<Arrivals>),
}

/// Numbers the words from `base` on. Zero is NULL.
#[derive(Clone, Copy, PartialEq)]
struct Range {
    kind: u8,
    least: i64,
    most: i64,
    base: i64,
    bits: u32,
}

struct Arrivals {
    texts: TextNumbering,
    /// The last dictionary, and the number of each of its entries.
    dictionary: Option<Identity>,
    by_code: Vec<u32>,
}

impl DirectIndex {
    pub fn new(hasher: Hasher, most_bytes: usize) -> Self {
        Self {
            hasher,
            columns: Vec::new(),
            most_bits: (most_bytes / size_of::<u32>()).clamp(16, 1 << 21).ilog2(),
            is_by_determinants: false,
            groups: Vec::new(),
        }
    }

    pub fn memory(&self) -> usize {
        let numbering = |column: &Numbering| match column {
            Numbering::Arrival(arrivals) => {
                arrivals.texts.memory() + size_of_val(&arrivals.by_code[..])
            }
            _ => 0,
        };
        size_of_val(&self.groups[..]) + self.columns.iter().map(numbering).sum::<usize>()
    }

    /// Must be called when the table's groups are numbered anew.
    pub fn clear(&mut self) {
        self.columns.clear();
        self.groups.clear();
    }

    /// Each row's slot. `None` if the values have become too many, after which it is of no use.
    pub fn slots<'a>(
        &mut self,
        columns: &[Vector<'a>],
        rows: usize,
        scratch: &'a Bump,
    ) -> Result<Option<&'a mut [u32]>> {
        self.columns
            .resize_with(columns.len(), || Numbering::Unstarted);
        let slots = scratch.alloc_slice_fill_copy(rows, 0u32);
        let mut bits = 0;
        for (numbering, column) in self.columns.iter_mut().zip(columns) {
            let before = numbering.layout();
            let Some(numbers) = numbering.numbers(column, self.hasher, scratch)? else {
                return Ok(None);
            };
            if numbering.layout() != before {
                self.groups.clear();
            }
            let shift = bits;
            bits += numbering.bits();
            if bits > self.most_bits {
                return Ok(None);
            }
            dispatch!(Level::new(), _ => for (slot, number) in slots.iter_mut().zip(numbers) {
                *slot |= number << shift;
            });
        }
        self.groups.resize(1 << bits, UNKNOWN);
        Ok(Some(slots))
    }
}

impl Numbering {
    fn bits(&self) -> u32 {
        match self {
            Self::Unstarted => 0,
            Self::Range(range) => range.bits,
            Self::Arrival(arrivals) => arrivals.texts.count().next_power_of_two().ilog2(),
        }
    }

    /// When this changes, slots no longer mean what they did.
    fn layout(&self) -> (u32, Option<i64>) {
        match self {
            Self::Range(range) => (range.bits, Some(range.base)),
            _ => (self.bits(), None),
        }
    }

    fn numbers<'a>(
        &mut self,
        column: &Vector<'a>,
        hasher: Hasher,
        scratch: &'a Bump,
    ) -> Result<Option<&'a [u32]>> {
        if let Self::Arrival(arrivals) = self {
            return arrivals.numbers(column, scratch);
        }
        let known = match self {
            Self::Range(range) => Some(*range),
            _ => None,
        };
        if let Some(words) = Words::of(column)
            && let Some(range) = Range::covering(known, &words)
        {
            *self = Self::Range(range);
            return Ok(Some(range.numbers(&words, scratch)));
        }
        *self = Self::Arrival(Box::new(Arrivals {
            texts: TextNumbering::new(hasher),
            dictionary: None,
            by_code: Vec::new(),
        }));
        self.numbers(column, hasher, scratch)
    }
}

impl Range {
    /// `None` if the words are of another kind, or far apart.
    fn covering(known: Option<Self>, words: &Words) -> Option<Self> {
        let seen = range_of(words);
        let least = known.map_or(*seen.start(), |range| range.least.min(*seen.start()));
        let most = known.map_or(*seen.end(), |range| range.most.max(*seen.end()));
        let span = u64::from(u32::try_from(most.checked_sub(least)?).ok()?);
        match known {
            Some(range) if range.kind != words.kind => None,
            Some(range) if range.has(least) && range.has(most) => Some(Self {
                least,
                most,
                ..range
            }),
            _ => {
                // Room on both sides spares most later batches a fresh start.
                let slots = (span + span / 32 + 2).next_power_of_two();
                let base = least.checked_sub(((slots - span - 2) / 2) as i64)?;
                Some(Self {
                    kind: words.kind,
                    least,
                    most,
                    base,
                    bits: slots.ilog2(),
                })
            }
        }
    }

    fn has(&self, value: i64) -> bool {
        value >= self.base && value.abs_diff(self.base) + 1 < 1 << self.bits
    }

    fn numbers<'a>(&self, words: &Words, scratch: &'a Bump) -> &'a [u32] {
        let number = |value: &i64| (value.wrapping_sub(self.base) as u32).wrapping_add(1);
        let numbers = scratch.alloc_slice_fill_iter(words.values.iter().map(number));
        if words.validity.is_some() {
            for (row, number) in numbers.iter_mut().enumerate() {
                *number *= u32::from(is_valid(words.validity.as_ref(), row));
            }
        }
        numbers
    }
}

impl Arrivals {
    fn numbers<'a>(&mut self, column: &Vector<'a>, scratch: &'a Bump) -> Result<Option<&'a [u32]>> {
        let numbers = match column {
            Vector::Dictionary { values, .. } if values.len() > MOST_ENTRIES => return Ok(None),
            Vector::Dictionary { values, codes } => self.of_codes(values, codes, scratch)?,
            Vector::Constant { value, len } => {
                let number = intern(&mut self.texts, value.cells(scratch)?, scratch)[0];
                scratch.alloc_slice_fill_copy(*len, number)
            }
            _ if self.texts.count() > MOST_TEXTS => return Ok(None),
            _ => intern(&mut self.texts, column.cells(scratch)?, scratch),
        };
        Ok(Some(numbers))
    }

    fn of_codes<'a>(
        &mut self,
        values: &Dictionary,
        codes: &[u32],
        scratch: &'a Bump,
    ) -> Result<&'a [u32]> {
        if self.dictionary.replace(values.id()) != Some(values.id()) {
            self.by_code.clear();
            self.by_code.resize(values.len(), UNKNOWN);
        }
        through_cache(&mut self.by_code, codes, scratch, |rows| {
            let codes: Vec<u32> = rows.iter().map(|&row| codes[row as usize]).collect();
            let cells = values.decode(&codes, scratch)?.cells(scratch)?;
            Ok(intern(&mut self.texts, cells, scratch))
        })
    }
}

fn intern<'a>(texts: &mut TextNumbering, cells: &[Cell], scratch: &'a Bump) -> &'a [u32] {
    let numbers = scratch.alloc_slice_fill_copy(cells.len(), 0);
    texts.number(cells, numbers);
    numbers
}

/// What `cache` holds at each row's slot. `find` gives that for the rows whose slots are
/// [`UNKNOWN`], the first of each slot only, and it is then kept.
#[inline]
pub(super) fn through_cache<'a>(
    cache: &mut [u32],
    slots: &[u32],
    scratch: &'a Bump,
    find: impl FnOnce(&[u32]) -> Result<&'a [u32]>,
) -> Result<&'a [u32]> {
    /// Any value but [`UNKNOWN`] would do.
    const SOUGHT: u32 = 0;
    let found = scratch.alloc_slice_fill_copy(slots.len(), 0);
    look_up(cache, slots, found);
    let are_known = unequal_to(found, UNKNOWN);
    if are_known.count_set_bits() == slots.len() {
        return Ok(found);
    }
    let mut missed = Vec::new();
    for row in (!&are_known).set_indices_u32() {
        let cached = &mut cache[slots[row as usize] as usize];
        if *cached == UNKNOWN {
            *cached = SOUGHT;
            missed.push(row);
        }
    }
    for (&row, &value) in missed.iter().zip(find(&missed)?) {
        cache[slots[row as usize] as usize] = value;
    }
    look_up(cache, slots, found);
    Ok(found)
}
