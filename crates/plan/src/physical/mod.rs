//! The physical plan: stages, each with pipelines that take an input through steps, and one sink.

mod builder;
mod choose_layout;
mod explain;
mod join;
mod measurements;
mod output;
mod pipeline_builder;
mod prune_outputs;
mod render_upstream;
mod required_columns;
mod shared_scans;
mod slot;
mod spare_marks;
mod stage;
mod use_indexes;
mod window;

pub(crate) use explain::describe_aggregate;
use mapjoin_types::Result;
pub use measurements::{Measurement, Measurements};

pub use slot::{Part, PhysicalExpr, Slot};
pub use stage::*;

use crate::LogicalPlan;
use crate::rules::{Placement, RULES};

impl LogicalPlan {
    /// Applies the rules, and cuts the result into stages.
    pub fn into_physical(mut self, placement: Placement) -> Result<Plan> {
        for rule in RULES {
            (rule.apply)(&mut self, placement)?;
        }
        let mut plan = builder::build(self)?;
        plan.require_key_columns();
        plan.refine()?;
        plan.choose_layouts();
        Ok(plan)
    }
}

impl Plan {
    /// Makes the choices that depend on how stages store their rows. A stage is seen before those
    /// that it reads.
    fn refine(&mut self) -> Result<()> {
        for stage in (0..self.stages.len()).rev() {
            let mut pipelines = std::mem::take(&mut self.stages[stage].pipelines);
            for pipeline in &mut pipelines {
                self.drop_unused_outputs(pipeline);
            }
            self.stages[stage].pipelines = pipelines;
            self.use_index(stage);
        }
        self.normalize_as_indexes_did();
        for stage in (0..self.stages.len()).rev() {
            let mut pipelines = std::mem::take(&mut self.stages[stage].pipelines);
            for pipeline in &mut pipelines {
                // An unmatched build row lacks the stream's cells, and a rendered stretch would not
                // say how many those are.
                let lacks_stream = pipeline
                    .probes()
                    .any(|probe| probe.kind.emits_unmatched_build_rows());
                let input = if lacks_stream {
                    Input::OneRow
                } else {
                    pipeline.input
                };
                for output in &mut pipeline.outputs {
                    self.render_upstream(input, output)?;
                }
                self.drop_unused_outputs(pipeline);
                spare_marks::spare_marks(pipeline);
            }
            self.stages[stage].pipelines = pipelines;
        }
        Ok(())
    }
}
