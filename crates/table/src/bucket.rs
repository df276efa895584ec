use bytemuck::{Pod, Zeroable};

pub(crate) const SLOTS: usize = 10;

/// Set in a slot whose other 39 bits index the groups instead of the records.
pub(crate) const GROUP: u64 = 1 << 39;

/// One cache line of the index. It is all bytes, so its layout is the same on every CPU.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Bucket {
    /// Zero marks a free slot.
    tags: [u8; SLOTS],
    /// A bit for each eighth of the hashes, set once such a key has had to move on to the next bucket.
    overflowed: u8,
    /// Five little-endian bytes each, then three spare so that the last can be read as a word.
    slots: [u8; 5 * SLOTS + 3],
}

const _: () = assert!(size_of::<Bucket>() == 64);

#[inline(always)]
fn tag(hash: u64) -> u8 {
    (hash as u8).max(1)
}

#[inline(always)]
fn overflow_bit(hash: u64) -> u8 {
    1 << ((hash >> 8) & 7)
}

impl Bucket {
    /// A bit for each slot that may hold a key with this hash.
    #[inline(always)]
    pub fn candidates(&self, hash: u64) -> u32 {
        self.tagged(tag(hash))
    }

    #[inline(always)]
    fn tagged(&self, tag: u8) -> u32 {
        let head: &[u8; 16] = bytemuck::bytes_of(self).first_chunk().expect("a bucket is longer");
        #[cfg(target_arch = "x86_64")]
        // SAFETY: SSE2 is part of x86-64, and the load covers exactly `head`.
        let bits = unsafe {
            use std::arch::x86_64::*;
            _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_loadu_si128(head.as_ptr().cast()), _mm_set1_epi8(tag as i8))) as u32
        };
        #[cfg(not(target_arch = "x86_64"))]
        let bits = tagged_portably(head, tag);
        bits & ((1 << SLOTS) - 1)
    }

    #[inline(always)]
    pub fn may_have_overflowed(&self, hash: u64) -> bool {
        self.overflowed & overflow_bit(hash) != 0
    }

    #[inline(always)]
    pub fn slot(&self, slot: usize) -> u64 {
        let word = self.slots[5 * slot.min(SLOTS - 1)..].first_chunk().expect("spare bytes follow");
        u64::from_le_bytes(*word) & ((1 << 40) - 1)
    }

    #[inline(always)]
    pub fn set_slot(&mut self, slot: usize, value: u64) {
        self.slots[5 * slot..][..5].copy_from_slice(&value.to_le_bytes()[..5]);
    }

    /// Takes a free slot or, if there is none, notes the overflow and returns false.
    #[inline(always)]
    pub fn insert(&mut self, hash: u64, value: u64) -> bool {
        let slot = self.tagged(0).trailing_zeros() as usize;
        if slot >= SLOTS {
            self.overflowed |= overflow_bit(hash);
            return false;
        }
        self.tags[slot] = tag(hash);
        self.set_slot(slot, value);
        true
    }
}

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn tagged_portably(head: &[u8; 16], tag: u8) -> u32 {
    const LOW_SEVEN: u64 = u64::from_ne_bytes([0x7f; 8]);
    let half = |word: [u8; 8]| {
        let difference = u64::from_le_bytes(word) ^ u64::from_ne_bytes([tag; 8]);
        let zeros = !(((difference & LOW_SEVEN) + LOW_SEVEN) | difference | LOW_SEVEN);
        ((zeros >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u32
    };
    let words = head.as_chunks().0;
    half(words[0]) | half(words[1]) << 8
}

#[test]
fn the_portable_tag_match_finds_exactly_the_equal_bytes() {
    let head = [0, 1, 0x80, 0x7f, 0xff, 1, 1, 0, 0x81, 1, 0, 0, 2, 0xfe, 0x80, 1];
    for tag in 0..=255 {
        let expected: u32 = (0..16).map(|lane| u32::from(head[lane] == tag) << lane).sum();
        assert_eq!(tagged_portably(&head, tag), expected);
    }
}
