//! Moves moments by days, months and intervals.

use chrono::Months;
use inventory::submit as register;
use mapjoin_plan::{Expr, Function, NamedFunction, Operator, TypedExpr, arithmetic};
use mapjoin_types::date::{Zone, civil};
use mapjoin_types::{Error, ReadAs, Result, Type, Vector};

use super::difference::days_between;
use super::moments::{Moments, instant_offset, ticks, times, timestamp};
use super::parts::start_of;
use super::unit::{Length, Unit};
use super::unix::{from_unix_micros, unix_micros};
use crate::functions::{Arguments, Definition, ScalarCall};

register!(
    Definition::custom(&["date_add", "dateadd", "date_sub"], 2..=2, bind_days)
        .evaluated_by(add_days)
);
register!(Definition::custom(&["add_months"], 2..=2, bind_months).evaluated_by(add_months));
register!(Definition::custom(&["last_day"], 1..=1, bind_last_day));

fn bind_days(call: &ScalarCall) -> Result<TypedExpr> {
    let moment = &call.arguments[0];
    let sign = if call.name == "date_sub" { -1 } else { 1 };
    let days = times(&call.arguments[1], sign)?;
    moment.temporal()?;
    shift_days(&moment.cast(Type::Date), &days)
}

fn bind_months(call: &ScalarCall) -> Result<TypedExpr> {
    shift(
        &call.arguments[0],
        &call.arguments[1],
        Unit::Month,
        call.zone,
    )
}

fn bind_last_day(call: &ScalarCall) -> Result<TypedExpr> {
    let first_day = start_of(Unit::Month, &call.arguments[0])?;
    let next_month = shift(&first_day, &TypedExpr::integer(1), Unit::Month, call.zone)?;
    shift_days(&next_month, &TypedExpr::integer(-1))
}

fn add_days<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let moments = Moments::of(arguments)?;
    let counts = arguments.integers(1)?;
    moments.moved(|row, day, time| timestamp(day.checked_add(counts[row].try_into().ok()?)?, time))
}

fn add_months<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let moments = Moments::of(arguments)?;
    let counts = arguments.integers(1)?;
    moments.moved(|row, day, time| {
        let months = Months::new(counts[row].unsigned_abs().try_into().ok()?);
        let moved = match counts[row] {
            ..0 => civil(day)?.checked_sub_months(months),
            _ => civil(day)?.checked_add_months(months),
        };
        timestamp(moved?.to_epoch_days(), time)
    })
}

/// An array of dates, of timestamps, or of whichever each cell is.
fn calendar_operand(moment: &TypedExpr) -> Result<Expr> {
    Ok(match moment.temporal()? {
        Type::Dynamic => moment.read(ReadAs::DateOrTimestamp),
        ty => moment.to(ty),
    })
}

fn shift_on_calendar(function: &str, moment: &TypedExpr, count: &TypedExpr) -> Result<TypedExpr> {
    count.numeric()?;
    let moved = NamedFunction::new(function).of([calendar_operand(moment)?, count.to(Type::Int)]);
    Ok(TypedExpr::new(moved, moment.temporal()?))
}

fn shift_days(moment: &TypedExpr, days: &TypedExpr) -> Result<TypedExpr> {
    shift_on_calendar("date_add", moment, days)
}

fn shift_micros(moment: &TypedExpr, micros: &TypedExpr, zone: &Zone) -> Result<TypedExpr> {
    let sum = arithmetic('+', &ticks(moment, Type::Timestamp)?, micros)?;
    let on_clock = Function::Reinterpret(Type::Timestamp).of([sum.to(Type::Int)]);
    let Some(offset) = instant_offset(moment, zone) else {
        return Ok(TypedExpr::new(on_clock, Type::Timestamp));
    };
    // Hours after an instant really pass, also when the clock is changed.
    let elapsed = from_unix_micros(&arithmetic('+', &unix_micros(moment), micros)?);
    let has_no_zone = Function::IsNull.of([offset.expr]);
    let either = Function::Case.of([has_no_zone, on_clock, elapsed.expr]);
    Ok(TypedExpr::new(either, Type::Timestamp))
}

fn shift(moment: &TypedExpr, count: &TypedExpr, unit: Unit, zone: &Zone) -> Result<TypedExpr> {
    match unit.length() {
        Length::Months(months) => shift_on_calendar("add_months", moment, &times(count, months)?),
        Length::Days(days) => shift_days(moment, &times(count, days)?),
        Length::Micros(micros) => shift_micros(moment, &times(count, micros)?, zone),
    }
}

/// `moment + INTERVAL count unit`.
pub fn add_interval(
    moment: &TypedExpr,
    count: &TypedExpr,
    unit: &str,
    zone: &Zone,
) -> Result<TypedExpr> {
    shift(moment, count, Unit::parse(unit)?, zone)
}

/// `+` and `-` work on numbers, on a date and a number of days, and on two dates. With text, each
/// row decides which.
pub fn plus_or_minus(left: &TypedExpr, right: &TypedExpr, is_minus: bool) -> Result<TypedExpr> {
    let may_be_moment =
        |side: &TypedExpr| side.is_moment() || (side.ty().is_text() && side.literal().is_none());
    let may_be_days = |side: &TypedExpr| {
        !side.is_moment()
            && side
                .numeric()
                .is_ok_and(|ty| ty.is_exact() && ty.scale() == 0)
    };
    let row_by_row = |operands: [Expr; 2]| {
        let operator = if is_minus {
            Operator::Subtract
        } else {
            Operator::Add
        };
        TypedExpr::new(
            Function::Arithmetic(operator, Type::Dynamic).of(operands),
            Type::Dynamic,
        )
    };
    let operand = |side: &TypedExpr| match side.is_moment() {
        true => calendar_operand(side),
        false if may_be_moment(side) => Ok(side.read(ReadAs::NumberOrDate)),
        false => Ok(side.to(Type::Number)),
    };
    match (left.is_moment(), right.is_moment()) {
        (true, true) if is_minus && [left.temporal()?, right.temporal()?] == [Type::Date; 2] => {
            days_between(right, left)
        }
        (true, false) if is_minus && may_be_moment(right) => {
            Ok(row_by_row([operand(left)?, operand(right)?]))
        }
        (true, false) => shift_days(left, &times(right, if is_minus { -1 } else { 1 })?),
        (false, true) if !is_minus => shift_days(right, left),
        (false, true) if may_be_moment(left) && right.temporal()? == Type::Date => {
            Ok(row_by_row([calendar_operand(left)?, operand(right)?]).cast(Type::Int))
        }
        (false, false) => {
            let may_shift =
                |moment: &TypedExpr, days: &TypedExpr| may_be_moment(moment) && may_be_days(days);
            if may_shift(left, right) || (!is_minus && may_shift(right, left)) {
                return Ok(row_by_row([operand(left)?, operand(right)?]));
            }
            arithmetic(if is_minus { '-' } else { '+' }, left, right)
        }
        _ => Err(
            Error::usage("dates and timestamps cannot be combined like this")
                .fix("use datediff, date_diff or an INTERVAL"),
        ),
    }
}
