//! Takes the conditions that use the outer query out of a subquery.

use crate::logical::JoinSides;
use crate::{
    Aggregation, Columns, Compared, Comparison, Expr, Function, Ids, JoinKey, Node, SubqueryKind,
};

/// The input whose rows a node passes on, each at most once.
pub(super) fn main_input(node: &mut Node) -> Option<&mut Node> {
    match node {
        Node::Alias { input, .. }
        | Node::Filter { input, .. }
        | Node::Project { input, .. }
        | Node::Sort { input, .. } => Some(input),
        Node::Subquery(subquery) if !matches!(subquery.kind, SubqueryKind::Lateral(_)) => {
            Some(&mut subquery.input)
        }
        _ => None,
    }
}

/// Whether only filters read the `outer` columns, and nothing above those is in their way.
pub(super) fn can_pull_up(node: &mut Node, outer: &Columns) -> bool {
    if !node.reads_any(outer) {
        return true;
    }
    let is_in_the_way = match node {
        Node::Filter { .. } => false,
        Node::Aggregate(aggregation) => {
            return !aggregation.has_grand_total() && can_pass_groups(aggregation, outer);
        }
        Node::Subquery(subquery) => subquery.query.reads_any(outer) || own_exprs_read(node, outer),
        _ => own_exprs_read(node, outer),
    };
    !is_in_the_way && main_input(node).is_some_and(|input| can_pull_up(input, outer))
}

fn own_exprs_read(node: &mut Node, outer: &Columns) -> bool {
    node.exprs_mut().iter().any(|expr| expr.reads_any(outer))
}

/// Only an equality can become a key of the groups.
pub(super) fn can_pass_groups(aggregation: &mut Aggregation, outer: &Columns) -> bool {
    let is_other = |condition: &Expr| {
        condition.reads_any(outer)
            && !condition.is_within(outer)
            && as_key(condition, outer).is_none()
    };
    let has_other = |node: &Node| matches!(node, Node::Filter { conditions, .. } if conditions.iter().any(is_other));
    !aggregation
        .exprs_mut()
        .iter()
        .any(|expr| expr.reads_any(outer))
        && !aggregation.input.any(&has_other)
        && can_pull_up(&mut aggregation.input, outer)
}

fn as_key(condition: &Expr, outer: &Columns) -> Option<JoinKey> {
    let inner = &Columns::from_iter(condition.columns()) - outer;
    JoinSides {
        stream: outer,
        lookup: &inner,
    }
    .key(condition)
}

/// Returns the conditions.
pub(super) fn pull_up(node: &mut Node, outer: &Columns, ids: &mut Ids) -> Vec<Expr> {
    match node {
        _ if outer.is_empty() => Vec::new(),
        Node::Filter { input, conditions } => {
            let mut pulled = pull_up(input, outer, ids);
            pulled.extend(conditions.extract_if(.., |condition| condition.reads_any(outer)));
            *node = input.take().filter(std::mem::take(conditions));
            pulled
        }
        Node::Aggregate(aggregation) => {
            let pulled = pull_up(&mut aggregation.input, outer, ids);
            let pull_past = |condition| pull_past_groups(aggregation, condition, outer, ids);
            pulled.into_iter().map(pull_past).collect()
        }
        other => main_input(other).map_or(Vec::new(), |input| pull_up(input, outer, ids)),
    }
}

/// Adds a key so that each outer row has groups of its own. Returns the condition to find them.
fn pull_past_groups(
    aggregation: &mut Aggregation,
    condition: Expr,
    outer: &Columns,
    ids: &mut Ids,
) -> Expr {
    let Some(key) = as_key(&condition, outer) else {
        return condition;
    };
    let equality = match key.is_null_safe {
        true => Function::NotDistinct,
        false => Function::Compare(Comparison::Equal, Compared::Bytes),
    };
    equality.of([key.stream, aggregation.add_key(key.lookup, ids).into()])
}
