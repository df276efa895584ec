//! JSON text: where its parts are (`scan`), and how a cell is spelt in it (`spelling`).

mod scan;
mod spelling;

pub use scan::{Flow, is_number, is_value, scan_array, scan_object};
pub use spelling::{is_bare, read_value, read_values, unescape, write_string};
