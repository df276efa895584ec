//! `hex` and `base64`, and their inverses.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use inventory::submit as register;
use mapjoin_plan::TypedExpr;
use mapjoin_scan::{Buffer, Cell};
use mapjoin_types::Type::Text;
use mapjoin_types::{Error, Result, Vector, binary, map_cells, quoted};

use super::bytes::{bind_decoder, bind_encoder};
use super::radix::in_base;
use crate::functions::text::rewrite;
use crate::functions::{Arguments, Definition, ScalarCall};

register!(Definition::custom(&["hex"], 1..=1, bind_hex).evaluated_by(to_hex));
register!(Definition::new(&["unhex"], &[Text], Text, from_hex).bound_by(bind_decoder));
register!(Definition::custom(&["base64"], 1..=1, bind_encoder).evaluated_by(to_base64));
register!(Definition::new(&["unbase64"], &[Text], Text, from_base64).bound_by(bind_decoder));

fn bind_hex(call: &ScalarCall) -> Result<TypedExpr> {
    match call.arguments[0].ty().is_numeric() {
        true => in_base(call, 16),
        false => bind_encoder(call),
    }
}

/// In lower case.
pub(super) fn write_hex(bytes: &[u8], out: &mut Buffer) {
    hex::encode_to_slice(bytes, out.append(2 * bytes.len())).expect("two digits a byte");
}

fn to_hex<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    rewrite(arguments, |_, cell, out| {
        let start = out.len();
        write_hex(cell.bytes(), out);
        out[start..].make_ascii_uppercase();
        Ok(())
    })
}

/// NULL for anything but digits. An odd number of them gets a zero in front.
fn from_hex<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let decoded = map_cells(arguments.cells(0)?, arguments.scratch(), |_, cell, out| {
        let digits = [&b"0"[..cell.len() % 2], cell.bytes()].concat();
        let Ok(bytes) = hex::decode(digits) else {
            return Ok(Some(Cell::null()));
        };
        binary::write(&bytes, out);
        Ok(None)
    });
    decoded.map(Vector::Cells)
}

fn to_base64<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    rewrite(arguments, |_, cell, out| {
        let room = out.append(cell.len().div_ceil(3) * 4);
        let encoded = STANDARD.encode_slice(cell.bytes(), room);
        encoded.expect("four characters for three bytes");
        Ok(())
    })
}

/// The text may be broken into lines, and may lack its padding.
fn from_base64<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let mut letters = Vec::new();
    rewrite(arguments, |_, cell, out| {
        letters.clear();
        letters.extend(
            cell.bytes()
                .iter()
                .filter(|byte| !byte.is_ascii_whitespace()),
        );
        while letters.pop_if(|last: &mut u8| *last == b'=').is_some() {}
        let not_base64 = |_| Error::data(format!("{} is not Base64", quoted(cell.bytes())));
        binary::write(&STANDARD_NO_PAD.decode(&letters).map_err(not_base64)?, out);
        Ok(())
    })
}
