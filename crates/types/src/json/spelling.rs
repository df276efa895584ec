//! Cells as JSON values, and JSON values as cells.

use arrow_schema::DataType;
use mapjoin_scan::{Buffer, Bump, Cell};

use super::scan::{is_number, is_value, special_bytes};
use crate::column_type::{ColumnType, Type};
use crate::error::{Error, Result, quoted};

/// Whether a cell of this column stands in JSON as it is, and not as a string.
#[inline]
pub fn is_bare(cell: Cell, column_type: &ColumnType) -> bool {
    match column_type.ty {
        Type::List | Type::Struct | Type::Map => true,
        Type::Bool => matches!(cell.bytes(), b"true" | b"false"),
        ty if ty.is_numeric() || ty == Type::Dynamic => is_number(cell),
        // Arrow's unions have no type of ours, and print as JSON.
        Type::Text => column_type.stored.as_ref().is_some_and(DataType::is_nested),
        _ if !column_type.is_bare => false,
        _ => match cell.bytes() {
            [b'[' | b'{', ..] => is_value(cell) && !cell.contains_any(*b"\n\n\r\r"),
            b"true" | b"false" => true,
            _ => is_number(cell),
        },
    }
}

#[inline]
pub fn write_string(cell: Cell, out: &mut Buffer) {
    if is_plain(cell) {
        out.push(b'"');
        out.push_cell(cell);
        out.push(b'"');
    } else {
        serde_json::to_writer(out, &String::from_utf8_lossy(cell.bytes()))
            .expect("writing to memory");
    }
}

/// Appends a scanned value without the spaces between its tokens.
pub fn write_compact(value: Cell, out: &mut Buffer) {
    if !value.contains_any(*b" \t\n\r") {
        return out.push_cell(value);
    }
    let mut is_in_string = false;
    let mut is_escaped = false;
    for &byte in value.bytes() {
        is_in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        if is_in_string || !byte.is_ascii_whitespace() {
            out.push(byte);
        }
    }
}

/// Whether the text is the same inside a string as outside.
#[inline(always)]
fn is_plain(text: Cell) -> bool {
    let mut at = 0;
    loop {
        let first = at + (special_bytes(text.window(at)) | 1 << 16).trailing_zeros() as usize;
        at += 16;
        if first < at || at >= text.len() {
            return first >= text.len();
        }
    }
}

/// The text of a string that has been scanned, quotes included.
#[inline(always)]
pub fn unescape<'a>(string: Cell<'a>, scratch: &'a Bump) -> Result<Cell<'a>> {
    let inside = string.slice(1, string.len() - 1);
    match is_plain(inside) {
        true => Ok(inside),
        false => without_escapes(string, scratch),
    }
}

fn without_escapes<'a>(string: Cell, scratch: &'a Bump) -> Result<Cell<'a>> {
    let text: String = serde_json::from_slice(string.bytes())
        .map_err(|_| Error::data(format!("{} is not valid Unicode", quoted(string.bytes()))))?;
    Ok(Cell::copied(text.as_bytes(), scratch))
}

/// A scanned value as a cell: a string is unescaped, `null` and no text at all are NULL, and any
/// other stays as it is written.
#[inline(always)]
pub fn read_value<'a>(value: Cell<'a>, scratch: &'a Bump) -> Result<Cell<'a>> {
    match value.bytes() {
        [b'"', ..] => unescape(value, scratch),
        [] | [b'n', ..] => Ok(Cell::null()),
        _ => Ok(value),
    }
}

/// [`read_value`] for each row.
#[inline(always)]
pub fn read_values<'a>(
    values: impl ExactSizeIterator<Item = Cell<'a>>,
    scratch: &'a Bump,
) -> Result<&'a [Cell<'a>]> {
    let cells = scratch.alloc_slice_fill_iter(values);
    for (row, cell) in cells.iter_mut().enumerate() {
        *cell = read_value(*cell, scratch).map_err(|error| error.in_row(row))?;
    }
    Ok(cells)
}
