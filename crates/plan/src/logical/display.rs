//! A logical plan as text: an operator a line, with its inputs indented below it.

use std::fmt::{self, Display, Formatter};

use super::{Aggregation, Join, JoinKey, LogicalPlan, Node, SubqueryKind, Window};
use crate::{ColumnId, Expr, Function};

impl Display for LogicalPlan {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for query in self.shared_in_order() {
            writeln!(f, "shared query {}", query + 1)?;
            self.write_tree(f, &self.shared[query].root, 1)?;
        }
        writeln!(f, "output {}", self.list(self.target.exprs()))?;
        self.write_tree(f, &self.root, 1)
    }
}

fn joined(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}

impl LogicalPlan {
    fn write_tree(&self, f: &mut Formatter, node: &Node, depth: usize) -> fmt::Result {
        writeln!(
            f,
            "{}{}",
            "  ".repeat(depth),
            self.describe(node).trim_end()
        )?;
        node.inputs()
            .into_iter()
            .try_for_each(|input| self.write_tree(f, input, depth + 1))
    }

    fn describe(&self, node: &Node) -> String {
        match node {
            Node::OneRow => "one row".into(),
            Node::Scan { table, columns } => {
                let columns = joined(columns.iter().map(|(id, _)| self.name(*id)));
                let path = std::path::Path::new(&self.tables[*table].name);
                format!(
                    "scan {}: {columns}",
                    path.file_name().unwrap_or_default().display()
                )
            }
            Node::Shared { query, columns } => {
                let columns = joined(columns.iter().map(|(id, _)| self.name(*id)));
                format!("read shared query {}: {columns}", query + 1)
            }
            Node::Alias {
                name, is_hinted, ..
            } => {
                format!("as {name} {}", if *is_hinted { "(hinted)" } else { "" })
            }
            Node::Filter { conditions, .. } => format!("filter {}", self.list(conditions)),
            Node::Project { columns, .. } => format!("project {}", self.definitions(columns)),
            Node::Join(join) => self.describe_join(join),
            Node::Subquery(subquery) => match &subquery.kind {
                SubqueryKind::Scalar { result, value } => {
                    format!("subquery {} = {}", self.name(*result), self.name(*value))
                }
                SubqueryKind::Lateral(kind) => format!("lateral {} join", kind.name()),
                SubqueryKind::Existence { keys, answers, .. } => {
                    format!(
                        "subquery {} = exists {}",
                        self.name(answers[0].id),
                        self.keys(keys)
                    )
                }
            },
            Node::Aggregate(aggregation) => self.describe_aggregation(aggregation),
            Node::Window(window) => self.describe_window(window),
            Node::Unnest(unnest) => {
                let elements = joined(unnest.elements.iter().map(|id| self.name(*id)));
                format!("unnest {} into {elements}", self.show(&unnest.value))
            }
            Node::Sort { keys, .. } => format!("sort {}", self.list(keys)),
            Node::Limit { skip, take, .. } => format!("limit {take} offset {skip}"),
            Node::Union { columns, .. } => {
                format!("union {}", joined(columns.iter().map(|id| self.name(*id))))
            }
        }
    }

    fn describe_join(&self, join: &Join) -> String {
        let mut text = format!("{} join {}", join.kind.name(), join.id + 1);
        if !join.keys.is_empty() {
            text += &format!(" on {}", self.keys(&join.keys));
        }
        if let Some(range) = &join.range {
            text += &format!(
                " placing {} among {}",
                self.show(&range.point),
                self.list(&range.bounds)
            );
        }
        if !join.conditions.is_empty() {
            text += &format!(" if {}", self.list(&join.conditions));
        }
        if !join.computed.is_empty() {
            text += &format!(
                " giving {}",
                joined(join.computed.iter().map(|column| self.name(column.id)))
            );
        }
        text
    }

    fn describe_aggregation(&self, aggregation: &Aggregation) -> String {
        let calls = aggregation.calls.iter().map(|call| {
            let name = crate::physical::describe_aggregate(&call.aggregate);
            format!(
                "{} = {name} {}",
                self.name(call.result),
                self.list(&call.arguments)
            )
            .trim_end()
            .into()
        });
        format!(
            "group by [{}] {}",
            self.definitions(&aggregation.keys),
            joined(calls)
        )
    }

    fn describe_window(&self, window: &Window) -> String {
        let calls = window.calls.iter().map(|call| {
            let arguments = self.list(&call.arguments);
            format!(
                "{} = {}({arguments})",
                self.name(call.result),
                call.function.describe()
            )
        });
        let top = window
            .top
            .as_ref()
            .map_or(String::new(), |top| format!(", up to {}", top.last_rank));
        format!(
            "window by [{}] in order [{}] {}{top}",
            self.list(&window.partition),
            self.list(&window.order),
            joined(calls)
        )
    }

    fn keys(&self, keys: &[JoinKey]) -> String {
        joined(keys.iter().map(|key| {
            let sign = if key.is_null_safe { "<=>" } else { "=" };
            format!(
                "{} {sign} {}",
                self.show(&key.stream),
                self.show(&key.lookup)
            )
        }))
    }

    fn definitions(&self, columns: &[(ColumnId, Expr)]) -> String {
        joined(
            columns
                .iter()
                .map(|(id, value)| format!("{} = {}", self.name(*id), self.show(value))),
        )
    }

    fn list<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> String {
        joined(exprs.into_iter().map(|expr| self.show(expr)))
    }

    fn name(&self, column: ColumnId) -> String {
        format!("{}#{}", self.ids.column_names[column.0], column.0)
    }

    fn show(&self, expr: &Expr) -> String {
        expr.describe(&|column| self.name(column), &|join| {
            format!("join {}", join + 1)
        })
    }
}

impl<C: Copy> Expr<C> {
    /// The expression in words, given those for a column and for the lookup of a join.
    pub(crate) fn describe(
        &self,
        column: &impl Fn(C) -> String,
        lookup: &impl Fn(usize) -> String,
    ) -> String {
        let (function, arguments) = match self {
            Self::Literal(text) => {
                return text.as_ref().map_or("NULL".into(), mapjoin_types::quoted);
            }
            Self::Column(own) => return column(*own),
            Self::Call(function, arguments) => (&**function, arguments),
        };
        let shown: Vec<String> = arguments
            .iter()
            .map(|argument| argument.describe(column, lookup))
            .collect();
        match (function, &arguments[..]) {
            (Function::Cast(..), [Self::Literal(_)]) => shown[0].trim_matches('"').into(),
            (Function::Join(function, join), _) => function.describe(&lookup(*join), &shown),
            _ => function.describe(&shown),
        }
    }
}
