//! The binder: resolves a query's names and types, and builds its logical plan.

use std::collections::HashMap;

use mapjoin_formats::TableSpec;
use mapjoin_plan::{ColumnId, LogicalPlan, RowOutput, TableId, Target};
use mapjoin_types::{Error, ErrorKind, Result};

use crate::query::Use;
use crate::referenced_names::ReferencedNames;
use crate::source::{self, Source};
use crate::{Context, Planner, grouping, subquery, windows, with};

/// How deep expressions and subqueries may nest.
pub(crate) const DEEPEST: usize = 200;
/// How many tables a query may name.
pub(crate) const MOST_SCANS: usize = 500;

/// The state of binding one statement. Each clause has its methods in a module of its own.
pub(crate) struct Binder<'q> {
    pub planner: Planner<'q>,
    /// By the names that the query may use.
    pub named_tables: &'q [(String, TableSpec)],
    pub source: &'q Source<'q>,
    pub referenced_names: ReferencedNames,
    /// By the name or path that the query uses.
    pub opened: HashMap<String, TableId>,
    /// Those in reach, innermost last.
    pub with_queries: Vec<with::WithQuery<'q>>,
    pub pending_subqueries: Vec<subquery::PendingSubquery>,
    /// Those of the `SELECT` being bound; `None` where there may be none.
    pub aggregates: Option<grouping::Aggregates>,
    /// Likewise.
    pub windows: Option<windows::Windows<'q>>,
    /// While a subquery is bound, the columns before this one are those of the queries around it.
    pub first_own_column: ColumnId,
    /// What the tables bound so far are called, for checking hints.
    pub bound_table_names: Vec<String>,
    pub depth: usize,
    pub scans: usize,
    pub subqueries: usize,
}

/// Binds a query, and hands its plan to `finish`.
///
/// Both run on a thread with a large stack. A chain of thousands of `OR`s is a tree that deep, which
/// the parser's types walk and drop by recursion.
pub fn bind<T: Send>(
    query: &str,
    tables: &[(String, TableSpec)],
    context: &Context,
    finish: impl FnOnce(LogicalPlan) -> Result<T> + Send,
) -> Result<T> {
    let connectives = (query.len() / 2).min(source::MOST_CONNECTIVES);
    let thread = std::thread::Builder::new().stack_size((32 << 20) + (16 << 10) * connectives);
    std::thread::scope(|scope| {
        let binding = thread.spawn_scoped(scope, || finish(plan_of(query, tables, context)?))?;
        binding
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn plan_of(text: &str, tables: &[(String, TableSpec)], context: &Context) -> Result<LogicalPlan> {
    for (position, (name, _)) in tables.iter().enumerate() {
        if tables[..position]
            .iter()
            .any(|(earlier, _)| earlier.eq_ignore_ascii_case(name))
        {
            return Err(Error::usage(format!("the table {name} is given twice")));
        }
    }
    let (source, query) = Source::parse(text)?;
    let mut binder = Binder::new(tables, &source, ReferencedNames::of(&query), context);
    let relation = match binder.query(&query, None, Use::Rows) {
        // A name that no table has may be a key that some JSON has only further down.
        Err(error) if error.kind() == ErrorKind::Usage && binder.add_late_json_keys()? => {
            binder = binder.restarted();
            binder.query(&query, None, Use::Rows)?
        }
        relation => relation?,
    };
    if relation.columns.is_empty() {
        return Err(Error::data(
            "the query's tables are empty, so there is nothing to write",
        ));
    }
    let output = RowOutput {
        is_aligned: true,
        ..binder.planner.output(relation.columns)
    };
    Ok(binder.planner.finish(relation.node, Target::Rows(output)))
}

impl<'q> Binder<'q> {
    pub fn new(
        named_tables: &'q [(String, TableSpec)],
        source: &'q Source<'q>,
        referenced_names: ReferencedNames,
        context: &'q Context,
    ) -> Self {
        Self {
            planner: Planner::new(context),
            named_tables,
            source,
            referenced_names,
            opened: HashMap::new(),
            with_queries: Vec::new(),
            pending_subqueries: Vec::new(),
            aggregates: None,
            windows: None,
            first_own_column: ColumnId(0),
            bound_table_names: Vec::new(),
            depth: 0,
            scans: 0,
            subqueries: 0,
        }
    }

    /// Forgets all but the tables that are open, since a pipe cannot be opened again.
    fn restarted(self) -> Self {
        let mut binder = Self::new(
            self.named_tables,
            self.source,
            self.referenced_names,
            self.planner.context,
        );
        binder.planner.plan.tables = self.planner.plan.tables;
        binder.opened = self.opened;
        binder
    }

    fn add_late_json_keys(&mut self) -> Result<bool> {
        let mut has_added = false;
        for table in &mut self.planner.plan.tables {
            has_added |= table.add_late_json_keys(&self.planner.context.temp_dir)?;
        }
        Ok(has_added)
    }

    /// Binds something one level further in, unless that is too deep.
    pub fn nested<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == DEEPEST {
            return Err(source::too_deep());
        }
        self.depth += 1;
        let bound = bind(self);
        self.depth -= 1;
        bound
    }

    pub fn new_column(&mut self, name: &str) -> ColumnId {
        self.planner.plan.ids.column(name)
    }
}
