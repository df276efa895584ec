//! A condition that stands on its own, for `mapjoin join --where`.

use std::ops::ControlFlow;

use mapjoin_plan::{Expr, TypedExpr};
use mapjoin_types::{Error, Result};
use sqlparser::ast::{self, Query, SetExpr, Spanned, Visit, Visitor};

use crate::Context;
use crate::binder::Binder;
use crate::referenced_names::ReferencedNames;
use crate::scope::{Resolver, ScannedTable, Scope};
use crate::source::{MOST_CONNECTIVES, Source};

/// It is parsed as the rest of this query, from the second line on.
const QUERY_START: &str = "SELECT 1 WHERE";
/// The syntax tree is as deep as a chain of `OR`s is long. Only what is used takes memory.
const STACK_BYTES: usize = (32 << 20) + (16 << 10) * MOST_CONNECTIVES;

/// The text of a SQL condition.
pub struct Condition {
    query: String,
}

impl Condition {
    pub fn new(text: &str) -> Result<Self> {
        if text.trim().is_empty() {
            let error = Error::usage("--where is empty");
            return Err(error.fix("give it a condition, such as \"price > 100\""));
        }
        Ok(Self {
            query: format!("{QUERY_START}\n{text}"),
        })
    }

    /// The names that it uses, each as its parts between dots.
    pub fn names(&self) -> Result<Vec<Vec<String>>> {
        self.parsed(|_, query, _| Ok(ReferencedNames::of(query).into_paths()))
    }

    /// `column` is given each of [`Self::names`]. `file_name` is what `input_file_name()` gives.
    pub fn bind(
        &self,
        context: &Context,
        file_name: &TypedExpr,
        column: &Resolver,
    ) -> Result<Expr> {
        self.parsed(|source, _, condition| {
            let stream = ScannedTable {
                read_as: String::new(),
                estimated_bytes: 0,
                file_name: file_name.clone(),
            };
            let scope = Scope {
                scanned: vec![stream],
                resolver: Some(column),
                ..Scope::default()
            };
            let mut binder = Binder::new(&[], source, ReferencedNames::default(), context);
            binder.truth(condition, &scope)
        })
    }

    /// Runs on a thread whose stack is deep enough for the syntax tree.
    fn parsed<T: Send>(
        &self,
        work: impl for<'q> FnOnce(&'q Source<'q>, &'q Query, &'q ast::Expr) -> Result<T> + Send,
    ) -> Result<T> {
        let parse_and_work = || {
            let (source, query) = Source::parse(&self.query)?;
            work(&source, &query, sole_condition(&source, &query)?)
        };
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let outcome = std::thread::scope(|scope| {
            let outcome = thread.spawn_scoped(scope, parse_and_work)?.join();
            outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        outcome.map_err(|error| error.with_place(place_in_option))
    }
}

/// Refuses any clause after the condition, and any query inside it.
fn sole_condition<'q>(source: &Source, query: &'q Query) -> Result<&'q ast::Expr> {
    let condition = match &*query.body {
        SetExpr::Select(select) => select.selection.as_ref(),
        _ => None,
    };
    let is_all = |condition: &&ast::Expr| query.to_string() == format!("{QUERY_START} {condition}");
    let condition = condition.filter(is_all).ok_or_else(|| {
        Error::usage("--where takes a condition, and no clause after it")
            .fix("sort with --sort, or write a query for mapjoin sql")
    })?;
    match condition.visit(&mut SubqueryFinder) {
        ControlFlow::Continue(()) => Ok(condition),
        ControlFlow::Break(span) => Err(source
            .refuse("a subquery", span)
            .fix("filter by another table with --semi or --anti")),
    }
}

struct SubqueryFinder;

impl Visitor for SubqueryFinder {
    type Break = sqlparser::tokenizer::Span;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Self::Break> {
        ControlFlow::Break(query.span())
    }
}

/// `query, line 2, column 7` is `--where, column 7`.
fn place_in_option(place: Option<&str>) -> String {
    let position = place.and_then(|place| place.strip_prefix("query, line ")?.split_once(", "));
    match position.and_then(|(line, column)| Some((line.parse::<usize>().ok()?, column))) {
        Some((..=2, column)) => format!("--where, {column}"),
        Some((line, column)) => format!("--where, line {}, {column}", line - 1),
        None => "--where".into(),
    }
}
