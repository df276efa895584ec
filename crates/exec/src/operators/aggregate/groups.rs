//! The finished groups, as the stream of the next stage. Its columns are the keys, the number of
//! the grouping set, the place of the group's first row, and the aggregates.

use std::ops::Range;

use arrow_array::Int64Array;
use mapjoin_formats::{Block, Numbered, Source, Unit};
use mapjoin_scan::{Buffer, Bump, Cell};
use mapjoin_types::{Result, Vector};
use rayon::prelude::*;

use super::Partials;
use super::spilled::SpilledGroups;
use super::table::GroupTable;
use crate::aggregates::StateColumn;

/// About how many groups make a chunk.
const CHUNK_GROUPS: usize = 8 << 10;
/// Fewer do if their states are larger than this, so that all workers share in finishing them.
const CHUNK_BYTES: usize = 2 << 20;

pub(crate) struct Groups<'r> {
    partials: Partials<'r>,
    chunks: Chunks<'r>,
}

enum Chunks<'r> {
    /// The groups are in memory, and come in the order of their first rows.
    InOrder {
        tables: Vec<GroupTable>,
        /// For each table and each chunk, the groups that it has there.
        shares: Vec<Vec<Vec<Range<u32>>>>,
    },
    /// They are partial records, still to be merged.
    Spilled(SpilledGroups<'r>),
}

/// One chunk's groups.
struct Chunk<'g, 'r> {
    groups: &'g Groups<'r>,
    /// Where spilled groups are merged.
    merged: GroupTable,
    bytes: Buffer,
    rows: Vec<GroupRef>,
}

#[derive(Clone, Copy)]
struct GroupRef {
    first_row: u64,
    table: u32,
    group: u32,
}

/// Places in the stream, between any two of which about as many groups start.
fn cuts(tables: &[GroupTable]) -> Vec<u64> {
    const SAMPLES_IN_CHUNK: usize = 128;
    let group_count: usize = tables.iter().map(GroupTable::len).sum();
    let bytes: usize = tables.iter().map(GroupTable::memory).sum();
    let chunk_groups = (group_count / (1 + bytes / CHUNK_BYTES)).clamp(1, CHUNK_GROUPS);
    let stride = chunk_groups.div_ceil(SAMPLES_IN_CHUNK);
    let mut sample: Vec<u64> = tables
        .par_iter()
        .flat_map_iter(|table| {
            let groups = (0..table.len() as u32).step_by(stride);
            groups.map(|group| table.first_row(group))
        })
        .collect();
    radsort::sort(&mut sample);
    sample
        .into_iter()
        .step_by(chunk_groups / stride)
        .skip(1)
        .collect()
}

/// For each stretch between cuts, the table's groups that start there.
fn divide(table: &GroupTable, cuts: &[u64]) -> Vec<Vec<Range<u32>>> {
    let mut chunks: Vec<Vec<Range<u32>>> = vec![Vec::new(); cuts.len() + 1];
    let mut chunk = 0;
    let mut places = 0..0;
    for group in 0..table.len() as u32 {
        let first_row = table.first_row(group);
        if !places.contains(&first_row) {
            chunk = cuts.partition_point(|&cut| cut <= first_row);
            places.start = cuts[..chunk].last().map_or(0, |&cut| cut);
            places.end = cuts.get(chunk).map_or(u64::MAX, |&cut| cut);
        }
        match chunks[chunk].last_mut() {
            Some(last) if last.end == group => last.end += 1,
            _ => chunks[chunk].push(group..group + 1),
        }
    }
    chunks
}

impl<'r> Groups<'r> {
    pub(super) fn in_order(partials: Partials<'r>, tables: Vec<GroupTable>) -> Self {
        let cuts = cuts(&tables);
        let shares = tables
            .par_iter()
            .map(|table| divide(table, &cuts))
            .collect();
        let chunks = Chunks::InOrder { tables, shares };
        Self { partials, chunks }
    }

    pub(super) fn spilled(partials: Partials<'r>) -> Result<Self> {
        let chunks = Chunks::Spilled(SpilledGroups::new(&partials)?);
        Ok(Self { partials, chunks })
    }

    /// Whether they come in the order of their first rows.
    pub fn are_in_order(&self) -> bool {
        matches!(self.chunks, Chunks::InOrder { .. })
    }

    pub fn source(&self, first_chunk: u64) -> impl Source + '_ {
        let count = match &self.chunks {
            Chunks::InOrder { shares, .. } => shares[0].len(),
            Chunks::Spilled(spilled) => spilled.part_count(),
        };
        Numbered::new(count, first_chunk, move || Chunk {
            groups: self,
            merged: self.partials.new_table(),
            bytes: Buffer::default(),
            rows: Vec::new(),
        })
    }
}

fn refer_to(position: usize, table: &GroupTable) -> impl Fn(u32) -> GroupRef {
    move |group| GroupRef {
        first_row: table.first_row(group),
        table: position as u32,
        group,
    }
}

impl Unit for Chunk<'_, '_> {
    fn load(&mut self, number: usize) -> Result<()> {
        self.rows.clear();
        match &self.groups.chunks {
            Chunks::InOrder { tables, shares } => {
                for (position, table) in tables.iter().enumerate() {
                    let groups = shares[position][number].iter().cloned().flatten();
                    self.rows.extend(groups.map(refer_to(position, table)));
                }
                radsort::sort_by_key(&mut self.rows, |row| row.first_row);
            }
            Chunks::Spilled(spilled) => {
                self.merged.clear();
                spilled.merge(
                    number,
                    &self.groups.partials,
                    &mut self.merged,
                    &mut self.bytes,
                )?;
                let groups = 0..self.merged.len() as u32;
                self.rows.extend(groups.map(refer_to(0, &self.merged)));
            }
        }
        Ok(())
    }
}

impl Block for Chunk<'_, '_> {
    fn rows(&self) -> usize {
        self.rows.len()
    }

    fn column<'a>(&'a self, column: usize, rows: &[u32], scratch: &'a Bump) -> Result<Vector<'a>> {
        let partials = &self.groups.partials;
        let tables = match &self.groups.chunks {
            Chunks::InOrder { tables, .. } => tables,
            Chunks::Spilled(_) => std::slice::from_ref(&self.merged),
        };
        let groups = || rows.iter().map(|&row| self.rows[row as usize]);
        let keys = || -> &[Cell] {
            let key = |row: GroupRef| tables[row.table as usize].key(row.group);
            scratch.alloc_slice_fill_iter(groups().map(key))
        };
        let set_column = partials.keys.column_count();
        let place_column = set_column + 1;
        let first_aggregate = place_column + 1;
        if column < set_column {
            return partials.keys.decode(column, keys(), scratch);
        }
        if column == set_column {
            return Ok(partials.keys.set_numbers(keys(), scratch));
        }
        if column == place_column {
            // Signed, but in the same order.
            let places = groups().map(|row| row.first_row as i64 ^ i64::MIN);
            return Ok(Vector::flat(Int64Array::from_iter_values(places)));
        }
        let aggregate = column - first_aggregate;
        let states: Vec<&dyn StateColumn> = tables
            .iter()
            .map(|table| &*table.states[aggregate])
            .collect();
        let mut groups = groups().map(|row| (row.table as usize, row.group));
        partials.accumulators[aggregate].finish(&states, &mut groups, scratch)
    }

    fn place(&self, _: usize) -> Option<String> {
        None
    }
}
