//! Hands a batch to a call: to its kernel as [`Arguments`], or to the few functions that read the
//! batch itself.

use arrow_buffer::BooleanBuffer;
use mapjoin_plan::{Function, Origin};
use mapjoin_scan::{Bump, Cell};
use mapjoin_types::date::Zone;
use mapjoin_types::{Error, Result, Vector};

use super::Arguments;
use crate::batch::Batch;
use crate::program::{Call, Node, NodeId};

impl<'a> Batch<'a> {
    pub(crate) fn call(&self, call: &Call) -> Result<Vector<'a>> {
        let nodes = &call.arguments[..];
        match (&call.function, &call.kernel) {
            (_, Some(kernel)) => kernel.evaluate(&BatchArguments { batch: self, nodes }),
            (Function::Join(function, _), _) => self.join_function(*function, call),
            (Function::Render(style, items), _) => {
                self.render(style, items, nodes).map(Vector::Cells)
            }
            (other, None) => unreachable!("{other:?} has a kernel"),
        }
    }
}

struct BatchArguments<'b, 'a> {
    batch: &'b Batch<'a>,
    nodes: &'b [NodeId],
}

impl<'a> Arguments<'a> for BatchArguments<'_, 'a> {
    fn count(&self) -> usize {
        self.nodes.len()
    }

    fn rows(&self) -> usize {
        self.batch.len()
    }

    fn zone(&self) -> &'a Zone {
        &self.batch.scope.program.zone
    }

    fn scratch(&self) -> &'a Bump {
        self.batch.scratch
    }

    fn vector(&self, position: usize) -> Result<Vector<'a>> {
        self.batch.vector(self.nodes[position])
    }

    fn vector_where(&self, position: usize, wanted: &BooleanBuffer) -> Result<Vector<'a>> {
        self.batch.value_where(self.nodes[position], wanted)
    }

    fn blame(&self, position: usize, origin: Option<Origin>, error: Error) -> Error {
        self.batch
            .blame_argument(self.nodes[position], origin, error)
    }

    fn literal(&self, position: usize) -> Option<Cell<'a>> {
        match &self.batch.scope.program.nodes[self.nodes[position]] {
            Node::Text(text) => Some(text.as_ref().map_or(Cell::null(), |text| text.cell())),
            _ => None,
        }
    }

    fn is_typed_null(&self, position: usize) -> bool {
        let node = &self.batch.scope.program.nodes[self.nodes[position]];
        matches!(node, Node::Constant(value) if value.logical_null_count() == 1)
    }

    fn cells(&self, position: usize) -> Result<&'a [Cell<'a>]> {
        self.batch.cells(self.nodes[position])
    }
}
