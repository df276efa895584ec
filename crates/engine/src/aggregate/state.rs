//! What one aggregate holds for each group. Merging states gives the same result in any order.

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type};
use arrow_array::{Float64Array, Int64Array};
use mapjoin_plan::AggregateFunction;
use mapjoin_scan::{Buffer, Bump, Cell, Fields};
use mapjoin_values::number::{POWERS_OF_TEN, PRECISION, rescale};
use mapjoin_values::{Error, Result, Value, is_valid, numbers};

use super::float_sum::FloatSum;

/// Stands for a sum of no values. No real one gets there, since that is past 38 digits.
const NO_SUM: i128 = i128::MIN;

pub(super) enum State {
    Count(Vec<u64>),
    SumExact {
        sums: Vec<i128>,
        scale: u8,
    },
    SumFloat(Vec<FloatSum>),
    /// For each group the head of its least key, and where its record of key and value starts in `records` and
    /// how much room it has there.
    Least {
        best: Vec<(u128, usize, usize)>,
        records: Buffer,
    },
}

fn overflow() -> Error {
    Error::data("a sum overflows: it has more than 38 digits").fix("CAST its values AS DOUBLE")
}

#[inline(always)]
fn add(sum: &mut i128, units: i128) -> Option<()> {
    *sum = if *sum == NO_SUM { units } else { sum.checked_add(units)? };
    Some(())
}

/// Makes room for values with `wanted` digits after the point, and returns what to multiply those by.
fn widen(sums: &mut [i128], scale: &mut u8, wanted: u8) -> Option<i128> {
    if wanted > *scale {
        sums.iter_mut()
            .filter(|sum| **sum != NO_SUM)
            .try_for_each(|sum| rescale(*sum, *scale, wanted).map(|wider| *sum = wider))?;
        *scale = wanted;
    }
    POWERS_OF_TEN.get(usize::from(*scale - wanted)).copied()
}

#[inline]
fn keep_least(best: &mut (u128, usize, usize), records: &mut Buffer, key: Cell, value: Cell) {
    let (head, (old_head, start, room)) = (key.head().swap_bytes(), *best);
    if key.is_null() || head > old_head {
        return;
    }
    let mut old = Fields::new(records.cell(), start);
    if head == old_head && room > 0 && (key.bytes(), value.bytes()) >= (old.field().bytes(), old.field().bytes()) {
        return;
    }
    let end = records.len();
    records.push_field(key);
    records.push_field(value);
    let len = records.len() - end;
    if len <= room {
        records.copy_within(end.., start);
        records.truncate(end);
        best.0 = head;
    } else {
        records.append(room);
        *best = (head, end, len + room);
    }
}

impl State {
    pub fn new(function: &AggregateFunction) -> Self {
        match function {
            AggregateFunction::CountRows | AggregateFunction::Count | AggregateFunction::Retention(_) => {
                Self::Count(Vec::new())
            }
            AggregateFunction::SumExact => Self::SumExact { sums: Vec::new(), scale: 0 },
            AggregateFunction::SumFloat => Self::SumFloat(Vec::new()),
            AggregateFunction::Least => Self::Least { best: Vec::new(), records: Buffer::default() },
        }
    }

    pub fn resize(&mut self, groups: usize) {
        match self {
            Self::Count(counts) => counts.resize(groups, 0),
            Self::SumExact { sums, .. } => sums.resize(groups, NO_SUM),
            Self::SumFloat(sums) => sums.resize(groups, FloatSum::default()),
            Self::Least { best, records } => {
                best.resize(groups, (u128::MAX, 0, 0));
                records.truncate(if groups == 0 { 0 } else { usize::MAX });
            }
        }
    }

    pub fn memory(&self) -> usize {
        match self {
            Self::Count(counts) => size_of_val(&counts[..]),
            Self::SumExact { sums, .. } => size_of_val(&sums[..]),
            Self::SumFloat(sums) => size_of_val(&sums[..]),
            Self::Least { best, records } => size_of_val(&best[..]) + records.len(),
        }
    }

