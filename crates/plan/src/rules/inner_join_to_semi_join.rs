//! Where repeated rows make no difference, a join that adds no column needs only one match a row.
//!
//! ```sql
//! SELECT DISTINCT a.k FROM a JOIN b ON a.k = b.k
//! -- becomes
//! SELECT DISTINCT a.k FROM a LEFT SEMI JOIN b ON a.k = b.k
//! ```

use std::collections::HashSet;

use mapjoin_types::Result;

use super::Placement;
use crate::{Columns, JoinKind, LogicalPlan, Node};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Repeats {
    Count,
    AreIgnored,
}

/// What the readers that have been seen so far need.
#[derive(Default)]
struct Needs {
    columns: Columns,
    /// The shared queries whose repeats count.
    counted_queries: HashSet<usize>,
}

pub(super) fn apply(plan: &mut LogicalPlan, _: Placement) -> Result<()> {
    let mut needs = Needs::default();
    needs
        .columns
        .extend(plan.target.exprs().iter().flat_map(|expr| expr.columns()));
    rewrite(&mut plan.root, Repeats::Count, &mut needs);
    for query in plan.shared_in_order().into_iter().rev() {
        let is_counted = needs.counted_queries.contains(&query);
        let shared = &mut plan.shared[query];
        needs.columns.extend(&shared.columns);
        rewrite(
            &mut shared.root,
            if is_counted {
                Repeats::Count
            } else {
                Repeats::AreIgnored
            },
            &mut needs,
        );
    }
    Ok(())
}

fn rewrite(node: &mut Node, repeats: Repeats, needs: &mut Needs) {
    let of_inputs = match node {
        Node::Shared { query, .. } => {
            needs
                .counted_queries
                .extend((repeats == Repeats::Count).then_some(*query));
            Vec::new()
        }
        Node::Join(join) if !join.is_fixed() && !join.is_asof => {
            if repeats == Repeats::AreIgnored
                && join.kind == JoinKind::Inner
                && join.lookup.columns().is_disjoint(&needs.columns)
            {
                join.kind = JoinKind::Semi;
            }
            match join.kind {
                JoinKind::Semi | JoinKind::Anti | JoinKind::Mark => {
                    vec![repeats, Repeats::AreIgnored]
                }
                JoinKind::RightSemi | JoinKind::RightAnti => vec![Repeats::AreIgnored, repeats],
                JoinKind::Single => vec![repeats, Repeats::Count],
                _ => vec![repeats; 2],
            }
        }
        Node::Aggregate(groups)
            if groups
                .calls
                .iter()
                .all(|call| call.aggregate.distinct && !call.aggregate.depends_on_order()) =>
        {
            vec![Repeats::AreIgnored]
        }
        Node::Alias { .. } | Node::Filter { .. } | Node::Project { .. } => vec![repeats],
        Node::Union { branches, .. } => vec![repeats; branches.len()],
        _ => vec![Repeats::Count; node.inputs().len()],
    };
    needs
        .columns
        .extend(node.exprs_mut().iter().flat_map(|expr| expr.columns()));
    for (input, repeats) in node.inputs_mut().into_iter().zip(of_inputs) {
        rewrite(input, repeats, needs);
    }
}
