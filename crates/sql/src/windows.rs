//! Binds calls with `OVER`.
//!
//! Like an aggregate, a call first only gets a column for its result. Once the groups exist, the
//! calls go into the plan: those with one partition and order as one window.

use mapjoin_exec::functions::check_argument_count;
use mapjoin_plan::{
    Aggregate, Columns, Comparison, Expr, Frame, FrameBound, Function, Node, Nth, Ranking,
    TypedExpr, Window, WindowCall, WindowFunction, choice, compare,
};
use mapjoin_types::{Error, Result, Type};
use sqlparser::ast::NamedWindowDefinition;

use crate::aggregate_calls::is_aggregate;
use crate::binder::Binder;
use crate::call_syntax::CallSyntax;
use crate::scope::Scope;
use crate::window_spec::WindowSpec;

type BindWindow = for<'q> fn(&mut Binder<'q>, &PlainCall) -> Result<TypedExpr>;

/// The functions that need `OVER`, and the aggregates that have a better way with it.
const FUNCTIONS: &[(&[&str], BindWindow)] = &[
    (&["row_number"], |binder, call| {
        binder.rank(call, WindowFunction::Ranking(Ranking::RowNumber))
    }),
    (&["rank"], |binder, call| {
        binder.rank(call, WindowFunction::Ranking(Ranking::Rank))
    }),
    (&["dense_rank"], |binder, call| {
        binder.rank(call, WindowFunction::Ranking(Ranking::DenseRank))
    }),
    (&["percent_rank"], |binder, call| {
        binder.rank(call, WindowFunction::PercentRank)
    }),
    (&["cume_dist"], |binder, call| {
        binder.rank(call, WindowFunction::CumeDist)
    }),
    (&["ntile"], |binder, call| binder.ntile(call)),
    (&["lag"], |binder, call| binder.shifted(call, -1)),
    (&["lead"], |binder, call| binder.shifted(call, 1)),
    (&["first_value", "first"], |binder, call| {
        binder.end_value(call, false)
    }),
    (&["last_value", "last"], |binder, call| {
        binder.end_value(call, true)
    }),
    (&["nth_value"], |binder, call| binder.nth_value(call)),
];

/// The names of each function that is made for windows.
pub fn window_function_names() -> impl Iterator<Item = &'static [&'static str]> {
    FUNCTIONS.iter().map(|(names, _)| *names)
}

/// What one `SELECT` knows of windows.
pub(crate) struct Windows<'q> {
    pub named: &'q [NamedWindowDefinition],
    /// Without their inputs. One may read the results of those before it.
    pending: Vec<Window>,
}

/// A call of one of [`FUNCTIONS`].
struct PlainCall<'c> {
    name: &'c str,
    arguments: Vec<TypedExpr>,
    ignores_nulls: bool,
    spec: WindowSpec,
}

impl<'q> Windows<'q> {
    pub fn new(named: &'q [NamedWindowDefinition]) -> Self {
        Self {
            named,
            pending: Vec::new(),
        }
    }

    pub fn results(&self) -> Columns {
        self.pending
            .iter()
            .flat_map(|window| &window.calls)
            .map(|call| call.result)
            .collect()
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.pending.iter_mut().flat_map(Window::exprs_mut)
    }
}

impl PlainCall<'_> {
    fn check_count(&self, counts: std::ops::RangeInclusive<usize>) -> Result<()> {
        check_argument_count(self.name, self.arguments.len(), &counts)
    }

    /// An argument that must be a whole number, and at least `least`.
    fn number(&self, position: usize, least: i64) -> Result<i64> {
        let number = self.arguments[position]
            .literal()
            .and_then(|text| text.parse().ok());
        let wanted = if least == 1 {
            "a number from 1"
        } else {
            "a whole number"
        };
        let error = || Error::usage(format!("{} takes {wanted} here, as a literal", self.name));
        number.filter(|&number| number >= least).ok_or_else(error)
    }
}

fn misplaced() -> Error {
    Error::usage("a window function cannot stand here")
        .fix("use it in SELECT, QUALIFY or ORDER BY, and not inside another or an aggregate")
}

