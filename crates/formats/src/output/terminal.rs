//! Results as an aligned table, for a terminal.

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use comfy_table::{CellAlignment, Table, presets};
use mapjoin_storage::Destination;
use mapjoin_types::number::Digits;
use mapjoin_types::{ColumnType, Result, Type};

use super::batches::Consumer;
use crate::table::Column;

/// A longer result is shown as several tables, so that it need not be held in memory.
const PAGE_ROWS: usize = 5000;

pub(super) struct AlignedTable<'a> {
    columns: &'a [Column],
    rows: Vec<Vec<String>>,
    printed: bool,
    destination: &'a Destination,
}

/// Shows control characters, which a terminal would otherwise obey.
fn visible(text: &str) -> String {
    text.chars()
        .map(|c| {
            if c.is_control() {
                c.escape_default().to_string()
            } else {
                c.into()
            }
        })
        .collect()
}

impl<'a> AlignedTable<'a> {
    pub fn new(columns: &'a [Column], destination: &'a Destination) -> Self {
        Self {
            columns,
            rows: Vec::new(),
            printed: false,
            destination,
        }
    }

    fn holds_numbers(&self, column: usize) -> bool {
        let ColumnType {
            ty, parse_options, ..
        } = &self.columns[column].column_type;
        let mut digits = Digits::default();
        let mut cells = self
            .rows
            .iter()
            .map(|row| row[column].as_bytes())
            .filter(|cell| !cell.is_empty());
        ty.is_numeric()
            || (*ty != Type::Text
                && !ty.is_nested()
                && cells.all(|cell| digits.read(cell, parse_options.decimal)))
    }

    fn print(&mut self) -> Result<()> {
        let mut table = Table::new();
        table
            .load_style(presets::UTF8_FULL_CONDENSED)
            .set_header(self.columns.iter().map(|column| visible(&column.name)));
        let holds_numbers: Vec<bool> = (0..self.columns.len())
            .map(|column| self.holds_numbers(column))
            .collect();
        table.add_rows(self.rows.drain(..));
        for (shown, _) in table
            .column_iter_mut()
            .zip(holds_numbers)
            .filter(|(_, holds_numbers)| *holds_numbers)
        {
            shown.set_cell_alignment(CellAlignment::Right);
        }
        self.printed = true;
        self.destination.append(format!("{table}\n").as_bytes())
    }
}

impl Consumer for AlignedTable<'_> {
    fn consume(&mut self, batch: RecordBatch) -> Result<()> {
        for row in 0..batch.num_rows() {
            let cell = |array: &arrow_array::ArrayRef| {
                if array.is_null(row) {
                    String::new()
                } else {
                    visible(array.as_string::<i32>().value(row))
                }
            };
            self.rows.push(batch.columns().iter().map(cell).collect());
            if self.rows.len() == PAGE_ROWS {
                self.print()?;
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        if self.printed && self.rows.is_empty() {
            Ok(())
        } else {
            self.print()
        }
    }
}
