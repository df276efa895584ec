use fearless_simd::{Level, dispatch};
use mapjoin_scan::{Buffer, Cell, prefetch};

use crate::hash::Hasher;

const STRIDE: usize = 64;

/// A growing set of keys, numbered in the order in which they arrive. Holds up to 2^31.
pub struct KeySet {
    hasher: Hasher,
    keys: Buffer,
    /// Zero, then where each key ends.
    ends: Vec<usize>,
    /// The low half of a key's hash above its number plus one. At most half are taken.
    slots: Vec<u64>,
}

impl KeySet {
    pub fn new(hasher: Hasher) -> Self {
        Self { hasher, keys: Buffer::default(), ends: vec![0], slots: vec![0; 1024] }
    }

    pub fn len(&self) -> usize {
        self.ends.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn memory(&self) -> usize {
        self.keys.len() + 8 * (self.ends.len() + self.slots.len())
    }

    pub fn clear(&mut self) {
        self.keys.clear();
        self.ends.truncate(1);
        self.slots.fill(0);
    }

    #[inline]
    pub fn key(&self, number: usize) -> Cell<'_> {
        self.keys.cell().slice(self.ends[number], self.ends[number + 1])
    }

    /// Finds each key's number, adding the keys that are new.
    pub fn intern(&mut self, keys: &[Cell], numbers: &mut [u32]) {
        dispatch!(Level::new(), _ => self.intern_all(keys, numbers))
    }

    #[inline(always)]
    fn intern_all(&mut self, keys: &[Cell], numbers: &mut [u32]) {
        let mut hashes = [0; STRIDE];
        for (keys, numbers) in keys.chunks(STRIDE).zip(numbers.chunks_mut(STRIDE)) {
            if 2 * (self.len() + STRIDE) > self.slots.len() {
                self.grow();
            }
            let mask = self.slots.len() - 1;
            for (&key, hash) in keys.iter().zip(&mut hashes) {
                *hash = self.hasher.hash(key) as u32;
                prefetch(&self.slots, *hash as usize & mask);
            }
            if self.memory() > 2 << 20 {
                self.prefetch_keys(&hashes[..keys.len()]);
            }
            for ((&key, &hash), number) in keys.iter().zip(&hashes).zip(numbers) {
                let mut at = hash as usize & mask;
                *number = loop {
                    let slot = self.slots[at];
                    if slot == 0 {
                        self.keys.push_cell(key);
                        self.ends.push(self.keys.len());
                        self.slots[at] = u64::from(hash) << 32 | self.len() as u64;
                        break self.len() as u32 - 1;
                    }
                    if (slot >> 32) as u32 == hash && self.key(slot as u32 as usize - 1) == key {
                        break slot as u32 - 1;
                    }
                    at = (at + 1) & mask;
                };
            }
        }
    }

    #[inline]
    fn prefetch_keys(&self, hashes: &[u32]) {
        let likely = |&hash: &u32| {
            let slot = self.slots[hash as usize & (self.slots.len() - 1)];
            std::hint::select_unpredictable((slot >> 32) as u32 == hash, slot as u32 as usize, 0)
        };
        hashes.iter().map(likely).for_each(|end| prefetch(&self.ends, end));
        hashes.iter().map(likely).for_each(|end| prefetch(&self.keys, self.ends[end].wrapping_sub(1)));
    }

    #[cold]
    fn grow(&mut self) {
        let mut slots = vec![0; 2 * self.slots.len()];
        let mask = slots.len() - 1;
        for &slot in self.slots.iter().filter(|&&slot| slot != 0) {
            let mut at = (slot >> 32) as usize & mask;
            while slots[at] != 0 {
                at = (at + 1) & mask;
            }
            slots[at] = slot;
        }
        self.slots = slots;
    }
}
