//! `map_keys` and `map_values`, and what a new map's keys must be.

use inventory::submit as register;
use mapjoin_plan::{TypedExpr, with_types};
use mapjoin_scan::Bump;
use mapjoin_types::{ColumnType, Error, Lists, Maps, Result, Vector, quoted};

use super::call::{entry_types, typed};
use crate::functions::{Arguments, Definition, ScalarCall};

register!(
    Definition::custom(&["map_keys"], 1..=1, |call| bind(call, 0)).prepared_by(|call| typed(
        call,
        |[key], arguments| list(Maps::key_lists, key, arguments)
    ))
);
register!(
    Definition::custom(&["map_values"], 1..=1, |call| bind(call, 1)).prepared_by(|call| {
        typed(call, |[value], arguments| {
            list(Maps::value_lists, value, arguments)
        })
    })
);

/// `part` is 0 for the keys and 1 for the values.
fn bind(call: &ScalarCall, part: usize) -> Result<TypedExpr> {
    let map = &call.arguments[0];
    let element = entry_types(map)?[part].clone();
    let expr = with_types(call.function(), [&element]).of([map.cells()]);
    Ok(TypedExpr::of_type(expr, ColumnType::list_of(element)))
}

fn list<'a>(
    part: fn(&Maps<'a>) -> Lists<'a>,
    element: &ColumnType,
    arguments: &dyn Arguments<'a>,
) -> Result<Vector<'a>> {
    let scratch = arguments.scratch();
    let lists = part(&Maps::of(&arguments.vector(0)?, scratch)?);
    lists
        .spelt_as(element, scratch)?
        .into_vector(element, scratch)
}

/// No key may be NULL, and none may come twice in a row's list.
pub(super) fn check_keys<'a>(keys: &Lists<'a>, scratch: &'a Bump) -> Result<()> {
    let cells = scratch.alloc_slice_copy(keys.elements.cells(scratch)?);
    for row in 0..keys.rows() {
        let own = &mut cells[keys.range(row)];
        if own.iter().any(|key| key.is_null()) {
            let error = Error::data("a map's key is NULL").fix("give it a value with coalesce");
            return Err(error.in_row(row));
        }
        own.sort_unstable_by_key(|key| key.bytes());
        if let Some(pair) = own.windows(2).find(|pair| pair[0] == pair[1]) {
            let cause = format!("a map has the key {} twice", quoted(pair[0].bytes()));
            let fix = "keep such entries in a list, or leave their rows out with CASE or WHERE";
            return Err(Error::data(cause).fix(fix).in_row(row));
        }
    }
    Ok(())
}
