//! Reads delimited text in parallel.
//!
//! Each worker scans its chunk as if it began at a row. That is wrong only if the chunk before ended inside
//! a quoted cell. Workers learn this in turn, and the rare chunk that guessed wrong is scanned again with
//! the unfinished row in front.

use std::ops::Range;
use std::sync::Arc;

use mapjoin_scan::{Buffer, Problem, Scanner};
use mapjoin_values::{Error, Result, count_of};
use memchr::arch::all::packedpair::HeuristicFrequencyRank;
use memchr::{memchr_iter, memmem};

use super::block::{FileLayout, TextBlock};
use super::faults::{Rejects, bad_encoding, bad_lines, malformed};
use super::head::{BOM, Head};
use super::sniff::{TextFormat, sniff};
use crate::block::{Block, Reader, Source};
use crate::chunks::{Chunk, Chunker};
use crate::limits::{ROW_BYTES, row_too_long};
use crate::names::match_columns;
use crate::reading::Reading;
use crate::spec::Options;
use crate::storage::StoredFile;
use crate::table::{Need, Table};
use crate::turns::Turns;

pub(crate) struct TextSource<'a> {
    table: &'a Table,
    chunker: Chunker<'a, FileLayout>,
    reading: Reading<'a>,
    carry: Turns<Carry>,
    rejects: Rejects,
}

/// What one chunk hands to the next.
#[derive(Default)]
struct Carry {
    /// The line that `unfinished`, or else the next chunk, starts on.
    line: u64,
    unfinished: Buffer,
    /// How long `unfinished` was when last scanned. It must double before the next try.
    scanned: usize,
}

impl<'a> TextSource<'a> {
    pub fn new(table: &'a Table, format: &'a TextFormat, files: Vec<&'a StoredFile>, reading: Reading<'a>) -> Self {
        let usual = Arc::new(format.clone());
        let examine = Box::new(move |head: &mut Head| examine(head, &usual, table, &reading));
        let chunker = Chunker::new(files, table.options.encoding.as_deref(), reading, examine);
        Self { table, chunker, reading, carry: Turns::default(), rejects: Rejects::default() }
    }
}

/// Fits one file to the format of the table's first.
fn examine(head: &mut Head, usual: &Arc<TextFormat>, table: &Table, reading: &Reading) -> Result<FileLayout> {
    let lead = head.lead(table.options.skip)?;
    let same_start = match &usual.header {
        Some(_) => head.bytes.starts_with(&usual.preamble),
        None => lead.start == usual.preamble.len() && lead.delimiter.is_none(),
    };
    let mut layout = FileLayout { format: usual.clone(), order: None };
    if !same_start || lead.line_end != usual.dialect.syntax.line_end {
        let mut options = Options { header: Some(usual.header.is_some()), ..table.options.clone() };
        if usual.header.is_none() || usual.width == 1 {
            options.delimiter = Some(lead.delimiter.unwrap_or(usual.dialect.syntax.delimiter.clone()));
        }
        let need = Need { names: usual.header.clone().unwrap_or_default(), ..Need::default() };
        let mut own = sniff(head, &options, &need, false)?.0;
        if let (Some(wanted), Some(found)) = (&usual.header, &own.header) {
            layout.order = Some(match_columns(wanted, found)?).filter(|order| !order.is_sorted());
        }
        if usual.width == 1 {
            own.dialect.syntax.quoting = usual.dialect.syntax.quoting;
        }
        own.width = usual.width;
        layout.format = Arc::new(own);
    }
    if layout.format.titles > 0 {
        let rows = count_of(layout.format.titles as u64, "row");
        reading.messages.add(format!("{}: passed over {rows} of title above the header", table.name));
    }
    Ok(layout)
}

impl Source for TextSource<'_> {
    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(TextReader { source: self, claimed: None, block: None, spare: None })
    }
}

struct TextReader<'s, 'a> {
    source: &'s TextSource<'a>,
    claimed: Option<(u64, Result<Chunk<'a, FileLayout>>)>,
    block: Option<TextBlock<'a>>,
    spare: Option<(Buffer, Scanner)>,
}

impl Reader for TextReader<'_, '_> {
    fn next_chunk(&mut self) -> Option<u64> {
        let recycled = self.block.take().map(|block| (block.text, block.scanner)).or(self.spare.take());
        let (text, _) =
            self.spare.insert(recycled.unwrap_or_else(|| (Buffer::default(), Scanner::new(self.source.reading.level))));
        self.claimed = self.source.chunker.next(text);
        self.claimed.as_ref().map(|(number, _)| *number)
    }

