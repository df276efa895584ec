//! One reading of a pipeline's input, through its steps, into a sink.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use mapjoin_formats::{Block, Reader, Source};
use mapjoin_hash::Entry;
use mapjoin_plan::{Input, Step};
use mapjoin_runtime::in_parallel;
use mapjoin_scan::{Buffer, Bump, Cell};
use mapjoin_types::Result;

use crate::batch::{Batch, Scope};
use crate::diagnostics::profile::{PipelineProfile, measured};
use crate::lookup::{View, Window};
use crate::operators::Purpose;
use crate::operators::limit::Limit;
use crate::operators::probe::{Join, JoinWorker};
use crate::operators::{BlockSink, BlockWorker, Sink, SinkWorker, slicing};
use crate::pipeline::ReadyPipeline;
use crate::positions::{BATCH_ROWS, set_positions};
use crate::program::{NodeId, StepNodes};

/// One step of a pipeline, as all workers share it.
enum Operator<'p> {
    Filter(NodeId),
    Probe(Box<Join<'p>>),
    Limit(Box<Limit<'p>>),
}

/// A pipeline's operators for one run over its input, shared by all workers.
pub(crate) struct PipelineExecutor<'p> {
    pipeline: &'p ReadyPipeline<'p>,
    pub first_chunk: u64,
    pub purpose: Purpose,
    operators: Vec<Operator<'p>>,
    sink: &'p dyn Sink,
    /// Larger batches are split before they go on. See [`slicing`].
    most_rows: usize,
    rows_read: AtomicU64,
}

impl<'p> PipelineExecutor<'p> {
    pub fn new(
        pipeline: &'p ReadyPipeline<'p>,
        first_chunk: u64,
        purpose: Purpose,
        steps: usize,
        sink: &'p dyn Sink,
    ) -> Result<Self> {
        let operator = |steps: (&'p Step, &'p StepNodes)| {
            Ok(match steps {
                (Step::Probe(probe), StepNodes::Probe(nodes)) => {
                    Operator::Probe(Box::new(Join::new(pipeline, probe, nodes, purpose)?))
                }
                (_, StepNodes::Filter(node)) => Operator::Filter(*node),
                (Step::Limit { skip, take }, _) => {
                    let cancellation = &pipeline.context.cancellation;
                    let limit = Limit::new(*skip, *take, first_chunk, cancellation);
                    Operator::Limit(Box::new(limit))
                }
                _ => unreachable!("a step and its nodes are of one kind"),
            })
        };
        let operators = pipeline
            .plan
            .steps
            .iter()
            .zip(&pipeline.program.steps)
            .take(steps)
            .map(operator)
            .collect::<Result<_>>()?;
        Ok(Self {
            pipeline,
            first_chunk,
            purpose,
            operators,
            sink,
            most_rows: slicing::most_rows(
                pipeline.lookups.iter().map(|lookup| &**lookup),
                pipeline.context.budget.work,
            ),
            rows_read: 0.into(),
        })
    }

    fn profile(&self) -> Option<&PipelineProfile> {
        self.pipeline
            .profile
            .filter(|_| self.purpose != Purpose::Prescan)
    }

    fn is_full_from(&self, step: usize) -> bool {
        let is_spent =
            |operator: &Operator| matches!(operator, Operator::Limit(limit) if limit.is_spent());
        self.operators[step..].iter().any(is_spent) || self.sink.is_full()
    }

