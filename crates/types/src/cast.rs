//! Converts values from one type to another.

use std::sync::{Arc, LazyLock};

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, Date32Array, Float64Array, Int64Array,
    PrimitiveArray, TimestampMicrosecondArray,
};
use arrow_buffer::{BooleanBuffer, NullBuffer, NullBufferBuilder};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;
use mapjoin_scan::{Bump, Cell};
use serde::{Deserialize, Serialize};

use crate::column_type::{ParseOptions, Type};
use crate::date::{self, Moment, Zone};
use crate::error::{Error, Result, quoted};
use crate::number::{self, Digits, POWERS_OF_TEN, PRECISION};
use crate::number_array::{
    Number, NumberBuilder, Numbers, ShortNumbers, decimal_array, mixed_array,
};
use crate::refusal::refusal;
use crate::uniform;
use crate::vector::Vector;

/// Turns text, or an array of another type, into an array of one type.
///
/// Exact numbers come out in a form that [`Numbers`] reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Cast {
    pub to: Type,
    pub parse_options: ParseOptions,
    /// What cannot be read becomes NULL instead of an error.
    pub or_null: bool,
    /// The least and the most units that fit, for a type such as `SMALLINT` or `DECIMAL(9, 2)`.
    pub range: Option<(i128, i128)>,
}

impl From<Type> for Cast {
    fn from(to: Type) -> Self {
        Self::new(to, &ParseOptions::default())
    }
}

/// A cell as a number with the digits after the point that it was written with.
#[inline]
pub(crate) fn read_number(cell: Cell, decimal: Option<u8>, digits: &mut Digits) -> Option<Number> {
    match number::plain(cell) {
        Some((units, scale)) if scale == 0 || decimal != Some(b',') => Some(Number::Exact {
            units: units.into(),
            scale,
        }),
        _ => digits
            .read(cell.bytes(), decimal)
            .then(|| Number::of_digits(digits))?,
    }
}

/// A column as numbers, if that takes no more than a glance at each row.
pub fn plain_numbers(value: &Vector, parse_options: &ParseOptions) -> Option<ArrayRef> {
    match value {
        Vector::Flat(array) => Numbers::of(array).map(|_| array.clone()),
        Vector::Cells(_) if parse_options.reads_digits_as_dates() => None,
        Vector::Cells(cells) => {
            let cast = Cast::new(Type::Number, parse_options);
            cast.uniform(cells).or_else(|| cast.plain(cells))
        }
        encoded => plain_numbers(&encoded.flatten(&Bump::new()).ok()?, parse_options),
    }
}

/// The floats with one zero and one NaN, so that Arrow's comparisons treat equal ones as equal.
pub fn canonical_floats(floats: &Float64Array) -> ArrayRef {
    Arc::new(floats.unary::<_, Float64Type>(|value| {
        if value.is_nan() {
            f64::NAN
        } else {
            value + 0.0
        }
    }))
}

impl<'a> Vector<'a> {
    /// Values that are known to be of a type, as an array of it, also if they have come as text.
    pub fn to_array_of(&self, ty: Type, scratch: &'a Bump) -> Result<ArrayRef> {
        static UTC: LazyLock<Zone> = LazyLock::new(Zone::utc);
        Cast::from(ty).apply(self, &UTC, scratch)
    }
}

impl Cast {
    pub fn new(to: Type, parse_options: &ParseOptions) -> Self {
        Self {
            to,
            parse_options: parse_options.clone(),
            or_null: false,
            range: None,
        }
    }

