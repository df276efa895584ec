//! One reading of a pipeline's input, through its steps, into a sink.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use mapjoin_formats::{Block, Source, Turns, in_parallel};
use mapjoin_plan::Step;
use mapjoin_scan::{Buffer, Bump, Cell};
use mapjoin_table::Entry;
use mapjoin_values::Result;

use crate::batch::{BATCH_ROWS, Batch, POSITIONS, Scope, set_positions};
use crate::lookup::{View, Window};
use crate::prepare::{Feed, Prepared};
use crate::probe::{Join, JoinWorker};
use crate::program::{NodeId, StepNodes};
use crate::sink::{Sink, SinkWorker};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Stream,
    /// Its rows are not counted as streamed.
    Lookup,
    /// A further reading, which writes and reports nothing.
    Rehearsal,
}

enum Operator<'p> {
    Filter(NodeId),
    Probe(Box<Join<'p>>),
    /// The rows yet to skip, and to take.
    Limit(Turns<(u64, u64)>),
}

pub(crate) struct Pass<'p> {
    prepared: &'p Prepared<'p>,
    first_chunk: u64,
    purpose: Purpose,
    operators: Vec<Operator<'p>>,
    sink: &'p dyn Sink,
    rows_read: AtomicU64,
}

impl<'p> Pass<'p> {
    pub fn new(
        prepared: &'p Prepared<'p>,
        first_chunk: u64,
        purpose: Purpose,
        steps: usize,
        sink: &'p dyn Sink,
    ) -> Result<Self> {
        let operator = |steps: (&'p Step, &'p StepNodes)| {
            Ok(match steps {
                (Step::Probe(probe), StepNodes::Probe(nodes)) => {
                    Operator::Probe(Box::new(Join::new(prepared, probe, nodes, purpose)?))
                }
                (_, StepNodes::Filter(node)) => Operator::Filter(*node),
                (Step::Limit { skip, take }, _) => Operator::Limit(Turns::new((*skip, *take))),
                _ => unreachable!("a step and its nodes are of one kind"),
            })
        };
        let operators = prepared
            .pipeline
            .steps
            .iter()
            .zip(&prepared.program.steps)
            .take(steps)
            .map(operator)
            .collect::<Result<_>>()?;
        Ok(Self { prepared, first_chunk, purpose, operators, sink, rows_read: 0.into() })
    }

    fn is_full_from(&self, step: usize) -> bool {
        let is_spent = |operator: &Operator| matches!(operator, Operator::Limit(rows) if rows.settled().1 == 0);
        self.operators[step..].iter().any(is_spent) || self.sink.is_full()
    }

    fn worker_from(&self, first_step: usize) -> PassWorker<'_> {
        let joins = self
            .operators
            .iter()
            .map(|operator| if let Operator::Probe(join) = operator { Some(join.worker()) } else { None })
            .collect();
        let windows = self.prepared.lookups.iter().map(|_| Window::default()).collect();
        let flow = Flow { pass: self, chunk: 0, joins, sink: self.sink.worker() };
        PassWorker { flow, first_step, windows, rows_in_chunk: 0, scratch: Bump::new() }
    }

    /// Returns the number of the chunk after the last.
    pub fn read(&self, source: &dyn Source) -> Result<u64> {
        let (stop, next_chunk) = (&self.prepared.run.stop, AtomicU64::new(self.first_chunk));
        let last = in_parallel(stop, |chunk| {
            let (mut reader, mut worker) = (source.reader(), self.worker_from(0));
            let mut read = || {
                while let Some(claimed) = reader.next_chunk() {
                    *chunk = claimed;
                    stop.check(claimed)?;
                    next_chunk.fetch_max(claimed + 1, Relaxed);
                    while let Some(block) = if stop.ends_with(claimed) { None } else { reader.next_block()? } {
                        worker.block(claimed, block)?;
                    }
                    worker.end_chunk(claimed)?;
                }
                Ok(())
            };
            let outcome = read();
            worker.finish_after(outcome, chunk)
        })?;
        Ok(last.map_or(next_chunk.into_inner(), |last| last + 1))
    }

    /// Runs the tails of right and full joins, and reports.
    pub fn finish(self, mut next_chunk: u64) -> Result<u64> {
        for (step, operator) in self.operators.iter().enumerate() {
            if let Operator::Probe(join) = operator
                && join.has_tail()
                && !self.is_full_from(step)
                && join.is_tail_due()?
            {
                next_chunk = self.tail(step, join, next_chunk)?;
            }
        }
        let (run, cut_short) = (self.prepared.run, self.is_full());
        if self.purpose == Purpose::Stream && matches!(self.prepared.feed, Feed::Table { .. }) {
            run.report.lock().unwrap().rows_read += self.rows_read.into_inner();
        }
        for operator in self.operators {
            if let Operator::Probe(join) = operator {
                join.finish(cut_short)?;
            }
        }
        Ok(next_chunk)
    }

    fn tail(&self, step: usize, join: &Join, first_chunk: u64) -> Result<u64> {
        let (stop, next) = (&self.prepared.run.stop, AtomicU64::new(0));
        let count = join.lookup.segment_count() as u64;
        let last = in_parallel(stop, |chunk| {
            let (mut worker, mut buffer) = (self.worker_from(step + 1), Buffer::default());
            let mut read = || {
                while let Some(segment) = Some(next.fetch_add(1, Relaxed)).filter(|&segment| segment < count) {
                    *chunk = first_chunk + segment;
                    stop.check(*chunk)?;
                    let (records, entries) = join.unmatched_entries(segment as usize, &mut buffer)?;
                    worker.batches(*chunk, entries.len(), None, Some((join.position(), records, &entries)))?;
                    worker.end_chunk(*chunk)?;
                }
                Ok(())
            };
            let outcome = read();
            worker.finish_after(outcome, chunk)
        })?;
        Ok(last.map_or(first_chunk + count, |last| last + 1))
    }
}

