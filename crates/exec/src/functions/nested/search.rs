//! Looking through a list: `array_contains`, `array_min` and `array_max`.

use arrow_array::BooleanArray;
use inventory::submit as register;
use mapjoin_plan::{TypedExpr, comparable, with_types};
use mapjoin_types::{ColumnType, Result, Type, Vector, is_valid};

use super::call::{element_type, equality_keys, lists, parts_at, typed};
use super::rearrange::{ordered_element, ranks};
use crate::functions::{Arguments, Definition, ScalarCall};

register!(
    Definition::custom(&["array_contains"], 2..=2, bind_contains)
        .prepared_by(|call| typed(call, contains))
);
register!(
    Definition::custom(&["array_min"], 1..=1, bind_extreme)
        .prepared_by(|call| typed(call, |[element], arguments| extreme(
            element, false, arguments
        )))
);
register!(
    Definition::custom(&["array_max"], 1..=1, bind_extreme)
        .prepared_by(|call| typed(call, |[element], arguments| extreme(
            element, true, arguments
        )))
);

fn bind_contains(call: &ScalarCall) -> Result<TypedExpr> {
    let list = &call.arguments[0];
    let sought = call.arguments[1].canonical();
    let element = element_type(list)?;
    let common = comparable(&element, &sought.column_type)?;
    let function = with_types(call.function(), [&element, &sought.column_type, &common]);
    Ok(TypedExpr::new(
        function.of([list.cells(), sought.cells()]),
        Type::Bool,
    ))
}

/// As with `IN`, a list that lacks the value but has a NULL gives NULL.
fn contains<'a>(
    [element, sought, common]: &[ColumnType; 3],
    arguments: &dyn Arguments<'a>,
) -> Result<Vector<'a>> {
    let lists = lists(element, arguments)?;
    let keys = equality_keys(&lists.elements, [element, common], arguments);
    let keys = keys.map_err(|error| lists.blame(error))?;
    let sought = equality_keys(&arguments.vector(1)?, [sought, common], arguments)?;
    let result = |row: usize| {
        let own = &keys[lists.range(row)];
        let is_found = own.iter().any(|&key| key == sought[row] && !key.is_null());
        let is_known = is_found || !own.iter().any(|key| key.is_null());
        let has_arguments = is_valid(lists.validity.as_ref(), row) && !sought[row].is_null();
        (has_arguments && is_known).then_some(is_found)
    };
    let results: BooleanArray = (0..lists.rows()).map(result).collect();
    Ok(Vector::flat(results))
}

fn bind_extreme(call: &ScalarCall) -> Result<TypedExpr> {
    let list = &call.arguments[0];
    let element = ordered_element(list)?;
    let expr = with_types(call.function(), [&element]).of([list.cells()]);
    Ok(TypedExpr::of_type(expr, element))
}

/// It passes over NULLs.
fn extreme<'a>(
    element: &ColumnType,
    is_greatest: bool,
    arguments: &dyn Arguments<'a>,
) -> Result<Vector<'a>> {
    let lists = lists(element, arguments)?;
    let ranks = ranks(&lists, element, arguments)?;
    let winner = |row: usize| {
        let known = lists.range(row).filter(|&at| ranks[at].is_some());
        let found = match is_greatest {
            true => known.max_by_key(|&at| ranks[at]),
            false => known.min_by_key(|&at| ranks[at]),
        };
        found.map(|at| at as u32)
    };
    let positions: Vec<_> = (0..lists.rows()).map(winner).collect();
    parts_at(&lists.elements, &positions, arguments)
}
