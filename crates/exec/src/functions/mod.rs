//! Scalar functions, which work on a column at a time.
//!
//! To add one, write a file that `register!`s a [`Definition`], and name it here or in the module
//! of its family. `text/length.rs` is a short example.

mod dispatch;
mod kernel;
mod registry;
mod spark_type;

mod by_entry;
mod conditional;
mod dates;
mod encodings;
mod math;
mod nested;
mod operators;
mod text;
mod types;

mod join_state;
mod lookup_fields;
mod render;

pub use dates::{add_interval, plus_or_minus};
pub(crate) use kernel::{Arguments, Kernel};
pub use nested::{field, follow_path, subscript};
pub(crate) use operators::{KindsSeen, kernel_of};
use registry::{Definition, ScalarCall};
pub use registry::{bind, check_argument_count, names_by_family};
