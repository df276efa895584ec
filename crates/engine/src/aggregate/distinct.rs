//! The values of a `DISTINCT` aggregate.
//!
//! An entry is its group's number in one worker's table, then the value. A piece spells out a group's key the first
//! time that it uses its number, so it stands on its own.

use mapjoin_plan::{Aggregate, AggregateFunction};
use mapjoin_scan::{Buffer, Bump, Cell, Fields};
use mapjoin_table::{Hasher, KeySet, spread};
use mapjoin_values::{Cast, Result, TextBuilder, Type, Value};

use super::table::{GroupTable, Round};
use super::{PARTITIONS, Partials};
use crate::run::Run;
use crate::store::Partitions;

pub(super) struct DistinctValues {
    entries: KeySet,
    /// All groups of one value must meet in one partition.
    by_value: bool,
}

fn split(entry: Cell) -> (u32, Cell) {
    (u32::from_le_bytes(entry.window(0)), entry.slice(4, entry.len()))
}

impl DistinctValues {
    pub fn new(hasher: Hasher, aggregate: &Aggregate) -> Self {
        Self { entries: KeySet::new(hasher), by_value: matches!(aggregate.function, AggregateFunction::Retention(_)) }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn memory(&self) -> usize {
        self.entries.memory()
    }

    pub fn add(&mut self, groups: &[u32], values: &[Cell], scratch: &Bump) {
        let mut entries = TextBuilder::new(2 * values.len());
        for (group, &value) in groups.iter().zip(values).filter(|(_, value)| !value.is_null()) {
            entries.bytes.extend(&group.to_le_bytes());
            entries.bytes.push_cell(value);
            entries.end();
        }
        let entries = entries.finish(scratch);
        self.entries.intern(entries, scratch.alloc_slice_fill_copy(entries.len(), 0));
    }

    fn group_hash(&self, key: Cell, run: &Run) -> u64 {
        if self.by_value { 0 } else { run.hasher.hash(key) }
    }

    pub fn write_out(&mut self, table: &GroupTable, partitions: &Partitions, run: &Run) -> Result<()> {
        // Each group's hash, and a bit for each partition that has been told its key.
        let mut groups: Vec<(u64, u64)> =
            (0..table.len()).map(|group| (self.group_hash(table.keys.key(group), run), 0)).collect();
        let mut scatter = partitions.scatter();
        for entry in (0..self.len()).map(|number| self.entries.key(number)) {
            let (group, value) = split(entry);
            let (hash, told) = &mut groups[group as usize];
            let partition = spread(pair_hash(*hash, value, run), PARTITIONS);
            let out = scatter.record(partition);
            out.push_field(if *told & 1 << partition == 0 { table.keys.key(group as usize) } else { Cell::null() });
            out.push_field(entry);
            *told |= 1 << partition;
        }
        self.entries.clear();
        partitions.take(0, &mut scatter)
    }
}

#[inline]
fn pair_hash(group: u64, value: Cell, run: &Run) -> u64 {
    group.rotate_left(32) ^ run.hasher.hash(value)
}

/// Aggregates each distinct value once, and adds the outcome to the groups' partial records.
pub(super) fn fold_in(partials: &Partials, position: usize, partitions: &Partitions) -> Result<()> {
    let (run, aggregate) = (partials.run, &partials.aggregates[position]);
    let rounds = Round::all(partitions, run.budget.work / 8);
    let workspace = || {
        (
            GroupTable::new(run.hasher, partials.aggregates),
            DistinctValues::new(run.hasher, aggregate),
            Buffer::default(),
            Bump::new(),
        )
    };
    run.each(rounds.len(), workspace, |(table, distinct, bytes, scratch), round| {
        let (round, mut known, mut purchases) = (rounds[round], Vec::new(), Vec::new());
        for piece in partitions.pieces(round.partition) {
            bytes.clear();
            scratch.reset();
            partitions.store.read(piece.stored, bytes)?;
            let (mut reader, mut groups, mut values) = (Fields::new(bytes.cell(), 0), Vec::new(), Vec::new());
            for _ in 0..piece.records {
                let (key, (number, value)) = (reader.field(), split(reader.field()));
                if !key.is_null() {
                    known.resize(known.len().max(number as usize + 1), (0, 0));
                    known[number as usize] = (table.intern(&[key], u64::MAX)[0], distinct.group_hash(key, run));
                }
                let (group, hash) = known[number as usize];
                if round.takes(|| pair_hash(hash, value, run)) {
                    groups.push(group);
                    values.push(value);
                }
            }
            if distinct.by_value {
                let customers = scratch.alloc_slice_fill_copy(values.len(), 0);
                distinct.entries.intern(&values, customers);
                purchases.extend(customers.iter().copied().zip(groups));
            } else {
                distinct.add(&groups, &values, scratch);
            }
        }
        scratch.reset();
        if let AggregateFunction::Retention(segments) = &aggregate.function {
            super::retention::count(table, position, segments, purchases, scratch)?;
        } else {
            let (groups, values): (Vec<u32>, Vec<Cell>) =
                (0..distinct.len()).map(|number| split(distinct.entries.key(number))).unzip();
            let read = |to: Type| Cast::from(to).apply(&Value::Text(&values), scratch).map(Value::Array);
            let input = match aggregate.function {
                AggregateFunction::SumExact => read(Type::Number(0))?,
                AggregateFunction::SumFloat => read(Type::Float)?,
                _ => Value::Text(&values),
            };
            table.states[position].update(&groups, &[input], scratch)?;
        }
        distinct.entries.clear();
        table.write_out(partials)
    })
}
