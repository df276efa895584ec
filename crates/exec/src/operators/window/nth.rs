//! The functions that pick one row's value: `lag`, `lead`, `first_value`, `last_value` and
//! `nth_value`.

use std::ops::Range;

use mapjoin_formats::Block;
use mapjoin_plan::Nth;
use mapjoin_scan::Cell;
use mapjoin_types::{Dictionary, Result};

use super::Results;
use super::long_partition::CallSummary;
use super::span::{Span, holder};
use crate::operators::sort::Stretch;

/// The rows in which a column is not NULL.
pub(super) fn rows_with_value(stretch: &Stretch, column: usize) -> Vec<usize> {
    (0..stretch.rows())
        .filter(|&row| !stretch.cell(column, row).is_null())
        .collect()
}

/// `column` has the values, and the next what stands in for a row that is not there.
pub(super) fn evaluate(
    nth: Nth,
    column: usize,
    mut frames: Vec<Range<usize>>,
    summary: Option<&CallSummary>,
    span: &mut Span,
) -> Result<Results> {
    let own = span.own;
    let only_stretch = [0, own.rows()];
    let row_starts = span.long.map_or(&only_stretch[..], |long| &long.starts);
    // Where each stretch starts among the rows that count.
    let starts = match summary {
        Some(CallSummary::ValuesBefore(counts)) => counts,
        _ => row_starts,
    };
    if nth.ignores_nulls {
        let mut count = |bounds: Vec<&mut usize>| {
            count_values_before(bounds, column, [row_starts, starts], span)
        };
        count(frames.iter_mut().map(|frame| &mut frame.start).collect())?;
        count(frames.iter_mut().map(|frame| &mut frame.end).collect())?;
    }

    let skip = nth.skip as usize;
    let mut codes = vec![0; frames.len()];
    let mut picked = Vec::with_capacity(frames.len());
    let mut stand_ins = Vec::new();
    for (row, mut frame) in frames.into_iter().enumerate() {
        match if nth.from_end {
            frame.nth_back(skip)
        } else {
            frame.nth(skip)
        } {
            Some(target) => picked.push((row, target)),
            None => {
                codes[row] = stand_ins.len() as u32;
                stand_ins.push(own.cell(column + 1, row));
            }
        }
    }

    let mut parts = vec![Dictionary::of_cells(&stand_ins)];
    for (code, &(row, _)) in (stand_ins.len() as u32..).zip(&picked) {
        codes[row] = code;
    }
    for neighbours in
        picked.chunk_by(|left, right| holder(starts, left.1) == holder(starts, right.1))
    {
        let number = holder(starts, neighbours[0].1);
        let stretch = span.stretch(number)?;
        let counted_rows = nth.ignores_nulls.then(|| rows_with_value(stretch, column));
        let value = |&(_, target): &(usize, usize)| {
            let position = target - starts[number];
            stretch.cell(
                column,
                counted_rows
                    .as_ref()
                    .map_or(position, |rows| rows[position]),
            )
        };
        parts.push(Dictionary::of_cells(
            &neighbours.iter().map(value).collect::<Vec<Cell>>(),
        ));
    }
    Ok(Results {
        values: Dictionary::concatenated_with_null(&parts)?,
        codes: Some(codes),
    })
}

/// Replaces each row by the number of values before it. It is given where each stretch starts among
/// the rows, and among the values.
fn count_values_before(
    mut rows: Vec<&mut usize>,
    column: usize,
    [row_starts, value_starts]: [&[usize]; 2],
    span: &mut Span,
) -> Result<()> {
    for neighbours in
        rows.chunk_by_mut(|left, right| holder(row_starts, **left) == holder(row_starts, **right))
    {
        let number = holder(row_starts, *neighbours[0]);
        let stretch = span.stretch(number)?;
        let mut counts = vec![value_starts[number]];
        for row in 0..stretch.rows() {
            counts.push(counts[row] + usize::from(!stretch.cell(column, row).is_null()));
        }
        for row in neighbours {
            **row = counts[**row - row_starts[number]];
        }
    }
    Ok(())
}
