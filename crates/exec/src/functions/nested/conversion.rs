//! The hidden functions by which plans cast, compare and order nested values; and `to_json`.

use inventory::submit as register;
use mapjoin_plan::{TypedExpr, with_types};
use mapjoin_types::nested::{order_keys, write_part};
use mapjoin_types::{ColumnType, Result, Type, Vector, map_cells};

use super::call::{conversion, equality_keys, typed};
use crate::functions::{Arguments, Definition, ScalarCall};

register!(Definition::hidden(&["nested cast"]).prepared_by(|call| typed(call, cast)));
register!(Definition::hidden(&["nested key"]).prepared_by(|call| typed(call, key)));
register!(Definition::hidden(&["nested order"]).prepared_by(|call| typed(call, order)));
register!(
    Definition::custom(&["to_json"], 1..=1, bind_to_json).prepared_by(|call| typed(call, to_json))
);

fn cast<'a>([from, to]: &[ColumnType; 2], arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    conversion(false, arguments).apply(&arguments.vector(0)?, from, to)
}

fn key<'a>([own, common]: &[ColumnType; 2], arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    equality_keys(&arguments.vector(0)?, [own, common], arguments).map(Vector::Cells)
}

/// The keys are in hexadecimal, so that they are text like any other.
fn order<'a>([own]: &[ColumnType; 1], arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    let scratch = arguments.scratch();
    let keys = order_keys(&arguments.vector(0)?, own, arguments.zone(), scratch)?;
    let keys = map_cells(keys, scratch, |_, key, out| {
        for &byte in key.bytes() {
            out.extend(&[byte >> 4, byte & 15].map(|digit| DIGITS[usize::from(digit)]));
        }
        Ok(None)
    });
    keys.map(Vector::Cells)
}

fn bind_to_json(call: &ScalarCall) -> Result<TypedExpr> {
    let mut value = call.arguments[0].canonical();
    // An untyped cell that is JSON already stays as it is, unless its table had it in quotes.
    value.column_type.is_bare = value.ty() == Type::Cell && value.column_type.stored.is_none();
    let function = with_types(call.function(), [&value.column_type]);
    Ok(TypedExpr::new(function.of([value.expr]), Type::Text))
}

fn to_json<'a>([own]: &[ColumnType; 1], arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let json = map_cells(arguments.cells(0)?, arguments.scratch(), |_, cell, out| {
        write_part(cell, own, out);
        Ok(None)
    });
    json.map(Vector::Cells)
}
