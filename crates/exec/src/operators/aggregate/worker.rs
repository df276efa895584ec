//! One worker's part in grouping: finds each row's group, and updates its states.

use mapjoin_scan::{Bump, Cell};
use mapjoin_types::{Result, Vector};

use super::determinants::determinants;
use super::direct_index::{DirectIndex, through_cache};
use super::distinct::DistinctValues;
use super::table::{GroupTable, Inputs};
use super::{Partials, TRIAL_KEYS};
use crate::aggregates::Rows;
use crate::batch::Batch;
use crate::operators::SinkWorker;
use crate::positions::{BATCH_ROWS, POSITIONS, gather, positions_where};
use crate::repeats::hardly_repeat;

/// A larger table of one's own misses the cache as often as the shared ones.
const LARGEST_OWN_TABLE: usize = 16 << 20;

pub(super) struct Worker<'p, 'r> {
    partials: &'p Partials<'r>,
    table: GroupTable,
    /// By grouping set, until its keys prove too many.
    direct_indexes: Vec<Option<DirectIndex>>,
    /// By distinct aggregate.
    distinct: Vec<DistinctValues<'p, 'r>>,
    /// What the table, and each distinct aggregate, may take.
    most_bytes: usize,
    rows_in_chunk: u64,
    /// The keys looked up in the table since it was last empty.
    lookups: usize,
    /// Its own table has proved of little use.
    goes_straight: bool,
}

/// A batch, as one grouping set sees it.
struct SetBatch<'b, 'a> {
    rows: &'b Batch<'a>,
    set: usize,
    key_columns: Vec<Vector<'a>>,
    /// By aggregate.
    inputs: &'b [Inputs<'a>],
    len: usize,
    /// The place in the stream of its first row.
    place: u64,
    scratch: &'a Bump,
}

/// A batch's keys, with neighbours that are equal taken as one if many are. Sorted input then
/// costs one lookup for each group.
struct Runs<'a> {
    keys: &'a [Cell<'a>],
    /// Each run's first row.
    starts: &'a [u32],
    row_count: usize,
}

impl<'a> Runs<'a> {
    fn of(keys: &'a [Cell<'a>], scratch: &'a Bump) -> Self {
        const SAMPLE: usize = 32;
        let row_count = keys.len();
        let sample = keys.windows(2).take(SAMPLE);
        if sample.filter(|pair| pair[0] == pair[1]).count() < SAMPLE / 4 {
            let starts = &POSITIONS[..row_count];
            return Self {
                keys,
                starts,
                row_count,
            };
        }
        let is_start = |row: usize| row == 0 || keys[row] != keys[row - 1];
        let starts = positions_where(row_count, scratch, is_start);
        let keys = gather(keys, starts, scratch);
        Self {
            keys,
            starts,
            row_count,
        }
    }

    /// The rows of some runs, given the group of each run.
    fn expand<'s>(&self, runs: Rows<'s>, scratch: &'s Bump) -> Rows<'s> {
        if self.starts.len() == self.row_count {
            return runs;
        }
        // Most runs are short, and to write too much costs less than to mispredict their ends.
        const STEP: usize = 8;
        let positions = scratch.alloc_slice_fill_copy(self.row_count + STEP, 0);
        let groups = scratch.alloc_slice_fill_copy(self.row_count + STEP, 0);
        let mut count = 0;
        for (run, group) in runs.iter() {
            let mut start = self.starts[run] as usize;
            let end = self
                .starts
                .get(run + 1)
                .map_or(self.row_count, |&next| next as usize);
            while start < end {
                let rows: [u32; STEP] = std::array::from_fn(|step| (start + step) as u32);
                positions[count..count + STEP].copy_from_slice(&rows);
                groups[count..count + STEP].fill(group as u32);
                count += STEP.min(end - start);
                start += STEP;
            }
        }
        Rows {
            positions: &positions[..count],
            groups: &groups[..count],
            ..runs
        }
    }
}

