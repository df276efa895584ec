//! Keeps out of a shared query the rows that none of its readers wants.
//!
//! ```sql
//! WITH t AS (SELECT year, sum(n) FROM sales GROUP BY year)
//! SELECT * FROM t a, t b WHERE a.year = 2023 AND b.year = 2024
//! -- groups only the sales
//! WHERE year = 2023 OR year = 2024
//! ```

use mapjoin_types::Result;

use super::Placement;
use super::factor_or::all_of;
use super::push_down_predicates::push_down;
use crate::{ColumnId, Expr, Function, LogicalPlan, Node};

/// With more alternatives, the filter would cost more than it is likely to save.
const MOST_ALTERNATIVES: usize = 8;

pub(super) fn apply(plan: &mut LogicalPlan, _: Placement) -> Result<()> {
    // Readers go first, since the filters that they gain may reach what they read.
    for query in plan.shared_in_order().into_iter().rev() {
        let mut readers = Vec::new();
        for tree in plan.trees() {
            add_readers(tree, &[], query, &mut readers);
        }
        let shared = &mut plan.shared[query];
        let filters = shared
            .columns
            .iter()
            .filter_map(|&column| filter_for(column, &readers));
        push_down(&mut shared.root, filters.collect());
    }
    Ok(())
}

/// Adds the conditions of each reading of a query, in terms of its own columns. `conditions` are
/// those just above `node`.
fn add_readers(node: &Node, conditions: &[Expr], wanted: usize, readers: &mut Vec<Vec<Expr>>) {
    match node {
        Node::Shared { query, columns } if *query == wanted => {
            let stored = |column| Some(columns.iter().find(|(id, _)| *id == column)?.1.into());
            let mut conditions = conditions.to_vec();
            conditions
                .iter_mut()
                .for_each(|condition| condition.substitute(stored));
            readers.push(conditions);
        }
        Node::Filter { input, conditions } => add_readers(input, conditions, wanted, readers),
        _ => node
            .inputs()
            .into_iter()
            .for_each(|input| add_readers(input, &[], wanted, readers)),
    }
}

/// A condition on one column that every row meets which some reader keeps.
fn filter_for(column: ColumnId, readers: &[Vec<Expr>]) -> Option<Expr> {
    let is_on_column =
        |condition: &&Expr| !condition.is_constant() && condition.is_within(&[column].into());
    let mut alternatives = Vec::new();
    for conditions in readers {
        let own: Vec<Expr> = conditions.iter().filter(is_on_column).cloned().collect();
        let alternative = (!own.is_empty()).then(|| all_of(own))?;
        if !alternatives.contains(&alternative) {
            alternatives.push(alternative);
        }
    }
    (alternatives.len() <= MOST_ALTERNATIVES)
        .then(|| Function::Implied.of([Function::Or.of(alternatives)]))
}
