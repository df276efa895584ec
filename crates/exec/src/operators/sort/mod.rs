//! A stable sort of any size.
//!
//! Records (a key, then the columns) are pooled in the stream's order, and whoever fills the pool
//! sorts it into a run. [`merge`] then cuts all runs at the same keys, so that each stretch of the
//! result is one worker's chunk.

mod merge;
mod order;
mod workspaces;

use std::sync::{Mutex, RwLock};

use mapjoin_runtime::{Boundary, ReorderBuffer, SpillStore};
use mapjoin_scan::{Buffer, Cell};
use mapjoin_types::Result;

pub(crate) use merge::{Sorted, Stretch};
use merge::{SortedRun, store_run};
use workspaces::{Lease, Workspace, Workspaces};

use crate::batch::Batch;
use crate::context::ExecContext;
use crate::operators::record_buffer::RecordBuffer;
use crate::operators::slicing::for_each_slice;
use crate::operators::{Sink, SinkWorker};
use crate::positions::{gather, positions_where};

/// The sink of a stage that sorts.
pub(crate) struct Sorter<'r> {
    context: &'r ExecContext<'r>,
    layout: RecordLayout,
    limit: usize,
    run_bytes: usize,
    store: SpillStore<'r>,
    pool: ReorderBuffer<'r, Pool, RecordBuffer>,
    workspaces: Workspaces,
    runs: Mutex<Vec<(usize, SortedRun)>>,
    /// With a limit: a key that enough earlier rows do not exceed.
    cutoff: RwLock<Option<Vec<u8>>>,
}

/// What becomes of a pipeline's keys and outputs, in this order.
#[derive(Clone, Copy)]
pub(crate) struct RecordLayout {
    /// The first keys need only bring equal values together. Each is a field of a record's key.
    pub partition_keys: usize,
    pub order_keys: usize,
    /// Any further keys, and the outputs.
    pub columns: usize,
}

/// The records that are in no run yet.
#[derive(Default)]
struct Pool {
    records: Buffer,
    next_run: usize,
}

struct SortWorker<'s, 'r> {
    sorter: &'s Sorter<'r>,
    records: RecordBuffer,
}

/// The most that one run takes in memory.
fn full_run_bytes(context: &ExecContext) -> usize {
    (context.budget.work / 5).clamp(1, 8 << 20)
}

impl<'r> Sorter<'r> {
    /// With a `limit`, only that many first rows need be right.
    pub fn new(context: &'r ExecContext<'r>, layout: RecordLayout, limit: Option<u64>) -> Self {
        let limit = limit.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(usize::MAX));
        Self {
            context,
            layout,
            limit,
            run_bytes: full_run_bytes(context).min(limit.saturating_mul(1024).max(256 << 10)),
            store: SpillStore::new(context),
            pool: ReorderBuffer::new(
                Pool::default(),
                context.budget.reorder_bytes(),
                &context.cancellation,
            ),
            workspaces: Workspaces::new(context.threads),
            runs: Mutex::default(),
            cutoff: RwLock::default(),
        }
    }

    pub fn finish(self) -> Result<Sorted<'r>> {
        let last = self.close_run(&mut self.pool.state());
        self.sort_run(last)?;
        drop(self.workspaces);
        drop(self.pool);
        let mut runs = self.runs.into_inner().unwrap();
        runs.sort_by_key(|(number, _)| *number);
        let runs = runs.into_iter().map(|(_, run)| run).collect();
        Sorted::new(
            self.context,
            self.store,
            runs,
            1 + self.layout.columns,
            full_run_bytes(self.context),
        )
    }

    /// Adds the next records in order. Returns the pool as a run to be sorted, if it is full.
    fn add_to_pool(&self, pool: &mut Pool, records: &Buffer) -> Option<Lease<'_>> {
        pool.records.extend(records);
        // Stop short of the size, so that the run fills its huge pages without spilling into one
        // more.
        let is_full = pool.records.len() + records.len() * 9 / 8 >= self.run_bytes;
        is_full.then(|| self.close_run(pool))
    }

    fn close_run(&self, pool: &mut Pool) -> Lease<'_> {
        let mut workspace = self.workspaces.lease();
        std::mem::swap(&mut pool.records, &mut workspace.unsorted);
        workspace.run_number = pool.next_run;
        pool.next_run += 1;
        workspace
    }

    fn sort_run(&self, mut workspace: Lease) -> Result<()> {
        let Workspace {
            run_number,
            unsorted,
            sorted,
            items,
        } = &mut *workspace;
        items.clear();
        items.extend(
            mapjoin_hash::walk(unsorted.cell(), 0, 1 + self.layout.columns)
                .map(|(record, key)| order::Item::new(record, key)),
        );
        order::sort(unsorted.cell(), items)?;
        items.truncate(self.limit);
        if let Some(last) = items.last().filter(|_| items.len() == self.limit) {
            let key = last.key(unsorted.cell()).bytes();
            let mut cutoff = self.cutoff.write().unwrap();
            if cutoff.as_deref().is_none_or(|cutoff| key < cutoff) {
                *cutoff = Some(key.into());
            }
        }
        let run = store_run(&self.store, unsorted.cell(), items, self.run_bytes, sorted)?;
        self.runs.lock().unwrap().push((*run_number, run));

        Ok(())
    }
}

