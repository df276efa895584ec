//! Works a subquery out for all outer rows at once, whatever its shape.
//!
//! Its *domain* is the distinct values of the outer columns that it reads. The domain is joined to
//! the subquery's tables, and each operator above keeps the rows of different values apart. This
//! follows Neumann and Kemper, "Unnesting Arbitrary Queries" (2015).

use mapjoin_types::{Error, Result, Type};

use super::{counts_or_zero, internal_join};
use crate::{
    Aggregation, ColumnId, Columns, Comparison, Expr, Function, Ids, JoinKind, LogicalPlan, Node,
    SharedQuery, TypedExpr, compare,
};

pub(super) struct Domain<'p> {
    ids: &'p mut Ids,
    outer: &'p Columns,
    /// The shared query of the outer rows, and its column for each of `outer`.
    query: usize,
    stored: Vec<ColumnId>,
}

/// Where some rows have the domain's values: a column for each outer one.
type Values = Vec<ColumnId>;

fn are_same(left: impl IntoIterator<Item = ColumnId>, right: &Values) -> Vec<Expr> {
    let is_same = |(left, &right): (ColumnId, &ColumnId)| {
        Function::NotDistinct.of([left.into(), right.into()])
    };
    left.into_iter().zip(right).map(is_same).collect()
}

impl<'p> Domain<'p> {
    /// Makes the outer rows a shared query, since they are now read more than once.
    pub fn new(plan: &'p mut LogicalPlan, rows: &mut Node, outer: &'p Columns) -> Self {
        let query = plan.shared.len();
        let columns = rows.columns();
        // The rest of the plan knows these columns by their ids, which now belong to the reading.
        let mut root = rows.take();
        let stored = root.renumber(&mut plan.ids);
        plan.shared.push(SharedQuery {
            root,
            columns: columns.iter().map(|column| stored[column]).collect(),
        });
        *rows = Node::Shared {
            query,
            columns: columns
                .iter()
                .map(|&column| (column, stored[&column]))
                .collect(),
        };
        Self {
            ids: &mut plan.ids,
            outer,
            query,
            stored: outer.iter().map(|column| stored[column]).collect(),
        }
    }

    /// Rids a subquery of the outer columns. Returns the conditions that find an outer row's rows.
    pub fn bind(&mut self, query: &mut Node) -> Result<Vec<Expr>> {
        let values = self.push_into(query)?;
        Ok(are_same(self.outer.iter().copied(), &values))
    }

    /// A new reading of the domain.
    fn rows(&mut self) -> (Node, Values) {
        let read = self.copies_of(&self.stored.clone());
        let mut distinct = Aggregation {
            input: Node::Shared {
                query: self.query,
                columns: read.iter().copied().zip(self.stored.clone()).collect(),
            },
            keys: Vec::new(),
            sets: vec![Vec::new()],
            set_number: self.ids.column(""),
            calls: Vec::new(),
        };
        let values = self.group_by(&mut distinct, &read);
        (Node::Aggregate(distinct.into()), values)
    }

    fn copies_of(&mut self, values: &Values) -> Values {
        values
            .iter()
            .map(|&column| self.ids.copy_of(column))
            .collect()
    }

    fn group_by(&mut self, aggregation: &mut Aggregation, values: &Values) -> Values {
        values
            .iter()
            .map(|&column| aggregation.add_key(column.into(), self.ids))
            .collect()
    }

