//! Finds the rows and cells of a piece of text.

use std::ops::Range;

use memchr::{memchr, memchr_iter};

use crate::cell::Cell;
use crate::index::{Found, Level, Marks, SLACK, STRIPE_BYTES, index};
use crate::scalar::{Fault, Row, read_row};
use crate::syntax::{Quoting, Syntax};

/// Bounds of the stretch that one SIMD pass covers. It shrinks to one stripe where rows are
/// irregular, since a pass is repeated after each such row.
const WINDOW: Range<usize> = STRIPE_BYTES - 1..32 << 10;
/// A pass that takes less has cost more than reading those rows one by one.
const LEAST_USEFUL_BYTES: usize = 96;
/// After several such passes, so many rows at most are read without trying another.
const MOST_UNTRIED_ROWS: usize = 64;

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
    /// The length of the text.
    scanned: usize,
    /// No row is longer.
    longest_row: usize,
    seen: Seen,
}

/// What the scanned rows hold. A flag may be set needlessly, but is never clear wrongly.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seen {
    pub lines: u64,
    pub quotes: bool,
    pub backslashes: bool,
    pub non_ascii: bool,
}

impl Seen {
    /// For text that has not been scanned.
    pub const ANYTHING: Self = Self {
        lines: 0,
        quotes: true,
        backslashes: true,
        non_ascii: true,
    };
}

impl Scanner {
    pub fn new(level: Level) -> Self {
        let (starts, ends, row_ends, faults) = Default::default();
        Self {
            level,
            width: 1,
            delimiter_len: 1,
            rows: 0,
            starts,
            ends,
            row_ends,
            faults,
            scanned: 0,
            longest_row: 0,
            seen: Seen::default(),
        }
    }

