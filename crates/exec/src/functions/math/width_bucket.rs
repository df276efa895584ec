//! `width_bucket(value, start, end, count)`: which of so many equal parts of a range holds a value.

use arrow_array::Int64Array;
use inventory::submit as register;
use mapjoin_types::Type::{Float, Int};
use mapjoin_types::{Result, Vector, is_valid};

use super::floats::{floats, of_numbers};
use crate::functions::{Arguments, Definition};

register!(
    Definition::new(&["width_bucket"], &[Float, Float, Float, Int], Int, buckets)
        .bound_by(|call| of_numbers(call, Int))
);

fn buckets<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let values = floats(arguments, 0)?;
    let starts = floats(arguments, 1)?;
    let ends = floats(arguments, 2)?;
    let counts = arguments.integers(3)?;
    let validity = arguments.validity()?;
    let results = (0..arguments.rows()).map(|row| {
        let found = bucket(
            values.value(row),
            starts.value(row),
            ends.value(row),
            counts[row],
        );
        found.filter(|_| is_valid(validity.as_ref(), row))
    });
    Ok(Vector::flat(results.collect::<Int64Array>()))
}

/// They count from 1. What comes before the start is in 0, and from the end on in `count + 1`.
fn bucket(value: f64, start: f64, end: f64, count: i64) -> Option<i64> {
    let width = end - start;
    if !(1..i64::MAX).contains(&count) || value.is_nan() || !width.is_finite() || width == 0.0 {
        return None;
    }
    let direction = width.signum();
    Some(if value * direction < start * direction {
        0
    } else if value * direction >= end * direction {
        count + 1
    } else {
        ((count as f64 * (value - start) / width) as i64).min(count - 1) + 1
    })
}
