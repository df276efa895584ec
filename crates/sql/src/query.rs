//! A query: its `WITH`, its body, and its `ORDER BY` and `LIMIT`.

use mapjoin_plan::{Expr, NamedExpr, Node, TypedExpr};
use mapjoin_types::{Error, Result};
use sqlparser::ast::{
    self, LimitClause, OrderByExpr, OrderByKind, OrderBySort, Query, SetExpr, Spanned,
};

use crate::binder::Binder;
use crate::scope::{Scope, Visible};
use crate::with::WithQuery;

/// A bound query.
pub(crate) struct Relation {
    pub node: Node,
    pub columns: Vec<NamedExpr>,
}

/// What is asked of a query.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Rows,
    /// The one value of its one row.
    Value,
    Membership,
    Existence,
}

/// The clauses that follow a query's body.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ending<'q> {
    pub order: &'q [OrderByExpr],
    /// The rows to skip, and to take.
    pub limit: Option<(u64, u64)>,
}

/// A result column, and the expression that it was written as.
pub(crate) type Item<'q> = (NamedExpr, Option<&'q ast::Expr>);

impl<'q> Binder<'q> {
    pub(crate) fn query(
        &mut self,
        query: &'q Query,
        outer: Option<&Scope>,
        usage: Use,
    ) -> Result<Relation> {
        let Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        self.source.forbid(&[
            (with.as_ref().is_some_and(|with| with.recursive), "RECURSIVE"),
            (!locks.is_empty() || for_clause.is_some(), "FOR"),
            (settings.is_some(), "SETTINGS"),
            (format_clause.is_some(), "FORMAT"),
            (!pipe_operators.is_empty(), "|>"),
            (order_by.as_ref().is_some_and(|order| order.interpolate.is_some()), "INTERPOLATE"),
            (fetch.as_ref().is_some_and(|fetch| fetch.percent), "PERCENT"),
            (fetch.as_ref().is_some_and(|fetch| fetch.with_ties), "TIES"),
            (
                matches!(limit_clause, Some(LimitClause::LimitOffset { limit_by, .. }) if !limit_by.is_empty()),
                "LIMIT BY",
            ),
        ])?;
        let order = match order_by.as_ref().map(|order| &order.kind) {
            None => &[][..],
            Some(OrderByKind::Expressions(keys)) => keys,
            Some(OrderByKind::All(_)) => {
                return Err(self.source.refuse_word("ORDER BY ALL", "ORDER"));
            }
        };
        let (skip, take) = match limit_clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                (offset.as_ref().map(|offset| &offset.value), limit.as_ref())
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(offset), Some(limit)),
        };
        let count = |expr: &ast::Expr| {
            expr.to_string().parse::<u64>().map_err(|_| {
                self.source.at(
                    Error::usage("LIMIT and OFFSET take a whole number"),
                    expr.span(),
                )
            })
        };
        let fetched = fetch
            .as_ref()
            .map(|fetch| fetch.quantity.as_ref().map_or(Ok(1), count))
            .transpose()?;
        let skip = skip.map(count).transpose()?.unwrap_or(0);
        let take = take
            .map(count)
            .transpose()?
            .into_iter()
            .chain(fetched)
            .min()
            .unwrap_or(u64::MAX);
        let changes_answer = skip > 0
            || if usage == Use::Existence {
                take == 0
            } else {
                take < u64::MAX
            };
        let ending = Ending {
            order,
            limit: changes_answer.then_some((skip, take)),
        };

        let in_reach = self.with_queries.len();
        let aggregates = self.aggregates.take();
        let windows = self.windows.take();
        let definitions = with.iter().flat_map(|with| &with.cte_tables);
        self.with_queries.extend(definitions.map(WithQuery::new));
        let relation = self.nested(|binder| match &**body {
            SetExpr::Select(select) => binder.select(select, ending, outer, usage),
            body => {
                let relation = binder.body(body, outer)?;
                binder.end_set(relation, ending)
            }
        });
        self.with_queries.truncate(in_reach);
        self.aggregates = aggregates;
        self.windows = windows;
        relation
    }

    fn end_set(&mut self, mut relation: Relation, ending: Ending<'q>) -> Result<Relation> {
        let visible = |column: &NamedExpr| Visible {
            table: String::new(),
            column: column.clone(),
            number: None,
            is_merged: false,
            is_assumed: false,
        };
        let scope = Scope {
            columns: relation.columns.iter().map(visible).collect(),
            ..Scope::default()
        };
        let items: Vec<Item> = relation
            .columns
            .iter()
            .map(|column| (column.clone(), None))
            .collect();
        let keys = self.order_keys(ending.order, &items, &scope)?;
        self.sort_and_limit(&mut relation.node, keys, ending.limit);
        Ok(relation)
    }

    pub(crate) fn sort_and_limit(
        &mut self,
        node: &mut Node,
        keys: Vec<Expr>,
        limit: Option<(u64, u64)>,
    ) {
        self.attach(node, &keys);
        *node = node.take().sort(keys);
        if let Some((skip, take)) = limit {
            *node = node.take().limit(skip, take);
        }
    }

    /// The result column that a position, or an expression written just as it was, stands for.
    pub(crate) fn item_for<'i>(
        &self,
        expr: &ast::Expr,
        items: &'i [Item],
    ) -> Result<Option<&'i TypedExpr>> {
        if let ast::Expr::Value(value) = expr
            && let ast::Value::Number(text, _) = &value.value
        {
            let item = text
                .parse::<usize>()
                .ok()
                .and_then(|number| items.get(number.checked_sub(1)?));
            let error = || {
                self.source.at(
                    Error::usage(format!(
                        "there is no result column {text}; there are {}",
                        items.len()
                    )),
                    value.span,
                )
            };
            return item.map(|(named, _)| Some(&named.value)).ok_or_else(error);
        }
        Ok(items
            .iter()
            .find(|(_, written)| *written == Some(expr))
            .map(|(named, _)| &named.value))
    }

    pub(crate) fn order_keys(
        &mut self,
        order: &'q [OrderByExpr],
        items: &[Item],
        scope: &Scope,
    ) -> Result<Vec<Expr>> {
        let mut keys = Vec::new();
        for OrderByExpr {
            expr,
            options,
            with_fill,
        } in order
        {
            self.source.forbid(&[
                (with_fill.is_some(), "FILL"),
                (matches!(options.sort, Some(OrderBySort::Using(_))), "USING"),
            ])?;
            let by_name = match expr {
                ast::Expr::Identifier(name) => mapjoin_formats::find_name(
                    items.iter().map(|(named, _)| named.name.as_str()),
                    &name.value,
                )
                .first()
                .map(|&at| &items[at].0.value),
                _ => None,
            };
            let value = match by_name.or(self.item_for(expr, items)?) {
                Some(value) => value.clone(),
                None => self.expr(expr, scope)?,
            };
            let direction = (
                matches!(options.sort, Some(OrderBySort::Desc)),
                Some(options.nulls_first == Some(true)),
            );
            keys.push(value.order_key(|order| (order.descending, order.nulls_first) = direction));
        }
        Ok(keys)
    }
}
