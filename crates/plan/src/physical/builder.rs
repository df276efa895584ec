//! Cuts a logical plan into stages. An operator that can work on rows as they pass extends a
//! pipeline; one that needs them all ends it, and starts the next.

use std::collections::HashMap;

use mapjoin_types::Result;

use super::pipeline_builder::PipelineBuilder;
use super::{Input, Part, PhysicalExpr, Pipeline, Plan, Sink, Stage, StageId, Step, order_by};
use crate::logical::{Estimate, Estimator};
use crate::{
    Aggregation, ColumnId, Expr, Function, Ids, LogicalPlan, Node, SharedQuery, Target, UnionBranch,
};

/// A column that is defined by a larger expression is computed in a stage of its own, and not
/// wherever it is used. Expressions could otherwise double with each subquery.
const LARGEST_INLINED: usize = 400;

pub(super) struct PlanBuilder {
    pub plan: Plan,
    pub ids: Ids,
    estimator: Estimator,
    /// By shared query, a pipeline that reads its rows.
    shared: HashMap<usize, PipelineBuilder>,
    /// By join, the stage of its lookup.
    pub lookups: HashMap<usize, StageId>,
}

pub(super) fn build(mut logical: LogicalPlan) -> Result<Plan> {
    let mut builder = PlanBuilder {
        estimator: Estimator::new(&logical),
        plan: Plan {
            tables: std::mem::take(&mut logical.tables),
            zone: logical.zone.clone(),
            ..Plan::default()
        },
        ids: std::mem::take(&mut logical.ids),
        shared: HashMap::new(),
        lookups: HashMap::new(),
    };
    for query in logical.shared_in_order() {
        let reader = builder.store(&logical.shared[query])?;
        builder.shared.insert(query, reader);
    }
    let mut rows = builder.lower(&logical.root)?;
    builder.put_in_order(&mut rows);
    let sink = match logical.target {
        Target::Rows(output) => {
            let (write, outputs) = builder.output(&output, &rows.tables)?;
            rows.pipeline.outputs = rows.resolve_all(&outputs)?;
            Sink::Write(write)
        }
        Target::Index {
            location,
            description,
            keys,
            columns,
        } => {
            rows.pipeline.keys = rows.resolve_all(&keys)?;
            rows.pipeline.outputs = rows.resolve_all(&columns)?;
            Sink::Index(location, description)
        }
    };
    builder.plan.add(rows.pipeline, sink);
    Ok(builder.plan)
}

impl PlanBuilder {
    /// Returns a pipeline that has the node's rows.
    fn lower(&mut self, node: &Node) -> Result<PipelineBuilder> {
        let mut inputs = node
            .inputs()
            .into_iter()
            .map(|input| self.lower(input))
            .collect::<Result<Vec<_>>>()?;
        let of_inputs: Vec<Estimate> = inputs.iter().map(|input| input.estimate).collect();
        let estimate = self.estimator.given_inputs(node, &of_inputs);
        let mut rows = match node {
            Node::OneRow => PipelineBuilder::new(Input::OneRow, [], estimate),
            Node::Scan { table, columns } => PipelineBuilder {
                tables: vec![*table],
                name: self.plan.tables[*table].name.clone(),
                ..PipelineBuilder::new(Input::Table(*table), columns.iter().copied(), estimate)
            },
            Node::Shared { query, columns } => {
                let stored = &self.shared[query];
                let columns = columns
                    .iter()
                    .map(|(id, source)| (*id, stored.columns[source].clone()));
                PipelineBuilder {
                    columns: columns.collect(),
                    ..stored.clone()
                }
            }
            Node::Union { branches, columns } => self.union(inputs, branches, columns, estimate)?,
            Node::Aggregate(aggregation) => {
                self.aggregate(inputs.remove(0), aggregation, estimate)?
            }
            Node::Window(window) => self.window(inputs.remove(0), window)?,
            Node::Unnest(unnest) => self.unnest(inputs.remove(0), unnest)?,
            Node::Join(join) => {
                let lookup = inputs.remove(1);
                self.join(inputs.remove(0), lookup, join, estimate)?
            }
            _ => self.extend(inputs.remove(0), node, estimate)?,
        };
        rows.estimate = estimate;
        Ok(rows)
    }

    /// For the nodes that only work on the rows of one input.
    fn extend(
        &mut self,
        mut rows: PipelineBuilder,
        node: &Node,
        estimate: Estimate,
    ) -> Result<PipelineBuilder> {
        match node {
            Node::Alias { name, .. } if name.is_empty() => {}
            Node::Alias { name, .. } => rows.name = name.clone(),
            Node::Filter { conditions, .. } => {
                let mut estimated_rows = rows.estimate.rows;
                for condition in conditions {
                    estimated_rows *= self.estimator.selectivity(condition);
                    self.filter(&mut rows, condition, estimated_rows)?;
                }
            }
            Node::Project { columns, .. } => {
                let values = rows.resolve_all(columns.iter().map(|(_, value)| value))?;
                let is_large = values.iter().any(|value| value.size() > LARGEST_INLINED);
                rows.columns
                    .extend(columns.iter().map(|(id, _)| *id).zip(values));
                if is_large {
                    self.put_in_order(&mut rows);
                    self.end_stage(&mut rows, Vec::new(), Sink::Stream);
                }
            }
            Node::Sort { keys, .. } => {
                let mut keys = rows.resolve_all(keys)?;
                keys.append(&mut rows.pending_order);
                self.end_stage(&mut rows, keys, Sink::Sort { limit: None });
            }
            &Node::Limit { skip, take, .. } => {
                self.put_in_order(&mut rows);
                // A sort that is read only up to a limit need not keep the rest.
                if let (Input::Stage(stage), []) = (rows.pipeline.input, &rows.pipeline.steps[..])
                    && let Sink::Sort { limit } = &mut self.plan.stages[stage].sink
                {
                    *limit = skip.checked_add(take);
                }
                rows.push(Step::Limit { skip, take }, estimate.rows);
            }
            other => unreachable!("no rule leaves {other:?} in a plan"),
        }
        Ok(rows)
    }

