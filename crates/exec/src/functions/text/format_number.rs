//! `format_number`: a number with so many digits after the point, and commas between its thousands.

use inventory::submit as register;
use mapjoin_plan::TypedExpr;
use mapjoin_types::number::PRECISION;
use mapjoin_types::{Error, Result, Type, Vector};

use super::cells::rewrite;
use crate::functions::{Arguments, Definition, ScalarCall};

register!(Definition::custom(&["format_number"], 2..=2, bind).evaluated_by(group_thousands));

fn bind(call: &ScalarCall) -> Result<TypedExpr> {
    let Ok(digits @ ..=PRECISION) = call.literal(1, "the number of digits")?.parse() else {
        return Err(Error::usage("the number of digits is from 0 to 38"));
    };
    let rounded = call.bind("bround", call.arguments)?;
    let formatted = call.function().of([rounded.to(Type::Decimal(digits))]);
    Ok(TypedExpr::new(formatted, Type::Text))
}

fn group_thousands<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    rewrite(arguments, |_, number, out| {
        let text = number.bytes();
        let point = memchr::memchr(b'.', text).unwrap_or(text.len());
        for (at, &byte) in text.iter().enumerate() {
            out.push(byte);
            let digits_left = point.saturating_sub(at + 1);
            if byte != b'-' && digits_left > 0 && digits_left.is_multiple_of(3) {
                out.push(b',');
            }
        }
        Ok(())
    })
}