impl<'q> Binder<'q> {
    /// Fails if an expression reads the result of a window.
    pub(crate) fn refuse_windows(&self, expr: &Expr) -> Result<()> {
        if self.is_windowed(expr) {
            Err(misplaced())
        } else {
            Ok(())
        }
    }

    pub(crate) fn is_windowed(&self, expr: &Expr) -> bool {
        self.windows
            .as_ref()
            .is_some_and(|windows| expr.reads_any(&windows.results()))
    }

    pub(crate) fn window_call(
        &mut self,
        syntax: &CallSyntax<'q>,
        scope: &Scope,
    ) -> Result<TypedExpr> {
        let named = self.windows.as_ref().ok_or_else(misplaced)?.named;
        let name = syntax.name.as_str();
        let spec = self.window_spec(syntax.over.expect("the call has OVER"), named, scope)?;
        let own = FUNCTIONS.iter().find(|(names, _)| names.contains(&name));
        let is_plain = syntax.filter.is_none()
            && syntax.order.is_empty()
            && syntax.within_group.is_empty()
            && !syntax.distinct;
        match own {
            Some((_, bind)) if is_plain => {
                let arguments = self.all(syntax.arguments.iter().copied(), scope)?;
                let ignores_nulls = syntax.ignores_nulls == Some(true);
                bind(
                    self,
                    &PlainCall {
                        name,
                        arguments,
                        ignores_nulls,
                        spec,
                    },
                )
            }
            _ if is_aggregate(name) => {
                self.bind_aggregate(syntax, scope, &mut |binder, aggregate, inputs| {
                    binder.framed_aggregate(&spec, aggregate, inputs)
                })
            }
            Some(_) => Err(Error::usage(format!(
                "DISTINCT, FILTER or an order inside {name} is not supported"
            ))),
            None => Err(
                Error::usage(format!("the window function {name} is not supported"))
                    .fix("the manual's page on functions lists those that are"),
            ),
        }
    }

    /// Returns the column of the call's results.
    fn add_window_call(
        &mut self,
        spec: &WindowSpec,
        function: WindowFunction,
        arguments: Vec<Expr>,
    ) -> Expr {
        let mut read = Columns::new();
        for argument in &arguments {
            read.extend(self.needs(argument));
        }
        let pending = &mut self
            .windows
            .as_mut()
            .expect("the caller has checked")
            .pending;
        let is_read = |window: &Window| window.calls.iter().any(|call| read.contains(&call.result));
        let first_usable = pending
            .iter()
            .rposition(is_read)
            .map_or(0, |position| position + 1);
        let is_alike = |&position: &usize| {
            pending[position].partition == spec.partition && pending[position].order == spec.order
        };
        let position = (first_usable..pending.len())
            .find(is_alike)
            .unwrap_or(pending.len());
        if position == pending.len() {
            pending.push(Window::new(
                Node::OneRow,
                spec.partition.clone(),
                spec.order.clone(),
            ));
        }
        let calls = &mut pending[position].calls;
        if let Some(known) = calls
            .iter()
            .find(|call| call.function == function && call.arguments == arguments)
        {
            return known.result.into();
        }
        let result = self.planner.plan.ids.column("");
        calls.push(WindowCall {
            result,
            function,
            arguments,
        });
        result.into()
    }

    /// Puts the windows on top of a node.
    pub(crate) fn apply_windows(&mut self, node: &mut Node, windows: Windows) {
        for mut window in windows.pending {
            self.attach(node, window.exprs_mut().map(|expr| &*expr));
            window.input = node.take();
            *node = Node::Window(window.into());
        }
    }

    fn rank(&mut self, call: &PlainCall, function: WindowFunction) -> Result<TypedExpr> {
        call.check_count(0..=0)?;
        Ok(self.without_arguments(&call.spec, function))
    }

    fn ntile(&mut self, call: &PlainCall) -> Result<TypedExpr> {
        call.check_count(1..=1)?;
        let buckets = call.number(0, 1)? as u64;
        Ok(self.without_arguments(&call.spec, WindowFunction::Ntile(buckets)))
    }

    fn without_arguments(&mut self, spec: &WindowSpec, function: WindowFunction) -> TypedExpr {
        let ty = match function {
            WindowFunction::PercentRank | WindowFunction::CumeDist => Type::Float,
            _ => Type::Int,
        };
        TypedExpr::column(self.add_window_call(spec, function, Vec::new()), ty)
    }

