//! Date functions. Most are arithmetic on days or microseconds.

use mapjoin_plan::{DateFunction, Expr, Function, Rounding, Unit};
use mapjoin_values::date::{DAY, SECOND, checked_pattern};
use mapjoin_values::{Cast, Error, Result, Spelling, Type, quoted};
use sqlparser::ast::Interval;

use super::Binder;
use super::functions::{Family, literal, takes};
use super::scope::Scope;
use crate::typed::{Typed, arithmetic};

fn unit(word: &str) -> Result<Unit> {
    Ok(match word.to_lowercase().trim().trim_end_matches('s') {
        "year" | "yyyy" | "yy" => Unit::Year,
        "quarter" | "q" => Unit::Quarter,
        "month" | "mon" | "mm" => Unit::Month,
        "week" | "weekofyear" | "isoweek" => Unit::Week,
        "day" | "dd" | "dayofmonth" => Unit::Day,
        "doy" | "dayofyear" => Unit::DayOfYear,
        "dow" => Unit::DayOfWeek,
        "hour" => Unit::Hour,
        "minute" => Unit::Minute,
        "second" => Unit::Second,
        _ => return Err(Error::usage(format!("the unit {} is not supported", quoted(word)))),
    })
}

/// The days of a date, or the microseconds of a timestamp.
fn ticks(moment: &Typed, ty: Type) -> Result<Typed> {
    moment.temporal()?;
    Ok(Typed::new(Function::Reinterpret(Type::Int).of([moment.to(ty)]), Type::Int))
}

fn from_ticks(ticks: &Typed, ty: Type) -> Typed {
    Typed::new(Function::Reinterpret(ty).of([ticks.to(Type::Int)]), ty)
}

fn times(value: &Typed, factor: i64) -> Result<Typed> {
    arithmetic('*', value, &Typed::integer(factor))
}

fn part(unit: Unit, moment: &Typed) -> Result<Typed> {
    moment.temporal()?;
    Ok(Typed::new(
        Function::Date(DateFunction::Part(unit)).of([moment.to(if unit >= Unit::Hour {
            Type::Timestamp
        } else {
            Type::Date
        })]),
        Type::Int,
    ))
}

fn truncate(unit: Unit, moment: &Typed) -> Result<Typed> {
    moment.temporal()?;
    let ty = if unit >= Unit::Hour { Type::Timestamp } else { Type::Date };
    Ok(Typed::new(Function::Date(DateFunction::Truncate(unit)).of([moment.to(ty)]), ty))
}

/// A unit as months, or else as microseconds.
fn length(unit: Unit) -> Result<i64, i64> {
    match unit {
        Unit::Year => Ok(12),
        Unit::Quarter => Ok(3),
        Unit::Month => Ok(1),
        Unit::Week => Err(7 * DAY),
        Unit::Day | Unit::DayOfYear | Unit::DayOfWeek => Err(DAY),
        Unit::Hour => Err(3600 * SECOND),
        Unit::Minute => Err(60 * SECOND),
        Unit::Second => Err(SECOND),
    }
}

fn shift(moment: &Typed, count: &Typed, unit: Unit) -> Result<Typed> {
    let ty = if unit >= Unit::Hour { Type::Timestamp } else { moment.temporal()? };
    match length(unit) {
        Ok(months) => Ok(Typed::new(
            Function::Date(DateFunction::AddMonths).of([moment.to(ty), times(count, months)?.to(Type::Int)]),
            ty,
        )),
        Err(micros) => Ok(from_ticks(
            &arithmetic(
                '+',
                &ticks(moment, ty)?,
                &times(count, if ty == Type::Date { micros / DAY } else { micros })?,
            )?,
            ty,
        )),
    }
}

/// How many of the unit's boundaries lie between two moments.
fn difference(unit: Unit, start: &Typed, end: &Typed) -> Result<Typed> {
    let number = |moment: &Typed| match length(unit) {
        Ok(12) => part(Unit::Year, moment),
        Ok(months) => arithmetic('+', &times(&part(Unit::Year, moment)?, 12 / months)?, &part(unit, moment)?),
        Err(DAY) => ticks(moment, Type::Date),
        Err(_) => ticks(&truncate(unit, moment)?, Type::Timestamp),
    };
    let span = arithmetic('-', &number(end)?, &number(start)?)?;
    match length(unit) {
        Err(micros) if micros != DAY => super::expr::whole_quotient(&span, &Typed::integer(micros)),
        _ => Ok(span),
    }
}

