//! Builds the logical plan of each kind of job.

mod cohort;
mod columns;
mod index;
mod join;

pub use cohort::Period;
use mapjoin_formats::ColumnHints;
use mapjoin_plan::LogicalPlan;
use mapjoin_sql::Context;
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

/// `sure` are columns of the table, by name or number; `possible` may be another table's.
fn column_hints(sure: &[String], possible: &[String]) -> ColumnHints {
    let names_among = |columns: &[String]| -> Vec<String> {
        columns
            .iter()
            .filter(|text| text.parse::<usize>().is_err())
            .cloned()
            .collect()
    };
    let mut names = names_among(sure);
    let mut guesses = names_among(possible);
    let has_header = !names.is_empty();
    if has_header {
        names.append(&mut guesses);
    }
    // The header has only the column that a nested field is in.
    let roots = names
        .iter()
        .chain(&guesses)
        .flat_map(|name| column_paths(name));
    let roots: Vec<String> = roots.map(|(root, _)| root.into()).collect();
    guesses.extend(roots);
    let numbered = sure
        .iter()
        .filter_map(|text| text.parse().ok())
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
