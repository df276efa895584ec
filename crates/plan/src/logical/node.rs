//! The operators of a logical plan, and ways to walk a tree of them.

use std::collections::{BTreeSet, HashMap};

use super::{Ids, Join, JoinColumn, JoinKey, JoinOrigin, TableId, Window};
use crate::{Aggregate, ColumnId, Expr, JoinKind, Unnesting};

pub type Columns = BTreeSet<ColumnId>;

/// An operator with its inputs. Each keeps the order of the rows unless it says otherwise.
#[derive(Clone, Debug, Default)]
pub enum Node {
    /// The input of a query without `FROM`.
    #[default]
    OneRow,
    Scan {
        table: TableId,
        /// With their positions in the table. The one past its last is the file's name.
        columns: Vec<(ColumnId, usize)>,
    },
    /// The rows of a [`super::SharedQuery`].
    Shared {
        query: usize,
        /// Each with that query's column that it stands for.
        columns: Vec<(ColumnId, ColumnId)>,
    },
    /// Gives its input a name for messages, unless that is empty.
    Alias {
        input: Box<Node>,
        name: String,
        /// Whether a `MAPJOIN` hint has made it a lookup.
        is_hinted: bool,
    },
    /// Keeps the rows that meet all conditions, which are tried in order.
    Filter {
        input: Box<Node>,
        conditions: Vec<Expr>,
    },
    /// Adds columns to those of its input.
    Project {
        input: Box<Node>,
        columns: Vec<(ColumnId, Expr)>,
    },
    Join(Box<Join>),
    /// Decorrelation turns it into a join, so later rules meet none.
    Subquery(Box<Subquery>),
    Aggregate(Box<Aggregation>),
    Window(Box<Window>),
    Unnest(Box<Unnest>),
    /// Stable, by the bytes of its order keys.
    Sort {
        input: Box<Node>,
        keys: Vec<Expr>,
    },
    Limit {
        input: Box<Node>,
        skip: u64,
        take: u64,
    },
    /// The rows of one branch after another.
    Union {
        branches: Vec<UnionBranch>,
        columns: Vec<ColumnId>,
    },
}

/// Adds the answer of a query to each row of its input. That query may read the input's columns.
#[derive(Clone, Debug)]
pub struct Subquery {
    pub input: Node,
    pub query: Node,
    pub kind: SubqueryKind,
}

#[derive(Clone, Debug)]
pub enum SubqueryKind {
    /// `result` is the `value` of the query's one row, or NULL if it has none.
    Scalar { result: ColumnId, value: ColumnId },
    /// `EXISTS` or, with keys, `IN`.
    Existence {
        keys: Vec<JoinKey>,
        answers: Vec<JoinColumn>,
        origin: JoinOrigin,
    },
    /// Each row is joined to the query's rows for it.
    Lateral(JoinKind),
}

/// Repeats each row of its input for each element of a collection.
#[derive(Clone, Debug)]
pub struct Unnest {
    pub input: Node,
    pub value: Expr,
    pub unnesting: Unnesting,
    /// An element's position, from 0.
    pub position: ColumnId,
    /// The columns of an element.
    pub elements: Vec<ColumnId>,
}

/// One row for each group, in the order of the grouping sets and then of the groups' first rows.
#[derive(Clone, Debug)]
pub struct Aggregation {
    pub input: Node,
    pub keys: Vec<(ColumnId, Expr)>,
    /// For each grouping set, which keys it groups by. The others are NULL.
    pub sets: Vec<Vec<bool>>,
    /// The number of a row's grouping set.
    pub set_number: ColumnId,
    pub calls: Vec<AggregateCall>,
}

#[derive(Clone, Debug)]
pub struct AggregateCall {
    pub result: ColumnId,
    pub aggregate: Aggregate,
    pub arguments: Vec<Expr>,
}

#[derive(Clone, Debug)]
pub struct UnionBranch {
    pub input: Node,
    /// One for each column of the union.
    pub values: Vec<Expr>,
}

impl Aggregation {
    /// Whether it has a row even when its input has none.
    pub fn has_grand_total(&self) -> bool {
        self.sets.iter().any(|set| !set.contains(&true))
    }

    pub(crate) fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        let keys = self.keys.iter_mut().map(|(_, key)| key);
        let arguments = self.calls.iter_mut().flat_map(|call| &mut call.arguments);
        keys.chain(arguments).collect()
    }

    /// Adds a key to every grouping set, and returns its column.
    pub(crate) fn add_key(&mut self, key: Expr, ids: &mut Ids) -> ColumnId {
        let id = match key {
            Expr::Column(column) => ids.copy_of(column),
            _ => ids.column("key"),
        };
        self.keys.push((id, key));
        self.sets.iter_mut().for_each(|set| set.push(true));
        id
    }
}