pub(super) fn plus_or_minus(left: &Typed, right: &Typed, is_minus: bool) -> Result<Typed> {
    match (left.is_datelike(), right.is_datelike()) {
        (true, true) if is_minus && [left.temporal()?, right.temporal()?] == [Type::Date; 2] => {
            difference(Unit::Day, right, left)
        }
        (true, false) => shift(left, &times(right, if is_minus { -1 } else { 1 })?, Unit::Day),
        (false, true) if !is_minus => shift(right, left, Unit::Day),
        _ => Err(Error::usage("dates and timestamps cannot be combined like this")
            .fix("use datediff, date_diff or an INTERVAL")),
    }
}

impl<'q> Binder<'q> {
    pub(super) fn add_interval(
        &mut self,
        moment: &Typed,
        interval: &'q Interval,
        is_minus: bool,
        scope: &Scope,
    ) -> Result<Typed> {
        let (amount, sign) = (self.expr(&interval.value, scope)?, if is_minus { -1 } else { 1 });
        let words: Vec<&str> = amount.literal().unwrap_or_default().split_whitespace().collect();
        match &interval.leading_field {
            Some(field) if interval.last_field.is_none() => {
                shift(moment, &times(&amount, sign)?, unit(&field.to_string())?)
            }
            None if !words.is_empty() && words.len().is_multiple_of(2) => {
                words.chunks(2).try_fold(moment.clone(), |moment, pair| {
                    shift(&moment, &times(&Typed::text(pair[0]), sign)?, unit(pair[1])?)
                })
            }
            _ => {
                Err(Error::usage(format!("`{interval}` is not supported"))
                    .fix("write INTERVAL 3 DAY or INTERVAL '3 days'"))
            }
        }
    }
}

/// A `strftime` pattern as it is, or one made from Java's letters, as Hive has them.
fn pattern(value: &Typed) -> Result<String> {
    let text = literal(value, "a date's pattern")?;
    if text.contains('%') {
        return checked_pattern(text);
    }
    let (mut converted, mut is_quoted, chars) = (String::new(), false, text.chars().collect::<Vec<_>>());
    for run in chars.chunk_by(|left, right| left == right) {
        let run: String = run.iter().collect();
        converted += match run.as_str() {
            "'" => {
                is_quoted ^= true;
                ""
            }
            other if is_quoted || !other.starts_with(|c: char| c.is_ascii_alphabetic()) => other,
            "yyyy" | "YYYY" => "%Y",
            "yy" => "%y",
            "MMMM" => "%B",
            "MMM" => "%b",
            "MM" => "%m",
            "M" => "%-m",
            "dd" | "DD" => "%d",
            "d" => "%-d",
            "HH" => "%H",
            "H" => "%-H",
            "hh" => "%I",
            "mm" => "%M",
            "ss" => "%S",
            "SSS" => "%3f",
            "a" => "%p",
            "EEEE" => "%A",
            "E" | "EEE" => "%a",
            other => return Err(Error::usage(format!("{other} in a date's pattern is not supported"))),
        };
    }
    checked_pattern(&converted)
}

fn read(arguments: &[Typed], ty: Type) -> Result<Typed> {
    let Some(dates) = arguments.get(1).map(pattern).transpose()? else {
        return arguments[0].temporal().map(|_| arguments[0].cast(ty));
    };
    let cast = Cast::new(ty, &Spelling { dates: Some(dates), decimal: None });
    Ok(Typed::new(Function::Cast(cast, arguments[0].origin).of([arguments[0].cells()]), ty))
}

fn format(moment: &Typed, pattern: String) -> Result<Typed> {
    let ty = if moment.temporal()? == Type::Date
        && !["%H", "%-H", "%I", "%M", "%S", "%T", "%R"].iter().any(|time| pattern.contains(time))
    {
        Type::Date
    } else {
        Type::Timestamp
    };
    Ok(Typed::new(Function::Date(DateFunction::Format(pattern)).of([moment.to(ty)]), Type::Text))
}

