//! Window functions.
//!
//! The rows are sorted by partition and order, and each stretch of the result is one worker's
//! chunk. A stretch holds whole partitions, unless one is too long for that. Such a partition is
//! first summed up stretch by stretch (`long_partition.rs`), so that its stretches can be worked on
//! in parallel too, with no more than two in memory at a time.

mod aggregates;
mod frames;
mod long_partition;
mod nth;
mod percentiles;
mod ranking;
mod span;
mod wavelet;

use std::sync::Arc;

use long_partition::{CallSummary, LongPartition};
use mapjoin_formats::{Block, Numbered, Source, Unit};
use mapjoin_plan::{Nth, WindowFunction, Windowing};
use mapjoin_scan::Bump;
use mapjoin_types::{Dictionary, Result, Vector};
use percentiles::RankedValues;
use span::{Boundaries, Span};

use crate::aggregates::{Percentile, PercentileKind, Rows, StateColumn, state_column};
use crate::batch::Batch;
use crate::context::ExecContext;
use crate::operators::aggregate::Inputs;
use crate::operators::sort::{RecordLayout, Sorted, Sorter, Stretch};
use crate::operators::{Sink, SinkWorker};
use crate::positions::{POSITIONS, gather};

/// The sink of a stage with window functions.
pub(crate) struct WindowBuilder<'r> {
    context: &'r ExecContext<'r>,
    spec: &'r Windowing,
    calls: Vec<Call<'r>>,
    sorter: Sorter<'r>,
}

/// One function of the window.
struct Call<'r> {
    function: &'r WindowFunction,
    /// Its first argument's position among the sorted columns.
    first_column: usize,
    method: Method,
}

/// How a function's results are worked out.
enum Method {
    Counting,
    Picking(Nth),
    /// With the aggregate's states for no rows.
    States(Box<dyn StateColumn>),
    Selecting(Percentile, PercentileKind),
}

/// The sorted rows, from which the results are worked out as they are read.
pub(crate) struct Windowed<'r> {
    sorted: Sorted<'r>,
    partition_keys: usize,
    calls: Vec<Call<'r>>,
    /// In order.
    long_partitions: Vec<LongPartition>,
}

/// One call's results for the rows of a stretch.
struct Results {
    values: Arc<Dictionary>,
    /// Each row's value, unless that has the row's own number.
    codes: Option<Vec<u32>>,
}

fn argument_count(calls: &[Call]) -> usize {
    calls
        .iter()
        .map(|call| call.function.argument_count())
        .sum()
}

impl<'r> WindowBuilder<'r> {
    pub fn new(context: &'r ExecContext<'r>, spec: &'r Windowing, outputs: usize) -> Result<Self> {
        let mut calls = Vec::new();
        for function in &spec.functions {
            let method = match function {
                WindowFunction::Nth(nth, _) => Method::Picking(*nth),
                WindowFunction::Aggregate(aggregate, _) => {
                    match Percentile::of_aggregate(aggregate) {
                        Some((percentile, kind)) => Method::Selecting(percentile, kind),
                        None => Method::States(state_column(aggregate)?),
                    }
                }
                _ => Method::Counting,
            };
            calls.push(Call {
                function,
                first_column: argument_count(&calls),
                method,
            });
        }
        let layout = RecordLayout {
            partition_keys: spec.partition_keys,
            order_keys: spec.order_keys,
            columns: argument_count(&calls) + outputs,
        };
        Ok(Self {
            context,
            spec,
            calls,
            sorter: Sorter::new(context, layout, None),
        })
    }

    pub fn finish(self) -> Result<Windowed<'r>> {
        let partition_keys = self.spec.partition_keys;
        let mut sorted = self.sorter.finish()?;
        let long_stretches = sorted.cut_between_partitions(partition_keys);
        let mut windowed = Windowed {
            sorted,
            partition_keys,
            calls: self.calls,
            long_partitions: Vec::new(),
        };
        windowed.long_partitions =
            long_partition::summarize(self.context, &windowed, &long_stretches)?;
        Ok(windowed)
    }

    /// A sum shows the digits of its longest addend, so it must have seen all before its first result.
    fn show_scales(&self, batch: &Batch) -> Result<()> {
        let arguments =
            &batch.scope.program.keys[self.spec.partition_keys + self.spec.order_keys..];
        for call in &self.calls {
            let mut states = match &call.method {
                Method::States(accumulator) if accumulator.shown_scale().is_some() => {
                    accumulator.empty()
                }
                _ => continue,
            };
            states.resize(batch.len());
            let each_alone = &POSITIONS[..batch.len()];
            let rows = Rows {
                positions: each_alone,
                groups: each_alone,
                place: 0,
            };
            let addends = [batch.vector(arguments[call.first_column])?];
            Inputs::prepare(&*states, &addends, batch.scratch)?.update(
                &mut *states,
                rows,
                batch.scratch,
            )?;
        }
        Ok(())
    }
}

