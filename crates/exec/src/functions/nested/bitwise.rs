//! The operators `&`, `|` and `^`, on whole numbers of 64 bits.

use inventory::submit as register;
use mapjoin_types::{Result, Vector};

use crate::functions::{Arguments, Definition};

register!(Definition::hidden(&["bitwise and"]).evaluated_by(|sides| each(sides, |a, b| a & b)));
register!(Definition::hidden(&["bitwise or"]).evaluated_by(|sides| each(sides, |a, b| a | b)));
register!(Definition::hidden(&["bitwise xor"]).evaluated_by(|sides| each(sides, |a, b| a ^ b)));

#[inline(always)]
fn each<'a>(sides: &dyn Arguments<'a>, operator: impl Fn(i64, i64) -> i64) -> Result<Vector<'a>> {
    let left = sides.integers(0)?;
    let right = sides.integers(1)?;
    sides.map_to_integers(|row| operator(left[row], right[row]))
}
