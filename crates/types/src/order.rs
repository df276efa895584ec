//! Order. Values become keys whose bytes compare as the values do, and can be joined end to end.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_cast::cast;
use arrow_schema::DataType;
use mapjoin_scan::{Buffer, Bump, Cell};
use serde::{Deserialize, Serialize};

use crate::cast::{Cast, canonical_floats};
use crate::column_type::{ColumnType, ParseOptions, Type};
use crate::date::{self, Moment, Zone};
use crate::error::Result;
use crate::mixing::{Kinds, Purpose};
use crate::number::{self, Digits};
use crate::refusal::refusal;
use crate::text::TextBuilder;
use crate::untyped::{Classifier, Kind};
use crate::vector::{Vector, is_valid};

const BLANK: u8 = 0x08;
const NEGATIVE: u8 = 0x10;
const ZERO: u8 = 0x11;
const POSITIVE: u8 = 0x12;
const FIXED: u8 = 0x20;
const TEXT: u8 = 0x30;

/// How to order one column. Among untyped cells, numbers, dates and addresses come first, by their
/// ordinals; then times of day; then other text.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Order {
    pub ty: Type,
    pub parse_options: ParseOptions,
    pub purpose: Purpose,
    pub descending: bool,
    /// Whether NULL comes first. `None` leaves it NULL.
    pub nulls_first: Option<bool>,
}

impl Order {
    pub fn of(column_type: &ColumnType) -> Self {
        let parse_options = column_type.parse_options.clone();
        Self {
            ty: column_type.ty,
            parse_options,
            purpose: Purpose::Sort,
            descending: false,
            nulls_first: None,
        }
    }

    /// Each row's key and, if the rows are untyped, the kinds among them.
    pub fn keys<'a>(
        &self,
        value: &Vector<'a>,
        zone: &Zone,
        scratch: &'a Bump,
    ) -> Result<(&'a [Cell<'a>], Kinds)> {
        let value = &value.flatten(scratch)?;
        let mut kinds = Kinds::default();
        let to_own_type = Cast::new(self.ty, &self.parse_options);
        let keys = match self.ty {
            Type::Bool | Type::Int | Type::Date => {
                let array = cast(&to_own_type.apply(value, zone, scratch)?, &DataType::Int64)?;
                let values = array.as_primitive::<Int64Type>().values();
                self.each(values.len(), array.nulls(), scratch, |row, out| {
                    write_fixed(values[row], out);
                    Ok(())
                })
            }
            Type::Timestamp => {
                let (moments, validity) =
                    to_own_type.map_moments(value, zone, scratch, |moment| moment)?;
                self.each(moments.len(), validity.as_ref(), scratch, |row, out| {
                    write_moment(moments[row], out);
                    Ok(())
                })
            }
            Type::Float => {
                let array =
                    canonical_floats(to_own_type.apply(value, zone, scratch)?.as_primitive());
                let values = array.as_primitive::<Float64Type>().values();
                self.each(values.len(), array.nulls(), scratch, |row, out| {
                    write_fixed(float_rank(values[row]), out);
                    Ok(())
                })
            }
            Type::Decimal(_) | Type::Number => {
                let cells = value.cells(scratch)?;
                let mut digits = Digits::default();
                self.each(
                    cells.len(),
                    value.validity().as_ref(),
                    scratch,
                    |row, out| self.write_number_cell(cells[row], &mut digits, out),
                )
            }
            Type::Text | Type::Null | Type::List | Type::Struct | Type::Map => {
                let cells = value.cells(scratch)?;
                self.each(
                    cells.len(),
                    value.validity().as_ref(),
                    scratch,
                    |row, out| {
                        write_text(cells[row], out);
                        Ok(())
                    },
                )
            }
            Type::Cell | Type::Dynamic => {
                let cells = value.cells(scratch)?;
                let mut classifier = Classifier::new(&self.parse_options, zone);
                self.each(
                    cells.len(),
                    value.validity().as_ref(),
                    scratch,
                    |row, out| {
                        kinds.insert(self.write_untyped(cells[row], &mut classifier, zone, out));
                        Ok(())
                    },
                )
            }
        };
        Ok((keys?, kinds))
    }

    /// The first row that is of this kind.
    pub fn find(&self, kind: Kind, cells: &[Cell], zone: &Zone) -> Option<usize> {
        let mut classifier = Classifier::new(&self.parse_options, zone);
        cells
            .iter()
            .position(|&cell| !cell.is_null() && classifier.classify(cell) == kind)
    }

    /// A row for which `write` writes nothing counts as NULL.
    #[inline]
    fn each<'a>(
        &self,
        rows: usize,
        validity: Option<&arrow_buffer::NullBuffer>,
        scratch: &'a Bump,
        mut write: impl FnMut(usize, &mut Buffer) -> Result<()>,
    ) -> Result<&'a [Cell<'a>]> {
        let mut keys = TextBuilder::new(rows);
        for row in 0..rows {
            let start = keys.bytes.len();
            if is_valid(validity, row) {
                write(row, &mut keys.bytes).map_err(|error| error.in_row(row))?;
            }
            if keys.bytes.len() == start {
                let Some(is_first) = self.nulls_first else {
                    keys.null();
                    continue;
                };
                let is_least = is_first != self.descending;
                keys.bytes.push(if is_least { 0 } else { 0xff });
            }
            keys.end();
        }
        if self.descending {
            invert(&mut keys.bytes);
        }
        Ok(keys.finish(scratch))
    }

    #[inline(always)]
    fn write_number_cell(&self, cell: Cell, digits: &mut Digits, out: &mut Buffer) -> Result<()> {
        if is_natural(cell) {
            write_natural(cell, out);
        } else if digits.read(cell.bytes(), self.parse_options.decimal) {
            write_number(digits.negative, digits.point, &digits.digits, out);
        } else if !cell.bytes().trim_ascii().is_empty() {
            return Err(refusal(cell.bytes(), self.ty, &self.parse_options));
        }
        Ok(())
    }

    #[inline(always)]
    fn write_untyped(
        &self,
        cell: Cell,
        classifier: &mut Classifier,
        zone: &Zone,
        out: &mut Buffer,
    ) -> Kind {
        if self.parse_options.dates.is_none() {
            if is_natural(cell) {
                write_natural(cell, out);
                return if cell.len() == 8 {
                    Kind::NumberOrDate
                } else {
                    Kind::Number
                };
            }
            if let Some(digits) = digits_of_plain_date(cell) {
                write_pairs(8, pairs_of_digits(digits).into(), out);
                return Kind::Date;
            }
            if let Some(moment) = date::parse_iso(cell.bytes()) {
                write_moment(zone.localize(moment), out);
                return Kind::Date;
            }
        }
        let kind = classifier.classify(cell);
        let digits = &classifier.digits;
        match kind {
            _ if kind.has_ordinal() => {
                write_number(digits.negative, digits.point, &digits.digits, out)
            }
            Kind::TimeOfDay => write_fixed(digits.units_at(0).unwrap_or_default() as i64, out),
            Kind::Blank if self.purpose == Purpose::Sort => out.push(BLANK),
            Kind::Blank => {}
            _ => write_text(cell, out),
        }
        kind
    }
}

