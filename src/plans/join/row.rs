//! The joined row, and which of its columns a name means.

use mapjoin_formats::{Table, find_name};
use mapjoin_plan::{Ids, NamedExpr, Node, TableId, TypedExpr};
use mapjoin_sql::column_number;
use mapjoin_types::{Error, Result, quoted};

use super::hints::qualified;
use crate::plans::columns;

/// One table of the join.
pub(super) struct Side {
    pub stem: String,
    pub table: TableId,
    /// The table's, and then the nested fields that options name. They are as before any `--fill`.
    pub columns: Vec<NamedExpr>,
    /// As they are written.
    pub shown: Vec<TypedExpr>,
}

/// A column of one of the sides.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Place {
    pub side: usize,
    pub column: usize,
}

/// The stream and the lookups that have added columns to it.
#[derive(Default)]
pub(super) struct JoinedRow {
    pub sides: Vec<Side>,
    /// What is written unless the user selects otherwise.
    columns: Vec<(String, Place)>,
}

impl Side {
    /// `names` are all that may mean one of its nested fields, with or without its stem.
    pub fn new(
        stem: &str,
        table: TableId,
        mut columns: Vec<NamedExpr>,
        names: &[&str],
        tables: &[Table],
    ) -> Self {
        for &name in names {
            let unqualified = name
                .strip_prefix(stem)
                .and_then(|name| name.strip_prefix('.'));
            for name in [name].into_iter().chain(unqualified) {
                // It may be another table's. If not, it is refused where it is used.
                let _ = columns::find_or_add(&tables[table], &mut columns, name);
            }
        }
        let shown = columns.iter().map(|column| column.value.clone()).collect();
        Self {
            stem: stem.into(),
            table,
            columns,
            shown,
        }
    }

    /// Works out a lookup's fields as it is read: once for each of its rows, and where a bad cell
    /// still has its line.
    pub fn project_fields(&mut self, scan: Node, ids: &mut Ids, tables: &[Table]) -> Node {
        let mut computed = Vec::new();
        for position in self.width(tables)..self.columns.len() {
            let NamedExpr { name, value } = &mut self.columns[position];
            let id = ids.column(name);
            computed.push((id, std::mem::replace(&mut value.expr, id.into())));
            self.shown[position] = value.clone();
        }
        scan.project(computed)
    }

    /// The position of a column or a nested field.
    pub fn column(&self, name: &str, tables: &[Table]) -> Result<usize> {
        columns::find(&tables[self.table], &self.columns, name)
    }

    /// How many of its columns are the table's own.
    pub fn width(&self, tables: &[Table]) -> usize {
        tables[self.table].columns.len()
    }
}

impl JoinedRow {
    /// Appends the columns at these positions. A lookup's name that is taken gets its stem.
    pub fn add(&mut self, side: Side, positions: impl IntoIterator<Item = usize>) {
        let is_stream = self.sides.is_empty();
        for column in positions {
            let name = &side.columns[column].name;
            let clashes = !is_stream && self.columns.iter().any(|(taken, _)| taken == name);
            let name = if clashes {
                format!("{}.{name}", side.stem)
            } else {
                name.clone()
            };
            self.columns.push((
                name,
                Place {
                    side: self.sides.len(),
                    column,
                },
            ));
        }
        self.sides.push(side);
    }

    /// The value that a key compares.
    pub fn value(&self, place: Place) -> &TypedExpr {
        &self.sides[place.side].columns[place.column].value
    }

    /// A column of the tables joined so far. The stream's win, and any column wins over a nested
    /// field.
    pub fn find(&self, name: &str, tables: &[Table]) -> Result<Place> {
        let own = |side: &Side, name: &str| tables[side.table].column(name);
        let column = self.find_by(name, tables, own);
        let has_column = |side: &Side| !find_name(tables[side.table].names(), name).is_empty();
        if column.is_ok() || self.sides.iter().any(has_column) {
            return column;
        }
        self.find_by(name, tables, |side, name| side.column(name, tables))
    }

    fn find_by(
        &self,
        name: &str,
        tables: &[Table],
        position: impl Fn(&Side, &str) -> Result<usize>,
    ) -> Result<Place> {
        let place = |side: usize, name: &str| {
            position(&self.sides[side], name).map(|column| Place { side, column })
        };
        let in_stream = place(0, name);
        if in_stream.is_ok() {
            return in_stream;
        }
        let in_named_table = qualified(name, self.sides.iter().map(|side| &side.stem))
            .map(|(side, name)| place(side, name));
        if let Some(Ok(place)) = in_named_table {
            return Ok(place);
        }
        let mut found = Vec::new();
        for (side, lookup) in self.sides.iter().enumerate().skip(1) {
            let columns = find_name(tables[lookup.table].names(), name);
            found.extend(columns.into_iter().map(|column| Place { side, column }));
            let is_field = |place: &Place| place.column >= lookup.width(tables);
            found.extend(place(side, name).ok().filter(is_field));
        }
        match found[..] {
            [] => in_named_table.unwrap_or(in_stream),
            [only] => Ok(only),
            [first, ..] => {
                Err(
                    Error::usage(format!("several lookups have a column {}", quoted(name))).fix(
                        format!("say whose, as in {}.{name}", self.sides[first.side].stem),
                    ),
                )
            }
        }
    }

    /// A column for `--select` or `--sort`. A number counts the columns of the joined row.
    pub fn output_column(&self, name: &str, tables: &[Table]) -> Result<NamedExpr> {
        let by_number = name
            .parse::<usize>()
            .ok()
            .and_then(|number| self.columns.get(number.checked_sub(1)?));
        let by_name = || {
            let found = find_name(self.columns.iter().map(|(name, _)| name.as_str()), name);
            Some(&self.columns[*found.first()?]).filter(|(_, place)| place.side > 0)
        };
        let place = match by_number.or_else(by_name) {
            Some((_, place)) => *place,
            None => self.find(name, tables)?,
        };
        let own_name = &self.sides[place.side].columns[place.column].name;
        let in_row = self.columns.iter().find(|(_, other)| *other == place);
        Ok(self.shown(in_row.map_or(own_name, |(name, _)| name), place))
    }

    /// A name in `--where`, as its parts between dots. Unless a column is called so, `c3` is the
    /// third of the joined row, and `stores.c3` the third of that table.
    pub fn filtered_column(&self, parts: &[String], tables: &[Table]) -> Result<NamedExpr> {
        let by_name = self.output_column(&parts.join("."), tables);
        let by_number = |error| {
            let (last, qualifiers) = parts.split_last().expect("a name has a part");
            let number = column_number(last).ok_or_else(|| Error::clone(&error))?;
            let name = [qualifiers, &[number.to_string()]].concat().join(".");
            self.output_column(&name, tables).map_err(|_| error)
        };
        by_name.or_else(by_number).map_err(Error::without_place)
    }

    pub fn all_output_columns(&self) -> Vec<NamedExpr> {
        self.columns
            .iter()
            .map(|(name, place)| self.shown(name, *place))
            .collect()
    }

    fn shown(&self, name: &str, place: Place) -> NamedExpr {
        NamedExpr {
            name: name.into(),
            value: self.sides[place.side].shown[place.column].clone(),
        }
    }
}
