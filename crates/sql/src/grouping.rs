//! `GROUP BY`, `DISTINCT` and aggregate functions.
//!
//! Results are first bound against the input's columns, with a new id for each aggregate. Once the
//! groups exist, each part of them that is a key is replaced by the key's column, and no input
//! column may be left.

use std::collections::HashMap;

use mapjoin_plan::{
    Aggregate, AggregateCall, AggregateFunction, Aggregation, ColumnId, Expr, Function, NamedExpr,
    Node, TypedExpr,
};
use mapjoin_types::{Error, Result, Type, quoted};
use sqlparser::ast::{self, GroupByExpr, GroupByWithModifier, Spanned};

use crate::binder::Binder;
use crate::query::Item;
use crate::scope::Scope;

const MOST_SETS: usize = 256;

/// The aggregates that one `SELECT` has called so far.
#[derive(Default)]
pub(crate) struct Aggregates {
    calls: Vec<AggregateCall>,
    /// The calls of `GROUPING`, with their arguments.
    groupings: Vec<(ColumnId, Vec<Expr>)>,
}

impl Aggregates {
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.groupings.is_empty()
    }
}

/// A bound `GROUP BY`. The default is one grand total.
pub(crate) struct Grouping {
    keys: Vec<TypedExpr>,
    /// Each set's positions in `keys`.
    sets: Vec<Vec<usize>>,
    /// The constant keys that have been made columns.
    constants: HashMap<Expr, ColumnId>,
}

impl Default for Grouping {
    fn default() -> Self {
        Self {
            keys: Vec::new(),
            sets: vec![Vec::new()],
            constants: HashMap::new(),
        }
    }
}

impl Grouping {
    /// Whether it has exactly one row, even when its input has none.
    pub fn is_one_total(&self) -> bool {
        self.keys.is_empty() && self.sets.len() == 1
    }
}

/// The value of `GROUPING` for the keys at these positions: a bit for each that a set leaves out.
fn grouping_bits(positions: &[usize], sets: &[Vec<bool>], set_number: ColumnId) -> Expr {
    let mut branches = Vec::new();
    for (number, is_used) in sets.iter().enumerate() {
        let bits = positions
            .iter()
            .fold(0u64, |bits, &key| bits << 1 | u64::from(!is_used[key]));
        branches.push(Function::InList(vec![number.to_string()]).of([set_number.into()]));
        branches.push(Expr::text(bits));
    }
    branches.push(Expr::NULL);
    Function::Case.of(branches)
}

fn rollup(parts: &[Vec<usize>]) -> Vec<Vec<usize>> {
    (0..=parts.len())
        .rev()
        .map(|count| parts[..count].concat())
        .collect()
}

fn cube(parts: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let subset = |bits: usize| {
        parts
            .iter()
            .rev()
            .enumerate()
            .filter(|(at, _)| bits >> at.min(&16) & 1 == 0)
            .flat_map(|(_, part)| part.clone())
            .collect()
    };
    (0..1 << parts.len().min(16)).map(subset).collect()
}

impl<'q> Binder<'q> {
    pub(crate) fn is_aggregated(&self, expr: &Expr) -> bool {
        let Some(Aggregates { calls, groupings }) = &self.aggregates else {
            return false;
        };
        let is_call = |id: ColumnId| {
            calls.iter().any(|call| call.result == id)
                || groupings.iter().any(|(known, _)| *known == id)
        };
        expr.columns().into_iter().any(is_call)
    }

    fn add_key(&mut self, value: TypedExpr, keys: &mut Vec<TypedExpr>) -> Result<usize> {
        self.refuse_windows(&value.expr)?;
        if self.is_aggregated(&value.expr) {
            return Err(Error::usage("GROUP BY cannot hold an aggregate"));
        }
        Ok(keys
            .iter()
            .position(|key| key.expr == value.expr)
            .unwrap_or_else(|| {
                keys.push(value);
                keys.len() - 1
            }))
    }

