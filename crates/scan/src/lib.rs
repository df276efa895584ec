//! Finds the rows and cells of delimited text, and copies them fast.
//!
//! Every [`Cell`] is followed by readable padding, so short cells are copied, hashed and compared
//! in fixed-size steps with no branch on their length. That promise is why this crate holds
//! `unsafe`.
#![allow(unsafe_code)]

mod buffer;
mod cell;
mod index;
mod lanes;
mod record;
mod scalar;
mod scanner;
mod stripe;
mod syntax;

pub use buffer::{Buffer, Piece};
pub use bumpalo::Bump;
pub use cell::{Cell, PAD, prefetch};
pub use index::Level;
pub use record::{Fields, concatenated, records};
pub use scalar::{Fault, Problem, Row, line_bounds, read_row};
pub use scanner::{Scanner, Seen};
pub use syntax::{Quoting, Syntax, unquote};
