//! Binary values travel as text, in which some are escaped. Functions of bytes undo that.

use arrow_schema::DataType;
use inventory::submit as register;
use mapjoin_plan::{Expr, NamedFunction, TypedExpr};
use mapjoin_types::{Result, Type, Vector, binary};

use crate::functions::spark_type::SparkType;
use crate::functions::text::rewrite;
use crate::functions::{Arguments, Definition, ScalarCall};

register!(Definition::hidden(&["raw bytes"]).evaluated_by(unescape));

/// A binary value's own bytes, and for any other those of its text.
pub(super) fn bytes_of(value: &TypedExpr) -> Expr {
    match SparkType::of(value) {
        SparkType::Binary => NamedFunction::new("raw bytes").of([value.cells()]),
        _ => value.shown(),
    }
}

/// Binds a function from bytes to text.
pub(super) fn bind_encoder(call: &ScalarCall) -> Result<TypedExpr> {
    let text = call.function().of([bytes_of(&call.arguments[0])]);
    Ok(TypedExpr::new(text, Type::Text))
}

/// Binds a function from text to bytes. Its kernel gives them by [`binary::write`].
pub(super) fn bind_decoder(call: &ScalarCall) -> Result<TypedExpr> {
    let mut bytes = call.returning(Type::Text);
    bytes.column_type.stored = Some(DataType::Binary);
    Ok(bytes)
}

fn unescape<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    rewrite(arguments, |_, cell, out| {
        out.extend(&binary::read(cell.bytes()));
        Ok(())
    })
}
