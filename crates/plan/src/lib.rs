//! What a job computes, and how: the [logical plan](LogicalPlan) that every front end builds, the
//! [rules] that rewrite it, and the [physical plan](Plan) that the engine runs.

mod aggregate;
mod comparison;
mod expr;
mod function;
mod function_names;
mod join_function;
mod logical;
mod named_function;
mod physical;
pub mod rules;
mod typed;
mod unify;
mod window;

pub use aggregate::*;
pub use comparison::*;
pub use expr::*;
pub use function::*;
pub use join_function::JoinFunction;
pub use logical::*;
pub use named_function::{NamedFunction, Setting};
pub use physical::*;
pub use typed::*;
pub use unify::*;
pub use window::*;
