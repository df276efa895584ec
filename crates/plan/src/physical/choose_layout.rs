//! Decides which lookups are held as columns.
//!
//! Records are best for text that is copied out: a match finds all its cells in one place. Columns
//! are best for typed values, which then stay typed, and for keys of whole numbers, which need no
//! bytes compared. They also suit cells that are computed with, if a row matches often: the work is
//! then done once for each row, and not for each match.

use mapjoin_formats::Format;
use mapjoin_types::Type;

use super::{
    Duplicates, Input, Layout, Part, PhysicalExpr, Pipeline, Plan, Probe, Sink, Slot, Step,
};
use crate::{Expr, Function};

/// Columns of text take longer to build than records, which this many probes make up for.
const LEAST_PROBES_PER_CELL: f64 = 3.0;

impl Plan {
    pub(super) fn choose_layouts(&mut self) {
        let mut as_columns = Vec::new();
        for pipeline in self.stages.iter().flat_map(|stage| &stage.pipelines) {
            for (position, step) in pipeline.steps.iter().enumerate() {
                if let Step::Probe(probe) = step
                    && self.suits_columns(pipeline, position, probe)
                {
                    as_columns.push(probe.lookup);
                }
            }
        }
        for stage in as_columns {
            if let Sink::Lookup(lookup) = &mut self.stages[stage].sink {
                lookup.layout = Layout::Columns;
            }
        }
    }

    fn suits_columns(&self, stream: &Pipeline, step: usize, probe: &Probe) -> bool {
        let lookup = self.lookup(probe.lookup);
        if lookup.prebuilt || lookup.range.is_some() || lookup.duplicates == Duplicates::Error {
            return false;
        }
        let build = &self.stages[probe.lookup].pipelines[0];
        let has_typed_stream = self.is_typed(stream.input);
        let is_rendered =
            |output: &PhysicalExpr| matches!(output.as_call(), Some((Function::Render(..), _)));
        let has_word_keys = build
            .keys
            .iter()
            .any(|key| self.has_whole_numbers(build.input, key));

        if build.outputs.iter().any(is_rendered) {
            return has_typed_stream && has_word_keys;
        }
        if build.outputs.is_empty() {
            return has_word_keys;
        }
        let rows = build.estimated_rows.last().copied().unwrap_or(f64::MAX);
        let probed_rows = stream.estimated_rows.get(step).copied().unwrap_or(0.0);
        let cells = rows * build.outputs.len() as f64;
        self.is_typed(build.input) || cells * LEAST_PROBES_PER_CELL <= probed_rows
    }

    fn is_typed(&self, input: Input) -> bool {
        match input {
            Input::Table(table) => matches!(
                self.tables[table].format,
                Format::Parquet(_) | Format::Frame(_)
            ),
            Input::Stage(stage) => self.is_typed(self.stages[stage].pipelines[0].input),
            Input::OneRow => false,
        }
    }

    /// Whether an expression of a pipeline that reads `input` is likely to give only whole numbers.
    fn has_whole_numbers(&self, input: Input, expr: &PhysicalExpr) -> bool {
        let Slot(part, column) = match (expr, expr.as_call()) {
            (Expr::Column(slot), _) => *slot,
            (_, Some((Function::Cast(cast, _), _))) => return cast.to == Type::Int,
            (_, Some((Function::Normalize(..), [text]))) => {
                return self.has_whole_numbers(input, text);
            }
            _ => return false,
        };
        let stage = match (part, input) {
            (Part::Lookup(stage), _) | (_, Input::Stage(stage)) => &self.stages[stage],
            (_, Input::Table(table)) => {
                let statistics = self.tables[table].statistics().columns.get(column);
                return statistics.is_some_and(|column| column.has_whole_numbers);
            }
            (_, Input::OneRow) => return false,
        };
        let input = stage.pipelines[0].input;
        stage
            .definition(column)
            .is_some_and(|definition| self.has_whole_numbers(input, definition))
    }
}
