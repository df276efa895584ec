//! Order. Values become keys whose bytes compare as the values do, and can be joined end to end.

use std::cmp::Ordering;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_cast::cast;
use arrow_schema::DataType;
use mapjoin_scan::{Buffer, Bump, Cell};
use serde::{Deserialize, Serialize};

use crate::cast::Cast;
use crate::date;
use crate::error::Result;
use crate::number::{self, Digits};
use crate::types::{Looks, Meaning, Spelling, Type};
use crate::value::{TextBuilder, Value, is_valid};

const NEGATIVE: u8 = 0x10;
const ZERO: u8 = 0x11;
const POSITIVE: u8 = 0x12;
const FIXED: u8 = 0x20;
const TEXT: u8 = 0x30;

/// How to order one column. Among the cells of a text file, numbers come first, then dates, then other text.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Order {
    pub ty: Type,
    pub looks: Looks,
    pub spelling: Spelling,
    /// In a column that looks like numbers or dates, any other cell is an error.
    pub strict: bool,
    pub descending: bool,
    /// Whether NULL comes first. `None` leaves it NULL.
    pub nulls_first: Option<bool>,
}

impl Order {
    pub fn of(meaning: &Meaning) -> Self {
        let (ty, looks, spelling) = (meaning.ty, meaning.looks, meaning.spelling.clone());
        Self { ty, looks, spelling, strict: false, descending: false, nulls_first: None }
    }

    fn cast(&self, to: Type) -> Cast {
        Cast::new(to, &self.spelling)
    }

    pub fn keys<'a>(&self, value: &Value<'a>, scratch: &'a Bump) -> Result<&'a [Cell<'a>]> {
        match self.ty {
            Type::Bool | Type::Int | Type::Date | Type::Timestamp => {
                let array = cast(&self.cast(self.ty).apply(value, scratch)?, &DataType::Int64)?;
                let values = array.as_primitive::<Int64Type>().values();
                self.each(&Value::Array(array.clone()), scratch, |row, out| {
                    write_fixed(values[row], out);
                    Ok(())
                })
            }
            Type::Float => {
                let array = self.cast(self.ty).apply(value, scratch)?;
                let values = array.as_primitive::<Float64Type>().values();
                self.each(&Value::Array(array.clone()), scratch, |row, out| {
                    let bits = if values[row].is_nan() { f64::NAN } else { values[row] + 0.0 }.to_bits() as i64;
                    write_fixed(bits ^ ((bits >> 63) as u64 >> 1) as i64, out);
                    Ok(())
                })
            }
            _ => {
                let (cells, mut digits) = (value.cells(scratch)?, Digits::default());
                self.each(value, scratch, |row, out| self.write_cell(cells[row], &mut digits, out))
            }
        }
    }

