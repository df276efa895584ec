//! The positions of rows in a batch: finding them, and taking what stands at them.

use arrow_array::UInt32Array;
use arrow_buffer::BooleanBuffer;
use fearless_simd::{Level, dispatch};
use mapjoin_hash::{Found, JoinTable};
use mapjoin_scan::{Bump, Cell, prefetch};
use mapjoin_types::{Result, Vector, sole_value, unequal_to};

pub(crate) const BATCH_ROWS: usize = 4096;

/// `0, 1, 2, …`
pub(crate) static POSITIONS: [u32; BATCH_ROWS] = {
    let mut positions = [0; BATCH_ROWS];
    let mut at = 0;
    while at < BATCH_ROWS {
        positions[at] = at as u32;
        at += 1;
    }
    positions
};

/// The positions for which `keep` holds, found without a branch.
#[inline]
pub(crate) fn positions_where(len: usize, scratch: &Bump, keep: impl Fn(usize) -> bool) -> &[u32] {
    let positions = scratch.alloc_slice_fill_copy(len + 1, 0);
    let mut count = 0;
    for position in 0..len {
        positions[count] = position as u32;
        count += usize::from(keep(position));
    }
    &positions[..count]
}

/// Which rows have found a match.
pub(crate) fn hits(found: &[Found]) -> BooleanBuffer {
    unequal_to(found, JoinTable::MISS)
}

pub(crate) fn set_positions<'a>(bits: &BooleanBuffer, scratch: &'a Bump) -> &'a [u32] {
    /// For each byte, the positions of its set bits.
    static SET_BITS: [[u8; 8]; 256] = {
        let mut table = [[0; 8]; 256];
        let mut byte = 1usize;
        while byte < 256 {
            let rest = u64::from_le_bytes(table[byte & (byte - 1)]);
            table[byte] = (rest << 8 | byte.trailing_zeros() as u64).to_le_bytes();
            byte += 1;
        }
        table
    };
    if bits.count_set_bits() == bits.len() {
        return &POSITIONS[..bits.len()];
    }
    let positions = scratch.alloc_slice_fill_copy(bits.len() + 64 + 8, 0);
    let mut count = 0;
    dispatch!(Level::new(), _ => for (word, start) in bits.bit_chunks().iter_padded().zip((0u32..).step_by(64)) {
        for (byte, start) in word.to_le_bytes().into_iter().zip((start..).step_by(8)) {
            let found = SET_BITS[usize::from(byte)].map(|bit| start + u32::from(bit));
            positions[count..count + 8].copy_from_slice(&found);
            count += byte.count_ones() as usize;
        }
    });
    &positions[..count]
}

/// The rows at these positions, and NULL where there is none.
pub(crate) fn take_or_null<'a>(
    values: &Vector<'a>,
    positions: Vec<Option<u32>>,
    scratch: &'a Bump,
) -> Result<Vector<'a>> {
    if let Some(array) = values.as_array() {
        let positions = UInt32Array::from(positions);
        return Ok(Vector::Flat(arrow_select::take::take(
            array, &positions, None,
        )?));
    }
    let cells = values.cells(scratch)?;
    let cell = |position: &Option<u32>| position.map_or(Cell::null(), |at| cells[at as usize]);
    Ok(Vector::Cells(
        scratch.alloc_slice_fill_iter(positions.iter().map(cell)),
    ))
}

/// Gives each position its item.
pub(crate) fn look_up<T: Copy + Into<u32>>(items: &[T], positions: &[u32], found: &mut [u32]) {
    /// A longer array is not in the nearer caches.
    const CACHED_ITEMS: usize = 256 << 10;
    if let Some(position) = sole_value(positions) {
        return found.fill(items[position as usize].into());
    }
    if items.len() > CACHED_ITEMS {
        positions
            .iter()
            .for_each(|&position| prefetch(items, position as usize));
    }
    for (found, &position) in found.iter_mut().zip(positions) {
        *found = items[position as usize].into();
    }
}

#[inline]
pub(crate) fn gather<'a, T: Copy>(items: &[T], positions: &[u32], scratch: &'a Bump) -> &'a [T] {
    if items.is_empty() {
        &[]
    } else {
        scratch.alloc_slice_fill_iter(positions.iter().map(|&position| items[position as usize]))
    }
}
