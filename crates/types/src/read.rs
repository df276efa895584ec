//! The ways of reading a column that are not casts to one type.

use arrow_array::Int64Array;
use mapjoin_scan::{Bump, Cell};
use serde::{Deserialize, Serialize};

use crate::cast::{Cast, read_number};
use crate::column_type::{ParseOptions, Type};
use crate::date::{self, Moment, SECOND, Zone};
use crate::dynamic::{Scalar, scalar_array};
use crate::error::Result;
use crate::number::{self, Digits};
use crate::number_array::{Number, NumberBuilder, Numbers, decimal_array};
use crate::refusal::refusal;
use crate::text::{TextBuilder, map_cells};
use crate::untyped::{Classifier, Kind};
use crate::vector::{Vector, is_valid};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ReadAs {
    /// Moments as numbers that order them to the nanosecond, or as dates if a batch has only those.
    Rank,
    /// Moments as text that is equal where they are.
    MomentKey,
    /// Likewise, but other cells stay as they are.
    DateKey,
    /// Likewise, and numbers too.
    ValueKey,
    /// Numbers to compare with others. An address counts as its whole number, and with `dates` a
    /// date as `yyyyMMdd`.
    Ordinal { dates: bool },
    /// Each row as whichever it is. `20160105` is a number.
    NumberOrDate,
    /// Each row as whichever it is.
    DateOrTimestamp,
    /// The microseconds that the run's clock is ahead of UTC at an instant. NULL for a moment with
    /// no zone.
    InstantOffset,
    /// The microseconds since 1970 in UTC. A moment with no zone is on the run's clock.
    UnixMicros,
    /// Numbers and dates that only the table's options make readable, respelt so that they need
    /// none.
    Standard,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Read {
    pub what: ReadAs,
    pub parse_options: ParseOptions,
}

impl Read {
    pub fn apply<'a>(
        &self,
        value: &Vector<'a>,
        zone: &Zone,
        scratch: &'a Bump,
    ) -> Result<Vector<'a>> {
        let value = &value.flatten(scratch)?;
        let moments = Cast::new(Type::Timestamp, &self.parse_options);
        Ok(match self.what {
            ReadAs::Rank if let Some(dates) = self.plain_dates(value) => dates,
            ReadAs::Rank => {
                let (ranks, validity) = moments.map_moments(value, zone, scratch, Moment::rank)?;
                Vector::Flat(decimal_array(ranks, 0, validity))
            }
            ReadAs::MomentKey => {
                let (moments, validity) =
                    moments.map_moments(value, zone, scratch, |moment| moment)?;
                let mut keys = TextBuilder::new(moments.len());
                for (row, moment) in moments.into_iter().enumerate() {
                    if is_valid(validity.as_ref(), row) {
                        moment.write_ordinal(&mut keys.bytes);
                        keys.end();
                    } else {
                        keys.null();
                    }
                }
                Vector::Cells(keys.finish(scratch))
            }
            ReadAs::DateKey | ReadAs::ValueKey => {
                Vector::Cells(self.keys(value.cells(scratch)?, zone, scratch)?)
            }
            ReadAs::Ordinal { dates } => self.ordinals(value, dates, zone, scratch)?,
            ReadAs::NumberOrDate => self.numbers_or_dates(value, zone, scratch)?,
            ReadAs::DateOrTimestamp => {
                let (moments, validity) =
                    moments.map_moments(value, zone, scratch, |moment| moment)?;
                let valid = |(row, moment)| {
                    is_valid(validity.as_ref(), row).then_some(Scalar::Moment(moment))
                };
                Vector::Flat(scalar_array(
                    &moments
                        .into_iter()
                        .enumerate()
                        .map(valid)
                        .collect::<Vec<_>>(),
                ))
            }
            ReadAs::InstantOffset => {
                let (offsets, validity) =
                    moments.map_moments(value, zone, scratch, |moment| moment.offset)?;
                let micros = |(row, offset): (usize, Option<i32>)| {
                    offset
                        .filter(|_| is_valid(validity.as_ref(), row))
                        .map(|seconds| i64::from(seconds) * SECOND)
                };
                Vector::flat(
                    offsets
                        .into_iter()
                        .enumerate()
                        .map(micros)
                        .collect::<Int64Array>(),
                )
            }
            ReadAs::UnixMicros => {
                let in_utc = |moment: Moment| {
                    let offset = moment
                        .offset
                        .unwrap_or_else(|| zone.offset_of_clock(moment.seconds()));
                    moment
                        .timestamp()
                        .saturating_sub(i64::from(offset) * SECOND)
                };
                let (micros, validity) = moments.map_moments(value, zone, scratch, in_utc)?;
                Vector::flat(Int64Array::new(micros.into(), validity))
            }
            ReadAs::Standard => Vector::Cells(self.standard(value.cells(scratch)?, scratch)?),
        })
    }

    fn plain_dates<'a>(&self, value: &Vector<'a>) -> Option<Vector<'a>> {
        match value {
            Vector::Cells(cells) if self.parse_options.dates.is_none() => {
                crate::uniform::dates(cells).map(Vector::flat)
            }
            _ => {
                (value.data_type() == Some(&arrow_schema::DataType::Date32)).then(|| value.clone())
            }
        }
    }

    fn keys<'a>(
        &self,
        cells: &[Cell<'a>],
        zone: &Zone,
        scratch: &'a Bump,
    ) -> Result<&'a [Cell<'a>]> {
        let has_numbers = self.what == ReadAs::ValueKey;
        let may_be_number = has_numbers && !self.parse_options.reads_digits_as_dates();
        let mut digits = Digits::default();
        map_cells(cells, scratch, |_, cell, out| {
            if may_be_number && number::is_canonical_integer(cell) {
                return Ok(Some(cell));
            }
            let moment = if may_be_number && digits.read(cell.bytes(), self.parse_options.decimal) {
                None
            } else {
                date::parse(cell.bytes(), &self.parse_options)
            };
            match moment {
                Some(moment) => zone.localize(moment).write_ordinal(out),
                None if has_numbers && digits.read(cell.bytes(), self.parse_options.decimal) => {
                    digits.write_canonical(out)
                }
                None if !has_numbers && date::is_ambiguous(cell.bytes()) => {
                    return Err(refusal(cell.bytes(), Type::Date, &self.parse_options));
                }
                None => return Ok(Some(cell)),
            }
            Ok(None)
        })
    }

    /// The column as numbers, if that is how all of it reads.
    fn all_numbers<'a>(
        &self,
        value: &Vector<'a>,
        zone: &Zone,
        scratch: &'a Bump,
    ) -> Option<Vector<'a>> {
        let is_number_array = value
            .as_array()
            .is_some_and(|array| Numbers::of(array).is_some());
        if self.parse_options.reads_digits_as_dates() && !is_number_array {
            return None;
        }
        Cast::new(Type::Number, &self.parse_options)
            .apply(value, zone, scratch)
            .ok()
            .map(Vector::Flat)
    }

    fn ordinals<'a>(
        &self,
        value: &Vector<'a>,
        dates: bool,
        zone: &Zone,
        scratch: &'a Bump,
    ) -> Result<Vector<'a>> {
        // The pattern has no say where the other side is a plain number.
        let parse_options = ParseOptions {
            dates: self.parse_options.dates.clone().filter(|_| dates),
            ..self.parse_options.clone()
        };
        let read = Self {
            what: self.what,
            parse_options,
        };
        if let Some(numbers) = read.all_numbers(value, zone, scratch) {
            return Ok(numbers);
        }
        let mut classifier = Classifier::new(&read.parse_options, zone);
        let mut numbers = NumberBuilder::new(value.len());
        for (row, &cell) in value.cells(scratch)?.iter().enumerate() {
            let kind = classifier.classify(cell);
            let number = match kind {
                Kind::Blank => None,
                _ => Some(
                    Number::of_digits(&classifier.digits)
                        .filter(|_| kind.has_ordinal() && (dates || !kind.is_date()))
                        .ok_or_else(|| {
                            classifier
                                .refusal(kind, cell.bytes(), Type::Number)
                                .in_row(row)
                        })?,
                ),
            };
            numbers.push(number);
        }
        Ok(Vector::Flat(numbers.finish()))
    }

    fn numbers_or_dates<'a>(
        &self,
        value: &Vector<'a>,
        zone: &Zone,
        scratch: &'a Bump,
    ) -> Result<Vector<'a>> {
        if let Some(numbers) = self.all_numbers(value, zone, scratch) {
            return Ok(numbers);
        }
        let mut digits = Digits::default();
        let pattern = self
            .parse_options
            .dates
            .as_ref()
            .filter(|_| self.parse_options.reads_digits_as_dates());
        let scalar = |(row, cell): (usize, &Cell)| {
            let text = cell.bytes().trim_ascii();
            let as_moment = |moment| Scalar::Moment(zone.localize(moment));
            let scalar = pattern
                .and_then(|pattern| date::by_pattern(text, pattern))
                .or_else(|| date::parse_iso(text))
                .map(as_moment)
                .or_else(|| {
                    read_number(*cell, self.parse_options.decimal, &mut digits).map(Scalar::Number)
                })
                .or_else(|| date::parse(text, &self.parse_options).map(as_moment));
            if scalar.is_some() || text.is_empty() {
                return Ok(scalar);
            }
            let wanted = if date::is_ambiguous(text) {
                Type::Date
            } else {
                Type::Number
            };
            Err(refusal(cell.bytes(), wanted, &self.parse_options).in_row(row))
        };
        let rows = value
            .cells(scratch)?
            .iter()
            .enumerate()
            .map(scalar)
            .collect::<Result<Vec<_>>>()?;
        Ok(Vector::Flat(scalar_array(&rows)))
    }

    fn standard<'a>(&self, cells: &[Cell<'a>], scratch: &'a Bump) -> Result<&'a [Cell<'a>]> {
        let mut digits = Digits::default();
        map_cells(cells, scratch, |_, cell, out| {
            let has_marks =
                self.parse_options.decimal.is_some() && cell.contains_any([b',', b',', b'.', b'.']);
            let number = read_number(cell, self.parse_options.decimal, &mut digits);
            let pattern = self
                .parse_options
                .dates
                .as_ref()
                .filter(|_| number.is_none() || self.parse_options.reads_digits_as_dates());
            match (
                pattern.and_then(|pattern| date::by_pattern(cell.bytes().trim_ascii(), pattern)),
                number,
            ) {
                (Some(moment), _) => {
                    date::write_moment(moment, out).expect("it is within the calendar")
                }
                (None, Some(number)) if has_marks => number.write(out),
                _ => return Ok(Some(cell)),
            }
            Ok(None)
        })
    }
}
