//! `typeof`.

use inventory::submit as register;
use mapjoin_plan::TypedExpr;

use super::Definition;
use super::spark_type::type_name;

register!(Definition::custom(&["typeof"], 1..=1, |call| {
    Ok(TypedExpr::text(&type_name(&call.arguments[0])))
}));
