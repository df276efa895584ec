//! Moves each condition as near to its table as it can go: past projections and sorts, into the
//! sides of joins and the branches of unions, and below groups and windows if it is about their
//! keys.
//!
//! ```sql
//! SELECT * FROM (SELECT k, sum(n) FROM t GROUP BY k) WHERE k = 'a'
//! -- becomes
//! SELECT k, sum(n) FROM t WHERE k = 'a' GROUP BY k
//! ```
//!
//! A condition stays behind those that were already below it, which may keep bad cells from it.

use std::collections::HashMap;

use mapjoin_types::Result;

use super::Placement;
use crate::{Aggregation, ColumnId, Columns, Expr, Join, LogicalPlan, Node};

/// A condition stops where writing out the columns that it reads would make it larger than this.
const LARGEST_CONDITION: usize = 400;

pub(super) fn apply(plan: &mut LogicalPlan, _: Placement) -> Result<()> {
    plan.rewrite_trees(|tree, _| {
        push_down(tree, Vec::new());
        Ok(())
    })
}

/// Filters a tree by further conditions, and moves those and all of its own down.
pub(super) fn push_down(node: &mut Node, mut conditions: Vec<Expr>) {
    match node {
        Node::Filter {
            input,
            conditions: own,
        } => {
            own.append(&mut conditions);
            let all = std::mem::take(own);
            *node = input.take();
            return push_down(node, all);
        }
        Node::Alias { input, .. } | Node::Sort { input, .. } => {
            return push_down(input, conditions);
        }
        Node::Project { input, columns } => {
            let definitions = columns.iter().map(|(id, value)| (*id, value)).collect();
            push_down(
                input,
                take_written_out(&mut conditions, &definitions, |_| true),
            );
        }
        Node::Join(join) => push_into_join(join, &mut conditions),
        Node::Aggregate(aggregation) => push_below_groups(aggregation, &mut conditions),
        Node::Window(window) => {
            let keys = window
                .partition
                .iter()
                .filter(|key| key.as_call().is_none());
            let of_keys = take_within(&mut conditions, &keys.flat_map(Expr::columns).collect());
            push_down(&mut window.input, of_keys);
        }
        Node::Unnest(unnest) => {
            let of_input = take_within(&mut conditions, &unnest.input.columns());
            push_down(&mut unnest.input, of_input);
        }
        Node::Union { branches, columns } => {
            let mut left_over = Vec::new();
            for branch in branches {
                let definitions = columns.iter().copied().zip(&branch.values).collect();
                let mut own = conditions.clone();
                push_down(
                    &mut branch.input,
                    take_written_out(&mut own, &definitions, |_| true),
                );
                left_over.append(&mut own);
            }
            conditions.retain(|condition| left_over.contains(condition));
        }
        _ => node
            .inputs_mut()
            .into_iter()
            .for_each(|input| push_down(input, Vec::new())),
    }
    *node = node.take().filter(conditions);
}

/// Takes out the conditions that may pass, with these columns replaced by their definitions.
fn take_written_out(
    conditions: &mut Vec<Expr>,
    definitions: &HashMap<ColumnId, &Expr>,
    may_pass: impl Fn(&Expr) -> bool,
) -> Vec<Expr> {
    let growth = |condition: &Expr| -> usize {
        let defined = condition
            .columns()
            .into_iter()
            .filter_map(|column| definitions.get(&column));
        defined.map(|definition| definition.size() - 1).sum()
    };
    // A long list of plain columns may pass, but not what has grown through many projections.
    let is_small = |condition: &Expr| match growth(condition) {
        0 => true,
        growth => growth + condition.size() <= LARGEST_CONDITION,
    };
    let mut taken: Vec<Expr> = conditions
        .extract_if(.., |condition| may_pass(condition) && is_small(condition))
        .collect();
    for condition in &mut taken {
        condition.substitute(|column| {
            definitions
                .get(&column)
                .map(|&definition| definition.clone())
        });
    }
    taken
}

fn take_within(conditions: &mut Vec<Expr>, columns: &Columns) -> Vec<Expr> {
    conditions
        .extract_if(.., |condition| condition.is_within(columns))
        .collect()
}

fn push_into_join(join: &mut Join, conditions: &mut Vec<Expr>) {
    if join.is_reorderable() {
        join.conditions.append(conditions);
    }
    let stream_columns = join.stream.columns();
    let lookup_columns = join.lookup.columns();
    // The join's own conditions may filter a side whose unmatched rows are dropped anyway.
    let mut of_stream = Vec::new();
    let mut of_lookup = Vec::new();
    if !join.kind.keeps_unmatched_rows() {
        of_stream = take_within(&mut join.conditions, &stream_columns);
    }
    if !join.kind.emits_unmatched_build_rows() {
        of_lookup = take_within(&mut join.conditions, &lookup_columns);
        of_stream.extend(take_within(conditions, &stream_columns));
    } else if !join.kind.keeps_unmatched_rows() {
        of_lookup = take_within(conditions, &lookup_columns);
    }
    push_down(&mut join.stream, of_stream);
    push_down(&mut join.lookup, of_lookup);
}

fn push_below_groups(aggregation: &mut Aggregation, conditions: &mut Vec<Expr>) {
    let is_in_all_sets = |position: usize| aggregation.sets.iter().all(|set| set[position]);
    let keys = aggregation
        .keys
        .iter()
        .enumerate()
        .filter(|(position, _)| is_in_all_sets(*position));
    let definitions: HashMap<ColumnId, &Expr> = keys.map(|(_, (id, key))| (*id, key)).collect();
    let key_columns: Columns = definitions.keys().copied().collect();
    let has_grand_total = aggregation.has_grand_total();
    let may_pass = |condition: &Expr| !has_grand_total && condition.is_within(&key_columns);
    let pushed = take_written_out(conditions, &definitions, may_pass);
    push_down(&mut aggregation.input, pushed);
}
