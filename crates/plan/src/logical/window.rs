//! The window operator of a logical plan.

use super::{Columns, Node};
use crate::{ColumnId, Expr, Ranking, WindowFunction};

/// Adds the results of window functions to the rows of its input, which then come partition by
/// partition. Rows that tie keep their order.
#[derive(Clone, Debug)]
pub struct Window {
    pub input: Node,
    /// Rows are of one partition if these print alike.
    pub partition: Vec<Expr>,
    /// Order keys.
    pub order: Vec<Expr>,
    pub calls: Vec<WindowCall>,
    pub top: Option<TopRows>,
}

#[derive(Clone, Debug)]
pub struct WindowCall {
    pub result: ColumnId,
    pub function: WindowFunction,
    pub arguments: Vec<Expr>,
}

/// Only the first rows of each partition are wanted, of a window whose one call ranks them.
#[derive(Clone, Debug)]
pub struct TopRows {
    pub ranking: Ranking,
    pub last_rank: u64,
    /// The columns of the input that those rows keep.
    pub columns: Columns,
}

impl Window {
    /// With no calls as yet.
    pub fn new(input: Node, partition: Vec<Expr>, order: Vec<Expr>) -> Self {
        Self {
            input,
            partition,
            order,
            calls: Vec::new(),
            top: None,
        }
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let arguments = self.calls.iter_mut().flat_map(|call| &mut call.arguments);
        self.partition
            .iter_mut()
            .chain(&mut self.order)
            .chain(arguments)
    }
}

impl Node {
    /// Numbers the rows of each partition, in the column `result`.
    pub fn number_rows(self, partition: Vec<Expr>, order: Vec<Expr>, result: ColumnId) -> Self {
        let mut window = Window::new(self, partition, order);
        window.calls.push(WindowCall {
            result,
            function: WindowFunction::Ranking(Ranking::RowNumber),
            arguments: Vec::new(),
        });
        Self::Window(window.into())
    }
}