/// The same list of a node's parts, by shared and by exclusive reference.
macro_rules! inputs_of {
    ($node:expr, $iter:ident $(, $mut:tt)?) => {
        match $node {
            Node::OneRow | Node::Scan { .. } | Node::Shared { .. } => Vec::new(),
            Node::Alias { input, .. }
            | Node::Filter { input, .. }
            | Node::Project { input, .. }
            | Node::Sort { input, .. }
            | Node::Limit { input, .. } => vec![&$($mut)? **input],
            Node::Join(join) => vec![&$($mut)? join.stream, &$($mut)? join.lookup],
            Node::Subquery(subquery) => vec![&$($mut)? subquery.input, &$($mut)? subquery.query],
            Node::Aggregate(aggregation) => vec![&$($mut)? aggregation.input],
            Node::Window(window) => vec![&$($mut)? window.input],
            Node::Unnest(unnest) => vec![&$($mut)? unnest.input],
            Node::Union { branches, .. } => {
                branches.$iter().map(|branch| &$($mut)? branch.input).collect()
            }
        }
    };
}

impl Node {
    /// Moves it out, for building a new node on top of it.
    pub fn take(&mut self) -> Self {
        std::mem::take(self)
    }

    pub fn filter(self, conditions: Vec<Expr>) -> Self {
        if conditions.is_empty() {
            return self;
        }
        Self::Filter {
            input: self.into(),
            conditions,
        }
    }

    pub fn project(self, columns: Vec<(ColumnId, Expr)>) -> Self {
        if columns.is_empty() {
            return self;
        }
        Self::Project {
            input: self.into(),
            columns,
        }
    }

    pub fn sort(self, keys: Vec<Expr>) -> Self {
        if keys.is_empty() {
            return self;
        }
        Self::Sort {
            input: self.into(),
            keys,
        }
    }

    pub fn limit(self, skip: u64, take: u64) -> Self {
        Self::Limit {
            input: self.into(),
            skip,
            take,
        }
    }

    pub fn inputs(&self) -> Vec<&Self> {
        inputs_of!(self, iter)
    }

    pub fn inputs_mut(&mut self) -> Vec<&mut Self> {
        inputs_of!(self, iter_mut, mut)
    }

    /// Calls `visit` with each node of the tree, inputs first.
    pub fn visit<'n>(&'n self, visit: &mut impl FnMut(&'n Self)) {
        for input in self.inputs() {
            input.visit(visit);
        }
        visit(self);
    }

