//! What each stretch of a long partition must know of the others, gathered in one pass over them.

use std::ops::Range;
use std::sync::OnceLock;

use mapjoin_formats::{Block, Unit};

use mapjoin_scan::Buffer;
use mapjoin_types::Result;

use super::aggregates::{StretchTotals, total_of};
use super::nth::rows_with_value;
use super::percentiles::{PercentileInputs, RankedValues, inputs_of};
use super::span::key_changes;
use super::{Call, Method, Windowed};
use crate::context::ExecContext;
use crate::operators::sort::Stretch;

pub(super) struct LongPartition {
    /// Among all that were sorted. None is empty.
    pub stretches: Range<usize>,
    /// The first row of each, and then the number of rows.
    pub starts: Vec<usize>,
    pub edges: Vec<Edges>,
    pub calls: Vec<CallSummary>,
}

/// How a stretch's first and last rows go on in its neighbours.
pub(super) struct Edges {
    pub first_key: Buffer,
    pub first_peers_start: usize,
    pub last_peers_end: usize,
    /// How many groups of peers come before its first.
    pub earlier_peers: usize,
}

pub(super) enum CallSummary {
    Nothing,
    /// How many values that are not NULL come before each stretch, and then how many there are.
    ValuesBefore(Vec<usize>),
    Totals(StretchTotals),
    Ranked(RankedValues),
}

/// What one stretch tells by itself.
struct StretchSummary {
    rows: usize,
    first_key: Buffer,
    last_key: Buffer,
    key_changes: usize,
    /// The rows at which its key first and last changes.
    changes: Option<[usize; 2]>,
    calls: Vec<Share>,
}

/// A stretch's part in a [`CallSummary`].
#[derive(Default)]
struct Share {
    values: usize,
    state: Buffer,
    inputs: PercentileInputs,
}

impl StretchSummary {
    fn of(stretch: &Stretch, number: usize, calls: &[Call]) -> Result<Self> {
        let changes: Vec<usize> = key_changes(stretch).collect();
        let share = |call: &Call| {
            let mut share = Share::default();
            match call.method {
                Method::Selecting(_, kind) => {
                    share.inputs = inputs_of(stretch, call.first_column, kind)
                }
                Method::Picking(nth) if nth.ignores_nulls => {
                    share.values = rows_with_value(stretch, call.first_column).len();
                }
                Method::States(_) => share.state = total_of(call, stretch, number)?,
                _ => {}
            }
            Ok(share)
        };
        Ok(Self {
            rows: stretch.rows(),
            first_key: stretch.key(0).bytes().into(),
            last_key: stretch.key(stretch.rows() - 1).bytes().into(),
            key_changes: changes.len(),
            changes: changes
                .first()
                .zip(changes.last())
                .map(|(&first, &last)| [first, last]),
            calls: calls.iter().map(share).collect::<Result<_>>()?,
        })
    }

    fn runs_into(&self, next: &Self) -> bool {
        self.last_key[..] == next.first_key[..]
    }
}

/// Zero, and then each running total.
fn running_totals(counts: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut totals = vec![0];
    for count in counts {
        totals.push(totals[totals.len() - 1] + count);
    }
    totals
}

/// `partitions` has the stretches of each.
pub(super) fn summarize(
    context: &ExecContext,
    windowed: &Windowed,
    partitions: &[Range<usize>],
) -> Result<Vec<LongPartition>> {
    let tasks: Vec<(usize, usize)> = partitions
        .iter()
        .flat_map(|stretches| stretches.clone().enumerate())
        .collect();
    let summaries: Vec<_> = tasks.iter().map(|_| OnceLock::new()).collect();
    context.each(
        tasks.len(),
        || windowed.sorted.stretch(),
        |stretch, task| {
            let (number_in_partition, number) = tasks[task];
            stretch.load(number)?;
            let summary = StretchSummary::of(stretch, number_in_partition, &windowed.calls)?;
            summaries[task].get_or_init(|| summary);
            Ok(())
        },
    )?;
    let mut summaries = summaries.into_iter().filter_map(OnceLock::into_inner);
    let partition = |stretches: &Range<usize>| {
        let own: Vec<StretchSummary> = summaries.by_ref().take(stretches.len()).collect();
        LongPartition::new(stretches.clone(), &own, &windowed.calls)
    };
    partitions.iter().map(partition).collect()
}

impl LongPartition {
    fn new(stretches: Range<usize>, summaries: &[StretchSummary], calls: &[Call]) -> Result<Self> {
        let starts = running_totals(summaries.iter().map(|summary| summary.rows));
        let summary = |(position, call): (usize, &Call)| {
            let shares = summaries.iter().map(|summary| &summary.calls[position]);
            Ok(match call.method {
                Method::Selecting(_, kind) => {
                    let inputs: Vec<_> = shares.map(|share| &share.inputs).collect();
                    CallSummary::Ranked(RankedValues::new(&inputs, kind)?)
                }
                Method::Picking(nth) if nth.ignores_nulls => {
                    CallSummary::ValuesBefore(running_totals(shares.map(|share| share.values)))
                }
                Method::States(_) => CallSummary::Totals(StretchTotals::new(
                    call,
                    shares.map(|share| share.state.cell()),
                )?),
                _ => CallSummary::Nothing,
            })
        };
        Ok(Self {
            stretches,
            edges: edges(summaries, &starts),
            starts,
            calls: calls
                .iter()
                .enumerate()
                .map(summary)
                .collect::<Result<_>>()?,
        })
    }

    pub fn row_count(&self) -> usize {
        self.starts[self.stretches.len()]
    }
}

fn edges(summaries: &[StretchSummary], starts: &[usize]) -> Vec<Edges> {
    let mut all: Vec<Edges> = Vec::new();
    // Where the group of the last row so far starts, and how many groups come before it.
    let mut peers_start = 0;
    let mut earlier_peers = 0;
    for (number, summary) in summaries.iter().enumerate() {
        if number > 0 && !summaries[number - 1].runs_into(summary) {
            peers_start = starts[number];
            earlier_peers += 1;
        }
        all.push(Edges {
            first_key: summary.first_key.clone(),
            first_peers_start: peers_start,
            last_peers_end: starts[number + 1],
            earlier_peers,
        });
        peers_start = summary
            .changes
            .map_or(peers_start, |[_, last]| starts[number] + last);
        earlier_peers += summary.key_changes;
    }
    for next in (1..summaries.len()).rev() {
        if summaries[next - 1].runs_into(&summaries[next]) {
            let first_change = summaries[next]
                .changes
                .map(|[first, _]| starts[next] + first);
            all[next - 1].last_peers_end = first_change.unwrap_or(all[next].last_peers_end);
        }
    }
    all
}
