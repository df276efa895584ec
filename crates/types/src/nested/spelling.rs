//! How a part is spelt in the JSON of a nested value. It is the same as Arrow's encoder spells it,
//! so that the text of a value does not depend on the form in which it has travelled.

use std::io::Write;

use arrow_array::temporal_conversions::date32_to_datetime;
use arrow_schema::DataType;
use chrono::{NaiveDateTime, TimeDelta};
use mapjoin_scan::{Buffer, Bump, Cell};

use crate::column_type::{ColumnType, Type};
use crate::date::{self, Moment};
use crate::error::Result;
use crate::text::map_cells;
use crate::vector::Vector;
use crate::{binary, json};

/// The types that are spelt in one way in a cell, and in another inside a nested value.
#[derive(Clone, Copy)]
enum Respelt {
    /// In hexadecimal.
    Binary,
    /// With a `T` before the time.
    Timestamp,
    /// As its midnight.
    Date64,
}

impl Respelt {
    fn of(part: &ColumnType) -> Option<Self> {
        let stored = match &part.stored {
            Some(DataType::Dictionary(_, values)) => Some(&**values),
            other => other.as_ref(),
        };
        match stored {
            Some(DataType::Binary | DataType::LargeBinary | DataType::BinaryView) => {
                Some(Self::Binary)
            }
            Some(DataType::Date64) => Some(Self::Date64),
            _ if part.ty == Type::Timestamp && !part.is_instant() => Some(Self::Timestamp),
            _ => None,
        }
    }
}

/// Whether [`spelt_as`] has anything to do for parts of this type.
pub fn is_respelt(part: &ColumnType) -> bool {
    Respelt::of(part).is_some()
}

fn naive_moment(cell: Cell) -> Option<Moment> {
    date::parse_iso(cell.bytes()).filter(|moment| moment.offset.is_none())
}

fn date_and_time(cell: Cell) -> Option<NaiveDateTime> {
    let moment = naive_moment(cell)?;
    let midnight = date32_to_datetime(moment.day)?;
    midnight.checked_add_signed(TimeDelta::nanoseconds(moment.nanos))
}

/// Appends one cell as a part of a nested value. A typed cell must be spelt as we print it.
#[inline]
pub fn write_part(cell: Cell, part: &ColumnType, out: &mut Buffer) {
    match Respelt::of(part) {
        _ if cell.is_null() => out.extend(b"null"),
        Some(Respelt::Binary) => {
            let digits = hex::encode(binary::read(cell.bytes()));
            write!(out, "\"{digits}\"").expect("writing to memory");
        }
        Some(_) if let Some(moment) = date_and_time(cell) => {
            write!(out, "\"{moment:?}\"").expect("writing to memory");
        }
        _ if json::is_bare(cell, part) => out.push_cell(cell),
        _ => json::write_string(cell, out),
    }
}

/// Appends one list, as its JSON.
pub fn write_list<'a>(
    elements: impl IntoIterator<Item = Cell<'a>>,
    element: &ColumnType,
    out: &mut Buffer,
) {
    out.push(b'[');
    for (position, cell) in elements.into_iter().enumerate() {
        if position > 0 {
            out.push(b',');
        }
        write_part(cell, element, out);
    }
    out.push(b']');
}

/// Parts that a reader has just given, spelt as cells of their type are. That changes only bytes
/// and timestamps that came as JSON.
pub fn spelt_as<'a>(parts: Vector<'a>, part: &ColumnType, scratch: &'a Bump) -> Result<Vector<'a>> {
    let (Vector::Cells(cells), Some(respelt)) = (&parts, Respelt::of(part)) else {
        return Ok(parts);
    };
    let cells = map_cells(cells, scratch, |_, cell, out| {
        let written = match respelt {
            Respelt::Binary => {
                let bytes = hex::decode(cell.bytes()).ok();
                bytes.map(|bytes| binary::write(&bytes, out))
            }
            Respelt::Timestamp => naive_moment(cell).and_then(|at| date::write_moment(at, out)),
            Respelt::Date64 => naive_moment(cell).and_then(|at| date::write_date(at.day, out)),
        };
        Ok(written.is_none().then_some(cell))
    });
    cells.map(Vector::Cells)
}
