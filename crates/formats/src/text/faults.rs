//! Rows that cannot be read: what to tell the user, and setting them aside.

use std::ops::Range;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use mapjoin_scan::Problem;
use mapjoin_values::{Error, Result, count_of, quoted};
use memchr::{memchr, memmem, memrchr};

use super::sniff::TextFormat;
use crate::reading::Reading;
use crate::turns::Turns;

const SET_ASIDE: &str = "or set such rows aside with --bad-rows FILE";

pub(crate) fn malformed(problem: Problem, row: &[u8], format: &TextFormat) -> Error {
    let row = row.trim_ascii_end();
    let (cause, fix) = match problem {
        Problem::Ragged(cells) => {
            let model = if format.header.is_some() { "the header has" } else { "other rows have" };
            let (cells_found, how) = (count_of(cells as u64, "cell"), format.dialect.describe());
            let fix = match format.dialect.syntax.delimiter.as_str() {
                " " if cells > format.width => {
                    "remove spaces that are doubled or at the ends, quote cells that hold one"
                }
                _ if cells > format.width => {
                    "quote cells that hold the delimiter, give the right one with ::delimiter="
                }
                _ => "mend the row, pass over a title with ::skip=N",
            };
            (format!("this row has {cells_found} but {model} {} (read as {how}): {}", format.width, quoted(row)), fix)
        }
        Problem::UnclosedQuote => (
            format!("a quote in this row is never closed: {}", quoted(row)),
            "close it, add ::quote=no if quotes are data",
        ),
        Problem::TextAfterQuote(_) => (
            format!("a quoted cell in this row is unclosed, or goes on after its closing quote: {}", quoted(row)),
            "double the quotes inside it, add ::quote=no if quotes are data",
        ),
    };
    Error::data(cause).fix(format!("{fix}, {SET_ASIDE}"))
}

pub(crate) fn bad_encoding(encoding: Option<&'static Encoding>) -> Error {
    Error::data(format!("this line is not valid {}", encoding.map_or("UTF-8", Encoding::name)))
        .fix(format!("name its encoding, as in ::encoding=gbk or ::encoding=windows-1252, {SET_ASIDE}"))
}

/// The lines of `text[range]` that are not valid in their encoding.
pub(crate) fn bad_lines(
    text: &[u8],
    range: Range<usize>,
    line_end: u8,
    encoding: Option<&Encoding>,
) -> Vec<Range<usize>> {
    let first_bad = |text: &[u8]| match encoding {
        None => simdutf8::compat::from_utf8(text).err().map(|error| error.valid_up_to()),
        // UTF-16 may really hold the character that a decoder puts for what it cannot read.
        Some(encoding) if encoding == UTF_16LE || encoding == UTF_16BE => None,
        Some(_) => memmem::find(text, "\u{fffd}".as_bytes()),
    };
    let (mut lines, mut at) = (Vec::new(), range.start);
    while let Some(bad) = first_bad(&text[at..range.end]).map(|offset| at + offset) {
        let start = memrchr(line_end, &text[at..bad]).map_or(at, |offset| at + offset + 1);
        at = memchr(line_end, &text[bad..range.end]).map_or(range.end, |offset| bad + offset + 1);
        lines.push(start..at);
    }
    lines
}

/// Stops at the first bad row of a source or, if asked to, sets all aside in their order.
#[derive(Default)]
pub(crate) struct Rejects(Turns<()>);

impl Rejects {
    /// Must be called once for each chunk.
    pub fn deal_with<T>(
        &self,
        reading: &Reading,
        chunk: u64,
        text: &[u8],
        rows: &[(Range<usize>, T)],
        explain: impl Fn(Range<usize>, &T) -> Error,
    ) -> Result<()> {
        let Some(bad_rows) = reading.bad_rows else {
            return rows.first().map_or(Ok(()), |(bytes, why)| Err(explain(bytes.clone(), why)));
        };
        let turn = self.0.take_for(chunk - reading.first_chunk, chunk, reading.stop)?;
        for (bytes, why) in rows {
            bad_rows.add(&text[bytes.clone()], || explain(bytes.clone(), why))?;
        }
        turn.pass();
        Ok(())
    }
}
