//! What follows `OVER`: a partition, an order and a frame.

use mapjoin_exec::aggregates::SortKey;
use mapjoin_exec::functions::plus_or_minus;
use mapjoin_plan::{Expr, Frame, FrameBound, TypedExpr, conform, unify};
use mapjoin_types::{Error, Result};
use sqlparser::ast::{
    self, Ident, NamedWindowDefinition, NamedWindowExpr, OrderByExpr, WindowFrame,
    WindowFrameBound, WindowFrameUnits, WindowType,
};

use crate::binder::Binder;
use crate::scope::Scope;

#[derive(Clone)]
pub(crate) struct WindowSpec {
    pub partition: Vec<Expr>,
    pub order: Vec<Expr>,
    pub frame: Frame,
    /// One for each [`FrameBound::Key`].
    pub frame_keys: Vec<Expr>,
}

/// The clauses of a window, with those that it takes from a named one.
#[derive(Default)]
struct Clauses<'q> {
    partition: &'q [ast::Expr],
    order: &'q [OrderByExpr],
    frame: Option<&'q WindowFrame>,
}

impl<'q> Clauses<'q> {
    /// A definition may use only those before it.
    fn named(name: &Ident, definitions: &'q [NamedWindowDefinition]) -> Result<Self> {
        let is_meant = |definition: &NamedWindowDefinition| {
            definition.0.value.eq_ignore_ascii_case(&name.value)
        };
        let Some(position) = definitions.iter().position(is_meant) else {
            return Err(Error::usage(format!("there is no window {name}"))
                .fix(format!("define it with WINDOW {name} AS (…)")));
        };
        match &definitions[position].1 {
            NamedWindowExpr::NamedWindow(other) => Self::named(other, &definitions[..position]),
            NamedWindowExpr::WindowSpec(spec) => Self::written(spec, &definitions[..position]),
        }
    }

    fn written(
        spec: &'q ast::WindowSpec,
        definitions: &'q [NamedWindowDefinition],
    ) -> Result<Self> {
        let own = Self {
            partition: &spec.partition_by,
            order: &spec.order_by,
            frame: spec.window_frame.as_ref(),
        };
        let Some(name) = &spec.window_name else {
            return Ok(own);
        };
        let base = Self::named(name, definitions)?;
        let overrules = !own.partition.is_empty()
            || (!own.order.is_empty() && !base.order.is_empty())
            || (own.frame.is_some() && base.frame.is_some());
        if overrules {
            return Err(Error::usage(format!(
                "a window may only add an order or a frame that {name} lacks"
            )));
        }
        Ok(Self {
            partition: base.partition,
            order: if own.order.is_empty() {
                base.order
            } else {
                own.order
            },
            frame: own.frame.or(base.frame),
        })
    }
}

/// An offset of a frame, and whether it points backwards.
fn offset_of(bound: &WindowFrameBound) -> Option<(&ast::Expr, bool)> {
    match bound {
        WindowFrameBound::Preceding(offset) => Some((offset.as_ref()?, true)),
        WindowFrameBound::Following(offset) => Some((offset.as_ref()?, false)),
        WindowFrameBound::CurrentRow => None,
    }
}

fn frame_bound(bound: &WindowFrameBound, units: WindowFrameUnits) -> Result<FrameBound> {
    Ok(match (units, offset_of(bound)) {
        (WindowFrameUnits::Groups, _) => {
            return Err(Error::usage("a GROUPS frame is not supported"));
        }
        (_, None) if *bound != WindowFrameBound::CurrentRow => FrameBound::Unbounded,
        (WindowFrameUnits::Range, None) => FrameBound::Peers,
        (WindowFrameUnits::Range, Some(_)) => FrameBound::Key,
        (WindowFrameUnits::Rows, None) => FrameBound::Rows(0),
        (WindowFrameUnits::Rows, Some((offset, is_preceding))) => {
            let rows = offset
                .to_string()
                .parse::<i64>()
                .ok()
                .filter(|&rows| rows >= 0);
            let rows = rows.ok_or_else(|| Error::usage("ROWS takes a whole number, from 0"))?;
            FrameBound::Rows(if is_preceding { -rows } else { rows })
        }
    })
}

fn order_key(value: &TypedExpr, key: &SortKey) -> Expr {
    value.order_key(|order| {
        order.descending = key.descending;
        order.nulls_first = Some(key.nulls_first);
    })
}

impl<'q> Binder<'q> {
    pub(crate) fn window_spec(
        &mut self,
        over: &'q WindowType,
        definitions: &'q [NamedWindowDefinition],
        scope: &Scope,
    ) -> Result<WindowSpec> {
        let clauses = match over {
            WindowType::NamedWindow(name) => Clauses::named(name, definitions)?,
            WindowType::WindowSpec(spec) => Clauses::written(spec, definitions)?,
        };
        let partition = self.all(clauses.partition, scope)?;
        let order = self.call_order(clauses.order, scope)?;
        let mut spec = WindowSpec {
            partition: partition.iter().map(TypedExpr::group_key).collect(),
            order: order.iter().map(|key| order_key(&key.value, key)).collect(),
            frame: Frame {
                start: FrameBound::Unbounded,
                end: FrameBound::Peers,
            },
            frame_keys: Vec::new(),
        };
        let Some(frame) = clauses.frame else {
            return Ok(spec);
        };
        let start = &frame.start_bound;
        let end = frame
            .end_bound
            .as_ref()
            .unwrap_or(&WindowFrameBound::CurrentRow);
        if *start == WindowFrameBound::Following(None) || *end == WindowFrameBound::Preceding(None)
        {
            return Err(Error::usage(
                "a frame cannot start at UNBOUNDED FOLLOWING, or end at UNBOUNDED PRECEDING",
            ));
        }
        spec.frame = Frame {
            start: frame_bound(start, frame.units)?,
            end: frame_bound(end, frame.units)?,
        };
        if spec.frame.key_count() > 0 {
            let [key] = &order[..] else {
                return Err(Error::usage(
                    "RANGE with an offset takes exactly one key in ORDER BY",
                ));
            };
            spec.frame_keys = self.range_keys(key, [start, end], scope)?;
            spec.order = vec![spec.frame_keys.remove(0)];
        }
        Ok(spec)
    }

    /// The order keys of a row's own value and of its bounds, in one type so that they compare.
    fn range_keys(
        &mut self,
        key: &SortKey,
        bounds: [&'q WindowFrameBound; 2],
        scope: &Scope,
    ) -> Result<Vec<Expr>> {
        let mut values = vec![key.value.clone()];
        for (offset, is_preceding) in bounds.into_iter().filter_map(offset_of) {
            let is_minus = is_preceding != key.descending;
            values.push(match offset {
                ast::Expr::Interval(interval) => {
                    self.add_interval(&key.value, interval, is_minus, scope)?
                }
                ast::Expr::Value(_) => {
                    plus_or_minus(&key.value, &self.expr(offset, scope)?, is_minus)?
                }
                _ => return Err(Error::usage("RANGE takes a number from 0, or an INTERVAL")),
            });
        }
        let column_type = unify(&values.iter().collect::<Vec<_>>())?;
        let conformed = |value: &TypedExpr| TypedExpr {
            expr: conform(value, &column_type),
            column_type: column_type.clone(),
            origin: value.origin,
            is_value: false,
        };
        Ok(values
            .iter()
            .map(|value| order_key(&conformed(value), key))
            .collect())
    }
}
