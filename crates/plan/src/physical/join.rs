//! Turns a logical join into a stage that builds its lookup, and a step that probes that.

use mapjoin_types::{KeyNormalization, Result};

use super::builder::PlanBuilder;
use super::pipeline_builder::PipelineBuilder;
use super::{
    Duplicates, Input, JoinDiagnostics, JoinKind, Lookup, Part, PhysicalExpr, Probe, Sink, StageId,
    Step,
};
use crate::logical::Estimate;
use crate::{Expr, Function, Join, JoinColumn, JoinFunction, JoinOrigin, RangeKind};

impl PlanBuilder {
    pub(super) fn join(
        &mut self,
        mut stream: PipelineBuilder,
        mut lookup: PipelineBuilder,
        join: &Join,
        estimate: Estimate,
    ) -> Result<PipelineBuilder> {
        let kind = join.kind;
        if kind.has_lookup_columns() {
            self.put_in_order(&mut lookup);
        }
        if kind.emits_unmatched_build_rows() {
            match kind.has_stream_columns() {
                true => self.put_in_order(&mut stream),
                false => stream.pending_order.clear(),
            }
        }
        let stage = self.plan.stages.len();
        self.lookups.insert(join.id, stage);

        let mut probe = Probe::new(
            stage,
            kind,
            stream.resolve_all(join.keys.iter().map(|key| &key.stream))?,
        );
        lookup.pipeline.keys = lookup.resolve_all(join.keys.iter().map(|key| &key.lookup))?;
        probe.diagnostics = self.diagnostics(
            join,
            [(&stream, &probe.keys), (&lookup, &lookup.pipeline.keys)],
        );
        if let Some(range) = &join.range {
            probe.point = Some(stream.resolve(&range.point)?);
            lookup
                .pipeline
                .keys
                .extend(lookup.resolve_all(&range.bounds)?);
        }
        if let Some(output) = &join.unmatched {
            let (write, outputs) = self.output(output, &stream.tables[..1])?;
            probe.unmatched = Some((write, stream.resolve_all(&outputs)?));
        }

        let stream_columns = stream.columns.clone();
        let lookup_columns = lookup.close(Part::Lookup(stage), 0);
        stream.columns.extend(lookup_columns.clone());
        // For an inner join, a condition on the pairs is a plain filter.
        let has_pair_condition = kind != JoinKind::Inner && !join.conditions.is_empty();
        if has_pair_condition {
            probe.condition = Some(Function::And.of(stream.resolve_all(&join.conditions)?));
        }
        stream.push(Step::Probe(Box::new(probe)), estimate.rows);
        for condition in join.conditions.iter().filter(|_| !has_pair_condition) {
            self.filter(&mut stream, condition, estimate.rows)?;
        }

        if !kind.has_lookup_columns() {
            stream.columns = stream_columns;
        } else if !kind.has_stream_columns() {
            stream.columns = lookup_columns;
        } else if kind.emits_unmatched_build_rows() {
            // What was computed from a row of the stream is NULL where there is no such row.
            let computed = stream_columns
                .into_iter()
                .filter(|(_, value)| !matches!(value, Expr::Column(_)));
            let or_null =
                |value| Function::Join(JoinFunction::OrBuildOnly, stage).of([value, Expr::NULL]);
            stream
                .columns
                .extend(computed.map(|(id, value)| (id, or_null(value))));
        }
        for column in &join.computed {
            let value = computed_column(column, kind, stage, &stream)?;
            stream.columns.insert(column.id, value);
        }

        let sink = Sink::Lookup(lookup_spec(join, &lookup.name));
        self.plan.add(lookup.pipeline, sink);
        if kind.has_stream_columns() {
            stream.add_tables(lookup.tables);
        } else {
            stream.name = lookup.name;
            let streamed = std::mem::replace(&mut stream.tables, lookup.tables);
            stream.add_tables(streamed);
        }
        Ok(stream)
    }

    /// `sides` are the stream and the lookup, each with its keys.
    fn diagnostics(
        &self,
        join: &Join,
        sides: [(&PipelineBuilder, &[PhysicalExpr]); 2],
    ) -> Option<JoinDiagnostics> {
        let (normalization, lookup_keys) = match &join.origin {
            JoinOrigin::Command {
                normalization,
                lookup_keys,
            } => (*normalization, lookup_keys.clone()),
            JoinOrigin::Sql if !join.keys.is_empty() || join.range.is_some() => {
                (KeyNormalization::default(), Vec::new())
            }
            _ => return None,
        };
        let [stream, lookup] = sides.map(|(side, keys)| self.describe_side(side, keys));
        Some(JoinDiagnostics {
            stream,
            lookup,
            normalization,
            lookup_keys,
            is_sql: !join.is_fixed(),
        })
    }

    /// How a side of a join was read and is keyed, for a warning.
    fn describe_side(&self, side: &PipelineBuilder, keys: &[PhysicalExpr]) -> String {
        let input = side.pipeline.input;
        let mut text = side.name.clone();
        if let Input::Table(table) = input {
            text += &format!(", read as {}", self.plan.tables[table].describe());
        }
        if !keys.is_empty() {
            let keys: Vec<String> = keys.iter().map(|key| self.plan.show(input, key)).collect();
            text += &format!("; key {}", keys.join(", "));
        }
        text
    }
}

fn computed_column(
    column: &JoinColumn,
    kind: JoinKind,
    stage: StageId,
    rows: &PipelineBuilder,
) -> Result<PhysicalExpr> {
    Ok(match (column.function, kind) {
        (JoinFunction::Matched, JoinKind::Semi | JoinKind::RightSemi) => Expr::boolean(true),
        (JoinFunction::Matched, JoinKind::Anti | JoinKind::RightAnti) => Expr::boolean(false),
        (function, _) => Function::Join(function, stage).of(rows.resolve_all(&column.arguments)?),
    })
}

fn lookup_spec(join: &Join, name: &str) -> Lookup {
    let needs_one_row = join.kind.stops_at_first_match() && join.conditions.is_empty();
    let range = join.range.as_ref().map(|range| range.kind);
    // Of rows that tie as of a point, the last counts unless the first was asked for.
    let is_as_of = matches!(range, Some(RangeKind::AsOf { .. }));
    let duplicates = match join.duplicates {
        Duplicates::All if needs_one_row && !is_as_of => Duplicates::First,
        asked => asked,
    };
    Lookup {
        name: name.into(),
        duplicates,
        null_safe: join.keys.iter().map(|key| key.is_null_safe).collect(),
        range,
        ..Lookup::default()
    }
}
