//! `mapjoin cohort`: one aggregation, whose few groups the caller lays out as the report.

use mapjoin_plan::{
    Aggregate, AggregateCall, Aggregation, ColumnId, Expr, Function, LogicalPlan, NamedExpr,
    NamedFunction, Node, Setting, Target, TypedExpr, arithmetic,
};
use mapjoin_sql::{Context, Planner};
use mapjoin_types::{Error, Result, Type};

use super::column_hints;
use super::columns::find_or_add;
use crate::work::Cohort;

/// The segment of orders that name none.
const NO_SEGMENT: &str = "(none)";

/// How long a cohort's period is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Period {
    /// Such as `2016`.
    #[default]
    Year,
    /// Such as `2016-Q1`.
    Quarter,
    /// Such as `2016-01`.
    Month,
}

impl Period {
    #[doc(hidden)]
    pub fn label(self, number: i64) -> String {
        match self {
            Self::Year => number.to_string(),
            Self::Quarter => format!(
                "{}-Q{}",
                (number - 1).div_euclid(4),
                (number - 1).rem_euclid(4) + 1
            ),
            Self::Month => format!(
                "{}-{:02}",
                (number - 1).div_euclid(12),
                (number - 1).rem_euclid(12) + 1
            ),
        }
    }

    /// Consecutive periods have consecutive numbers.
    fn number(self, date: &TypedExpr) -> Result<TypedExpr> {
        let part = |unit| {
            TypedExpr::new(
                NamedFunction::new(unit).of([date.to(Type::Date)]),
                Type::Int,
            )
        };
        let (unit, per_year) = match self {
            Self::Year => return Ok(part("year")),
            Self::Quarter => ("quarter", 4),
            Self::Month => ("month", 12),
        };
        arithmetic(
            '+',
            &arithmetic('*', &part("year"), &TypedExpr::integer(per_year))?,
            &part(unit),
        )
    }
}

impl Cohort {
    /// The result has a period, a segment and a class, as the aggregate `customers by class` gives
    /// them, then the orders, those of them that have a customer, and the customers.
    pub(crate) fn plan(&self, context: &Context) -> Result<LogicalPlan> {
        if self.segment.is_none() && !(self.only.is_empty() && self.converted_from.is_empty()) {
            return Err(Error::usage("--only and --converted-from name segments")
                .fix("say which column holds those, with --segment"));
        }
        let names: Vec<String> = [&self.customer, &self.date]
            .into_iter()
            .chain(&self.segment)
            .cloned()
            .collect();
        let mut planner = Planner::new(context);
        let table = planner.open(&self.orders.spec()?, &column_hints(&names, &[]))?;
        let mut scan = planner.plan.scan(table);
        let table = &mut planner.plan.tables[table];
        table.skips_blank_rows = true;
        let position = |name: &String| find_or_add(table, &mut scan.columns, name);
        let positions: Vec<usize> = names.iter().map(position).collect::<Result<_>>()?;
        table.required_columns = positions.clone();
        let width = table.columns.len();
        table.required_columns.retain(|&position| position < width);
        let mut values = positions
            .iter()
            .map(|&position| &scan.columns[position].value);
        let (Some(customer), Some(date), segment) = (values.next(), values.next(), values.next())
        else {
            unreachable!("a customer and a date were named")
        };
        let customer = customer.group_key();
        let period = self.period.number(date)?.expr;
        let segment = match segment {
            Some(segment) => Function::Coalesce.of([segment.cells(), Expr::text(NO_SEGMENT)]),
            None => Expr::text(NO_SEGMENT),
        };

        let mut columns = Vec::new();
        let mut result = |name: &str, ty: Type| -> ColumnId {
            let id = planner.plan.ids.column(name);
            let value = TypedExpr {
                is_value: false,
                ..TypedExpr::new(id.into(), ty)
            };
            columns.push(NamedExpr {
                name: name.into(),
                value,
            });
            id
        };
        let keys = vec![
            (result("period", Type::Int), period),
            (result("segment", Type::Text), segment),
            (result("class", Type::Text), Expr::NULL),
        ];
        let retention = NamedFunction::new("customers by class")
            .with(Setting::List(self.only.clone()))
            .with(Setting::List(self.converted_from.clone()));
        let aggregates = [
            ("orders", Aggregate::count_rows()),
            ("with customer", Aggregate::count()),
            (
                "customers",
                Aggregate::counting(retention, 1).distinct_if(true),
            ),
        ];
        let calls = aggregates.map(|(name, aggregate)| AggregateCall {
            result: result(name, Type::Int),
            arguments: vec![customer.clone(); aggregate.inputs()],
            aggregate,
        });
        let aggregation = Aggregation {
            input: scan.node,
            sets: vec![vec![true; keys.len()]],
            keys,
            set_number: planner.plan.ids.column("set"),
            calls: calls.into(),
        };
        let output = planner.output(columns);
        Ok(planner.finish(Node::Aggregate(aggregation.into()), Target::Rows(output)))
    }
}