    pub fn apply<'a>(
        &self,
        value: &Vector<'a>,
        zone: &Zone,
        scratch: &'a Bump,
    ) -> Result<ArrayRef> {
        let array = self.unbounded(&value.flatten(scratch)?, zone, scratch)?;
        let Some((least, most)) = self.range else {
            return Ok(array);
        };
        let numbers = Numbers::of(&array).expect("only exact numbers have a range");
        let is_outside = |row| {
            let units = numbers
                .get(row)
                .and_then(|number| number.units_at(self.to.scale()));
            units.is_some_and(|units| !(least..=most).contains(&units))
        };
        let outside = match ShortNumbers::of(&array).filter(|short| short.scale == self.to.scale())
        {
            Some(short) if (least..=most).contains(&(1 << short.bits())) && least < 0 => {
                return Ok(array);
            }
            _ => BooleanArray::from(BooleanBuffer::collect_bool(array.len(), is_outside)),
        };
        if !outside.has_true() {
            return Ok(array);
        }
        let Some(row) = outside
            .iter()
            .position(|outside| outside == Some(true))
            .filter(|_| !self.or_null)
        else {
            return Ok(arrow_select::nullif::nullif(&array, &outside)?);
        };
        let cause = format!(
            "{} overflows the type that it is cast to",
            quoted(value.cells(scratch)?[row].bytes())
        );
        Err(Error::data(cause)
            .fix("cast to a wider type, such as BIGINT or DECIMAL")
            .in_row(row))
    }

    /// Maps dates, timestamps or their text. Instants come on the zone's clock.
    #[inline(always)]
    pub fn map_moments<'a, T: Default + Copy>(
        &self,
        value: &Vector<'a>,
        zone: &Zone,
        scratch: &'a Bump,
        map: impl Fn(Moment) -> T,
    ) -> Result<(Vec<T>, Option<NullBuffer>)> {
        let value = value.flatten(scratch)?;
        if let Some(array) = value.as_array()
            && let Some(mapped) = date::map_moments(array, |moment| map(zone.localize(moment)))
        {
            return Ok((mapped, array.nulls().cloned()));
        }
        let cells = value.cells(scratch)?;
        if self.parse_options.dates.is_none()
            && let Some(dates) = uniform::dates(cells)
        {
            let moments = dates.values().iter().map(|&day| Moment::of_day(day));
            return Ok((moments.map(map).collect(), dates.nulls().cloned()));
        }
        self.each(cells, |cell| {
            Some(map(
                zone.localize(date::parse(cell.bytes(), &self.parse_options)?)
            ))
        })
    }

    fn unbounded<'a>(
        &self,
        value: &Vector<'a>,
        zone: &Zone,
        scratch: &'a Bump,
    ) -> Result<ArrayRef> {
        if let Vector::Flat(array) = value
            && let Some(converted) = self.convert(array)
        {
            return Ok(converted);
        }
        if let Vector::Cells(cells) = value
            && let Some(array) = self.uniform(cells)
        {
            return Ok(array);
        }
        // Whatever Arrow cannot convert goes by way of text, which also finds the row to blame.
        let cells = || value.cells(scratch);
        match self.to {
            Type::Cell | Type::Dynamic | Type::Text | Type::Null => {
                Vector::Cells(cells()?).into_array()
            }
            Type::List | Type::Struct | Type::Map => Vector::Cells(cells()?).into_array(),
            Type::Int | Type::Decimal(_) | Type::Number => self.exact(cells()?),
            Type::Float => {
                let mut digits = Digits::default();
                self.parse::<Float64Type>(cells()?, |cell| {
                    let short = number::plain(cell).filter(|&(units, _)| {
                        units != 0 && self.parse_options.decimal != Some(b',')
                    });
                    if let Some((units, scale)) = short {
                        return Some(
                            Number::Exact {
                                units: units.into(),
                                scale,
                            }
                            .to_float(),
                        );
                    }
                    let usual = cell
                        .text()
                        .filter(|_| self.parse_options.decimal != Some(b','))
                        .and_then(|text| text.parse().ok());
                    usual.or_else(|| {
                        digits
                            .read(cell.bytes(), self.parse_options.decimal)
                            .then(|| digits.to_float())
                    })
                })
            }
            Type::Date => {
                let (days, validity) =
                    self.map_moments(value, zone, scratch, |moment| moment.day)?;
                Ok(Arc::new(Date32Array::new(days.into(), validity)))
            }
            Type::Timestamp => {
                let (micros, validity) =
                    self.map_moments(value, zone, scratch, Moment::timestamp)?;
                Ok(Arc::new(TimestampMicrosecondArray::new(
                    micros.into(),
                    validity,
                )))
            }
            Type::Bool => {
                let bits = self.parse::<Int64Type>(cells()?, |cell| {
                    const WORDS: [&str; 10] =
                        ["false", "true", "0", "1", "f", "t", "no", "yes", "n", "y"];
                    let word = cell.bytes().trim_ascii();
                    WORDS
                        .iter()
                        .position(|known| known.as_bytes().eq_ignore_ascii_case(word))
                        .map(|at| at as i64 % 2)
                })?;
                Ok(Arc::new(BooleanArray::from_unary(
                    bits.as_primitive::<Int64Type>(),
                    |bit| bit == 1,
                )))
            }
        }
    }

    /// The usual case: numbers that all have one simple shape.
    fn uniform(&self, cells: &[Cell]) -> Option<ArrayRef> {
        let numbers = self.to.is_numeric().then(|| uniform::numbers(cells))??;
        let is_misread = numbers.scale > 0 && self.parse_options.decimal == Some(b',');
        (!is_misread).then(|| self.convert_short(numbers))?
    }

    /// `None` if that takes rounding, or more than 64 bits.
    fn convert_short(&self, numbers: ShortNumbers) -> Option<ArrayRef> {
        match self.to {
            Type::Float => numbers.to_floats(),
            Type::Number => numbers.into_array(),
            Type::Int | Type::Decimal(1..) => numbers.at_scale(self.to.scale())?.into_array(),
            _ => None,
        }
    }

    fn convert(&self, array: &ArrayRef) -> Option<ArrayRef> {
        if self.to.is_numeric()
            && let Some(numbers) = ShortNumbers::of(array)
            && let Some(converted) = self.convert_short(numbers)
        {
            return Some(converted);
        }
        let stored = array.data_type();
        let from = Type::of(array.data_type());
        if let Some(numbers) = Numbers::of(array) {
            match self.to {
                Type::Number => return Some(array.clone()),
                Type::Float => {
                    let floats =
                        (0..array.len()).map(|row| numbers.get(row).map_or(0.0, Number::to_float));
                    return Some(Arc::new(Float64Array::new(
                        floats.collect(),
                        array.nulls().cloned(),
                    )));
                }
                _ => {}
            }
        }
        let target = match (from, self.to) {
            (Type::Int | Type::Bool | Type::Null, Type::Number) => DataType::Int64,
            (Type::Decimal(scale), Type::Number) => DataType::Decimal128(PRECISION, scale as i8),
            // Arrow truncates these, and SQL rounds.
            (Type::Decimal(_), Type::Int) => return None,
            // A float stands for the digits that it prints as, whichever format it came in: 19.99,
            // not 19.9899997.
            (Type::Float, _) if *stored != DataType::Float64 || self.to != Type::Float => {
                return None;
            }
            (Type::Decimal(_), Type::Float) => return None,
            (Type::Date | Type::Timestamp, to) => to.arrow().filter(|target| target == stored)?,
            (Type::Int, Type::Bool) | (Type::Bool, Type::Int) => self.to.arrow()?,
            (from, to) if from.is_numeric() && to.is_numeric() => to.arrow()?,
            (from, to) if from == to || from == Type::Null => {
                to.arrow().filter(|_| !to.is_text())?
            }
            _ => return None,
        };
        if *stored == target {
            return Some(array.clone());
        }
        cast_with_options(
            array,
            &target,
            &CastOptions {
                safe: false,
                ..CastOptions::default()
            },
        )
        .ok()
    }

    #[inline]
    fn parse<T: ArrowPrimitiveType>(
        &self,
        cells: &[Cell],
        read: impl FnMut(Cell) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        let (values, validity) = self.each(cells, read)?;
        Ok(Arc::new(PrimitiveArray::<T>::new(values.into(), validity)))
    }

    #[inline]
    fn each<T: Default + Copy>(
        &self,
        cells: &[Cell],
        mut read: impl FnMut(Cell) -> Option<T>,
    ) -> Result<(Vec<T>, Option<NullBuffer>)> {
        let mut values = vec![T::default(); cells.len()];
        let mut validity = NullBufferBuilder::new(cells.len());
        for (row, (&cell, value)) in cells.iter().zip(&mut values).enumerate() {
            if let Some(read) = read(cell) {
                *value = read;
            } else if self.or_null || cell.bytes().trim_ascii().is_empty() {
                validity.append_n_non_nulls(row - validity.len());
                validity.append_null();
            } else {
                return Err(refusal(cell.bytes(), self.to, &self.parse_options).in_row(row));
            }
        }
        validity.append_n_non_nulls(cells.len() - validity.len());
        Ok((values, validity.finish()))
    }

    fn exact(&self, cells: &[Cell]) -> Result<ArrayRef> {
        if let Some(array) = self.plain(cells) {
            return Ok(array);
        }
        let mut digits = Digits::default();
        let decimal = self.parse_options.decimal;
        let mut units_at = |cell: Cell, scale| {
            digits
                .read(cell.bytes(), decimal)
                .then(|| digits.units_at(scale))?
        };
        match self.to {
            Type::Int => self.parse::<Int64Type>(cells, |cell| units_at(cell, 0)?.try_into().ok()),
            Type::Decimal(scale) => {
                let (units, validity) = self.each(cells, |cell| units_at(cell, scale))?;
                Ok(decimal_array(units, scale, validity))
            }
            _ => {
                let (numbers, _) = self.each(cells, |cell| {
                    read_number(cell, decimal, &mut digits).map(Some)
                })?;
                let mut array = NumberBuilder::new(cells.len());
                numbers.into_iter().for_each(|number| array.push(number));
                Ok(array.finish())
            }
        }
    }

    /// In one pass, short numbers of any scales that need no rounding.
    fn plain(&self, cells: &[Cell]) -> Option<ArrayRef> {
        let mut units = vec![0; cells.len()];
        let mut scales = vec![0; cells.len()];
        let mut least = u8::MAX;
        let mut most = 0;
        let mut has_null = false;
        for ((&cell, units), scale) in cells.iter().zip(&mut units).zip(&mut scales) {
            match number::plain(cell) {
                Some(number) => {
                    (*units, *scale) = number;
                    least = least.min(*scale);
                    most = most.max(*scale);
                }
                None if cell.is_null() => has_null = true,
                None => return None,
            }
        }
        let validity = if has_null {
            crate::vector::validity(cells)
        } else {
            None
        };
        let scale = match self.to {
            _ if most > 0 && self.parse_options.decimal == Some(b',') => return None,
            Type::Int | Type::Number if most == 0 => {
                return Some(Arc::new(Int64Array::new(units.into(), validity)));
            }
            Type::Decimal(scale) if (most..=18).contains(&scale) => scale,
            Type::Number if least == most => most,
            Type::Number => {
                return Some(mixed_array(
                    units.into_iter().map(i128::from).collect(),
                    scales,
                    validity,
                ));
            }
            _ => return None,
        };
        let widen = |(&units, &own): (&i64, &u8)| {
            i128::from(units) * i128::from(POWERS_OF_TEN[usize::from(scale - own)] as i64)
        };
        Some(decimal_array(
            units.iter().zip(&scales).map(widen).collect(),
            scale,
            validity,
        ))
    }
}