impl Sink for Sorter<'_> {
    fn worker(&self) -> Box<dyn SinkWorker + '_> {
        Box::new(SortWorker {
            sorter: self,
            records: RecordBuffer::default(),
        })
    }
}

impl SortWorker<'_, '_> {
    fn flush(&mut self, chunk: u64, boundary: Boundary) -> Result<()> {
        let sorter = self.sorter;
        let add = |pool: &mut Pool, records: &mut RecordBuffer| {
            Ok(sorter.add_to_pool(pool, &records.bytes))
        };
        let sort = |run, _: &mut RecordBuffer, _| sorter.sort_run(run);
        sorter
            .pool
            .push_with_jobs(chunk, &mut self.records, boundary, add, sort)
    }

    fn push_slice(&mut self, chunk: u64, batch: &Batch) -> Result<()> {
        let scratch = batch.scratch;
        let RecordLayout {
            partition_keys,
            order_keys,
            ..
        } = self.sorter.layout;
        let mut key_parts =
            batch.all_cells(&batch.scope.program.keys[..partition_keys + order_keys])?;
        if partition_keys > 0 {
            let partitions =
                mapjoin_scan::records(&key_parts[..partition_keys], batch.len(), scratch);
            key_parts.splice(..partition_keys, [&*partitions]);
        }
        let keys = mapjoin_scan::concatenated(&key_parts, batch.len(), scratch);
        let cutoff = if self.sorter.limit == usize::MAX {
            None
        } else {
            self.sorter.cutoff.read().unwrap().clone()
        };
        if let Some(cutoff) = cutoff {
            let better =
                positions_where(keys.len(), scratch, |row| keys[row].bytes() < &cutoff[..]);
            let better_keys = gather(keys, better, scratch);
            self.add(&batch.select(better, scratch), better_keys)?;
        } else {
            self.add(batch, keys)?;
        }
        if self.records.bytes.len() < self.sorter.run_bytes / 2 {
            Ok(())
        } else {
            self.flush(chunk, Boundary::WithinChunk)
        }
    }

    fn add<'a>(&mut self, batch: &Batch<'a>, keys: &'a [Cell<'a>]) -> Result<()> {
        let program = batch.scope.program;
        let layout = self.sorter.layout;
        let mut columns = vec![keys];
        columns
            .extend(batch.all_cells(&program.keys[layout.partition_keys + layout.order_keys..])?);
        columns.extend(batch.all_cells(&program.outputs)?);
        self.records.push(&columns, batch.scratch);
        Ok(())
    }
}

impl SinkWorker for SortWorker<'_, '_> {
    fn push(&mut self, chunk: u64, batch: &Batch) -> Result<()> {
        let outputs = &batch.scope.program.outputs;
        for_each_slice(batch, outputs, |slice| self.push_slice(chunk, slice))
    }

    fn end_chunk(&mut self, chunk: u64) -> Result<()> {
        self.flush(chunk, Boundary::EndOfChunk)
    }
}
