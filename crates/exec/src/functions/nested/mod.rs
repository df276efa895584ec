//! Functions of lists, structs and maps, and of the JSON in untyped cells.

mod call;

mod access;
mod bitwise;
mod construct;
mod conversion;
mod join_text;
mod json_path;
mod maps;
mod rearrange;
mod search;
mod size;
mod split;

pub use access::{field, follow_path, subscript};
pub(super) use join_text::joined_or_null;
