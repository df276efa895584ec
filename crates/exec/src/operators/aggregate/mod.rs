//! `GROUP BY`.
//!
//! Each worker groups its rows in a table of its own, and empties that into the shared tables when
//! it is full and at the end. If its groups hardly repeat, its rows go straight there. Once the
//! budget is spent, groups are instead written out as partial records, partitioned by key, and each
//! partition is merged on its own. Distinct values have partitions of their own.

mod determinants;
mod direct_index;
mod distinct;
mod exchange;
mod groups;
mod keys;
mod shared;
mod spilled;
mod table;
mod worker;

use std::ops::RangeInclusive;

use arrow_array::Int64Array;
use distinct::DistinctStore;
pub(crate) use groups::Groups;
use keys::GroupKeys;
use mapjoin_plan::{Aggregate, Exchange};
use mapjoin_runtime::{Partitions, SpillStore};
use mapjoin_scan::Bump;
use mapjoin_types::key_codec::Words;
use mapjoin_types::{Result, whole_numbers};
use rayon::prelude::*;
use shared::SharedGroups;
pub(crate) use table::Inputs;
use table::{GroupTable, NO_ROW};
use worker::Worker;

use crate::aggregates::{StateColumn, state_column};
use crate::context::ExecContext;
use crate::operators::{Sink, SinkWorker};

pub(crate) const PARTITIONS: usize = 64;

/// What the workers have handed on: groups whose states may still lack some rows.
pub(crate) struct Partials<'r> {
    context: &'r ExecContext<'r>,
    keys: GroupKeys<'r>,
    aggregates: &'r [Aggregate],
    /// For each aggregate, its states for no groups, from which each table makes its own.
    accumulators: Vec<Box<dyn StateColumn>>,
    first_chunk: u64,
    shared: SharedGroups<'r>,
    /// Records of a group's key, the place of its first row, and the state of each aggregate.
    spilled: Partitions<'r>,
    /// One for each distinct aggregate.
    distinct: Vec<DistinctStore<'r>>,
}

impl<'r> Partials<'r> {
    pub fn new(
        context: &'r ExecContext<'r>,
        sets: &'r [Vec<bool>],
        aggregates: &'r [Aggregate],
        exchange: &Exchange,
    ) -> Result<Self> {
        let is_exchanged = exchange.export.is_some() || !exchange.imports.is_empty();
        let accumulators: Vec<_> = aggregates.iter().map(state_column).collect::<Result<_>>()?;
        let new_store = |position: usize| {
            let is_adaptive = !is_exchanged && accumulators[position].regrouping().is_none();
            DistinctStore::new(context, position, is_adaptive)
        };
        let distinct = (0..aggregates.len())
            .filter(|&position| aggregates[position].distinct)
            .map(new_store)
            .collect();
        let mut shared = SharedGroups::new(context, &accumulators);
        if is_exchanged {
            // Machines exchange groups as partial records.
            shared.close();
        }
        let partials = Self {
            context,
            keys: GroupKeys::new(sets),
            aggregates,
            accumulators,
            first_chunk: exchange.split << 16,
            shared,
            spilled: Partitions::new(SpillStore::new(&context.budget), PARTITIONS),
            distinct,
        };
        context.each(
            exchange.imports.len(),
            || (),
            |(), number| partials.import(&exchange.imports[number]),
        )?;
        Ok(partials)
    }

    fn new_table(&self) -> GroupTable {
        GroupTable::new(self.context.hasher, &self.accumulators)
    }

    /// What a worker's own table, and each of its distinct aggregates, may take.
    fn most_worker_bytes(&self) -> usize {
        let is_distinct = |aggregate: &&Aggregate| aggregate.distinct;
        let distinct_count = self.aggregates.iter().filter(is_distinct).count();
        self.context.budget.work / 4 / (1 + distinct_count)
    }

    /// How many bytes of records a worker takes into one table, where they need several times the
    /// room.
    fn most_merged_bytes(&self) -> usize {
        (self.context.budget.work / 16).max(1 << 10)
    }

    /// Gives each distinct aggregate its values, which then need not be kept.
    pub fn aggregate_distinct_values(&mut self) -> Result<()> {
        for store in std::mem::take(&mut self.distinct) {
            store.aggregate(self)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Groups<'r>> {
        self.aggregate_distinct_values()?;
        self.add_groups_without_keys()?;
        let all_fit = self.shared.is_open();
        let tables = self.shared.close();
        if all_fit {
            return Ok(Groups::in_order(self, tables));
        }
        tables
            .into_par_iter()
            .try_for_each(|mut table| table.hand_on(&self))?;
        self.shared.memory.release();
        Groups::spilled(self)
    }

    /// A grouping set with no keys has its one row even if there was no input.
    fn add_groups_without_keys(&self) -> Result<()> {
        let mut table = self.new_table();
        let scratch = Bump::new();
        for set in (0..self.keys.set_count()).filter(|&set| self.keys.is_empty_set(set)) {
            table.intern(self.keys.encode(set, &[], 1, &scratch)?, |_| NO_ROW);
        }
        table.hand_on(self)
    }
}

impl Sink for Partials<'_> {
    fn worker(&self) -> Box<dyn SinkWorker + '_> {
        Box::new(Worker::new(self))
    }
}

/// A table of one's own pays if there are up to eight times this many keys.
const TRIAL_KEYS: usize = 16 << 10;

/// From the least value to the greatest. It is empty if all are NULL.
fn range_of(words: &Words) -> RangeInclusive<i64> {
    let numbers = Int64Array::new(words.values.clone(), words.validity.clone());
    whole_numbers::range(&numbers)
}
