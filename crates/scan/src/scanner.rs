use std::ops::Range;

use crate::careful::{Problem, Row, read_row};
use crate::cell::Cell;
use crate::index::{Found, Level, Marks, SLACK, index};
use crate::syntax::{Quoting, Syntax};

/// Bounds of the stretch that one SIMD pass covers. It shrinks where rows are irregular, so that no
/// byte is passed over more than a few times.
const WINDOW: Range<usize> = 256..32 << 10;

/// A row that could not be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// With its line end.
    pub bytes: Range<usize>,
    pub problem: Problem,
}

/// The rows and cells of one piece of text. Reuse it, and it allocates nothing.
pub struct Scanner {
    level: Level,
    width: usize,
    delimiter_len: usize,
    rows: usize,
    /// Where each row starts, then junk.
    starts: Vec<u32>,
    /// Where each cell ends, row by row, then junk.
    ends: Vec<u32>,
    row_ends: Vec<u32>,
    faults: Vec<Fault>,
    has_quotes: bool,
}

impl Scanner {
    pub fn new(level: Level) -> Self {
        let (starts, ends, row_ends, faults) = Default::default();
        Self { level, width: 1, delimiter_len: 1, rows: 0, starts, ends, row_ends, faults, has_quotes: false }
    }

    /// Scans `text[start..]`, which starts at a row, ends with a line end and is under 4 GB.
    /// Returns where the first row that needs more text starts; if `last` is set, none does.
    pub fn scan(&mut self, text: &[u8], start: usize, last: bool, syntax: &Syntax, width: usize) -> usize {
        assert!(width > 0 && u32::try_from(text.len() + SLACK).is_ok());
        (self.width, self.delimiter_len, self.rows, self.has_quotes) = (width, syntax.delimiter.len(), 0, false);
        self.faults.clear();
        let (mut at, mut window) = (start, WINDOW.end);
        while at < text.len() {
            if let &[delimiter] = syntax.delimiter.as_bytes() {
                let marks = Marks { delimiter, line_end: syntax.line_end, quoting: syntax.quoting };
                let next = self.regular_rows(&text[..text.len().min(at + window)], at, marks);
                window = (2 * (next - at)).clamp(WINDOW.start, WINDOW.end);
                at = next;
                if at == text.len() {
                    break;
                }
            }
            at = match read_row(text, at, last, syntax, Some(width), &mut self.row_ends) {
                Row::Incomplete => break,
                Row::Empty { next } => next,
                Row::Bad { next, problem } => {
                    self.faults.push(Fault { bytes: at..next, problem });
                    next
                }
                Row::Cells { next } => {
                    self.make_room(width);
                    self.starts[self.rows] = at as u32;
                    self.ends[self.rows * width..][..width].copy_from_slice(&self.row_ends);
                    self.rows += 1;
                    self.has_quotes |= syntax.quoting != Quoting::Off && text[at..next].contains(&b'"');
                    next
                }
            };
        }
        at
    }

    fn make_room(&mut self, cells: usize) {
        let needed = self.rows * self.width + cells;
        if self.ends.len() < needed {
            self.ends.resize(needed, 0);
        }
        if self.starts.len() <= needed / self.width {
            self.starts.resize(needed / self.width + 1, 0);
        }
    }

    /// Takes rows for as long as they are plain and of the right width. Returns where it stopped.
    fn regular_rows(&mut self, text: &[u8], start: usize, marks: Marks) -> usize {
        self.make_room(text.len() - start + SLACK);
        let width = self.width;
        let ends = &mut self.ends[self.rows * width..];
        let Found { separators, line_ends, quotes } = index(self.level, text, start, marks, ends);
        self.has_quotes |= quotes;
        let ends = &mut ends[..separators];
        let is_line_end = |end: &u32| text[*end as usize] == marks.line_end;
        // If each row's last separator is a line end and there are no others, every row is whole.
        let mut rows = separators / width;
        if rows != line_ends || !ends.chunks_exact(width).all(|row| is_line_end(&row[width - 1])) {
            rows =
                ends.chunks_exact(width).take_while(|row| row.iter().position(is_line_end) == Some(width - 1)).count();
        }
        let (mut next, mut taken) = (start as u32, 0);
        for (row, row_start) in ends.chunks_exact_mut(width).zip(&mut self.starts[self.rows..][..rows]) {
            let line_end = row[width - 1];
            let mut end = line_end;
            while end > next && text[end as usize - 1] == b'\r' {
                end -= 1;
            }
            // Such a short row is either blank or all delimiters, which the careful reader tells apart.
            if (end - next) as usize == width - 1 && (width == 1 || marks.delimiter == b' ') {
                break;
            }
            (*row_start, row[width - 1]) = (next, end);
            next = line_end + 1;
            taken += 1;
        }
        self.rows += taken;
        next as usize
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn has_row_of(&self, len: usize) -> bool {
        (0..self.rows).any(|row| self.row(row).len() == len)
    }

    /// Keeps the rows for which `keep` returns where they now start.
    pub fn retain(&mut self, mut keep: impl FnMut(Range<usize>) -> Option<usize>) {
        let mut kept = 0;
        for row in 0..self.rows {
            if let Some(start) = keep(self.row(row)) {
                self.starts[kept] = start as u32;
                self.ends.copy_within(row * self.width..(row + 1) * self.width, kept * self.width);
                kept += 1;
            }
        }
        self.rows = kept;
    }

    pub fn faults(&self) -> &[Fault] {
        &self.faults
    }

    /// False only if no cell is quoted.
    pub fn has_quotes(&self) -> bool {
        self.has_quotes
    }

    /// The bytes of a row, without its line end.
    #[inline]
    pub fn row(&self, row: usize) -> Range<usize> {
        self.starts[row] as usize..self.ends[(row + 1) * self.width - 1] as usize
    }

    /// For each of `rows`, the bytes of `columns` with the delimiters between them.
    #[inline]
    pub fn spans<'a>(
        &self,
        text: Cell<'a>,
        columns: Range<usize>,
        rows: &[u32],
    ) -> impl ExactSizeIterator<Item = Cell<'a>> {
        let (width, ends) = (self.width, &self.ends[columns.end - 1..]);
        let (starts, stride, gap) = match columns.start {
            0 => (&self.starts[..], 1, 0),
            column => (&self.ends[column - 1..], width, self.delimiter_len),
        };
        rows.iter().map(move |&row| {
            let row = row as usize;
            text.slice(starts[row * stride] as usize + gap, ends[row * width] as usize)
        })
    }
}
