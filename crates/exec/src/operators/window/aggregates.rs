//! Any aggregate over frames, in time that does not depend on their size.
//!
//! Frames move forward. Neighbours that overlap have a row in common, a *pivot*, so each is a suffix
//! of the rows before that and a prefix of those from there on. A row is then added to one suffix
//! and one prefix, which are merged into the longer ones:
//!
//! ```text
//! rows      a b c | d e      suffixes: c, b + c, a + b + c
//! frames    a b c            prefixes: d, d + e
//!             b c   d
//!               c   d e
//! ```

use std::ops::Range;

use mapjoin_formats::Block;
use mapjoin_plan::{FrameBound, WindowFunction};
use mapjoin_scan::{Buffer, Bump, Cell};
use mapjoin_types::{Dictionary, Result, Vector};

use super::long_partition::CallSummary;
use super::span::Span;
use super::{Call, Method, Results};
use crate::aggregates::{Rows, StateColumn};
use crate::operators::aggregate::Inputs;
use crate::operators::sort::Stretch;
use crate::positions::{BATCH_ROWS, gather, positions_where};

const NO_STATE: u32 = u32::MAX;

/// States of one aggregate, by number.
struct States {
    column: Box<dyn StateColumn>,
    /// The sorted columns of its inputs.
    inputs: Range<usize>,
    written: Buffer,
}

impl States {
    fn new(call: &Call, count: usize) -> Self {
        let (WindowFunction::Aggregate(aggregate, _), Method::States(accumulator)) =
            (call.function, &call.method)
        else {
            unreachable!("the call is of an aggregate");
        };
        let mut column = accumulator.empty();
        column.resize(count);
        Self {
            column,
            inputs: call.first_column..call.first_column + aggregate.inputs(),
            written: Buffer::default(),
        }
    }

    fn write(&self, state: usize) -> Buffer {
        let mut written = Buffer::default();
        self.column.write(state as u32, &mut written);
        written
    }

    #[inline]
    fn merge(&mut self, from: usize, into: usize) -> Result<()> {
        self.written.clear();
        self.column.write(from as u32, &mut self.written);
        self.column.merge(into as u32, self.written.cell())
    }

    /// Adds the rows of a stretch from `first_row` on to the state that each of `targets` has for
    /// them, if it has one. `number` is the stretch's in its span.
    fn add_rows(
        &mut self,
        stretch: &Stretch,
        number: usize,
        first_row: usize,
        targets: &[&[u32]],
    ) -> Result<()> {
        let mut scratch = Bump::new();
        for start in (0..targets[0].len()).step_by(BATCH_ROWS) {
            scratch.reset();
            let batch = start..targets[0].len().min(start + BATCH_ROWS);
            let input = |column| {
                let cells = batch
                    .clone()
                    .map(|row| stretch.cell(column, first_row + row));
                Vector::Cells(scratch.alloc_slice_fill_iter(cells))
            };
            let inputs: Vec<Vector> = self.inputs.clone().map(input).collect();
            let inputs = Inputs::prepare(&*self.column, &inputs, &scratch)?;
            for states in targets {
                let states = &states[batch.clone()];
                let positions =
                    positions_where(states.len(), &scratch, |row| states[row] != NO_STATE);
                let rows = Rows {
                    positions,
                    groups: gather(states, positions, &scratch),
                    place: (number as u64) << 32 | (first_row + start) as u64,
                };
                inputs.update(&mut *self.column, rows, &scratch)?;
            }
        }
        Ok(())
    }