    fn worker_from<'w>(&'w self, first_step: usize) -> PipelineWorker<'w> {
        let join_worker = |operator: &'w Operator<'p>| match operator {
            Operator::Probe(join) => Some(join.worker()),
            _ => None,
        };
        let windows = self.pipeline.lookups.iter().map(|_| Window::default());
        PipelineWorker {
            executor: self,
            first_step,
            joins: self.operators.iter().map(join_worker).collect(),
            sink: self.sink.worker(),
            windows: windows.collect(),
            rows_in_chunk: 0,
            scratch: Bump::new(),
        }
    }

    /// Returns the number of the chunk after the last.
    pub fn read(&self, source: &dyn Source) -> Result<u64> {
        Self::read_together(std::slice::from_ref(self), source)
    }

    /// Likewise, with each block going to each of them. The first is charged for the reading.
    pub fn read_together(executors: &[Self], source: &dyn Source) -> Result<u64> {
        let first = &executors[0];
        let cancellation = &first.pipeline.context.cancellation;
        let next_chunk = AtomicU64::new(first.first_chunk);
        let last = in_parallel(cancellation, |chunk| {
            let mut reader = source.reader();
            let mut workers: Vec<_> = executors
                .iter()
                .map(|executor| executor.worker_from(0))
                .collect();
            let outcome = read_chunks(&mut workers, &mut *reader, chunk, &next_chunk);
            finish_after(&mut workers, outcome, chunk)
        })?;
        Ok(last.map_or(next_chunk.into_inner(), |last| last + 1))
    }

    /// Emits the unmatched build rows of right and full joins, and reports.
    pub fn finish(self, mut next_chunk: u64) -> Result<u64> {
        for (step, operator) in self.operators.iter().enumerate() {
            if let Operator::Probe(join) = operator
                && join.emits_unmatched_build_rows()
                && !self.is_full_from(step)
                && join.are_unmatched_build_rows_due()?
            {
                next_chunk = self.unmatched_build_rows(step, join, next_chunk)?;
            }
        }
        let context = self.pipeline.context;
        let cut_short = self.is_full();
        if self.purpose == Purpose::Stream && matches!(self.pipeline.plan.input, Input::Table(_)) {
            context.report.lock().unwrap().rows_read += self.rows_read.into_inner();
        }
        for operator in self.operators {
            if let Operator::Probe(join) = operator {
                join.finish(cut_short)?;
            }
        }
        Ok(next_chunk)
    }

    fn unmatched_build_rows(&self, step: usize, join: &Join, first_chunk: u64) -> Result<u64> {
        let cancellation = &self.pipeline.context.cancellation;
        let next = AtomicU64::new(0);
        let count = join.lookup.segment_count() as u64;
        let claim_segment = || Some(next.fetch_add(1, Relaxed)).filter(|&segment| segment < count);
        let last = in_parallel(cancellation, |chunk| {
            let mut worker = self.worker_from(step + 1);
            let mut buffer = Buffer::default();
            let mut read = || {
                while let Some(segment) = claim_segment() {
                    *chunk = first_chunk + segment;
                    cancellation.check(*chunk)?;
                    let (records, entries) =
                        join.unmatched_entries(segment as usize, &mut buffer)?;
                    let unmatched = UnmatchedRows {
                        probe: join.position(),
                        records,
                        entries: &entries,
                    };
                    worker.batches(*chunk, entries.len(), None, Some(unmatched))?;
                    worker.end_chunk(*chunk)?;
                }
                Ok(())
            };
            let outcome = read();
            finish_after(&mut [worker], outcome, chunk)
        })?;
        Ok(last.map_or(first_chunk + count, |last| last + 1))
    }
}

/// A stage that streams into this one sees it as its sink.
impl Sink for PipelineExecutor<'_> {
    fn worker(&self) -> Box<dyn SinkWorker + '_> {
        Box::new(self.worker_from(0))
    }

    fn is_full(&self) -> bool {
        self.is_full_from(0)
    }
}

impl BlockSink for PipelineExecutor<'_> {
    fn block_worker(&self) -> Box<dyn BlockWorker + '_> {
        Box::new(self.worker_from(0))
    }
}

/// One worker's side of a pipeline, from `first_step` on.
struct PipelineWorker<'p> {
    executor: &'p PipelineExecutor<'p>,
    first_step: usize,
    /// By step.
    joins: Vec<Option<JoinWorker<'p>>>,
    sink: Box<dyn SinkWorker + 'p>,
    /// For each spilled lookup, the part of it that the current rows need.
    windows: Vec<Window>,
    rows_in_chunk: usize,
    scratch: Bump,
}

/// Rows of a probe's lookup that nothing has matched.
#[derive(Clone, Copy)]
struct UnmatchedRows<'a> {
    probe: usize,
    records: Cell<'a>,
    entries: &'a [Entry],
}

/// Claims chunks until none is left. Keeps its own in `chunk`, and raises `next_chunk` past it.
fn read_chunks(
    workers: &mut [PipelineWorker],
    reader: &mut dyn Reader,
    chunk: &mut u64,
    next_chunk: &AtomicU64,
) -> Result<()> {
    let executor = workers[0].executor;
    let cancellation = &executor.pipeline.context.cancellation;
    let counter = executor.profile().map(|profile| &profile.reading);
    while let Some(claimed) = measured(counter, 0, || reader.next_chunk()) {
        *chunk = claimed;
        cancellation.check(claimed)?;
        next_chunk.fetch_max(claimed + 1, Relaxed);
        while !cancellation.ends_with(claimed)
            && let Some(block) = measured(counter, 0, || reader.next_block())?
        {
            workers
                .iter_mut()
                .try_for_each(|worker| worker.push_block(claimed, block))?;
        }
        workers
            .iter_mut()
            .try_for_each(|worker| worker.end_chunk(claimed))?;
    }
    Ok(())
}

/// A worker whose chunk is no longer wanted still holds rows of earlier ones.
fn finish_after(
    workers: &mut [PipelineWorker],
    outcome: Result<()>,
    chunk: &mut u64,
) -> Result<()> {
    if let Err(error) = outcome {
        let context = workers[0].executor.pipeline.context;
        context.cancellation.fail(*chunk, error);
    }
    *chunk = 0;
    workers.iter_mut().try_for_each(PipelineWorker::finish)
}

