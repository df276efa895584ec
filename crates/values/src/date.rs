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

/// The days from a 1 March that is before any date, and at the start of a cycle of 400 years, to 1970.
const EPOCH: u32 = 719_468 + 146_097 * CYCLES;
const CYCLES: u32 = 700;

#[inline(always)]
pub fn is_in_calendar(day: i32) -> bool {
    const DAYS: std::ops::RangeInclusive<i32> = NaiveDate::MIN.to_epoch_days()..=NaiveDate::MAX.to_epoch_days();
    DAYS.contains(&day)
}

/// Junk unless the day [`is_in_calendar`]. Unlike [`civil`] it has no branch or table, so it suits SIMD.
#[inline(always)]
pub fn year_month_day(day: i32) -> (i32, u32, u32) {
    // Years start in March here, so that a leap day is the last of its year.
    let quarters = EPOCH.wrapping_add_signed(day).wrapping_mul(4) | 3;
    let in_century = (quarters % 146_097) | 3;
    let (year, in_year) = (quarters / 146_097 * 100 + in_century / 1461, in_century % 1461 / 4);
    let month = (5 * in_year + 2) / 153;
    let is_next_year = u32::from(month >= 10);
    (
        (year + is_next_year) as i32 - 400 * CYCLES as i32,
        month + 3 - 12 * is_next_year,
        in_year - (153 * month + 2) / 5 + 1,
    )
}

/// The reverse of [`year_month_day`], for a date that exists.
#[inline(always)]
pub fn day_number(year: i32, month: u32, day: u32) -> i32 {
    let is_early = u32::from(month <= 2);
    let (year, month) = ((400 * CYCLES - is_early).wrapping_add_signed(year), month + 12 * is_early - 3);
    (365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 1).wrapping_sub(EPOCH) as i32
}

#[inline(always)]
fn existing_day(year: u32, month: u32, day: u32) -> Option<i32> {
    const LENGTHS: [u8; 12] = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    if day.wrapping_sub(1) < u32::from(*LENGTHS.get(month.wrapping_sub(1) as usize)?) {
        return Some(day_number(year as i32, month, day));
    }
    NaiveDate::from_ymd_opt(year as i32, month, day).map(|leap_day| leap_day.to_epoch_days())
}

/// Reads a date with the year first or the month in words, and any time of day after it.
#[inline(always)]
pub fn parse(text: &[u8], spelling: &Spelling) -> Option<Moment> {
    if spelling.dates.is_none()
        && let Some((&[a, b, c, d, b'-', e, f, b'-', g, h], time)) = text.split_first_chunk()
        && let Some(pairs) = crate::number::digit_pairs([a, b, c, d, e, f, g, h], 8)
        && let Some(micros) = if time.is_empty() { Some(0) } else { Text(time).time() }
    {
        let [century, year, month, day] = [0, 16, 32, 48].map(|shift| u32::from((pairs >> shift) as u8));
        return Some(Moment { day: existing_day(100 * century + year, month, day)?, micros });
    }
    parse_any(text.trim_ascii(), spelling)
}

fn parse_any(text: &[u8], spelling: &Spelling) -> Option<Moment> {
    const WORDY: [&str; 5] = ["%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y", "%d/%B/%Y"];
    let wordy = || {
        let has_year = || text.windows(4).any(|four| four.iter().all(u8::is_ascii_digit));
        ((8..=40).contains(&text.len()) && text.iter().any(u8::is_ascii_alphabetic) && has_year())
            .then(|| WORDY.iter().find_map(|pattern| by_pattern(text, pattern)))?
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
    Some(Moment { day: existing_day(year, month, day)?, micros: text.time()? })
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

/// The days of the years 0 to 9999.
pub(crate) const FOUR_DIGIT_YEARS: std::ops::Range<i32> = -719_528..2_932_897;

/// One of [`FOUR_DIGIT_YEARS`], in the first ten bytes.
#[inline(always)]
pub(crate) fn spelled(day: i32) -> [u8; 16] {
    let (year, month, day) = year_month_day(day);
    let digits = u64::from_le_bytes(crate::number::eight_places(year as u32 * 10_000 + month * 100 + day));
    let start = digits & 0xffff_ffff | (digits & 0xffff_0000_0000) << 8 | u64::from_le_bytes(*b"\0\0\0\0-\0\0-");
    (u128::from(start) | u128::from(digits >> 48) << 64).to_le_bytes()
}

/// Writes `2016-01-05`. `None` if the day is beyond the calendar.
#[inline]
pub fn write_date(day: i32, out: &mut Buffer) -> Option<()> {
    if !FOUR_DIGIT_YEARS.contains(&day) {
        return write!(out, "{}", civil(day)?).ok();
    }
    out.extend(&spelled(day)[..10]);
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

#[test]
fn the_arithmetic_agrees_with_the_calendar() {
    let (first, last) = (NaiveDate::MIN.to_epoch_days(), NaiveDate::MAX.to_epoch_days());
    for day in (first..first + 800).chain(-150_000..150_000).chain((first..last).step_by(9973)).chain(last - 800..=last)
    {
        let date = civil(day).unwrap();
        assert_eq!(year_month_day(day), (date.year(), date.month(), date.day()));
        assert_eq!(day_number(date.year(), date.month(), date.day()), day);
    }
    let (start, end) = (FOUR_DIGIT_YEARS.start, FOUR_DIGIT_YEARS.end);
    for day in [start - 1, start, 0, 16_805, end - 1, end] {
        let mut text = Buffer::default();
        write_date(day, &mut text).unwrap();
        assert_eq!(&text[..], civil(day).unwrap().to_string().as_bytes());
    }
    assert!(!is_in_calendar(first - 1) && !is_in_calendar(last + 1));
    for (year, month, day) in (1896..2005).flat_map(|y| (0..14).flat_map(move |m| (0..33).map(move |d| (y, m, d)))) {
        let expected = NaiveDate::from_ymd_opt(year as i32, month, day).map(|date| date.to_epoch_days());
        assert_eq!(existing_day(year, month, day), expected);
    }
}
