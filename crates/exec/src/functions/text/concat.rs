//! `concat` and `concat_ws`.

use inventory::submit as register;
use mapjoin_plan::TypedExpr;
use mapjoin_scan::Cell;
use mapjoin_types::Type::{List, Text};
use mapjoin_types::{Result, Vector, map_cells};

use super::cells::{check_size, rewrite};
use crate::functions::nested::joined_or_null;
use crate::functions::registry::ANY;
use crate::functions::{Arguments, Definition, ScalarCall};

register!(Definition::new(&["concat"], &[Text], Text, concat).argument_counts(1..=ANY));
register!(
    Definition::new(&["concat_ws"], &[Text], Text, concat_with)
        .argument_counts(1..=ANY)
        .bound_by(bind_with)
);

fn texts_from<'a>(first: usize, arguments: &dyn Arguments<'a>) -> Result<Vec<&'a [Cell<'a>]>> {
    let positions = first..arguments.count();
    positions
        .map(|position| arguments.cells(position))
        .collect()
}

fn concat<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let parts = texts_from(0, arguments)?;
    rewrite(arguments, |row, _, out| {
        parts.iter().for_each(|part| out.push_cell(part[row]));
        Ok(())
    })
}

/// A list stands for its elements.
fn bind_with(call: &ScalarCall) -> Result<TypedExpr> {
    let separator = &call.arguments[0];
    let mut inputs = vec![separator.shown()];
    for part in &call.arguments[1..] {
        inputs.push(match part.ty() {
            List => joined_or_null(part, separator)?,
            _ => part.shown(),
        });
    }
    Ok(TypedExpr::new(call.function().of(inputs), Text))
}

/// The first argument goes between those of the others that are not NULL.
fn concat_with<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let separators = arguments.cells(0)?;
    let parts = texts_from(1, arguments)?;
    let results = map_cells(separators, arguments.scratch(), |row, separator, out| {
        let mut before = Cell::empty();
        for part in parts.iter().filter(|part| !part[row].is_null()) {
            out.push_cell(before);
            out.push_cell(part[row]);
            before = separator;
        }
        check_size(out.len()).map(|()| None)
    });
    results.map(Vector::Cells)
}
