//! What text functions share: counting characters, and the two ways to make a result.

use mapjoin_formats::limits::ROW_BYTES;
use mapjoin_plan::TypedExpr;
use mapjoin_scan::{Buffer, Cell};
use mapjoin_types::{Error, Result, Type, Vector, map_cells};

use crate::functions::{Arguments, ScalarCall};

fn starts_character(byte: u8) -> bool {
    byte as i8 >= -0x40
}

#[inline]
pub(super) fn length(cell: Cell) -> i64 {
    if cell.is_ascii() {
        return cell.len() as i64;
    }
    let starts = cell.bytes().iter().filter(|&&byte| starts_character(byte));
    starts.count() as i64
}

/// Where the character after the first `count` starts.
fn offset(cell: Cell, count: usize) -> usize {
    let mut starts = (0..cell.len()).filter(|&at| starts_character(cell.bytes()[at]));
    starts.nth(count).unwrap_or(cell.len())
}

/// The characters from `start` up to `end`, counting from 0.
#[inline(always)]
pub(super) fn characters(cell: Cell, start: i64, end: i64) -> Cell {
    let clamp = |count: i64| count.clamp(0, cell.len() as i64) as usize;
    let end = clamp(end.max(start));
    let start = clamp(start);
    if cell.slice(0, end).is_ascii() {
        cell.slice(start, end)
    } else {
        cell.slice(offset(cell, start), offset(cell, end))
    }
}

pub(crate) fn text(cell: Cell<'_>) -> &str {
    cell.text().unwrap_or_default()
}

pub(super) fn push_chars(out: &mut Buffer, chars: impl Iterator<Item = char>) {
    chars.for_each(|c| out.extend(c.encode_utf8(&mut [0; 4]).as_bytes()));
}

pub(in crate::functions) fn check_size(bytes: usize) -> Result<()> {
    if bytes <= ROW_BYTES {
        return Ok(());
    }
    Err(Error::data(
        "a text function's results are longer than the limit of 256 MB",
    ))
}

/// The first argument, and NULL where any argument is.
fn subjects<'a>(arguments: &dyn Arguments<'a>) -> Result<&'a [Cell<'a>]> {
    let cells = arguments.cells(0)?;
    let Some(validity) = arguments.validity()? else {
        return Ok(cells);
    };
    let subject = |row: usize| cells[row].null_if(validity.is_null(row));
    Ok(arguments
        .scratch()
        .alloc_slice_fill_with(cells.len(), subject))
}

/// A result that is a part of the first argument, for which nothing is copied. It is NULL where any
/// argument is.
#[inline(always)]
pub(crate) fn narrow<'a>(
    arguments: &dyn Arguments<'a>,
    mut part: impl FnMut(usize, Cell<'a>) -> Cell<'a>,
) -> Result<Vector<'a>> {
    let cells = subjects(arguments)?;
    let result = |row: usize| match cells[row] {
        null if null.is_null() => null,
        cell => part(row, cell),
    };
    let results = arguments
        .scratch()
        .alloc_slice_fill_with(cells.len(), result);
    Ok(Vector::Cells(results))
}

/// A result that `write` appends for each row and its first argument. It is NULL where any argument
/// is.
#[inline(always)]
pub(crate) fn rewrite<'a>(
    arguments: &dyn Arguments<'a>,
    mut write: impl FnMut(usize, Cell<'a>, &mut Buffer) -> Result<()>,
) -> Result<Vector<'a>> {
    let results = map_cells(
        subjects(arguments)?,
        arguments.scratch(),
        |row, cell, out| {
            write(row, cell, out)?;
            check_size(out.len()).map(|()| None)
        },
    );
    results.map(Vector::Cells)
}

/// Binds a function that replaces characters. An untyped cell is then still a number or a date if
/// it looks like one. This is how those are respelt, so the table's options no longer apply.
pub(super) fn bind_respelling(call: &ScalarCall) -> Result<TypedExpr> {
    let is_untyped = call.arguments[0].ty() == Type::Cell;
    Ok(call.returning(if is_untyped { Type::Cell } else { Type::Text }))
}

/// Likewise for a function that cuts a part from a cell, which is still spelt as its table spells.
pub(super) fn bind_cutting(call: &ScalarCall) -> Result<TypedExpr> {
    let mut result = bind_respelling(call)?;
    if result.ty() == Type::Cell {
        result.column_type.parse_options = call.arguments[0].column_type.parse_options.clone();
    }
    Ok(result)
}
