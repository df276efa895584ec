//! How many parts a value has: `size`, `cardinality` and `json_array_length`.

use arrow_array::Int64Array;
use arrow_schema::DataType;
use inventory::submit as register;
use mapjoin_plan::TypedExpr;
use mapjoin_scan::Cell;
use mapjoin_types::json::{Flow, scan_array, scan_object};
use mapjoin_types::nested::check_absent;
use mapjoin_types::{Lists, Maps, Result, Type, Vector};

use super::call::mismatch;
use crate::functions::{Arguments, Definition, ScalarCall};

register!(
    Definition::custom(&["size", "cardinality", "array_size"], 1..=1, bind_size).evaluated_by(size)
);
register!(Definition::new(
    &["json_array_length"],
    &[Type::Text],
    Type::Int,
    json_array_length
));

fn bind_size(call: &ScalarCall) -> Result<TypedExpr> {
    let value = &call.arguments[0];
    if !matches!(value.ty(), Type::List | Type::Map) && !value.column_type.may_hold_json() {
        return Err(mismatch("list or a map", value));
    }
    Ok(TypedExpr::new(
        call.function().of([value.cells()]),
        Type::Int,
    ))
}

fn size<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let values = arguments.vector(0)?;
    let scratch = arguments.scratch();
    let lists = match values.data_type() {
        Some(DataType::Map(..)) => Maps::of(&values, scratch)?.key_lists(),
        Some(stored) if Type::of(stored) == Type::List => Lists::of(&values, scratch)?,
        _ => return size_of_json(arguments.cells(0)?),
    };
    let sizes = (0..lists.rows()).map(|row| lists.range(row).len() as i64);
    let sizes = sizes.collect();
    Ok(Vector::flat(Int64Array::new(sizes, lists.validity)))
}

fn size_of_json<'a>(cells: &[Cell]) -> Result<Vector<'a>> {
    let size = |(row, &cell): (usize, &Cell)| match elements(cell).or_else(|| members(cell)) {
        None => check_absent(cell, "array or object", row).map(|()| None),
        size => Ok(size),
    };
    let sizes: Result<Int64Array> = cells.iter().enumerate().map(size).collect();
    sizes.map(Vector::flat)
}

/// NULL for anything but an array.
fn json_array_length<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let lengths = arguments.cells(0)?.iter().map(|&cell| elements(cell));
    Ok(Vector::flat(lengths.collect::<Int64Array>()))
}

fn elements(json: Cell) -> Option<i64> {
    let mut count = 0;
    scan_array(json, |_| add_one(&mut count)).then_some(count)
}

fn members(json: Cell) -> Option<i64> {
    let mut count = 0;
    scan_object(json, |_, _| add_one(&mut count)).then_some(count)
}

fn add_one(count: &mut i64) -> Flow {
    *count += 1;
    Flow::Continue
}
