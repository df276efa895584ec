//! Signs, quotients and remainders, which are rewritten as arithmetic.

use inventory::submit as register;
use mapjoin_plan::Comparison::{Equal, Greater, Less};
use mapjoin_plan::{TypedExpr, arithmetic, case, compare};
use mapjoin_types::Result;

use crate::functions::{Definition, ScalarCall};

register!(Definition::custom(&["abs"], 1..=1, absolute));
register!(Definition::custom(&["sign", "signum"], 1..=1, sign));
register!(Definition::custom(&["negative"], 1..=1, |call| {
    arithmetic('-', &TypedExpr::integer(0), &number(call)?)
}));
register!(Definition::custom(&["positive"], 1..=1, number));
register!(Definition::custom(&["try_divide"], 2..=2, |call| {
    arithmetic('/', &call.arguments[0], &call.arguments[1])
}));
register!(Definition::custom(&["mod"], 2..=2, remainder));
register!(Definition::custom(&["pmod"], 2..=2, positive_remainder));

fn number(call: &ScalarCall) -> Result<TypedExpr> {
    let argument = &call.arguments[0];
    Ok(argument.cast(argument.numeric()?))
}

fn absolute(call: &ScalarCall) -> Result<TypedExpr> {
    let number = number(call)?;
    let zero = TypedExpr::integer(0);
    let is_negative = compare(Less, &number, &zero)?;
    case(
        vec![is_negative],
        &[arithmetic('-', &zero, &number)?, number],
    )
}

fn sign(call: &ScalarCall) -> Result<TypedExpr> {
    let number = number(call)?;
    let [minus_one, zero, one] = [-1, 0, 1].map(TypedExpr::integer);
    let tests = [Less, Equal, Greater].map(|comparison| compare(comparison, &number, &zero));
    let tests = tests.into_iter().collect::<Result<_>>()?;
    case(tests, &[minus_one, zero, one, TypedExpr::null()])
}

fn remainder(call: &ScalarCall) -> Result<TypedExpr> {
    arithmetic('%', &call.arguments[0], &call.arguments[1])
}

fn positive_remainder(call: &ScalarCall) -> Result<TypedExpr> {
    let divisor = &call.arguments[1];
    let remainder = remainder(call)?;
    let wrapped = arithmetic('%', &arithmetic('+', &remainder, divisor)?, divisor)?;
    let is_negative = compare(Less, &remainder, &TypedExpr::integer(0))?;
    case(vec![is_negative], &[wrapped, remainder])
}
