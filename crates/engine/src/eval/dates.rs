use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, Int64Array};
use chrono::format::StrftimeItems;
use chrono::{DateTime, Datelike, Months, NaiveDate};
use mapjoin_plan::{DateFunction, Unit};
use mapjoin_values::date::{DAY, SECOND, civil};
use mapjoin_values::{Error, Result, TextBuilder, Value};

use crate::batch::Batch;
use crate::program::NodeId;

pub(super) fn out_of_range() -> Error {
    Error::data("a date overflows the calendar")
}

fn micros_in(unit: Unit) -> i64 {
    match unit {
        Unit::Hour => 3600 * SECOND,
        Unit::Minute => 60 * SECOND,
        Unit::Second => SECOND,
        _ => DAY,
    }
}

fn part(unit: Unit, date: NaiveDate, time: i64) -> i64 {
    i64::from(match unit {
        Unit::Year => return date.year().into(),
        Unit::Quarter => date.quarter(),
        Unit::Month => date.month(),
        Unit::Week => date.iso_week().week(),
        Unit::Day => date.day(),
        Unit::DayOfYear => date.ordinal(),
        Unit::DayOfWeek => date.weekday().num_days_from_sunday(),
        Unit::Hour | Unit::Minute | Unit::Second => return time / micros_in(unit) % 60,
    })
}

fn truncate(unit: Unit, date: NaiveDate) -> Option<NaiveDate> {
    match unit {
        Unit::Year => date.with_ordinal(1),
        Unit::Quarter => date.with_day(1)?.with_month0(date.month0() / 3 * 3),
        Unit::Month => date.with_day(1),
        Unit::Week => date.week(chrono::Weekday::Mon).checked_first_day(),
        _ => Some(date),
    }
}

impl<'a> Batch<'a> {
    /// The first argument is a date or a timestamp, and so is a result that is a point in time.
    pub(super) fn date_function(&self, function: &DateFunction, arguments: &[NodeId]) -> Result<Value<'a>> {
        let array = self.array(arguments[0])?;
        let (dates, stamps) =
            (array.as_primitive_opt::<Date32Type>(), array.as_primitive_opt::<TimestampMicrosecondType>());
        let moment = |row: usize| match (dates, stamps) {
            (Some(dates), _) => Some((civil(dates.value(row))?, 0)),
            (_, stamps) => stamps
                .map(|stamps| stamps.value(row))
                .and_then(|micros| Some((civil(micros.div_euclid(DAY) as i32)?, micros.rem_euclid(DAY)))),
        };
        let each = |validity: Option<arrow_buffer::NullBuffer>, work: &dyn Fn(usize, NaiveDate, i64) -> Option<i64>| {
            let one = |row| match moment(row).and_then(|(date, time)| work(row, date, time)) {
                None if mapjoin_values::is_valid(validity.as_ref(), row) => Err(out_of_range().in_row(row)),
                value => Ok(value.unwrap_or(0)),
            };
            Ok::<_, Error>(Int64Array::new(
                (0..array.len()).map(one).collect::<Result<Vec<_>>>()?.into(),
                validity.clone(),
            ))
        };
        let point = |date: NaiveDate, time: i64| i64::from(date.to_epoch_days()) * DAY + time;
        let points = match function {
            DateFunction::Part(unit) => {
                return Ok(Value::array(each(array.nulls().cloned(), &|_, date, time| Some(part(*unit, date, time)))?));
            }
            DateFunction::Truncate(unit) => each(array.nulls().cloned(), &|_, date, time| {
                Some(point(truncate(*unit, date)?, time - time % micros_in(*unit)))
            })?,
            DateFunction::AddMonths => {
                let months = self.array(arguments[1])?;
                let months = months.as_primitive::<Int64Type>();
                each(arrow_buffer::NullBuffer::union(array.nulls(), months.nulls()), &|row, date, time| {
                    let step = Months::new(months.value(row).unsigned_abs().try_into().ok()?);
                    Some(point(
                        if months.value(row) < 0 {
                            date.checked_sub_months(step)
                        } else {
                            date.checked_add_months(step)
                        }?,
                        time,
                    ))
                })?
            }
            DateFunction::Format(pattern) => {
                let (items, mut text) =
                    (StrftimeItems::new(pattern).parse().map_err(Error::usage)?, TextBuilder::new(array.len()));
                for micros in &each(array.nulls().cloned(), &|_, date, time| Some(point(date, time)))? {
                    let Some(moment) = micros.and_then(DateTime::from_timestamp_micros) else {
                        text.null();
                        continue;
                    };
                    write!(text.bytes, "{}", moment.format_with_items(items.iter()))?;
                    text.end();
                }
                return Ok(Value::Text(text.finish(self.scratch)));
            }
        };
        Ok(match dates {
            Some(_) => Value::array(points.unary::<_, Date32Type>(|micros| micros.div_euclid(DAY) as i32)),
            None => Value::array(points.reinterpret_cast::<TimestampMicrosecondType>()),
        })
    }
}
