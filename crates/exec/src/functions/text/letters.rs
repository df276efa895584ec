//! Functions of single characters: their case, their order, their numbers and their normal form.

use std::iter::once;

use inventory::submit as register;
use mapjoin_plan::{Function, TypedExpr};
use mapjoin_scan::{Buffer, Cell};
use mapjoin_types::Type::{Int, Text};
use mapjoin_types::{Error, KeyNormalization, Result, Vector, write_ascii_case};

use super::cells::{push_chars, rewrite, text};
use crate::functions::{Arguments, Definition, ScalarCall};

register!(Definition::new(&["lower", "lcase"], &[Text], Text, lower));
register!(Definition::new(&["upper", "ucase"], &[Text], Text, upper));
register!(Definition::new(&["initcap"], &[Text], Text, initcap));
register!(Definition::new(&["reverse"], &[Text], Text, reverse));
register!(Definition::new(
    &["ascii", "unicode"],
    &[Text],
    Int,
    code_point
));
register!(Definition::custom(&["chr", "char"], 1..=1, bind_character).evaluated_by(characters));
register!(Definition::custom(
    &["nfkc_normalize"],
    1..=1,
    bind_normalize
));

fn lower<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    rewrite(arguments, |_, cell, out| write_case::<true>(cell, out))
}

fn upper<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    rewrite(arguments, |_, cell, out| write_case::<false>(cell, out))
}

#[inline(always)]
fn write_case<const LOWER: bool>(cell: Cell, out: &mut Buffer) -> Result<()> {
    // From U+3000 to U+9FFF, which holds the usual Chinese characters, nothing has a case.
    let is_plain = |all: bool, byte: &u8| all & matches!(byte, ..0xc0 | 0xe3..=0xe9);
    if cell.is_ascii() || cell.bytes().iter().fold(true, is_plain) {
        write_ascii_case(cell, LOWER, out);
    } else if LOWER {
        out.extend(text(cell).to_lowercase().as_bytes());
    } else {
        out.extend(text(cell).to_uppercase().as_bytes());
    }
    Ok(())
}

fn initcap<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    rewrite(arguments, |_, cell, out| {
        for word in text(cell).split_inclusive(char::is_whitespace) {
            push_chars(out, word.chars().take(1).flat_map(char::to_uppercase));
            push_chars(out, word.chars().skip(1).flat_map(char::to_lowercase));
        }
        Ok(())
    })
}

fn reverse<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    rewrite(arguments, |_, cell, out| {
        push_chars(out, text(cell).chars().rev());
        Ok(())
    })
}

fn code_point<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let texts = arguments.cells(0)?;
    arguments.map_to_integers(|row| text(texts[row]).chars().next().map_or(0, |c| c as i64))
}

fn character(number: i64) -> Option<char> {
    char::from_u32(number.try_into().ok()?)
}

/// Of a literal it is a literal, and so can stand where a separator or a pattern must be one.
fn bind_character(call: &ScalarCall) -> Result<TypedExpr> {
    let number = &call.arguments[0];
    let literal = number.literal().and_then(|text| text.parse().ok());
    if let Some(character) = literal.and_then(character) {
        return Ok(TypedExpr::text(&character.to_string()));
    }
    number.numeric()?;
    Ok(TypedExpr::new(call.function().of([number.to(Int)]), Text))
}

fn characters<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let numbers = arguments.integers(0)?;
    rewrite(arguments, |row, _, out| {
        let number = numbers[row];
        let unknown = || Error::data(format!("no character has the number {number}"));
        push_chars(out, once(character(number).ok_or_else(unknown)?));
        Ok(())
    })
}

fn bind_normalize(call: &ScalarCall) -> Result<TypedExpr> {
    let normalization = KeyNormalization {
        normalize: true,
        ..KeyNormalization::default()
    };
    let normalized = Function::Normalize(normalization, None).of([call.arguments[0].shown()]);
    Ok(TypedExpr::new(normalized, Text))
}
