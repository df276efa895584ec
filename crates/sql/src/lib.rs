//! Turns the text of a query into a typed logical plan.

mod aggregate_calls;
mod binder;
mod bitwise;
mod call_syntax;
mod cast;
mod condition;
mod expr;
mod from;
mod functions;
mod grouping;
mod interval;
mod lateral;
mod literal;
mod nested;
mod planner;
mod predicates;
mod query;
mod referenced_names;
mod row_values;
mod scope;
mod select;
mod set_operations;
mod source;
mod subquery;
mod tables;
mod window_spec;
mod windows;
mod with;

pub use binder::bind;
pub use condition::Condition;
pub use lateral::GENERATORS;
pub use planner::{Context, Planner};
pub use referenced_names::column_number;
pub use windows::window_function_names;
