//! The logical plan: a tree of relational operators that says what a job computes.
//!
//! Every front end builds one. The [rules](crate::rules) rewrite it, and the result is cut into the
//! stages of a [physical plan](crate::Plan).

mod conditions;
mod display;
mod estimate;
mod join;
mod node;
mod window;

use std::sync::Arc;

pub(crate) use conditions::{Bound, JoinSides};
pub(crate) use estimate::{Estimate, Estimator};
pub use join::{Join, JoinColumn, JoinKey, JoinOrigin, RangeMatch};
use mapjoin_formats::output::OutputSpec;
use mapjoin_formats::{IndexDescription, Table};
use mapjoin_storage::Location;
use mapjoin_types::Type;
use mapjoin_types::date::Zone;
pub use node::{
    AggregateCall, Aggregation, Columns, Node, Subquery, SubqueryKind, UnionBranch, Unnest,
};
pub use window::{TopRows, Window, WindowCall};

use crate::{ColumnId, Expr, Origin, TypedExpr};

/// A position in [`LogicalPlan::tables`].
pub type TableId = usize;

#[derive(Clone, Debug, Default)]
pub struct LogicalPlan {
    pub tables: Vec<Table>,
    pub ids: Ids,
    /// The queries that [`Node::Shared`] reads.
    pub shared: Vec<SharedQuery>,
    pub root: Node,
    /// Where the rows of the root go.
    pub target: Target,
    pub zone: Arc<Zone>,
}

/// Hands out the numbers of columns and joins.
#[derive(Clone, Debug, Default)]
pub struct Ids {
    /// By column, for showing a plan. A computed column may have none.
    column_names: Vec<String>,
    joins: usize,
}

/// A query whose rows are computed once and read in several places, such as a `WITH`.
#[derive(Clone, Debug)]
pub struct SharedQuery {
    pub root: Node,
    pub columns: Vec<ColumnId>,
}

#[derive(Clone, Debug)]
pub enum Target {
    Rows(RowOutput),
    Index {
        location: Location,
        description: IndexDescription,
        keys: Vec<Expr>,
        columns: Vec<Expr>,
    },
}

/// Rows that are written to a file or handed to the caller.
#[derive(Clone, Debug, Default)]
pub struct RowOutput {
    pub spec: OutputSpec,
    pub columns: Vec<NamedExpr>,
    /// Whether text has a header, unless `spec` says.
    pub has_header: bool,
    /// Whether a terminal gets an aligned table.
    pub is_aligned: bool,
}

/// A column of a result.
#[derive(Clone, Debug)]
pub struct NamedExpr {
    pub name: String,
    pub value: TypedExpr,
}

/// A scan of a table, and what a front end needs to refer to its columns.
pub struct TableScan {
    pub node: Node,
    pub columns: Vec<NamedExpr>,
    /// The name of the file that a row comes from.
    pub file_name: TypedExpr,
}

impl Default for Target {
    fn default() -> Self {
        Self::Rows(RowOutput::default())
    }
}

impl Target {
    pub(crate) fn exprs(&self) -> Vec<&Expr> {
        match self {
            Self::Rows(output) => output
                .columns
                .iter()
                .map(|column| &column.value.expr)
                .collect(),
            Self::Index { keys, columns, .. } => keys.iter().chain(columns).collect(),
        }
    }
}

impl TypedExpr {
    /// A column that an operator has made. Its values may have become text on their way.
    pub fn column(column: impl Into<Expr>, ty: Type) -> Self {
        Self {
            is_value: false,
            ..Self::new(column.into(), ty)
        }
    }
}

impl Ids {
    /// The id that the next column will get. All that exist are less.
    pub fn next_column(&self) -> ColumnId {
        ColumnId(self.column_names.len())
    }
    pub fn column(&mut self, name: &str) -> ColumnId {
        self.column_names.push(name.into());
        ColumnId(self.column_names.len() - 1)
    }

    /// A new column that stands for the same as another.
    pub(crate) fn copy_of(&mut self, column: ColumnId) -> ColumnId {
        let name = self.column_names[column.0].clone();
        self.column(&name)
    }

    pub fn join(&mut self) -> usize {
        self.joins += 1;
        self.joins - 1
    }
}

impl LogicalPlan {
    pub fn scan(&mut self, table: TableId) -> TableScan {
        let mut positions = Vec::new();
        let mut columns = Vec::new();
        for (position, column) in self.tables[table].columns.iter().enumerate() {
            let id = self.ids.column(&column.name);
            let value = TypedExpr {
                expr: id.into(),
                column_type: column.column_type.clone(),
                origin: Some(Origin {
                    table,
                    column: position,
                }),
                is_value: false,
            };
            positions.push((id, position));
            columns.push(NamedExpr {
                name: column.name.clone(),
                value,
            });
        }
        let file_name = self.ids.column("file name");
        positions.push((file_name, columns.len()));
        TableScan {
            node: Node::Scan {
                table,
                columns: positions,
            },
            columns,
            file_name: TypedExpr::new(file_name.into(), Type::Text),
        }
    }

    /// The shared queries that the root needs, each after those that it reads.
    pub(crate) fn shared_in_order(&self) -> Vec<usize> {
        fn add(plan: &LogicalPlan, node: &Node, order: &mut Vec<usize>) {
            node.visit(&mut |node| {
                if let &Node::Shared { query, .. } = node
                    && !order.contains(&query)
                {
                    add(plan, &plan.shared[query].root, order);
                    order.push(query);
                }
            });
        }
        let mut order = Vec::new();
        add(self, &self.root, &mut order);
        order
    }

    /// The root and the shared queries that it needs, each tree after those that it reads.
    pub(crate) fn trees(&self) -> Vec<&Node> {
        let shared = self
            .shared_in_order()
            .into_iter()
            .map(|query| &self.shared[query].root);
        shared.chain([&self.root]).collect()
    }

    /// Rewrites each of [`Self::trees`]. Meanwhile that tree is missing from the plan.
    pub(crate) fn rewrite_trees<E>(
        &mut self,
        mut rewrite: impl FnMut(&mut Node, &mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        for query in self.shared_in_order() {
            let mut tree = self.shared[query].root.take();
            rewrite(&mut tree, self)?;
            self.shared[query].root = tree;
        }
        let mut tree = self.root.take();
        rewrite(&mut tree, self)?;
        self.root = tree;
        Ok(())
    }
}
