//! Cells stay bytes until something needs a value. This crate is where they become one, and back.

pub mod binary;
mod cast;
mod column_type;
pub mod date;
mod dictionary;
mod dynamic;
mod error;
pub mod json;
pub mod key_codec;
mod key_normalization;
pub mod mixing;
pub mod nested;
pub mod number;
mod number_array;
pub mod order;
mod print;
mod read;
mod refusal;
mod text;
mod uniform;
mod untyped;
mod vector;
pub mod whole_numbers;

pub use cast::{Cast, canonical_floats, plain_numbers};
pub use column_type::{ColumnType, Extension, ParseOptions, Type};
pub use dictionary::{ArrowDictionaries, Dictionary, Identity};
pub use dynamic::{Scalar, scalar_array, scalars};
pub use error::{
    Culprit, Error, ErrorKind, Result, count_of, list_of, printable, quoted, size_of_bytes,
    thousands,
};
pub use key_normalization::{KeyNormalization, address, is_padding};
pub use nested::{Lists, Maps, Part};
pub use number_array::{
    LARGEST_EXACT_SCALE, Number, NumberBuilder, Numbers, ShortNumbers, decimal_array,
};
pub use read::{Read, ReadAs};
pub use text::{TextBuilder, map_cells, write_ascii_case};
pub use untyped::{Comparer, Kind};
pub use vector::{Vector, array_bytes, is_valid, sole_value, truths, unequal_to};
