//! What one aggregate holds for each group. Merging states gives the same result in any order.

use std::mem::offset_of;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type};
use arrow_array::{ArrayRef, Float64Array, Int64Array};
use arrow_buffer::NullBuffer;
use bytemuck::{Pod, Zeroable, bytes_of};
use mapjoin_plan::{Aggregate, AggregateFunction};
use mapjoin_scan::{Buffer, Bump, Cell, Fields};
use mapjoin_table::{KeySet, Member};
use mapjoin_values::number::{POWERS_OF_TEN, PRECISION, rescale};
use mapjoin_values::{Error, Result, Value, is_valid, numbers};

use super::float_sum::FloatSum;
use super::table::GroupTable;

/// One aggregate of one table.
pub(super) struct State {
    kind: Kind,
    /// Where it is within each key's state.
    offset: usize,
    /// The digits after the point of all exact sums.
    scale: u8,
    /// The least keys, each with its value.
    pub records: Buffer,
}

#[derive(Clone, Copy)]
enum Kind {
    Count,
    SumExact,
    SumFloat,
    Least,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct ExactSum {
    units: i128,
    /// Zero until a value is added.
    exists: u8,
}

/// The head of a group's least key, and where its record starts and how much room it has there.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Least {
    head: u128,
    start: usize,
    room: usize,
}

/// What a batch gives one aggregate.
#[derive(Default)]
pub(super) struct Input<'a> {
    validity: Option<NullBuffer>,
    numbers: Option<ArrayRef>,
    pub cells: Vec<&'a [Cell<'a>]>,
}

impl<'a> Input<'a> {
    pub fn new(aggregate: &Aggregate, values: &[Value<'a>], scratch: &'a Bump) -> Result<Self> {
        let mut input = Self::default();
        if aggregate.distinct || aggregate.function == AggregateFunction::Least {
            input.cells = values.iter().map(|value| value.cells(scratch)).collect::<Result<_>>()?;
        } else if let Some(value) = values.first() {
            input.validity = value.validity();
            input.numbers =
                (aggregate.function != AggregateFunction::Count).then(|| value.clone().into_array()).transpose()?;
        }
        Ok(input)
    }
}

fn overflow() -> Error {
    Error::data("a sum overflows: it has more than 38 digits").fix("CAST its values AS DOUBLE")
}

fn widened(sum: i128, from: u8, to: u8) -> Result<i128> {
    if from == to { Ok(sum) } else { rescale(sum, from, to).ok_or_else(overflow) }
}

impl Least {
    #[inline]
    fn keep(&mut self, records: &mut Buffer, key: Cell, value: Cell) {
        let head = key.head().swap_bytes();
        if key.is_null() || head > self.head {
            return;
        }
        let mut old = Fields::new(records.cell(), self.start);
        if head == self.head
            && self.room > 0
            && (key.bytes(), value.bytes()) >= (old.field().bytes(), old.field().bytes())
        {
            return;
        }
        let end = records.len();
        records.push_fields(&[key, value]);
        let len = records.len() - end;
        if len <= self.room {
            records.copy_within(end.., self.start);
            records.truncate(end);
            self.head = head;
        } else {
            records.append(self.room);
            *self = Self { head, start: end, room: len + self.room };
        }
    }
}

impl State {
    /// Adds its part to `blank`, the state of a new group.
    pub fn new(function: &AggregateFunction, blank: &mut Vec<u8>) -> Self {
        let (kind, first): (_, &[u8]) = match function {
            AggregateFunction::CountRows | AggregateFunction::Count | AggregateFunction::Retention(_) => {
                (Kind::Count, bytes_of(&0u64))
            }
            AggregateFunction::SumExact => (Kind::SumExact, &[0; size_of::<ExactSum>()]),
            AggregateFunction::SumFloat => (Kind::SumFloat, &[0; size_of::<FloatSum>()]),
            AggregateFunction::Least => (Kind::Least, bytes_of(&Least { head: u128::MAX, start: 0, room: 0 })),
        };
        blank.extend(first);
        Self { kind, offset: blank.len() - first.len(), scale: 0, records: Buffer::default() }
    }

