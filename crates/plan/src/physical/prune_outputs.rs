//! Drops the outputs of a stage that the pipeline reading it does not use.

use std::collections::{BTreeSet, HashMap};

use super::{Input, Part, Pipeline, Plan, Sink, Slot, StageId};
use crate::Expr;

impl Plan {
    /// The stage whose outputs are a part's columns, if those can be changed.
    pub(super) fn producer(&self, input: Input, part: Part) -> Option<StageId> {
        match (part, input) {
            (Part::Lookup(stage), _) => Some(stage),
            (Part::Stream, Input::Stage(stage))
                if matches!(
                    self.stages[stage].sink,
                    Sink::Stream | Sink::Sort { .. } | Sink::Window(_) | Sink::Unnest(_)
                ) =>
            {
                Some(stage)
            }
            _ => None,
        }
    }

    pub(super) fn drop_unused_outputs(&mut self, pipeline: &mut Pipeline) {
        let input = pipeline.input;
        let mut used: HashMap<Part, BTreeSet<usize>> = HashMap::new();
        used.extend(
            pipeline
                .probes()
                .map(|probe| Part::Lookup(probe.lookup))
                .chain([Part::Stream])
                .map(|part| (part, BTreeSet::new())),
        );
        for expr in pipeline.exprs_mut() {
            expr.any(&mut |expr| {
                if let Expr::Column(Slot(part, column)) = expr {
                    used.entry(*part).or_default().insert(*column);
                }
                false
            });
        }
        let mut renumbered = HashMap::new();
        for (part, columns) in used {
            let Some(stage) = self.producer(input, part) else {
                continue;
            };
            let added = self.stages[stage].sink.added_columns();
            let columns = columns.range(added..);
            renumbered.extend(
                columns
                    .clone()
                    .zip(added..)
                    .map(|(&old, new)| ((part, old), new)),
            );
            for pipeline in &mut self.stages[stage].pipelines {
                pipeline.outputs = columns
                    .clone()
                    .map(|&column| pipeline.outputs[column - added].clone())
                    .collect();
            }
        }
        for expr in pipeline.exprs_mut() {
            expr.rewrite(&mut |expr| {
                if let Expr::Column(Slot(part, column)) = expr {
                    *column = renumbered
                        .get(&(*part, *column))
                        .copied()
                        .unwrap_or(*column);
                }
                false
            });
        }
    }
}
