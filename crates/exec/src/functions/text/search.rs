//! Whether and where one text stands in another.

use inventory::submit as register;
use mapjoin_plan::{Comparison, TypedExpr, compare};
use mapjoin_scan::Cell;
use mapjoin_types::Type::{Bool, Int, Text};
use mapjoin_types::{Result, Vector};

use super::cells::{characters, length};
use crate::functions::{Arguments, Definition};

register!(Definition::new(
    &["instr", "strpos"],
    &[Text; 2],
    Int,
    position
));
register!(Definition::new(
    &["starts_with", "startswith"],
    &[Text; 2],
    Bool,
    starts_with
));
register!(Definition::new(
    &["ends_with", "endswith"],
    &[Text; 2],
    Bool,
    ends_with
));

register!(
    Definition::new(&["locate", "position"], &[Text, Text, Int], Int, locate)
        .argument_counts(2..=3)
);
register!(Definition::new(
    &["find_in_set"],
    &[Text; 2],
    Int,
    find_in_set
));

register!(Definition::custom(&["contains"], 2..=2, |call| {
    let position = call.bind("instr", call.arguments)?;
    let is_found = compare(Comparison::Greater, &position, &TypedExpr::integer(0))?;
    Ok(TypedExpr::new(is_found, Bool))
}));

/// Zero if it is not there.
#[inline(always)]
fn position_in(text: Cell, needle: Cell) -> i64 {
    text.find(needle)
        .map_or(0, |at| 1 + length(text.slice(0, at)))
}

fn position<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let texts = arguments.cells(0)?;
    let needles = arguments.cells(1)?;
    arguments.map_to_integers(|row| position_in(texts[row], needles[row]))
}

/// The needle comes first, and the third argument is the position to search from.
fn locate<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let needles = arguments.cells(0)?;
    let texts = arguments.cells(1)?;
    let starts = arguments.optional_integers(2)?;
    arguments.map_to_integers(|row| {
        let skipped = match starts.map_or(1, |starts| starts[row]) {
            ..1 => return 0,
            _ if needles[row].is_empty() => return 1,
            start => start - 1,
        };
        match position_in(characters(texts[row], skipped, i64::MAX), needles[row]) {
            0 => 0,
            position => skipped + position,
        }
    })
}

/// Which item it is of a list with commas, or zero.
fn find_in_set<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let items = arguments.cells(0)?;
    let lists = arguments.cells(1)?;
    arguments.map_to_integers(|row| {
        let mut listed = lists[row].bytes().split(|&byte| byte == b',');
        let found = listed.position(|item| item == items[row].bytes());
        found.map_or(0, |position| position as i64 + 1)
    })
}

fn starts_with<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let texts = arguments.cells(0)?;
    let starts = arguments.cells(1)?;
    arguments.map_to_booleans(|row| texts[row].get(0, starts[row].len()) == Some(starts[row]))
}

fn ends_with<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let texts = arguments.cells(0)?;
    let ends = arguments.cells(1)?;
    arguments.map_to_booleans(|row| texts[row].bytes().ends_with(ends[row].bytes()))
}