struct WindowWorker<'w, 'r> {
    builder: &'w WindowBuilder<'r>,
    sorting: Box<dyn SinkWorker + 'w>,
}

impl Sink for WindowBuilder<'_> {
    fn worker(&self) -> Box<dyn SinkWorker + '_> {
        Box::new(WindowWorker {
            builder: self,
            sorting: self.sorter.worker(),
        })
    }
}

impl SinkWorker for WindowWorker<'_, '_> {
    fn push(&mut self, chunk: u64, batch: &Batch) -> Result<()> {
        self.builder.show_scales(batch)?;
        self.sorting.push(chunk, batch)
    }

    fn end_chunk(&mut self, chunk: u64) -> Result<()> {
        self.sorting.end_chunk(chunk)
    }
}

impl Windowed<'_> {
    pub fn source(&self, first_chunk: u64) -> impl Source + '_ {
        Numbered::new(self.sorted.stretch_count(), first_chunk, || Chunk {
            windowed: self,
            rows: self.sorted.stretch(),
            neighbour: self.sorted.stretch(),
            results: Vec::new(),
        })
    }

    fn long_partition_of(&self, stretch: usize) -> Option<&LongPartition> {
        let position = self
            .long_partitions
            .partition_point(|long| long.stretches.end <= stretch);
        self.long_partitions
            .get(position)
            .filter(|long| long.stretches.contains(&stretch))
    }
}

/// A stretch with its results.
struct Chunk<'w, 'r> {
    windowed: &'w Windowed<'r>,
    rows: Stretch<'w, 'r>,
    /// Room for another stretch of a long partition.
    neighbour: Stretch<'w, 'r>,
    /// By call.
    results: Vec<Results>,
}

impl Unit for Chunk<'_, '_> {
    fn load(&mut self, number: usize) -> Result<()> {
        let windowed = self.windowed;
        self.results.clear();
        self.rows.load(number)?;
        if self.rows.rows() == 0 {
            return Ok(());
        }
        let long = windowed.long_partition_of(number);
        let mut span = Span::new(&self.rows, number, long, &mut self.neighbour);
        let boundaries = Boundaries::find(&span, windowed.partition_keys);
        for (position, call) in windowed.calls.iter().enumerate() {
            let Some(frame) = call.function.frame() else {
                self.results
                    .push(ranking::evaluate(call.function, &boundaries));
                continue;
            };
            let first_key = call.first_column + call.function.argument_count() - frame.key_count();
            let frames = frames::find(frame, first_key, &boundaries, &mut span)?;
            let summary = long.map(|long| &long.calls[position]);
            self.results.push(match (&call.method, summary) {
                (Method::Picking(nth), _) => {
                    nth::evaluate(*nth, call.first_column, frames, summary, &mut span)?
                }
                (&Method::Selecting(percentile, kind), Some(CallSummary::Ranked(values))) => {
                    values.evaluate(percentile, kind, &frames)?
                }
                (&Method::Selecting(percentile, kind), _) => {
                    let inputs = percentiles::inputs_of(span.own, call.first_column, kind);
                    RankedValues::new(&[&inputs], kind)?.evaluate(percentile, kind, &frames)?
                }
                _ => aggregates::evaluate(call, &frames, summary, &mut span)?,
            });
        }
        Ok(())
    }
}

impl Block for Chunk<'_, '_> {
    fn rows(&self) -> usize {
        self.rows.rows()
    }

    fn column<'a>(&'a self, column: usize, rows: &[u32], scratch: &'a Bump) -> Result<Vector<'a>> {
        let calls = &self.windowed.calls;
        let Some(Results { values, codes }) = self.results.get(column) else {
            return self
                .rows
                .column(argument_count(calls) + column - calls.len(), rows, scratch);
        };
        let codes = codes
            .as_ref()
            .map_or(rows, |codes| gather(codes, rows, scratch));
        match values.cells_at(codes, scratch) {
            Some(cells) => Ok(Vector::Cells(cells)),
            None => values.decode(codes, scratch),
        }
    }

    fn place(&self, _: usize) -> Option<String> {
        None
    }
}