    /// `rows` are pairs of a row of the input and its group.
    #[inline]
    pub fn update(
        &mut self,
        groups: &mut KeySet,
        input: &Input,
        rows: impl Iterator<Item = (usize, Member)>,
    ) -> Result<()> {
        match &input.validity {
            None => self.update_valid(groups, input, rows),
            validity => self.update_valid(groups, input, rows.filter(|(row, _)| is_valid(validity.as_ref(), *row))),
        }
    }

    #[inline(never)]
    fn update_valid(
        &mut self,
        groups: &mut KeySet,
        input: &Input,
        rows: impl Iterator<Item = (usize, Member)>,
    ) -> Result<()> {
        let (numbers, offset) = (|| input.numbers.as_ref().expect("a sum's input is numbers"), self.offset);
        match self.kind {
            Kind::Count => rows.for_each(|(_, group)| groups.update(group, offset, |count: &mut u64| *count += 1)),
            Kind::SumExact => match numbers().as_primitive_opt::<Int64Type>() {
                Some(array) => {
                    let values = &array.values()[..];
                    self.add(groups, 0, rows.map(|(row, group)| (values[row].into(), group)))?
                }
                None => {
                    let array = numbers().as_primitive::<Decimal128Type>();
                    let values = &array.values()[..];
                    self.add(groups, array.scale() as u8, rows.map(|(row, group)| (values[row], group)))?
                }
            },
            Kind::SumFloat => {
                let values = numbers().as_primitive::<Float64Type>().values();
                rows.for_each(|(row, group)| groups.update(group, offset, |sum: &mut FloatSum| sum.add(values[row])));
            }
            Kind::Least => {
                let (keys, values) = (input.cells[0], input.cells[1]);
                for (row, group) in rows {
                    groups.update(group, offset, |least: &mut Least| {
                        least.keep(&mut self.records, keys[row], values[row])
                    });
                }
            }
        }
        Ok(())
    }

    /// Adds units with `scale` digits after the point, each to its group, first giving the sums as many.
    #[inline(always)]
    fn add(&mut self, groups: &mut KeySet, scale: u8, addends: impl Iterator<Item = (i128, Member)>) -> Result<()> {
        if scale > self.scale {
            self.widen(groups, scale)?;
        }
        let (offset, ours) = (self.offset, self.scale);
        for (units, group) in addends {
            let units = if scale == ours { units } else { widened(units, scale, ours)? };
            // Field by field, since the compiler takes a packed struct apart byte by byte.
            groups.update(group, offset + offset_of!(ExactSum, exists), |exists: &mut u8| *exists = 1);
            groups
                .update(group, offset, |sum: &mut i128| sum.checked_add(units).map(|total| *sum = total))
                .ok_or_else(overflow)?;
        }
        Ok(())
    }

    #[cold]
    fn widen(&mut self, groups: &mut KeySet, scale: u8) -> Result<()> {
        let from = std::mem::replace(&mut self.scale, scale);
        (0..groups.len()).try_for_each(|number| {
            groups
                .update(groups.member(number), self.offset, |sum| widened(*sum, from, scale).map(|wider| *sum = wider))
        })
    }