    fn key_parts(
        &mut self,
        parts: impl IntoIterator<Item = &'q [ast::Expr]>,
        items: &[Item],
        scope: &Scope,
        keys: &mut Vec<TypedExpr>,
    ) -> Result<Vec<Vec<usize>>> {
        let mut key = |expr: &'q ast::Expr| {
            let value = match self.item_for(expr, items)? {
                Some(value) => value.clone(),
                None => self.expr(expr, scope)?,
            };
            self.add_key(value, keys)
                .map_err(|error| self.source.at(error, expr.span()))
        };
        parts
            .into_iter()
            .map(|part| part.iter().map(&mut key).collect())
            .collect()
    }

    pub(crate) fn grouping(
        &mut self,
        group_by: &'q GroupByExpr,
        items: &[Item],
        scope: &Scope,
    ) -> Result<Option<Grouping>> {
        let Grouping {
            mut keys,
            mut sets,
            constants,
        } = Grouping::default();
        let (exprs, modifiers) = match group_by {
            GroupByExpr::Expressions(exprs, modifiers)
                if exprs.is_empty() && modifiers.is_empty() =>
            {
                return Ok(None);
            }
            GroupByExpr::Expressions(exprs, modifiers) => (&exprs[..], modifiers),
            GroupByExpr::All(modifiers) => {
                for (named, _) in items {
                    let expr = &named.value.expr;
                    if !self.is_aggregated(expr) && !self.is_windowed(expr) && !expr.is_constant() {
                        sets[0].push(self.add_key(named.value.clone(), &mut keys)?);
                    }
                }
                (&[][..], modifiers)
            }
        };
        let mut alternatives = |binder: &mut Self, expr: &'q ast::Expr| {
            let mut parts = |parts: &'q [Vec<ast::Expr>]| {
                binder.key_parts(parts.iter().map(Vec::as_slice), items, scope, &mut keys)
            };
            match expr {
                ast::Expr::Rollup(list) => Ok(rollup(&parts(list)?)),
                ast::Expr::Cube(list) => Ok(cube(&parts(list)?)),
                ast::Expr::GroupingSets(list) => parts(list),
                ast::Expr::Tuple(list) => binder.key_parts([&list[..]], items, scope, &mut keys),
                other => binder.key_parts([std::slice::from_ref(other)], items, scope, &mut keys),
            }
        };
        let too_many = || {
            Error::usage(format!(
                "GROUP BY makes more than the limit of {MOST_SETS} grouping sets"
            ))
        };
        for expr in exprs {
            let choices = alternatives(self, expr)?;
            if sets.len() * choices.len() > MOST_SETS {
                return Err(too_many());
            }
            sets = sets
                .iter()
                .flat_map(|set| choices.iter().map(|choice| [&set[..], choice].concat()))
                .collect();
        }
        for modifier in modifiers {
            let singles: Vec<Vec<usize>> = sets[0].iter().map(|&key| vec![key]).collect();
            sets = match modifier {
                GroupByWithModifier::Rollup if sets.len() == 1 => rollup(&singles),
                GroupByWithModifier::Cube if sets.len() == 1 => cube(&singles),
                GroupByWithModifier::GroupingSets(expr) if sets.len() == 1 => {
                    alternatives(self, expr)?
                }
                other => return Err(self.source.refuse_word(&other.to_string(), "GROUP")),
            };
        }
        if sets.len() > MOST_SETS || sets.is_empty() {
            Err(too_many())
        } else {
            Ok(Some(Grouping {
                keys,
                sets,
                constants,
            }))
        }
    }

    /// A constant key is NULL in the sets that leave it out, unlike the same constant elsewhere in
    /// the query. So it becomes a column, which its results and their aliases then stand for.
    pub(crate) fn project_constant_keys(
        &mut self,
        node: &mut Node,
        grouping: &mut Grouping,
        items: &mut [Item],
        scope: &mut Scope,
    ) {
        for (position, key) in grouping.keys.iter_mut().enumerate() {
            let is_in_all_sets = grouping.sets.iter().all(|set| set.contains(&position));
            if is_in_all_sets || !key.expr.is_constant() {
                continue;
            }
            let id = self.new_column("constant");
            let constant = std::mem::replace(&mut key.expr, id.into());
            let results = items.iter_mut().map(|(named, _)| &mut named.value.expr);
            let aliases = scope
                .aliases
                .iter_mut()
                .map(|(named, _)| &mut named.value.expr);
            for expr in results.chain(aliases).filter(|expr| **expr == constant) {
                *expr = id.into();
            }
            *node = node.take().project(vec![(id, constant.clone())]);
            grouping.constants.insert(constant, id);
        }
    }

    /// Groups the rows, and rewrites `exprs` in terms of the groups.
    pub(crate) fn group(
        &mut self,
        node: &mut Node,
        grouping: Grouping,
        mut aggregates: Aggregates,
        exprs: Vec<&mut Expr>,
        scope: &Scope,
    ) -> Result<()> {
        let mut keys = Vec::new();
        let mut replacements = HashMap::new();
        for key in &grouping.keys {
            let id = self.new_column("key");
            let shown = match key.has_several_spellings() {
                true => self.shown_key(key, id, &mut aggregates),
                false => id.into(),
            };
            let shown = if key.is_value {
                key.as_column(shown).to(key.ty())
            } else {
                shown
            };
            keys.push((id, key.group_key()));
            replacements.insert(key.expr.clone(), shown);
        }
        let arguments = aggregates.calls.iter().flat_map(|call| &call.arguments);
        self.attach(node, keys.iter().map(|(_, key)| key).chain(arguments));
        let input_columns = node.columns();

        let set_number = self.new_column("set");
        let keys_used = |set: &Vec<usize>| (0..keys.len()).map(|key| set.contains(&key)).collect();
        let sets: Vec<Vec<bool>> = grouping.sets.iter().map(keys_used).collect();
        let position = |argument: &Expr| {
            let column = grouping.constants.get(argument).map(|&id| Expr::from(id));
            let argument = column.as_ref().unwrap_or(argument);
            let position = grouping.keys.iter().position(|key| key.expr == *argument);
            position.ok_or_else(|| Error::usage("GROUPING takes keys of GROUP BY"))
        };
        let mut groupings = Vec::new();
        for (id, arguments) in aggregates.groupings {
            let positions = arguments.iter().map(position).collect::<Result<Vec<_>>>()?;
            groupings.push((id, grouping_bits(&positions, &sets, set_number)));
        }
        let aggregation = Aggregation {
            input: node.take(),
            keys,
            sets,
            set_number,
            calls: aggregates.calls,
        };
        *node = Node::Aggregate(aggregation.into()).project(groupings);

        for expr in exprs {
            self.replace_keys(expr, &replacements);
            if let Some(&id) = self.needs(expr).intersection(&input_columns).next() {
                return Err(not_grouped(id, scope));
            }
        }
        Ok(())
    }

    /// A group shows its key as one of its rows spelt it. Taking the least spelling makes that
    /// independent of their order.
    fn shown_key(
        &mut self,
        key: &TypedExpr,
        key_id: ColumnId,
        aggregates: &mut Aggregates,
    ) -> Expr {
        let result = self.new_column("spelling");
        let spelling = key.expr.clone().cast(Type::Text);
        let arguments = vec![spelling.clone(), spelling];
        aggregates.calls.push(AggregateCall {
            result,
            aggregate: Aggregate::least(),
            arguments,
        });
        // In a grouping set without this key it is NULL, whatever the rows hold.
        Function::Case.of([
            Function::IsNull.of([key_id.into()]),
            Expr::NULL,
            result.into(),
        ])
    }

    fn replace_keys(&mut self, expr: &mut Expr, replacements: &HashMap<Expr, Expr>) {
        // A constant key is replaced only where it is the whole expression.
        if let Some(key) = replacements.get(expr) {
            return *expr = key.clone();
        }
        let replace = |part: &mut Expr| match replacements.get(part) {
            Some(key) if !part.is_constant() => {
                *part = key.clone();
                true
            }
            _ => false,
        };
        self.change_with_subqueries(expr, &|expr| expr.rewrite(&mut { replace }));
    }

    pub(crate) fn distinct(
        &mut self,
        node: &mut Node,
        columns: &mut [NamedExpr],
        order: &mut [Expr],
    ) -> Result<()> {
        let mut grouping = Grouping::default();
        for named in &*columns {
            grouping.sets[0].push(self.add_key(named.value.clone(), &mut grouping.keys)?);
        }
        let exprs = columns
            .iter_mut()
            .map(|named| &mut named.value.expr)
            .chain(order)
            .collect();
        self.group(
            node,
            grouping,
            Aggregates::default(),
            exprs,
            &Scope::default(),
        )
        .map_err(|error| error.fix("with DISTINCT, order by the result's columns"))
    }

    /// A call of `GROUPING`.
    pub(crate) fn add_grouping(&mut self, keys: &[TypedExpr]) -> Result<Expr> {
        let id = self.new_column("grouping");
        let groupings = &mut self.aggregates.as_mut().ok_or_else(misplaced)?.groupings;
        groupings.push((id, keys.iter().map(|key| key.expr.clone()).collect()));
        Ok(id.into())
    }

    pub(crate) fn add_call(
        &mut self,
        function: AggregateFunction,
        distinct: bool,
        inputs: Vec<Expr>,
    ) -> Result<Expr> {
        let read: Vec<ColumnId> = inputs.iter().flat_map(Expr::columns).collect();
        if !read.is_empty() && read.iter().all(|&column| self.is_outer(column)) {
            return Err(Error::usage(
                "an aggregate of only the outer query's columns is not supported",
            )
            .fix("aggregate them in the outer query, and use the result by its alias"));
        }
        inputs
            .iter()
            .try_for_each(|input| self.refuse_windows(input))?;
        let aggregate = Aggregate { function, distinct };
        let calls = &mut self.aggregates.as_mut().ok_or_else(misplaced)?.calls;
        if let Some(known) = calls
            .iter()
            .find(|call| call.aggregate == aggregate && call.arguments == inputs)
        {
            return Ok(known.result.into());
        }
        let result = self.planner.plan.ids.column("");
        calls.push(AggregateCall {
            result,
            aggregate,
            arguments: inputs,
        });
        Ok(result.into())
    }

    /// Binds an aggregate's arguments, which see the input's columns and hold no aggregates.
    pub(crate) fn inside_aggregate<T>(
        &mut self,
        scope: &Scope,
        bind: impl FnOnce(&mut Self, &Scope) -> Result<T>,
    ) -> Result<T> {
        let aliases = scope
            .aliases
            .iter()
            .filter(|(alias, _)| !self.is_aggregated(&alias.value.expr))
            .cloned()
            .collect();
        let aggregates = self.aggregates.take().ok_or_else(misplaced)?;
        let bound = bind(
            self,
            &Scope {
                aliases,
                ..scope.clone()
            },
        );
        self.aggregates = Some(aggregates);
        bound
    }
}

fn not_grouped(column: ColumnId, scope: &Scope) -> Error {
    let visible = scope
        .columns
        .iter()
        .find(|visible| visible.column.value.expr == column.into());
    let name = visible.map_or("a column".into(), |visible| quoted(&visible.column.name));
    Error::usage(format!(
        "{name} must be in GROUP BY, or inside an aggregate"
    ))
}

fn misplaced() -> Error {
    Error::usage("an aggregate cannot stand here")
        .fix("use it in SELECT, HAVING or ORDER BY, and not inside another")
}
