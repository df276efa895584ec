use std::ops::Range;
use std::sync::Arc;

use mapjoin_scan::{Buffer, Bump, Cell, Scanner};
use mapjoin_values::{Result, Value};

use super::sniff::TextFormat;
use crate::block::{Block, file_column};
use crate::chunks::{Layout, OpenFile};
use crate::style::Style;

pub(crate) struct FileLayout {
    pub format: Arc<TextFormat>,
    /// Where this file has each of the table's columns, if not in the same order.
    pub order: Option<Vec<usize>>,
}

impl Layout for FileLayout {
    fn start(&self) -> usize {
        self.format.preamble.len()
    }

    fn line_end(&self) -> u8 {
        self.format.dialect.syntax.line_end
    }
}

/// A scanned chunk.
pub(crate) struct TextBlock<'a> {
    pub file: Arc<OpenFile<'a, FileLayout>>,
    pub text: Buffer,
    pub scanner: Scanner,
    pub start: usize,
    pub first_line: u64,
}

impl TextBlock<'_> {
    pub fn place_of(&self, offset: usize) -> String {
        let before = memchr::memchr_iter(self.file.layout.line_end(), &self.text[self.start..offset]).count();
        self.file.stored.place(self.first_line + before as u64)
    }

    fn raw(&self, column: usize, rows: &[u32]) -> impl ExactSizeIterator<Item = Cell<'_>> {
        let column = self.file.layout.order.as_ref().map_or(column, |order| order[column]);
        self.scanner.spans(self.text.cell(), column..column + 1, rows)
    }
}

impl Block for TextBlock<'_> {
    fn rows(&self) -> usize {
        self.scanner.rows()
    }

    fn column<'a>(&'a self, column: usize, rows: &[u32], scratch: &'a Bump) -> Result<Value<'a>> {
        Ok(match column.checked_sub(self.file.layout.format.width) {
            Some(beyond) => file_column(self.file.stored, beyond, rows.len(), scratch),
            None => {
                Value::Text(self.file.layout.format.dialect.read(self.raw(column, rows), self.scanner.seen(), scratch))
            }
        })
    }

    fn spelled<'a>(
        &'a self,
        columns: Range<usize>,
        rows: &[u32],
        style: &Style,
        scratch: &'a Bump,
    ) -> Result<Option<&'a [Cell<'a>]>> {
        let FileLayout { format, order } = &self.file.layout;
        let (Style::Delimited(theirs), ours) = (style, &format.dialect) else { return Ok(None) };
        let seen = self.scanner.seen();
        Ok(match columns.len() {
            _ if columns.end > format.width => None,
            1 => Some(ours.respell(
                scratch.alloc_slice_fill_iter(self.raw(columns.start, rows)),
                seen,
                theirs,
                scratch,
            )?),
            _ if order.is_none() && ours.suits(theirs, seen) => {
                Some(scratch.alloc_slice_fill_iter(self.scanner.spans(self.text.cell(), columns, rows)))
            }
            _ => None,
        })
    }

    fn place(&self, row: usize) -> Option<String> {
        Some(self.place_of(self.scanner.row(row).start))
    }
}
