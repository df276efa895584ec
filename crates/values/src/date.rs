//! Dates and timestamps, from text and to text. A date is days, and a timestamp microseconds, since 1970.

use std::io::Write;

use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};
use chrono::{Datelike, NaiveDate, NaiveTime, Timelike};
use mapjoin_scan::Buffer;

use crate::error::{Error, Result, quoted};
use crate::types::Spelling;

pub const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400 * SECOND;

/// A point in time as it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub day: i32,
    /// Since the start of that day, less any offset from UTC.
    pub micros: i64,
}

impl Moment {
    pub fn timestamp(self) -> i64 {
        i64::from(self.day) * DAY + self.micros
    }
}

#[inline]
pub fn civil(day: i32) -> Option<NaiveDate> {
    NaiveDate::from_epoch_days(day)
}

/// Reads a date with the year first or the month in words, and any time of day after it.
#[inline]
pub fn parse(text: &[u8], spelling: &Spelling) -> Option<Moment> {
    if spelling.dates.is_none()
        && let Ok([a, b, c, d, b'-', e, f, b'-', g, h]) = <[u8; 10]>::try_from(text)
    {
        let digits = [a, b, c, d, e, f, g, h].map(|byte| u32::from(byte.wrapping_sub(b'0')));
        let [a, b, c, d, e, f, g, h] = digits;
        if digits.iter().all(|&digit| digit < 10) {
            let date = NaiveDate::from_ymd_opt((a * 1000 + b * 100 + c * 10 + d) as i32, e * 10 + f, g * 10 + h)?;
            return Some(Moment { day: date.to_epoch_days(), micros: 0 });
        }
    }
    parse_any(text.trim_ascii(), spelling)
}

fn parse_any(text: &[u8], spelling: &Spelling) -> Option<Moment> {
    const WORDY: [&str; 5] = ["%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y", "%d/%B/%Y"];
    let wordy = || {
        let has_year = text.len() <= 40 && text.windows(4).any(|four| four.iter().all(u8::is_ascii_digit));
        has_year.then(|| WORDY.iter().find_map(|pattern| by_pattern(text, pattern)))?
    };
    spelling.dates.as_ref().and_then(|pattern| by_pattern(text, pattern)).or_else(|| year_first(text)).or_else(wordy)
}

pub fn checked_pattern(pattern: &str) -> Result<String> {
    match StrftimeItems::new(pattern).parse() {
        Ok(_) if pattern.contains('%') => Ok(pattern.into()),
        _ => {
            Err(Error::usage(format!("{} is not a pattern for dates", quoted(pattern)))
                .fix("write one such as %d/%m/%Y"))
        }
    }
}

pub fn by_pattern(text: &[u8], pattern: &str) -> Option<Moment> {
    let mut parsed = Parsed::new();
    let rest = parse_and_remainder(&mut parsed, std::str::from_utf8(text).ok()?, StrftimeItems::new(pattern)).ok()?;
    if parsed.day().is_none() && parsed.ordinal().is_none() {
        parsed.set_day(1).ok()?;
    }
    // `%Y` takes any number of digits, but `01/05/16` is not in the year 16.
    let date = parsed.to_naive_date().ok().filter(|date| date.year() >= 100)?;
    let micros = match parsed.to_naive_time() {
        Ok(time) if rest.is_empty() => micros_of(time) - i64::from(parsed.offset().unwrap_or(0)) * SECOND,
        Ok(_) => return None,
        Err(_) => Text(rest.as_bytes()).time()?,
    };
    Some(Moment { day: date.to_epoch_days(), micros })
}

fn micros_of(time: NaiveTime) -> i64 {
    i64::from(time.num_seconds_from_midnight()) * SECOND + i64::from(time.nanosecond() / 1000)
}

fn year_first(text: &[u8]) -> Option<Moment> {
    let mut text = Text(text);
    let year = text.number(4, 4)?;
    let (month, day) = if let Some(mark) = ["-", "/", ".", "年"].into_iter().find(|mark| text.take(mark)) {
        let month = text.number(1, 2)?;
        let day = text.take(if mark == "年" { "月" } else { mark }).then(|| text.number(1, 2))??;
        let _ = mark == "年" && (text.take("日") || text.take("号"));
        (month, day)
    } else {
        (text.number(2, 2)?, text.number(2, 2)?)
    };
    Some(Moment { day: NaiveDate::from_ymd_opt(year as i32, month, day)?.to_epoch_days(), micros: text.time()? })
}