    /// Makes the first states, which must be empty, those of some frames of one stretch.
    fn fill(&mut self, stretch: &Stretch, number: usize, frames: &[Range<usize>]) -> Result<()> {
        let first_row = frames[0].start;
        let mut prefixes = vec![NO_STATE; frames[frames.len() - 1].end - first_row];
        let mut suffixes = prefixes.clone();
        let assign = |states: &mut [u32], rows: Range<usize>, state: usize| {
            states[rows.start - first_row..rows.end - first_row].fill(state as u32);
        };
        let suffix_of = |frame: usize| frames.len() + frame;
        let mut has_suffixes = false;
        for run in runs(frames) {
            let pivot = frames[run.start].end;
            for frame in run.start + 1..run.end {
                assign(
                    &mut prefixes,
                    frames[frame - 1].end..frames[frame].end,
                    frame,
                );
            }
            if have_one_start(&frames[run.clone()]) {
                // The rows before the pivot may already be in the prefix of an earlier run.
                assign(&mut suffixes, frames[run.start].clone(), run.start);
                continue;
            }
            has_suffixes = true;
            for frame in run.clone() {
                let end = if frame + 1 < run.end {
                    frames[frame + 1].start
                } else {
                    pivot
                };
                assign(&mut suffixes, frames[frame].start..end, suffix_of(frame));
            }
        }
        if has_suffixes {
            self.column.resize(2 * frames.len());
        }
        self.add_rows(stretch, number, first_row, &[&suffixes, &prefixes])?;

        for run in runs(frames) {
            for frame in run.start + 1..run.end {
                self.merge(frame - 1, frame)?;
            }
            if have_one_start(&frames[run.clone()]) {
                continue;
            }
            for frame in run.clone().rev() {
                self.merge(suffix_of(frame), frame)?;
                if frame > run.start {
                    self.column
                        .merge(suffix_of(frame - 1) as u32, self.written.cell())?;
                }
            }
        }
        Ok(())
    }
}

/// The frames that have a pivot in common: the end of the first.
fn runs(frames: &[Range<usize>]) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let first = next;
        let pivot = frames.get(first)?.end;
        next += 1 + frames[first + 1..]
            .iter()
            .take_while(|frame| frame.start < pivot)
            .count();
        Some(first..next)
    })
}

fn have_one_start(frames: &[Range<usize>]) -> bool {
    frames[0].start == frames[frames.len() - 1].start
}

/// The written state of all rows of a stretch.
pub(super) fn total_of(call: &Call, stretch: &Stretch, number: usize) -> Result<Buffer> {
    let mut states = States::new(call, 1);
    states.add_rows(stretch, number, 0, &[&vec![0; stretch.rows()]])?;
    Ok(states.write(0))
}

/// The states of the stretches of a long partition, as the leaves of a binary tree. Node `n` has the
/// children `2n` and `2n + 1`.
pub(super) struct StretchTotals {
    nodes: States,
    leaf_count: usize,
}

impl StretchTotals {
    pub fn new<'a>(call: &Call, leaves: impl ExactSizeIterator<Item = Cell<'a>>) -> Result<Self> {
        let leaf_count = leaves.len();
        let mut nodes = States::new(call, 2 * leaf_count);
        for (node, leaf) in (leaf_count as u32..).zip(leaves) {
            nodes.column.merge(node, leaf)?;
        }
        for node in (2..2 * leaf_count).rev() {
            nodes.merge(node, node / 2)?;
        }
        Ok(Self { nodes, leaf_count })
    }

    /// The written state of some stretches together.
    fn of(&self, call: &Call, stretches: Range<usize>) -> Result<Buffer> {
        let mut total = States::new(call, 1);
        let mut add = |node| total.column.merge(0, self.nodes.write(node).cell());
        let mut nodes = self.leaf_count + stretches.start..self.leaf_count + stretches.end;
        while !nodes.is_empty() {
            if nodes.start % 2 == 1 {
                add(nodes.start)?;
            }
            if nodes.end % 2 == 1 {
                add(nodes.end - 1)?;
            }
            nodes = nodes.start.div_ceil(2)..nodes.end / 2;
        }
        Ok(total.write(0))
    }
}

