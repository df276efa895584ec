//! `conv` and `bin`: whole numbers of 64 bits in other bases.

use inventory::submit as register;
use mapjoin_plan::TypedExpr;
use mapjoin_scan::{Buffer, Cell};
use mapjoin_types::Type::{Int, Text};
use mapjoin_types::{Error, Result, Vector, is_valid, map_cells, quoted};

use crate::functions::{Arguments, Definition, ScalarCall};

register!(Definition::new(&["conv"], &[Text, Int, Int], Text, convert));
register!(Definition::custom(&["bin"], 1..=1, |call| in_base(call, 2)));

/// The whole part of the call's argument. A negative one is in two's complement.
pub(super) fn in_base(call: &ScalarCall, base: i64) -> Result<TypedExpr> {
    let whole = call.bind("trunc", call.arguments)?.cast(Int);
    let [from, to] = [10, base].map(TypedExpr::integer);
    call.bind("conv", &[whole, from, to])
}

/// The result has a sign only if its base is given as negative. A base beyond 2 to 36 gives NULL.
fn convert<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let from_bases = arguments.integers(1)?;
    let to_bases = arguments.integers(2)?;
    let validity = arguments.validity()?;
    let scratch = arguments.scratch();
    let results = map_cells(arguments.cells(0)?, scratch, |row, cell, out| {
        let text = cell.bytes().trim_ascii();
        let bases = (from_bases[row], to_bases[row].unsigned_abs());
        let (from @ 2..=36, to @ 2..=36) = bases else {
            return Ok(Some(Cell::null()));
        };
        if text.is_empty() || !is_valid(validity.as_ref(), row) {
            return Ok(Some(Cell::null()));
        }
        let unsigned = text.strip_prefix(b"-");
        let value = read(unsigned.unwrap_or(text), from as u32)
            .ok_or_else(|| Error::data(format!("{} overflows 64 bits", quoted(text))))?;
        let magnitude = (value as i64).unsigned_abs();
        let shown = match unsigned {
            _ if to_bases[row] < 0 => {
                if unsigned.is_some() || (value as i64) < 0 {
                    out.push(b'-');
                }
                magnitude
            }
            Some(_) if value > i64::MIN.unsigned_abs() => u64::MAX,
            Some(_) => value.wrapping_neg(),
            None => value,
        };
        write(shown, to, out);
        Ok(None)
    });
    results.map(Vector::Cells)
}

/// Reads up to the first character that is no digit. `None` on overflow.
fn read(text: &[u8], base: u32) -> Option<u64> {
    let mut digits = text
        .iter()
        .map_while(|&byte| char::from(byte).to_digit(base));
    digits.try_fold(0u64, |value, digit| {
        value.checked_mul(base.into())?.checked_add(digit.into())
    })
}

fn write(mut value: u64, base: u64, out: &mut Buffer) {
    const DIGITS: &[u8; 36] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    let start = out.len();
    while value > 0 || out.len() == start {
        out.push(DIGITS[(value % base) as usize]);
        value /= base;
    }
    out[start..].reverse();
}
