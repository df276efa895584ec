//! The sinks that take all of a stage's rows before the next stage gets any, and what they leave.

use std::sync::Arc;

use mapjoin_plan::{Layout, Probe, StageId};
use mapjoin_types::Result;

use crate::context::ExecContext;
use crate::input::PreparedInput;
use crate::lookup::{KeyIndex, Lookup};
use crate::operators::aggregate::Partials;
use crate::operators::build::{ColumnBuilder, RecordBuilder};
use crate::operators::sort::{RecordLayout, Sorter};
use crate::operators::window::WindowBuilder;
use crate::operators::{Purpose, Sink};

pub(crate) enum StageSink<'r> {
    Sort(Box<Sorter<'r>>),
    Window(Box<WindowBuilder<'r>>),
    Aggregate(Box<Partials<'r>>),
    Records(Box<RecordBuilder<'r>>),
    Columns(Box<ColumnBuilder<'r>>),
}

pub(crate) enum StageResult<'r> {
    Rows(PreparedInput<'r>),
    Lookup(Box<Lookup<'r>>),
}

impl<'r> StageSink<'r> {
    pub fn open(context: &'r ExecContext<'r>, stage: StageId) -> Result<Self> {
        use mapjoin_plan::Sink as Planned;
        let pipeline = &context.plan.stages[stage].pipelines[0];
        let sort = |limit| {
            let layout = RecordLayout {
                partition_keys: 0,
                order_keys: pipeline.keys.len(),
                columns: pipeline.outputs.len(),
            };
            Self::Sort(Sorter::new(context, layout, limit).into())
        };
        Ok(match &context.plan.stages[stage].sink {
            Planned::Sort { limit } => sort(*limit),
            // With no keys, a stable sort just stores the rows.
            Planned::Shared => sort(None),
            Planned::Window(spec) => {
                Self::Window(WindowBuilder::new(context, spec, pipeline.outputs.len())?.into())
            }
            Planned::Aggregate {
                sets,
                aggregates,
                exchange,
            } => Self::Aggregate(Partials::new(context, sets, aggregates, exchange)?.into()),
            Planned::Lookup(_) => {
                let probe = context.plan.probe_of(stage);
                match layout_of(context, probe) {
                    Layout::Records => Self::Records(RecordBuilder::new(context, probe)?.into()),
                    Layout::Columns => Self::Columns(ColumnBuilder::new(context, probe).into()),
                }
            }
            other => unreachable!("{other:?} keeps no rows"),
        })
    }

    pub fn as_sink(&self) -> &dyn Sink {
        match self {
            Self::Sort(sink) => &**sink,
            Self::Window(sink) => &**sink,
            Self::Aggregate(sink) => &**sink,
            Self::Records(sink) => &**sink,
            Self::Columns(sink) => &**sink,
        }
    }

    pub fn purpose(&self) -> Purpose {
        match self {
            Self::Records(_) | Self::Columns(_) => Purpose::Lookup,
            _ => Purpose::Stream,
        }
    }

    pub fn finish(self) -> Result<StageResult<'r>> {
        Ok(match self {
            Self::Sort(sorter) => {
                StageResult::Rows(PreparedInput::Sorted(Arc::new(sorter.finish()?)))
            }
            Self::Window(builder) => {
                StageResult::Rows(PreparedInput::Windowed(builder.finish()?.into()))
            }
            Self::Aggregate(partials) => {
                StageResult::Rows(PreparedInput::Groups(partials.finish()?.into()))
            }
            Self::Records(builder) => StageResult::Lookup(builder.finish()?.into()),
            Self::Columns(builder) => StageResult::Lookup(builder.finish()?.into()),
        })
    }
}

/// Columns take more memory to build, so records stand in where only those are likely to fit.
fn layout_of(context: &ExecContext, probe: &Probe) -> Layout {
    let rows = context.plan.stages[probe.lookup].pipelines[0]
        .estimated_rows
        .last();
    let index_bytes = rows.map_or(0.0, |rows| rows * KeyIndex::BYTES_PER_ROW as f64);
    if index_bytes > context.budget.unreserved() as f64 {
        return Layout::Records;
    }
    context.plan.lookup(probe.lookup).layout
}
