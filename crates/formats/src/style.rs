//! How values are spelt in text output.

use mapjoin_scan::{Buffer, Bump, Cell, Quoting, Seen, Syntax, unquote};
use mapjoin_types::{ColumnType, Error, Result, Type, json, map_cells, quoted};
use serde::{Deserialize, Serialize};

use crate::spec::{DELIMITER_NAMES, FormatName, Options};

/// Which unquoted cells are NULL. `\N` always is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Nulls {
    /// Empty cells too.
    Empty,
    /// No others, as in Hive.
    Marked,
    /// Empty cells and this word.
    Word(String),
}

impl Nulls {
    /// What NULL is written as.
    pub(crate) fn text(&self) -> &str {
        match self {
            Self::Empty => "",
            Self::Marked => "\\N",
            Self::Word(word) => word,
        }
    }

    pub(crate) fn from_option(word: &str) -> Self {
        if word.is_empty() {
            Self::Empty
        } else {
            Self::Word(word.into())
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Dialect {
    pub syntax: Syntax,
    pub nulls: Nulls,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Style {
    Delimited(Dialect),
    Json,
}

impl Dialect {
    /// With the quoting and the NULLs that the options ask for.
    pub(crate) fn with(mut self, options: &Options) -> Self {
        if options.format == Some(FormatName::Hive) {
            self.syntax.quoting = Quoting::Off;
            self.nulls = Nulls::Marked;
        }
        self.syntax.quoting = options.quote.map_or(self.syntax.quoting, |on| {
            if on { Quoting::Strict } else { Quoting::Off }
        });
        self.nulls = options
            .null
            .as_deref()
            .map_or(self.nulls, Nulls::from_option);
        self
    }

    /// The usual quoting and NULL for a delimiter.
    pub fn new(delimiter: &str) -> Self {
        let quoting = match delimiter {
            "\x01" => Quoting::Off,
            "\t" | " " => Quoting::Lenient,
            _ => Quoting::Strict,
        };
        let nulls = if delimiter == "\x01" {
            Nulls::Marked
        } else {
            Nulls::Empty
        };
        Self {
            syntax: Syntax {
                delimiter: delimiter.into(),
                quoting,
                line_end: b'\n',
            },
            nulls,
        }
    }

    /// Such as `comma-separated`.
    pub fn describe(&self) -> String {
        let delimiter = &self.syntax.delimiter;
        let name = DELIMITER_NAMES
            .iter()
            .find(|(_, value)| value == delimiter)
            .map(|(name, _)| name.to_string());
        format!("{}-separated", name.unwrap_or_else(|| quoted(delimiter)))
    }

    /// The values of cells as they stand in a file.
    #[inline]
    pub(crate) fn read<'a>(
        &self,
        raw: impl ExactSizeIterator<Item = Cell<'a>>,
        seen: Seen,
        scratch: &'a Bump,
    ) -> &'a [Cell<'a>] {
        let empty_is_null = self.nulls != Nulls::Marked;
        // Most columns have no quotes, even in a file that has.
        let mut has_quotes = seen.quotes;
        let cells =
            match (empty_is_null, seen.backslashes) {
                (true, false) if seen.quotes => {
                    has_quotes = false;
                    scratch.alloc_slice_fill_iter(raw.map(|cell| {
                        has_quotes |= cell.window(0) == *b"\"";
                        cell.null_if(cell.is_empty())
                    }))
                }
                (true, false) => {
                    scratch.alloc_slice_fill_iter(raw.map(|cell| cell.null_if(cell.is_empty())))
                }
                _ => scratch.alloc_slice_fill_iter(raw.map(|cell| {
                    cell.null_if((cell.is_empty() & empty_is_null) | is_null_mark(cell))
                })),
            };
        if let Nulls::Word(word) = &self.nulls {
            cells
                .iter_mut()
                .filter(|cell| cell.bytes() == word.as_bytes())
                .for_each(|cell| *cell = Cell::null());
        }
        if has_quotes && self.syntax.quoting != Quoting::Off {
            for cell in &mut *cells {
                if let Some(value) = unquote(*cell, scratch) {
                    *cell = if value.is_empty() && empty_is_null {
                        Cell::null()
                    } else {
                        value
                    };
                }
            }
        }
        cells
    }

    /// Whether cells can be copied into `output` just as they stand.
    pub(crate) fn suits(&self, output: &Self, seen: Seen) -> bool {
        let ours = &self.syntax;
        let theirs = &output.syntax;
        let same_quoting =
            ours.quoting == theirs.quoting || (ours.quoting != Quoting::Off && !seen.quotes);
        same_quoting
            && ours.delimiter == theirs.delimiter
            && ours.line_end == b'\n'
            && self.nulls == output.nulls
    }

    /// Cells as they stand in a file, for `output`, changed no more than they must be.
    pub(crate) fn respell<'a>(
        &self,
        raw: &'a [Cell<'a>],
        seen: Seen,
        output: &Self,
        scratch: &'a Bump,
    ) -> Result<&'a [Cell<'a>]> {
        if self.suits(output, seen) {
            return Ok(raw);
        }
        let spelled = output.spell(self.read(raw.iter().copied(), seen, scratch), scratch)?;
        if self.nulls == output.nulls && seen.backslashes {
            spelled
                .iter_mut()
                .zip(raw)
                .filter(|(_, raw)| is_null_mark(**raw))
                .for_each(|(cell, raw)| *cell = *raw);
        }
        Ok(spelled)
    }

    /// Quotes the cells that need it, and spells NULL.
    fn spell<'a>(&self, cells: &[Cell<'a>], scratch: &'a Bump) -> Result<&'a mut [Cell<'a>]> {
        let null = Cell::copied(self.nulls.text().as_bytes(), scratch);
        let delimiter = self.syntax.delimiter.as_bytes();
        let spelled = scratch.alloc_slice_copy(cells);
        let mut text = Buffer::default();
        for (row, cell) in spelled.iter_mut().enumerate() {
            if cell.is_null() {
                *cell = null;
            } else if (cell.contains_any([delimiter[0], b'"', b'\n', b'\r'])
                || is_null_mark(*cell)
                || (!null.is_empty() && *cell == null))
                && self
                    .needs_quotes(*cell)
                    .map_err(|error| error.in_row(row))?
            {
                text.clear();
                push_quoted(cell.bytes(), &mut text);
                *cell = Cell::copied(&text, scratch);
            }
        }
        Ok(spelled)
    }

    fn needs_quotes(&self, cell: Cell) -> Result<bool> {
        let bytes = cell.bytes();
        let delimiter = self.syntax.delimiter.as_bytes();
        // A cell that ends with the start of a long delimiter would shift it.
        let breaks_row = match *delimiter {
            [byte] => cell.contains_any([byte, byte, b'\n', b'\r']),
            _ => {
                cell.contains_any([b'\n', b'\n', b'\r', b'\r'])
                    || memchr::memmem::find(bytes, delimiter).is_some()
                    || (1..delimiter.len()).any(|len| bytes.ends_with(&delimiter[..len]))
            }
        };
        let reads_as_null = is_null_mark(cell) || bytes == self.nulls.text().as_bytes();
        match self.syntax.quoting {
            Quoting::Strict => Ok(breaks_row || reads_as_null || bytes.contains(&b'"')),
            Quoting::Lenient => Ok(breaks_row || reads_as_null || bytes.starts_with(b"\"")),
            Quoting::Off if breaks_row => {
                Err(cannot_quote(bytes, "holds a delimiter or a line end"))
            }
            Quoting::Off if reads_as_null => Err(cannot_quote(bytes, "would be read back as NULL")),
            Quoting::Off => Ok(false),
        }
    }
}

