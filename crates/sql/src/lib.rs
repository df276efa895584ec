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
mod literal;
mod nested;
mod planner;
mod predicates;
mod query;
mod referenced_names;
mod row_values;
mod scope;
mod select;
mod source;
mod subquery;
mod union;
mod windows;
mod with;

pub use binder::bind;
pub use condition::Condition;
pub use planner::{Context, Planner};
pub use referenced_names::column_number;
