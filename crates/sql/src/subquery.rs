//! Subqueries in expressions.
//!
//! An expression is bound before it is known which operator will evaluate it. So a subquery first
//! only gets columns for its answer, and is put into the plan just below whatever reads those.

use mapjoin_plan::{
    ColumnId, Columns, Compared, Comparison, Expr, Function, JoinColumn, JoinFunction, JoinKey,
    JoinOrigin, Node, Subquery, SubqueryKind, TypedExpr, join_keys,
};
use mapjoin_types::{Error, Result, Type};
use sqlparser::ast::Query;

use crate::binder::Binder;
use crate::query::{Relation, Use};
use crate::scope::Scope;

/// An `IN` that must tell NULL from false may take three, so nesting those triples them each time.
const MOST_SUBQUERIES: usize = 1000;

/// A subquery that is not in the plan yet.
pub(crate) struct PendingSubquery {
    answers: Vec<ColumnId>,
    query: Node,
    kind: SubqueryKind,
}

impl PendingSubquery {
    /// The columns that it reads and does not have itself.
    fn outer_columns(&mut self) -> Columns {
        let mut columns = self.query.outer_columns();
        if let SubqueryKind::Existence { keys, .. } = &self.kind {
            columns.extend(keys.iter().flat_map(|key| key.stream.columns()));
        }
        columns
    }

    fn for_each_expr(&mut self, change: &impl Fn(&mut Expr)) {
        self.query
            .visit_mut(&mut |node| node.exprs_mut().into_iter().for_each(change));
        if let SubqueryKind::Existence { keys, .. } = &mut self.kind {
            keys.iter_mut().for_each(|key| change(&mut key.stream));
        }
    }
}

fn any_is_null<'e>(values: impl Iterator<Item = &'e Expr>) -> Expr {
    let tests: Vec<Expr> = values
        .map(|value| Function::IsNull.of([value.clone()]))
        .collect();
    Function::Or.of(tests)
}

/// The operands of `IN (query)`.
struct Membership {
    query: Node,
    keys: Vec<JoinKey>,
}

impl<'q> Binder<'q> {
    /// Binds a query that may use the names of `scope`.
    pub(crate) fn subquery(
        &mut self,
        query: &'q Query,
        scope: &Scope,
        usage: Use,
    ) -> Result<Relation> {
        self.subqueries += 1;
        if self.subqueries > MOST_SUBQUERIES {
            return Err(Error::usage(format!(
                "the query takes more than the limit of {MOST_SUBQUERIES} subqueries"
            )));
        }
        let first_column = self.planner.plan.ids.next_column();
        let first_outer_column = std::mem::replace(&mut self.first_own_column, first_column);
        let relation = self.query(query, Some(scope), usage);
        self.first_own_column = first_outer_column;
        relation
    }

    pub(crate) fn is_outer(&self, column: ColumnId) -> bool {
        column < self.first_own_column
    }

    /// The position of the pending subquery that a column is an answer of.
    fn pending(&self, column: ColumnId) -> Option<usize> {
        let is_answer = |subquery: &PendingSubquery| subquery.answers.contains(&column);
        // The answer of an outer query's subquery is just another outer column.
        self.pending_subqueries
            .iter()
            .position(is_answer)
            .filter(|_| !self.is_outer(column))
    }

    pub(crate) fn has_subquery(&self, expr: &Expr) -> bool {
        expr.columns()
            .into_iter()
            .any(|column| self.pending(column).is_some())
    }

    /// The columns that must be there before an expression can be worked out.
    pub(crate) fn needs(&mut self, expr: &Expr) -> Columns {
        let mut columns = self.columns_through_subqueries(expr);
        columns.retain(|&column| self.pending(column).is_none());
        columns
    }

    /// The columns that an expression reads, itself or through pending subqueries.
    fn columns_through_subqueries(&mut self, expr: &Expr) -> Columns {
        let mut seen = Columns::new();
        let mut unseen = expr.columns();
        while let Some(column) = unseen.pop() {
            if seen.insert(column)
                && let Some(position) = self.pending(column)
            {
                unseen.extend(self.pending_subqueries[position].outer_columns());
            }
        }
        seen
    }

