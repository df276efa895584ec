//! Keys whose bytes are in the order of nested values: part by part, with NULL parts first and a
//! list before any longer one that starts with it.

use mapjoin_scan::{Buffer, Bump, Cell};

use super::{Conversion, Lists, field_of, spelt_as};
use crate::column_type::{ColumnType, Type};
use crate::date::Zone;
use crate::error::Result;
use crate::order::Order;
use crate::text::map_cells;
use crate::vector::Vector;

const END: u8 = 0;
const NULL: u8 = 1;
const PART: u8 = 2;

/// Each row's key, which is NULL where the row is. Maps have no order of their own, and get one
/// that only keeps equal ones together.
pub fn order_keys<'a>(
    values: &Vector<'a>,
    column_type: &ColumnType,
    zone: &'a Zone,
    scratch: &'a Bump,
) -> Result<&'a [Cell<'a>]> {
    let keys_of_part = |parts: Vector<'a>, part: &ColumnType| {
        order_keys(&spelt_as(parts, part, scratch)?, part, zone, scratch)
    };
    match column_type.ty {
        Type::List => {
            let lists = Lists::of(values, scratch)?;
            let keys = keys_of_part(lists.elements.clone(), &column_type.parts[0].column_type);
            let keys = keys.map_err(|error| lists.blame(error))?;
            let write = |range, out: &mut Buffer| {
                let keys: &[Cell] = &keys[range];
                write_parts(keys.iter().copied(), out)
            };
            lists.write_rows(scratch, write).cells(scratch)
        }
        Type::Struct => {
            let mut fields = Vec::new();
            for field in &column_type.parts {
                let parts = field_of(values, &field.name, scratch)?;
                fields.push(keys_of_part(parts, &field.column_type)?);
            }
            map_cells(values.cells(scratch)?, scratch, |row, _, out| {
                write_parts(fields.iter().map(|keys| keys[row]), out);
                Ok(None)
            })
        }
        Type::Map => {
            let conversion = Conversion {
                makes_keys: true,
                zone,
                scratch,
            };
            let keys = conversion.apply(values, column_type, column_type)?;
            order_keys(&keys, &Type::Text.into(), zone, scratch)
        }
        _ => Ok(Order::of(column_type).keys(values, zone, scratch)?.0),
    }
}

fn write_parts<'a>(keys: impl Iterator<Item = Cell<'a>>, out: &mut Buffer) {
    for key in keys {
        out.push(if key.is_null() { NULL } else { PART });
        out.push_cell(key);
    }
    out.push(END);
}
