//! A pipeline that is still being extended, and what each logical column is in it.

use std::collections::BTreeMap;

use mapjoin_types::{Error, ErrorKind, Result};

use super::{Input, Part, PhysicalExpr, Pipeline, Slot, Step};
use crate::logical::Estimate;
use crate::{ColumnId, Expr, Function, TableId};

/// More filters than this in a row are combined, since each step is a call deeper.
const MOST_FILTERS: usize = 16;

#[derive(Clone)]
pub(super) struct PipelineBuilder {
    pub pipeline: Pipeline,
    pub columns: BTreeMap<ColumnId, PhysicalExpr>,
    /// Of the rows that it has so far.
    pub estimate: Estimate,
    /// Groups come in no order. These keys put them in that of their first rows, once something
    /// cares.
    pub pending_order: Vec<PhysicalExpr>,
    /// The table that it streams, and then those that it has looked up.
    pub tables: Vec<TableId>,
    /// What it is called as a lookup.
    pub name: String,
}

impl PipelineBuilder {
    /// `columns` come with their positions in the input.
    pub fn new(
        input: Input,
        columns: impl IntoIterator<Item = (ColumnId, usize)>,
        estimate: Estimate,
    ) -> Self {
        let slots = columns
            .into_iter()
            .map(|(id, position)| (id, Expr::streamed(position)));
        Self {
            pipeline: Pipeline {
                estimated_rows: vec![estimate.rows],
                ..Pipeline::new(input)
            },
            columns: slots.collect(),
            estimate,
            pending_order: Vec::new(),
            tables: Vec::new(),
            name: "a subquery".into(),
        }
    }

    /// A logical expression in terms of this pipeline's slots.
    pub fn resolve(&self, expr: &Expr) -> Result<PhysicalExpr> {
        match expr {
            Expr::Column(id) => self.columns.get(id).cloned().ok_or_else(out_of_reach),
            Expr::Literal(text) => Ok(Expr::Literal(text.clone())),
            Expr::Call(function, arguments) => {
                Ok(Expr::Call(function.clone(), self.resolve_all(arguments)?))
            }
        }
    }

    pub fn resolve_all<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Vec<PhysicalExpr>> {
        exprs.into_iter().map(|expr| self.resolve(expr)).collect()
    }

    pub fn push(&mut self, step: Step, estimated_rows: f64) {
        self.pipeline.steps.push(step);
        self.pipeline.estimated_rows.push(estimated_rows);
    }

    pub fn filter(&mut self, condition: PhysicalExpr, estimated_rows: f64) {
        let steps = &mut self.pipeline.steps;
        let filters = steps
            .iter()
            .rev()
            .take_while(|step| matches!(step, Step::Filter(_)))
            .count();
        match steps.last_mut() {
            Some(Step::Filter(Expr::Call(function, terms)))
                if filters >= MOST_FILTERS && **function == Function::And =>
            {
                terms.push(condition)
            }
            Some(Step::Filter(last)) if filters >= MOST_FILTERS => {
                *last = Function::And.of([last.clone(), condition])
            }
            _ => self.push(Step::Filter(condition), estimated_rows),
        }
    }

    /// Makes all its columns the pipeline's outputs. Returns where a reader then finds each, if the
    /// sink puts `added_columns` in front.
    pub fn close(&mut self, part: Part, added_columns: usize) -> BTreeMap<ColumnId, PhysicalExpr> {
        let columns = std::mem::take(&mut self.columns);
        let slot = |(position, &id)| (id, Expr::Column(Slot(part, added_columns + position)));
        let slots = columns.keys().enumerate().map(slot).collect();
        self.pipeline.outputs = columns.into_values().collect();
        slots
    }

    pub fn add_tables(&mut self, tables: Vec<TableId>) {
        for table in tables {
            if !self.tables.contains(&table) {
                self.tables.push(table);
            }
        }
    }
}

fn out_of_reach() -> Error {
    Error::new(
        ErrorKind::Bug,
        "the plan reads a column where that is out of reach",
    )
}
