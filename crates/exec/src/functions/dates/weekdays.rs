//! Days of the week: `weekday` and `next_day`.

use inventory::submit as register;
use mapjoin_plan::TypedExpr;
use mapjoin_scan::Cell;
use mapjoin_types::Type::{Date, Int};
use mapjoin_types::{Error, Result, Vector, quoted};

use super::moments::{Moments, timestamp};
use crate::functions::{Arguments, Definition, ScalarCall};

register!(
    Definition::new(&["weekday"], &[Date], Int, |arguments| {
        Ok(Vector::flat(Moments::of(arguments)?.by_day(since_monday)))
    })
    .bound_by(|call| call.arguments[0].temporal().map(|_| call.returning(Int)))
);
register!(Definition::custom(&["next_day"], 2..=2, bind_next_day).evaluated_by(next_day));

const NAMES: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];

#[inline(always)]
fn since_monday(day: i32) -> i32 {
    (day + 3).rem_euclid(7)
}

/// Monday is 0. A name may be cut short to two letters or three.
fn number_of(name: &[u8]) -> Result<i32> {
    let is_named = |known: &&str| {
        let forms = [&known[..2], &known[..3], known];
        forms
            .iter()
            .any(|form| form.as_bytes().eq_ignore_ascii_case(name))
    };
    let found = NAMES.iter().position(is_named).map(|number| number as i32);
    found.ok_or_else(|| Error::data(format!("{} is not a day of the week", quoted(name))))
}

fn bind_next_day(call: &ScalarCall) -> Result<TypedExpr> {
    let [moment, name] = [&call.arguments[0], &call.arguments[1]];
    moment.temporal()?;
    let next = call.function().of([moment.to(Date), name.cells()]);
    Ok(TypedExpr::new(next, Date))
}

/// The first such day after the date.
fn next_day<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let number = |(row, name): (usize, &Cell)| match name.is_null() {
        true => Ok(0),
        false => number_of(name.bytes()).map_err(|error| error.in_row(row)),
    };
    let names = arguments.cells(1)?.iter().enumerate();
    let wanted: Vec<i32> = names.map(number).collect::<Result<_>>()?;
    Moments::of(arguments)?.moved(|row, day, _| {
        let ahead = (wanted[row] - since_monday(day) - 1).rem_euclid(7) + 1;
        timestamp(day + ahead, 0)
    })
}