pub(super) fn function(name: &str, arguments: &[Typed]) -> Family {
    let with = |least, most, build: &dyn Fn() -> Result<Typed>| {
        Some(takes(name, arguments, least, most).and_then(|()| build()))
    };
    let unit_at = |position: usize| unit(literal(&arguments[position], "the unit")?);
    let from_seconds = || times(&arguments[0], SECOND).map(|micros| from_ticks(&micros, Type::Timestamp));
    let now = || std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() as i64 * SECOND);
    match name {
        "year" | "quarter" | "month" | "week" | "weekofyear" | "day" | "dayofmonth" | "dayofyear" | "hour"
        | "minute" | "second" => with(1, 1, &|| part(unit(name)?, &arguments[0])),
        "dayofweek" => with(1, 1, &|| arithmetic('+', &part(Unit::DayOfWeek, &arguments[0])?, &Typed::integer(1))),
        "date_part" | "datepart" => with(2, 2, &|| part(unit_at(0)?, &arguments[1])),
        "date_trunc" => with(2, 2, &|| truncate(unit_at(0)?, &arguments[1])),
        "trunc" => with(2, 2, &|| truncate(unit_at(1)?, &arguments[0])),
        "last_day" => with(1, 1, &|| {
            shift(
                &shift(&truncate(Unit::Month, &arguments[0])?, &Typed::integer(1), Unit::Month)?,
                &Typed::integer(-1),
                Unit::Day,
            )
        }),
        "date_add" | "date_sub" => with(2, 2, &|| {
            shift(
                &read(&arguments[..1], Type::Date)?,
                &times(&arguments[1], if name == "date_add" { 1 } else { -1 })?,
                Unit::Day,
            )
        }),
        "add_months" => with(2, 2, &|| shift(&arguments[0], &arguments[1], Unit::Month)),
        "datediff" | "date_diff" if arguments.len() == 2 => Some(difference(Unit::Day, &arguments[1], &arguments[0])),
        "datediff" | "date_diff" => with(2, 3, &|| difference(unit_at(0)?, &arguments[1], &arguments[2])),
        "to_date" | "date" => with(1, 2, &|| read(arguments, Type::Date)),
        "to_timestamp" if matches!(arguments, [seconds] if seconds.ty().is_numeric() || seconds.meaning.looks.is_numbers()) => {
            Some(from_seconds())
        }
        "to_timestamp" | "strptime" => with(1, 2, &|| read(arguments, Type::Timestamp)),
        "make_date" => with(3, 3, &|| {
            let parts = [Expr::text("-")]
                .into_iter()
                .chain(arguments.iter().map(|part| part.to(Type::Int)))
                .collect::<Vec<_>>();
            let text =
                Function::Text(mapjoin_plan::TextFunction::Concat).of([1, 0, 2, 0, 3].map(|at| parts[at].clone()));
            Ok(Typed::new(text.cast(Type::Date), Type::Date))
        }),
        "date_format" | "strftime" => with(2, 2, &|| format(&arguments[0], pattern(&arguments[1])?)),
        "from_unixtime" => {
            with(1, 2, &|| format(&from_seconds()?, arguments.get(1).map_or(Ok("%Y-%m-%d %H:%M:%S".into()), pattern)?))
        }
        "unix_timestamp" | "epoch" => with(1, 2, &|| {
            let whole =
                Function::Round(Rounding::Down, -6)
                    .of([ticks(&read(arguments, Type::Timestamp)?, Type::Timestamp)?.expr]);
            super::expr::whole_quotient(&Typed::new(whole, Type::Decimal(0)), &Typed::integer(SECOND))
        }),
        "current_date" => with(0, 0, &|| Ok(from_ticks(&Typed::integer(now() / DAY), Type::Date))),
        "current_timestamp" | "now" => with(0, 0, &|| Ok(from_ticks(&Typed::integer(now()), Type::Timestamp))),
        _ => None,
    }
}
