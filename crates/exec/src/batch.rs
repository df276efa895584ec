//! A few thousand joined rows at most, as positions: a row of the stream's block and an entry of
//! each lookup.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_buffer::BooleanBuffer;
use mapjoin_formats::Block;
use mapjoin_hash::Entry;
use mapjoin_plan::Origin;
use mapjoin_scan::{Bump, Cell};
pub(crate) use mapjoin_types::truths;
use mapjoin_types::{Culprit, Error, Result, Vector, whole_numbers};

use crate::keys::{KeyShape, Keys};
use crate::lookup::View;
use crate::positions::{POSITIONS, gather, set_positions, take_or_null};
use crate::program::{Call, Node, NodeId, Program};

/// What the positions of a batch refer to.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub program: &'a Program,
    /// `None` among a lookup's unmatched rows.
    pub block: Option<&'a dyn Block>,
    pub lookups: &'a [View<'a>],
    /// The probe whose unmatched lookup rows these are.
    pub unmatched_build_rows: Option<usize>,
}

impl<'a> Scope<'a> {
    /// For values that come from no input: constants, and the entries of a dictionary.
    pub fn without_rows(program: &'a Program) -> Self {
        Self {
            program,
            block: None,
            lookups: &[],
            unmatched_build_rows: None,
        }
    }
}

pub(crate) struct Batch<'a> {
    pub scope: Scope<'a>,
    pub rows: &'a [u32],
    /// For each probe so far, each row's entry or [`JoinTable::MISS`]. Empty if nothing will ask.
    pub entries: Vec<&'a [Entry]>,
    pub scratch: &'a Bump,
    /// By node, what has been worked out for these rows.
    values: RefCell<Vec<Option<Vector<'a>>>>,
    /// The batch that these rows were selected from.
    parent: Option<Rc<Parent<'a>>>,
    /// For a probe, a field of its records and where that starts in each. Reading fields in order
    /// then takes one walk.
    pub cursors: RefCell<Vec<(usize, usize, &'a [Entry])>>,
}

/// What had been worked out for a batch when rows were selected from it. Those rows are taken from
/// a value only if it is asked for again.
struct Parent<'a> {
    values: Vec<Option<Vector<'a>>>,
    /// The rows that were selected.
    positions: &'a [u32],
    parent: Option<Rc<Parent<'a>>>,
}

impl<'a> Parent<'a> {
    /// A value that it or an ancestor has, and the positions in that value of the selected rows.
    fn find(&self, node: NodeId, scratch: &'a Bump) -> Option<(&Vector<'a>, &'a [u32])> {
        if let Some(Some(value)) = self.values.get(node) {
            return Some((value, self.positions));
        }
        let (value, positions) = self.parent.as_ref()?.find(node, scratch)?;
        Some((value, gather(positions, self.positions, scratch)))
    }
}

impl<'a> Batch<'a> {
    pub fn new(
        scope: Scope<'a>,
        rows: &'a [u32],
        entries: Vec<&'a [Entry]>,
        scratch: &'a Bump,
    ) -> Self {
        Self {
            scope,
            rows,
            entries,
            scratch,
            values: RefCell::default(),
            parent: None,
            cursors: RefCell::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// The rows at these positions. What has been worked out for them is not worked out again.
    pub fn select<'b>(&self, positions: &[u32], scratch: &'b Bump) -> Batch<'b>
    where
        'a: 'b,
    {
        let entries = self
            .entries
            .iter()
            .map(|entries| gather(entries, positions, scratch))
            .collect();
        let rows = gather(self.rows, positions, scratch);
        let parent = Parent {
            values: self.values.borrow().clone(),
            positions: scratch.alloc_slice_copy(positions),
            parent: self.parent.clone(),
        };
        Batch {
            parent: Some(Rc::new(parent)),
            ..Batch::new(self.scope, rows, entries, scratch)
        }
    }

    /// Like [`Self::select`], for positions that rise.
    pub fn keep(self, positions: &[u32]) -> Self {
        if positions.len() == self.len() {
            self
        } else {
            self.select(positions, self.scratch)
        }
    }

    pub fn place(&self, position: usize) -> Option<String> {
        self.scope.block?.place(self.rows[position] as usize)
    }

    /// Adds the place of the row that an error is marked with.
    pub fn blame(&self, mut error: Error) -> Error {
        match error.take_row().and_then(|row| self.place(row)) {
            Some(place) => error.at(place),
            None => error,
        }
    }

    /// A node's value as cells or as a flat array.
    pub fn value(&self, node: NodeId) -> Result<Vector<'a>> {
        let value = self.evaluated(node)?;
        match self.lookup_cells(node, &value) {
            Some(cells) => Ok(Vector::Cells(cells)),
            None => value.flatten(self.scratch),
        }
    }

