//! `lpad`, `rpad`, `repeat` and `space`.

use inventory::submit as register;
use mapjoin_plan::TypedExpr;
use mapjoin_types::Type::{Int, Text};
use mapjoin_types::{Result, Vector};

use super::cells::{characters, check_size, length, push_chars, rewrite, text};
use crate::functions::kernel::Evaluate;
use crate::functions::{Arguments, Definition, ScalarCall};

register!(padding(&["lpad"], pad::<true>));
register!(padding(&["rpad"], pad::<false>));
register!(Definition::new(&["repeat"], &[Text, Int], Text, repeat));
register!(Definition::custom(&["space"], 1..=1, |call| {
    call.bind("repeat", &[TypedExpr::text(" "), call.arguments[0].clone()])
}));

const fn padding(names: &'static [&'static str], evaluate: Evaluate) -> Definition {
    Definition::new(names, &[Text, Int, Text], Text, evaluate)
        .argument_counts(2..=3)
        .bound_by(bind_padding)
}

fn bind_padding(call: &ScalarCall) -> Result<TypedExpr> {
    match call.arguments {
        [_, _] => call.bind(
            call.name,
            &[call.arguments, &[TypedExpr::text(" ")]].concat(),
        ),
        _ => Ok(call.returning(Text)),
    }
}

fn pad<'a, const AT_START: bool>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let lengths = arguments.integers(1)?;
    let fillers = arguments.cells(2)?;
    rewrite(arguments, |row, cell, out| {
        let kept = characters(cell, 0, lengths[row]);
        let missing = lengths[row].saturating_sub(length(cell)).max(0) as usize;
        check_size(missing)?;
        let filler = text(fillers[row]).chars().cycle().take(missing);
        if AT_START {
            push_chars(out, filler);
            out.push_cell(kept);
        } else {
            out.push_cell(kept);
            push_chars(out, filler);
        }
        Ok(())
    })
}

fn repeat<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let counts = arguments.integers(1)?;
    rewrite(arguments, |row, cell, out| {
        let count = if cell.is_empty() {
            0
        } else {
            counts[row].max(0) as usize
        };
        check_size(count.saturating_mul(cell.len()))?;
        (0..count).for_each(|_| out.push_cell(cell));
        Ok(())
    })
}
