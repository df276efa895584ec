//! `substr`, `left`, `right` and `overlay`.

use inventory::submit as register;
use mapjoin_plan::{Comparison, TypedExpr, arithmetic, case, compare};
use mapjoin_types::Type::{Int, Text};
use mapjoin_types::{Result, Vector};

use super::cells::{characters, length, narrow};
use crate::functions::{Arguments, Definition, ScalarCall};

register!(
    Definition::new(&["substr", "substring"], &[Text, Int], Text, substring).argument_counts(2..=3)
);
register!(Definition::new(&["left"], &[Text, Int], Text, left));
register!(Definition::new(&["right"], &[Text, Int], Text, right));
register!(Definition::custom(&["overlay"], 3..=4, bind_overlay));

/// A negative start counts from the end. Without a length, it takes the rest.
fn substring<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let starts = arguments.integers(1)?;
    let lengths = arguments.optional_integers(2)?;
    narrow(arguments, |row, cell| {
        let start = match starts[row] {
            from_end @ ..0 => length(cell).saturating_add(from_end),
            start => start.max(1) - 1,
        };
        let end = lengths.map_or(i64::MAX, |lengths| start.saturating_add(lengths[row]));
        characters(cell, start, end)
    })
}

/// A negative count says how many characters to leave out, here and in [`right`].
fn left<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let counts = arguments.integers(1)?;
    narrow(arguments, |row, cell| match counts[row] {
        left_out @ ..0 => characters(cell, 0, length(cell) + left_out),
        count => characters(cell, 0, count),
    })
}

fn right<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let counts = arguments.integers(1)?;
    narrow(arguments, |row, cell| match counts[row] {
        left_out @ ..0 => characters(cell, left_out.saturating_neg(), i64::MAX),
        count => characters(cell, length(cell) - count, i64::MAX),
    })
}

/// From a position on, so many characters give way to a replacement: by default as many as it has.
fn bind_overlay(call: &ScalarCall) -> Result<TypedExpr> {
    let [subject, replacement, start] = [0, 1, 2].map(|position| &call.arguments[position]);
    let one = TypedExpr::integer(1);
    let mut replaced = call.bind("length", std::slice::from_ref(replacement))?;
    if let Some(count) = call.arguments.get(3) {
        let is_negative = compare(Comparison::Less, count, &TypedExpr::integer(0))?;
        replaced = case(vec![is_negative], &[replaced, count.cast(Int)])?;
    }
    let kept = arithmetic('-', start, &one)?;
    let before = call.bind("substr", &[subject.clone(), one, kept])?;
    let resumed = arithmetic('+', start, &replaced)?;
    let after = call.bind("substr", &[subject.clone(), resumed])?;
    call.bind("concat", &[before, replacement.clone(), after])
}