/// A stage that streams into this one sees it as its sink.
impl Sink for Pass<'_> {
    fn worker(&self) -> Box<dyn SinkWorker + '_> {
        Box::new(self.worker_from(0))
    }

    fn is_full(&self) -> bool {
        self.is_full_from(0)
    }
}

struct PassWorker<'p> {
    flow: Flow<'p>,
    first_step: usize,
    /// For each spilled lookup, the part of it that the current rows need.
    windows: Vec<Window>,
    rows_in_chunk: usize,
    scratch: Bump,
}

struct Flow<'p> {
    pass: &'p Pass<'p>,
    chunk: u64,
    /// By step.
    joins: Vec<Option<JoinWorker<'p>>>,
    sink: Box<dyn SinkWorker + 'p>,
}

impl PassWorker<'_> {
    fn block(&mut self, chunk: u64, block: &dyn Block) -> Result<()> {
        self.flow.pass.rows_read.fetch_add(block.rows() as u64, Relaxed);
        self.batches(chunk, block.rows(), Some(block), None)
    }

    fn batches(
        &mut self,
        chunk: u64,
        count: usize,
        block: Option<&dyn Block>,
        tail: Option<(usize, Cell, &[Entry])>,
    ) -> Result<()> {
        let Pass { prepared, first_chunk, .. } = self.flow.pass;
        self.flow.chunk = chunk;
        for start in (0..count).step_by(BATCH_ROWS).take_while(|_| !prepared.run.stop.ends_with(chunk)) {
            let end = count.min(start + BATCH_ROWS);
            let place = (chunk - first_chunk, self.rows_in_chunk);
            self.rows_in_chunk += end - start;
            let views =
                prepared.lookups.iter().zip(&mut self.windows).map(|(lookup, window)| lookup.view(window, place));
            let (mut lookups, mut entries) = (views.collect::<Result<Vec<View>>>()?, Vec::new());
            if let Some((probe, records, unmatched)) = tail {
                lookups[probe].records = records;
                entries.resize(probe, &[][..]);
                entries.push(&unmatched[start..end]);
            }
            self.scratch.reset();
            let rows = self.scratch.alloc_slice_fill_iter(start as u32..end as u32);
            let scope =
                Scope { program: &prepared.program, block, lookups: &lookups, tail: tail.map(|(probe, ..)| probe) };
            let Flow { pass, joins, sink, .. } = &mut self.flow;
            push(
                pass,
                chunk,
                self.first_step,
                &mut joins[self.first_step..],
                &mut **sink,
                Batch::new(scope, rows, entries, &self.scratch),
            )?;
        }
        Ok(())
    }

    /// A worker whose chunk is no longer wanted still holds rows of earlier ones.
    fn finish_after(&mut self, outcome: Result<()>, chunk: &mut u64) -> Result<()> {
        if let Err(error) = outcome {
            self.flow.pass.prepared.run.stop.fail(*chunk, error);
        }
        *chunk = 0;
        self.finish()
    }
}

/// `joins` starts at `step`.
fn push(
    pass: &Pass,
    chunk: u64,
    step: usize,
    joins: &mut [Option<JoinWorker>],
    sink: &mut dyn SinkWorker,
    batch: Batch,
) -> Result<()> {
    if batch.len() == 0 {
        return Ok(());
    }
    let Some((join, later)) = joins.split_first_mut() else { return sink.push(chunk, &batch) };
    let mut next = |batch: Batch| push(pass, chunk, step + 1, later, sink, batch);
    let stop = &pass.prepared.run.stop;
    match (&pass.operators[step], join) {
        (_, Some(join)) => join.push(chunk, batch, &mut next),
        (Operator::Filter(condition), _) => {
            let kept = set_positions(&batch.holds(*condition)?, batch.scratch);
            next(batch.keep(kept))
        }
        (Operator::Limit(rows), _) => {
            let mut turn = rows.take_for(chunk - pass.first_chunk, chunk, stop)?;
            let (skip, take) = &mut *turn;
            let start = (*skip).min(batch.len() as u64);
            let end = start.saturating_add(*take).min(batch.len() as u64);
            (*skip, *take) = (*skip - start, *take - (end - start));
            next(batch.keep(&POSITIONS[start as usize..end as usize]))?;
            if *take == 0 {
                stop.after(chunk, None);
            }
            Ok(())
        }
        (Operator::Probe(_), None) => unreachable!("each probe has its worker"),
    }
}

impl SinkWorker for PassWorker<'_> {
    fn push(&mut self, chunk: u64, batch: &Batch) -> Result<()> {
        self.block(chunk, batch)
    }

    fn end_chunk(&mut self, chunk: u64) -> Result<()> {
        let Flow { pass, joins, sink, .. } = &mut self.flow;
        self.rows_in_chunk = 0;
        for (operator, join) in pass.operators.iter().zip(joins).skip(self.first_step) {
            match (operator, join) {
                (_, Some(join)) => join.end_chunk(chunk)?,
                (Operator::Limit(rows), _) => {
                    rows.take_for(chunk - pass.first_chunk, chunk, &pass.prepared.run.stop)?.pass()
                }
                _ => {}
            }
        }
        sink.end_chunk(chunk)
    }

    fn finish(&mut self) -> Result<()> {
        self.flow.joins.iter_mut().flatten().for_each(JoinWorker::finish);
        self.flow.sink.finish()
    }
}