impl BlockWorker for PipelineWorker<'_> {
    fn push_block(&mut self, chunk: u64, block: &dyn Block) -> Result<()> {
        let row_count = block.rows();
        self.executor.rows_read.fetch_add(row_count as u64, Relaxed);
        self.batches(chunk, row_count, Some(block), None)
    }
}

impl PipelineWorker<'_> {
    /// Cuts `count` rows, of a block or of a lookup, into batches and pushes those.
    fn batches(
        &mut self,
        chunk: u64,
        count: usize,
        block: Option<&dyn Block>,
        unmatched_build_rows: Option<UnmatchedRows>,
    ) -> Result<()> {
        let executor = self.executor;
        let pipeline = executor.pipeline;
        for start in (0..count).step_by(BATCH_ROWS) {
            if pipeline.context.cancellation.ends_with(chunk) {
                break;
            }
            let end = count.min(start + BATCH_ROWS);
            let place = (chunk - executor.first_chunk, self.rows_in_chunk);
            self.rows_in_chunk += end - start;
            let views = pipeline
                .lookups
                .iter()
                .zip(&mut self.windows)
                .map(|(lookup, window)| lookup.view(window, place));
            let mut lookups = views.collect::<Result<Vec<View>>>()?;
            let mut entries = Vec::new();
            if let Some(unmatched) = unmatched_build_rows {
                lookups[unmatched.probe].records = unmatched.records;
                entries.resize(unmatched.probe, &[][..]);
                entries.push(&unmatched.entries[start..end]);
            }
            self.scratch.reset();
            let rows = self.scratch.alloc_slice_fill_iter(start as u32..end as u32);
            let scope = Scope {
                program: &pipeline.program,
                block,
                lookups: &lookups,
                unmatched_build_rows: unmatched_build_rows.map(|unmatched| unmatched.probe),
            };
            let batch = Batch::new(scope, rows, entries, &self.scratch);
            let step = self.first_step;
            let joins = &mut self.joins[step..];
            push(executor, chunk, step, joins, &mut *self.sink, batch)?;
        }
        Ok(())
    }
}

/// `joins` starts at `step`.
fn push(
    executor: &PipelineExecutor,
    chunk: u64,
    step: usize,
    joins: &mut [Option<JoinWorker>],
    sink: &mut dyn SinkWorker,
    batch: Batch,
) -> Result<()> {
    if batch.len() == 0 {
        return Ok(());
    }
    if batch.len() > executor.most_rows {
        let push_slice = |slice: Batch| push(executor, chunk, step, joins, sink, slice);
        return slicing::split(&batch, executor.most_rows, push_slice);
    }
    let counter = executor.profile().map(|profile| &profile.operators[step]);
    measured(counter, batch.len(), || {
        run_step(executor, chunk, step, joins, sink, batch)
    })
}

fn run_step(
    executor: &PipelineExecutor,
    chunk: u64,
    step: usize,
    joins: &mut [Option<JoinWorker>],
    sink: &mut dyn SinkWorker,
    batch: Batch,
) -> Result<()> {
    let Some((join, later)) = joins.split_first_mut() else {
        return sink.push(chunk, &batch);
    };
    let mut next = |batch: Batch| push(executor, chunk, step + 1, later, sink, batch);
    match (&executor.operators[step], join) {
        (_, Some(join)) => join.push(chunk, batch, &mut next),
        (Operator::Filter(condition), _) => {
            let kept = set_positions(&batch.holds(*condition)?, batch.scratch);
            next(batch.keep(kept))
        }
        (Operator::Limit(limit), _) => limit.push(chunk, batch, next),
        (Operator::Probe(_), None) => unreachable!("each probe has its worker"),
    }
}

impl SinkWorker for PipelineWorker<'_> {
    fn push(&mut self, chunk: u64, batch: &Batch) -> Result<()> {
        self.push_block(chunk, batch)
    }

    fn end_chunk(&mut self, chunk: u64) -> Result<()> {
        self.rows_in_chunk = 0;
        let steps = self.executor.operators.iter().zip(&mut self.joins);
        for (operator, join) in steps.skip(self.first_step) {
            match (operator, join) {
                (_, Some(join)) => join.end_chunk(chunk)?,
                (Operator::Limit(limit), _) => limit.end_chunk(chunk)?,
                _ => {}
            }
        }
        self.sink.end_chunk(chunk)
    }

    fn finish(&mut self) -> Result<()> {
        self.joins.iter_mut().flatten().for_each(JoinWorker::finish);
        self.sink.finish()
    }
}