    pub(super) fn filter(
        &self,
        rows: &mut PipelineBuilder,
        condition: &Expr,
        estimated_rows: f64,
    ) -> Result<()> {
        // A runtime filter names a join, and must now name that join's lookup.
        let mut condition = condition.clone();
        condition.rewrite(&mut |expr| {
            if let Expr::Call(function, _) = expr
                && let Function::Join(_, join) = &mut **function
            {
                *join = self.lookups[join];
            }
            false
        });
        rows.filter(rows.resolve(&condition)?, estimated_rows);
        Ok(())
    }

    /// Ends the pipeline in a stage, and starts one that reads that.
    pub(super) fn end_stage(
        &mut self,
        rows: &mut PipelineBuilder,
        keys: Vec<PhysicalExpr>,
        sink: Sink,
    ) {
        rows.columns = rows.close(Part::Stream, sink.added_columns());
        rows.pipeline.keys = keys;
        let next = Pipeline {
            estimated_rows: vec![rows.estimate.rows],
            ..Pipeline::new(self.next_stage())
        };
        self.plan
            .add(std::mem::replace(&mut rows.pipeline, next), sink);
    }

    fn next_stage(&self) -> Input {
        Input::Stage(self.plan.stages.len())
    }

    /// If the rows are groups, puts them in the order of their first rows.
    pub(super) fn put_in_order(&mut self, rows: &mut PipelineBuilder) {
        if !rows.pending_order.is_empty() {
            let keys = std::mem::take(&mut rows.pending_order);
            self.end_stage(rows, keys, Sink::Sort { limit: None });
        }
    }

    /// Returns a pipeline that reads the stored rows.
    fn store(&mut self, query: &SharedQuery) -> Result<PipelineBuilder> {
        let mut rows = self.lower(&query.root)?;
        self.put_in_order(&mut rows);
        rows.columns.retain(|id, _| query.columns.contains(id));
        self.end_stage(&mut rows, Vec::new(), Sink::Shared);
        Ok(rows)
    }

    fn union(
        &mut self,
        inputs: Vec<PipelineBuilder>,
        branches: &[UnionBranch],
        columns: &[ColumnId],
        estimate: Estimate,
    ) -> Result<PipelineBuilder> {
        let mut pipelines = Vec::new();
        let mut tables = Vec::new();
        for (mut rows, branch) in inputs.into_iter().zip(branches) {
            self.put_in_order(&mut rows);
            rows.pipeline.outputs = rows.resolve_all(&branch.values)?;
            pipelines.push(rows.pipeline);
            tables.append(&mut rows.tables);
        }
        let mut united = PipelineBuilder::new(
            self.next_stage(),
            columns.iter().copied().zip(0..),
            estimate,
        );
        united.add_tables(tables);
        self.plan.stages.push(Stage {
            pipelines,
            sink: Sink::Stream,
        });
        Ok(united)
    }

    pub(super) fn aggregate(
        &mut self,
        mut rows: PipelineBuilder,
        aggregation: &Aggregation,
        estimate: Estimate,
    ) -> Result<PipelineBuilder> {
        let Aggregation {
            keys, sets, calls, ..
        } = aggregation;
        if !keys.is_empty() || calls.iter().any(|call| call.aggregate.depends_on_order()) {
            self.put_in_order(&mut rows);
        }
        rows.pipeline.keys = rows.resolve_all(keys.iter().map(|(_, key)| key))?;
        rows.pipeline.outputs = rows.resolve_all(calls.iter().flat_map(|call| &call.arguments))?;

        let layout = super::GroupColumns { keys: keys.len() };
        let of_keys = keys.iter().map(|(id, _)| *id).zip(0..);
        let of_calls = calls
            .iter()
            .map(|call| call.result)
            .zip(layout.first_aggregate()..);
        let columns = of_keys
            .chain([(aggregation.set_number, layout.set_number())])
            .chain(of_calls);
        let mut groups = PipelineBuilder {
            tables: rows.tables,
            name: rows.name,
            ..PipelineBuilder::new(self.next_stage(), columns, estimate)
        };
        if sets.len() > 1 {
            groups.pending_order.push(order_by(layout.set_number()));
        }
        if !keys.is_empty() {
            groups.pending_order.push(order_by(layout.first_row()));
        }
        let aggregates = calls.iter().map(|call| call.aggregate.clone()).collect();
        self.plan.add(
            rows.pipeline,
            Sink::Aggregate {
                sets: sets.clone(),
                aggregates,
                exchange: Default::default(),
            },
        );
        Ok(groups)
    }
}
