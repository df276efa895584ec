//! Turns each subquery into a join, so that it runs once and not once for each row.
//!
//! Where only its filters use the outer query, those become the join's conditions (`pull_up.rs`).
//! Where they pass an aggregation, it also groups by what they compare.
//!
//! ```sql
//! SELECT (SELECT count(*) FROM b WHERE b.k = a.k) FROM a
//! -- becomes
//! SELECT coalesce(n, 0) FROM a LEFT JOIN (SELECT k, count(*) AS n FROM b GROUP BY k) USING (k)
//! ```
//!
//! Any other subquery is worked out for all the distinct outer values at once (`domain.rs`).

mod domain;
mod pull_up;

use domain::Domain;
use mapjoin_types::Result;
use pull_up::{can_pull_up, main_input, pull_up};

use super::Placement;
use super::factor_or::all_of;
use crate::{
    Aggregation, ColumnId, Columns, Expr, Function, Ids, Join, JoinKind, JoinOrigin, LogicalPlan,
    Node, Subquery, SubqueryKind,
};

pub(super) fn apply(plan: &mut LogicalPlan, _: Placement) -> Result<()> {
    plan.rewrite_trees(decorrelate_all)
}

/// A subquery is dealt with before those inside it. Its rows then no longer depend on the outer
/// query, so that an inner one can have them stored.
fn decorrelate_all(node: &mut Node, plan: &mut LogicalPlan) -> Result<()> {
    *node = match node.take() {
        Node::Subquery(mut subquery) => {
            decorrelate_all(&mut subquery.input, plan)?;
            decorrelate(*subquery, plan)?
        }
        other => other,
    };
    node.inputs_mut()
        .into_iter()
        .try_for_each(|input| decorrelate_all(input, plan))
}

/// The work on one subquery.
struct Decorrelation<'p> {
    plan: &'p mut LogicalPlan,
    outer: Node,
    /// The columns of `outer` that the subquery reads.
    correlated: Columns,
}

fn decorrelate(subquery: Subquery, plan: &mut LogicalPlan) -> Result<Node> {
    let Subquery {
        input,
        mut query,
        kind,
    } = subquery;
    let correlated = query.outer_columns();
    let mut decorrelation = Decorrelation {
        plan,
        outer: input,
        correlated,
    };
    Ok(match kind {
        SubqueryKind::Existence {
            keys,
            answers,
            origin,
        } => {
            let join = decorrelation.join(JoinKind::Mark, query)?;
            Join {
                keys,
                computed: answers,
                origin,
                ..join
            }
            .into()
        }
        SubqueryKind::Scalar { result, value } => {
            let (joined, value) = decorrelation.scalar(query, value)?;
            joined.project(vec![(result, value)])
        }
        SubqueryKind::Lateral(kind) => decorrelation.join(kind, query)?.into(),
    })
}

/// The aggregation without `GROUP BY` that the rows come from, if they do.
fn grand_total(node: &mut Node) -> Option<&mut Aggregation> {
    match node {
        Node::Aggregate(aggregation) => {
            Some(&mut **aggregation).filter(|total| total.keys.is_empty() && total.sets.len() == 1)
        }
        other => grand_total(main_input(other)?),
    }
}

/// Gives the counts new columns. Returns the old ones, which are zero where an outer join has found
/// no group.
fn counts_or_zero(aggregation: &mut Aggregation, ids: &mut Ids) -> Vec<(ColumnId, Expr)> {
    let mut counts = Vec::new();
    for call in &mut aggregation.calls {
        if call.aggregate.is_zero_for_no_rows() {
            let of_group = ids.copy_of(call.result);
            counts.push((
                call.result,
                Function::Coalesce.of([of_group.into(), Expr::integer(0)]),
            ));
            call.result = of_group;
        }
    }
    counts
}

fn internal_join(
    ids: &mut Ids,
    kind: JoinKind,
    [stream, lookup]: [Node; 2],
    conditions: Vec<Expr>,
) -> Join {
    Join {
        conditions,
        origin: JoinOrigin::Internal,
        ..Join::new(ids, kind, stream, lookup)
    }
}

impl Decorrelation<'_> {
    fn join(&mut self, kind: JoinKind, mut query: Node) -> Result<Join> {
        if can_pull_up(&mut query, &self.correlated) {
            return Ok(self.join_by_filters(kind, query));
        }
        let mut domain = Domain::new(self.plan, &mut self.outer, &self.correlated);
        let conditions = domain.bind(&mut query)?;
        Ok(internal_join(
            &mut self.plan.ids,
            kind,
            [self.outer.take(), query],
            conditions,
        ))
    }

    fn join_by_filters(&mut self, kind: JoinKind, mut query: Node) -> Join {
        let ids = &mut self.plan.ids;
        let conditions = pull_up(&mut query, &self.correlated, ids);
        internal_join(ids, kind, [self.outer.take(), query], conditions)
    }

    /// Returns the outer rows with the query joined to them, and the query's value in those.
    fn scalar(&mut self, mut query: Node, value: ColumnId) -> Result<(Node, Expr)> {
        if self.correlated.is_empty() {
            // A second row is enough to show that there are too many.
            let join = self.join_by_filters(JoinKind::Single, query.limit(0, 2));
            return Ok((join.into(), value.into()));
        }
        if let Some(total) = grand_total(&mut query)
            && pull_up::can_pass_groups(total, &self.correlated)
        {
            let having = self.join_grand_total(&mut query);
            if having.is_empty() {
                return Ok((query, value.into()));
            }
            return Ok((
                query,
                Function::Case.of([all_of(having), value.into(), Expr::NULL]),
            ));
        }
        let join = if let Node::Limit {
            input,
            skip: 0,
            take: 1,
        } = &mut query
            && can_pull_up(input, &self.correlated)
        {
            self.join_by_filters(JoinKind::First, input.take())
        } else {
            self.join(JoinKind::Single, query)?
        };
        Ok((join.into(), value.into()))
    }

    /// An outer row that no group matches still has a grand total, in which counts are zero. So the
    /// join takes the aggregation's place, and what the subquery does with its result comes after
    /// the join. Returns the conditions of `HAVING`, which must not drop outer rows.
    fn join_grand_total(&mut self, node: &mut Node) -> Vec<Expr> {
        match node {
            Node::Aggregate(aggregation) => {
                let counts = counts_or_zero(aggregation, &mut self.plan.ids);
                let join = self.join_by_filters(JoinKind::First, node.take());
                *node = Node::from(join).project(counts);
                Vec::new()
            }
            Node::Filter { input, conditions } => {
                let mut having = self.join_grand_total(input);
                having.append(conditions);
                *node = input.take();
                having
            }
            Node::Sort { input, .. } | Node::Alias { input, .. } => {
                *node = input.take();
                self.join_grand_total(node)
            }
            other => main_input(other).map_or(Vec::new(), |input| self.join_grand_total(input)),
        }
    }
}
