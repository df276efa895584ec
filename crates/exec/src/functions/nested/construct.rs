//! `array`, `map` and `named_struct`.

use inventory::submit as register;
use mapjoin_plan::{Expr, TypedExpr, conform, unify, with_types};
use mapjoin_scan::Cell;
use mapjoin_types::nested::structs_of;
use mapjoin_types::{ColumnType, Error, Lists, Maps, Part, Result, Vector, quoted};

use super::call::typed;
use super::maps::check_keys;
use crate::functions::registry::ANY;
use crate::functions::{Arguments, Definition, ScalarCall};

register!(
    Definition::custom(&["array"], 0..=ANY, bind_array).prepared_by(|call| typed(call, array))
);
register!(Definition::custom(&["map"], 0..=ANY, bind_map).prepared_by(|call| typed(call, map)));
register!(
    Definition::custom(&["named_struct"], 2..=ANY, bind_struct)
        .prepared_by(|call| typed(call, named_struct))
);

/// The values in one type, each spelt as a part of that type is.
fn as_parts<'v>(values: impl Iterator<Item = &'v TypedExpr>) -> Result<(ColumnType, Vec<Expr>)> {
    let values: Vec<TypedExpr> = values.map(TypedExpr::canonical).collect();
    let part = unify(&values.iter().collect::<Vec<_>>())?;
    let conformed = |value: &TypedExpr| match value.column_type == part {
        true => value.cells(),
        false => conform(value, &part),
    };
    let exprs = values.iter().map(conformed).collect();
    Ok((part, exprs))
}

fn bind_array(call: &ScalarCall) -> Result<TypedExpr> {
    let (element, exprs) = as_parts(call.arguments.iter())?;
    let expr = with_types(call.function(), [&element]).of(exprs);
    Ok(TypedExpr::of_type(expr, ColumnType::list_of(element)))
}

fn check_pairs(call: &ScalarCall, first: &str) -> Result<()> {
    if call.arguments.len().is_multiple_of(2) {
        return Ok(());
    }
    let cause = format!("{} takes {first}s and values in pairs", call.name);
    Err(Error::usage(cause))
}

/// The kernel gets all of the keys, and then all of the values.
fn bind_map(call: &ScalarCall) -> Result<TypedExpr> {
    check_pairs(call, "key")?;
    let (key, keys) = as_parts(call.arguments.iter().step_by(2))?;
    let (value, values) = as_parts(call.arguments.iter().skip(1).step_by(2))?;
    let expr = with_types(call.function(), [&key, &value]).of([keys, values].concat());
    Ok(TypedExpr::of_type(expr, ColumnType::map_of(key, value)))
}

fn bind_struct(call: &ScalarCall) -> Result<TypedExpr> {
    check_pairs(call, "name")?;
    let mut fields: Vec<Part> = Vec::new();
    let mut exprs = Vec::new();
    for position in (0..call.arguments.len()).step_by(2) {
        let name = call.literal(position, "a field's name")?;
        if fields.iter().any(|field| field.name == name) {
            let cause = format!("two fields are called {}", quoted(name));
            return Err(Error::usage(cause).fix("give each its own name"));
        }
        let value = call.arguments[position + 1].canonical();
        fields.push(Part::new(name, value.column_type));
        exprs.push(value.expr);
    }
    let column_type = ColumnType::struct_of(fields);
    let expr = with_types(call.function(), [&column_type]).of(exprs);
    Ok(TypedExpr::of_type(expr, column_type))
}

fn columns<'a>(arguments: &dyn Arguments<'a>) -> Result<Vec<&'a [Cell<'a>]>> {
    (0..arguments.count())
        .map(|at| arguments.cells(at))
        .collect()
}

/// For each row, the list of its cells in these columns.
fn lists_of<'a>(columns: &[&[Cell<'a>]], arguments: &dyn Arguments<'a>) -> Lists<'a> {
    let scratch = arguments.scratch();
    let len = columns.len();
    let element = |at: usize| columns[at % len][at / len];
    Lists {
        offsets: scratch.alloc_slice_fill_with(arguments.rows() + 1, |row| (row * len) as u32),
        validity: None,
        elements: Vector::Cells(scratch.alloc_slice_fill_with(arguments.rows() * len, element)),
    }
}

fn array<'a>([element]: &[ColumnType; 1], arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    lists_of(&columns(arguments)?, arguments).into_vector(element, arguments.scratch())
}

fn map<'a>([key, value]: &[ColumnType; 2], arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let columns = columns(arguments)?;
    let (keys, values) = columns.split_at(columns.len() / 2);
    let keys = lists_of(keys, arguments);
    check_keys(&keys, arguments.scratch())?;
    let maps = Maps::of_lists(keys, lists_of(values, arguments).elements);
    maps.into_vector(key, value, arguments.scratch())
}

fn named_struct<'a>([own]: &[ColumnType; 1], arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let columns = columns(arguments)?;
    Ok(structs_of(&own.parts, &columns, None, arguments.scratch()))
}