    /// Likewise, for changing them.
    pub fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Self)) {
        for input in self.inputs_mut() {
            input.visit_mut(visit);
        }
        visit(self);
    }

    /// Whether `test` holds for any node of the tree.
    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.inputs().into_iter().any(|input| input.any(test))
    }

    /// The expressions of this node itself.
    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Filter {
                conditions: exprs, ..
            }
            | Self::Sort { keys: exprs, .. } => exprs.iter_mut().collect(),
            Self::Project { columns, .. } => columns.iter_mut().map(|(_, value)| value).collect(),
            Self::Join(join) => join.exprs_mut(),
            Self::Subquery(subquery) => match &mut subquery.kind {
                SubqueryKind::Scalar { .. } | SubqueryKind::Lateral(_) => Vec::new(),
                SubqueryKind::Existence { keys, .. } => {
                    keys.iter_mut().flat_map(JoinKey::sides_mut).collect()
                }
            },
            Self::Aggregate(aggregation) => aggregation.exprs_mut(),
            Self::Window(window) => window.exprs_mut().collect(),
            Self::Unnest(unnest) => vec![&mut unnest.value],
            Self::Union { branches, .. } => branches
                .iter_mut()
                .flat_map(|branch| &mut branch.values)
                .collect(),
            _ => Vec::new(),
        }
    }

    /// The columns that this node itself brings into being.
    pub(crate) fn own_columns_mut(&mut self) -> Vec<&mut ColumnId> {
        match self {
            Self::Scan { columns, .. } => columns.iter_mut().map(|(id, _)| id).collect(),
            Self::Shared { columns, .. } => columns.iter_mut().map(|(id, _)| id).collect(),
            Self::Project { columns, .. } => columns.iter_mut().map(|(id, _)| id).collect(),
            Self::Join(join) => join
                .computed
                .iter_mut()
                .map(|column| &mut column.id)
                .collect(),
            Self::Subquery(subquery) => match &mut subquery.kind {
                SubqueryKind::Scalar { result, .. } => vec![result],
                SubqueryKind::Lateral(_) => Vec::new(),
                SubqueryKind::Existence { answers, .. } => {
                    answers.iter_mut().map(|answer| &mut answer.id).collect()
                }
            },
            Self::Aggregate(aggregation) => {
                let keys = aggregation.keys.iter_mut().map(|(id, _)| id);
                let results = aggregation.calls.iter_mut().map(|call| &mut call.result);
                keys.chain([&mut aggregation.set_number])
                    .chain(results)
                    .collect()
            }
            Self::Window(window) => window
                .calls
                .iter_mut()
                .map(|call| &mut call.result)
                .collect(),
            Self::Unnest(unnest) => unnest
                .elements
                .iter_mut()
                .chain([&mut unnest.position])
                .collect(),
            Self::Union { columns, .. } => columns.iter_mut().collect(),
            _ => Vec::new(),
        }
    }

    /// The columns that its rows have.
    pub fn columns(&self) -> Columns {
        let mut columns = Columns::new();
        self.add_columns(&mut columns);
        columns
    }

    fn add_columns(&self, all: &mut Columns) {
        match self {
            Self::OneRow => {}
            Self::Scan { columns, .. } => all.extend(columns.iter().map(|(id, _)| id)),
            Self::Shared { columns, .. } => all.extend(columns.iter().map(|(id, _)| id)),
            Self::Alias { input, .. }
            | Self::Filter { input, .. }
            | Self::Sort { input, .. }
            | Self::Limit { input, .. } => input.add_columns(all),
            Self::Project { input, columns } => {
                input.add_columns(all);
                all.extend(columns.iter().map(|(id, _)| id));
            }
            Self::Join(join) => {
                if join.kind.has_stream_columns() {
                    join.stream.add_columns(all);
                }
                if join.kind.has_lookup_columns() {
                    join.lookup.add_columns(all);
                }
                all.extend(join.computed.iter().map(|column| column.id));
            }
            Self::Subquery(subquery) => {
                subquery.input.add_columns(all);
                match &subquery.kind {
                    SubqueryKind::Scalar { result, .. } => all.extend([result]),
                    SubqueryKind::Lateral(kind) if kind.has_lookup_columns() => {
                        subquery.query.add_columns(all)
                    }
                    SubqueryKind::Lateral(_) => {}
                    SubqueryKind::Existence { answers, .. } => {
                        all.extend(answers.iter().map(|answer| answer.id))
                    }
                }
            }
            Self::Aggregate(aggregation) => {
                all.extend(aggregation.keys.iter().map(|(id, _)| id));
                all.insert(aggregation.set_number);
                all.extend(aggregation.calls.iter().map(|call| call.result));
            }
            Self::Window(window) => {
                window.input.add_columns(all);
                all.extend(window.calls.iter().map(|call| call.result));
            }
            Self::Unnest(unnest) => {
                unnest.input.add_columns(all);
                all.insert(unnest.position);
                all.extend(&unnest.elements);
            }
            Self::Union { columns, .. } => all.extend(columns),
        }
    }

    /// The columns that the tree reads but does not have, which are an outer query's.
    pub fn outer_columns(&mut self) -> Columns {
        let mut read = Columns::new();
        self.visit_mut(&mut |node| {
            read.extend(node.exprs_mut().iter().flat_map(|expr| expr.columns()))
        });
        self.visit_mut(&mut |node| {
            for own in node.own_columns_mut() {
                read.remove(own);
            }
        });
        read
    }

    /// Whether any expression of the tree reads one of these columns.
    pub(crate) fn reads_any(&mut self, columns: &Columns) -> bool {
        self.exprs_mut().iter().any(|expr| expr.reads_any(columns))
            || self
                .inputs_mut()
                .into_iter()
                .any(|input| input.reads_any(columns))
    }

    /// Gives new ids to all the columns and joins of the tree, so that it can stand beside a copy
    /// of itself. Returns each column's new id. There must be no subquery left in it.
    pub(crate) fn renumber(&mut self, ids: &mut Ids) -> HashMap<ColumnId, ColumnId> {
        let mut new_ids = HashMap::new();
        self.visit_mut(&mut |node| {
            for column in node.own_columns_mut() {
                let new = ids.copy_of(*column);
                new_ids.insert(std::mem::replace(column, new), new);
            }
            for expr in node.exprs_mut() {
                expr.substitute(|column| new_ids.get(&column).map(|&new| new.into()));
            }
            if let Self::Join(join) = node {
                join.id = ids.join();
            }
        });
        new_ids
    }

    /// The inputs of a tree of joins that may be done in any order. Any other node is its own.
    pub(crate) fn inner_join_inputs(&mut self) -> Vec<&mut Self> {
        if !matches!(self, Self::Join(join) if join.is_reorderable()) {
            return vec![self];
        }
        self.inputs_mut()
            .into_iter()
            .flat_map(Self::inner_join_inputs)
            .collect()
    }
}

impl Expr {
    pub fn reads_any(&self, columns: &Columns) -> bool {
        self.any(&mut |expr| matches!(expr, Self::Column(column) if columns.contains(column)))
    }
    /// Whether it reads no other columns than these.
    pub fn is_within(&self, columns: &Columns) -> bool {
        !self.any(&mut |expr| matches!(expr, Self::Column(column) if !columns.contains(column)))
    }
}