    #[inline]
    fn each<'a>(
        &self,
        value: &Value,
        scratch: &'a Bump,
        mut write: impl FnMut(usize, &mut Buffer) -> Result<()>,
    ) -> Result<&'a [Cell<'a>]> {
        let (mut keys, validity) = (TextBuilder::new(value.len()), value.validity());
        for row in 0..value.len() {
            if is_valid(validity.as_ref(), row) {
                let start = keys.bytes.len();
                write(row, &mut keys.bytes).map_err(|error| error.in_row(row))?;
                if self.descending {
                    invert(&mut keys.bytes[start..]);
                }
            } else if let Some(first) = self.nulls_first {
                keys.bytes.push(if first { 0 } else { 0xff });
            } else {
                keys.null();
                continue;
            }
            keys.end();
        }
        Ok(keys.finish(scratch))
    }

    #[inline(always)]
    fn write_cell(&self, cell: Cell, digits: &mut Digits, out: &mut Buffer) -> Result<()> {
        let text = cell.bytes();
        if self.ty.is_exact() || (self.ty == Type::Cell && !matches!(self.looks, Looks::Words | Looks::Addresses)) {
            let moment = || date::parse(text, &self.spelling);
            if let Some(moment) = (self.looks.is_dates()).then(moment).flatten() {
                write_fixed(moment.timestamp(), out);
                return Ok(());
            }
            if !self.looks.is_dates() && number::unsigned(cell).is_some() && text[0] != b'0' {
                write_natural(cell, out);
                return Ok(());
            }
            if digits.read(text, self.spelling.decimal) && !(self.strict && self.looks.is_dates()) {
                write_number(digits.negative, digits.point, &digits.digits, out);
                return Ok(());
            }
            let numbers = self.ty.is_exact() || self.looks.is_numbers();
            if numbers && (self.strict || self.ty.is_exact() || number::is_misspelt(text)) {
                return Err(self.cast(Type::Number(0)).refusal(text));
            }
            if self.looks.is_dates() && (self.strict || date::is_ambiguous(text)) {
                return Err(self.cast(Type::Date).refusal(text));
            }
            if let Some(moment) = moment() {
                write_fixed(moment.timestamp(), out);
                return Ok(());
            }
        }
        out.push(TEXT);
        let start = out.len();
        out.push_cell(cell);
        // UTF-8 has no 0xff, so this frees zero to end the key.
        out[start..].iter_mut().for_each(|byte| *byte = byte.wrapping_add(1));
        out.push(0);
        Ok(())
    }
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
    let Some(last) = digits.iter().rposition(|&digit| digit != b'0') else { return out.push(ZERO) };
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
    let packed = |digits: u64| {
        let pairs = ((digits & u64::from_ne_bytes([15; 8])).wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
        let halves = (pairs | pairs >> 8) & 0x0000_ffff_0000_ffff;
        (halves | halves >> 16) & 0xffff_ffff
    };
    let pairs = packed(cell.head() as u64) | packed((cell.head() >> 64) as u64) << 32;
    let (unused, end) = (pairs.leading_zeros() / 8, out.len() + 11);
    let pairs = pairs + (u64::from_ne_bytes([1; 8]) >> (8 * unused));
    out.extend(&(u128::from(POSITIVE) | (cell.len() as u128 + 128) << 8 | u128::from(pairs) << 16).to_le_bytes());
    out.truncate(end - unused as usize);
}

/// Compares cells of text files: as numbers if both are, as dates if both are, and otherwise as text.
#[derive(Default)]
pub struct Comparer {
    digits: [Digits; 2],
}

impl Comparer {
    #[inline]
    pub fn compare(&mut self, cells: [Cell; 2], spellings: &[Spelling; 2]) -> Result<Ordering> {
        let [left, right] = cells.map(Cell::bytes);
        if let [Some(left), Some(right)] = cells.map(number::unsigned) {
            return Ok(left.cmp(&right));
        }
        let numbers = [0, 1].map(|side| self.digits[side].read(cells[side].bytes(), spellings[side].decimal));
        if numbers == [true; 2] {
            let [left, right] = &self.digits;
            let sign = |number: &Digits| i8::from(!number.digits.is_empty()) * if number.negative { -1 } else { 1 };
            let size = (left.point, &left.digits).cmp(&(right.point, &right.digits));
            return Ok(sign(left).cmp(&sign(right)).then(if left.negative { size.reverse() } else { size }));
        }
        let moments = [0, 1].map(|side| date::parse(cells[side].bytes(), &spellings[side]));
        if let [Some(left), Some(right)] = moments {
            return Ok(left.timestamp().cmp(&right.timestamp()));
        }
        for (to, read, doubtful) in [
            (Type::Date, moments.map(|moment| moment.is_some()), date::is_ambiguous as fn(&[u8]) -> bool),
            (Type::Number(0), numbers, number::is_misspelt),
        ] {
            if (0..2).all(|side| read[side] || doubtful(cells[side].bytes())) {
                let side = usize::from(read[0]);
                return Err(Cast::new(to, &spellings[side]).refusal(cells[side].bytes()));
            }
        }
        Ok(left.cmp(right))
    }
}

#[test]
fn whole_numbers_get_the_same_key_either_way() {
    for number in (1..3000u64)
        .chain((0..16).flat_map(|power| [1, 9, 5].map(|first| first * 10u64.pow(power))))
        .chain([9_999_999_999_999_999, 1_000_000_010_000_001])
    {
        let (text, mut keys) = (Buffer::from(number.to_string().as_bytes()), [Buffer::default(), Buffer::default()]);
        write_number(false, text.len() as i64, &text, &mut keys[0]);
        write_natural(text.cell(), &mut keys[1]);
        assert_eq!(keys[0][..], keys[1][..], "{number}");
    }
}
