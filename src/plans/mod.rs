//! Builds the logical plan of each kind of job.

mod cohort;
mod columns;
mod index;
mod join;

pub use cohort::Period;
use mapjoin_formats::ColumnHints;
use mapjoin_plan::LogicalPlan;
use mapjoin_sql::{Context, column_number};
use mapjoin_types::Result;
use mapjoin_types::json::column_paths;

use crate::work::Sql;

impl Sql {
    /// `finish` gets the plan, on a thread whose stack is deep enough for it.
    pub(crate) fn plan<T: Send>(
        &self,
        context: &Context,
        finish: impl FnOnce(LogicalPlan) -> Result<T> + Send,
    ) -> Result<T> {
        let tables = self
            .tables
            .iter()
            .map(|(name, table)| Ok((name.clone(), table.spec()?)));
        mapjoin_sql::bind(
            &self.query,
            &tables.collect::<Result<Vec<_>>>()?,
            context,
            finish,
        )
    }
}

/// The column that a name such as `c2.id` starts with, in a table without a header.
fn number_of_root(name: &str) -> Option<usize> {
    column_paths(name).find_map(|(root, _)| column_number(root))
}

/// `sure` are columns of the table, by name or number; `possible` may be another table's.
fn column_hints(sure: &[String], possible: &[String]) -> ColumnHints {
    let is_name = |text: &&String| text.parse::<usize>().is_err();
    let (in_numbered, mut names): (Vec<String>, Vec<String>) = sure
        .iter()
        .filter(is_name)
        .cloned()
        .partition(|name| number_of_root(name).is_some());
    let mut guesses: Vec<String> = possible.iter().filter(is_name).cloned().collect();
    let has_header = !names.is_empty();
    if has_header {
        names.append(&mut guesses);
    }
    guesses.extend(in_numbered);
    // The header has only the column that a nested field is in.
    let roots = names
        .iter()
        .chain(&guesses)
        .flat_map(|name| column_paths(name));
    let roots: Vec<String> = roots.map(|(root, _)| root.into()).collect();
    guesses.extend(roots);
    let numbered = sure
        .iter()
        .filter_map(|text| text.parse().ok().or_else(|| number_of_root(text)))
        .max()
        .unwrap_or(0);
    ColumnHints {
        names,
        guesses,
        has_header,
        numbered,
        ..ColumnHints::default()
    }
}
