//! Aggregate functions.
//!
//! To add one, write a file that implements [`Accumulator`] and `register!`s a [`Definition`], and
//! name it below. `boolean.rs` is a short example, and `extreme.rs` has a state for each type. One
//! that keeps all of a group's values needs only a summary of them, as in `string_agg.rs`.
//!
//! A call is first bound: [`Definition::bind`] checks its arguments, and adds an aggregate to the
//! plan by name. When the plan runs, perhaps on another machine, [`Definition::states`] makes the
//! accumulator from that name and its settings.

mod accumulator;
mod registry;

mod collection;
mod exact_sum;
mod fraction;
mod percentile;
mod selection;
mod value_lists;
mod wire;

mod approx_distinct;
mod approx_percentile;
mod boolean;
mod collect;
mod count;
mod discrete_percentile;
mod exact_percentile;
mod extreme;
mod float_sum;
mod least;
mod moments;
mod pick;
mod retention;
mod string_agg;
mod sum;
mod top_rows;

use accumulator::allocated_bytes;
pub(crate) use accumulator::{
    Accumulator, EmitState, Occurrence, Regrouping, Rows, StateColumn, States,
};
pub(crate) use percentile::{Percentile, PercentileKind};
pub use registry::{AggregateCall, SortKey, is_aggregate, names};
pub(crate) use registry::{Definition, state_column};
