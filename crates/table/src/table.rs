use mapjoin_scan::{Cell, Fields, prefetch};
use memmap2::MmapMut;

use crate::bucket::{Bucket, GROUP};
use crate::hash::{Hasher, spread};
use crate::records::{Entry, Records};

/// Keys probed together: enough for their cache misses to overlap, few enough to stay in L1.
const STRIDE: usize = 128;

/// Tables up to this size stay in the core's own cache, where prefetching only costs.
const CACHED_BYTES: usize = 384 << 10;

/// Records, and a hash index over their keys.
pub struct Table {
    pub(crate) records: Records,
    pub(crate) index: MmapMut,
    pub(crate) homes: usize,
    /// For each repeated key: a count, then that many entries.
    pub(crate) groups: Vec<Entry>,
    pub(crate) hasher: Hasher,
    pub(crate) keys: usize,
    pub(crate) repeats: usize,
    pub(crate) first_repeat: Option<Entry>,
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
            slot => {
                let at = (slot ^ GROUP) as usize;
                &self.groups[at + 1..][..self.groups[at] as usize]
            }
        }
    }

    /// Looks up each key. NULL finds nothing.
    pub fn probe(&self, keys: &[Cell], found: &mut [Found]) {
        match (self.memory() > CACHED_BYTES, self.has_groups()) {
            (false, false) => self.prober::<false>().cached(keys, found),
            (false, true) => self.prober::<true>().cached(keys, found),
            (true, false) => self.prober::<false>().prefetching(keys, found),
            (true, true) => self.prober::<true>().prefetching(keys, found),
        }
    }

    fn prober<const GROUPS: bool>(&self) -> Prober<'_, GROUPS> {
        let buckets = bytemuck::cast_slice(&self.index[..self.homes * size_of::<Bucket>()]);
        Prober { buckets, records: self.records.bytes(), groups: &self.groups, hasher: self.hasher }
    }
}

#[derive(Clone, Copy)]
struct Prober<'a, const GROUPS: bool> {
    buckets: &'a [Bucket],
    records: Cell<'a>,
    groups: &'a [Entry],
    hasher: Hasher,
}

impl<const GROUPS: bool> Prober<'_, GROUPS> {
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
                prefetch(self.buckets, spread(*hash, self.buckets.len()));
            }
            for (&hash, guess) in hashes.iter().zip(&mut *found) {
                *guess = self.guess(hash);
                if GROUPS && *guess != Table::MISS && *guess & GROUP != 0 {
                    prefetch(self.groups, (*guess ^ GROUP) as usize);
                } else {
                    self.prefetch_record(*guess);
                }
            }
            if GROUPS {
                found
                    .iter()
                    .filter(|&&guess| guess != Table::MISS)
                    .for_each(|&guess| self.prefetch_record(self.first(guess)));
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
        prefetch(self.records.bytes(), at + 47);
    }

    /// The first slot in the key's home bucket that has its tag.
    #[inline(always)]
    fn guess(&self, hash: u64) -> Found {
        let bucket = &self.buckets[spread(hash, self.buckets.len())];
        let candidates = bucket.candidates(hash);
        std::hint::select_unpredictable(candidates == 0, Table::MISS, bucket.slot(candidates.trailing_zeros() as usize))
    }

    #[inline(always)]
    fn confirm(&self, key: Cell, hash: u64, guess: Found) -> Found {
        if guess == Table::MISS {
            if !self.buckets[spread(hash, self.buckets.len())].may_have_overflowed(hash) {
                return Table::MISS;
            }
        } else if self.holds(guess, key) {
            return guess;
        }
        self.search(key, hash)
    }

    #[inline(always)]
    fn first(&self, slot: Found) -> Entry {
        if GROUPS && slot & GROUP != 0 { self.groups[(slot ^ GROUP) as usize + 1] } else { slot }
    }

    #[inline(always)]
    fn holds(&self, slot: Found, key: Cell) -> bool {
        Fields::new(self.records, self.first(slot) as usize).field() == key && !key.is_null()
    }

    #[inline(never)]
    fn search(&self, key: Cell, hash: u64) -> Found {
        let home = spread(hash, self.buckets.len());
        for bucket in self.buckets[home..].iter().chain(&self.buckets[..home]) {
            let mut candidates = bucket.candidates(hash);
            while candidates != 0 {
                let slot = bucket.slot(candidates.trailing_zeros() as usize);
                if self.holds(slot, key) {
                    return slot;
                }
                candidates &= candidates - 1;
            }
            if !bucket.may_have_overflowed(hash) {
                break;
            }
        }
        Table::MISS
    }
}
