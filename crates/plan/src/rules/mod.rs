//! The optimizer: rules that rewrite a logical plan into a faster one with the same result.
//!
//! Each rule is one file, whose comment shows a query before and after. Their snapshot tests are in
//! `crates/sql/tests/rules`.

mod add_runtime_filters;
mod cast_before_case;
mod choose_build_side;
mod decorrelate_subqueries;
mod extract_join_keys;
mod factor_or;
mod filter_shared_queries;
mod infer_predicates;
mod inline_shared_queries;
mod inner_join_to_semi_join;
mod keep_top_rows;
mod mark_join_to_semi_join;
mod order_joins;
mod prune_columns;
mod push_down_predicates;
mod push_down_subquery_joins;
mod reduce_large_lookups;
mod split_or_by_table;

use mapjoin_types::Result;

use crate::logical::{Estimate, Estimator};
use crate::{Join, LogicalPlan, Node};

/// Where a plan will run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Placement {
    #[default]
    OneProcess,
    /// Tasks run the pipeline that reads the stream, and each lookup is built on its own.
    Cluster,
}

/// One rewrite of a whole plan.
pub struct Rule {
    pub name: &'static str,
    pub apply: fn(&mut LogicalPlan, Placement) -> Result<()>,
}

macro_rules! rules {
    ($($rule:ident),* $(,)?) => {
        &[$(Rule { name: stringify!($rule), apply: $rule::apply }),*]
    };
}

/// In the order in which they are applied.
pub const RULES: &[Rule] = rules![
    factor_or,
    decorrelate_subqueries,
    inline_shared_queries,
    push_down_predicates,
    mark_join_to_semi_join,
    push_down_subquery_joins,
    push_down_predicates,
    filter_shared_queries,
    split_or_by_table,
    infer_predicates,
    prune_columns,
    keep_top_rows,
    prune_columns,
    order_joins,
    choose_build_side,
    extract_join_keys,
    inner_join_to_semi_join,
    reduce_large_lookups,
    add_runtime_filters,
    cast_before_case,
];

impl LogicalPlan {
    /// Calls `rewrite` with each node of each tree, inputs first.
    fn rewrite_nodes(
        &mut self,
        mut rewrite: impl FnMut(&mut Node, &mut Self) -> Result<()>,
    ) -> Result<()> {
        self.rewrite_trees(|tree, plan| {
            let mut outcome = Ok(());
            tree.visit_mut(&mut |node| {
                if outcome.is_ok() {
                    outcome = rewrite(node, plan);
                }
            });
            outcome
        })
    }

    /// Calls `rewrite` with each join, inputs first, and the estimates of its stream and its lookup,
    /// which it must keep true. Estimating a whole tree anew at each join would take cubic time.
    fn rewrite_joins(
        &mut self,
        estimator: &Estimator,
        mut rewrite: impl FnMut(&mut Join, &mut [Estimate]),
    ) -> Result<()> {
        let mut estimates = Vec::new();
        self.rewrite_nodes(|node, _| {
            let mut of_inputs = estimates.split_off(estimates.len() - node.inputs().len());
            if let Node::Join(join) = node {
                rewrite(join, &mut of_inputs);
            }
            estimates.push(estimator.given_inputs(node, &of_inputs));
            Ok(())
        })
    }
}