    /// `lag` and `lead` count rows in a frame that starts beside the row itself.
    fn shifted(&mut self, call: &PlainCall, direction: i64) -> Result<TypedExpr> {
        call.check_count(1..=3)?;
        let distance = if call.arguments.len() > 1 {
            call.number(1, -i64::MAX)?
        } else {
            1
        };
        let offset = direction * distance;
        let (start, end) = match offset {
            ..0 => (FrameBound::Unbounded, FrameBound::Rows(-1)),
            0 => (FrameBound::Rows(0), FrameBound::Rows(0)),
            1.. => (FrameBound::Rows(1), FrameBound::Unbounded),
        };
        let nth = Nth {
            skip: offset.unsigned_abs().saturating_sub(1),
            from_end: offset < 0,
            ignores_nulls: call.ignores_nulls,
        };
        let function = WindowFunction::Nth(nth, Frame { start, end });
        let value = &call.arguments[0];
        let Some(otherwise) = call.arguments.get(2) else {
            return Ok(value.as_column(self.add_window_call(
                &call.spec,
                function,
                vec![value.cells(), Expr::NULL],
            )));
        };
        let either = choice(&[value, otherwise], |arguments| {
            self.add_window_call(&call.spec, function, arguments)
        })?;
        Ok(either.as_column(either.cells()))
    }

    /// As in Hive, a second argument says whether to pass over NULLs.
    fn end_value(&mut self, call: &PlainCall, from_end: bool) -> Result<TypedExpr> {
        call.check_count(1..=2)?;
        let ignores_nulls = match call.arguments.get(1) {
            None => call.ignores_nulls,
            Some(flag) if flag.expr == Expr::boolean(true) => true,
            Some(flag) if flag.expr == Expr::boolean(false) => false,
            Some(_) => {
                return Err(Error::usage(format!(
                    "the second argument of {} is true or false",
                    call.name
                )));
            }
        };
        Ok(self.picked(
            call,
            Nth {
                skip: 0,
                from_end,
                ignores_nulls,
            },
        ))
    }

    fn nth_value(&mut self, call: &PlainCall) -> Result<TypedExpr> {
        call.check_count(2..=2)?;
        let skip = call.number(1, 1)? as u64 - 1;
        Ok(self.picked(
            call,
            Nth {
                skip,
                from_end: false,
                ignores_nulls: call.ignores_nulls,
            },
        ))
    }

    fn picked(&mut self, call: &PlainCall, nth: Nth) -> TypedExpr {
        let PlainCall {
            arguments, spec, ..
        } = call;
        let all = [
            vec![arguments[0].cells(), Expr::NULL],
            spec.frame_keys.clone(),
        ]
        .concat();
        arguments[0].as_column(self.add_window_call(
            spec,
            WindowFunction::Nth(nth, spec.frame),
            all,
        ))
    }

    fn framed_aggregate(
        &mut self,
        spec: &WindowSpec,
        aggregate: Aggregate,
        mut inputs: Vec<Expr>,
    ) -> Result<Expr> {
        if aggregate.distinct {
            inputs[0] = self.first_occurrence(spec, inputs[0].clone())?;
        }
        inputs.extend(spec.frame_keys.clone());
        let function = WindowFunction::Aggregate(aggregate.distinct_if(false), spec.frame);
        Ok(self.add_window_call(spec, function, inputs))
    }

    /// The value in the first row of its partition that has it, and NULL in the others.
    fn first_occurrence(&mut self, spec: &WindowSpec, value: Expr) -> Result<Expr> {
        if spec.frame.start != FrameBound::Unbounded {
            return Err(Error::usage(
                "DISTINCT in a frame that does not start at UNBOUNDED PRECEDING is not supported",
            ));
        }
        let mut by_value = spec.clone();
        by_value.partition.push(value.clone());
        let number = self.without_arguments(&by_value, WindowFunction::Ranking(Ranking::RowNumber));
        let is_first = compare(Comparison::Equal, &number, &TypedExpr::integer(1))?;
        Ok(Function::Case.of([is_first, value, Expr::NULL]))
    }
}
