//! `UNION`, `INTERSECT`, `EXCEPT` and `VALUES`.

use mapjoin_plan::{
    ColumnId, Expr, Function, Join, JoinKind, JoinOrigin, NamedExpr, Node, TypedExpr, UnionBranch,
    conform, unify,
};
use mapjoin_types::{Error, Result};
use sqlparser::ast::{SetExpr, SetOperator, SetQuantifier, Spanned, Values};

use crate::binder::Binder;
use crate::query::{Ending, Relation, Use};
use crate::scope::Scope;

/// Each row is a pipeline of its own.
const MOST_VALUES_ROWS: usize = 10_000;

/// One side of an operation, and where the query has it.
struct Operand<'q> {
    relation: Relation,
    written: &'q dyn Spanned,
}

/// The operands' rows, as values of the same types.
struct Conformed {
    branches: Vec<UnionBranch>,
    /// With the first operand's names, and nothing to compute.
    columns: Vec<NamedExpr>,
}

impl<'q> Binder<'q> {
    pub(crate) fn body(&mut self, body: &'q SetExpr, outer: Option<&Scope>) -> Result<Relation> {
        match body {
            SetExpr::Select(select) => self.select(select, Ending::default(), outer, Use::Rows),
            SetExpr::Query(query) => self.query(query, outer, Use::Rows),
            SetExpr::Values(values) => self.values(values, outer),
            SetExpr::SetOperation {
                op: SetOperator::Union,
                ..
            } => self.union(body, outer),
            SetExpr::SetOperation {
                left,
                op,
                set_quantifier,
                right,
            } => {
                let keeps_repeats = self.keeps_repeats(op, set_quantifier)?;
                let sides = self.nested(|binder| binder.set_operands([&**left, right], outer))?;
                self.intersect_or_except(op, sides, keeps_repeats)
            }
            other => {
                let text = other.to_string();
                let word = text.split([' ', '(']).next().unwrap_or_default();
                Err(self.source.refuse_word(word, word))
            }
        }
    }

    fn keeps_repeats(&self, operator: &SetOperator, quantifier: &SetQuantifier) -> Result<bool> {
        match quantifier {
            SetQuantifier::All => Ok(true),
            SetQuantifier::Distinct | SetQuantifier::None => Ok(false),
            _ => Err(self
                .source
                .refuse_word(&format!("{operator} BY NAME"), &operator.to_string())),
        }
    }

