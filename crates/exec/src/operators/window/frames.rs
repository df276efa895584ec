//! Finds each row's frame, as a range of the rows of its span.

use std::ops::Range;

use mapjoin_formats::Block;
use mapjoin_plan::{Frame, FrameBound};
use mapjoin_scan::{Cell, Fields};
use mapjoin_types::Result;

use super::span::{Boundaries, Span};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Start,
    End,
}

impl Side {
    #[inline]
    fn of(self, rows: &Range<usize>) -> usize {
        if self == Self::Start {
            rows.start
        } else {
            rows.end
        }
    }

    /// Whether a row with this order key lies before this side of a frame.
    #[inline]
    fn is_after(self, key: &[u8], bound: Cell) -> bool {
        if self == Self::Start {
            key < bound.bytes()
        } else {
            key <= bound.bytes()
        }
    }
}

/// `first_key` is the column of the first bound that is a key.
pub(super) fn find(
    frame: Frame,
    first_key: usize,
    boundaries: &Boundaries,
    span: &mut Span,
) -> Result<Vec<Range<usize>>> {
    let second_key = first_key + usize::from(frame.start == FrameBound::Key);
    let starts = bounds(frame.start, Side::Start, first_key, boundaries, span)?;
    let ends = bounds(frame.end, Side::End, second_key, boundaries, span)?;
    Ok(starts
        .into_iter()
        .zip(ends)
        .map(|(start, end)| start..end.max(start))
        .collect())
}

/// The frames without their repeats, and each one's position among those.
pub(super) fn distinct(frames: &[Range<usize>]) -> (Vec<Range<usize>>, Vec<u32>) {
    let mut distinct: Vec<Range<usize>> = Vec::new();
    let mut codes = Vec::with_capacity(frames.len());
    for frame in frames {
        if distinct.last() != Some(frame) {
            distinct.push(frame.clone());
        }
        codes.push(distinct.len() as u32 - 1);
    }
    (distinct, codes)
}

fn bounds(
    bound: FrameBound,
    side: Side,
    key_column: usize,
    boundaries: &Boundaries,
    span: &mut Span,
) -> Result<Vec<usize>> {
    Ok(match bound {
        FrameBound::Unbounded => boundaries.map_rows(|_, peers| side.of(&peers.partition)),
        FrameBound::Peers => boundaries.map_rows(|_, peers| side.of(&peers.all_rows)),
        FrameBound::Rows(offset) => boundaries.map_rows(|row, peers| {
            let moved = side
                .of(&(row..row + 1))
                .saturating_add_signed(offset as isize);
            moved.clamp(peers.partition.start, peers.partition.end)
        }),
        FrameBound::Key => return search(side, key_column, boundaries, span),
    })
}

/// A key without its partition.
#[inline]
fn order_key(key: Cell<'_>, partition_keys: usize) -> &[u8] {
    &key.bytes()[Fields::new(key, 0).after(partition_keys).position()..]
}

/// Each search starts where the last has ended, which is nearly always close.
fn search(
    side: Side,
    key_column: usize,
    boundaries: &Boundaries,
    span: &mut Span,
) -> Result<Vec<usize>> {
    let own = span.own;
    let partition_keys = boundaries.partition_keys;
    let partitions = boundaries.map_rows(|_, peers| peers.partition.clone());
    let mut found = Vec::with_capacity(partitions.len());
    let mut cursor: usize = 0;
    for (row, partition) in (0..own.rows()).zip(partitions) {
        let bound = own.cell(key_column, row);
        let is_before = |key: Cell| side.is_after(order_key(key, partition_keys), bound);
        let number = span.long.map_or(0, |long| {
            long.edges[1..].partition_point(|edges| is_before(edges.first_key.cell()))
        });
        let rows = span.rows_of(number);
        let stretch = span.stretch(number)?;
        let least = partition.start.max(rows.start);
        let most = partition.end.min(rows.end);
        cursor = cursor.clamp(least, most);
        while cursor < most && is_before(stretch.key(cursor - rows.start)) {
            cursor += 1;
        }
        // A month before 31 March at one o'clock is earlier than a month before 30 March at two.
        while cursor > least && !is_before(stretch.key(cursor - 1 - rows.start)) {
            cursor -= 1;
        }
        found.push(cursor);
    }
    Ok(found)
}