    /// Changes an expression, and those of the pending subqueries that it reads.
    pub(crate) fn change_with_subqueries(&mut self, expr: &mut Expr, change: &impl Fn(&mut Expr)) {
        change(expr);
        let read = self.columns_through_subqueries(expr);
        for subquery in &mut self.pending_subqueries {
            if subquery.answers.iter().any(|answer| read.contains(answer)) {
                subquery.for_each_expr(change);
            }
        }
    }

    /// Whether an expression can be worked out on the rows of a node, and those of outer queries.
    pub(crate) fn is_in_reach(&mut self, expr: &Expr, node: &Node) -> bool {
        let mut missing = &self.needs(expr) - &node.columns();
        missing.retain(|&column| !self.is_outer(column));
        missing.is_empty()
    }

    /// Puts on top of a node those subqueries of an expression that it has all columns for.
    pub(crate) fn attach_where_possible(&mut self, node: &mut Node, expr: &Expr) {
        for column in expr.columns() {
            if self.pending(column).is_some() && self.is_in_reach(&column.into(), node) {
                self.attach_answer(node, column);
            }
        }
    }

    /// Puts the subqueries of expressions on top of a node.
    pub(crate) fn attach<'e>(
        &mut self,
        node: &mut Node,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) {
        for column in exprs.into_iter().flat_map(Expr::columns) {
            self.attach_answer(node, column);
        }
    }

    fn attach_answer(&mut self, node: &mut Node, column: ColumnId) {
        let Some(position) = self.pending(column) else {
            return;
        };
        let mut subquery = self.pending_subqueries.remove(position);
        for outer in subquery.outer_columns() {
            self.attach_answer(node, outer);
        }
        let PendingSubquery { query, kind, .. } = subquery;
        *node = Node::Subquery(Box::new(Subquery {
            input: node.take(),
            query,
            kind,
        }));
    }

    /// Keeps the rows that meet all conditions. Those without a subquery are cheaper, and go first.
    pub(crate) fn filter(&mut self, node: &mut Node, conditions: Vec<Expr>) {
        let (with_subquery, plain): (Vec<Expr>, Vec<Expr>) = conditions
            .into_iter()
            .partition(|condition| self.has_subquery(condition));
        *node = node.take().filter(plain);
        for condition in with_subquery {
            self.attach(node, [&condition]);
            *node = node.take().filter(vec![condition]);
        }
    }

    /// Returns a condition for each of the `questions` about the join with a query.
    fn add_existence<const N: usize>(
        &mut self,
        Membership { query, keys }: Membership,
        origin: JoinOrigin,
        questions: [JoinFunction; N],
    ) -> [Expr; N] {
        let ids = questions.map(|_| self.new_column("answer"));
        let answers = ids
            .iter()
            .zip(questions)
            .map(|(&id, question)| JoinColumn::flag(id, question))
            .collect();
        let kind = SubqueryKind::Existence {
            keys,
            answers,
            origin,
        };
        self.pending_subqueries.push(PendingSubquery {
            answers: ids.into(),
            query,
            kind,
        });
        ids.map(|id| Expr::from(id).cast(Type::Bool))
    }

    fn has_match(&mut self, membership: Membership, origin: JoinOrigin) -> Expr {
        let [matched] = self.add_existence(membership, origin, [JoinFunction::Matched]);
        matched
    }

    pub(crate) fn exists(&mut self, query: &'q Query, scope: &Scope) -> Result<Expr> {
        let query = self.subquery(query, scope, Use::Existence)?.node;
        Ok(self.has_match(
            Membership {
                query,
                keys: Vec::new(),
            },
            JoinOrigin::Sql,
        ))
    }

    pub(crate) fn scalar(&mut self, query: &'q Query, scope: &Scope) -> Result<TypedExpr> {
        let mut relation = self.subquery(query, scope, Use::Value)?;
        let [only] = &relation.columns[..] else {
            return Err(Error::usage(
                "a subquery that stands for a value must have one column",
            ));
        };
        let value = match only.value.expr {
            Expr::Column(value) => value,
            _ => self.project(&mut relation.node, &mut relation.columns)[0],
        };
        let result = self.new_column("answer");
        let kind = SubqueryKind::Scalar { result, value };
        self.pending_subqueries.push(PendingSubquery {
            answers: vec![result],
            query: relation.node,
            kind,
        });
        Ok(relation.columns[0].value.as_column(result.into()))
    }

    fn bind_membership(
        &mut self,
        values: &[TypedExpr],
        query: &'q Query,
        scope: &Scope,
    ) -> Result<Membership> {
        let relation = self.subquery(query, scope, Use::Membership)?;
        if relation.columns.len() != values.len() {
            return Err(Error::usage(format!(
                "IN has {} values on its left and {} columns in its subquery",
                values.len(),
                relation.columns.len()
            )));
        }
        let pairs = values.iter().zip(&relation.columns);
        let keys = pairs.map(|(value, column)| join_keys(value, &column.value).map(JoinKey::new));
        Ok(Membership {
            keys: keys.collect::<Result<_>>()?,
            query: relation.node,
        })
    }

    /// `values IN (query)`. With `null_is_false`, nothing tells those two outcomes apart, which
    /// saves work.
    pub(crate) fn membership(
        &mut self,
        values: &[TypedExpr],
        query: &'q Query,
        scope: &Scope,
        null_is_false: bool,
    ) -> Result<Expr> {
        let mut membership = self.bind_membership(values, query, scope)?;
        if null_is_false {
            return Ok(self.has_match(membership, JoinOrigin::Sql));
        }
        let has_null_value = any_is_null(membership.keys.iter().map(|key| &key.stream));
        let is_simple = values.len() == 1 && membership.query.outer_columns().is_empty();
        let (matched, is_unknown) = if is_simple {
            let questions = [
                JoinFunction::Matched,
                JoinFunction::HasRows,
                JoinFunction::HasNullKey,
            ];
            let [matched, has_rows, has_null_key] =
                self.add_existence(membership, JoinOrigin::Sql, questions);
            (
                matched,
                Function::Or.of([has_null_key, Function::And.of([has_null_value, has_rows])]),
            )
        } else {
            // Unknown if some row could be equal but for a NULL: one of its own, or one on the left.
            let matched = self.has_match(membership, JoinOrigin::Sql);
            let Membership { query: rows, keys } = self.bind_membership(values, query, scope)?;
            let with_null = rows.filter(vec![any_is_null(keys.iter().map(|key| &key.lookup))]);
            let by_their_null = self.could_be_equal(with_null, &keys, Vec::new());

            let Membership { query: rows, keys } = self.bind_membership(values, query, scope)?;
            // This key is NULL, and so tries no row, unless a value on the left is NULL.
            let gate = [
                Function::Case.of([has_null_value, Expr::text(""), Expr::NULL]),
                Expr::text(""),
            ];
            let by_our_null = self.could_be_equal(rows, &keys, vec![JoinKey::new(gate)]);
            (matched, Function::Or.of([by_their_null, by_our_null]))
        };
        let unknown = Expr::NULL.cast(Type::Bool);
        Ok(Function::Or.of([matched, Function::And.of([is_unknown, unknown])]))
    }

    /// Whether some of the rows match `keys`, and differ in no part of `compared` that is not NULL.
    fn could_be_equal(&mut self, rows: Node, compared: &[JoinKey], keys: Vec<JoinKey>) -> Expr {
        let does_not_differ = |key: &JoinKey| {
            let equal = Function::Compare(Comparison::Equal, Compared::Bytes)
                .of([key.stream.clone(), key.lookup.clone()]);
            Function::Coalesce.of([equal, Expr::boolean(true)])
        };
        // A lone part is the one that is NULL.
        let conditions = compared
            .iter()
            .filter(|_| compared.len() > 1)
            .map(does_not_differ)
            .collect();
        self.has_match(
            Membership {
                query: rows.filter(conditions),
                keys,
            },
            JoinOrigin::Internal,
        )
    }
}