    fn next_block(&mut self) -> Result<Option<&dyn Block>> {
        let (Some((number, chunk)), Some((text, scanner))) = (self.claimed.take(), self.spare.take()) else {
            return Ok(None);
        };
        let Chunk { file, start, first, last, error } = chunk?;
        let block = self.block.insert(TextBlock { file, text, scanner, start, first_line: 0 });
        let end = self.source.scan(block, number, first, last, error)?;
        self.source.clean(block, number, end)?;
        Ok(Some(block))
    }
}

impl TextSource<'_> {
    /// Finds the rows that end in this chunk, and returns where the last one does.
    fn scan(&self, block: &mut TextBlock, number: u64, first: bool, last: bool, error: Option<Error>) -> Result<usize> {
        let format = block.file.layout.format.clone();
        let (syntax, ends_file) = (&format.dialect.syntax, last && !block.file.stored.is_cut_short());
        let lines = |text: &[u8]| memchr_iter(syntax.line_end, text).count() as u64;
        let scan = |block: &mut TextBlock| {
            let end = block.scanner.scan(&block.text, block.start, ends_file, syntax, format.width);
            (end, block.scanner.seen().lines)
        };
        let (mut end, mut line_count) = scan(block);
        let mut carry = self.carry.take_for(number - self.reading.first_chunk, number, self.reading.stop)?;
        if first {
            carry.line = block.file.stored.first_line(lines(&format.preamble));
        }
        block.first_line = carry.line;
        if let Some(error) = error {
            return Err(error.at(block.place_of(block.start)));
        }
        if !carry.unfinished.is_empty() {
            carry.unfinished.extend(&block.text[block.start..]);
            block.start = 0;
            let overlong = carry.unfinished.len() > ROW_BYTES;
            if !last && !overlong && carry.unfinished.len() < 2 * carry.scanned {
                carry.pass();
                block.text.clear();
                return Ok(scan(block).0);
            }
            std::mem::swap(&mut block.text, &mut carry.unfinished);
            (end, line_count) = scan(block);
            if overlong && end == 0 {
                if self.reading.bad_rows.is_none() {
                    return Err(row_too_long().at(block.place_of(0)));
                }
                // Take the quote for unclosed, so that only its line is set aside.
                end = block.scanner.scan(&block.text, 0, true, syntax, format.width);
                line_count = block.scanner.seen().lines;
            }
        }
        if last && end < block.text.len() {
            return Err(crate::splits::bad_cut());
        }
        carry.unfinished.clear();
        carry.unfinished.extend(&block.text[end..]);
        carry.scanned = carry.unfinished.len();
        carry.line += line_count;
        carry.pass();
        Ok(end)
    }

    /// Takes out repeated headers and rows that cannot be read.
    fn clean(&self, block: &mut TextBlock, number: u64, end: usize) -> Result<()> {
        let (file, text) = (block.file.clone(), &block.text[..end]);
        let format = &file.layout.format;
        let header = &format.preamble[format.header_bytes.clone()];
        let delimiter = format.dialect.syntax.delimiter.as_bytes();
        let is_blank =
            |row: &[u8]| self.table.skips_blank_rows && row.chunks(delimiter.len()).all(|part| part == delimiter);
        let mut repeated_header = false;
        let mut is_header = |row: &[u8]| {
            let found = !header.is_empty() && row.strip_prefix(BOM).unwrap_or(row) == header;
            repeated_header |= found;
            found
        };
        let mut bad: Vec<(Range<usize>, Option<Problem>)> = Vec::new();
        for fault in block.scanner.faults() {
            let row = &text[fault.bytes.clone()];
            let row = &row[..row.iter().rposition(|byte| !matches!(byte, b'\r' | b'\n')).map_or(0, |last| last + 1)];
            if !is_blank(row) && !is_header(row) {
                bad.push((fault.bytes.clone(), Some(fault.problem)));
            }
        }
        let body = &text[block.start..];
        let ascii = !block.scanner.seen().non_ascii;
        let undecodable = if ascii {
            Vec::new()
        } else {
            bad_lines(text, block.start..end, format.dialect.syntax.line_end, file.encoding)
        };
        let overlaps = |row: &Range<usize>| {
            let next = undecodable.partition_point(|line| line.end <= row.start);
            undecodable.get(next).is_some_and(|line| line.start < row.end)
        };
        bad.iter_mut().filter(|(row, _)| overlaps(row)).for_each(|(_, problem)| *problem = None);
        let finder = memmem::FinderBuilder::new();
        let holds = |needle: &[u8]| {
            !needle.is_empty() && finder.build_forward_with_ranker(InTables, needle).find(body).is_some()
        };
        let blank = (format.width > 1 && self.table.skips_blank_rows).then(|| delimiter.repeat(format.width - 1));
        let may_repeat_header = format.header.is_some() && holds(header);
        if !undecodable.is_empty()
            || may_repeat_header
            || (!ascii && holds(BOM))
            || blank.is_some_and(|blank| block.scanner.has_row_of(blank.len()))
        {
            block.scanner.retain(|row| {
                if overlaps(&row) {
                    let line_end = text[row.end..].iter().position(|&byte| byte == format.dialect.syntax.line_end);
                    bad.push((row.start..row.end + line_end.map_or(0, |at| at + 1), None));
                    return None;
                }
                let content = &text[row.clone()];
                (!is_blank(content) && !is_header(content))
                    .then(|| row.start + if content.starts_with(BOM) { BOM.len() } else { 0 })
            });
        }
        if repeated_header {
            self.reading.messages.add(format!("{}: dropped repeats of the header", self.table.name));
        }
        bad.sort_by_key(|(row, _)| row.start);
        self.rejects.deal_with(&self.reading, number, text, &bad, |row, problem| {
            let error = problem
                .map_or_else(|| bad_encoding(file.encoding), |problem| malformed(problem, &text[row.clone()], format));
            error.at(block.place_of(row.start))
        })
    }
}

/// How common a byte is. A search looks for its two rarest, and in prose those would be digits and tabs.
struct InTables;

impl HeuristicFrequencyRank for InTables {
    fn rank(&self, byte: u8) -> u8 {
        match byte {
            b'0'..=b'9' | b'\t' | b',' | b';' | b'|' | b' ' | b'"' | b'-' | b'.' | 1 => 250,
            b'a'..=b'f' | b'i' | b'n' | b'o' | b'r' | b's' | b't' | 0xe4..=0xe9 => 200,
            b'a'..=b'z' => 150,
            _ => 100,
        }
    }
}
