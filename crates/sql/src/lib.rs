//! Turns the text of a query into a typed logical plan.

mod aggregate_calls;
mod binder;
mod call_syntax;
mod cast;
mod expr;
mod from;
mod functions;
mod grouping;
mod interval;
mod literal;
mod planner;
mod predicates;
mod query;
mod referenced_names;
mod scope;
mod select;
mod source;
mod subquery;
mod union;
mod windows;
mod with;

pub use binder::bind;
pub use planner::{Context, Planner};
