//! One column of a batch, in whichever form is cheapest.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray, StringArray, UInt32Array,
    downcast_primitive_array,
};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_schema::DataType;
use fearless_simd::{Level, dispatch};
use mapjoin_scan::{Buffer, Bump, Cell, prefetch};

use crate::dictionary::Dictionary;
use crate::error::{Error, Result};
use crate::print;

/// One column of a batch. The form says nothing about the column's type: the same column may come
/// as cells in one batch and as a dictionary in the next.
#[derive(Clone, Debug)]
pub enum Vector<'a> {
    /// Raw text, which nothing has parsed.
    Cells(&'a [Cell<'a>]),
    /// A typed value for each row.
    Flat(ArrayRef),
    /// For each row, the position of its value among values that many batches share.
    Dictionary {
        values: Arc<Dictionary>,
        codes: &'a [u32],
    },
    /// `len` rows that all equal the one row of `value`, which is cells or flat.
    Constant { value: Box<Vector<'a>>, len: usize },
}

impl<'a> Vector<'a> {
    pub fn flat(array: impl Array + 'static) -> Self {
        Self::Flat(Arc::new(array))
    }

    /// Every code must be below `values.len()`. A NULL row has the code of a NULL entry.
    pub fn dictionary(values: Arc<Dictionary>, codes: &'a [u32]) -> Self {
        Self::Dictionary { values, codes }
    }

    /// `value` has one row.
    pub fn constant(value: Self, len: usize) -> Self {
        match value {
            Self::Constant { value, .. } => Self::Constant { value, len },
            value => Self::Constant {
                value: Box::new(value),
                len,
            },
        }
    }

    pub fn constant_cell(cell: Cell<'a>, len: usize, scratch: &'a Bump) -> Self {
        Self::constant(Self::Cells(scratch.alloc([cell])), len)
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Cells(cells) => cells.len(),
            Self::Flat(array) => array.len(),
            Self::Dictionary { codes, .. } => codes.len(),
            Self::Constant { len, .. } => *len,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Which rows are not NULL, unless all are.
    pub fn validity(&self) -> Option<NullBuffer> {
        match self {
            Self::Cells(cells) => validity(cells),
            Self::Flat(array) => array.logical_nulls(),
            Self::Dictionary { values, codes } => values.validity_at(codes),
            Self::Constant { value, len } => {
                let is_null = value.validity()?.is_null(0);
                is_null.then(|| NullBuffer::new_null(*len))
            }
        }
    }

    /// The array, if it is flat.
    pub fn as_array(&self) -> Option<&dyn Array> {
        match self {
            Self::Flat(array) => Some(array),
            _ => None,
        }
    }

    /// The values of a flat vector of this type. Those of a NULL are anything.
    pub fn values<T: ArrowPrimitiveType>(&self) -> &[T::Native] {
        let array = self.as_array().expect("a flat vector");
        array.as_primitive::<T>().values()
    }

    /// The type of its values, unless they are cells.
    pub fn data_type(&self) -> Option<&DataType> {
        match self {
            Self::Cells(_) => None,
            Self::Flat(array) => Some(array.data_type()),
            Self::Dictionary { values, .. } => values.data_type(),
            Self::Constant { value, .. } => value.data_type(),
        }
    }

    /// The one row that stands for all, if it is a constant.
    pub fn as_constant(&self) -> Option<&Self> {
        match self {
            Self::Constant { value, .. } => Some(value),
            _ => None,
        }
    }

    /// The same rows as cells or as a flat array.
    pub fn flatten(&self, scratch: &'a Bump) -> Result<Self> {
        match self {
            Self::Cells(_) | Self::Flat(_) => Ok(self.clone()),
            Self::Dictionary { values, codes } => values.decode(codes, scratch),
            Self::Constant { value, len } => match **value {
                Self::Cells(_) => self.cells(scratch).map(Self::Cells),
                _ => value.take(&vec![0; *len], scratch),
            },
        }
    }

    /// The rows at these positions, in the same form.
    pub fn take(&self, positions: &[u32], scratch: &'a Bump) -> Result<Self> {
        Ok(match self {
            Self::Cells(cells) => Self::Cells(gather(cells, positions, scratch)),
            Self::Flat(array) => Self::Flat(take_array(array, positions)?),
            Self::Dictionary { values, codes } => {
                Self::dictionary(values.clone(), gather(codes, positions, scratch))
            }
            Self::Constant { value, .. } => Self::Constant {
                value: value.clone(),
                len: positions.len(),
            },
        })
    }

    /// The values as text.
    pub fn cells(&self, scratch: &'a Bump) -> Result<&'a [Cell<'a>]> {
        match self {
            Self::Cells(cells) => Ok(cells),
            Self::Flat(array) => print::cells(array, scratch),
            Self::Dictionary { values, codes } => match values.printed(codes.len()) {
                Some(printed) => printed.decode(codes, scratch)?.cells(scratch),
                None => values.decode(codes, scratch)?.cells(scratch),
            },
            Self::Constant { value, len } => {
                Ok(scratch.alloc_slice_fill_copy(*len, value.cells(scratch)?[0]))
            }
        }
    }

    /// Cells become strings.
    pub fn into_array(self) -> Result<ArrayRef> {
        match self {
            Self::Flat(array) => Ok(array),
            Self::Cells(cells) => string_array(cells),
            encoded => encoded.flatten(&Bump::new())?.into_array(),
        }
    }
}

fn string_array(cells: &[Cell]) -> Result<ArrayRef> {
    let total: usize = cells.iter().map(|cell| cell.len()).sum();
    if i32::try_from(total).is_err() {
        return Err(Error::data(
            "one batch of a text column holds more than 2 GB",
        ));
    }
    let mut bytes = Buffer::with_capacity(total);
    let mut offsets = vec![0; cells.len() + 1];
    bytes.push_cells(cells, &mut offsets[1..]);
    let offsets = OffsetBuffer::new(offsets.into());
    let strings = StringArray::try_new(offsets, bytes.into_vec().into(), validity(cells))?;
    Ok(Arc::new(strings))
}

#[inline]
fn gather<'a, T: Copy>(items: &[T], positions: &[u32], scratch: &'a Bump) -> &'a [T] {
    scratch.alloc_slice_fill_iter(positions.iter().map(|&position| items[position as usize]))
}

