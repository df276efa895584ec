//! Finds aggregates by name: for the binder to bind a call, and for the operator to run it.

use std::ops::RangeInclusive;

use mapjoin_plan::{Aggregate, Expr, Function, NamedFunction, Setting, TypedExpr};
use mapjoin_types::mixing::Purpose;
use mapjoin_types::{Error, Result, Type};

use super::StateColumn;
use crate::functions::check_argument_count;

/// An entry of the registry.
pub(crate) struct Definition {
    /// What SQL calls it, in lower case. Plans use the first.
    pub names: &'static [&'static str],
    /// Turns a call into an expression over the aggregates that it adds to the query. `None` if SQL
    /// cannot call it.
    pub bind: Option<Bind>,
    /// Makes its accumulator, from the settings that binding gave its [`NamedFunction`], and calls
    /// [`into_column`](super::Accumulator::into_column). `None` if binding rewrites it in terms of
    /// others.
    pub states: Option<NewStates>,
}

type Bind = fn(&mut AggregateCall) -> Result<TypedExpr>;
type NewStates = fn(&[Setting]) -> Box<dyn StateColumn>;

inventory::collect!(Definition);

fn find(name: &str) -> Option<&'static Definition> {
    inventory::iter::<Definition>().find(|definition| definition.names.contains(&name))
}

/// Whether SQL has an aggregate of this name, in lower case.
pub fn is_aggregate(name: &str) -> bool {
    find(name).is_some_and(|definition| definition.bind.is_some())
}

/// All the names that SQL has for aggregates.
pub fn names() -> impl Iterator<Item = &'static str> {
    let callable = inventory::iter::<Definition>().filter(|definition| definition.bind.is_some());
    callable.flat_map(|definition| definition.names).copied()
}

/// An aggregate's states, for no groups as yet.
pub(crate) fn state_column(aggregate: &Aggregate) -> Result<Box<dyn StateColumn>> {
    let NamedFunction { name, settings } = &aggregate.function.named;
    let states = find(name).and_then(|definition| definition.states);
    let states = states.ok_or_else(|| unknown(name))?;
    Ok(states(settings))
}

fn unknown(name: &str) -> Error {
    Error::usage(format!("the aggregate {name} is not supported"))
}

/// A key of the `ORDER BY` of a call.
pub struct SortKey {
    pub value: TypedExpr,
    pub descending: bool,
    pub nulls_first: bool,
    /// As the query has it.
    pub written: String,
}

/// A call in a query, with its arguments bound, but neither counted nor cast.
///
/// Nothing applies `DISTINCT` or `FILTER` unless the aggregate's `bind` does. It passes each input
/// through `filtered` if repeats cannot change the result. Otherwise it uses `input`, together with
/// [`Aggregate::distinct_if`]. It takes out the orders and `ignores_nulls` if it obeys them, and
/// what it leaves is refused.
pub struct AggregateCall<'c> {
    /// As the query has it, in lower case.
    pub name: &'c str,
    pub distinct: bool,
    /// `count(*)` has none.
    pub arguments: &'c [TypedExpr],
    /// Only rows that meet it count.
    pub filter: Option<Expr>,
    /// The `ORDER BY` inside the parentheses.
    pub order: Vec<SortKey>,
    pub within_group: Vec<SortKey>,
    /// True for `IGNORE NULLS`, and false for `RESPECT NULLS`.
    pub ignores_nulls: Option<bool>,
    /// Adds an aggregate of some inputs to the query, and returns the column of its results.
    pub add_to_query: &'c mut dyn FnMut(Aggregate, Vec<Expr>) -> Result<Expr>,
}

impl<'c> AggregateCall<'c> {
    pub fn bind(mut self) -> Result<TypedExpr> {
        let bind = find(self.name).and_then(|definition| definition.bind);
        let result = bind.ok_or_else(|| unknown(self.name))?(&mut self)?;
        if let Some(key) = self.order.first() {
            self.refuse_if(true, &format!("ORDER BY {}", key.written))?;
        }
        self.refuse_if(!self.within_group.is_empty(), "WITHIN GROUP")?;
        self.refuse_if(self.ignores_nulls.is_some(), "IGNORE or RESPECT NULLS")?;
        Ok(result)
    }

