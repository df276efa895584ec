//! Stages, their pipelines, and the steps and sinks of those.

use std::sync::Arc;

use mapjoin_formats::output::Output;
use mapjoin_formats::{Column, IndexDescription, Table};
use mapjoin_storage::Location;
use mapjoin_types::date::Zone;
use mapjoin_types::order::Order;
use mapjoin_types::{ColumnType, KeyNormalization, Type};
use serde::{Deserialize, Serialize};

use super::PhysicalExpr;
use crate::{Aggregate, Expr, Function, JoinFunction, WindowFunction};

pub type StageId = usize;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub tables: Vec<Table>,
    /// Each stage comes after those that it uses, and is used once unless it is [`Sink::Shared`].
    /// The last one writes the result.
    pub stages: Vec<Stage>,
    pub notes: Vec<String>,
    pub zone: Arc<Zone>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stage {
    /// They feed the sink one after another.
    pub pipelines: Vec<Pipeline>,
    pub sink: Sink,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pipeline {
    pub input: Input,
    pub steps: Vec<Step>,
    /// What the sink indexes, groups or sorts by.
    pub keys: Vec<PhysicalExpr>,
    pub outputs: Vec<PhysicalExpr>,
    /// Those of the input, and those that each step leaves.
    #[serde(skip)]
    pub estimated_rows: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Input {
    Table(usize),
    Stage(StageId),
    /// For `SELECT` without `FROM`.
    OneRow,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    Filter(PhysicalExpr),
    Probe(Box<Probe>),
    Limit { skip: u64, take: u64 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub lookup: StageId,
    pub kind: JoinKind,
    pub keys: Vec<PhysicalExpr>,
    /// An order key, for a lookup with a [`RangeKind`].
    pub point: Option<PhysicalExpr>,
    /// What a pair of rows must meet besides.
    pub condition: Option<PhysicalExpr>,
    /// For a mark: no one will ask about a row where one of these conditions has its value.
    pub unasked: Vec<(PhysicalExpr, bool)>,
    /// Where the rows that find no match are also written.
    pub unmatched: Option<(Write, Vec<PhysicalExpr>)>,
    /// Set for joins that users want figures for.
    pub diagnostics: Option<JoinDiagnostics>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
    /// Keeps each row once, for an expression to ask whether it matched.
    Mark,
    /// A left join that takes only a row's first match.
    First,
    /// A left join in which a second match is an error.
    Single,
    /// The lookup's rows that match, once each, when the stream has ended.
    RightSemi,
    /// Likewise, those that do not.
    RightAnti,
}

impl JoinKind {
    /// Whether a row of the stream that finds no match is in the result.
    pub fn keeps_unmatched_rows(self) -> bool {
        matches!(self, Self::Left | Self::Full | Self::Anti) || self.keeps_each_row_once()
    }

    /// Whether the result has just the rows of the stream.
    pub fn keeps_each_row_once(self) -> bool {
        matches!(self, Self::Mark | Self::First | Self::Single)
    }

    /// Whether rows of the lookup follow on their own, once the stream has ended.
    pub fn emits_unmatched_build_rows(self) -> bool {
        matches!(self, Self::Right | Self::Full) || !self.has_stream_columns()
    }

    pub fn has_stream_columns(self) -> bool {
        !matches!(self, Self::RightSemi | Self::RightAnti)
    }

    pub fn has_lookup_columns(self) -> bool {
        !matches!(self, Self::Semi | Self::Anti | Self::Mark)
    }

    /// Whether a row's later matches make no difference.
    pub fn stops_at_first_match(self) -> bool {
        !self.has_lookup_columns() || self == Self::First
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Inner => "inner",
            Self::Left => "left",
            Self::Right => "right",
            Self::Full => "full",
            Self::Semi => "semi",
            Self::Anti => "anti",
            Self::Mark => "mark",
            Self::First => "first",
            Self::Single => "single",
            Self::RightSemi => "right semi",
            Self::RightAnti => "right anti",
        }
    }
}

/// What it takes to tell the user about a join.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JoinDiagnostics {
    /// How each side was read, and its keys.
    pub stream: String,
    pub lookup: String,
    pub normalization: KeyNormalization,
    /// The lookup's key columns as the user named them, unless it is SQL.
    pub lookup_keys: Vec<String>,
    /// Whether advice should name SQL functions instead of flags.
    pub is_sql: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Sink {
    /// The next stage reads the outputs as they come.
    Stream,
    /// The outputs are stored, for several stages to read.
    Shared,
    Lookup(Lookup),
    /// Its columns are as [`GroupColumns`] says.
    Aggregate {
        /// For each grouping set, which keys it groups by.
        sets: Vec<Vec<bool>>,
        /// Each takes the next [`Aggregate::inputs`] outputs.
        aggregates: Vec<Aggregate>,
        exchange: Exchange,
    },
    /// Stable, by the bytes of the keys.
    Sort {
        limit: Option<u64>,
    },
    Window(Windowing),
    /// Like [`Sink::Stream`], with a row for each element of its one key. The columns are an
    /// element's position, the element, and then the outputs.
    Unnest(Unnesting),
    Write(Write),
    /// Writes an index file, whose columns are the outputs.
    Index(Location, IndexDescription),
}

/// The pipeline's keys are those of the partition, those of the order, and then the arguments of
/// each function. The columns are the functions' results, and then the outputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Windowing {
    pub partition_keys: usize,
    pub order_keys: usize,
    pub functions: Vec<WindowFunction>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unnesting {
    pub collection: Collection,
    /// Whether a row without elements is kept, with NULLs.
    pub is_outer: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Collection {
    /// With the type of its elements.
    List(ColumnType),
    /// With the types of an element's two columns, its key and its value.
    Map(ColumnType, ColumnType),
    /// Records of so many fields, back to back.
    Records(usize),
}

impl Sink {
    /// How many columns of its own come before the pipeline's outputs.
    pub fn added_columns(&self) -> usize {
        match self {
            Self::Window(windowing) => windowing.functions.len(),
            Self::Unnest(unnesting) => match unnesting.collection {
                Collection::List(_) => 2,
                Collection::Map(..) => 3,
                Collection::Records(fields) => 1 + fields,
            },
            _ => 0,
        }
    }
}

impl Stage {
    /// The expression of its first pipeline that one of its columns passes on, if there is one.
    pub(super) fn definition(&self, column: usize) -> Option<&PhysicalExpr> {
        let pipeline = &self.pipelines[0];
        match self.sink {
            Sink::Aggregate { .. } => pipeline.keys.get(column),
            _ => pipeline
                .outputs
                .get(column.checked_sub(self.sink.added_columns())?),
        }
    }
}

/// Where the columns of groups are. The keys come first.
#[derive(Clone, Copy)]
pub struct GroupColumns {
    pub keys: usize,
}

impl GroupColumns {
    pub fn set_number(self) -> usize {
        self.keys
    }

    /// The place in the input of the group's first row.
    pub fn first_row(self) -> usize {
        self.set_number() + 1
    }

    pub fn first_aggregate(self) -> usize {
        self.first_row() + 1
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lookup {
    pub name: String,
    pub duplicates: Duplicates,
    /// For each key, whether NULL equals NULL. Any that are left out do not.
    pub null_safe: Vec<bool>,
    /// Its bounds are the last of the pipeline's keys.
    pub range: Option<RangeKind>,
    /// The pipeline reads an index that has just these keys, so there is nothing to build.
    pub prebuilt: bool,
    pub layout: Layout,
}

/// How a lookup's rows are held in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    /// As text, each row beside its key.
    #[default]
    Records,
    /// Column by column, each in its own type.
    Columns,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Duplicates {
    #[default]
    All,
    First,
    Last,
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RangeKind {
    /// The row with the greatest bound up to the point; of several, the last.
    AsOf { inclusive: bool },
    /// The rows whose two bounds enclose the point.
    Between,
}

impl Lookup {
    pub fn bounds(&self) -> usize {
        self.range
            .map_or(0, |range| if range == RangeKind::Between { 2 } else { 1 })
    }
}

/// How an aggregation is shared among machines. By default it is not.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Exchange {
    /// Which split of the stream this is, which ranks its rows among those of the others.
    pub split: u64,
    pub imports: Vec<Import>,
    /// Writes partial results here instead of finishing them.
    pub export: Option<Location>,
    /// Whether the export has its distinct values aggregated. It must then have had all of their
    /// partitions' values.
    pub aggregates_distinct_values: bool,
}

/// Partial results that another machine has exported.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Import {
    pub location: Location,
    pub groups: bool,
    /// A bit for each partition of the distinct values.
    pub values: u64,
}

/// For text, the pipeline has one output: the whole row, as a [`crate::Function::Render`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Write {
    pub output: Output,
    pub columns: Vec<Column>,
}

impl Pipeline {
    pub fn new(input: Input) -> Self {
        Self {
            input,
            steps: Vec::new(),
            keys: Vec::new(),
            outputs: Vec::new(),
            estimated_rows: Vec::new(),
        }
    }

    pub fn probes(&self) -> impl Iterator<Item = &Probe> {
        self.steps.iter().filter_map(|step| {
            if let Step::Probe(probe) = step {
                Some(&**probe)
            } else {
                None
            }
        })
    }

    /// The lookups of other pipelines that its runtime filters probe.
    pub fn filtering_lookups(&self) -> Vec<StageId> {
        let mut lookups = Vec::new();
        for step in &self.steps {
            let Step::Filter(condition) = step else {
                continue;
            };
            condition.any(&mut |expr| {
                if let Some((Function::Join(JoinFunction::MayMatch, stage), _)) = expr.as_call() {
                    lookups.push(*stage);
                }
                false
            });
        }
        lookups
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut PhysicalExpr> {
        let of_steps = self.steps.iter_mut().flat_map(|step| match step {
            Step::Filter(condition) => vec![condition],
            Step::Limit { .. } => Vec::new(),
            Step::Probe(probe) => {
                let unmatched = probe.unmatched.iter_mut().flat_map(|(_, outputs)| outputs);
                probe
                    .keys
                    .iter_mut()
                    .chain(&mut probe.point)
                    .chain(&mut probe.condition)
                    .chain(unmatched)
                    .collect()
            }
        });
        of_steps.chain(&mut self.keys).chain(&mut self.outputs)
    }
}

impl Probe {
    pub fn new(lookup: StageId, kind: JoinKind, keys: Vec<PhysicalExpr>) -> Self {
        Self {
            lookup,
            kind,
            keys,
            point: None,
            condition: None,
            unasked: Vec::new(),
            unmatched: None,
            diagnostics: None,
        }
    }
}

/// The order key of a column of whole numbers.
pub fn order_by(column: usize) -> PhysicalExpr {
    Function::OrderKey(Order::of(&Type::Int.into()), None).of([Expr::streamed(column)])
}

impl Plan {
    pub fn add(&mut self, pipeline: Pipeline, sink: Sink) -> StageId {
        self.stages.push(Stage {
            pipelines: vec![pipeline],
            sink,
        });
        self.stages.len() - 1
    }

    /// Whether a pipeline reads groups, and has no other key than the place of their first rows.
    pub fn is_keyed_by_first_row(&self, pipeline: &Pipeline) -> bool {
        let Input::Stage(stage) = pipeline.input else {
            return false;
        };
        let Sink::Aggregate { sets, .. } = &self.stages[stage].sink else {
            return false;
        };
        let columns = GroupColumns {
            keys: sets[0].len(),
        };
        pipeline.keys == [order_by(columns.first_row())]
    }

    pub fn probe_of(&self, lookup: StageId) -> &Probe {
        let pipelines = self.stages.iter().flat_map(|stage| &stage.pipelines);
        let probe = pipelines
            .flat_map(Pipeline::probes)
            .find(|probe| probe.lookup == lookup);
        probe.expect("each lookup has its probe")
    }

    pub fn lookup(&self, stage: StageId) -> &Lookup {
        let Sink::Lookup(lookup) = &self.stages[stage].sink else {
            panic!("stage {stage} is probed, so it is a lookup")
        };
        lookup
    }
}