    fn set_operands(
        &mut self,
        bodies: impl IntoIterator<Item = &'q SetExpr>,
        outer: Option<&Scope>,
    ) -> Result<Vec<Operand<'q>>> {
        let bind = |body| {
            Ok(Operand {
                relation: self.body(body, outer)?,
                written: body,
            })
        };
        bodies.into_iter().map(bind).collect()
    }

    /// A whole chain of them.
    fn union(&mut self, body: &'q SetExpr, outer: Option<&Scope>) -> Result<Relation> {
        let mut bodies = Vec::new();
        let mut rest = body;
        let mut distinct_up_to = None;
        while let SetExpr::SetOperation {
            left,
            op: op @ SetOperator::Union,
            set_quantifier,
            right,
        } = rest
        {
            if !self.keeps_repeats(op, set_quantifier)? {
                distinct_up_to = distinct_up_to.or(Some(bodies.len()));
            }
            bodies.push(&**right);
            rest = left;
        }
        let mut operands = self.set_operands(bodies.into_iter().chain([rest]).rev(), outer)?;
        // The last UNION without ALL takes the duplicates out of all that comes before it.
        if let Some(later) = distinct_up_to.map(|count| operands.split_off(operands.len() - count))
        {
            let mut relation = self.unite("side of UNION", operands)?;
            self.distinct(&mut relation.node, &mut relation.columns, &mut [])?;
            if later.is_empty() {
                return Ok(relation);
            }
            operands = [Operand {
                relation,
                written: rest,
            }]
            .into_iter()
            .chain(later)
            .collect();
        }
        self.unite("side of UNION", operands)
    }

    fn values(&mut self, values: &'q Values, outer: Option<&Scope>) -> Result<Relation> {
        if values.rows.len() > MOST_VALUES_ROWS {
            return Err(Error::usage(format!(
                "VALUES has more than the limit of {MOST_VALUES_ROWS} rows"
            ))
            .fix("put them in a file"));
        }
        let scope = Scope {
            outer,
            ..Scope::default()
        };
        let mut rows = Vec::new();
        for row in &values.rows {
            let cells = self.all(&row.content, &scope)?;
            let mut node = Node::OneRow;
            self.attach(&mut node, cells.iter().map(|cell| &cell.expr));
            let column = |(value, number): (TypedExpr, usize)| NamedExpr {
                name: format!("col{number}"),
                value,
            };
            let columns = cells.into_iter().zip(1..).map(column).collect();
            let written = row
                .content
                .first()
                .ok_or_else(|| Error::usage("a row of VALUES is empty"))?;
            rows.push(Operand {
                relation: Relation { node, columns },
                written,
            });
        }
        self.unite("row of VALUES", rows)
    }

    /// `what` names an operand in messages.
    fn conform_all(&self, what: &str, operands: Vec<Operand>) -> Result<Conformed> {
        let mut columns = operands[0].relation.columns.clone();
        if let Some(other) = operands
            .iter()
            .find(|operand| operand.relation.columns.len() != columns.len())
        {
            let count = other.relation.columns.len();
            let cause = format!(
                "this {what} has {count} columns, and the first has {}",
                columns.len()
            );
            return Err(self.source.at(Error::usage(cause), other.written.span()));
        }
        for (position, named) in columns.iter_mut().enumerate() {
            let values: Vec<&TypedExpr> = operands
                .iter()
                .map(|operand| &operand.relation.columns[position].value)
                .collect();
            let column_type = unify(&values)
                .map_err(|error| self.source.at(error, operands[1].written.span()))?;
            named.value = TypedExpr {
                expr: Expr::NULL,
                column_type,
                origin: None,
                is_value: false,
            };
        }
        let value = |(own, all): (&NamedExpr, &NamedExpr)| match &all.value.column_type {
            column_type if own.value.column_type == *column_type => own.value.cells(),
            column_type => conform(&own.value, column_type),
        };
        let branch = |Operand { relation, .. }| UnionBranch {
            values: relation.columns.iter().zip(&columns).map(value).collect(),
            input: relation.node,
        };
        Ok(Conformed {
            branches: operands.into_iter().map(branch).collect(),
            columns,
        })
    }

    /// Makes each a new column, and returns those.
    pub(crate) fn renew_columns(&mut self, columns: &mut [NamedExpr]) -> Vec<ColumnId> {
        let renew = |column: &mut NamedExpr| {
            let id = self.new_column(&column.name);
            column.value = column.value.as_column(id.into());
            id
        };
        columns.iter_mut().map(renew).collect()
    }

    fn unite(&mut self, what: &str, operands: Vec<Operand>) -> Result<Relation> {
        let Conformed {
            branches,
            mut columns,
        } = self.conform_all(what, operands)?;
        let node = Node::Union {
            branches,
            columns: self.renew_columns(&mut columns),
        };
        Ok(Relation { node, columns })
    }

    /// A semi or an anti join, in which NULL equals NULL.
    fn intersect_or_except(
        &mut self,
        operator: &SetOperator,
        sides: Vec<Operand>,
        keeps_repeats: bool,
    ) -> Result<Relation> {
        let Conformed {
            mut branches,
            columns,
        } = self.conform_all(&format!("side of {operator}"), sides)?;
        let (right, right_keys) = self.keyed_rows(branches.remove(1), &columns, keeps_repeats)?;
        let (left, left_keys) = self.keyed_rows(branches.remove(0), &columns, keeps_repeats)?;
        let kind = if *operator == SetOperator::Intersect {
            JoinKind::Semi
        } else {
            JoinKind::Anti
        };
        let pairs = left_keys.into_iter().zip(right_keys);
        let join = Join {
            conditions: pairs
                .map(|(left, right)| Function::NotDistinct.of([left, right]))
                .collect(),
            origin: JoinOrigin::Internal,
            ..Join::new(&mut self.planner.plan.ids, kind, left.node, right.node)
        };
        Ok(Relation {
            node: join.into(),
            columns: left.columns,
        })
    }

    /// Rows that all differ in their keys. Repeats are dropped, or else told apart by their numbers.
    fn keyed_rows(
        &mut self,
        branch: UnionBranch,
        columns: &[NamedExpr],
        keeps_repeats: bool,
    ) -> Result<(Relation, Vec<Expr>)> {
        let mut columns = columns.to_vec();
        let ids = self.renew_columns(&mut columns);
        let mut node = branch
            .input
            .project(ids.into_iter().zip(branch.values).collect());
        if !keeps_repeats {
            self.distinct(&mut node, &mut columns, &mut [])?;
        }
        let mut keys: Vec<Expr> = columns
            .iter()
            .map(|column| column.value.group_key())
            .collect();
        if keeps_repeats {
            let number = self.new_column("repeat");
            node = node.number_rows(keys.clone(), Vec::new(), number);
            keys.push(number.into());
        }
        Ok((Relation { node, columns }, keys))
    }
}
