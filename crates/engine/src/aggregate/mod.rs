//! `GROUP BY`.
//!
//! Each worker groups its rows in a table of its own. When that is full, and at the end, it writes its groups out
//! as partial records, partitioned by key; each partition is then merged on its own. Distinct values are
//! partitioned by group and value together, so that one huge group is still shared among all workers.

mod distinct;
mod exchange;
mod float_sum;
mod merge;
mod retention;
mod state;
mod table;

use distinct::DistinctValues;
use mapjoin_plan::{Aggregate, Exchange};
use mapjoin_scan::Cell;
use mapjoin_values::Result;
pub(crate) use merge::Groups;
use table::GroupTable;

use crate::batch::Batch;
use crate::pass::Purpose;
use crate::prepare::{Prepared, feed};
use crate::run::Run;
use crate::sink::{Sink, SinkWorker};
use crate::store::{Partitions, Store};

pub(crate) const PARTITIONS: usize = 64;

/// What the workers have written out.
pub(crate) struct Partials<'r> {
    run: &'r Run<'r>,
    sets: &'r [Vec<bool>],
    aggregates: &'r [Aggregate],
    first_chunk: u64,
    /// A group's key, the place of its first row, and the state of each aggregate.
    groups: Partitions<'r>,
    /// For each distinct aggregate, its position and its values.
    values: Vec<(usize, Partitions<'r>)>,
}

impl<'r> Partials<'r> {
    pub fn gather(
        run: &'r Run<'r>,
        sets: &'r [Vec<bool>],
        aggregates: &'r [Aggregate],
        exchange: &Exchange,
        pipelines: &[Prepared],
    ) -> Result<Self> {
        let partitions = || Partitions::new(Store::new(run), PARTITIONS);
        let values = aggregates
            .iter()
            .enumerate()
            .filter(|(_, aggregate)| aggregate.distinct)
            .map(|(position, _)| (position, partitions()));
        let partials = Self {
            run,
            sets,
            aggregates,
            first_chunk: exchange.split << 16,
            groups: partitions(),
            values: values.collect(),
        };
        run.each(exchange.imports.len(), || (), |(), number| partials.import(&exchange.imports[number]))?;
        feed(pipelines, Purpose::Stream, &partials)?;
        Ok(partials)
    }

    /// Aggregates the distinct values.
    pub fn fold(&mut self) -> Result<()> {
        std::mem::take(&mut self.values)
            .into_iter()
            .try_for_each(|(position, values)| distinct::fold_in(self, position, &values))
    }

    pub fn finish(mut self) -> Result<Groups<'r>> {
        self.fold()?;
        // A set with no keys has its one row even if there was no input.
        let (mut table, scratch) = (GroupTable::new(self.run.hasher, self.aggregates), mapjoin_scan::Bump::new());
        for set in (0..self.sets.len()).filter(|&set| !self.sets[set].contains(&true)) {
            table.intern(self.keys(set, &vec![&[][..]; self.sets[set].len()], 1, &scratch), u64::MAX);
        }
        table.write_out(&self)?;
        Ok(Groups::new(self))
    }

    /// A group's key is a record of its parts, with NULL for those not in its set, and then of the set's number.
    fn keys<'a>(
        &self,
        set: usize,
        parts: &[&'a [Cell<'a>]],
        rows: usize,
        scratch: &'a mapjoin_scan::Bump,
    ) -> &'a [Cell<'a>] {
        let repeat = |cell| &*scratch.alloc_slice_fill_copy(rows, cell);
        let mut parts: Vec<&[Cell]> = parts
            .iter()
            .zip(&self.sets[set])
            .map(|(&part, &used)| if used { part } else { repeat(Cell::null()) })
            .collect();
        if self.sets.len() > 1 {
            parts.push(repeat(Cell::copied(set.to_string().as_bytes(), scratch)));
        }
        mapjoin_scan::records(&parts, rows, scratch)
    }
}

/// How many entries a worker's table may hold. It starts at a size that stays in the cache, and grows once
/// writing out has plainly not been enough.
struct Capacity {
    entries: usize,
    written: usize,
}

impl Capacity {
    fn new() -> Self {
        Self { entries: 1 << 16, written: 0 }
    }

    /// Whether a table of this size must be written out now.
    fn is_reached(&mut self, entries: usize, bytes: usize, most_bytes: usize) -> bool {
        if entries < self.entries && bytes < most_bytes {
            return false;
        }
        self.written += entries;
        self.entries = self.entries.max(self.written / 32);
        true
    }
}

struct Worker<'p, 'r> {
    partials: &'p Partials<'r>,
    table: GroupTable,
    capacity: Capacity,
    values: Vec<DistinctValues<'p, 'r>>,
    rows_in_chunk: u64,
}

impl Sink for Partials<'_> {
    fn worker(&self) -> Box<dyn SinkWorker + '_> {
        let values = self
            .values
            .iter()
            .map(|(position, partitions)| DistinctValues::new(self.run, &self.aggregates[*position], partitions))
            .collect();
        Box::new(Worker {
            partials: self,
            table: GroupTable::new(self.run.hasher, self.aggregates),
            capacity: Capacity::new(),
            values,
            rows_in_chunk: 0,
        })
    }
}

impl SinkWorker for Worker<'_, '_> {
    fn push(&mut self, chunk: u64, batch: &Batch) -> Result<()> {
        let (partials, program, scratch) = (self.partials, batch.scope.program, batch.scratch);
        let (parts, first_row) = (
            batch.all_cells(&program.keys)?,
            (partials.first_chunk + chunk) << 32 | self.rows_in_chunk.min(u32::MAX as u64 - 2048),
        );
        let inputs = program.outputs.iter().map(|&node| batch.value(node)).collect::<Result<Vec<_>>>()?;
        self.rows_in_chunk += batch.len() as u64;
        let most_bytes = partials.run.budget.work / 4 / (1 + self.values.len());
        for (set, used) in partials.sets.iter().enumerate() {
            let rows = if used.contains(&true) { batch.len() } else { 1 };
            let mut groups = self.table.intern(partials.keys(set, &parts, rows, scratch), first_row);
            groups.resize(batch.len(), groups[0]);
            let (mut inputs, mut values) = (&inputs[..], self.values.iter_mut());
            for (position, aggregate) in partials.aggregates.iter().enumerate() {
                let inputs = inputs.split_off(..aggregate.inputs()).unwrap_or_default();
                match aggregate.distinct.then(|| values.next()).flatten() {
                    Some(values) => values.add(&self.table, &groups, inputs[0].cells(scratch)?, most_bytes, scratch)?,
                    None => self.table.states[position]
                        .update(&groups, inputs, scratch)
                        .map_err(|error| batch.blame(error))?,
                }
            }
        }
        if self.capacity.is_reached(self.table.len(), self.table.memory(), most_bytes) { self.finish() } else { Ok(()) }
    }

    fn end_chunk(&mut self, _: u64) -> Result<()> {
        self.rows_in_chunk = 0;
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.values.iter_mut().try_for_each(DistinctValues::write_out)?;
        self.table.write_out(self.partials)
    }
}
