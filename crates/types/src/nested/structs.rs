//! A column of structs: one field of it, and how it is put together.

use arrow_array::cast::AsArray;
use arrow_array::{Array, BooleanArray};
use arrow_buffer::NullBuffer;
use mapjoin_scan::{Buffer, Bump, Cell};

use super::lists::check_absent;
use super::parts::Part;
use super::spelling::write_part;
use crate::error::Result;
use crate::json::{self, Flow};
use crate::text::TextBuilder;
use crate::vector::{Vector, is_valid};

/// One field of structs in any form, which is NULL where a JSON object lacks it. A cell that is no
/// object is an error. A field that is passed on needs [`super::spelt_as`] too.
pub fn field_of<'a>(structs: &Vector<'a>, name: &str, scratch: &'a Bump) -> Result<Vector<'a>> {
    let structs = structs.flatten(scratch)?;
    if let Some(array) = structs.as_array().and_then(|array| array.as_struct_opt())
        && let Some(field) = array.column_by_name(name)
    {
        let Some(validity) = array.nulls().filter(|nulls| nulls.null_count() > 0) else {
            return Ok(Vector::Flat(field.clone()));
        };
        let is_null = BooleanArray::from(!validity.inner());
        return Ok(Vector::Flat(arrow_select::nullif::nullif(field, &is_null)?));
    }
    let name = Cell::copied(name.as_bytes(), scratch);
    members::<true>(structs.cells(scratch)?, name, scratch)
}

/// Like [`field_of`] for maps that are JSON, whose keys must match exactly.
pub fn value_of<'a>(objects: &[Cell<'a>], key: Cell, scratch: &'a Bump) -> Result<Vector<'a>> {
    members::<false>(objects, key, scratch)
}

fn members<'a, const ANY_CASE: bool>(
    objects: &[Cell<'a>],
    name: Cell,
    scratch: &'a Bump,
) -> Result<Vector<'a>> {
    let cells = scratch.alloc_slice_copy(objects);
    for (row, cell) in cells.iter_mut().enumerate() {
        *cell = match member::<ANY_CASE>(*cell, name, scratch) {
            Some(value) => json::read_value(value, scratch).map_err(|error| error.in_row(row))?,
            None => check_absent(*cell, "object", row).map(|()| Cell::null())?,
        };
    }
    Ok(Vector::Cells(cells))
}

/// The value of the first key that is `name`, where the scan ends. Failing that, `ANY_CASE` takes
/// the first that differs only in case. `None` if the text is no object.
#[inline(always)]
fn member<'a, const ANY_CASE: bool>(
    object: Cell<'a>,
    name: Cell,
    scratch: &'a Bump,
) -> Option<Cell<'a>> {
    let mut found = Cell::null();
    let is_object = json::scan_object(
        object,
        #[inline(always)]
        |key, value| {
            let Ok(key) = json::unescape(key, scratch) else {
                return Flow::Continue;
            };
            if key == name {
                found = value;
                return Flow::Stop;
            }
            if ANY_CASE && key.bytes().eq_ignore_ascii_case(name.bytes()) && found.is_null() {
                found = value;
            }
            Flow::Continue
        },
    );
    is_object.then_some(found)
}

/// Structs from a column of cells for each of `fields`, of which there is at least one.
pub fn structs_of<'a>(
    fields: &[Part],
    columns: &[&[Cell]],
    validity: Option<&NullBuffer>,
    scratch: &'a Bump,
) -> Vector<'a> {
    let label = |(position, field): (usize, &Part)| {
        let mut label = Buffer::default();
        label.push(if position == 0 { b'{' } else { b',' });
        json::write_string(Cell::copied(field.name.as_bytes(), scratch), &mut label);
        label.push(b':');
        label
    };
    let labels: Vec<Buffer> = fields.iter().enumerate().map(label).collect();
    let rows = columns[0].len();
    let mut text = TextBuilder::new(rows);
    for row in 0..rows {
        if !is_valid(validity, row) {
            text.null();
            continue;
        }
        for ((field, label), cells) in fields.iter().zip(&labels).zip(columns) {
            text.bytes.push_cell(label.cell());
            write_part(cells[row], &field.column_type, &mut text.bytes);
        }
        text.bytes.push(b'}');
        text.end();
    }
    Vector::Cells(text.finish(scratch))
}