impl<'p, 'r> Worker<'p, 'r> {
    pub fn new(partials: &'p Partials<'r>) -> Self {
        let context = partials.context;
        let most_bytes = partials.most_worker_bytes();
        let set_count = partials.keys.set_count();
        let direct_index = |_| Some(DirectIndex::new(context.hasher, most_bytes / 4 / set_count));
        let distinct = partials
            .distinct
            .iter()
            .map(|store| DistinctValues::new(partials, store));
        Self {
            partials,
            table: partials.new_table(),
            direct_indexes: (0..set_count).map(direct_index).collect(),
            distinct: distinct.collect(),
            most_bytes,
            rows_in_chunk: 0,
            lookups: 0,
            goes_straight: false,
        }
    }

    fn inputs<'a>(&self, batch: &Batch<'a>) -> Result<Vec<Inputs<'a>>> {
        let Partials {
            aggregates,
            accumulators,
            ..
        } = self.partials;
        let mut nodes = batch.scope.program.outputs.iter();
        let mut inputs = Vec::new();
        for (aggregate, accumulator) in aggregates.iter().zip(accumulators) {
            let own = nodes.by_ref().take(aggregate.inputs());
            let vectors: Vec<Vector> =
                own.map(|&node| batch.vector(node)).collect::<Result<_>>()?;
            inputs.push(match aggregate.distinct {
                true => Inputs::unprepared(vectors),
                false => Inputs::prepare(&**accumulator, &vectors, batch.scratch)?,
            });
        }
        Ok(inputs)
    }

    fn add_to_shared_tables(&self, batch: &SetBatch) -> Result<()> {
        let Partials { keys, shared, .. } = self.partials;
        let scratch = batch.scratch;
        let runs = Runs::of(
            keys.encode(batch.set, &batch.key_columns, batch.len, scratch)?,
            scratch,
        );
        let place = |run: u32| batch.place + u64::from(runs.starts[run as usize]);
        shared.add(runs.keys, place, scratch, |states, found| {
            let rows = Rows {
                place: batch.place,
                ..runs.expand(found, scratch)
            };
            for (inputs, states) in batch.inputs.iter().zip(states) {
                inputs.update(&mut **states, rows, scratch)?;
            }
            Ok(())
        })
    }

    fn add_to_own_table(&mut self, batch: &SetBatch) -> Result<()> {
        let rows = Rows {
            positions: &POSITIONS[..batch.len],
            groups: match self.find_directly(batch)? {
                Some(groups) => groups,
                None => self.find_by_hash(batch)?,
            },
            place: batch.place,
        };
        let mut distinct = self.distinct.iter_mut();
        for (position, inputs) in batch.inputs.iter().enumerate() {
            if self.partials.aggregates[position].distinct {
                let values = distinct.next().expect("one for each distinct aggregate");
                values.add(&self.table, rows.groups, &inputs.vectors[0], batch.scratch)?;
            } else {
                inputs.update(&mut *self.table.states[position], rows, batch.scratch)?;
            }
        }
        Ok(())
    }

    fn find_directly<'a>(&mut self, batch: &SetBatch<'_, 'a>) -> Result<Option<&'a [u32]>> {
        let scratch = batch.scratch;
        let Some(index) = &mut self.direct_indexes[batch.set] else {
            return Ok(None);
        };
        let mut slots = None;
        if !index.is_by_determinants {
            slots = index.slots(&batch.key_columns, batch.len, scratch)?;
            if slots.is_none() {
                index.clear();
                index.is_by_determinants = true;
            }
        }
        if index.is_by_determinants {
            let keys = self
                .partials
                .keys
                .columns_in(batch.set, &batch.rows.scope.program.keys);
            if let Some(columns) = determinants(batch.rows, &keys)? {
                slots = index.slots(&columns, batch.len, scratch)?;
            }
        }
        let Some(slots) = slots else {
            self.direct_indexes[batch.set] = None;
            return Ok(None);
        };
        let find = |rows: &[u32]| {
            let take = |column: &Vector<'a>| column.take(rows, scratch);
            let columns: Vec<Vector> = batch.key_columns.iter().map(take).collect::<Result<_>>()?;
            let keys = self
                .partials
                .keys
                .encode(batch.set, &columns, rows.len(), scratch)?;
            let groups = self
                .table
                .intern(keys, |at| batch.place + u64::from(rows[at]));
            Ok(&*scratch.alloc_slice_copy(groups))
        };
        self.lookups += batch.len;
        through_cache(&mut index.groups, slots, scratch, find).map(Some)
    }

    fn find_by_hash<'a>(&mut self, batch: &SetBatch<'_, 'a>) -> Result<&'a [u32]> {
        let scratch = batch.scratch;
        let keys = &self.partials.keys;
        let runs = Runs::of(
            keys.encode(batch.set, &batch.key_columns, batch.len, scratch)?,
            scratch,
        );
        let groups = self
            .table
            .intern(runs.keys, |run| batch.place + u64::from(runs.starts[run]));
        let found = Rows {
            positions: &POSITIONS[..groups.len()],
            groups: scratch.alloc_slice_copy(groups),
            place: batch.place,
        };
        self.lookups += runs.keys.len();
        Ok(runs.expand(found, scratch).groups)
    }

    /// Empties the table if it is full, or if its groups hardly repeat.
    fn review_table(&mut self) -> Result<()> {
        let group_count = self.table.len();
        let may_go_straight = self.distinct.is_empty() && self.partials.shared.is_open();
        let is_direct = self.direct_indexes.iter().all(Option::is_some);
        let indexes = self
            .direct_indexes
            .iter()
            .flatten()
            .map(DirectIndex::memory);
        let bytes = self.table.memory() + indexes.sum::<usize>();
        let is_futile = may_go_straight && hardly_repeat(self.lookups, group_count, TRIAL_KEYS);
        if (is_direct || !is_futile) && bytes < self.most_bytes.min(LARGEST_OWN_TABLE) {
            return Ok(());
        }
        if self.lookups < 4 * group_count {
            self.goes_straight = may_go_straight;
            self.direct_indexes.fill_with(|| None);
        }
        self.empty_table()
    }

    fn empty_table(&mut self) -> Result<()> {
        self.lookups = 0;
        self.direct_indexes
            .iter_mut()
            .flatten()
            .for_each(DirectIndex::clear);
        self.distinct
            .iter_mut()
            .try_for_each(|values| values.flush(&self.table))?;
        self.table.hand_on(self.partials)
    }
}

