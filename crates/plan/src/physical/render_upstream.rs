//! Has lookups and sorts store their cells as output text, so that writing a row is a few copies.

use mapjoin_formats::Style;
use mapjoin_types::Result;

use super::{Input, Part, PhysicalExpr, Plan, Sink, Slot};
use crate::{Expr, Function, Item, JoinFunction};

impl Plan {
    /// `output` is of a pipeline that reads `input`.
    pub(super) fn render_upstream(
        &mut self,
        input: Input,
        output: &mut PhysicalExpr,
    ) -> Result<()> {
        let Expr::Call(function, arguments) = output else {
            return Ok(());
        };
        let Function::Render(style, items) = &mut **function else {
            return Ok(());
        };
        let owner = |(argument, item): &(PhysicalExpr, Item)| {
            let (part, column, _) = passed_along(argument)?;
            let stage = self
                .producer(input, part)
                .filter(|_| *item != Item::Rendered)?;
            let sink = &self.stages[stage].sink;
            let is_index = matches!(sink, Sink::Lookup(lookup) if lookup.prebuilt);
            (!is_index && column >= sink.added_columns()).then_some((part, stage))
        };
        let cells: Vec<_> = arguments
            .drain(..)
            .zip(items.drain(..))
            .map(|cell| (owner(&cell), cell))
            .collect();
        for run in cells.chunk_by(|(left, _), (right, _)| left.is_some() && left == right) {
            let (owner, (first_argument, first_item)) = &run[0];
            let Some((part, stage)) = *owner else {
                arguments.push(first_argument.clone());
                items.push(first_item.clone());
                continue;
            };
            let (sources, run_items): (Vec<_>, Vec<Item>) = run
                .iter()
                .filter_map(|(_, (argument, item))| Some((passed_along(argument)?, item.clone())))
                .unzip();
            let missing =
                render_missing(style, &run_items, sources.iter().map(|(_, _, fill)| *fill))?;
            let added = self.stages[stage].sink.added_columns();
            let position = added + self.stages[stage].pipelines[0].outputs.len();
            for pipeline in &mut self.stages[stage].pipelines {
                let cells: Vec<PhysicalExpr> = sources
                    .iter()
                    .map(|&(_, column, _)| pipeline.outputs[column - added].clone())
                    .collect();
                pipeline
                    .outputs
                    .push(Function::Render(style.clone(), run_items.clone()).of(cells));
            }
            let rendered = Expr::Column(Slot(part, position));
            arguments.push(match part {
                Part::Lookup(stage) => Function::Join(JoinFunction::OrUnmatched, stage)
                    .of([rendered, Expr::text(missing)]),
                Part::Stream => rendered,
            });
            items.push(Item::Rendered);
        }
        Ok(())
    }
}

/// The part and column of a cell that is only passed along, and what stands in where it has no
/// match.
fn passed_along(expr: &PhysicalExpr) -> Option<(Part, usize, Option<&str>)> {
    match (expr, expr.as_call()) {
        (&Expr::Column(Slot(part, column)), _) => Some((part, column, None)),
        (
            _,
            Some((
                &Function::Join(JoinFunction::OrUnmatched, stage),
                &[Expr::Column(Slot(part, column)), Expr::Literal(ref fill)],
            )),
        ) if part == Part::Lookup(stage) => Some((part, column, fill.as_deref())),
        _ => None,
    }
}

/// The text of these cells for a row that has no match.
fn render_missing<'a>(
    style: &Style,
    items: &'a [Item],
    fills: impl Iterator<Item = Option<&'a str>>,
) -> Result<String> {
    let name = |item: &'a Item| {
        if let Item::Value { column, .. } = item {
            column.name.as_str()
        } else {
            ""
        }
    };
    style.join(items.iter().map(name).zip(fills))
}
