//! What a scalar function implements, and what it sees of a batch.

use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray, Int64Array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use mapjoin_plan::Origin;
use mapjoin_scan::{Bump, Cell};
use mapjoin_types::date::Zone;
use mapjoin_types::{Error, Result, Vector};

/// Evaluates a function. All workers share one kernel.
///
/// A row's result must depend on that row's arguments alone: the rows may be the entries of a
/// dictionary, or one row that stands for all. Mark an error with [`Error::in_row`].
pub(crate) trait Kernel: Send + Sync {
    fn evaluate<'a>(&self, arguments: &dyn Arguments<'a>) -> Result<Vector<'a>>;
}

/// A kernel that needs no settings.
pub(crate) type Evaluate = for<'a> fn(&dyn Arguments<'a>) -> Result<Vector<'a>>;

impl Kernel for Evaluate {
    fn evaluate<'a>(&self, arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
        self(arguments)
    }
}

/// The arguments of one call, by position. Each is evaluated when it is first asked for.
pub(crate) trait Arguments<'a> {
    /// How many arguments the call has.
    fn count(&self) -> usize;
    /// How many rows each argument has, and the result must have.
    fn rows(&self) -> usize;
    fn zone(&self) -> &'a Zone;
    /// Memory that lasts as long as the batch.
    fn scratch(&self) -> &'a Bump;

    /// An argument in whichever form it has: cells, flat, dictionary or constant.
    fn vector(&self, position: usize) -> Result<Vector<'a>>;

    /// Right for the `wanted` rows, and does not fail for the sake of the others.
    fn vector_where(&self, position: usize, wanted: &BooleanBuffer) -> Result<Vector<'a>>;

    /// Adds the place of the cell that an error is about, given the column that it comes from.
    fn blame(&self, position: usize, origin: Option<Origin>, error: Error) -> Error;

    /// The text of an argument that is a literal, or that is worked out from literals alone.
    fn literal(&self, position: usize) -> Option<Cell<'a>>;

    /// Whether an argument is a NULL of some type, whatever the row.
    fn is_typed_null(&self, position: usize) -> bool;

    /// An argument as text, with a cell for each row, also for those that are NULL.
    fn cells(&self, position: usize) -> Result<&'a [Cell<'a>]>;

    /// An argument as an array of the type that binding has cast it to.
    fn array(&self, position: usize) -> Result<ArrayRef> {
        self.vector(position)?.into_array()
    }

    /// The values of an argument that has been cast to integers. Those of a NULL are anything.
    fn integers(&self, position: usize) -> Result<&'a [i64]> {
        let scratch = self.scratch();
        let vector = self.vector(position)?;
        Ok(match vector.as_constant() {
            Some(value) => {
                scratch.alloc_slice_fill_copy(self.rows(), value.values::<Int64Type>()[0])
            }
            None => scratch.alloc_slice_copy(vector.flatten(scratch)?.values::<Int64Type>()),
        })
    }

    /// Likewise, for an argument that may be left out.
    fn optional_integers(&self, position: usize) -> Result<Option<&'a [i64]>> {
        let is_given = position < self.count();
        is_given.then(|| self.integers(position)).transpose()
    }

    /// The rows in which no argument is NULL, or `None` if that is all rows.
    fn validity(&self) -> Result<Option<NullBuffer>> {
        let mut all = None;
        for position in 0..self.count() {
            all = NullBuffer::union(all.as_ref(), self.vector(position)?.validity().as_ref());
        }
        Ok(all)
    }
}

/// Results that are NULL where any argument is. `result` is still called for such rows.
/// For results that are text, see `narrow` and `rewrite` in `text/cells.rs`.
impl<'a> dyn Arguments<'a> + '_ {
    #[inline(always)]
    pub fn map_to_integers(&self, result: impl FnMut(usize) -> i64) -> Result<Vector<'a>> {
        let values = (0..self.rows()).map(result).collect();
        Ok(Vector::flat(Int64Array::new(values, self.validity()?)))
    }

    #[inline(always)]
    pub fn map_to_booleans(&self, result: impl FnMut(usize) -> bool) -> Result<Vector<'a>> {
        let values = BooleanBuffer::collect_bool(self.rows(), result);
        Ok(Vector::flat(BooleanArray::new(values, self.validity()?)))
    }
}
