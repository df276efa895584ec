//! The columns of a table of JSON: the keys of its leading objects or, if need be, of all.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::AtomicU64;

use mapjoin_runtime::{Budget, Cancellation};
use mapjoin_scan::Level;
use mapjoin_types::json::column_paths;
use mapjoin_types::{ColumnType, Error, Result};

use super::key_search::may_have_keys;
use super::lines;
use crate::input::text::Head;
use crate::names::find_name;
use crate::scan_context::{Messages, ScanContext};
use crate::table::{Column, ColumnHints, ColumnStatistics, Format, Table, TableStatistics};

impl Table {
    pub(super) fn find_json_columns(
        &mut self,
        head: &mut Head,
        hints: &ColumnHints,
        temp_dir: &Path,
    ) -> Result<()> {
        if self.options.comment.is_some() {
            return Err(Error::usage("::comment= is not for JSON"));
        }
        self.columns = lines::sample_columns(head, &self.options.parse_options)?;
        if head.bytes.trim_ascii().is_empty() {
            return Ok(());
        }
        let rows = self
            .text_bytes(head)
            .map(|bytes| bytes / lines::average_line_bytes(head));
        self.statistics = TableStatistics::of_rows(rows);
        let has = |name: &str| !find_name(self.names(), name).is_empty();
        let lacks = |name: &String| !has(name) && !column_paths(name).any(|(root, _)| has(root));
        let sampled_all = head.ended && self.files.len() == 1;
        let can_read_all = !sampled_all && self.size.is_some() && self.options.columns.is_none();
        let named = hints.names.iter().filter(|_| hints.has_header);
        let lacking: Vec<&String> = named.filter(|name| lacks(name)).collect();
        // Most often they are another table's.
        let search =
            |context: ScanContext| may_have_keys(&lacking, &self.files, &self.options, context);
        let wants_more = (hints.every_column && !hints.copies_json)
            || self.columns.len() < 2
            || (!lacking.is_empty() && (!can_read_all || before_the_run(temp_dir, search)?));
        match self.options.columns.clone() {
            Some(names) => self.set_json_columns(names),
            None if wants_more && can_read_all => {
                self.set_json_columns(self.all_json_keys(temp_dir)?)
            }
            None => {}
        }
        if self.columns.is_empty() {
            return Err(
                Error::data("its leading lines hold no JSON object with a key")
                    .fix("write one object a line, as jq -c does"),
            );
        }
        self.format = Format::JsonLines {
            closed: wants_more && self.options.columns.is_none(),
        };
        Ok(())
    }

    fn set_json_columns(&mut self, names: Vec<String>) {
        let known: HashMap<String, ColumnType> = self
            .columns
            .drain(..)
            .map(|column| (column.name, column.column_type))
            .collect();
        let column = |name: String| Column {
            column_type: known.get(&name).cloned().unwrap_or_default(),
            name,
        };
        self.columns = names.into_iter().map(column).collect();
    }

    /// Reads all of a JSON table for keys that its leading objects lack. Returns whether there were
    /// any.
    pub fn add_late_json_keys(&mut self, temp_dir: &Path) -> Result<bool> {
        let is_sampled = matches!(self.format, Format::JsonLines { closed: false })
            && self.options.columns.is_none();
        if !is_sampled || self.size.is_none() {
            return Ok(false);
        }
        let mut names = self.all_json_keys(temp_dir)?;
        names.retain(|name| !self.names().any(|known| known == name));
        let column_type = ColumnType {
            parse_options: self.options.parse_options.clone(),
            ..ColumnType::default()
        };
        let end = self.own_columns().len();
        self.columns.splice(
            end..end,
            names.iter().map(|name| Column {
                name: name.clone(),
                column_type: column_type.clone(),
            }),
        );
        let unknown = names.iter().map(|_| ColumnStatistics::default());
        self.statistics.columns.splice(end..end, unknown);
        self.format = Format::JsonLines { closed: true };
        Ok(!names.is_empty())
    }

    fn all_json_keys(&self, temp_dir: &Path) -> Result<Vec<String>> {
        before_the_run(temp_dir, |context| {
            lines::all_keys(&self.files, &self.options, context)
        })
    }
}

/// Gives a context to a pass that only serves to find the columns.
fn before_the_run<T>(temp_dir: &Path, pass: impl FnOnce(ScanContext) -> T) -> T {
    pass(ScanContext {
        chunk_bytes: 256 << 10,
        level: Level::best(),
        budget: &Budget::new(0, 1, temp_dir),
        cancellation: &Cancellation::new(Default::default()),
        first_chunk: 0,
        progress: &AtomicU64::new(0),
        messages: &Messages::default(),
        bad_rows: None,
    })
}
