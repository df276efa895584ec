use std::io;

use mapjoin_scan::{Cell, Fields, prefetch};

use crate::bucket::{Bucket, GROUP};
use crate::file::Guard;
use crate::hash::{Hasher, spread};
use crate::pages::Pages;
use crate::records::{Entry, Records, Segment};

/// Keys probed together: enough for their cache misses to overlap, few enough to stay in L1.
const STRIDE: usize = 128;

/// Tables up to this size stay in the core's own cache, where prefetching only costs.
const CACHED_BYTES: usize = 384 << 10;

/// Records, and a hash index over their keys.
pub struct Table {
    pub(crate) records: Records,
    pub(crate) buckets: Pages<Bucket>,
    /// The buckets that a hash can point at.
    pub(crate) homes: usize,
    /// For each repeated key: a count, then that many entries.
    pub(crate) groups: Pages<Entry>,
    pub(crate) hasher: Hasher,
    pub(crate) keys: usize,
    pub(crate) repeats: usize,
    pub(crate) first_repeat: Option<Entry>,
    /// Only a mapped file has one.
    pub(crate) guard: Option<Guard>,
}

/// The result of one probe; [`Table::entries`] opens it.
///
/// If the table has no groups, it is an [`Entry`] or [`Table::MISS`].
pub type Found = u64;

impl Table {
    pub const MISS: Found = u64::MAX;

    pub fn records(&self) -> &Records {
        &self.records
    }

    /// The number of distinct keys.
    pub fn keys(&self) -> usize {
        self.keys
    }

    /// The number of records whose key an earlier one has.
    pub fn repeats(&self) -> usize {
        self.repeats
    }

    pub fn first_repeat(&self) -> Option<Entry> {
        self.first_repeat
    }

    pub fn has_groups(&self) -> bool {
        !self.groups.is_empty()
    }

    pub fn memory(&self) -> usize {
        self.records.bytes().len() + self.homes * size_of::<Bucket>() + size_of_val(&self.groups[..])
    }

    /// The records that a probe found, in their order.
    #[inline]
    pub fn entries<'a>(&'a self, found: &'a Found) -> &'a [Entry] {
        match *found {
            Self::MISS => &[],
            slot if slot & GROUP == 0 => std::slice::from_ref(found),
            slot => group(&self.groups, slot).get(1..).unwrap_or_default(),
        }
    }

    /// Makes sure that a segment is sound, before it is walked.
    pub fn check(&self, segment: &Segment) -> io::Result<()> {
        let Some(guard) = &self.guard else { return Ok(()) };
        guard.touch(&self.records.bytes().bytes()[segment.bytes.clone()]);
        guard.verdict()
    }

    /// Looks up each key; NULL finds nothing. Fails if it met a damaged part of a file.
    pub fn probe(&self, keys: &[Cell], found: &mut [Found]) -> io::Result<()> {
        match (self.memory() > CACHED_BYTES, self.has_groups()) {
            _ if self.guard.as_ref().is_some_and(|guard| !guard.has_checked_all()) => {
                self.prober::<true, true>().prefetching(keys, found)
            }
            (false, false) => self.prober::<false, false>().cached(keys, found),
            (false, true) => self.prober::<true, false>().cached(keys, found),
            (true, false) => self.prober::<false, false>().prefetching(keys, found),
            (true, true) => self.prober::<true, false>().prefetching(keys, found),
        }
        self.guard.as_ref().map_or(Ok(()), Guard::verdict)
    }

    fn prober<const GROUPS: bool, const GUARDED: bool>(&self) -> Prober<'_, GROUPS, GUARDED> {
        let (records, hasher) = (self.records.bytes(), self.hasher);
        Prober { table: self, homes: &self.buckets[..self.homes], records, groups: &self.groups, hasher }
    }
}

/// A group's count and entries.
#[inline(always)]
fn group(groups: &[Entry], slot: Found) -> &[Entry] {
    let rest = groups.get((slot ^ GROUP) as usize..).unwrap_or_default();
    &rest[..rest.first().map_or(0, |&count| (count as usize).saturating_add(1).min(rest.len()))]
}

/// The table's parts, held in registers.
#[derive(Clone, Copy)]
struct Prober<'a, const GROUPS: bool, const GUARDED: bool> {
    table: &'a Table,
    homes: &'a [Bucket],
    records: Cell<'a>,
    groups: &'a [Entry],
    hasher: Hasher,
}

