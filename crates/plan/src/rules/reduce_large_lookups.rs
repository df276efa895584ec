//! Keeps out of a large lookup the rows that no row of a small, earlier one leads to.
//!
//! ```sql
//! FROM sales JOIN returns USING (ticket) JOIN customers ON returns.customer = customers.id
//! -- holds only the customers
//! WHERE id IN (SELECT customer FROM returns)
//! ```
//!
//! The small lookup is worked out twice, in one pass over its table. If the keys of both are the
//! same, a runtime filter does this job instead.

use mapjoin_types::Result;

use super::Placement;
use super::add_runtime_filters::joins_passed;
use crate::logical::{Estimate, Estimator};
use crate::{Ids, Join, JoinKey, JoinKind, JoinOrigin, LogicalPlan, Node};

/// A smaller lookup is built too quickly for this to pay.
const LEAST_ROWS: f64 = 100_000.0;
/// Of the possible keys, what the small lookup may have.
const LARGEST_SHARE: f64 = 0.25;

pub(super) fn apply(plan: &mut LogicalPlan, placement: Placement) -> Result<()> {
    if placement == Placement::Cluster {
        return Ok(());
    }
    let estimator = Estimator::new(plan);
    let mut ids = std::mem::take(&mut plan.ids);
    let outcome = plan.rewrite_joins(&estimator, |join, estimates| {
        let large = estimates[1];
        if join.is_fixed()
            || !join.ignores_unmatched_lookup_rows()
            || large.is_index
            || large.rows < LEAST_ROWS
        {
            return;
        }
        if let Some((small, key)) = small_source(join, large, &estimator) {
            join.lookup = semi_join(join.lookup.take(), small, key, &mut ids);
        }
    });
    plan.ids = ids;
    outcome
}

/// An earlier lookup that one of the join's keys is taken from, and that key.
fn small_source(join: &Join, large: Estimate, estimator: &Estimator) -> Option<(Node, JoinKey)> {
    for earlier in joins_passed(&join.stream) {
        let columns = earlier.lookup.columns();
        let is_taken = |key: &&JoinKey| {
            !key.is_null_safe
                && key.stream.is_within(&columns)
                && earlier.keys.iter().all(|own| own.lookup != key.stream)
        };
        for key in join.keys.iter().filter(is_taken) {
            let small = estimator.of(&earlier.lookup);
            let possible_keys =
                estimator.distinct_keys(std::slice::from_ref(key), [small.rows, large.rows]);
            let is_cheap = !small.is_index && small.bytes < large.bytes / 2;
            if is_cheap && small.rows < LARGEST_SHARE * possible_keys {
                return Some((earlier.lookup.clone(), key.clone()));
            }
        }
    }
    None
}

fn semi_join(large: Node, mut small: Node, key: JoinKey, ids: &mut Ids) -> Node {
    let new_ids = small.renumber(ids);
    let mut of_small = key.stream;
    of_small.substitute(|column| Some(new_ids[&column].into()));
    // Its joins are told of where they first stand.
    small.visit_mut(&mut |node| {
        if let Node::Join(join) = node {
            join.origin = JoinOrigin::Internal;
        }
    });
    Join {
        keys: vec![JoinKey::new([key.lookup, of_small])],
        origin: JoinOrigin::Internal,
        ..Join::new(ids, JoinKind::Semi, large, small)
    }
    .into()
}
