//! `FROM`: the tree of its joins.

use mapjoin_plan::{Comparison, Expr, Function, JoinKind, NamedExpr, Node, choice, compare};
use mapjoin_types::{Error, Result};
use sqlparser::ast::{Join, JoinConstraint, JoinOperator, Spanned, TableFactor, TableWithJoins};

use crate::binder::Binder;
use crate::lateral::is_lateral;
use crate::referenced_names::table_name;
use crate::scope::{Scope, Visible};

/// A join's kind, whether its sides are the other way round, and its constraint.
pub(crate) fn join_parts(operator: &JoinOperator) -> Option<(JoinKind, bool, &JoinConstraint)> {
    use JoinOperator::*;
    Some(match operator {
        Join(on) | Inner(on) | CrossJoin(on) => (JoinKind::Inner, false, on),
        Left(on) | LeftOuter(on) | AsOf { constraint: on, .. } => (JoinKind::Left, false, on),
        Right(on) | RightOuter(on) => (JoinKind::Left, true, on),
        FullOuter(on) => (JoinKind::Full, false, on),
        Semi(on) | LeftSemi(on) => (JoinKind::Semi, false, on),
        RightSemi(on) => (JoinKind::Semi, true, on),
        Anti(on) | LeftAnti(on) => (JoinKind::Anti, false, on),
        RightAnti(on) => (JoinKind::Anti, true, on),
        _ => return None,
    })
}

/// Some tables, joined, and the names of their columns.
pub(crate) struct Joined<'o> {
    pub node: Node,
    pub scope: Scope<'o>,
}

impl<'q> Binder<'q> {
    /// `hinted` are the names that a hint makes lookups.
    pub(crate) fn from<'o>(
        &mut self,
        from: &'q [TableWithJoins],
        outer: Option<&'o Scope<'o>>,
        hinted: &[String],
    ) -> Result<Joined<'o>> {
        let Some((first, others)) = from.split_first() else {
            return Ok(Joined {
                node: Node::OneRow,
                scope: Scope {
                    outer,
                    ..Scope::default()
                },
            });
        };
        let mut product = self.joined(first, outer, hinted)?;
        for item in others {
            if is_lateral(&item.relation) {
                let added = self.right_side(&item.relation, &product.scope, hinted)?;
                product.node =
                    self.lateral_join(JoinKind::Inner, [product.node, added.node], Vec::new())?;
                product.scope.add(added.scope);
                product = self.add_joins(product, &item.joins, hinted)?;
            } else {
                let added = self.joined(item, outer, hinted)?;
                self.check_names(&product.scope, &added.scope, &item.relation)?;
                product.node = self
                    .new_join(JoinKind::Inner, [product.node, added.node])
                    .into();
                product.scope.add(added.scope);
            }
        }
        Ok(product)
    }

    pub(crate) fn joined<'o>(
        &mut self,
        item: &'q TableWithJoins,
        outer: Option<&'o Scope<'o>>,
        hinted: &[String],
    ) -> Result<Joined<'o>> {
        let first = self.factor(&item.relation, outer, hinted)?;
        self.add_joins(first, &item.joins, hinted)
    }

    fn add_joins<'o>(
        &mut self,
        first: Joined<'o>,
        joins: &'q [Join],
        hinted: &[String],
    ) -> Result<Joined<'o>> {
        joins
            .iter()
            .try_fold(first, |left, join| self.add_join(left, join, hinted))
    }

    /// A table that is joined to those of `left`. If it is lateral, it may use their columns.
    fn right_side<'o>(
        &mut self,
        factor: &'q TableFactor,
        left: &Scope<'o>,
        hinted: &[String],
    ) -> Result<Joined<'o>> {
        let visible = if is_lateral(factor) {
            Some(left)
        } else {
            left.outer
        };
        let Joined { node, scope: own } = self.factor(factor, visible, hinted)?;
        let mut scope = Scope {
            outer: left.outer,
            ..Scope::default()
        };
        scope.add(own);
        self.check_names(left, &scope, factor)?;
        Ok(Joined { node, scope })
    }

    fn add_join<'o>(
        &mut self,
        left: Joined<'o>,
        join: &'q Join,
        hinted: &[String],
    ) -> Result<Joined<'o>> {
        let Join {
            relation,
            global,
            join_operator,
        } = join;
        let refuse = |binder: &Self, what: &str| Err(binder.source.refuse(what, relation.span()));
        let Some((kind, swapped, constraint)) = join_parts(join_operator) else {
            let text = join.to_string();
            return refuse(
                self,
                &format!("`{}`", text.split(" (").next().unwrap_or_default().trim()),
            );
        };
        let right = self.right_side(relation, &left.scope, hinted)?;
        let mut both = left.scope.clone();
        both.add(right.scope.clone());
        let mut is_asof = *global;
        let mut on = match constraint {
            JoinConstraint::On(condition) => self.conjuncts(Some(condition), &both)?,
            JoinConstraint::None => Vec::new(),
            JoinConstraint::Using(_) | JoinConstraint::Natural => {
                let conditions = merge_columns(
                    constraint,
                    (&left.scope, &right.scope, &mut both),
                    kind,
                    swapped,
                    is_asof,
                );
                conditions.map_err(|error| self.source.at(error, relation.span()))?
            }
            JoinConstraint::UsingAlias(_, alias) => {
                return Err(self.source.refuse("an alias for USING", alias.span));
            }
        };
        if let JoinOperator::AsOf {
            match_condition, ..
        } = join_operator
        {
            on.extend(self.conjuncts(Some(match_condition), &both)?);
            is_asof = true;
        }
        if is_asof && (swapped || !matches!(kind, JoinKind::Inner | JoinKind::Left)) {
            return refuse(self, "an ASOF JOIN that is neither inner nor LEFT");
        }
        if is_lateral(relation) && (swapped || is_asof) {
            return refuse(self, "a RIGHT or ASOF JOIN with LATERAL");
        }
        let [stream, lookup] = if swapped {
            [right, left]
        } else {
            [left, right]
        };
        let scope = if kind.has_lookup_columns() {
            both
        } else {
            stream.scope
        };
        let node = if is_lateral(relation) {
            self.lateral_join(kind, [stream.node, lookup.node], on)?
        } else {
            let join = self.new_join(kind, [stream.node, lookup.node]);
            self.join_on(mapjoin_plan::Join { is_asof, ..join }, on)?
        };
        Ok(Joined { node, scope })
    }

    fn new_join(&mut self, kind: JoinKind, [stream, lookup]: [Node; 2]) -> mapjoin_plan::Join {
        mapjoin_plan::Join::new(&mut self.planner.plan.ids, kind, stream, lookup)
    }

    /// Gives a join the conditions of its `ON`.
    fn join_on(&mut self, mut join: mapjoin_plan::Join, mut on: Vec<Expr>) -> Result<Node> {
        let mut afterwards = Vec::new();
        if join.kind == JoinKind::Inner && !join.is_asof {
            afterwards.extend(on.extract_if(.., |condition| self.has_subquery(condition)));
        }
        for condition in &on {
            self.attach_where_possible(&mut join.stream, condition);
            self.attach_where_possible(&mut join.lookup, condition);
        }
        if on.iter().any(|condition| self.has_subquery(condition)) {
            if join.is_asof {
                return Err(Error::usage(
                    "in an ASOF JOIN, a subquery that uses both tables is not supported",
                ));
            }
            return self.lateral_join(join.kind, [join.stream, join.lookup], on);
        }
        join.conditions = on;
        let mut node = join.into();
        self.filter(&mut node, afterwards);
        Ok(node)
    }

    fn check_names(&self, scope: &Scope, added: &Scope, factor: &TableFactor) -> Result<()> {
        let firsts = added
            .columns
            .chunk_by(|left, right| left.table == right.table)
            .map(|columns| &columns[0].table);
        match firsts
            .into_iter()
            .find(|table| !table.is_empty() && scope.has_table(table))
        {
            Some(table) => Err(self.source.at(
                Error::usage(format!("two tables are called {table}")).fix("give one an alias"),
                factor.span(),
            )),
            None => Ok(()),
        }
    }
}

