//! JSON text: where its parts are (`scan`), how a cell is spelt in it (`spelling`), and the
//! `path`s that lead into it.

mod path;
mod scan;
mod spelling;

pub use path::{Step, column_paths, parse_path};
pub use scan::{Flow, is_number, is_value, scan_array, scan_object};
pub use spelling::{is_bare, read_value, read_values, unescape, write_compact, write_string};
