//! The bits of whole numbers, of which each has 64. As in Java, a shift's distance wraps around.

use inventory::submit as register;
use mapjoin_types::Type::Int;
use mapjoin_types::{Result, Vector};

use super::floats::of_numbers;
use crate::functions::kernel::Evaluate;
use crate::functions::{Arguments, Definition};

register!(of_integers(&["shiftleft"], 2, |arguments| {
    shift(arguments, i64::wrapping_shl)
}));
register!(of_integers(&["shiftright"], 2, |arguments| {
    shift(arguments, i64::wrapping_shr)
}));
register!(of_integers(&["shiftrightunsigned"], 2, |arguments| {
    shift(arguments, |value, by| {
        (value as u64).wrapping_shr(by) as i64
    })
}));
register!(of_integers(&["bit_count"], 1, count_bits));

const fn of_integers(
    names: &'static [&'static str],
    count: usize,
    evaluate: Evaluate,
) -> Definition {
    Definition::new(names, &[Int], Int, evaluate)
        .argument_counts(count..=count)
        .bound_by(|call| of_numbers(call, Int))
}

fn shift<'a>(arguments: &dyn Arguments<'a>, apply: impl Fn(i64, u32) -> i64) -> Result<Vector<'a>> {
    let values = arguments.integers(0)?;
    let distances = arguments.integers(1)?;
    arguments.map_to_integers(|row| apply(values[row], distances[row] as u32))
}

fn count_bits<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let values = arguments.integers(0)?;
    arguments.map_to_integers(|row| values[row].count_ones().into())
}
