//! The columns that options name: a table's own, or else fields nested in those.

use mapjoin_exec::functions::follow_path;
use mapjoin_formats::{Table, find_name};
use mapjoin_plan::NamedExpr;
use mapjoin_types::Result;
use mapjoin_types::json::column_paths;

/// The field that a name such as `user.id` or `tags[0]` means.
/// `None` if the table has a column of that very name, or none that the name starts with.
fn nested_field(table: &Table, columns: &[NamedExpr], name: &str) -> Option<Result<NamedExpr>> {
    if !find_name(table.names(), name).is_empty() {
        return None;
    }
    column_paths(name).find_map(|(root, path)| {
        let position = *find_name(table.names(), root).first()?;
        let value = follow_path(&columns[position].value, &path);
        let value = value.map_err(|error| error.at(format!("{}, column {root}", table.name)));
        let name = name.into();
        Some(value.map(|value| NamedExpr { name, value }))
    })
}

/// The position of a column in `columns`, which start with the table's. A nested field is appended
/// when it is first named.
pub(super) fn find_or_add(
    table: &Table,
    columns: &mut Vec<NamedExpr>,
    name: &str,
) -> Result<usize> {
    match find(table, columns, name) {
        Err(error) => {
            let field = nested_field(table, columns, name).unwrap_or(Err(error))?;
            columns.push(field);
            Ok(columns.len() - 1)
        }
        found => found,
    }
}

/// Likewise, for a field that has been added.
pub(super) fn find(table: &Table, columns: &[NamedExpr], name: &str) -> Result<usize> {
    table.column(name).or_else(|error| {
        let mut fields = table.columns.len()..columns.len();
        let added = fields.find(|&position| columns[position].name == name);
        added.ok_or_else(|| match nested_field(table, columns, name) {
            Some(Err(refusal)) => refusal,
            _ => error,
        })
    })
}
