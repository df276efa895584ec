//! The finished groups, as the stream of the next stage.

use arrow_array::Int64Array;
use mapjoin_formats::{Block, Numbered, Source, Unit};
use mapjoin_scan::{Buffer, Bump, Cell, Fields};
use mapjoin_values::{Result, Value};

use super::Partials;
use super::table::{GroupTable, Round};

pub(crate) struct Groups<'r> {
    partials: Partials<'r>,
    rounds: Vec<Round>,
}

struct Merged<'g, 'r> {
    groups: &'g Groups<'r>,
    table: GroupTable,
    bytes: Buffer,
}

impl<'r> Groups<'r> {
    pub(super) fn new(partials: Partials<'r>) -> Self {
        Self { rounds: Round::all(&partials.groups, partials.run.budget.work / 4), partials }
    }

    pub fn source(&self, first_chunk: u64) -> impl Source + '_ {
        let table = || GroupTable::new(self.partials.run.hasher, self.partials.aggregates);
        Numbered::new(self.rounds.len(), first_chunk, move || Merged {
            groups: self,
            table: table(),
            bytes: Buffer::default(),
        })
    }
}

impl Unit for Merged<'_, '_> {
    fn load(&mut self, number: usize) -> Result<()> {
        self.table.clear();
        self.table.merge(&self.groups.partials, self.groups.rounds[number], &mut self.bytes)
    }
}

impl Block for Merged<'_, '_> {
    fn rows(&self) -> usize {
        self.table.len()
    }

    fn column<'a>(&'a self, column: usize, rows: &[u32], scratch: &'a Bump) -> Result<Value<'a>> {
        let sets = self.groups.partials.sets;
        match column.checked_sub(sets[0].len()) {
            Some(0) if sets.len() == 1 => {
                Ok(Value::Text(scratch.alloc_slice_fill_copy(rows.len(), Cell::copied(b"0", scratch))))
            }
            None | Some(0) => {
                let part = |&row: &u32| Fields::new(self.table.keys.key(row as usize), 0).after(column).field();
                Ok(Value::Text(scratch.alloc_slice_fill_iter(rows.iter().map(part))))
            }
            Some(1) => Ok(Value::array(Int64Array::from_iter_values(
                rows.iter().map(|&row| (self.table.firsts[row as usize] ^ 1 << 63) as i64),
            ))),
            Some(number) => self.table.states[number - 2].finish(rows, scratch),
        }
    }

    fn place(&self, _: usize) -> Option<String> {
        None
    }
}