    /// Writes a group's state as one field.
    #[inline]
    pub fn write(&self, groups: &KeySet, group: Member, out: &mut Buffer) {
        match self.kind {
            Kind::Count => {
                let count: u64 = groups.state(group, self.offset);
                out.push_bytes_field(&count.to_le_bytes()[..8 - count.leading_zeros() as usize / 8])
            }
            Kind::SumExact => match groups.state(group, self.offset) {
                ExactSum { exists: 0, .. } => out.push_field(Cell::null()),
                ExactSum { units: sum, .. } => {
                    let zigzag = ((sum << 1) ^ (sum >> 127)) as u128;
                    let mut bytes = [self.scale; 17];
                    bytes[1..].copy_from_slice(&zigzag.to_le_bytes());
                    out.push_bytes_field(&bytes[..17 - zigzag.leading_zeros() as usize / 8]);
                }
            },
            Kind::SumFloat => out.push_bytes_field(bytes_of(&groups.state::<FloatSum>(group, self.offset))),
            Kind::Least => out.push_field(self.least_record(groups, group)),
        }
    }

    fn least_record(&self, groups: &KeySet, group: Member) -> Cell<'_> {
        let (Least { start, room, .. }, records) = (groups.state(group, self.offset), self.records.cell());
        if room == 0 { Cell::null() } else { records.slice(start, Fields::new(records, start).after(2).position()) }
    }

    #[inline]
    pub fn merge(&mut self, groups: &mut KeySet, group: Member, field: Cell) -> Result<()> {
        match self.kind {
            _ if field.is_empty() => {}
            Kind::Count => groups.update(group, self.offset, |count: &mut u64| *count += field.head() as u64),
            Kind::SumExact => {
                let zigzag = field.slice(1, field.len()).head();
                let units = (zigzag >> 1) as i128 ^ -((zigzag & 1) as i128);
                self.add(groups, field.bytes()[0], [(units, group)].into_iter())?;
            }
            Kind::SumFloat => groups.update(group, self.offset, |sum: &mut FloatSum| {
                sum.merge(&bytemuck::pod_read_unaligned(field.bytes()))
            }),
            Kind::Least => {
                let mut fields = Fields::new(field, 0);
                groups.update(group, self.offset, |least: &mut Least| {
                    least.keep(&mut self.records, fields.field(), fields.field())
                });
            }
        }
        Ok(())
    }
}

/// One aggregate's results. Each of `groups` comes with the position of its table.
pub(super) fn finish<'a>(
    tables: &'a [GroupTable],
    aggregate: usize,
    groups: impl ExactSizeIterator<Item = (usize, Member)>,
    scratch: &'a Bump,
) -> Result<Value<'a>> {
    let State { kind, offset, .. } = tables[0].states[aggregate];
    let groups = groups.map(|(table, group)| (&tables[table].states[aggregate], &tables[table].keys, group));
    Ok(match kind {
        Kind::Count => {
            Value::array(Int64Array::from_iter_values(groups.map(|(_, keys, group)| keys.state(group, offset))))
        }
        Kind::SumExact => {
            let scale = tables.iter().fold(0, |scale, table| scale.max(table.states[aggregate].scale));
            let (mut units, mut exist) = (Vec::with_capacity(groups.len()), Vec::with_capacity(groups.len()));
            for (state, keys, group) in groups {
                let sum: ExactSum = keys.state(group, offset);
                units.push(widened(sum.units, state.scale, scale)?);
                exist.push(sum.exists != 0);
            }
            let validity = exist.contains(&false).then(|| exist.into());
            if scale == 0 && units.iter().all(|&sum| i64::try_from(sum).is_ok()) {
                Value::array(Int64Array::new(units.iter().map(|&sum| sum as i64).collect(), validity))
            } else if units.iter().all(|&sum| sum.unsigned_abs() < POWERS_OF_TEN[usize::from(PRECISION)] as u128) {
                Value::Array(numbers(units, scale, validity))
            } else {
                return Err(overflow());
            }
        }
        Kind::SumFloat => Value::array(
            groups.map(|(_, keys, group)| keys.state::<FloatSum>(group, offset).value()).collect::<Float64Array>(),
        ),
        Kind::Least => Value::Text(scratch.alloc_slice_fill_iter(
            groups.map(|(state, keys, group)| Fields::new(state.least_record(keys, group), 0).after(1).field()),
        )),
    })
}
