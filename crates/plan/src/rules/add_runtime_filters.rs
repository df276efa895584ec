//! Lets a selective lookup filter the scans of later lookups on the same key.
//!
//! ```sql
//! FROM sales JOIN red_items USING (item)
//!     JOIN (SELECT item, avg(price) FROM sales GROUP BY item) USING (item)
//! -- averages only the sales whose item is in the lookup of red_items, which is built first
//! ```

use std::collections::HashSet;

use mapjoin_types::Result;

use super::Placement;
use super::push_down_predicates::push_down;
use crate::logical::Estimator;
use crate::{Expr, Function, Join, JoinFunction, JoinKey, JoinKind, LogicalPlan, Node};

/// A lookup that has a greater share of the possible keys is not worth a further probe.
const LARGEST_SHARE: f64 = 0.5;
/// For one lookup. Further filters would find few rows left to drop.
const MOST_FILTERS: usize = 8;

pub(super) fn apply(plan: &mut LogicalPlan, placement: Placement) -> Result<()> {
    if placement == Placement::Cluster {
        return Ok(());
    }
    let estimator = Estimator::new(plan);
    let mut selective_joins = HashSet::new();
    plan.rewrite_joins(&estimator, |join, estimates| {
        if !join.is_fixed() && join.ignores_unmatched_lookup_rows() && !estimates[1].is_index {
            let filters = filters_for(join, &selective_joins);
            if !filters.is_empty() {
                push_down(&mut join.lookup, filters);
                estimates[1] = estimator.of(&join.lookup);
            }
        }
        let rows = [estimates[0].rows, estimates[1].rows];
        if rows[1] < LARGEST_SHARE * estimator.distinct_keys(&join.keys, rows) {
            selective_joins.insert(join.id);
        }
    })
}

/// The filters that earlier joins offer to the lookup of this one.
fn filters_for(join: &Join, selective_joins: &HashSet<usize>) -> Vec<Expr> {
    let filter = |earlier: &Join| {
        let keys = keys_in_lookup(earlier, join)?;
        let may_match = Function::Join(JoinFunction::MayMatch, earlier.id).of(keys);
        Some(Function::Implied.of([may_match]))
    };
    joins_passed(&join.stream)
        .into_iter()
        .filter(|earlier| selective_joins.contains(&earlier.id))
        .filter_map(filter)
        .take(MOST_FILTERS)
        .collect()
}

/// The joins in which every row of this node has found a match.
pub(super) fn joins_passed(node: &Node) -> Vec<&Join> {
    match node {
        Node::Alias { input, .. } | Node::Filter { input, .. } | Node::Project { input, .. } => {
            joins_passed(input)
        }
        Node::Join(join) if !join.kind.emits_unmatched_build_rows() => {
            let mut passed = joins_passed(&join.stream);
            if matches!(join.kind, JoinKind::Inner | JoinKind::Semi)
                && join.range.is_none()
                && !join.keys.is_empty()
            {
                passed.push(join);
            }
            passed
        }
        _ => Vec::new(),
    }
}

/// What the lookup of `later` has for each key of `earlier`, if it has them all.
fn keys_in_lookup(earlier: &Join, later: &Join) -> Option<Vec<Expr>> {
    let counterpart = |key: &JoinKey| {
        let is_same = |other: &&JoinKey| other.stream == key.stream || other.stream == key.lookup;
        let other = later
            .keys
            .iter()
            .find(is_same)
            .filter(|_| !key.is_null_safe)?;
        Some(other.lookup.clone())
    };
    earlier.keys.iter().map(counterpart).collect()
}
