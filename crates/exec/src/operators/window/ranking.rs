//! The functions that only count rows.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array};
use mapjoin_plan::{Ranking, WindowFunction};
use mapjoin_types::Dictionary;

use super::Results;
use super::span::{Boundaries, Peers};

pub(super) fn evaluate(function: &WindowFunction, boundaries: &Boundaries) -> Results {
    let rows_before = |peers: &Peers| peers.all_rows.start - peers.partition.start;
    let array = match *function {
        WindowFunction::Ranking(Ranking::RowNumber) => {
            counted(boundaries, |row, peers| row - peers.partition.start)
        }
        WindowFunction::Ranking(Ranking::Rank) => {
            counted(boundaries, |_, peers| rows_before(peers))
        }
        WindowFunction::Ranking(Ranking::DenseRank) => counted(boundaries, |_, peers| peers.number),
        WindowFunction::Ntile(buckets) => counted(boundaries, |row, peers| {
            bucket_of(
                row - peers.partition.start,
                peers.partition.len(),
                buckets as usize,
            )
        }),
        WindowFunction::PercentRank => shares(boundaries, |peers| {
            [rows_before(peers), (peers.partition.len() - 1).max(1)]
        }),
        WindowFunction::CumeDist => shares(boundaries, |peers| {
            [
                rows_before(peers) + peers.all_rows.len(),
                peers.partition.len(),
            ]
        }),
        WindowFunction::Nth(..) | WindowFunction::Aggregate(..) => {
            unreachable!("these have a frame")
        }
    };
    Results {
        values: Dictionary::of_array(array),
        codes: None,
    }
}

/// `number` counts from 0, and the result from 1.
#[inline]
fn counted(boundaries: &Boundaries, number: impl Fn(usize, &Peers) -> usize) -> ArrayRef {
    Arc::new(Int64Array::from(
        boundaries.map_rows(|row, peers| number(row, peers) as i64 + 1),
    ))
}

#[inline]
fn shares(boundaries: &Boundaries, part_and_whole: impl Fn(&Peers) -> [usize; 2]) -> ArrayRef {
    Arc::new(Float64Array::from(boundaries.map_rows(|_, peers| {
        let [part, whole] = part_and_whole(peers);
        part as f64 / whole as f64
    })))
}

/// The first buckets take one row more, until none is left over.
fn bucket_of(row: usize, row_count: usize, buckets: usize) -> usize {
    let size = row_count / buckets;
    let larger_buckets = row_count % buckets;
    match row.checked_sub(larger_buckets * (size + 1)) {
        None => row / (size + 1),
        Some(beyond) => larger_buckets + beyond / size,
    }
}
