//! Runs a plan. Nothing else in mapjoin touches rows.
//!
//! Each worker claims a chunk of the stream, cuts it into batches, and pushes each batch through
//! the pipeline's steps into the sink. A batch is only row numbers and lookup entries; cells are
//! fetched when something needs them.

pub mod aggregates;
mod batch;
mod compile;
mod context;
mod diagnostics;
mod executor;
pub mod functions;
mod input;
mod keys;
mod lookup;
mod matchers;
mod operators;
mod outputs;
mod pipeline;
mod positions;
mod program;
mod pruning;
mod repeats;
mod run;
mod scheduler;
mod stage_sink;

pub use context::{MatchedRows, Settings, Tuning, UnmatchedBuildRows};
pub use diagnostics::report::{JoinReport, Report};
pub use outputs::refuse_clashes;
pub use pruning::wanted_files;
pub use run::{Finished, run};
