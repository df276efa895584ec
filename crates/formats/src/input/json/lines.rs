//! JSON Lines: one object a line. Values stay as the text that they were written in.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use mapjoin_runtime::{ReorderBuffer, in_parallel};
use mapjoin_scan::{Buffer, Bump, Cell};
use mapjoin_storage::StoredFile;
use mapjoin_types::json::{self, Flow};
use mapjoin_types::{ColumnType, Error, ParseOptions, Result, Vector, quoted};
use serde::de::IgnoredAny;

use super::hints::{Samples, hinted_type};
use crate::block::{Block, Reader, Source, file_column};
use crate::chunks::{Chunk, Chunker, Layout, OpenFile};
use crate::input::text::{BOM, Head, Rejects, bad_encoding, bad_lines};
use crate::limits;
use crate::scan_context::ScanContext;
use crate::spec::Options;
use crate::style::Style;
use crate::table::{Column, Table};

/// Why a line that the scanner has refused is no object.
#[cold]
fn malformed(line: &[u8]) -> Error {
    let Ok(line) = simdutf8::basic::from_utf8(line) else {
        return bad_encoding(None);
    };
    let cause = match serde_json::from_str::<HashMap<String, IgnoredAny>>(line) {
        Err(error) => error.to_string(),
        Ok(_) => "it is malformed".into(),
    };
    let cause = cause.replace(" at line 1 column ", " at character ");
    let cause = cause.replace("expected a map", "expected an object");
    Error::data(format!(
        "this line is not one JSON object ({cause}): {}",
        quoted(line)
    ))
    .fix("write one object a line, as jq -c does, or set such rows aside with --bad-rows FILE")
}

fn is_utf8(text: &[u8]) -> bool {
    simdutf8::basic::from_utf8(text).is_ok()
}

/// The lines that are not blank, without padding.
fn lines(text: &[u8], start: usize) -> impl Iterator<Item = Range<usize>> {
    let mut next = start;
    memchr::memchr_iter(b'\n', &text[start..]).filter_map(move |end| {
        let line = &text[std::mem::replace(&mut next, start + end + 1)..start + end];
        let line = line.strip_prefix(BOM).unwrap_or(line).trim_ascii_start();
        let first = start + end - line.len();
        (!line.is_empty()).then(|| first..first + line.trim_ascii_end().len())
    })
}

pub(crate) fn starts_with_object(head: &Head) -> bool {
    let starts = head
        .bytes
        .strip_prefix(BOM)
        .unwrap_or(&head.bytes)
        .trim_ascii_start()
        .starts_with(b"{");
    starts && {
        let text = Buffer::from(&head.lines(b'\n')[..]);
        lines(&text, 0).next().is_none_or(|line| {
            let line = text.cell().slice(line.start, line.end);
            is_utf8(line.bytes()) && json::scan_object(line, |_, _| Flow::Continue)
        })
    }
}

/// The length of the average line so far, with its line end.
pub(crate) fn average_line_bytes(head: &Head) -> f64 {
    let lines = memchr::memchr_iter(b'\n', &head.bytes).count();
    head.bytes.len() as f64 / lines.max(1) as f64
}

/// The columns that the leading objects have, in the order of their first appearance.
pub(crate) fn sample_columns(head: &mut Head, parse_options: &ParseOptions) -> Result<Vec<Column>> {
    while (head.bytes.len() < 256 << 10 || !head.bytes.contains(&b'\n')) && head.grow()? {}
    let text = Buffer::from(&head.lines(b'\n')[..]);
    let scratch = Bump::new();
    let mut samples = Samples::default();
    for line in lines(&text, 0).filter(|line| is_utf8(&text[line.clone()])) {
        samples.add_object(text.cell().slice(line.start, line.end), &scratch);
    }
    limits::check_columns(samples.keys.len())?;
    let column = |(name, values): (String, Vec<Cell>)| Column {
        name,
        column_type: ColumnType {
            parse_options: parse_options.clone(),
            ..hinted_type(&values, 0, &scratch)
        },
    };
    Ok(samples.keys.into_iter().map(column).collect())
}

pub(crate) struct FromTheTop;

impl Layout for FromTheTop {
    fn start(&self) -> usize {
        0
    }

    fn line_end(&self) -> u8 {
        b'\n'
    }
}

pub(super) fn chunker<'a>(
    files: Vec<&'a StoredFile>,
    options: &'a Options,
    context: ScanContext<'a>,
) -> Chunker<'a, FromTheTop> {
    Chunker::new(files, options, context, Box::new(|_, _| Ok(FromTheTop)))
}