impl SinkWorker for Worker<'_, '_> {
    fn push(&mut self, chunk: u64, batch: &Batch) -> Result<()> {
        const LAST_ROW_IN_CHUNK: u64 = u32::MAX as u64 - 2 * BATCH_ROWS as u64;
        let Partials {
            keys,
            shared,
            first_chunk,
            ..
        } = self.partials;
        let nodes = batch.scope.program.keys.iter();
        let columns: Vec<Vector> = nodes
            .map(|&node| batch.vector(node))
            .collect::<Result<_>>()?;
        keys.note_forms(&columns);
        let inputs = self.inputs(batch)?;
        let place = (first_chunk + chunk) << 32 | self.rows_in_chunk.min(LAST_ROW_IN_CHUNK);
        self.rows_in_chunk += batch.len() as u64;
        for set in 0..keys.set_count() {
            let batch = SetBatch {
                rows: batch,
                set,
                key_columns: keys.columns_in(set, &columns),
                inputs: &inputs,
                len: batch.len(),
                place,
                scratch: batch.scratch,
            };
            if self.goes_straight && shared.is_open() && !keys.is_empty_set(set) {
                self.add_to_shared_tables(&batch)?;
            } else {
                self.add_to_own_table(&batch)?;
            }
        }
        self.review_table()
    }

    fn end_chunk(&mut self, _: u64) -> Result<()> {
        self.rows_in_chunk = 0;
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.empty_table()
    }
}