/// Appends a value as a quoted cell.
pub(crate) fn push_quoted(value: &[u8], out: &mut Buffer) {
    out.push(b'"');
    for part in value.split_inclusive(|&byte| byte == b'"') {
        out.extend(part);
        out.extend(if part.ends_with(b"\"") { b"\"" } else { b"" });
    }
    out.push(b'"');
}

/// The error for text that only quotes could keep as it is.
pub(crate) fn cannot_quote(text: &[u8], why: &str) -> Error {
    Error::data(format!(
        "{} {why}, and the output has no quoting",
        quoted(text)
    ))
    .fix("write a format that has, such as --to csv or --to parquet")
}

#[inline(always)]
fn is_null_mark(cell: Cell) -> bool {
    (cell.len() == 2) & (cell.window(0) == *b"\\N")
}

impl Style {
    pub fn spell<'a>(
        &self,
        cells: &[Cell<'a>],
        column_type: &ColumnType,
        scratch: &'a Bump,
    ) -> Result<&'a [Cell<'a>]> {
        if let Self::Delimited(dialect) = self {
            return Ok(dialect.spell(cells, scratch)?);
        }
        let spelled = map_cells(cells, scratch, |_, cell, out| {
            if json::is_bare(cell, column_type) {
                return Ok(Some(cell));
            }
            json::write_string(cell, out);
            Ok(None)
        })?;
        let null = Cell::copied(b"null", scratch);
        Ok(scratch.alloc_slice_fill_iter(
            spelled
                .iter()
                .map(|&cell| if cell.is_null() { null } else { cell }),
        ))
    }

    /// What stands between two cells.
    pub fn separator(&self) -> &str {
        match self {
            Self::Delimited(dialect) => &dialect.syntax.delimiter,
            Self::Json => ",",
        }
    }

    /// What stands before a column's cell.
    pub fn label(&self, name: &str) -> String {
        match self {
            Self::Delimited(_) => String::new(),
            Self::Json => format!("{}:", serde_json::Value::from(name)),
        }
    }

    /// What stands before and after a row on a line of its own.
    pub fn brackets(&self) -> (&'static str, &'static str) {
        match self {
            Self::Delimited(_) => ("", "\n"),
            Self::Json => ("{", "}\n"),
        }
    }

    /// Named cells, spelt and joined, for text that is known before the run.
    pub fn join<'a>(
        &self,
        cells: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
    ) -> Result<String> {
        let scratch = Bump::new();
        let spell = |(name, text): (&str, Option<&str>)| {
            let cell = text.map_or(Cell::null(), |text| Cell::copied(text.as_bytes(), &scratch));
            Ok(format!(
                "{}{}",
                self.label(name),
                self.spell(&[cell], &Type::Text.into(), &scratch)?[0]
            ))
        };
        Ok(cells
            .into_iter()
            .map(spell)
            .collect::<Result<Vec<_>>>()?
            .join(self.separator()))
    }
}
