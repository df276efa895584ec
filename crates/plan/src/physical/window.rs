//! Turns a logical window, or an unnesting, into stages.

use mapjoin_types::Result;

use super::builder::PlanBuilder;
use super::pipeline_builder::PipelineBuilder;
use super::{Collection, Sink, Unnesting, Windowing};
use crate::{
    Aggregate, AggregateCall, Aggregation, ColumnId, Expr, NamedFunction, Node, Setting, TopRows,
    Unnest, Window,
};

impl PlanBuilder {
    pub(super) fn window(
        &mut self,
        mut rows: PipelineBuilder,
        window: &Window,
    ) -> Result<PipelineBuilder> {
        self.put_in_order(&mut rows);
        if let Some(top) = &window.top {
            return self.top_rows(rows, window, top);
        }
        let arguments = window.calls.iter().flat_map(|call| &call.arguments);
        let keys = rows.resolve_all(
            window
                .partition
                .iter()
                .chain(&window.order)
                .chain(arguments),
        )?;
        let windowing = Windowing {
            partition_keys: window.partition.len(),
            order_keys: window.order.len(),
            functions: window
                .calls
                .iter()
                .map(|call| call.function.clone())
                .collect(),
        };
        self.end_stage(&mut rows, keys, Sink::Window(windowing));
        add_first_columns(&mut rows, window.calls.iter().map(|call| call.result));
        Ok(rows)
    }

    /// Each partition is a group, whose aggregate is its first rows.
    fn top_rows(
        &mut self,
        mut rows: PipelineBuilder,
        window: &Window,
        top: &TopRows,
    ) -> Result<PipelineBuilder> {
        let order_key = match &window.order[..] {
            [] => Expr::text(""),
            [only] => only.clone(),
            several => NamedFunction::new("concat").of(several),
        };
        let kept = top.columns.iter().map(|&column| column.into());
        let arguments: Vec<Expr> = [order_key].into_iter().chain(kept).collect();
        let function = NamedFunction::new("top rows")
            .with(Setting::Text(top.ranking.name().into()))
            .with(Setting::Number(top.last_rank as i64));
        let call = AggregateCall {
            result: self.ids.column("top rows"),
            aggregate: Aggregate::of(function, arguments.len()),
            arguments,
        };
        let records = call.result.into();
        let keys = window
            .partition
            .iter()
            .map(|key| (self.ids.column(""), key.clone()));
        let aggregation = Aggregation {
            input: Node::OneRow,
            keys: keys.collect(),
            sets: vec![vec![true; window.partition.len()]],
            set_number: self.ids.column(""),
            calls: vec![call],
        };
        let estimate = rows.estimate;
        rows = self.aggregate(rows, &aggregation, estimate)?;
        let fields: Vec<ColumnId> = [window.calls[0].result]
            .into_iter()
            .chain(top.columns.clone())
            .collect();
        let unnest = Unnest {
            input: Node::OneRow,
            value: records,
            unnesting: Unnesting {
                collection: Collection::Records(fields.len()),
                is_outer: false,
            },
            position: self.ids.column(""),
            elements: fields,
        };
        self.unnest(rows, &unnest)
    }

    pub(super) fn unnest(
        &mut self,
        mut rows: PipelineBuilder,
        unnest: &Unnest,
    ) -> Result<PipelineBuilder> {
        self.put_in_order(&mut rows);
        let keys = vec![rows.resolve(&unnest.value)?];
        self.end_stage(&mut rows, keys, Sink::Unnest(unnest.unnesting.clone()));
        add_first_columns(
            &mut rows,
            [unnest.position].into_iter().chain(unnest.elements.clone()),
        );
        Ok(rows)
    }
}

/// Names the columns that the stage before has put in front of its outputs.
fn add_first_columns(rows: &mut PipelineBuilder, columns: impl Iterator<Item = ColumnId>) {
    rows.columns.extend(columns.zip((0..).map(Expr::streamed)));
}