/// The array's own NULLs are not looked at.
pub(crate) fn take_values<T: ArrowPrimitiveType>(
    array: &PrimitiveArray<T>,
    positions: &[u32],
    validity: Option<NullBuffer>,
) -> ArrayRef {
    let taken = values_at(array.values(), positions);
    let taken = PrimitiveArray::<T>::new(taken.into(), validity);
    Arc::new(taken.with_data_type(array.data_type().clone()))
}

fn values_at<T: Copy>(values: &[T], positions: &[u32]) -> Vec<T> {
    /// A larger array is not in the nearer caches.
    const CACHED_BYTES: usize = 1 << 20;
    /// Values that are fetched together.
    const STRIDE: usize = 256;
    if let Some(position) = sole_value(positions) {
        return vec![values[position as usize]; positions.len()];
    }
    let mut taken = Vec::with_capacity(positions.len());
    for positions in positions.chunks(STRIDE) {
        if size_of_val(values) > CACHED_BYTES {
            positions
                .iter()
                .for_each(|&position| prefetch(values, position as usize));
        }
        taken.extend(positions.iter().map(|&position| values[position as usize]));
    }
    taken
}

pub(crate) fn take_array(array: &ArrayRef, positions: &[u32]) -> Result<ArrayRef> {
    // For a batch's few rows, Arrow's general kernel spends as long on getting ready.
    if array.null_count() == 0 {
        downcast_primitive_array!(
            array => return Ok(take_values(array, positions, None)),
            _ => {}
        )
    }
    let positions = UInt32Array::from(positions.to_vec());
    Ok(arrow_select::take::take(array, &positions, None)?)
}

/// The memory of its own rows. That is an estimate for a long array of views.
pub fn array_bytes(array: &ArrayRef) -> usize {
    // Batches share their dictionaries, and the buffers of their views.
    if let Some(views) = array.as_string_view_opt() {
        let step = views.len().div_ceil(1024).max(1);
        let sampled = views
            .views()
            .iter()
            .step_by(step)
            .map(|&view| view as u32 as usize);
        return 16 * views.len() + step * sampled.filter(|&len| len > 12).sum::<usize>();
    }
    let own = array
        .as_any_dictionary_opt()
        .map_or(array.as_ref(), |dictionary| dictionary.keys());
    own.to_data().get_slice_memory_size().unwrap_or(0)
}

pub(crate) fn validity(cells: &[Cell]) -> Option<NullBuffer> {
    let has_null = dispatch!(Level::new(), _ => {
        cells.iter().fold(false, |found, cell| found | cell.is_null())
    });
    has_null.then(|| bits_where(cells, |cell| !cell.is_null()).into())
}

#[inline(always)]
pub fn is_valid(validity: Option<&NullBuffer>, row: usize) -> bool {
    validity.is_none_or(|validity| validity.is_valid(row))
}

/// The value that all items have, as often in a batch of sorted or partitioned rows.
#[inline]
pub fn sole_value<T: Copy + Eq>(items: &[T]) -> Option<T> {
    let first = *items.first()?;
    let are_all_first = || {
        dispatch!(Level::new(), _ => {
            items.iter().fold(true, |all, &item| all & (item == first))
        })
    };
    (items.last() == Some(&first) && are_all_first()).then_some(first)
}

/// A bit for each item, which is set unless that is `other`.
pub fn unequal_to<T: Copy + Eq>(items: &[T], other: T) -> BooleanBuffer {
    bits_where(items, |&item| item != other)
}

#[inline(always)]
fn bits_where<T>(items: &[T], is_set: impl Fn(&T) -> bool + Copy) -> BooleanBuffer {
    let (whole, rest) = items.as_chunks::<64>();
    let mut words = vec![word_where(rest, is_set); whole.len() + 1];
    dispatch!(Level::new(), _ => for (word, items) in words.iter_mut().zip(whole) {
        *word = word_where(items, is_set);
    });
    BooleanBuffer::new(words.into(), 0, items.len())
}

#[inline(always)]
fn word_where<T>(items: &[T], is_set: impl Fn(&T) -> bool) -> u64 {
    let bit = |(position, item): (usize, &T)| u64::from(is_set(item)) << position;
    items
        .iter()
        .enumerate()
        .map(bit)
        .fold(0, |word, bit| word | bit)
}

/// Where a condition is true, and not merely NULL.
pub fn truths(condition: &BooleanArray) -> BooleanBuffer {
    match condition.nulls() {
        Some(validity) => condition.values() & validity.inner(),
        None => condition.values().clone(),
    }
}
