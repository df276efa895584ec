//! Functions that choose among their arguments. All are rewritten as `CASE` or `COALESCE`.

use inventory::submit as register;
use mapjoin_plan::{Comparison, Expr, Function, TypedExpr, case, choice, compare, join_keys};
use mapjoin_types::{Result, Type};

use super::registry::ANY;
use super::{Definition, ScalarCall};

register!(Definition::custom(
    &["coalesce", "nvl", "ifnull"],
    1..=ANY,
    |call| {
        let values: Vec<&TypedExpr> = call.arguments.iter().collect();
        choice(&values, |values| Function::Coalesce.of(values))
    }
));

register!(Definition::custom(&["if", "iif"], 3..=3, |call| {
    case(vec![call.arguments[0].condition()?], &call.arguments[1..])
}));

register!(Definition::custom(&["nvl2"], 3..=3, |call| {
    case(vec![is_not_null(&call.arguments[0])], &call.arguments[1..])
}));

register!(Definition::custom(&["nullif"], 2..=2, |call| {
    let value = &call.arguments[0];
    let is_equal = compare(Comparison::Equal, value, &call.arguments[1])?;
    case(vec![is_equal], &[TypedExpr::null(), value.clone()])
}));

register!(Definition::custom(&["isnull"], 1..=1, |call| {
    Ok(TypedExpr::new(is_null(&call.arguments[0]), Type::Bool))
}));

register!(Definition::custom(&["isnotnull"], 1..=1, |call| {
    Ok(TypedExpr::new(is_not_null(&call.arguments[0]), Type::Bool))
}));

register!(Definition::custom(&["greatest"], 1..=64, |call| {
    winner(call, Comparison::GreaterOrEqual)
}));

register!(Definition::custom(&["least"], 1..=64, |call| {
    winner(call, Comparison::LessOrEqual)
}));

register!(Definition::custom(&["nullifzero"], 1..=1, |call| {
    call.bind("nullif", &with_zero(call))
}));

register!(Definition::custom(&["zeroifnull"], 1..=1, |call| {
    call.bind("coalesce", &with_zero(call))
}));

register!(Definition::custom(&["equal_null"], 2..=2, |call| {
    let keys = join_keys(&call.arguments[0], &call.arguments[1])?;
    Ok(TypedExpr::new(Function::NotDistinct.of(keys), Type::Bool))
}));

register!(Definition::custom(&["decode"], 3..=ANY, decode));
register!(Definition::custom(&["elt"], 2..=ANY, element));

fn with_zero(call: &ScalarCall) -> [TypedExpr; 2] {
    [call.arguments[0].clone(), TypedExpr::integer(0)]
}

/// Oracle's: a value, pairs of a match and its result, and perhaps a default. NULL matches NULL.
fn decode(call: &ScalarCall) -> Result<TypedExpr> {
    let value = &call.arguments[0];
    let (pairs, default) = call.arguments[1..].as_chunks();
    let mut conditions = Vec::new();
    let mut results = Vec::new();
    for [sought, result] in pairs {
        let are_both_null = Function::And.of([is_null(value), is_null(sought)]);
        let is_equal = compare(Comparison::Equal, value, sought)?;
        conditions.push(Function::Or.of([are_both_null, is_equal]));
        results.push(result.clone());
    }
    results.push(default.first().cloned().unwrap_or_else(TypedExpr::null));
    case(conditions, &results)
}

/// The first argument says which of the others, from 1.
fn element(call: &ScalarCall) -> Result<TypedExpr> {
    let (number, choices) = (&call.arguments[0], &call.arguments[1..]);
    let is_chosen =
        |own: usize| compare(Comparison::Equal, number, &TypedExpr::integer(own as i64));
    let conditions = (1..=choices.len()).map(is_chosen).collect::<Result<_>>()?;
    case(conditions, &[choices, &[TypedExpr::null()]].concat())
}

fn is_null(value: &TypedExpr) -> Expr {
    Function::IsNull.of([value.expr.clone()])
}

fn is_not_null(value: &TypedExpr) -> Expr {
    Function::Not.of([is_null(value)])
}

/// An argument wins if no later one beats it, and NULL beats none.
fn winner(call: &ScalarCall, comparison: Comparison) -> Result<TypedExpr> {
    let arguments = call.arguments;
    let mut conditions = Vec::new();
    for (position, value) in arguments[..arguments.len() - 1].iter().enumerate() {
        let mut holds = Vec::new();
        for later in &arguments[position + 1..] {
            let compared = compare(comparison, value, later)?;
            holds.push(Function::Coalesce.of([compared, is_not_null(value)]));
        }
        conditions.push(Function::And.of(holds));
    }
    case(conditions, arguments)
}