/// Every key of every object, in the order of first appearance.
pub(crate) fn all_keys(
    files: &[StoredFile],
    options: &Options,
    context: ScanContext,
) -> Result<Vec<String>> {
    let chunker = chunker(files.iter().collect(), options, context);
    let found = Mutex::new(Vec::new());
    in_parallel(context.cancellation, |number| {
        let mut text = Buffer::default();
        let mut keys = HashMap::new();
        // The keys of the line before, as they were written.
        let mut recent = Vec::<Buffer>::new();
        let mut scratch = Bump::new();
        while let Some((claimed, chunk)) = chunker.next(&mut text) {
            *number = claimed;
            scratch.reset();
            for line in lines(&text, chunk?.start) {
                let mut position = 0;
                json::scan_object(text.cell().slice(line.start, line.end), |key, _| {
                    if recent.get(position).is_none_or(|usual| usual.cell() != key) {
                        recent.resize_with(recent.len().max(position + 1), Buffer::default);
                        recent[position].clear();
                        recent[position].push_cell(key);
                        let name = json::unescape(key, &scratch).ok().and_then(Cell::text);
                        if let Some(name) = name.filter(|&name| !keys.contains_key(name)) {
                            keys.insert(name.to_owned(), (claimed, keys.len()));
                        }
                    }
                    position += 1;
                    Flow::Continue
                });
                limits::check_columns(keys.len())?;
            }
        }
        found.lock().unwrap().extend(keys);
        Ok(())
    })?;
    let mut found = found.into_inner().unwrap();
    let mut seen = std::collections::HashSet::new();
    found.sort_by_key(|(_, rank)| *rank);
    Ok(found
        .into_iter()
        .map(|(key, _)| key)
        .filter(|key| seen.insert(key.clone()))
        .collect())
}

pub(crate) struct JsonSource<'a> {
    names: Vec<&'a str>,
    /// Each name as a key is usually written, with its quotes.
    keys: Vec<Buffer>,
    positions: HashMap<&'a [u8], usize, foldhash::fast::RandomState>,
    /// A key that is not a column is an error, since its values would be lost.
    closed: bool,
    /// All of an object's keys go wherever its row does.
    whole: bool,
    chunker: Chunker<'a, FromTheTop>,
    context: ScanContext<'a>,
    next_line: ReorderBuffer<'a, u64>,
    rejects: Rejects<'a>,
}

impl<'a> JsonSource<'a> {
    pub fn new(
        table: &'a Table,
        closed: bool,
        files: Vec<&'a StoredFile>,
        context: ScanContext<'a>,
    ) -> Self {
        let names: Vec<&str> = table
            .own_columns()
            .iter()
            .map(|column| column.name.as_str())
            .collect();
        let positions = names
            .iter()
            .enumerate()
            .map(|(position, name)| (name.as_bytes(), position))
            .collect();
        let key = |name: &&str| serde_json::Value::from(*name).to_string().as_bytes().into();
        let keys = names.iter().map(key).collect();
        let chunker = chunker(files, &table.options, context);
        let whole = table.options.columns.is_none();
        Self {
            names,
            keys,
            positions,
            closed,
            whole,
            chunker,
            context,
            next_line: ReorderBuffer::for_turns(0, context.cancellation),
            rejects: Rejects::new(context),
        }
    }
}

impl JsonSource<'_> {
    /// Notes where each column's value is, counting from the address `base`.
    #[inline]
    fn scan_line<'t>(
        &self,
        line: Cell<'t>,
        base: usize,
        values: &mut [[u32; 2]],
        scratch: &'t Bump,
    ) -> Result<()> {
        // Most objects have their keys in one order.
        let mut next = 0;
        let mut refusal = None;
        let is_object = json::scan_object(
            line,
            #[inline(always)]
            |key, value| {
                if self.keys.get(next).is_none_or(|usual| key != usual.cell()) {
                    match self.column_of(key, line, scratch) {
                        Ok(Some(column)) => next = column,
                        Ok(None) => return Flow::Continue,
                        Err(error) => {
                            refusal = Some(error);
                            return Flow::Continue;
                        }
                    }
                }
                let start = value.bytes().as_ptr().addr() - base;
                values[next] = [start as u32, (start + value.len()) as u32];
                next += 1;
                Flow::Continue
            },
        );
        match is_object {
            true => refusal.map_or(Ok(()), Err),
            false => Err(malformed(line.bytes())),
        }
    }

    fn column_of<'t>(&self, key: Cell<'t>, line: Cell, scratch: &'t Bump) -> Result<Option<usize>> {
        let name = json::unescape(key, scratch).map_err(|_| malformed(line.bytes()))?;
        let column = self.positions.get(name.bytes()).copied();
        if column.is_some() || !self.closed {
            return Ok(column);
        }
        let name = quoted(name.bytes());
        let cause = format!("the key {name} is in none of the leading rows, so it has no column");
        Err(Error::data(cause).fix(
            "list the keys that you want with ::columns=a,b,c, or read from a file instead of a pipe",
        ))
    }
}

impl Source for JsonSource<'_> {
    fn reader(&self) -> Box<dyn Reader + '_> {
        let (text, rows, values) = Default::default();
        Box::new(JsonReader {
            source: self,
            claimed: None,
            file: None,
            text,
            start: 0,
            first_line: 0,
            rows,
            values,
        })
    }
}