impl<const GROUPS: bool, const GUARDED: bool> Prober<'_, GROUPS, GUARDED> {
    #[inline(never)]
    fn cached(self, keys: &[Cell], found: &mut [Found]) {
        for (&key, found) in keys.iter().zip(found) {
            let hash = self.hasher.hash(key);
            *found = self.confirm(key, hash, self.guess(hash));
        }
    }

    #[inline(never)]
    fn prefetching(self, keys: &[Cell], found: &mut [Found]) {
        let mut hashes = [0; STRIDE];
        for (keys, found) in keys.chunks(STRIDE).zip(found.chunks_mut(STRIDE)) {
            for (&key, hash) in keys.iter().zip(&mut hashes) {
                *hash = self.hasher.hash(key);
                prefetch(self.homes, spread(*hash, self.homes.len()));
            }
            for (&hash, guess) in hashes.iter().zip(&mut *found) {
                *guess = self.guess(hash);
                if GROUPS && *guess != Table::MISS && *guess & GROUP != 0 {
                    prefetch(self.groups, (*guess ^ GROUP) as usize);
                } else {
                    self.prefetch_record(*guess);
                }
            }
            if GROUPS && !self.groups.is_empty() {
                let grouped = found.iter().filter(|&&guess| guess != Table::MISS && guess & GROUP != 0);
                grouped
                    .flat_map(|&guess| group(self.groups, guess).iter().skip(1).take(4))
                    .for_each(|&entry| self.prefetch_record(entry));
            }
            for ((&key, &hash), found) in keys.iter().zip(&hashes).zip(found) {
                *found = self.confirm(key, hash, *found);
            }
        }
    }

    #[inline(always)]
    fn prefetch_record(&self, entry: Entry) {
        let at = std::hint::select_unpredictable(entry == Table::MISS, 0, entry as usize);
        prefetch(self.records.bytes(), at);
        // The fields are read next, and often run into the following cache line.
        prefetch(self.records.bytes(), at.wrapping_add(47));
    }

    /// The first slot in the key's home bucket that has its tag.
    #[inline(always)]
    fn guess(&self, hash: u64) -> Found {
        let bucket = &self.homes[spread(hash, self.homes.len())];
        self.touch(bytemuck::bytes_of(bucket));
        let candidates = bucket.candidates(hash);
        std::hint::select_unpredictable(candidates == 0, Table::MISS, bucket.slot(candidates.trailing_zeros() as usize))
    }

    #[inline(always)]
    fn confirm(&self, key: Cell, hash: u64, guess: Found) -> Found {
        if guess == Table::MISS {
            if !self.homes[spread(hash, self.homes.len())].may_have_overflowed(hash) {
                return Table::MISS;
            }
        } else if self.holds(guess, key) {
            return guess;
        }
        self.table.search::<GROUPS, GUARDED>(key, hash)
    }

    #[inline(always)]
    fn holds(&self, slot: Found, key: Cell) -> bool {
        let mut first = slot;
        if GROUPS && slot & GROUP != 0 {
            let group = group(self.groups, slot);
            first = group.get(1).copied().unwrap_or(Table::MISS);
            if GUARDED {
                self.touch(bytemuck::cast_slice(group));
                group.iter().skip(1).for_each(|&entry| self.touch_record(entry));
            }
        } else {
            self.touch_record(slot);
        }
        Fields::new(self.records, first as usize).field() == key && !key.is_null()
    }

    #[inline(always)]
    fn touch(&self, bytes: &[u8]) {
        if GUARDED && let Some(guard) = self.table.guard.as_ref().filter(|_| !bytes.is_empty()) {
            guard.touch(bytes);
        }
    }

    /// A damaged length lies inside the bytes that it spans, so checking those finds it.
    #[inline(always)]
    fn touch_record(&self, entry: Entry) {
        if GUARDED && let Some(guard) = &self.table.guard {
            let end = Fields::new(self.records, entry as usize).after(self.table.records.fields).position();
            self.records.bytes().get(entry as usize..end).map_or_else(|| guard.fail(), |record| guard.touch(record));
        }
    }
}

impl Table {
    /// Tries every candidate, in every bucket that the key may have overflowed into.
    #[inline(never)]
    fn search<const GROUPS: bool, const GUARDED: bool>(&self, key: Cell, hash: u64) -> Found {
        let prober = self.prober::<GROUPS, GUARDED>();
        let (before, after) = self.buckets.split_at(spread(hash, self.homes));
        for bucket in after.iter().chain(before) {
            prober.touch(bytemuck::bytes_of(bucket));
            let mut candidates = bucket.candidates(hash);
            while candidates != 0 {
                let slot = bucket.slot(candidates.trailing_zeros() as usize);
                if prober.holds(slot, key) {
                    return slot;
                }
                candidates &= candidates - 1;
            }
            if !bucket.may_have_overflowed(hash) {
                break;
            }
        }
        Self::MISS
    }
}