    fn substitute<'e>(&self, exprs: impl IntoIterator<Item = &'e mut Expr>, values: &Values) {
        let value_of =
            |column| Some(values[self.outer.iter().position(|&outer| outer == column)?].into());
        exprs.into_iter().for_each(|expr| expr.substitute(value_of));
    }

    /// Makes a tree give, for each of the domain's values, the rows that it has for that value.
    fn push_into(&mut self, node: &mut Node) -> Result<Values> {
        if !node.reads_any(self.outer) {
            let (domain, values) = self.rows();
            *node =
                internal_join(self.ids, JoinKind::Inner, [node.take(), domain], Vec::new()).into();
            return Ok(values);
        }
        let values = match node {
            Node::Aggregate(_) => return self.push_into_groups(node),
            Node::Join(_) => return self.push_into_join(node),
            Node::Union { branches, columns } => {
                for branch in branches {
                    let values = self.push_into(&mut branch.input)?;
                    self.substitute(&mut branch.values, &values);
                    branch.values.extend(values.into_iter().map(Expr::from));
                }
                let values = self.copies_of(&self.stored.clone());
                columns.extend(&values);
                return Ok(values);
            }
            Node::Limit { input, skip, take } => {
                let values = self.push_into(input)?;
                *node = self.limit_each(input.take(), &values, *skip, *take)?;
                return Ok(values);
            }
            Node::Subquery(subquery) => {
                let values = self.push_into(&mut subquery.input)?;
                subquery
                    .query
                    .visit_mut(&mut |inner| self.substitute(inner.exprs_mut(), &values));
                values
            }
            Node::Window(window) => {
                let values = self.push_into(&mut window.input)?;
                window
                    .partition
                    .extend(values.iter().map(|&column| Expr::from(column)));
                values
            }
            _ => self.push_into(node.inputs_mut().remove(0))?,
        };
        self.substitute(node.exprs_mut(), &values);
        Ok(values)
    }

    fn push_into_groups(&mut self, node: &mut Node) -> Result<Values> {
        let Node::Aggregate(aggregation) = node else {
            unreachable!("the caller has matched it")
        };
        let is_total = |&set: &usize| !aggregation.sets[set].contains(&true);
        let totals: Vec<usize> = (0..aggregation.sets.len()).filter(is_total).collect();
        let of_input = self.push_into(&mut aggregation.input)?;
        self.substitute(aggregation.exprs_mut(), &of_input);
        let of_groups = self.group_by(aggregation, &of_input);
        let total = match totals[..] {
            [] => return Ok(of_groups),
            [total] => total,
            _ => {
                return Err(Error::usage(
                    "a correlated subquery with several grand totals is not supported",
                ));
            }
        };

        // A value with no rows still has its grand total.
        let mut defaults = counts_or_zero(aggregation, self.ids);
        let set_number = std::mem::replace(&mut aggregation.set_number, self.ids.column(""));
        defaults.push((
            set_number,
            Function::Coalesce.of([aggregation.set_number.into(), Expr::text(total)]),
        ));
        let (domain, values) = self.rows();
        let conditions = are_same(of_groups, &values);
        let join = internal_join(self.ids, JoinKind::Left, [domain, node.take()], conditions);
        *node = Node::from(join).project(defaults);
        Ok(values)
    }

    fn push_into_join(&mut self, node: &mut Node) -> Result<Values> {
        let Node::Join(join) = node else {
            unreachable!("the caller has matched it")
        };
        let is_full = join.kind == JoinKind::Full;
        let is_in_lookup = is_full || join.lookup.reads_any(self.outer);
        if is_in_lookup && join.is_reorderable() && !join.stream.reads_any(self.outer) {
            let values = self.push_into(&mut join.lookup)?;
            self.substitute(join.exprs_mut(), &values);
            return Ok(values);
        }
        let of_stream = self.push_into(&mut join.stream)?;
        self.substitute(join.exprs_mut(), &of_stream);
        if !is_in_lookup {
            return Ok(of_stream);
        }
        let of_lookup = self.push_into(&mut join.lookup)?;
        join.conditions
            .extend(are_same(of_stream.clone(), &of_lookup));
        if !is_full {
            return Ok(of_stream);
        }
        let values = self.copies_of(&of_stream);
        let either = |at: usize| {
            (
                values[at],
                Function::Coalesce.of([of_stream[at].into(), of_lookup[at].into()]),
            )
        };
        *node = node.take().project((0..values.len()).map(either).collect());
        Ok(values)
    }

    /// A limit on the rows of each value.
    fn limit_each(&mut self, rows: Node, values: &Values, skip: u64, take: u64) -> Result<Node> {
        let (rows, order) = match rows {
            Node::Sort { input, keys } => (*input, keys),
            unsorted => (unsorted, Vec::new()),
        };
        let result = self.ids.column("row number");
        let number = TypedExpr::column(result, Type::Int);
        let limit = |count: u64| TypedExpr::integer(count.try_into().unwrap_or(i64::MAX));
        let conditions = vec![
            compare(Comparison::Greater, &number, &limit(skip))?,
            compare(
                Comparison::LessOrEqual,
                &number,
                &limit(skip.saturating_add(take)),
            )?,
        ];
        let partition = values.iter().map(|&column| column.into()).collect();
        Ok(rows
            .number_rows(partition, order, result)
            .filter(conditions))
    }
}