pub(super) fn evaluate(
    call: &Call,
    frames: &[Range<usize>],
    summary: Option<&CallSummary>,
    span: &mut Span,
) -> Result<Results> {
    let (mut distinct, codes) = super::frames::distinct(frames);

    let is_running = call
        .function
        .frame()
        .is_some_and(|frame| frame.start == FrameBound::Unbounded);
    let mut parts = Vec::new();
    let mut scratch = Bump::new();
    // The last frame so far and its state, from which a running total goes on.
    let mut carried: Option<(Range<usize>, Buffer)> = None;
    let mut rest = &mut distinct[..];
    while !rest.is_empty() {
        let slice;
        (slice, rest) = rest.split_at_mut(slice_len(rest, is_running));
        let last = slice[slice.len() - 1].clone();
        let mut continuing = 0;
        if let Some((earlier, _)) = &carried {
            let goes_on = |frame: &&mut Range<usize>| {
                frame.start == earlier.start && frame.end >= earlier.end
            };
            for frame in slice.iter_mut().take_while(goes_on) {
                frame.start = earlier.end;
                continuing += 1;
            }
        }
        let mut states = states_of(call, slice, summary, span)?;
        if let Some((_, state)) = &carried {
            (0..continuing).try_for_each(|frame| states.column.merge(frame, state.cell()))?;
        }
        carried = is_running.then(|| (last, states.write(slice.len() - 1)));

        scratch.reset();
        let column = &*states.column;
        let mut groups = (0..slice.len() as u32).map(|frame| (0, frame));
        parts.push(Dictionary::of_vector(
            &column.finish(&[column], &mut groups, &scratch)?,
            &scratch,
        )?);
    }
    Ok(Results {
        values: Dictionary::concatenated_with_null(&parts)?,
        codes: Some(codes),
    })
}

/// How many frames to work out together: few enough for the cache, but enough to repay reading the
/// rows that they cover. None of them lies before the one before it.
fn slice_len(frames: &[Range<usize>], is_running: bool) -> usize {
    let belongs = |&next: &usize| {
        let [last, frame] = [&frames[next - 1], &frames[next]];
        let is_repaid = is_running || 2 * next >= last.end - frames[0].start;
        frame.start >= last.start && frame.end >= last.end && (next < BATCH_ROWS || !is_repaid)
    };
    1 + (1..frames.len()).take_while(belongs).count()
}

/// A state for each frame.
fn states_of(
    call: &Call,
    frames: &[Range<usize>],
    summary: Option<&CallSummary>,
    span: &mut Span,
) -> Result<States> {
    let Some(CallSummary::Totals(totals)) = summary else {
        let mut states = States::new(call, frames.len());
        states.fill(span.own, 0, frames)?;
        return Ok(states);
    };
    let [first, last] = [&frames[0], &frames[frames.len() - 1]];
    let touched = span.stretch_of(first.start)..span.stretch_of(last.end.saturating_sub(1)) + 1;
    let mut in_all_frames: Option<Range<usize>> = None;
    let mut all: Option<States> = None;
    for number in touched {
        let rows = span.rows_of(number);
        if last.start <= rows.start && rows.end <= first.end {
            in_all_frames.get_or_insert(number..number).end = number + 1;
            continue;
        }
        let clip = |row: usize| row.clamp(rows.start, rows.end) - rows.start;
        let clipped: Vec<Range<usize>> = frames
            .iter()
            .map(|frame| clip(frame.start)..clip(frame.end))
            .collect();
        let mut states = States::new(call, frames.len());
        states.fill(span.stretch(number)?, number, &clipped)?;
        let Some(all) = &mut all else {
            all = Some(states);
            continue;
        };
        for frame in 0..frames.len() as u32 {
            all.written.clear();
            states.column.write(frame, &mut all.written);
            all.column.merge(frame, all.written.cell())?;
        }
    }
    let mut all = all.unwrap_or_else(|| States::new(call, frames.len()));
    if let Some(stretches) = in_all_frames {
        let total = totals.of(call, stretches)?;
        (0..frames.len() as u32).try_for_each(|frame| all.column.merge(frame, total.cell()))?;
    }
    Ok(all)
}