    /// Scans `text[start..]`, which starts at a row, ends with a line end and is under 4 GB.
    /// Returns where the first row that needs more text starts; if `last` is set, none does.
    pub fn scan(
        &mut self,
        text: &[u8],
        start: usize,
        last: bool,
        syntax: &Syntax,
        width: usize,
    ) -> usize {
        // Stripping a line's `\r` must never eat into a delimiter.
        assert!(
            !syntax.delimiter.is_empty()
                && !syntax.delimiter.contains(['\r', '\n', '"'])
                && matches!(syntax.line_end, b'\n' | b'\r')
        );
        assert!(width > 0 && u32::try_from(text.len() + SLACK).is_ok());
        self.width = width;
        self.delimiter_len = syntax.delimiter.len();
        self.rows = 0;
        self.scanned = text.len();
        self.longest_row = 0;
        self.seen = Seen::default();
        self.faults.clear();
        let mut at = start;
        let mut window = WINDOW.end;
        let mut futile_passes = 0;
        let mut untried_rows = 0;
        while at < text.len() {
            if untried_rows > 0 {
                untried_rows -= 1;
            } else if let &[delimiter] = syntax.delimiter.as_bytes() {
                let marks = Marks {
                    delimiter,
                    line_end: syntax.line_end,
                    quoting: syntax.quoting,
                };
                let next = self.regular_rows(&text[..text.len().min(at + window)], at, marks);
                window = (2 * (next - at)).clamp(WINDOW.start, WINDOW.end);
                let is_futile = next - at < LEAST_USEFUL_BYTES;
                futile_passes = if is_futile { futile_passes + 1 } else { 0 };
                untried_rows = (futile_passes / 2).min(MOST_UNTRIED_ROWS);
                at = next;
                if at == text.len() {
                    break;
                }
            }
            let read = read_row(text, at, last, syntax, Some(width), &mut self.row_ends);
            let Some(next) = read.next_start() else {
                break;
            };
            if let Row::Cells { .. } = read {
                self.make_room(width);
                self.starts[self.rows] = at as u32;
                self.ends[self.rows * width..][..width].copy_from_slice(&self.row_ends);
                self.rows += 1;
            } else {
                self.faults.extend(read.fault(at));
            }
            let row = &text[at..next];
            self.longest_row = self.longest_row.max(row.len());
            self.seen.lines += memchr_iter(syntax.line_end, row).count() as u64;
            self.seen.quotes |= syntax.quoting != Quoting::Off && memchr(b'"', row).is_some();
            self.seen.backslashes |= memchr(b'\\', row).is_some();
            self.seen.non_ascii |= !row.is_ascii();
            at = next;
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
        let Found {
            separators,
            line_ends,
            quotes,
            quoted_line_ends,
            returns,
            backslashes,
            non_ascii,
        } = index(self.level, text, start, marks, ends);
        let ends = &mut ends[..separators];
        let starts = &mut self.starts[self.rows..];
        let is_line_end = |end: &u32| text[*end as usize] == marks.line_end;
        // If each row's last separator is a line end and there are no others, every row is whole.
        let mut next = start as u32;
        let mut shortest = u32::MAX;
        let mut longest = 0;
        let mut whole = separators / width == line_ends;
        for (row, row_start) in ends.chunks_exact(width).zip(&mut *starts) {
            let line_end = row[width - 1];
            *row_start = next;
            shortest = shortest.min(line_end - next);
            longest = longest.max(line_end - next);
            next = line_end + 1;
            whole &= is_line_end(&line_end);
        }
        // A row of nothing but its delimiters may be blank, which the scalar reader can tell.
        let may_be_blank =
            |len: u32| len as usize == width - 1 && (width == 1 || marks.delimiter == b' ');
        let mut taken = separators / width;
        if !whole || returns || may_be_blank(shortest) {
            next = start as u32;
            taken = 0;
            for row in ends
                .chunks_exact_mut(width)
                .take_while(|row| whole || row.iter().position(is_line_end) == Some(width - 1))
            {
                let line_end = row[width - 1];
                let mut end = row[width - 1];
                while end > next && text[end as usize - 1] == b'\r' {
                    end -= 1;
                }
                if may_be_blank(end - next) {
                    break;
                }
                row[width - 1] = end;
                next = line_end + 1;
                taken += 1;
            }
        }
        self.rows += taken;
        self.longest_row = self.longest_row.max(longest as usize);
        self.seen.lines += if quoted_line_ends {
            memchr_iter(marks.line_end, &text[start..next as usize]).count()
        } else {
            taken
        } as u64;
        self.seen.quotes |= quotes;
        self.seen.backslashes |= backslashes;
        self.seen.non_ascii |= non_ascii;
        next as usize
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn has_row_of(&self, len: usize) -> bool {
        len <= self.longest_row && (0..self.rows).any(|row| self.row(row).len() == len)
    }

    /// Keeps the rows for which `keep` returns where they now start.
    pub fn retain(&mut self, mut keep: impl FnMut(Range<usize>) -> Option<usize>) {
        let mut kept = 0;
        for row in 0..self.rows {
            if let Some(start) = keep(self.row(row)) {
                assert!(start <= self.ends[row * self.width] as usize);
                self.starts[kept] = start as u32;
                self.ends
                    .copy_within(row * self.width..(row + 1) * self.width, kept * self.width);
                kept += 1;
            }
        }
        self.rows = kept;
    }

    pub fn faults(&self) -> &[Fault] {
        &self.faults
    }

    pub fn seen(&self) -> Seen {
        self.seen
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
        assert!(
            columns.start < columns.end && columns.end <= self.width && text.len() >= self.scanned
        );
        assert!(
            rows.is_empty()
                || (rows.iter().fold(0, |last, &row| last.max(row)) as usize) < self.rows
        );
        let width = self.width;
        let ends = self.ends.as_ptr().wrapping_add(columns.end - 1);
        let text = text.padded().as_ptr();
        let (starts, stride, gap) = match columns.start {
            0 => (self.starts.as_ptr(), 1, 0),
            column => (
                self.ends.as_ptr().wrapping_add(column - 1),
                width,
                self.delimiter_len,
            ),
        };
        // SAFETY: the rows and columns were just checked. A scanned row's offsets rise, a delimiter
        // apart, and lie within the scanned length, which the text has.
        rows.iter().map(move |&row| unsafe {
            let start = *starts.add(row as usize * stride) as usize + gap;
            let end = *ends.add(row as usize * width) as usize;
            Cell::from_raw(text.add(start), end - start)
        })
    }
}
