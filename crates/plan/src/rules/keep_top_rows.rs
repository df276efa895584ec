//! A filter on a rank needs only the first rows of each partition, so the others are never sorted.
//!
//! ```sql
//! SELECT * FROM sales QUALIFY row_number() OVER (PARTITION BY store ORDER BY n DESC) <= 3
//! -- groups the sales by store, and keeps the best three so far in each group
//! ```

use mapjoin_types::{Result, Type};

use super::Placement;
use crate::{
    ColumnId, Compared, Comparison, Expr, Function, LogicalPlan, Node, TopRows, TypedExpr,
    WindowCall, WindowFunction,
};

/// A group is held whole, so more rows than this are better sorted.
const LAST_RANK: u64 = 10_000;

pub(super) fn apply(plan: &mut LogicalPlan, _: Placement) -> Result<()> {
    plan.rewrite_nodes(|node, _| {
        if let Node::Filter { input, conditions } = node
            && let Node::Window(window) = &mut **input
            && let [
                WindowCall {
                    result,
                    function: WindowFunction::Ranking(ranking),
                    ..
                },
            ] = window.calls[..]
            && let Some(last_rank) = conditions
                .iter()
                .filter_map(|condition| greatest_allowed(condition, result))
                .min()
            && last_rank <= LAST_RANK
        {
            window.top = Some(TopRows {
                ranking,
                last_rank: last_rank.max(1),
                columns: window.input.columns(),
            });
        }
        Ok(())
    })
}

/// The greatest value of a column of whole numbers that a condition lets pass, if it has one.
fn greatest_allowed(condition: &Expr, column: ColumnId) -> Option<u64> {
    let (Function::Compare(comparison, Compared::Values(_)), [left, right]) =
        condition.as_call()?
    else {
        return None;
    };
    let as_number = Expr::from(column).cast(Type::Int);
    let (limit, is_allowed) = match comparison {
        Comparison::Equal | Comparison::LessOrEqual if *left == as_number => (right, true),
        Comparison::Equal | Comparison::GreaterOrEqual if *right == as_number => (left, true),
        Comparison::Less if *left == as_number => (right, false),
        Comparison::Greater if *right == as_number => (left, false),
        _ => return None,
    };
    let limit: u64 = TypedExpr::new(limit.clone(), Type::Int)
        .literal()?
        .parse()
        .ok()?;
    limit.checked_sub(u64::from(!is_allowed))
}