    /// A node's value in the form that says most: it may also be a dictionary or a constant.
    pub fn vector(&self, node: NodeId) -> Result<Vector<'a>> {
        let value = self.evaluated(node)?;
        let dictionaries = &self.scope.program.arrow_dictionaries;
        let encoded = value
            .as_array()
            .and_then(|array| dictionaries.vector(array, self.scratch));
        Ok(encoded.unwrap_or(value))
    }

    fn evaluated(&self, node: NodeId) -> Result<Vector<'a>> {
        if let Some(Some(value)) = self.values.borrow().get(node) {
            return Ok(value.clone());
        }
        let parent = self.parent.as_ref();
        let value = match parent.and_then(|parent| parent.find(node, self.scratch)) {
            Some((value, positions)) => value.take(positions, self.scratch)?,
            None => self.evaluate(node)?,
        };
        self.remember(node, value.clone());
        Ok(value)
    }

    fn evaluate(&self, node: NodeId) -> Result<Vector<'a>> {
        let constant = |cell| Vector::constant_cell(cell, self.len(), self.scratch);
        Ok(match &self.scope.program.nodes[node] {
            Node::Stream(column) => match self.scope.block {
                Some(block) => block
                    .column(*column, self.rows, self.scratch)
                    .map_err(|error| self.blame(error))?,
                None => constant(Cell::null()),
            },
            &Node::Field(probe, column) => self.lookup_column(probe, column)?,
            &Node::KeyPart(part) => whole_numbers::in_place_of(self.vector(part)?),
            Node::Text(None) => constant(Cell::null()),
            Node::Text(Some(text)) => constant(text.cell()),
            Node::Constant(array) => Vector::constant(Vector::Flat(array.clone()), self.len()),
            Node::Call(call) => self
                .call_by_entry(call)
                .transpose()
                .unwrap_or_else(|| self.call(call))
                .map_err(|error| self.blame_call(call, error))?,
        })
    }

    pub fn remember(&self, node: NodeId, value: Vector<'a>) {
        let mut values = self.values.borrow_mut();
        values.resize(self.scope.program.nodes.len(), None);
        values[node] = Some(value);
    }

    pub fn blame_call(&self, call: &Call, error: Error) -> Error {
        match call.arguments.first() {
            Some(&argument) => self.blame_argument(argument, call.function.origin(), error),
            None => self.blame(error),
        }
    }

    /// Adds the place of the cell that an error is about, given the column that the argument comes
    /// from.
    pub fn blame_argument(
        &self,
        argument: NodeId,
        origin: Option<Origin>,
        mut error: Error,
    ) -> Error {
        let program = self.scope.program;
        let Some(origin) = origin else {
            return self.blame(error);
        };
        let Some(row) = error.take_row() else {
            return error;
        };
        let is_streamed =
            program.table.is_some() && matches!(program.nodes[argument], Node::Stream(_));
        match (self.place(row), self.cells(argument)) {
            (Some(place), _) if is_streamed => error.at(format!(
                "{place}, column {}",
                program.names[&(origin.table, origin.column)]
            )),
            (_, Ok(cells)) => error.caused_by(Culprit {
                table: origin.table,
                column: origin.column,
                value: cells[row].bytes().into(),
            }),
            _ => error,
        }
    }

    pub fn repeat(&self, cell: Cell<'a>) -> &'a [Cell<'a>] {
        self.scratch.alloc_slice_fill_copy(self.len(), cell)
    }

    pub fn cells(&self, node: NodeId) -> Result<&'a [Cell<'a>]> {
        let value = self.vector(node)?;
        match self.lookup_cells(node, &value) {
            Some(cells) => Ok(cells),
            None => value.cells(self.scratch).map_err(|error| self.blame(error)),
        }
    }

    pub fn all_cells(&self, nodes: &[NodeId]) -> Result<Vec<&'a [Cell<'a>]>> {
        nodes.iter().map(|&node| self.cells(node)).collect()
    }

    pub fn keys<'k>(&self, parts: &[NodeId], shape: KeyShape<'k>) -> Result<Keys<'k>>
    where
        'a: 'k,
    {
        let parts = parts.iter().map(|&part| self.vector(part));
        Ok(Keys {
            parts: parts.collect::<Result<_>>()?,
            shape,
            len: self.len(),
            scratch: self.scratch,
        })
    }

    /// Keys as their file has them, before they were rewritten for comparing. `None` if that is the
    /// same.
    pub fn written_keys<'k>(&self, parts: &[NodeId], shape: KeyShape<'k>) -> Option<Keys<'k>>
    where
        'a: 'k,
    {
        let program = self.scope.program;
        let sources: Vec<NodeId> = parts
            .iter()
            .map(|&part| program.unconverted(part))
            .collect();
        if sources == parts {
            return None;
        }
        self.keys(&sources, shape).ok()
    }

    pub fn array(&self, node: NodeId) -> Result<ArrayRef> {
        self.value(node)?.into_array()
    }

    /// The whole column of the block, if the node is one and that is held as Arrow.
    pub fn block_array(&self, node: NodeId) -> Option<&'a ArrayRef> {
        if let Node::Stream(column) = self.scope.program.nodes[node] {
            self.scope.block?.array(column)
        } else {
            None
        }
    }

    pub fn holds(&self, condition: NodeId) -> Result<BooleanBuffer> {
        Ok(truths(self.array(condition)?.as_boolean()))
    }

    /// A value that is right for the `wanted` rows, and does not fail for the sake of the others.
    pub fn value_where(&self, node: NodeId, wanted: &BooleanBuffer) -> Result<Vector<'a>> {
        let Node::Call(call) = &self.scope.program.nodes[node] else {
            return self.vector(node);
        };
        if !call.needs_guard.load(Relaxed) {
            match self.vector(node) {
                Err(_) => call.needs_guard.store(true, Relaxed),
                value => return value,
            }
        }
        let positions = set_positions(wanted, self.scratch);
        let mut sources = vec![None; self.len()];
        (0..)
            .zip(positions)
            .for_each(|(source, &position)| sources[position as usize] = Some(source));
        let selected = self.select(positions, self.scratch).value(node)?;
        take_or_null(&selected, sources, self.scratch)
    }
}

/// A batch's outputs, as the block of the stage that follows.
impl Block for Batch<'_> {
    fn rows(&self) -> usize {
        self.len()
    }

    fn column<'b>(&'b self, column: usize, rows: &[u32], scratch: &'b Bump) -> Result<Vector<'b>> {
        let node = self.scope.program.outputs[column];
        if POSITIONS.get(..self.len()) == Some(rows) {
            return self.evaluated(node);
        }
        self.select(rows, scratch).evaluated(node)
    }

    fn place(&self, row: usize) -> Option<String> {
        Batch::place(self, row)
    }
}

/// The result of a node whose arguments are all constant.
pub(crate) fn constant_node(program: &Program, node: NodeId) -> Result<Node> {
    let scratch = Bump::new();
    let batch = Batch::new(Scope::without_rows(program), &[0], Vec::new(), &scratch);
    Ok(match batch.value(node)? {
        Vector::Flat(array) => Node::Constant(array),
        text => {
            let cell = text.cells(&scratch)?[0];
            Node::Text((!cell.is_null()).then(|| cell.bytes().into()))
        }
    })
}
