//! Which column a name means.

use mapjoin_exec::functions::field;
use mapjoin_formats::{closest, find_name};
use mapjoin_plan::{NamedExpr, TypedExpr};
use mapjoin_types::{Error, Result, list_of, quoted};
use sqlparser::ast::Ident;

use crate::referenced_names::column_number;

/// A column that a name can refer to.
#[derive(Clone)]
pub(crate) struct Visible {
    /// Empty for the merged column of `USING`.
    pub table: String,
    pub column: NamedExpr,
    /// Its position in its file, counting from 1.
    pub number: Option<usize>,
    /// `USING` has merged it into another, so it needs its qualifier.
    pub is_merged: bool,
    /// Its table is empty, and only has this column because the query uses the name.
    pub is_assumed: bool,
}

/// A table of the `FROM` clause that is read from files.
#[derive(Clone)]
pub(crate) struct ScannedTable {
    /// Its name and how it was read, for messages.
    pub read_as: String,
    pub estimated_bytes: u64,
    pub file_name: TypedExpr,
}

/// Finds a column by the parts of its name, outside any query.
pub(crate) type Resolver<'r> = dyn Fn(&[String]) -> Result<NamedExpr> + Sync + 'r;

/// The names that the expressions of one `SELECT` can use.
#[derive(Clone, Default)]
pub(crate) struct Scope<'o> {
    pub columns: Vec<Visible>,
    pub scanned: Vec<ScannedTable>,
    /// The results that have been given a name, and whether each wins over a column.
    pub aliases: Vec<(NamedExpr, bool)>,
    pub outer: Option<&'o Scope<'o>>,
    /// If there is one, it alone knows the columns.
    pub resolver: Option<&'o Resolver<'o>>,
}

impl Scope<'_> {
    pub fn add(&mut self, other: Scope) {
        self.columns.extend(other.columns);
        self.scanned.extend(other.scanned);
    }

    pub fn has_table(&self, table: &str) -> bool {
        self.columns
            .iter()
            .any(|column| column.table.eq_ignore_ascii_case(table))
    }

    /// The position of a column of this scope itself.
    pub fn position(&self, table: Option<&str>, name: &str) -> Result<Option<usize>> {
        let in_reach = |column: &Visible| {
            table.map_or(!column.is_merged, |table| {
                column.table.eq_ignore_ascii_case(table)
            })
        };
        let reachable: Vec<usize> = (0..self.columns.len())
            .filter(|&at| in_reach(&self.columns[at]))
            .collect();
        let mut found: Vec<usize> = find_name(
            reachable
                .iter()
                .map(|&at| self.columns[at].column.name.as_str()),
            name,
        )
        .into_iter()
        .map(|at| reachable[at])
        .collect();
        if found.is_empty() {
            found = reachable
                .into_iter()
                .filter(|&at| {
                    self.columns[at].number.is_some()
                        && self.columns[at].number == column_number(name)
                })
                .collect();
        }
        if let Some(&best) = found.iter().min_by_key(|&&at| self.columns[at].is_assumed) {
            found.retain(|&at| at == best || !self.columns[at].is_assumed);
        }
        match found[..] {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            [first, second, ..] if self.columns[first].table == self.columns[second].table => {
                Err(Error::usage(format!(
                    "several columns of one table are called {}",
                    quoted(name)
                ))
                .fix("use its number, as in c2, or rename them with ::columns=a,b::header=yes"))
            }
            _ => {
                let choices = list_of(
                    found
                        .iter()
                        .map(|&at| format!("{}.{name}", self.columns[at].table)),
                );
                Err(
                    Error::usage(format!("the column {} is ambiguous", quoted(name)))
                        .fix(format!("write one of {choices}")),
                )
            }
        }
    }

    pub fn alias(&self, name: &str) -> Option<&(NamedExpr, bool)> {
        find_name(
            self.aliases.iter().map(|(alias, _)| alias.name.as_str()),
            name,
        )
        .first()
        .map(|&at| &self.aliases[at])
    }

    fn find(&self, table: Option<&str>, name: &str) -> Result<Option<&NamedExpr>> {
        let alias = self.alias(name).filter(|_| table.is_none());
        if let Some((alias, true)) = alias {
            return Ok(Some(alias));
        }
        let own = self.position(table, name)?.map(|at| &self.columns[at]);
        match (
            own.map(|own| &own.column).or(alias.map(|(alias, _)| alias)),
            self.outer,
        ) {
            (None, Some(outer)) if !table.is_some_and(|table| self.has_table(table)) => {
                outer.find(table, name)
            }
            (found, _) => Ok(found),
        }
    }

    /// A column, and then any fields of it. `a.b` is a table's column before it is a column's
    /// field.
    pub fn resolve(&self, parts: &[Ident]) -> Result<NamedExpr> {
        if let Some(resolver) = self.resolver {
            let parts: Vec<String> = parts.iter().map(|part| part.value.clone()).collect();
            return resolver(&parts);
        }
        let (column, fields) = self.column_and_fields(parts)?;
        fields.iter().try_fold(column.clone(), |outer, name| {
            Ok(NamedExpr {
                name: name.value.clone(),
                value: field(&outer.value, &name.value)?,
            })
        })
    }

    fn column_and_fields<'p>(&self, parts: &'p [Ident]) -> Result<(&NamedExpr, &'p [Ident])> {
        let (first, rest) = parts.split_first().expect("a name has a part");
        if let [name, fields @ ..] = rest
            && let Some(column) = self.find(Some(&first.value), &name.value)?
        {
            return Ok((column, fields));
        }
        // A table's name before a slip must not pass for a column of text that may hold JSON.
        let is_table = !rest.is_empty() && self.reaches_table(&first.value);
        let has_fields = |column: &&NamedExpr| !column.value.column_type.parts.is_empty();
        let column = self.find(None, &first.value)?;
        match (
            column.filter(|column| !is_table || has_fields(column)),
            rest,
        ) {
            (Some(column), _) => Ok((column, rest)),
            (None, []) => Err(self.unknown(parts, None, first)),
            (None, [name, ..]) => Err(self.unknown(parts, Some(&first.value), name)),
        }
    }

    fn reaches_table(&self, table: &str) -> bool {
        self.has_table(table) || self.outer.is_some_and(|outer| outer.reaches_table(table))
    }

    pub fn unknown(&self, parts: &[Ident], table: Option<&str>, name: &Ident) -> Error {
        let written: Vec<&str> = parts.iter().map(|part| part.value.as_str()).collect();
        let error = Error::usage(format!("there is no column {}", quoted(written.join("."))));
        if let Some(table) = table.filter(|table| !self.has_table(table)) {
            let mut tables: Vec<&str> = self
                .columns
                .iter()
                .map(|column| column.table.as_str())
                .filter(|table| !table.is_empty())
                .collect();
            tables.dedup();
            return error.fix(format!(
                "no table is called {table} here; there are: {}",
                list_of(tables)
            ));
        }
        let names = self
            .columns
            .iter()
            .filter(|column| table.is_none_or(|table| column.table.eq_ignore_ascii_case(table)));
        let names = names.map(|column| column.column.name.as_str());
        let near = match closest(names.clone(), &name.value) {
            Some(near) => format!("did you mean {}? ", quoted(near)),
            None if name.quote_style == Some('"') => "text goes in single quotes; ".into(),
            None => String::new(),
        };
        let read_as: String = self
            .scanned
            .iter()
            .map(|table| format!("; {}", table.read_as))
            .collect();
        error.fix(format!(
            "{near}the columns are {}{read_as}",
            list_of(names.map(quoted))
        ))
    }
}