/// Whether this is a date such as `01/05/2016`, whose day and month could be either way round.
pub fn is_ambiguous(text: &[u8]) -> bool {
    let parts = |mark: &str| {
        let mut text = Text(text.trim_ascii());
        let (first, second) = (text.number(1, 2)?, text.take(mark).then(|| text.number(1, 2))??);
        // With points, `1.2.10` is more likely a version.
        text.take(mark).then(|| text.number(if mark == "." { 4 } else { 2 }, 4))??;
        text.time().filter(|_| (1..=12).contains(&first.min(second)) && first.max(second) <= 31)
    };
    ["/", "-", "."].into_iter().any(|mark| parts(mark).is_some())
}

struct Text<'a>(&'a [u8]);

impl Text<'_> {
    #[inline]
    fn take(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix.as_bytes()).map(|rest| self.0 = rest).is_some()
    }

    #[inline]
    fn number(&mut self, least: usize, most: usize) -> Option<u32> {
        let (digits, rest) = self.0.split_at(self.0.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count());
        self.0 = rest;
        (digits.len() >= least).then(|| digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0')))
    }

    /// Reads all that is left as a time of day, or as nothing.
    fn time(mut self) -> Option<i64> {
        if self.0.is_empty() {
            return Some(0);
        }
        if !(self.take("T") || self.take(" ")) {
            return None;
        }
        let mut hour = self.number(1, 2)?;
        let minute = self.take(":").then(|| self.number(2, 2))??;
        let second = if self.take(":") { self.number(2, 2)? } else { 0 };
        let mut nanos = 0;
        if self.take(".") {
            let before = self.0.len();
            nanos = self.number(1, 9)? * 10u32.pow(9 - (before - self.0.len()) as u32);
        }
        self.take(" ");
        if let Some(half) = ["AM", "PM", "am", "pm"].into_iter().position(|word| self.take(word)) {
            hour = (hour <= 12).then_some(hour % 12 + 12 * (half as u32 % 2))?;
        }
        let mut offset = 0;
        if let Some(sign) = [("+", 1), ("-", -1)].into_iter().find_map(|(mark, sign)| self.take(mark).then_some(sign)) {
            let hours = self.number(2, 2)?;
            self.take(":");
            offset = sign * i64::from(hours * 3600 + self.number(0, 2)? * 60);
        } else {
            let _ = self.take("Z") || self.take("UTC");
        }
        let time = NaiveTime::from_hms_nano_opt(hour, minute, second, nanos)?;
        self.0.is_empty().then(|| micros_of(time) - offset * SECOND)
    }
}

fn two_digits(value: u32) -> [u8; 2] {
    [b'0' + (value / 10) as u8, b'0' + (value % 10) as u8]
}

/// Writes `2016-01-05`. `None` if the day is beyond the calendar.
#[inline]
pub fn write_date(day: i32, out: &mut Buffer) -> Option<()> {
    let date = civil(day)?;
    let Ok(year @ 0..=9999) = u32::try_from(date.year()) else { return write!(out, "{date}").ok() };
    let [[a, b], [c, d], [e, f], [g, h]] = [year / 100, year % 100, date.month(), date.day()].map(two_digits);
    out.extend(&[a, b, c, d, b'-', e, f, b'-', g, h]);
    Some(())
}

/// Writes `2016-01-05 08:30:00`, and any fraction of a second. `ticks` come `per_second`.
#[inline]
pub fn write_timestamp(ticks: i64, per_second: i64, out: &mut Buffer) -> Option<()> {
    let (seconds, fraction) = (ticks.div_euclid(per_second), ticks.rem_euclid(per_second));
    write_date(seconds.div_euclid(86_400).try_into().ok()?, out)?;
    let time = seconds.rem_euclid(86_400) as u32;
    let [[a, b], [c, d], [e, f]] = [time / 3600, time / 60 % 60, time % 60].map(two_digits);
    out.extend(&[b' ', a, b, b':', c, d, b':', e, f]);
    if fraction != 0 {
        out.push(b'.');
        let mut digits = itoa::Buffer::new();
        out.extend(digits.format(per_second + fraction)[1..].trim_end_matches('0').as_bytes());
    }
    Some(())
}