    pub fn update<'a>(&mut self, groups: &[u32], inputs: &[Value<'a>], scratch: &'a Bump) -> Result<()> {
        let validity = inputs.first().filter(|_| !matches!(self, Self::Least { .. })).and_then(Value::validity);
        let mut rows = groups
            .iter()
            .enumerate()
            .filter(|(row, _)| is_valid(validity.as_ref(), *row))
            .map(|(row, &group)| (row, group as usize));
        match self {
            Self::Count(counts) => rows.for_each(|(_, group)| counts[group] += 1),
            Self::SumExact { sums, scale } => {
                let array = inputs[0].clone().into_array()?;
                let done = if let Some(values) = array.as_primitive_opt::<Int64Type>().map(|array| array.values()) {
                    match widen(sums, scale, 0) {
                        Some(1) => rows.try_for_each(|(row, group)| add(&mut sums[group], values[row].into())),
                        factor => rows.try_for_each(|(row, group)| {
                            add(&mut sums[group], factor?.checked_mul(values[row].into())?)
                        }),
                    }
                } else {
                    let array = array.as_primitive::<Decimal128Type>();
                    match widen(sums, scale, array.scale() as u8) {
                        Some(1) => rows.try_for_each(|(row, group)| add(&mut sums[group], array.values()[row])),
                        factor => rows.try_for_each(|(row, group)| {
                            add(&mut sums[group], factor?.checked_mul(array.values()[row])?)
                        }),
                    }
                };
                done.ok_or_else(overflow)?;
            }
            Self::SumFloat(sums) => {
                let array = inputs[0].clone().into_array()?;
                let values = array.as_primitive::<Float64Type>().values();
                rows.for_each(|(row, group)| sums[group].add(values[row]));
            }
            Self::Least { best, records } => {
                let (keys, values) = (inputs[0].cells(scratch)?, inputs[1].cells(scratch)?);
                rows.for_each(|(row, group)| keep_least(&mut best[group], records, keys[row], values[row]));
            }
        }
        Ok(())
    }

    /// Writes a group's state as one field.
    #[inline]
    pub fn write(&self, group: usize, out: &mut Buffer) {
        match self {
            Self::Count(counts) => {
                out.push_bytes_field(&counts[group].to_le_bytes()[..8 - counts[group].leading_zeros() as usize / 8])
            }
            Self::SumExact { sums, .. } if sums[group] == NO_SUM => out.push_field(Cell::null()),
            Self::SumExact { sums, scale } => {
                let zigzag = ((sums[group] << 1) ^ (sums[group] >> 127)) as u128;
                let mut bytes = [*scale; 17];
                bytes[1..].copy_from_slice(&zigzag.to_le_bytes());
                out.push_bytes_field(&bytes[..17 - zigzag.leading_zeros() as usize / 8]);
            }
            Self::SumFloat(sums) => out.push_bytes_field(bytemuck::bytes_of(&sums[group])),
            Self::Least { best, .. } if best[group].2 == 0 => out.push_field(Cell::null()),
            Self::Least { best, records } => {
                let start = best[group].1;
                out.push_field(records.cell().slice(start, Fields::new(records.cell(), start).after(2).position()));
            }
        }
    }

    #[inline]
    pub fn merge(&mut self, group: usize, field: Cell) -> Result<()> {
        match self {
            _ if field.is_empty() => {}
            Self::Count(counts) => counts[group] += field.head() as u64,
            Self::SumExact { sums, scale } => {
                let zigzag = field.slice(1, field.len()).head();
                let units = (zigzag >> 1) as i128 ^ -((zigzag & 1) as i128);
                let factor = widen(sums, scale, field.bytes()[0]);
                factor
                    .and_then(|factor| {
                        add(&mut sums[group], if factor == 1 { units } else { units.checked_mul(factor)? })
                    })
                    .ok_or_else(overflow)?;
            }
            Self::SumFloat(sums) => sums[group].merge(&bytemuck::pod_read_unaligned(field.bytes())),
            Self::Least { best, records } => {
                let mut fields = Fields::new(field, 0);
                keep_least(&mut best[group], records, fields.field(), fields.field());
            }
        }
        Ok(())
    }

    pub fn finish<'a>(&'a self, groups: &[u32], scratch: &'a Bump) -> Result<Value<'a>> {
        let groups = groups.iter().map(|&group| group as usize);
        Ok(match self {
            Self::Count(counts) => Value::array(Int64Array::from_iter_values(groups.map(|group| counts[group] as i64))),
            Self::SumExact { sums, scale } => {
                let units: Vec<i128> = groups.map(|group| sums[group]).collect();
                if units.iter().any(|&sum| sum != NO_SUM && sum.abs() >= POWERS_OF_TEN[usize::from(PRECISION)]) {
                    return Err(overflow());
                }
                let validity = units.iter().map(|&sum| sum != NO_SUM).collect();
                Value::Array(numbers(
                    units.iter().map(|&sum| if sum == NO_SUM { 0 } else { sum }).collect(),
                    *scale,
                    Some(validity),
                ))
            }
            Self::SumFloat(sums) => Value::array(groups.map(|group| sums[group].value()).collect::<Float64Array>()),
            Self::Least { best, records } => {
                Value::Text(scratch.alloc_slice_fill_iter(groups.map(|group| match best[group] {
                    (_, _, 0) => Cell::null(),
                    (_, start, _) => Fields::new(records.cell(), start).after(1).field(),
                })))
            }
        })
    }
}
