//! Bounds the bytes that a sink copies at once.
//!
//! A batch is only positions, so a thousand rows that each match a long cell cost nothing until a
//! sink or an expression copies them. The executor goes by the lookups' average rows, before
//! anything is evaluated. Sinks also look at the cells themselves, since lengths may be uneven.

use mapjoin_scan::Bump;
use mapjoin_types::{Result, Vector};

use crate::batch::Batch;
use crate::lookup::Lookup;
use crate::positions::{BATCH_ROWS, POSITIONS};
use crate::program::NodeId;

const SLICE_BYTES: usize = 512 << 10;
/// The room that a row is left for the results of functions, whose length is not known beforehand.
const RESULT_BYTES_PER_ROW: usize = 4 << 10;

/// How many rows a batch may have once it has been joined with these lookups.
pub(crate) fn most_rows<'a, 'r: 'a>(
    lookups: impl Iterator<Item = &'a Lookup<'r>>,
    worker_bytes: usize,
) -> usize {
    let row_bytes: usize = lookups.map(Lookup::row_bytes).sum();
    let affordable = (worker_bytes / RESULT_BYTES_PER_ROW).clamp(BATCH_ROWS / 4, BATCH_ROWS);
    (2 * SLICE_BYTES / row_bytes.max(1)).clamp(1, affordable)
}

/// Calls `push` with each `slice_rows` rows of the batch.
pub(crate) fn split(
    batch: &Batch,
    slice_rows: usize,
    mut push: impl FnMut(Batch) -> Result<()>,
) -> Result<()> {
    let mut scratch = Bump::new();
    for positions in POSITIONS[..batch.len()].chunks(slice_rows) {
        scratch.reset();
        push(batch.select(positions, &scratch))?;
    }
    Ok(())
}

/// Calls `push` with the batch or, if the cells of `columns` are long, with each slice of it.
pub(super) fn for_each_slice(
    batch: &Batch,
    columns: &[NodeId],
    mut push: impl FnMut(&Batch) -> Result<()>,
) -> Result<()> {
    let mut bytes = 0;
    for &column in columns {
        // Any other vector is short, or has been copied already.
        if let Vector::Cells(cells) = batch.vector(column)? {
            bytes += cells.iter().map(|cell| cell.len()).sum::<usize>();
        }
    }
    if bytes <= 2 * SLICE_BYTES {
        return push(batch);
    }
    let slice_rows = batch.len().div_ceil(bytes.div_ceil(SLICE_BYTES));
    split(batch, slice_rows, |slice| push(&slice))
}
