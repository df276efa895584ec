//! What the options of a join say about each table's columns, before any table is opened.

use mapjoin_formats::{ColumnHints, TableSpec};
use mapjoin_sql::column_number;

use super::without_direction;
use crate::plans::column_hints;
use crate::work::{Join, Lookup};

/// Each table's name in `stores.name`, the stream's first. A repeat is numbered, and the lookups
/// get the plain names.
pub(super) fn stems(tables: &[TableSpec]) -> Vec<String> {
    let mut stems: Vec<String> = Vec::new();
    for table in tables[1..].iter().chain(&tables[..1]) {
        let mut stem = table.stem();
        let mut number = 1;
        while stems.contains(&stem) {
            number += 1;
            stem = format!("{}_{number}", table.stem());
        }
        stems.push(stem);
    }
    stems.rotate_right(1);
    stems
}

/// The table and the column of a name such as `stores.name`.
pub(super) fn qualified<'n, 's>(
    name: &'n str,
    stems: impl Iterator<Item = &'s String>,
) -> Option<(usize, &'n str)> {
    stems.enumerate().find_map(|(table, stem)| {
        Some((table, name.strip_prefix(stem.as_str())?.strip_prefix('.')?))
    })
}

impl Lookup {
    /// The stream's column, and the lookup's one or two bounds.
    pub(super) fn range(&self) -> Option<(&String, Vec<&String>)> {
        match (&self.asof, &self.between) {
            (Some((point, bound)), _) => Some((point, vec![bound])),
            (_, Some((point, low, high))) => Some((point, vec![low, high])),
            _ => None,
        }
    }

    fn stream_names(&self) -> impl Iterator<Item = &String> {
        let of_keys = self.keys.iter().map(|(name, _)| name);
        of_keys.chain(self.range().map(|(point, _)| point))
    }

    pub(super) fn own_names(&self) -> impl Iterator<Item = &String> {
        let of_keys = self.keys.iter().map(|(_, name)| name);
        let bounds = self.range().into_iter().flat_map(|(_, bounds)| bounds);
        of_keys.chain(bounds).chain(self.take.iter().flatten())
    }
}

impl Join {
    /// The names of columns of the joined row, each with whether it must be the stream's.
    /// `filtered` are those of `--where`.
    pub(super) fn names_used<'n>(&'n self, filtered: &'n [String]) -> Vec<(&'n str, bool)> {
        let mut names = Vec::new();
        for (position, lookup) in self.lookups.iter().enumerate() {
            names.extend(
                lookup
                    .stream_names()
                    .map(|name| (name.as_str(), position == 0)),
            );
        }
        let selected = self.select.iter().flatten().map(String::as_str);
        let sorted = self.sort.iter().map(|name| without_direction(name).0);
        names.extend(
            selected
                .chain(sorted)
                .chain(filtered.iter().map(String::as_str))
                .map(|name| (name, self.lookups.is_empty())),
        );
        names
    }

    /// `table` is 0 for the stream, and counts the lookups from 1.
    pub(super) fn column_hints(
        &self,
        table: usize,
        stems: &[String],
        filtered: &[String],
    ) -> ColumnHints {
        let is_stream = table == 0;
        let mut sure = Vec::new();
        let mut possible = Vec::new();
        for (name, is_of_stream) in self.names_used(filtered) {
            // In `--where`, `c3` is a number.
            let is_filtered = filtered.iter().any(|other| other == name);
            let hint = |column: &str| match column_number(column) {
                Some(number) if is_filtered => number.to_string(),
                _ => column.into(),
            };
            match qualified(name, stems.iter()) {
                Some((owner, column)) if owner == table && (is_stream || !is_of_stream) => {
                    sure.push(hint(column))
                }
                _ if is_stream && is_of_stream => sure.push(hint(name)),
                _ => {}
            }
            possible.push(name.to_owned());
        }
        if !is_stream {
            sure.extend(self.lookups[table - 1].own_names().cloned());
        }
        let mut hints = column_hints(&sure, &possible);
        if is_stream {
            let numbers = self
                .lookups
                .iter()
                .flat_map(Lookup::stream_names)
                .filter_map(|name| name.parse().ok());
            hints.numbered = numbers.fold(hints.numbered, usize::max);
        }
        hints
    }
}
