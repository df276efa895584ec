//! Puts a `WITH` query in the place of its use, where that costs nothing: if it is used once, or
//! only picks rows and columns from a table. Filters can then reach into it. Any other is computed
//! once and stored.
//!
//! ```sql
//! WITH big AS (SELECT * FROM orders WHERE price > 100) SELECT * FROM big
//! -- becomes
//! SELECT * FROM (SELECT * FROM orders WHERE price > 100)
//! ```

use mapjoin_types::Result;

use super::Placement;
use crate::{LogicalPlan, Node};

/// A larger query is not copied, so that nested ones cannot double the plan at each level.
const MOST_COPIED_NODES: usize = 100;

pub(super) fn apply(plan: &mut LogicalPlan, placement: Placement) -> Result<()> {
    let mut uses = vec![0; plan.shared.len()];
    for tree in plan.trees() {
        tree.visit(&mut |node| {
            if let Node::Shared { query, .. } = node {
                uses[*query] += 1;
            }
        });
    }
    plan.rewrite_nodes(|node, plan| {
        let Node::Shared { query, columns } = node else {
            return Ok(());
        };
        let definition = &plan.shared[*query].root;
        if uses[*query] > 1 && !is_worth_repeating(definition, placement) {
            return Ok(());
        }
        let mut copy = definition.clone();
        let new_ids = copy.renumber(&mut plan.ids);
        *node = copy.project(
            columns
                .iter()
                .map(|(id, source)| (*id, new_ids[source].into()))
                .collect(),
        );
        Ok(())
    })
}

fn is_worth_repeating(query: &Node, placement: Placement) -> bool {
    let mut nodes = 0;
    query.visit(&mut |_| nodes += 1);
    let is_costly = |node: &Node| match node {
        Node::Aggregate(_) | Node::Window(_) | Node::Sort { .. } | Node::Limit { .. } => true,
        // On a cluster, storing many rows would bring them all to the driver.
        Node::Join(_) | Node::Union { .. } => placement == Placement::OneProcess,
        _ => false,
    };
    nodes <= MOST_COPIED_NODES && !query.any(&is_costly)
}
