//! Percentiles over frames. Their states hold every value, so merging those would take as long as
//! the frames are. Instead the values are ranked once, and each frame selects among its ranks.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::Float64Array;
use arrow_array::types::Float64Type;
use mapjoin_formats::Block;
use mapjoin_scan::{Bump, Cell};
use mapjoin_types::order::float_rank;
use mapjoin_types::{Dictionary, Result, Type, Vector};

use super::Results;
use super::wavelet::{CountedBits, WaveletMatrix};
use crate::aggregates::{Percentile, PercentileKind};
use crate::operators::sort::Stretch;
use crate::positions::take_or_null;

/// A stretch's copy of the inputs: the values and, for [`PercentileKind::Spelt`], their order keys.
pub(super) type PercentileInputs = Vec<Arc<Dictionary>>;

pub(super) fn inputs_of(
    stretch: &Stretch,
    first_column: usize,
    kind: PercentileKind,
) -> PercentileInputs {
    let copy = |column| {
        let cells: Vec<Cell> = (0..stretch.rows())
            .map(|row| stretch.cell(column, row))
            .collect();
        Dictionary::of_cells(&cells)
    };
    let count = if kind == PercentileKind::Spelt { 2 } else { 1 };
    (first_column..first_column + count).map(copy).collect()
}

/// The values of a span that are not NULL.
pub(super) struct RankedValues {
    /// By row, whether it has one.
    present: CountedBits,
    /// Each one's position in `sorted`.
    ranks: WaveletMatrix,
    sorted: Arc<Dictionary>,
}

impl RankedValues {
    pub fn new(stretches: &[&PercentileInputs], kind: PercentileKind) -> Result<Self> {
        let scratch = Bump::new();
        let column = |position: usize| -> Result<Vec<Cell>> {
            let mut cells = Vec::new();
            for inputs in stretches {
                cells.extend(inputs[position].entries(&scratch).cells(&scratch)?);
            }
            Ok(cells)
        };
        let mut values = column(0)?;
        if kind == PercentileKind::Spelt {
            let mut rows: Vec<(Cell, Cell)> = column(1)?.into_iter().zip(values).collect();
            let is_present = |(key, value): &(Cell, Cell)| !key.is_null() && !value.is_null();
            let present = CountedBits::new(&rows, is_present);
            rows.retain(is_present);
            let (ranks, sorted) = rank(rows, |(key, value)| (key.bytes(), value.bytes()));
            let sorted: Vec<Cell> = sorted.into_iter().map(|(_, value)| value).collect();
            return Ok(Self {
                present,
                ranks,
                sorted: Dictionary::of_cells(&sorted),
            });
        }
        let present = CountedBits::new(&values, |value| !value.is_null());
        values.retain(|value| !value.is_null());
        let floats = Vector::Flat(Vector::Cells(&values).to_array_of(Type::Float, &scratch)?);
        let (ranks, sorted) = rank(floats.values::<Float64Type>().to_vec(), |&value| {
            float_rank(value)
        });
        Ok(Self {
            present,
            ranks,
            sorted: Dictionary::of_array(Arc::new(Float64Array::from(sorted))),
        })
    }

    pub fn evaluate(
        &self,
        percentile: Percentile,
        kind: PercentileKind,
        frames: &[Range<usize>],
    ) -> Result<Results> {
        let scratch = Bump::new();
        let (distinct, codes) = super::frames::distinct(frames);
        let ranges = distinct
            .iter()
            .map(|frame| Some(self.present.among_set(frame)).filter(|range| !range.is_empty()));
        let values = if kind == PercentileKind::Continuous {
            let sorted = self.sorted.entries(&scratch);
            let sorted = sorted.values::<Float64Type>();
            let between = |range: Range<usize>| {
                percentile.interpolate(range.len(), |rank| {
                    sorted[self.ranks.select(range.clone(), rank)]
                })
            };
            Vector::flat(
                ranges
                    .map(|range| range.map(between))
                    .collect::<Float64Array>(),
            )
        } else {
            let pick = |range: Range<usize>| {
                self.ranks
                    .select(range.clone(), percentile.discrete_rank(range.len()))
                    as u32
            };
            let picked: Vec<Option<u32>> = ranges.map(|range| range.map(pick)).collect();
            let values = self.sorted.decode(
                &picked.iter().flatten().copied().collect::<Vec<_>>(),
                &scratch,
            )?;
            let mut next = 0..;
            let positions = picked
                .iter()
                .map(|rank| rank.and_then(|_| next.next()))
                .collect();
            take_or_null(&values, positions, &scratch)?
        };
        Ok(Results {
            values: Dictionary::of_vector(&values, &scratch)?,
            codes: Some(codes),
        })
    }
}

/// Each item's position among the sorted ones, and those.
fn rank<T, K: Ord>(items: Vec<T>, key: impl Fn(&T) -> K) -> (WaveletMatrix, Vec<T>) {
    let mut numbered: Vec<(usize, T)> = items.into_iter().enumerate().collect();
    numbered.sort_unstable_by_key(|(_, item)| key(item));
    let mut ranks = vec![0; numbered.len()];
    for (rank, (position, _)) in numbered.iter().enumerate() {
        ranks[*position] = rank;
    }
    (
        WaveletMatrix::new(ranks),
        numbered.into_iter().map(|(_, item)| item).collect(),
    )
}