    pub(super) fn refuse_if(&self, is_given: bool, clause: &str) -> Result<()> {
        if is_given {
            let name = self.name;
            return Err(Error::usage(format!("{clause} in {name} is not supported")));
        }
        Ok(())
    }

    /// The aggregate, as plans know it.
    pub(super) fn function(&self) -> NamedFunction {
        NamedFunction::new(find(self.name).map_or(self.name, |definition| definition.names[0]))
    }

    pub(super) fn check_argument_count(&self, counts: RangeInclusive<usize>) -> Result<()> {
        check_argument_count(self.name, self.arguments.len(), &counts)
    }

    pub(super) fn only_argument(&self) -> Result<&'c TypedExpr> {
        match self.arguments {
            [only] => Ok(only),
            _ => Err(Error::usage(format!("{} takes one argument", self.name))),
        }
    }

    /// The value, and NULL in the rows that the call's `FILTER` leaves out.
    pub(super) fn filtered(&self, value: &TypedExpr) -> Expr {
        let Some(filter) = &self.filter else {
            return value.expr.clone();
        };
        // A choice between typed values and a NULL of no type would be text.
        let null = match value.is_value {
            true => Expr::NULL.cast(value.ty()),
            false => Expr::NULL,
        };
        Function::Case.of([filter.clone(), value.expr.clone(), null])
    }

    /// What to aggregate for `value`, given the call's `DISTINCT` and `FILTER`. The aggregate must
    /// also be marked with [`Aggregate::distinct_if`], or repeats still count.
    pub(super) fn input(&self, value: &TypedExpr) -> Expr {
        match self.distinct {
            true => self.filtered(&value.as_column(value.group_key())),
            false => self.filtered(value),
        }
    }

    /// A key that is least for the least value or, if `descending`, for the greatest. It is NULL
    /// for a NULL, and in the rows that `FILTER` leaves out.
    pub(super) fn extreme_key(&self, value: &TypedExpr, descending: bool) -> Expr {
        value.as_column(self.filtered(value)).order_key(|order| {
            order.purpose = Purpose::Extreme;
            order.descending = descending;
        })
    }

    /// A key in the order of the call's `ORDER BY` or `WITHIN GROUP`. It is empty if there is
    /// neither, and never NULL.
    pub(super) fn take_order_key(&mut self) -> Expr {
        let mut keys = std::mem::take(&mut self.order);
        keys.append(&mut self.within_group);
        let part = |key: &SortKey| {
            let value = key.value.as_column(self.filtered(&key.value));
            value.order_key(|order| {
                order.descending = key.descending;
                order.nulls_first = Some(key.nulls_first);
            })
        };
        let parts = keys.iter().map(part);
        let joined = parts.reduce(|head, next| NamedFunction::new("concat").of([head, next]));
        joined.unwrap_or_else(|| Expr::text(""))
    }

    /// Adds an aggregate whose results are of type `ty`, and returns the column of those.
    ///
    /// [`Aggregate::of`] is for one that gives NULL for no rows, and [`Aggregate::counting`] for one
    /// that gives 0. Each takes the number of `inputs`.
    pub(super) fn add(
        &mut self,
        aggregate: Aggregate,
        inputs: Vec<Expr>,
        ty: Type,
    ) -> Result<TypedExpr> {
        let column = (self.add_to_query)(aggregate, inputs)?;
        Ok(TypedExpr {
            is_value: false,
            ..TypedExpr::new(column, ty)
        })
    }
}

#[test]
fn no_name_is_taken_twice() {
    let mut names = std::collections::HashSet::new();
    for name in inventory::iter::<Definition>().flat_map(|definition| definition.names) {
        assert!(names.insert(name), "{name}");
    }
}
