//! Drops the columns and aggregates that nothing reads.
//!
//! ```sql
//! SELECT k FROM (SELECT k, sum(n), max(note) FROM t GROUP BY k)
//! -- becomes
//! SELECT k FROM t GROUP BY k
//! ```

use mapjoin_types::Result;

use super::Placement;
use crate::{Columns, LogicalPlan, Node};

pub(super) fn apply(plan: &mut LogicalPlan, _: Placement) -> Result<()> {
    // No two columns have one id, so one set serves as long as readers are seen before their inputs.
    let mut read: Columns = plan
        .target
        .exprs()
        .iter()
        .flat_map(|expr| expr.columns())
        .collect();
    prune(&mut plan.root, &mut read);
    for query in plan.shared_in_order().into_iter().rev() {
        let shared = &mut plan.shared[query];
        shared.columns.retain(|column| read.contains(column));
        prune(&mut shared.root, &mut read);
    }
    Ok(())
}

fn prune(node: &mut Node, read: &mut Columns) {
    match node {
        Node::Scan { columns, .. } => columns.retain(|(id, _)| read.contains(id)),
        Node::Shared { columns, .. } => {
            columns.retain(|(id, _)| read.contains(id));
            read.extend(columns.iter().map(|(_, source)| source));
        }
        Node::Project { input, columns } => {
            columns.retain(|(id, _)| read.contains(id));
            if columns.is_empty() {
                *node = input.take();
                return prune(node, read);
            }
        }
        Node::Join(join) => {
            for column in join.computed.iter().rev() {
                if read.contains(&column.id) {
                    read.extend(
                        column
                            .arguments
                            .iter()
                            .flat_map(|argument| argument.columns()),
                    );
                }
            }
            join.computed.retain(|column| read.contains(&column.id));
        }
        Node::Aggregate(aggregation) => {
            aggregation.calls.retain(|call| read.contains(&call.result))
        }
        Node::Window(window) => {
            window.calls.retain(|call| read.contains(&call.result));
            if window.calls.is_empty() {
                *node = window.input.take();
                return prune(node, read);
            }
            if let Some(top) = &mut window.top {
                top.columns.retain(|column| read.contains(column));
            }
        }
        Node::Union { branches, columns } => {
            for branch in branches {
                let mut is_read = columns.iter().map(|column| read.contains(column));
                branch.values.retain(|_| is_read.next() == Some(true));
            }
            columns.retain(|column| read.contains(column));
        }
        _ => {}
    }
    read.extend(node.exprs_mut().iter().flat_map(|expr| expr.columns()));
    for input in node.inputs_mut() {
        prune(input, read);
    }
}