struct JsonReader<'s, 'a> {
    source: &'s JsonSource<'a>,
    claimed: Option<(u64, Result<Chunk<'a, FromTheTop>>)>,
    file: Option<Arc<OpenFile<'a, FromTheTop>>>,
    text: Buffer,
    start: usize,
    first_line: u64,
    rows: Vec<Range<usize>>,
    /// Row by row, where each column's value is. Empty if the key is missing.
    values: Vec<[u32; 2]>,
}

impl Reader for JsonReader<'_, '_> {
    fn next_chunk(&mut self) -> Option<u64> {
        self.claimed = self.source.chunker.next(&mut self.text);
        self.claimed.as_ref().map(|(number, _)| *number)
    }

    fn next_block(&mut self) -> Result<Option<&dyn Block>> {
        let Some((number, chunk)) = self.claimed.take() else {
            return Ok(None);
        };
        let source = self.source;
        let Chunk {
            file,
            start,
            first,
            error,
            ..
        } = chunk?;
        let encoding = file.encoding;
        let top = file.stored.first_line(0);
        let line_count = memchr::memchr_iter(b'\n', &self.text[start..]).count() as u64;
        let position = source.context.position_of(number);
        let mut next_line = source.next_line.wait_for_turn(position)?;
        self.file = Some(file);
        self.start = start;
        self.first_line = if first { top } else { *next_line };
        if let Some(error) = error {
            return Err(error.at(self.place_of(start)));
        }
        *next_line = self.first_line + line_count;
        drop(next_line);
        source.next_line.end_chunk(position)?;

        self.rows.clear();
        self.values.clear();
        let width = source.names.len();
        let base = self.text.as_ptr() as usize;
        let is_all_utf8 = is_utf8(&self.text[start..]);
        let scratch = Bump::new();
        let mut bad = Vec::new();
        for line in lines(&self.text, start) {
            let row = self.values.len();
            self.values.resize(row + width, [0; 2]);
            let object = self.text.cell().slice(line.start, line.end);
            let mut parsed = match is_all_utf8 || is_utf8(object.bytes()) {
                true => source.scan_line(object, base, &mut self.values[row..], &scratch),
                false => Err(bad_encoding(None)),
            };
            if encoding.is_some()
                && !bad_lines(&self.text, line.clone(), b'\n', encoding).is_empty()
            {
                parsed = Err(bad_encoding(encoding));
            }
            match parsed {
                Ok(()) => self.rows.push(line),
                Err(error) => {
                    self.values.truncate(row);
                    let end = line.end
                        + memchr::memchr(b'\n', &self.text[line.end..]).map_or(0, |at| at + 1);
                    bad.push((line.start..end, error));
                }
            }
        }
        source
            .rejects
            .deal_with(number, &self.text, &bad, |line, error| {
                error.clone().at(self.place_of(line.start))
            })?;
        Ok(Some(self))
    }
}

impl JsonReader<'_, '_> {
    fn stored(&self) -> &StoredFile {
        self.file.as_ref().expect("a chunk was read").stored
    }

    fn place_of(&self, offset: usize) -> String {
        let before = memchr::memchr_iter(b'\n', &self.text[self.start..offset]).count();
        self.stored().place(self.first_line + before as u64)
    }

    /// A column's values as they are written. A missing one is empty.
    #[inline]
    fn raw(&self, column: usize, rows: &[u32]) -> impl ExactSizeIterator<Item = Cell<'_>> {
        let text = self.text.cell();
        let width = self.source.names.len();
        rows.iter().map(move |&row| {
            let [start, end] = self.values[row as usize * width + column];
            text.slice(start as usize, end as usize)
        })
    }
}

impl Block for JsonReader<'_, '_> {
    fn rows(&self) -> usize {
        self.rows.len()
    }

    fn column<'a>(&'a self, column: usize, rows: &[u32], scratch: &'a Bump) -> Result<Vector<'a>> {
        if let Some(beyond) = column.checked_sub(self.source.names.len()) {
            return Ok(file_column(self.stored(), beyond, rows.len(), scratch));
        }
        json::read_values(self.raw(column, rows), scratch).map(Vector::Cells)
    }

    fn spelled<'a>(
        &'a self,
        columns: Range<usize>,
        rows: &[u32],
        style: &Style,
        scratch: &'a Bump,
    ) -> Result<Option<&'a [Cell<'a>]>> {
        let names = &self.source.names;
        if *style != Style::Json || columns.end > names.len() {
            return Ok(None);
        }
        if columns.len() == 1 {
            let null = Cell::copied(b"null", scratch);
            let values = self.raw(columns.start, rows);
            let values = values.map(|value| if value.is_empty() { null } else { value });
            return Ok(Some(scratch.alloc_slice_fill_iter(values)));
        }
        if columns.len() < names.len() || !self.source.whole {
            return Ok(None);
        }
        let no_members = Cell::copied(style.join([(names[0], None)])?.as_bytes(), scratch);
        Ok(Some(scratch.alloc_slice_fill_iter(rows.iter().map(
            |&row| {
                let line = &self.rows[row as usize];
                let inside = self.text.cell().slice(line.start + 1, line.end - 1);
                if inside.bytes().trim_ascii_start().is_empty() {
                    no_members
                } else {
                    inside
                }
            },
        ))))
    }

    fn place(&self, row: usize) -> Option<String> {
        Some(self.place_of(self.rows[row].start))
    }
}
