//! A list's elements as one text: `array_join`, and the lists among the arguments of `concat_ws`.

use inventory::submit as register;
use mapjoin_plan::{Expr, NamedFunction, TypedExpr, with_types};
use mapjoin_scan::Cell;
use mapjoin_types::{ColumnType, Result, TextBuilder, Type, Vector, is_valid};

use super::call::{element_type, lists, typed};
use crate::functions::text::check_size;
use crate::functions::{Arguments, Definition, ScalarCall};

register!(
    Definition::custom(&["array_join", "array_to_string"], 2..=3, bind)
        .prepared_by(|call| typed(call, |[element], arguments| join(element, false, arguments)))
);
register!(
    Definition::hidden(&["joined or null"])
        .prepared_by(|call| typed(call, |[element], arguments| join(element, true, arguments)))
);

fn bind(call: &ScalarCall) -> Result<TypedExpr> {
    let function = with_types(call.function(), [&element_type(&call.arguments[0])?]);
    let inputs: Vec<Expr> = call.arguments.iter().map(TypedExpr::shown).collect();
    Ok(TypedExpr::new(function.of(inputs), Type::Text))
}

/// Like `array_join`, but NULL where there is nothing to join.
pub(in crate::functions) fn joined_or_null(
    list: &TypedExpr,
    separator: &TypedExpr,
) -> Result<Expr> {
    let function = with_types(NamedFunction::new("joined or null"), [&element_type(list)?]);
    Ok(function.of([list.cells(), separator.shown()]))
}

/// NULL elements are left out, unless a third argument stands in for them.
fn join<'a>(
    element: &ColumnType,
    nothing_is_null: bool,
    arguments: &dyn Arguments<'a>,
) -> Result<Vector<'a>> {
    let scratch = arguments.scratch();
    let lists = lists(element, arguments)?;
    let elements = lists.elements.cells(scratch)?;
    let separators = arguments.cells(1)?;
    let stand_ins = (arguments.count() > 2)
        .then(|| arguments.cells(2))
        .transpose()?;
    let validity = arguments.validity()?;
    let mut text = TextBuilder::new(lists.rows());
    for (row, &separator) in separators.iter().enumerate() {
        let stand_in = stand_ins.map_or(Cell::null(), |cells| cells[row]);
        let own = elements[lists.range(row)].iter();
        let shown = own.map(|&cell| if cell.is_null() { stand_in } else { cell });
        let mut before = Cell::null();
        for cell in shown.filter(|cell| !cell.is_null()) {
            text.bytes.push_all(&[before, cell]);
            check_size(text.bytes.len())?;
            before = separator;
        }
        let has_arguments = [&lists.validity, &validity].map(|all| is_valid(all.as_ref(), row));
        match has_arguments.contains(&false) || (nothing_is_null && before.is_null()) {
            true => text.null(),
            false => text.end(),
        }
    }
    Ok(Vector::Cells(text.finish(scratch)))
}