/// An integer that is in the order of a [canonical](canonical_floats) float.
#[inline(always)]
pub fn float_rank(value: f64) -> i64 {
    let bits = value.to_bits() as i64;
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

#[inline(always)]
fn is_natural(cell: Cell) -> bool {
    number::unsigned(cell).is_some() && cell.bytes()[0] != b'0'
}

#[inline(always)]
fn write_text(cell: Cell, out: &mut Buffer) {
    out.push(TEXT);
    let start = out.len();
    out.push_cell(cell);
    // UTF-8 has no 0xff, so this frees zero to end the key.
    out[start..]
        .iter_mut()
        .for_each(|byte| *byte = byte.wrapping_add(1));
    out.push(0);
}

/// What [`write_number`] writes for a moment's ordinal.
#[inline(always)]
fn write_moment(moment: Moment, out: &mut Buffer) {
    let Some(digits) = moment.ordinal_digits() else {
        return write_unusual_moment(moment, out);
    };
    let pairs_of = |eight: u32| {
        let fours = u64::from(eight / 10_000) | u64::from(eight % 10_000) << 32;
        let hundreds = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
        u128::from(packed_pairs(hundreds | (fours - hundreds * 100) << 16))
    };
    let pairs = pairs_of(digits[0]) | pairs_of(digits[1]) << 32 | pairs_of(digits[2]) << 64;
    write_pairs(8, pairs, out);
}

#[cold]
fn write_unusual_moment(moment: Moment, out: &mut Buffer) {
    let mut text = Buffer::default();
    moment.write_ordinal(&mut text);
    let mut digits = Digits::default();
    digits.read(&text, None);
    write_number(digits.negative, digits.point, &digits.digits, out);
}

fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

#[inline]
fn write_fixed(value: i64, out: &mut Buffer) {
    out.push(FIXED);
    out.extend(&(value ^ i64::MIN).to_be_bytes());
}

/// Writes `0.DIGITS × 10^point`: the sign, the point, then two digits a byte.
#[inline]
fn write_number(negative: bool, point: i64, digits: &[u8], out: &mut Buffer) {
    let Some(last) = digits.iter().rposition(|&digit| digit != b'0') else {
        return out.push(ZERO);
    };
    out.push(if negative { NEGATIVE } else { POSITIVE });
    let start = out.len();
    if (-120..=120).contains(&point) {
        out.push((point + 128) as u8);
    } else {
        out.push(if point < 0 { 0 } else { 0xff });
        out.extend(&(point ^ i64::MIN).to_be_bytes());
    }
    for pair in digits[..=last].chunks(2) {
        out.push(1 + 10 * (pair[0] - b'0') + pair.get(1).map_or(0, |digit| digit - b'0'));
    }
    out.push(0);
    if negative {
        invert(&mut out[start..]);
    }
}

/// What [`write_number`] writes for up to 16 digits that do not start with zero, without a loop.
#[inline(always)]
fn write_natural(cell: Cell, out: &mut Buffer) {
    let head = cell.head();
    let pairs = pairs_of_digits(head as u64) | pairs_of_digits((head >> 64) as u64) << 32;
    write_pairs(cell.len(), pairs.into(), out);
}

/// The `yyyyMMdd` of a cell such as `2016-01-05`, which spares working that out from its day.
#[inline(always)]
fn digits_of_plain_date(cell: Cell) -> Option<u64> {
    let text: &[u8; 10] = cell.bytes().try_into().ok()?;
    date::parse_iso(text)?;
    let [a, b, c, d, _, e, f, _, g, h] = *text;
    (a != b'0').then(|| u64::from_le_bytes([a, b, c, d, e, f, g, h]))
}

/// Eight digits of text as four bytes.
#[inline(always)]
fn pairs_of_digits(digits: u64) -> u64 {
    let values = digits & u64::from_ne_bytes([15; 8]);
    packed_pairs((values.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff)
}

/// Four values of 16 bits as four bytes.
#[inline(always)]
fn packed_pairs(pairs: u64) -> u64 {
    let halves = (pairs | pairs >> 8) & 0x0000_ffff_0000_ffff;
    (halves | halves >> 16) & 0xffff_ffff
}

/// Writes a positive number, given up to 13 pairs of its digits with the first in the lowest byte.
#[inline(always)]
fn write_pairs(point: usize, pairs: u128, out: &mut Buffer) {
    let unused = pairs.leading_zeros() / 8;
    let end = out.len() + 19 - unused as usize;
    let pairs = pairs + (u128::from_ne_bytes([1; 16]) >> (8 * unused));
    out.extend(&(u128::from(POSITIVE) | (point as u128 + 128) << 8 | pairs << 16).to_le_bytes());
    out.truncate(end);
}

#[test]
fn moments_get_the_same_key_either_way() {
    for step in 0..20_000i64 {
        let nanos = step * 7_919_000_001_237 % 86_400_000_000_000;
        let nanos = nanos - nanos % 10i64.pow(step as u32 % 15);
        let moment = Moment {
            nanos,
            has_time: true,
            ..Moment::of_day(step as i32 * 164 - 354_285)
        };
        let mut keys = [Buffer::default(), Buffer::default()];
        write_moment(moment, &mut keys[0]);
        write_unusual_moment(moment, &mut keys[1]);
        assert_eq!(keys[0][..], keys[1][..], "{moment:?}");
    }
}

#[test]
fn plain_dates_get_the_same_key_either_way() {
    for day in (-354_285..2_932_897).step_by(97) {
        let text = Buffer::from(&date::spelled(day)[..10]);
        let digits = digits_of_plain_date(text.cell()).unwrap();
        let mut keys = [Buffer::default(), Buffer::default()];
        write_pairs(8, pairs_of_digits(digits).into(), &mut keys[0]);
        write_moment(Moment::of_day(day), &mut keys[1]);
        assert_eq!(keys[0][..], keys[1][..], "{day}");
    }
}

#[test]
fn whole_numbers_get_the_same_key_either_way() {
    for number in (1..3000u64)
        .chain((0..16).flat_map(|power| [1, 9, 5].map(|first| first * 10u64.pow(power))))
        .chain([9_999_999_999_999_999, 1_000_000_010_000_001])
    {
        let text = Buffer::from(number.to_string().as_bytes());
        let mut keys = [Buffer::default(), Buffer::default()];
        write_number(false, text.len() as i64, &text, &mut keys[0]);
        write_natural(text.cell(), &mut keys[1]);
        assert_eq!(keys[0][..], keys[1][..], "{number}");
    }
}
