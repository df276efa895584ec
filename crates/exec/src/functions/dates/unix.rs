//! Time since 1970 in UTC, to and from the run's clock, and the present.

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, TimestampMicrosecondType};
use inventory::submit as register;
use mapjoin_plan::{NamedFunction, Setting, TypedExpr, whole_quotient};
use mapjoin_types::date::{Moment, SECOND, is_in_calendar};
use mapjoin_types::{ReadAs, Result, Type, Vector};

use super::moments::{out_of_range, ticks, times};
use super::parse::with_pattern;
use crate::functions::{Arguments, Definition, ScalarCall};

register!(Definition::custom(
    &["unix_timestamp", "to_unix_timestamp", "epoch"],
    1..=2,
    |call| since_1970(call, SECOND)
));
register!(Definition::custom(
    &["unix_seconds", "unix_millis", "unix_micros"],
    1..=1,
    |call| since_1970(call, micros_in_unit(call.name))
));
const FROM_UNIX: &[&str] = &["timestamp_micros", "timestamp_millis", "timestamp_seconds"];
register!(Definition::custom(FROM_UNIX, 1..=1, from_units).evaluated_by(on_clock));
register!(Definition::custom(&["unix_date"], 1..=1, |call| {
    ticks(&call.arguments[0], Type::Date)
}));
register!(Definition::custom(
    &["date_from_unix_date"],
    1..=1,
    from_days
));
register!(Definition::custom(
    &["current_timestamp", "now"],
    0..=0,
    now
));
register!(Definition::custom(
    &["current_date", "curdate"],
    0..=0,
    today
));

pub(super) fn unix_micros(moment: &TypedExpr) -> TypedExpr {
    TypedExpr::new(moment.read(ReadAs::UnixMicros), Type::Int)
}

pub(super) fn from_unix_micros(micros: &TypedExpr) -> TypedExpr {
    let timestamp = NamedFunction::new("timestamp_micros").of([micros.to(Type::Int)]);
    TypedExpr::new(timestamp, Type::Timestamp)
}

pub(super) fn from_unix_seconds(seconds: &TypedExpr) -> Result<TypedExpr> {
    Ok(from_unix_micros(&times(seconds, SECOND)?))
}

/// Of the unit that a function's name ends in.
fn micros_in_unit(name: &str) -> i64 {
    match name.rsplit('_').next() {
        Some("seconds") => SECOND,
        Some("millis") => SECOND / 1000,
        _ => 1,
    }
}

fn from_units(call: &ScalarCall) -> Result<TypedExpr> {
    let micros = times(&call.arguments[0], micros_in_unit(call.name))?;
    Ok(from_unix_micros(&micros))
}

fn from_days(call: &ScalarCall) -> Result<TypedExpr> {
    let first_day = TypedExpr::text("1970-01-01");
    call.bind("date_add", &[first_day, call.arguments[0].clone()])
}

/// Whole units of so many microseconds, rounded down.
fn since_1970(call: &ScalarCall, unit: i64) -> Result<TypedExpr> {
    let micros = unix_micros(&with_pattern(call)?);
    let digits = -i64::from(unit.ilog10());
    let to_whole_units = NamedFunction::new("floor").with(Setting::Number(digits));
    let micros = TypedExpr::new(to_whole_units.of([micros.expr]), Type::Decimal(0));
    whole_quotient(&micros, &TypedExpr::integer(unit))
}

fn now(_: &ScalarCall) -> Result<TypedExpr> {
    let elapsed = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    from_unix_seconds(&TypedExpr::integer(elapsed.as_secs() as i64))
}

fn today(call: &ScalarCall) -> Result<TypedExpr> {
    Ok(now(call)?.cast(Type::Date))
}

fn on_clock<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let zone = arguments.zone();
    let timestamp = |micros| {
        let moment = zone.localize(Moment {
            offset: Some(0),
            ..Moment::of_ticks(micros, SECOND)
        });
        is_in_calendar(moment.day)
            .then(|| moment.timestamp())
            .ok_or_else(out_of_range)
    };
    let micros = arguments.array(0)?;
    let micros = micros.as_primitive::<Int64Type>();
    Ok(Vector::flat(
        micros.try_unary::<_, TimestampMicrosecondType, _>(timestamp)?,
    ))
}
