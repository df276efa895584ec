//! Runs a plan. Nothing else in mapjoin touches rows.
//!
//! Each worker claims a chunk of the stream, cuts it into batches, and pushes each batch through the pipeline's
//! steps into the sink. A batch is only row numbers and lookup entries; cells are fetched when something needs them.

mod aggregate;
mod batch;
mod eval;
mod gathered;
mod index;
mod keys;
mod locate;
mod lookup;
mod memory;
mod misses;
mod pass;
mod prepare;
mod probe;
mod program;
mod report;
mod run;
mod sink;
mod sort;
mod store;
mod write;

pub use prepare::wanted_files;
pub use report::{JoinReport, Report};
pub use run::{Finished, MatchedRows, Settings, Tails, Tuning, refuse_clashes, run};
