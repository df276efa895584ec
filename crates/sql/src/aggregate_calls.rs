//! Binds the calls of aggregate functions.

use mapjoin_exec::aggregates::{AggregateCall, SortKey};
use mapjoin_plan::{Aggregate, Expr, TypedExpr};
use mapjoin_types::{Error, Result, Type};
use sqlparser::ast::{OrderByExpr, OrderBySort};

use crate::binder::Binder;
use crate::call_syntax::CallSyntax;
use crate::literal::literal;
use crate::scope::Scope;

/// It tells which keys a grouping set has. That is no aggregate, but it stands where they do.
fn is_grouping(name: &str) -> bool {
    matches!(name, "grouping" | "grouping_id")
}

pub(crate) fn is_aggregate(name: &str) -> bool {
    is_grouping(name) || mapjoin_exec::aggregates::is_aggregate(name)
}

/// Adds an aggregate of some inputs to the query, and returns the column of its results.
type AddAggregate<'a, 'q> = dyn FnMut(&mut Binder<'q>, Aggregate, Vec<Expr>) -> Result<Expr> + 'a;

/// The expressions of a call.
struct Operands {
    arguments: Vec<TypedExpr>,
    filter: Option<Expr>,
    order: Vec<SortKey>,
    within_group: Vec<SortKey>,
}

impl<'q> Binder<'q> {
    /// A call with no `OVER`, which aggregates the groups of this `SELECT`.
    pub(crate) fn aggregate_call(
        &mut self,
        syntax: &CallSyntax<'q>,
        scope: &Scope,
    ) -> Result<TypedExpr> {
        let operands =
            self.inside_aggregate(scope, |binder, scope| binder.operands(syntax, scope))?;
        if is_grouping(&syntax.name) {
            syntax.check_is_plain()?;
            return self.grouping_call(&syntax.name, &operands.arguments);
        }
        self.call_registry(syntax, operands, &mut |binder, aggregate, inputs| {
            binder.add_call(aggregate.function, aggregate.distinct, inputs)
        })
    }

    /// Binds a call in `scope` as it is, and gives `add` each aggregate that it comes down to.
    pub(crate) fn bind_aggregate(
        &mut self,
        syntax: &CallSyntax<'q>,
        scope: &Scope,
        add: &mut AddAggregate<'_, 'q>,
    ) -> Result<TypedExpr> {
        let operands = self.operands(syntax, scope)?;
        self.call_registry(syntax, operands, add)
    }

    fn operands(&mut self, syntax: &CallSyntax<'q>, scope: &Scope) -> Result<Operands> {
        let filter = match syntax.filter {
            Some(filter) => Some(self.expr(filter, scope)?.condition()?),
            None => None,
        };
        let mut arguments = self.all(syntax.arguments.iter().copied(), scope)?;
        arguments.extend(syntax.separator.map(literal).transpose()?);
        Ok(Operands {
            filter,
            arguments,
            order: self.call_order(syntax.order, scope)?,
            within_group: self.call_order(syntax.within_group, scope)?,
        })
    }

    pub(crate) fn call_order(
        &mut self,
        order: &'q [OrderByExpr],
        scope: &Scope,
    ) -> Result<Vec<SortKey>> {
        let mut keys = Vec::new();
        for key in order {
            let sort = &key.options.sort;
            self.source.forbid(&[
                (key.with_fill.is_some(), "FILL"),
                (matches!(sort, Some(OrderBySort::Using(_))), "USING"),
            ])?;
            keys.push(SortKey {
                value: self.expr(&key.expr, scope)?,
                descending: matches!(sort, Some(OrderBySort::Desc)),
                nulls_first: key.options.nulls_first == Some(true),
                written: key.to_string(),
            });
        }
        Ok(keys)
    }

    fn call_registry(
        &mut self,
        syntax: &CallSyntax,
        operands: Operands,
        add: &mut AddAggregate<'_, 'q>,
    ) -> Result<TypedExpr> {
        let call = AggregateCall {
            name: &syntax.name,
            distinct: syntax.distinct,
            arguments: &operands.arguments,
            filter: operands.filter,
            order: operands.order,
            within_group: operands.within_group,
            ignores_nulls: syntax.ignores_nulls,
            add_to_query: &mut |aggregate, inputs| add(self, aggregate, inputs),
        };
        call.bind()
    }

    fn grouping_call(&mut self, name: &str, keys: &[TypedExpr]) -> Result<TypedExpr> {
        if !(1..64).contains(&keys.len()) {
            return Err(Error::usage(format!("{name} takes 1 to 63 arguments")));
        }
        Ok(TypedExpr {
            is_value: false,
            ..TypedExpr::new(self.add_grouping(keys)?, Type::Int)
        })
    }
}
