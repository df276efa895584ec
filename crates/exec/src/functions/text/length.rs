//! `length`, `octet_length` and `bit_length`.

use inventory::submit as register;
use mapjoin_plan::{TypedExpr, arithmetic};
use mapjoin_types::Type::{Int, Text};
use mapjoin_types::{Result, Vector};

use super::cells;
use crate::functions::{Arguments, Definition};

const LENGTH: &[&str] = &["length", "len", "char_length", "character_length"];

register!(Definition::new(LENGTH, &[Text], Int, length));
register!(Definition::new(
    &["octet_length"],
    &[Text],
    Int,
    octet_length
));
register!(Definition::custom(&["bit_length"], 1..=1, |call| {
    let bytes = call.bind("octet_length", call.arguments)?;
    arithmetic('*', &bytes, &TypedExpr::integer(8))
}));

fn length<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let texts = arguments.cells(0)?;
    arguments.map_to_integers(|row| cells::length(texts[row]))
}

fn octet_length<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let texts = arguments.cells(0)?;
    arguments.map_to_integers(|row| texts[row].len() as i64)
}
