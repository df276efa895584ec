//! The bitwise operators.

use mapjoin_plan::{Expr, NamedFunction, TypedExpr};
use mapjoin_types::{Error, Result, Type};

/// `operator` is `and`, `or` or `xor`.
pub(crate) fn bitwise(operator: &str, left: &TypedExpr, right: &TypedExpr) -> Result<TypedExpr> {
    let function = NamedFunction::new(&format!("bitwise {operator}"));
    let expr = function.of([whole_number(left)?, whole_number(right)?]);
    Ok(TypedExpr::new(expr, Type::Int))
}

/// `~`
pub(crate) fn complement(value: &TypedExpr) -> Result<TypedExpr> {
    bitwise("xor", value, &TypedExpr::integer(-1))
}

fn whole_number(value: &TypedExpr) -> Result<Expr> {
    match value.numeric()? {
        Type::Float | Type::Decimal(1..) => {
            let error = Error::usage("a bitwise operator takes whole numbers");
            Err(error.fix("CAST this one AS BIGINT"))
        }
        _ => Ok(value.to(Type::Int)),
    }
}
