//! `CASE` and `COALESCE`. A branch cannot fail in a row that it is not chosen for.

use std::sync::{Arc, OnceLock};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::BooleanBuffer;
use mapjoin_scan::Bump;
use mapjoin_types::{Dictionary, NumberBuilder, Numbers, Result, Vector, truths};

use crate::functions::{Arguments, Kernel};

/// The branches so far, and which of them each row takes.
struct Choices<'a> {
    branches: Vec<Vector<'a>>,
    /// A row that no branch has been chosen for takes the first, which is then NULL there.
    by_row: &'a mut [u32],
    unchosen: BooleanBuffer,
    scratch: &'a Bump,
}

impl<'a> Choices<'a> {
    fn new(rows: usize, scratch: &'a Bump) -> Self {
        Self {
            branches: Vec::new(),
            by_row: scratch.alloc_slice_fill_copy(rows, 0),
            unchosen: BooleanBuffer::new_set(rows),
            scratch,
        }
    }

    fn add(&mut self, branch: Vector<'a>, chosen: &BooleanBuffer) {
        let number = self.branches.len() as u32;
        if number > 0 {
            chosen
                .set_indices()
                .for_each(|row| self.by_row[row] = number);
        }
        self.unchosen &= &!chosen;
        self.branches.push(branch);
    }

    /// Each row of its branch. A constant is not repeated for that.
    fn merge(&self) -> Result<Vector<'a>> {
        let mut values = Vec::new();
        let mut strides = Vec::new();
        for branch in &self.branches {
            let constant = branch.as_constant();
            values.push(constant.unwrap_or(branch).flatten(self.scratch)?);
            strides.push(usize::from(constant.is_none()));
        }
        let sources = self.by_row.iter().enumerate().map(|(row, &branch)| {
            let branch = branch as usize;
            (branch, row * strides[branch])
        });
        let arrays: Option<Vec<&dyn Array>> = values.iter().map(Vector::as_array).collect();
        if let Some(arrays) = arrays
            && let Some(merged) = interleave(&arrays, sources.clone())?
        {
            return Ok(Vector::Flat(merged));
        }
        let cells = values.iter().map(|value| value.cells(self.scratch));
        let cells: Vec<_> = cells.collect::<Result<_>>()?;
        let merged = sources.map(|(branch, row)| cells[branch][row]);
        Ok(Vector::Cells(self.scratch.alloc_slice_fill_iter(merged)))
    }
}

/// `sources` are pairs of an array and a row. `None` if the arrays meet only as text.
fn interleave(
    arrays: &[&dyn Array],
    sources: impl ExactSizeIterator<Item = (usize, usize)>,
) -> Result<Option<ArrayRef>> {
    let ty = arrays[0].data_type();
    if arrays.iter().all(|array| array.data_type() == ty) {
        let sources: Vec<_> = sources.collect();
        return Ok(Some(arrow_select::interleave::interleave(
            arrays, &sources,
        )?));
    }
    let numbers: Option<Vec<_>> = arrays.iter().map(|&array| Numbers::of(array)).collect();
    Ok(numbers.map(|numbers| {
        let mut merged = NumberBuilder::new(sources.len());
        sources.for_each(|(array, row)| merged.push(numbers[array].get(row)));
        merged.finish()
    }))
}

/// Takes conditions and results in pairs, and then the result otherwise.
#[derive(Default)]
pub(super) struct Case {
    /// The results, if all are literal text. The number of a row's branch is then its code.
    labels: OnceLock<Option<Arc<Dictionary>>>,
}

impl Kernel for Case {
    fn evaluate<'a>(&self, arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
        if let Some(picked) = picked_or_null(arguments)? {
            return Ok(picked);
        }
        let mut choices = Choices::new(arguments.rows(), arguments.scratch());
        let otherwise = arguments.count() - 1;
        for condition in (0..otherwise).step_by(2) {
            let holds = arguments.vector_where(condition, &choices.unchosen)?;
            let chosen = &truths(holds.into_array()?.as_boolean()) & &choices.unchosen;
            choices.add(arguments.vector_where(condition + 1, &chosen)?, &chosen);
        }
        let rest = choices.unchosen.clone();
        choices.add(arguments.vector_where(otherwise, &rest)?, &rest);
        match self.labels.get_or_init(|| labels(arguments)) {
            Some(labels) => Ok(Vector::dictionary(labels.clone(), choices.by_row)),
            None => choices.merge(),
        }
    }
}

/// With one condition and NULL otherwise, an array only needs other NULLs.
fn picked_or_null<'a>(arguments: &dyn Arguments<'a>) -> Result<Option<Vector<'a>>> {
    if arguments.count() != 3 || !arguments.is_typed_null(2) {
        return Ok(None);
    }
    let picked = truths(arguments.array(0)?.as_boolean());
    let Vector::Flat(values) = arguments.vector_where(1, &picked)? else {
        return Ok(None);
    };
    let others = BooleanArray::from(!&picked);
    Ok(Some(Vector::Flat(arrow_select::nullif::nullif(
        &values, &others,
    )?)))
}

fn labels(arguments: &dyn Arguments) -> Option<Arc<Dictionary>> {
    let otherwise = arguments.count() - 1;
    let results = (1..otherwise).step_by(2).chain([otherwise]);
    let labels: Option<Vec<_>> = results
        .map(|position| arguments.literal(position))
        .collect();
    Some(Dictionary::of_cells(&labels?))
}

pub(super) fn coalesce<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let mut choices = Choices::new(arguments.rows(), arguments.scratch());
    for position in 0..arguments.count() {
        let value = arguments.vector_where(position, &choices.unchosen)?;
        let chosen = match value.validity() {
            Some(validity) => &choices.unchosen & validity.inner(),
            None => choices.unchosen.clone(),
        };
        choices.add(value, &chosen);
    }
    choices.merge()
}