/// The conditions of `USING` or `NATURAL`. Each pair of columns becomes one, in the place of the
/// left.
fn merge_columns(
    constraint: &JoinConstraint,
    (left, right, both): (&Scope, &Scope, &mut Scope),
    kind: JoinKind,
    swapped: bool,
    is_asof: bool,
) -> Result<Vec<Expr>> {
    let names: Vec<String> = match constraint {
        JoinConstraint::Using(names) => names.iter().map(table_name).collect(),
        _ => {
            let names = left
                .columns
                .iter()
                .filter(|column| !column.is_merged)
                .map(|column| column.column.name.clone());
            names
                .filter(|name| !matches!(right.position(None, name), Ok(None)))
                .collect()
        }
    };
    if names.is_empty() {
        return Err(Error::usage(
            "the tables of this NATURAL JOIN have no column in common",
        ));
    }
    let mut conditions = Vec::new();
    let mut merged = Vec::new();
    for (number, name) in names.iter().enumerate() {
        let find = |side: &Scope| {
            side.position(None, name)?
                .ok_or_else(|| side.unknown(&[name.as_str().into()], None, &name.as_str().into()))
        };
        let places = [find(left)?, left.columns.len() + find(right)?];
        let [ours, theirs] = places.map(|at| both.columns[at].column.value.clone());
        let comparison = if is_asof && number + 1 == names.len() {
            Comparison::GreaterOrEqual
        } else {
            Comparison::Equal
        };
        conditions.push(compare(comparison, &ours, &theirs)?);
        let value = match kind {
            JoinKind::Full => choice(&[&ours, &theirs], |values| Function::Coalesce.of(values))?,
            _ if swapped => theirs,
            _ => ours,
        };
        let column = NamedExpr {
            name: both.columns[places[0]].column.name.clone(),
            value,
        };
        merged.push((
            places[0],
            Visible {
                table: String::new(),
                column,
                number: None,
                is_merged: false,
                is_assumed: false,
            },
        ));
        places
            .into_iter()
            .for_each(|at| both.columns[at].is_merged = true);
    }
    merged.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
    merged
        .into_iter()
        .for_each(|(at, column)| both.columns.insert(at, column));
    Ok(conditions)
}
