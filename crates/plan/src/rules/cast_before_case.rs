//! Casts a value before a `CASE` picks its rows, so that several of those share one parsing of it.
//!
//! ```sql
//! SELECT sum(CASE WHEN day = 1 THEN price END), sum(CASE WHEN day = 2 THEN price END)
//! -- reads price as a number once, and not once for each sum
//! ```
//!
//! A cell in a row that no `CASE` picks still cannot fail.

use mapjoin_types::Result;

use super::Placement;
use crate::{Expr, Function, LogicalPlan, Node};

pub(super) fn apply(plan: &mut LogicalPlan, _: Placement) -> Result<()> {
    plan.rewrite_nodes(|node, _| {
        if matches!(node, Node::Aggregate(_)) {
            node.exprs_mut()
                .into_iter()
                .for_each(|expr| expr.rewrite(&mut move_cast_inside));
        }
        Ok(())
    })
}

fn move_cast_inside(expr: &mut Expr) -> bool {
    if let Some((cast @ Function::Cast(..), [case])) = expr.as_call()
        && let Some((Function::Case, [condition, value, Expr::Literal(None)])) = case.as_call()
    {
        let results = [value.clone(), Expr::NULL].map(|result| cast.clone().of([result]));
        *expr = Function::Case.of([&[condition.clone()][..], &results].concat());
    }
    false
}
